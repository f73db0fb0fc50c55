"""Reading stays within --memory whatever a file unpacks to, or is refused."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cluster import copse
from peaks import within

pytestmark = pytest.mark.slow

TRAIN = ("--label", "y", "--model", "m.ubj", "--rounds", 2)
LONG = [letter * 100_000 for letter in "abc"]


def write_long_texts(rows: int, first_long: int = 0, **options: object) -> np.ndarray:
    """A few kilobytes in the file, and 100 KB for each row from `first_long` on. Gives y."""
    codes = np.random.default_rng(0).integers(0, 3, rows, dtype="int32")
    codes[:first_long] = 3
    texts = pa.DictionaryArray.from_arrays(codes, [*LONG, "short"])
    table = pa.table({"row": np.arange(rows), "text": texts, "y": (codes == 1).astype(int)})
    pq.write_table(table, "long.parquet", **options)
    return codes == 1


@pytest.mark.parametrize("store_schema", [False, True], ids=["text", "dictionary"])
def test_long_texts_as_a_feature_a_filter_and_a_kept_column(store_schema: bool) -> None:
    y = write_long_texts(2000, store_schema=store_schema)
    assert within(96, "train", "long.parquet", *TRAIN).done["rows"] == 2000
    where = ("--drop", "text", "--where", "text != x", "--model", "other.ubj")
    assert within(96, "train", "long.parquet", "--label", "y", *where).done["rows"] == 2000
    keep = ("--keep", "text", "--out", "out.parquet")
    within(96, "predict", "long.parquet", "--model", "m.ubj", *keep)
    scored = pq.read_table("out.parquet", read_dictionary=["text"]).to_pandas()
    assert ((scored.prediction > 0.5) == y).all()
    assert ((scored.text == LONG[1]) == y).all()


def test_no_row_is_lost_or_doubled_where_long_texts_begin() -> None:
    y = write_long_texts(71_500, first_long=70_000, store_schema=False)
    within(96, "train", "long.parquet", *TRAIN, "--drop", "row")
    within(96, "predict", "long.parquet", "--model", "m.ubj", "--keep", "row", "--out", "out.csv")
    scored = pd.read_csv("out.csv")
    assert scored.row.tolist() == list(range(71_500))
    assert ((scored.prediction == scored.prediction.max()) == y).all()


def test_threads_take_turns_at_long_texts() -> None:
    write_long_texts(600, store_schema=False)
    Path("data").mkdir()
    for part in range(8):
        Path(f"data/{part}.parquet").write_bytes(Path("long.parquet").read_bytes())
    assert within(128, "inspect", "data", threads=16).done["rows"] == 4800


def test_threads_share_a_footer_of_many_row_groups() -> None:
    rng = np.random.default_rng(0)
    table = pa.table({"a": rng.random(40_000), "y": rng.integers(0, 2, 40_000)})
    pq.write_table(table, "groups.parquet", row_group_size=2)
    refused = within(48, "inspect", "groups.parquet", threads=16, status=1)
    assert "groups.parquet: its footer, which lists 40,000 column chunks" in refused.stderr
    assert within(128, "train", "groups.parquet", *TRAIN, threads=16).done["rows"] == 40_000


def test_a_page_that_cannot_fit_is_refused() -> None:
    table = pa.table({"text": LONG * 300, "y": [0, 1, 0] * 300})
    pq.write_table(table, "page.parquet", use_dictionary=False, data_page_size=1 << 30)
    refused = within(64, "train", "page.parquet", *TRAIN, status=1)
    assert "page.parquet: row group 1" in refused.stderr
    assert within(refused.needed_mib, "train", "page.parquet", *TRAIN).done["rows"] == 900


@pytest.mark.parametrize("command", [("inspect",), ("train", *TRAIN)], ids=["inspect", "train"])
def test_many_different_long_texts_are_refused(command: tuple) -> None:
    with gzip.open("notes.csv.gz", "wt", compresslevel=1) as file:
        file.write("note,y\n")
        file.writelines(f"{LONG[0]}{row},{row % 2}\n" for row in range(1000))
    refused = within(96, *command, "notes.csv.gz", status=1)
    assert 'column "note": keeping the names' in refused.stderr
    assert refused.needed_mib > 96


def test_wide_text_on_many_threads() -> None:
    row = ",".join("01"[column % 2] for column in range(2000))
    header = ",".join(f"c{column}" for column in range(2000))
    Path("wide.csv").write_text(f"{header}\n" + f"{row}\n" * 8000)
    assert within(96, "inspect", "wide.csv", threads=16).done["rows"] == 8000


@pytest.mark.parametrize("width", [250_000, 16_000_000])
def test_very_sparse_data_is_within_the_plan_or_refused(width: int) -> None:
    rng = np.random.default_rng(0)
    rows = (f"{row % 2} {row % 2}:1 {rng.integers(2, width - 1)}:1\n" for row in range(500))
    Path("wide.svm").write_text("".join(rows) + f"0 {width - 1}:1\n")
    job = ("train", "wide.svm", "--model", "m.ubj", "--rounds", 2, "-p", "max_depth=2")
    refused = within(64, *job, status=1)
    assert refused.needed_mib > 64
    if width == 250_000:
        assert within(240, *job, threads=4).done["rows"] == 501


def test_a_truncated_file_is_told_from_a_damaged_footer() -> None:
    write_long_texts(10)
    whole = Path("long.parquet").read_bytes()
    Path("cut.parquet").write_bytes(whole[:-3])
    Path("damaged.parquet").write_bytes(whole[:-8] + b"\xff\xff\xff\x7fPAR1")
    for name, message in [("cut", "it has no footer"), ("damaged", "longer than the file")]:
        assert message in copse("train", f"{name}.parquet", *TRAIN, status=1).stderr


def test_generating_wide_rows() -> None:
    within(64, "generate", "data", "--rows", 20_000, "--features", 1000, threads=16)
    assert pq.ParquetDataset("data").read(["label"]).num_rows == 20_000
