"""`copse inspect`, and training on text files and filters from end to end."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xgboost as xgb
from cluster import copse
from sklearn.datasets import load_svmlight_file
from sklearn.metrics import log_loss


def test_inspect_shows_types_missing_shares_and_memory() -> None:
    rows = "".join(
        f"{i};{'' if i % 4 else '2,5'};{'ab'[i % 2]};true;2026-01-31\n" for i in range(8)
    )
    Path("rows").write_text(f"Title\nn;x;\x1b[31mkind;flag;day\n{rows}")
    done = copse("inspect", "rows", "--label", "flag", "--json").done
    assert [(c["type"], c["role"], c["missing"]) for c in done["columns"]] == [
        ("integer", "feature", 0),
        ("number", "feature", 0.75),
        ("category", "feature", 0),
        ("boolean", "label", 0),
        ("time", "feature", 0),
    ]
    assert (done["rows"], done["features"], done["problems"]) == (8, 4, [])
    assert done["memory_bytes"] > 0 and "skipping 1 line" in done["warnings"][0]
    shown = copse("inspect", "rows").stdout
    assert "75" in shown and "2026-01-31" in shown and "kind" in shown and "\x1b" not in shown


def test_inspect_names_every_problem_at_once() -> None:
    Path("set").mkdir()
    good = "".join(f"{i},{i},{i},v{i},{i % 2}\n" for i in range(9))
    Path("set/a.csv").write_text(f"a,b,c,d,y\n{good}x,1,inf,v0,\n1,z,1,v0,1\n1,2\n")
    pq.write_table(
        pa.table({**{name: [1] for name in "abcy"}, "d": ["v0"], "list": [["x"]]}), "set/b"
    )
    Path("set/c").write_bytes(Path("set/b").read_bytes()[:-9])
    done = copse("inspect", "set", "--label", "y", "--max-categories", 5, "--json").done
    expected = [
        ('line 11: column "a": "x"', "--missing"),
        ('line 12: column "b": "z"', "--categorical"),
        ('line 11: column "c"', "--drop-bad-rows"),
        ('column "d"', "--max-categories"),
        ('column "y" is missing in 1 row', "--drop-bad-rows"),
        ("line 13", "--drop-bad-rows"),
        ('column "list"', "--drop"),
        ("set/c", "truncated"),
    ]
    for cause, remedy in expected:
        assert any(cause in text and remedy in text for text in done["problems"]), done["problems"]
    assert len(done["problems"]) == len(expected)


def test_look_alike_values_get_a_warning() -> None:
    rows = "Oslo,é,1 month\nOSLO.,e\u0301,2 months\n"
    Path("rows").write_text(f",town,letter,term\n0,{rows.replace(chr(10), chr(10) + '1,', 1)}")
    warnings = "\n".join(copse("inspect", "rows", "--json").done["warnings"])
    for part in ('"OSLO." and "Oslo"', "two Unicode forms", "with units", '--drop "Unnamed: 0"'):
        assert part in warnings


def train(*arguments: object) -> dict:
    flags = ("--model", "m.ubj", "--rounds", 10, "--local", 2, "--threads", 1, "--json")
    return copse("train", *arguments, *flags).done


def test_a_stray_word_stops_training_unless_its_row_is_dropped() -> None:
    rows = [f"{i},{i % 2}\n" for i in range(30_000)]
    rows[25_000], rows[26_000] = "n/k,1\n", "1,2,3\n"
    Path("rows").write_text("x,y\n" + "".join(rows[:26_000]))
    run = copse("train", "rows", "--label", "y", "--model", "m.ubj", "--local", 2, status=1)
    assert 'rows: line 25002: column "x": "n/k" is not a number' in run.stderr
    Path("rows").write_text("x,y\n" + "".join(rows))
    done = train("rows", "--label", "y", "--drop-bad-rows")
    assert (done["rows"], done["dropped_rows"]) == (29_998, 2)


def test_codes_that_start_as_numbers_stay_text() -> None:
    codes = [f"{i % 5:03}" if i < 10_000 else f"K{i % 3}" for i in range(30_000)]
    frame = pd.DataFrame({"code": pd.Categorical(codes), "y": [int(c == "002") for c in codes]})
    frame.to_csv("rows", index=False)
    train("rows", "--label", "y")
    predicted = xgb.Booster(model_file="m.ubj").inplace_predict(frame[["code"]])
    assert list(predicted.round()) == list(frame.y)


def test_a_model_remembers_what_its_ambiguous_values_meant() -> None:
    Path("rows").write_text("x,day,y\n" + "1.001,01/02/2026,0\n2.002,03/04/2026,1\n" * 20)
    train("rows", "--label", "y", "--decimal", "comma", "--date-order", "dmy")
    Path("m.ubj").rename("first.ubj")
    filters = ("--where", "x > 2000 and day = 2026-04-03")
    assert train("rows", "--label", "y", "--init", "first.ubj", *filters)["rows"] == 20


def test_a_rolling_window_with_a_split_by_time() -> None:
    days = pd.date_range("2026-01-01", periods=10).strftime("%F").repeat(100)
    frame = pd.DataFrame({"day": days, "x": np.random.default_rng(0).random(1000)})
    frame.assign(y=frame.x > 0.5).to_parquet("events", partition_cols=["day"])
    filters = ("--where", "day >= 2026-01-03", "--valid-where", "day > 2026-01-08")
    done = train("events", "--label", "y", "--drop", "day", *filters)
    assert (done["rows"], done["valid_rows"], done["features"]) == (600, 200, 1)


SETS = {
    "adult": ("adult/adult.data", "target", {"skipinitialspace": True, "na_values": "?"}),
    "bank": ("bank-marketing/bank-additional.csv", "y", {"sep": ";"}),
    "penguins": ("penguins/penguins.csv", "species", {}),
    "raw penguins": ("penguins/penguins_raw.csv", "Species", {"parse_dates": ["Date Egg"]}),
}


@pytest.mark.parametrize(("name", "label", "reading"), SETS.values(), ids=SETS)
def test_real_exports_give_the_model_that_pandas_gives(
    shared_data: Path, name: str, label: str, reading: dict
) -> None:
    frame = pd.read_csv(shared_data / name, **reading)
    for column in frame.select_dtypes("datetime"):
        frame[column] = frame[column].astype("int64") / 1e9
    frame = frame.astype({column: "category" for column in frame.select_dtypes("object")})
    truth = frame.pop(label).cat.codes
    job = (shared_data / name, "--label", label, "--missing", "?", "-p", "base_score=0.5")
    done = copse(
        "train", *job, "--model", "m.ubj", "--rounds", 10, "--cuts", "exact", "--json"
    ).done
    params = {"objective": done["objective"], "base_score": 0.5}
    params |= {"num_class": 3} if truth.max() > 1 else {}
    peer = xgb.train(params, xgb.QuantileDMatrix(frame, truth, enable_categorical=True), 10)
    wanted = peer.inplace_predict(frame)
    got = xgb.Booster(model_file="m.ubj").inplace_predict(frame)
    np.testing.assert_allclose(got, wanted, rtol=1e-5)
    assert train(*job)["rows"] == len(frame)
    shared = xgb.Booster(model_file="m.ubj").inplace_predict(frame)
    assert log_loss(truth, shared) == pytest.approx(log_loss(truth, wanted), rel=0.03)


def test_the_adult_files_spell_their_labels_differently(shared_data: Path) -> None:
    job = ("train", shared_data / "adult/adult.data", "--label", "target", "--model", "m.ubj")
    run = copse(*job, "--valid", shared_data / "adult/adult.test", status=1)
    assert "<=50K." in run.stderr


def test_libsvm_gives_the_model_that_xgboost_gives(shared_data: Path) -> None:
    files = [shared_data / f"mushroom/agaricus.txt.{part}" for part in ("train", "test")]
    (x, y), (test_x, test_y) = (load_svmlight_file(file, zero_based=True) for file in files)
    done = train(files[0], "--valid", files[1])
    peer = xgb.train({"objective": "binary:logistic"}, xgb.DMatrix(x, y), 10)
    wanted = peer.inplace_predict(test_x)
    np.testing.assert_allclose(
        xgb.Booster(model_file="m.ubj").inplace_predict(test_x), wanted, rtol=1e-4
    )
    assert done["metrics"]["valid-logloss"] == pytest.approx(log_loss(test_y, wanted), rel=1e-4)
