"""Which files a source names, Hive folders, and --where."""

import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tables import Refused, read


def tree(root: Path, *names: str) -> Path:
    """Each file holds its own number."""
    for number, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"n\n{number}\n")
    return root


@pytest.mark.parametrize(
    ("source", "numbers"),
    [
        ("", [0, 1, 2, 3]),
        ("*.csv", [0]),
        ("**/*.csv", [0, 1, 2]),
        ("b/?", [2]),
        ("[x]", [3]),
        ("_t*/*", [6]),
    ],
)
def test_folders_and_globs_skip_hidden_names(tmp_path: Path, source: str, numbers: list) -> None:
    tree(tmp_path, "a.csv", "b/c.csv", "b/d/e.csv", "[x]/f", "_SUCCESS", "b/.c.crc", "_tmp/g.csv")
    assert sorted(read(tmp_path / source)["n"]) == numbers


def test_a_manifest_names_files_in_its_own_order(tmp_path: Path) -> None:
    tree(tmp_path, "a", "b", "c")
    (tmp_path / "set.manifest").write_text(f"# two of three\r\nc\r\n\r\n{tmp_path}/a\r\n")
    assert read(tmp_path / "set.manifest")["n"] == [2, 0]


@pytest.mark.parametrize("source", ["", "data", "data/day=1", "data/*/*"])
@pytest.mark.parametrize(
    ("log", "name"), [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg")]
)
def test_table_formats_are_refused(tmp_path: Path, log: str, name: str, source: str) -> None:
    with pytest.raises(Refused, match=name):
        read(tree(tmp_path, "data/day=1/part", log) / source)


def test_hive_folders_become_typed_columns(tmp_path: Path) -> None:
    root = tree(
        tmp_path / "run=5",
        "day=1970-01-02/code=007/size=9/part",
        "day=1970-01-03/code=a%2Fb/size=10/part",
        "day=__HIVE_DEFAULT_PARTITION__/code=c/size=11/part",
    )
    assert read(root) == {
        "n": [0, 1, 2],
        "day": [86400, 172800, None],
        "code": ["007", "a/b", "c"],
        "size": [9, 10, 11],
    }


def test_where_skips_folders_without_opening_them(tmp_path: Path) -> None:
    tree(tmp_path, "size=9/part", "size=10/part", "size=11/part")
    (tmp_path / "size=9/part").write_bytes(b"PAR1 and no more")
    assert read(tmp_path, where="size >= 10")["n"] == [1, 2]
    with pytest.raises(Refused, match="leaves none"):
        read(tmp_path, where="size > 11")


DAYS = [datetime.date(2026, 1, day) for day in range(1, 7)]
ROWS = pa.table(
    {
        "n": range(6),
        "id": [2**60 + i for i in range(6)],
        "the day": DAYS,
        "share": pa.array([0.1, 0.2, None, 0.4, 0.5, 0.6], pa.float32()),
        "town": ["Oslo", "Oslo", "Mo i Rana", None, "Sand and Sea", "Ås"],
        "paid": [True, False, True, False, True, None],
    }
)
TESTS = {
    "n >= 2 AND n<4": [2, 3],
    f"id = {2**60 + 1}": [1],
    "the day > 2026-01-04": [4, 5],
    "`the day` <= '2026-01-02 00:00:00' and town == Oslo": [0, 1],
    "share <= 0.2": [0, 1],
    "share != 0.1": [1, 3, 4, 5],
    "town = Mo i Rana": [2],
    "town > 'Sand and Sea'": [5],
    "paid = true": [0, 2, 4],
}


@pytest.mark.parametrize(("where", "numbers"), TESTS.items(), ids=TESTS)
def test_where_chooses_the_same_rows_in_each_format(
    tmp_path: Path, where: str, numbers: list[int]
) -> None:
    pq.write_table(ROWS, tmp_path / "parquet", row_group_size=2)
    ROWS.to_pandas().to_csv(tmp_path / "csv", index=False)
    assert read(tmp_path / "parquet", where=where)["n"] == numbers
    assert read(tmp_path / "csv", where=where)["n"] == numbers


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("n => 1", "COLUMN OP VALUE"),
        ("twon = Oslo", 'did you mean "town"'),
        ("the day > 2026-13-01", "write a date as"),
        ("n < few", "cannot be compared"),
        ("town < 5", "cannot be compared"),
    ],
)
def test_a_wrong_test_is_refused(tmp_path: Path, where: str, message: str) -> None:
    pq.write_table(ROWS, tmp_path / "rows")
    with pytest.raises(Refused, match=message):
        read(tmp_path / "rows", where=where)


@pytest.mark.parametrize("where", ["n > 1", "the day >= 2026-01-03", "town != Oslo"])
def test_where_skips_row_groups_without_decoding_them(tmp_path: Path, where: str) -> None:
    path = tmp_path / "rows"
    pq.write_table(ROWS, path, row_group_size=2)
    path.write_bytes(b"PAR1" + b"\xff" * 40 + path.read_bytes()[44:])
    with pytest.raises(Refused, match="row group 1"):
        read(path)
    assert read(path, where=where)["n"][0] == 2
