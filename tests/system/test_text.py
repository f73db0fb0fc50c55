"""CSV and LIBSVM files, however they were saved, give the right values or name what is wrong."""

import csv
import gzip
import io
import random
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pytest
from tables import Refused, read

CLEAN = 'town,size,rent\n"Oslo, east",12,1250.5\nBergen,7,-3\nTromsø,,0.25\n'
TABLE = {
    "town": ["Oslo, east", "Bergen", "Tromsø"],
    "size": [12, 7, None],
    "rent": [1250.5, -3, 0.25],
}
HEADER, BODY = CLEAN.split("\n", 1)


def saved(folder: Path, content: str | bytes) -> Path:
    path = folder / "export"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def separated(mark: str) -> str:
    return CLEAN.replace(",", mark).replace(f"Oslo{mark}", "Oslo,")


SAME = {
    "clean": CLEAN,
    "semicolons": separated(";"),
    "tabs": separated("\t"),
    "bars": separated("|"),
    "spaces after commas": separated(", ").replace("\n", "\n "),
    "decimal commas": separated(";").replace("1250.5", "1.250,5").replace("0.25", "0,25"),
    "quoted decimal commas": CLEAN.replace("1250.5", '"1250,5"').replace("0.25", '"0,25"'),
    "thousands": CLEAN.replace("1250.5", '"1,250.5"'),
    "thousands spaces": CLEAN.replace("1250.5", "1\u202f250.5"),
    "accounting": CLEAN.replace("-3", "(3)"),
    "trailing minus": CLEAN.replace("-3", "3-"),
    "minus sign": CLEAN.replace("-3", "\u22123"),
    "exponents": CLEAN.replace("1250.5", "1.2505E+03").replace("0.25", ".25"),
    "byte order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": f"\n{HEADER}\n  \n{BODY},,\n\n",
    "dashes for no units": f"{HEADER}\n,-,-\n{BODY}",
    "title": f"Rents\n\n{CLEAN}",
    "padded title": f"Rents,,\nExported,2026-01-31,\n,,\n{CLEAN}",
    "comments": f"# made by hand, with care\n# twice\n{CLEAN}",
    "group names": f"place,flat,\n{CLEAN}",
    "excel's hint": f"sep=;\n{separated(';')}",
    "separator ends each row": CLEAN.replace("\n", ",\n"),
    "separator ends data rows": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "separator ends the header": f"{HEADER},\n{BODY}",
    "padded names": CLEAN.replace("size", " size\u00a0"),
    "joined files": CLEAN.replace("Bergen", f"{HEADER}\nBergen"),
    **{f"missing as {m}": CLEAN.replace(",,", f",{m},") for m in ("NA", "null", "?", "-", r"\N")},
    "gzip": gzip.compress(CLEAN[:20].encode()) + gzip.compress(CLEAN[20:].encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_variant_reads_as_the_clean_file(tmp_path: Path, content: str | bytes) -> None:
    assert read(saved(tmp_path, content)) == TABLE


MENDED = {
    "stray word": (CLEAN + "Bodø,many,1\n", 'line 5: column "size": "many"', "drop_bad_rows", True),
    "short row": (CLEAN + "Bodø,1\n", "line 5.* 2 fields", "drop_bad_rows", True),
    "totals": (CLEAN + "Total,19,1247.75\n", "line 5.*totals", "drop_bad_rows", True),
    "units row": (f"{HEADER}\n,m2,kr\n{BODY}", 'line 2: column "size"', "drop_bad_rows", True),
    "marker": (CLEAN.replace(",,", ",unknown,"), "--missing", "missing", ["unknown"]),
    "latin-1": (CLEAN.encode("latin-1"), "line 4.*--encoding", "encoding", "latin1"),
    "utf-16": (CLEAN.encode("utf-16"), "--encoding utf-16", "encoding", "utf-16"),
}


@pytest.mark.parametrize(("content", "message", "flag", "value"), MENDED.values(), ids=MENDED)
def test_a_refusal_names_the_flag_that_mends_it(
    tmp_path: Path, content: str | bytes, message: str, flag: str, value: Any
) -> None:
    with pytest.raises(Refused, match=message):
        read(saved(tmp_path, content))
    assert read(saved(tmp_path, content), **{flag: value}) == TABLE


REFUSED = {
    "open quote": (CLEAN + '"Bodø,1,2\nMoss,3,4\n', "line 5: a quote opens"),
    "quote closed rows later": (CLEAN + '"Bodø,1,2\n"Moss",3,4\n', "line 5: a quote opens"),
    "money": ("a,b\n$3,1\n$4.50,2\n", 'line 2: column "a".*unit'),
    "no header": ("x,1,2.5\ny,3,4.5\n", "--no-header"),
    "a name too few": ("a,b\n1,5,9\n7,4,2\n3,3,3\n", "line 1 has 2 names.* 3 fields"),
    "twice the same name": ("a,a\n1,2\n", 'two columns are named "a"'),
    "impossible date": ("d\n2026-01-31\n2026-02-28\n2026-02-30\n", "line 4.*not a date"),
    "both date orders": ("d\n31/01/2026\n01/31/2026\n01/02/2026\n", "--date-order"),
    "cut gzip": (gzip.compress(CLEAN.encode() * 99)[:-12], "truncated"),
    "cut zstd": (pa.compress(CLEAN.encode() * 99, "zstd", asbytes=True)[:-5], "truncated"),
    "workbook": (b"PK\3\4" + bytes(99), "Excel"),
    "json lines": ('{"a": 1, "b": 2}\n', "JSON"),
    "noise": (random.Random(1).randbytes(5000), "not a Parquet file"),
    "endless row": ("a,b\n" + "x" * (17 << 20), "16.* MiB"),
    "libsvm word": ("1 3:1\n0 4:1\n1 5:x\n", 'line 3: "5:x"'),
    "libsvm twice": ("1 3:1\n0 4:1 2:1 4:2\n", "line 2: index 4 occurs twice"),
    "libsvm labels": ("1,2 3:1\n", 'line 1: the label "1,2"'),
    "libsvm width": ("1 4000000000:1\n", "limit"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_be_read_is_refused(tmp_path: Path, content: str | bytes, message: str) -> None:
    with pytest.raises(Refused, match=message):
        read(saved(tmp_path, content))


def utc(*parts: int) -> float:
    return datetime(*parts, tzinfo=UTC).timestamp()


JAN_31, FEB_1 = utc(2026, 1, 31), utc(2026, 2, 1)
COLUMNS = [
    (["2026-01-31", "2026/2/1"], [JAN_31, FEB_1]),
    (["31/01/2026", "01/02/2026"], [JAN_31, FEB_1]),
    (["1/31/26", "2/1/26"], [JAN_31, FEB_1]),
    (["01.02.2026"], [FEB_1]),
    (["01.31.2026", "02.02.2026"], [JAN_31, utc(2026, 2, 2)]),
    (["31 Jan 2026", "01-FEB-26", "February 1, 2026"], [JAN_31, FEB_1, FEB_1]),
    (["2026-01-31T23:00:00.5-01:00", "2026-02-01 00:00Z"], [FEB_1 + 0.5, FEB_1]),
    (["1/31/2026 12:30 AM", "1/31/2026 1:00:01 PM"], [JAN_31 + 1800, JAN_31 + 46801]),
    (["1900-03-01", "2000-02-29", "NaT"], [utc(1900, 3, 1), utc(2000, 2, 29), None]),
    (["08:15", "23:59:59"], [29700, 86399]),
    (["TRUE", "false", "yes", "0", "NA"], [1, 0, 1, 0, None]),
    (["yes", "no", "?", "None"], ["yes", "no", "?", None]),
    (["007", "+8", "9007199254740992"], [7, 8, 2**53]),
    (["0.1234567890123456789", "1e-320"], [0.1234567890123456789, 1e-320]),
    (["1.234", "2.5"], [1.234, 2.5]),
    (["1,234", "2,5"], [1.234, 2.5]),
    (["1,234", "2,500,000"], [1234, 2500000]),
    (["1.234", "2.500.000"], [1234, 2500000]),
    (["007", "A1", "B2"], ["007", "A1", "B2"]),
    (["1.2.10", "10.0.0.1", "3-4"], ["1.2.10", "10.0.0.1", "3-4"]),
]


@pytest.mark.parametrize(("cells", "values"), COLUMNS, ids=[cells[0] for cells, _ in COLUMNS])
def test_values_are_read_as_meant(tmp_path: Path, cells: list[str], values: list[Any]) -> None:
    content = "n;v\n" + "".join(f"1;{cell}\n" for cell in cells)
    assert read(saved(tmp_path, content))["v"] == values


@pytest.mark.parametrize(
    ("cell", "flag", "meanings"),
    [
        ("1,234", "decimal", {"point": 1234, "comma": 1.234}),
        ("1.234", "decimal", {"point": 1.234, "comma": 1234}),
        ("01/02/2026", "date-order", {"dmy": FEB_1, "mdy": utc(2026, 1, 2)}),
    ],
)
def test_an_ambiguous_value_is_not_guessed(
    tmp_path: Path, cell: str, flag: str, meanings: dict[str, float]
) -> None:
    path = saved(tmp_path, f"n;v\n1;{cell}\n")
    with pytest.raises(Refused, match=f"line 2.*--{flag}"):
        read(path, drop_bad_rows=True)
    for choice, value in meanings.items():
        assert read(path, **{flag: choice})["v"] == [value]


@pytest.mark.parametrize(
    "files",
    [
        ["v\n01.02.2026\n01.31.2026\n"],
        ["v\n" + "01.02.2026\n" * 100_000 + "01.31.2026\n"],
        ["v\n01.02.2026\n", "v\n01.31.2026\n"],
        ["v,other\n01.02.2026,01.31.2026\n"],
    ],
    ids=["next row", "much later", "another file", "another column"],
)
def test_dotted_dates_are_not_read_in_two_orders(tmp_path: Path, files: list[str]) -> None:
    for number, text in enumerate(files):
        (tmp_path / f"{number}.csv").write_text(text)
    with pytest.raises(Refused, match='column "v".*--date-order'):
        read(tmp_path, workers=2, drop_bad_rows=True)
    assert read(tmp_path, date_order="mdy")["v"][0] == utc(2026, 1, 2)


def test_flags_override_the_layout(tmp_path: Path) -> None:
    got = read(saved(tmp_path, "a,b 1\nc,d 2\n"), separator=" ", no_header=True)
    assert got == {"f0": ["a,b", "c,d"], "f1": [1, 2]}


def test_quotes_may_be_doubled_or_escaped(tmp_path: Path) -> None:
    for inner in ('""', r"\""):
        content = f'say,n\n"a {inner}b{inner}, c",1\n5" nail,2\n'
        assert read(saved(tmp_path, content))["say"] == ['a "b", c', '5" nail']


@pytest.mark.parametrize("seed", range(6))
def test_workers_share_a_file_without_losing_or_repeating_a_row(tmp_path: Path, seed: int) -> None:
    dice, out = random.Random(seed), io.StringIO()
    pieces = ["a", ",", '"', "\n", "\r\n", "7,x,8\n", '9,"y",1\n', "word " * 5]
    texts = [f"<{''.join(dice.choices(pieces, k=dice.randrange(9)))}>" for _ in range(12_000)]
    reals = [dice.uniform(-1, 1) * 10 ** dice.randrange(-8, 8) for _ in texts]
    reals = [round(real, dice.choice([2, 7, 30])) for real in reals]
    writer = csv.writer(out, lineterminator=dice.choice(["\n", "\r\n"]))
    writer.writerows([("id", "text", "real"), *zip(range(len(texts)), texts, reals, strict=True)])
    table = {"id": list(range(len(texts))), "text": texts, "real": reals}
    assert read(saved(tmp_path, out.getvalue()), workers=3 + seed) == table
    assert read(saved(tmp_path, gzip.compress(out.getvalue().encode(), 1)), workers=2) == table


def test_types_and_lines_are_settled_over_all_workers(tmp_path: Path) -> None:
    codes = [f"{i:05}" if i < 20_000 else f"K{i}" for i in range(60_000)]
    rows = [f"{code},{i}\n" for i, code in enumerate(codes)]
    assert read(saved(tmp_path, "code,n\n" + "".join(rows)), workers=4)["code"] == codes
    for row, message in (("K,oops\n", 'column "n": "oops"'), ("K\n", '"K" has 1 field')):
        rows[50_000] = row
        with pytest.raises(Refused, match=f"export: line 50002: {message}"):
            read(saved(tmp_path, "Title\ncode,n\n" + "".join(rows[1:])), workers=4)


def test_libsvm_keeps_indices_zeros_and_queries(tmp_path: Path) -> None:
    content = "# head\r\n+1:2 qid:7 3:0 1:-2.5e1 # note\r\n\r\n-1:0.5 qid:8\r\n0:1 qid:8\t0:.5\r\n"
    assert read(saved(tmp_path, content)) == {
        "label": [1, -1, 0],
        "weight": [2, 0.5, 1],
        "qid": [7, 8, 8],
        "": [[[1, -25], [3, 0]], [], [[0, 0.5]]],
    }


def test_workers_share_a_libsvm_file(tmp_path: Path) -> None:
    path = saved(tmp_path, "".join(f"{i} {i % 9}:{i}\n" for i in range(30_000)))
    got = read(path, workers=5)
    assert got == {"label": list(range(30_000)), "": [[[i % 9, i]] for i in range(30_000)]}


def test_damaged_text_never_crashes(tmp_path: Path) -> None:
    dice = random.Random(7)
    pieces = [*'",;\n\r\\ :.-(e#\0', "1", "1,234", "01/02/", "\u00a0", "qid:", "$"]
    for _ in range(60):
        text = list(dice.choice([CLEAN, CLEAN + 'x,"\\"",1\n', "1 qid:1 2:3\n0 qid:1 4:5 6:7\n"]))
        for _ in range(dice.randrange(1, 6)):
            text[dice.randrange(len(text))] = dice.choice(pieces)
        try:
            lengths = {len(cells) for cells in read(saved(tmp_path, "".join(text))).values()}
            assert len(lengths) <= 1
        except Refused as refusal:
            assert "export" in str(refusal)
