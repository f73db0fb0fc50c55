"""A value means the same in Parquet, CSV and Hive folders, whatever it is used for."""

import csv
import datetime
import decimal
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import xgboost as xgb
from cluster import copse
from scoring import ONE, predict, predictions, refusal, train, warnings_of
from tables import Refused, read

ROWS = 240
REGRESSION = ("-p", "objective=reg:squarederror")


def table_with(values: list, name: str = "c") -> pd.DataFrame:
    """Each of the values has a label of its own."""
    codes = np.arange(ROWS) % len(values)
    column = pd.Series([values[code] for code in codes], dtype=object)
    return pd.DataFrame({"x": np.arange(ROWS) % 7, name: column, "y": codes * 10.5})


def booster() -> xgb.Booster:
    return xgb.Booster(model_file="m.json")


def categories(name: str = "c") -> list:
    return dict(booster().get_categories(export_to_arrow=True).to_arrow())[name].to_pylist()


def write_folders(frame: pd.DataFrame, folder: str) -> None:
    pq.write_to_dataset(pa.table(frame.assign(row=frame.index)), folder, partition_cols=["c"])


def predict_folders(folder: str, *flags: object) -> np.ndarray:
    scored = predict(folder, "--keep", "row", *flags)
    assert scored.warnings == []
    return scored.table.sort_values("row").prediction.to_numpy()


def test_categories_that_the_model_knows_are_not_missing() -> None:
    frame = table_with(["NA", "EU", "None", None, " padded", "007", "7"])
    frame.to_parquet("d.parquet")
    train("d.parquet")
    wanted = predictions("d.parquet")
    assert len(set(wanted)) == 7
    for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC):
        frame.to_csv("d.csv", index=False, quoting=quoting)
        assert np.array_equal(predictions("d.csv"), wanted)
    write_folders(frame, "hive")
    assert np.array_equal(predict_folders("hive"), wanted)
    others = frame.c.notna() & (frame.c != "EU")
    assert np.array_equal(predict_folders("hive", "--where", "c != EU"), wanted[others])
    assert np.array_equal(predictions("d.csv", "--where", "c = NA"), wanted[frame.c == "NA"])
    Path("r.csv").write_text('"x","c"\n0,"NA"\n1,"EU"\n3,NA\n')
    assert np.array_equal(predictions("r.csv"), wanted[[0, 1, 3]])


def test_empty_text_is_told_from_a_gap_or_the_doubt_is_named() -> None:
    frame = table_with(["a", "", None])
    frame.to_parquet("d.parquet")
    train("d.parquet")
    pyarrow.csv.write_csv(pa.table(frame), "quoted.csv")
    assert np.array_equal(predictions("quoted.csv"), predictions("d.parquet"))
    frame.to_csv("bare.csv", index=False)
    assert 'column "c": empty text is a category' in predict("bare.csv").warnings[0]
    frame.dropna().to_parquet("full.parquet")
    frame.dropna().to_csv("full.csv", index=False)
    train("full.parquet")
    assert np.array_equal(predictions("full.csv"), predictions("full.parquet"))


def test_a_switch_turns_the_default_markers_off_for_text() -> None:
    frame = table_with(["NA", "EU", None]).astype({"x": object})
    frame.loc[5, "x"] = "NA"
    frame.to_csv("d.csv", index=False)
    write_folders(frame.assign(x=1), "hive")
    for data in ("d.csv", "hive"):
        train(data)
        assert categories() == ["EU"]
        assert "--no-default-missing" in train(data, "--where", "c = NA", status=1).stderr
        train(data, "--no-default-missing")
        assert (categories(), booster().feature_types[0]) == (["EU", "NA"], "float")
        assert (
            train(data, "--no-default-missing", "--where", "c = NA", *REGRESSION).done["rows"]
            == ROWS / 3
        )


@pytest.mark.parametrize("values", [["NA", "EU"], ["007", "A1"]])
def test_a_validation_csv_is_read_as_the_parquet_it_validates(values: list[str]) -> None:
    frame = table_with(values)
    frame.to_parquet("d.parquet")
    frame[::2].to_parquet("valid.parquet")
    frame[::2].to_csv("valid.csv", index=False)
    runs = [train("d.parquet", "--valid", valid) for valid in ("valid.parquet", "valid.csv")]
    assert runs[0].done["metrics"] == runs[1].done["metrics"]


BOOLEANS = {
    "tf.csv": ["f", "t"],
    "yes.csv": ["No", "Yes"],
    "bits.csv": [0, 1],
    "words.csv": ["FALSE", "TRUE"],
    "typed.parquet": [False, True],
    "text.parquet": ["false", "true"],
}


def write_booleans() -> None:
    for name, values in BOOLEANS.items():
        frame = table_with(values)
        (frame.to_csv if name.endswith("csv") else frame.to_parquet)(name, index=False)


@pytest.mark.parametrize("trained", ["tf.csv", "typed.parquet", "text.parquet"])
def test_a_boolean_is_scored_in_any_spelling(trained: str) -> None:
    write_booleans()
    train(trained)
    wanted = predictions(trained)
    assert wanted[0] < wanted[1]
    Path("all.manifest").write_text("\n".join(BOOLEANS))
    assert np.array_equal(predictions("all.manifest"), np.tile(wanted, len(BOOLEANS)))
    assert len(predictions("all.manifest", "--where", "c = true")) == len(BOOLEANS) * ROWS / 2


@pytest.mark.parametrize("other", ["typed.parquet", "yes.csv", "bits.csv", "text.parquet"])
def test_files_that_spell_a_boolean_differently_train_one_feature(other: str) -> None:
    write_booleans()
    done = train("tf.csv", other)
    assert warnings_of(done) == [] and booster().feature_types == ["float", "float"]
    assert np.array_equal(predictions("tf.csv"), predictions(other))
    assert np.ptp(predictions("tf.csv")) > 8


def test_init_reads_categories_as_the_model_does() -> None:
    write_booleans()
    train("tf.csv", model="first.json")
    runs = [train(data, "--init", "first.json") for data in ("tf.csv", "typed.parquet")]
    assert runs[0].done["metrics"] == runs[1].done["metrics"] and warnings_of(runs[1]) == []


def test_the_kinds_of_the_model_are_checked_in_every_format() -> None:
    days = [datetime.datetime(2026, 1, day) for day in (1, 2, 3)]
    forms = {"times": days, "numbers": [5, 6, 7], "flags": [True, False]}
    for name, values in forms.items():
        table_with(values).to_parquet(f"{name}.parquet")
        table_with(values).to_csv(f"{name}.csv", index=False)
    for trained, scored in [("times", "numbers"), ("numbers", "times"), ("flags", "numbers")]:
        train(f"{trained}.parquet")
        for form in ("parquet", "csv"):
            assert 'column "c"' in refusal(f"{scored}.{form}")
    train("times.parquet", model="times.json")
    assert '"c" is integer' in train("numbers.parquet", "--init", "times.json", status=1).stderr
    table_with([f"{day:%d %b %Y}" for day in days]).to_parquet("spelt.parquet")
    wanted = predictions("times.parquet", model="times.json")
    assert np.array_equal(predictions("spelt.parquet", model="times.json"), wanted)
    train("spelt.parquet")
    assert np.array_equal(predictions("times.parquet"), predictions("spelt.parquet"))


def test_a_number_finds_its_category_unless_two_could_mean_it() -> None:
    table_with([2134, 7]).to_parquet("numbers.parquet")
    table_with(["02134", "007"]).to_parquet("d.parquet")
    train("d.parquet")
    assert np.array_equal(predictions("numbers.parquet"), predictions("d.parquet"))
    table_with(["02134", "007", "7"]).to_parquet("d.parquet")
    train("d.parquet")
    assert 'row 2: column "c" is integer, and several' in refusal("numbers.parquet")


@pytest.mark.parametrize(
    ("base", "kind"),
    [
        (10**18, pa.decimal128(38, 0)),
        (-(10**30), pa.decimal128(38, 2)),
        (10**30, pa.decimal256(50, 0)),
        (2**63, pa.uint64()),
    ],
)
def test_whole_numbers_of_any_type_stay_exact(base: int, kind: pa.DataType) -> None:
    frame = table_with([base, base + 1, base + 2])
    typed = frame.c if kind == pa.uint64() else map(decimal.Decimal, frame.c)
    table = pa.table({"x": frame.x, "c": pa.array(list(typed), kind), "y": frame.y})
    pq.write_table(table, "d.parquet", row_group_size=100)
    pyarrow.csv.write_csv(table, "d.csv")
    for data in ("d.parquet", "d.csv"):
        assert read(data, where=f"c = {base + 1}")["y"] == [10.5] * (ROWS // 3)
        assert set(read(data, where=f"c > {base + 1}")["y"]) == {21}
        assert train(data, "--group", "c", "--label", "x").done["queries"] == 3
        train(data, "--categorical", "c")
        assert [int(name) for name in sorted(categories(), key=int)] == list(frame.c[:3])
        assert np.array_equal(predictions("d.csv"), predictions("d.parquet"))
    copse("predict", "d.parquet", "--model", "m.json", "--keep", "c", "--out", "o.csv", *ONE)
    assert [int(cell.split(".")[0]) for cell in pd.read_csv("o.csv", dtype=str).c] == list(frame.c)


def test_a_marker_may_be_a_time_or_a_large_number() -> None:
    for marker, other in [
        (datetime.date(1900, 1, 1), datetime.date(2026, 1, 1)),
        (2**62, 2**62 + 1),
    ]:
        table_with([marker, other]).to_parquet("d.parquet")
        table_with([marker, other]).to_csv("d.csv", index=False)
        for data in ("d.parquet", "d.csv"):
            done = copse("inspect", data, "--missing", marker, "--json", *ONE).done
            assert [column["missing"] for column in done["columns"]] == [0, 0.5, 0]


NOON = datetime.datetime(2026, 7, 1, 12, 30, 15, tzinfo=datetime.UTC).timestamp()
TIMES = {
    "01JUL2026": NOON - 45015,
    "1jul26": NOON - 45015,
    "01JUL2026:12:30:15.5": NOON + 0.5,
    "01-JUL-26 12.30.15.000000 PM": NOON,
    "20260701T123015Z": NOON,
    "2026-07-01 08:30:15.000 America/New_York": NOON,
    "2026-07-01 14:30:15 CEST": NOON,
    "2026-07-01T14:30:15+02:00[Europe/Paris]": NOON,
    "2026-07-01 05:30:15 -0700 PDT": NOON,
    "Wed, 01 Jul 2026 12:30:15 GMT": NOON,
    "Wed Jul  1 08:30:15 EDT 2026": NOON,
    "Wednesday, July 1, 2026": NOON - 45015,
    "-1 days +23:00:00": -3600,
}


def test_times_are_read_as_databases_and_sas_write_them() -> None:
    Path("d").write_text("n;t\n" + "".join(f"1;{text}\n" for text in TIMES))
    assert dict(zip(TIMES, read("d")["t"], strict=True)) == TIMES
    Path("d").write_text("n,day\n1,02JAN2026\n2,01JUL2026\n3,15AUG2026\n")
    assert read("d", where="day >= 01JUL2026")["n"] == [2, 3]


@pytest.mark.parametrize("text", ["01 juil. 2026", "2026-07-01 12:30 IST", "Jul-26", "07/2026"])
def test_an_unknown_spelling_of_a_time_draws_a_message(text: str) -> None:
    table_with([text, text.replace("26", "25")]).to_csv("d.csv", index=False)
    assert "times that Copse cannot read" in train("d.csv").stderr
    with pytest.raises(Refused, match="looks like a time"):
        read("d.csv", where=f"c >= '{text}'")
    assert len(read("d.csv", where=f"c = '{text}'")["c"]) == ROWS / 2


def test_text_that_sorts_as_time_does_is_ordered_by_its_bytes() -> None:
    table_with(["2026-06", "2026-07", "2026-Q4"]).to_csv("d.csv", index=False)
    assert set(read("d.csv", where="c >= 2026-07")["c"]) == {"2026-07", "2026-Q4"}


@pytest.mark.parametrize("name", ["__null_dask_index__", "customer"])
def test_an_index_is_no_feature_unless_asked_for(name: str) -> None:
    table_with([1, 2]).set_axis(pd.Index(np.arange(ROWS) ** 2, name=name)).to_parquet("d.parquet")
    assert train("d.parquet", "--where", f"{name} < 100").done["rows"] == 10
    assert booster().feature_names == ["x", "c"]
    assert list(predict("d.parquet", "--keep", name).table[name][:3]) == [0, 1, 4]
    train("d.parquet", "--features", f"x,{name}")
    assert booster().feature_names == ["x", name] and len(predictions("d.parquet")) == ROWS


def test_kept_columns_keep_their_logical_types() -> None:
    ids = [uuid.UUID(int=7 << shift) for shift in (0, 64, 120)]
    kept = {
        "id": pa.array([ids[0].bytes, None, ids[2].bytes], pa.uuid()),
        "doc": pa.array(["{}", "[1]", None], pa.json_()),
        "blob": [b"\xff\0", b"text", None],
        "born": [datetime.date(987, 6, 5)] * 3,
        "wide": pa.array([decimal.Decimal(f"-{10**60}.25")] * 3, pa.decimal256(70, 2)),
    }
    table = pa.table(kept | {"x": [1, 2, 3], "y": [0.5, 1, 2]})
    pq.write_table(table, "d.parquet", store_schema=False)
    train("d.parquet", "--features", "x")
    job = ("predict", "d.parquet", "--model", "m.json", "--keep", ",".join(kept), *ONE, "--out")
    copse(*job, "o.parquet")
    assert pq.read_table("o.parquet").select(kept) == table.select(kept)
    copse(*job, "o.csv")
    first = pd.read_csv("o.csv", dtype=str).iloc[0]
    assert list(first[:-1]) == [str(ids[0]), "{}", r"\xff00", "0987-06-05", f"-{10**60}.25"]
    assert train("d.parquet", "--features", "x", "--where", f"id != {ids[2]}").done["rows"] == 1


def test_kept_folders_are_copied_and_kept_times_widened() -> None:
    table_with([1, 2]).to_parquet("d.parquet")
    train("d.parquet")
    for folder, unit in [("zip=007", "ms"), ("zip=NA", "ns")]:
        Path("new", folder).mkdir(parents=True)
        at = pa.array([1500], pa.timestamp(unit))
        pq.write_table(pa.table({"x": [1], "c": [1], "at": at}), f"new/{folder}/0.parquet")
    got = predict("new", "--keep", "zip,at").table
    assert list(got.zip) == ["007", "NA"]
    assert list(got["at"]) == [pd.Timestamp(1500, unit="ms"), pd.Timestamp(1500, unit="ns")]


def test_hives_and_rs_files_are_read() -> None:
    Path("hive").write_text("1\x012.5\x01a\x02b\n3\x01\\N\x01c\n")
    wanted = {"f0": [1, 3], "f1": [2.5, None], "f2": ["a\x02b", "c"]}
    for flags in ({}, {"separator": "\x01"}, {"separator": r"\001"}):
        assert read("hive", no_header=True, **flags) == wanted
    for mark in "\t ;":
        Path("r").write_text('"a","b"\n"Fiat",1,"u"\n"Ford",2,"v"\n'.replace(",", mark))
        assert read("r") == {"a": [1, 2], "b": ["u", "v"]}
    Path("unquoted").write_text("a,b\n1,5,6\n2,7,8\n")
    assert read("unquoted") == {"a": [5, 7], "b": [6, 8]}
    Path("pairs").write_text("1 12:30\n0 13:45\n")
    assert read("pairs", separator=" ", no_header=True) == {"f0": [1, 0], "f1": [45000, 49500]}


def test_a_name_in_another_letter_case_is_found_if_it_is_the_only_one() -> None:
    frame = table_with(["a", "b"])
    frame.to_parquet("lower.parquet")
    train("lower.parquet")
    wanted = predictions("lower.parquet")
    frame.rename(columns=str.upper).assign(ID=frame.index).to_csv("upper.csv", index=False)
    scored = predict("upper.csv", "--keep", "id,X", "--where", "Id >= 0")
    assert scored.agrees_with(wanted) and list(scored.table) == ["id", "X", "prediction"]
    train("upper.csv", "--drop", "id", "--where", "x >= 0")
    assert booster().feature_names == ["X", "C"]
    assert np.array_equal(predictions("lower.parquet"), wanted)
    frame.assign(Price=1, PRICE=2).to_csv("both.csv", index=False)
    assert 'no column "price"' in train("both.csv", "--label", "price", status=1).stderr
