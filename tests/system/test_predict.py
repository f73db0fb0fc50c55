"""`copse predict` and `copse evaluate` against XGBoost and scikit-learn in Python."""

import csv
import datetime
import decimal
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xgboost as xgb
from cluster import copse
from sklearn import metrics
from sklearn.datasets import load_svmlight_file

TWO = ("--local", 2, "--threads", 1)


def serve(model_file: str, table: pd.DataFrame) -> np.ndarray:
    """The conversions that the model's attribute describes, done by pandas."""
    booster = xgb.Booster(model_file=model_file)
    notes = json.loads(booster.attr("copse"))
    words = notes.get("missing", [])
    numbers = pd.to_numeric(pd.Series(words, dtype=object), errors="coerce").dropna()
    dates = pd.to_datetime(words, utc=True, errors="coerce", format="ISO8601").dropna()
    categories = dict(booster.get_categories(export_to_arrow=True).to_arrow())
    frame = {}
    for name in booster.feature_names:
        column = table[name].astype(object)
        column = column.mask(column.isin([*words, *numbers]))
        if categories.get(name) is not None:
            known = pd.Index(categories[name].to_pandas())
            frame[name] = pd.Categorical.from_codes(known.get_indexer(column), known)
        elif notes["kinds"].get(name) == "time":
            times = pd.to_datetime(column, utc=True)
            since = times.mask(times.isin(dates)) - pd.Timestamp(0, tz="UTC")
            frame[name] = since.dt.total_seconds().to_numpy("float32")
        else:
            frame[name] = column.to_numpy("float64", na_value=float("nan")).astype("float32")
    return booster.inplace_predict(pd.DataFrame(frame))  # columns as in notes["classes"]


def predict(*arguments: object, model: str = "m.ubj") -> pd.DataFrame:
    copse("predict", *arguments, "--model", model, "--out", "out.parquet", *TWO)
    return pd.read_parquet("out.parquet")


def evaluate(*arguments: object) -> list[dict]:
    done = copse("evaluate", *arguments, "--json", *TWO).done
    return [model["metrics"] for model in done["models"]]


SETS = {
    "adult": ("adult/adult.data", "target", {"skipinitialspace": True}),
    "bank": ("bank-marketing/bank-additional.csv", "y", {"sep": ";"}),
    "penguins": ("penguins/penguins_raw.csv", "Species", {}),
    "airbnb": ("sf-airbnb/sf-airbnb-clean.parquet", "price", None),
    "taxi": ("nyc-taxi/sample.parquet", "fare_amount", None),
}


@pytest.mark.parametrize(("name", "label", "reading"), SETS.values(), ids=SETS)
def test_real_sets_predict_as_pandas_and_xgboost_do(shared_data, name, label, reading) -> None:
    path, markers = shared_data / name, ("--missing", "?", "--missing", 5191)
    copse("train", path, "--label", label, *markers, "--model", "m.ubj", "--rounds", 8)
    table = pd.read_parquet(path) if reading is None else pd.read_csv(path, **reading)
    got, wanted = predict(path), serve("m.ubj", table)
    if wanted.ndim == 2:
        classes = np.array(sorted(set(table[label])))
        assert list(got) == ["prediction", *(f"p_{name}" for name in classes)]
        assert list(got.pop("prediction")) == list(classes[wanted.argmax(1)])
    np.testing.assert_allclose(got.squeeze(), wanted, rtol=1e-6)


def test_libsvm_predicts_as_python_does(shared_data: Path) -> None:
    train, test = (shared_data / f"mushroom/agaricus.txt.{part}" for part in ("train", "test"))
    copse("train", train, "--model", "m.ubj", "--rounds", 4)
    x, y = load_svmlight_file(test, zero_based=True)
    wanted = xgb.Booster(model_file="m.ubj").inplace_predict(x)
    got = predict(test, "--keep", "label")
    np.testing.assert_allclose(got.prediction, wanted, rtol=1e-6)
    assert list(got.label) == list(y)
    pd.DataFrame(x.toarray()).add_prefix("f").drop(columns="f0").to_csv("dense", index=False)
    np.testing.assert_allclose(predict("dense", "--missing", 0).prediction, wanted, rtol=1e-6)
    assert "--missing 0" in copse("predict", "dense", "--model", "m.ubj", "--out", "o.csv").stderr


@pytest.fixture
def frame() -> pd.DataFrame:
    """Rows in three files, of two formats and with their columns in different orders."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.random(900).round(4), "on": rng.random(900) > 0.5})
    frame["town"] = pd.Categorical(rng.choice(["b", "a", "c"], 900), ["c", "a", "b"])
    frame["y"] = (frame.x + frame.on / 2 + (frame.town == "a") / 2 + rng.random(900)).astype(int)
    frame["id"] = np.arange(900) + 2**60
    Path("data").mkdir()
    frame[:300].to_parquet("data/0")
    frame[300:600].iloc[:, ::-1].to_csv("data/1", index=False)
    frame[600:].iloc[:, ::-1].to_parquet("data/2", index=False)
    return frame


def python_model(frame: pd.DataFrame, label: object, **params: object):
    matrix = xgb.DMatrix(frame[["x", "on", "town"]], label, enable_categorical=True)
    booster = xgb.train(params, matrix, 4)
    booster.save_model("m.json")
    return booster, matrix


@pytest.mark.parametrize("objective", ["multi:softmax", "count:poisson"])
def test_a_python_model_gives_values_margins_leaves_and_contributions(frame, objective) -> None:
    classes = {"num_class": 3} if "multi" in objective else {}
    booster, matrix = python_model(frame, frame.y, objective=objective, **classes)
    got = predict("data", "--keep", "id", model="m.json")
    assert list(got.id) == list(frame.id)
    np.testing.assert_allclose(got.prediction, booster.predict(matrix), rtol=1e-6)
    if classes:
        np.testing.assert_allclose(got[["p_0", "p_1", "p_2"]].sum(axis=1), 1, rtol=1e-6)
    for flag, option in (
        ("margin", "output_margin"),
        ("leaf", "pred_leaf"),
        ("contributions", "pred_contribs"),
    ):
        got = predict("data", f"--{flag}", model="m.json")
        np.testing.assert_array_equal(
            got, booster.predict(matrix, **{option: True}).reshape(900, -1)
        )
    assert list(got)[-2:] == (["shap_2_town", "bias_2"] if classes else ["shap_town", "bias"])


@pytest.mark.filterwarnings("ignore:.*gblinear")
def test_a_linear_model_without_names_and_with_a_base_margin(frame) -> None:
    matrix = xgb.DMatrix(frame[["x", "on"]].to_numpy(float), frame.y, base_margin=frame.y / 2)
    booster = xgb.train({"booster": "gblinear"}, matrix, 4)
    booster.save_model("m.ubj")
    frame[["x", "on"]].assign(start=frame.y / 2).to_csv("rows", index=False)
    got = predict("rows", "--base-margin", "start").prediction
    np.testing.assert_allclose(got, booster.predict(matrix), rtol=1e-6)
    assert "f0 to f1" in copse("predict", "rows", "--model", "m.ubj", "--out", "o", status=1).stderr


def test_a_folder_gets_ordered_parts_and_unseen_categories_are_counted(frame) -> None:
    booster, _ = python_model(frame, frame.y)
    Path("data/3").write_text("x,on,town,id\n0.5,true,new,7\n0.5,true,,8\n")
    job = ("predict", "data", "--model", "m.json", "--out", "out", "--keep", "id", *TWO)
    done = copse(*job, "--json").done
    got = pd.read_parquet("out")
    assert (done["rows"], done["unseen"], done["files"]) == (902, {"town": 1}, 4)
    assert list(got.id) == [*frame.id, 7, 8] and got.prediction[900] == got.prediction[901]
    assert Path("out/_SUCCESS").exists()
    assert "empty folder" in copse(*job, status=1).stderr


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("x,on,town\nlots,true,a\n", 'line 2: column "x"'),
        ("x,on,twon\n1,true,a\n", 'no column "town"'),
    ],
)
def test_bad_input_leaves_earlier_output_whole(frame, row: str, message: str) -> None:
    python_model(frame, frame.y)
    Path("data/3").write_text(row)
    Path("out.csv").write_text("earlier")
    for out in ("out.csv", "folder"):
        assert (
            message
            in copse("predict", "data", "--model", "m.json", "--out", out, *TWO, status=1).stderr
        )
    assert Path("out.csv").read_text() == "earlier" and list(Path("folder").iterdir()) == []


def test_kept_columns_are_exact_and_formulas_stay_text() -> None:
    xgb.train({}, xgb.DMatrix(pd.DataFrame({"x": [1, 2]}), [0, 1]), 1).save_model("m.ubj")
    kept = {
        "=name": ["=1+1", '-2,"b"\n', "-3.5", None],
        "big": pa.array([2**64 - 1, 0, None, 1], pa.uint64()),
        "price": [decimal.Decimal("-0.05"), decimal.Decimal("12345678901234567.89"), None, None],
        "at": pa.array([-1, 0, 10**18 + 1, None], pa.timestamp("ns", "UTC")),
        "day": [datetime.date(2026, 1, 31)] * 4,
        "real": [0.1, 1e300, None, -2.0],
        "flag": [True, False, None, True],
    }
    pq.write_table(pa.table(kept | {"x": [1, 2, 3, 4]}), "rows")
    job = ("predict", "rows", "--model", "m.ubj", "--keep", ",".join(kept), "--out")
    copse(*job, "o.parquet")
    assert pq.read_table("o.parquet").drop(["prediction"]) == pq.read_table("rows").drop(["x"])
    copse(*job, "o.csv")
    with open("o.csv", newline="") as file:
        rows = [row[:-1] for row in csv.reader(file)]
    assert rows == [
        ["'=name", *list(kept)[1:]],
        [
            "'=1+1",
            str(2**64 - 1),
            "-0.05",
            "1969-12-31 23:59:59.999999999Z",
            "2026-01-31",
            "0.1",
            "true",
        ],
        [
            '\'-2,"b"\n',
            "0",
            "12345678901234567.89",
            "1970-01-01 00:00:00Z",
            "2026-01-31",
            "1e+300",
            "false",
        ],
        ["-3.5", "", "", "2001-09-09 01:46:40.000000001Z", "2026-01-31", "", ""],
        ["", "1", "", "", "2026-01-31", "-2", "true"],
    ]
    Path("text").write_text("id,x\n007,1.50\nNA,2\n")
    assert predict("text", "--keep", "id,x")[["id", "x"]].values.tolist() == [
        ["007", "1.50"],
        ["NA", "2"],
    ]


def test_models_are_compared_by_global_metrics(frame) -> None:
    frame = frame.assign(y=np.where(frame.y > 0, "yes", "no"), w=frame.x + 1).sort_values("y")
    pd.concat([frame] * 9).sort_values("y").to_csv("rows", index=False)
    job = ("train", "rows", "--label", "y", "--features", "x,on,town")
    copse(*job, "--model", "a.ubj", "--rounds", 1)
    copse(*job, "--model", "b.ubj", "--rounds", 9, "--positive", "no")
    results = evaluate("rows", "--model", "a.ubj", "--model", "b.ubj", "--weight", "w")
    for got, model, positive in zip(results, ("a.ubj", "b.ubj"), ("yes", "no"), strict=True):
        pair, weights = (frame.y == positive, serve(model, frame)), {"sample_weight": frame.w}
        assert got["auc"] == pytest.approx(metrics.roc_auc_score(*pair, **weights), abs=1e-6)
        assert got["logloss"] == pytest.approx(metrics.log_loss(*pair, **weights), rel=1e-5)
    shown = copse("evaluate", "rows", "--model", "a.ubj", "--model", "b.ubj").stdout
    assert re.search(r"logloss +error +auc +aucpr\n.*a.ubj.*\n.*b.ubj", shown)
    Path("other").write_text("x,on,town,y\n1,true,a,\n1,true,a,yes\n1,true,a,Yes.\n")
    job = ("evaluate", "other", "--model", "a.ubj")
    assert "--drop-bad-rows" in copse(*job, status=1).stderr
    assert (
        'line 4: column "y": "Yes." is not one of'
        in copse(*job, "--drop-bad-rows", status=1).stderr
    )


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "multi:softprob", "num_class": 3, "eval_metric": "mlogloss"},
        {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.9], "eval_metric": "quantile"},
        {"objective": "reg:tweedie", "eval_metric": "tweedie-nloglik@1.5"},
        {"objective": "rank:ndcg", "eval_metric": "ndcg@10"},
    ],
    ids=lambda params: params["objective"],
)
def test_evaluation_agrees_with_xgboost(frame, params: dict) -> None:
    frame["query"] = np.arange(900) % 31
    frame.to_parquet("rows")
    ranking, frame = "rank" in params["objective"], frame.sort_values("query", kind="stable")
    groups = {"qid": frame["query"]} if ranking else {}
    matrix = xgb.DMatrix(frame[["x", "on", "town"]], frame.y, enable_categorical=True, **groups)
    xgb.train(params, matrix, 4, evals=[(matrix, "all")], evals_result=(log := {})).save_model(
        "m.ubj"
    )
    (got,) = evaluate("rows", "--model", "m.ubj", "--label", "y", *(("--group", "query") * ranking))
    name = params["eval_metric"]
    assert got[name] == pytest.approx(log["all"][name][-1], rel=1e-5)


def test_large_integer_classes_are_told_apart() -> None:
    Path("data.csv").write_text("x,y\n" + f"0,{2**60}\n1,{2**60 + 1}\n" * 50)
    copse("train", "data.csv", "--label", "y", "--categorical", "y", "--model", "m.ubj")
    (result,) = copse("evaluate", "data.csv", "--model", "m.ubj", "--json").done["models"]
    assert (result["metrics"]["error"], result["metrics"]["auc"]) == (0, 1)


def test_a_forgotten_base_margin_is_pointed_out() -> None:
    Path("data.csv").write_text("x,start,y\n" + "0,1,1.5\n1,2,4\n" * 50)
    copse("train", "data.csv", "--label", "y", "--base-margin", "start", "--model", "m.ubj")
    command = ["predict", "data.csv", "--model", "m.ubj", "--out", "out.csv"]
    assert "trained with --base-margin" in copse(*command).stderr
    assert "--base-margin" not in copse(*command, "--base-margin", "start").stderr
    assert pd.read_csv("out.csv").prediction[:2].tolist() == pytest.approx([1.5, 4], abs=1e-3)


def test_a_margin_that_is_marked_as_missing_is_refused() -> None:
    frame = pd.DataFrame({"x": [0, 1] * 50, "start": 1.0, "y": [1.5, 4] * 50})
    frame.to_parquet("data")
    copse("train", "data", "--label", "y", "--base-margin", "start", "--model", "m.ubj")
    frame.assign(start=-999.0).to_parquet("data")
    job = ["predict", "data", "--model", "m.ubj", "--out", "out.csv", "--base-margin", "start"]
    assert "the margin is missing" in copse(*job, "--missing=-999", status=1).stderr


def test_dotted_dates_that_start_with_the_month_need_the_flag() -> None:
    Path("data").write_text("day,y\n" + "2026-01-02,1.5\n2026-02-01,4\n" * 50)
    copse("train", "data", "--label", "y", "--model", "m.ubj")
    Path("data").write_text("day\n01.02.2026\n02.13.2026\n")
    job = ["predict", "data", "--model", "m.ubj", "--out", "out.csv"]
    assert "--date-order" in copse(*job, status=1).stderr
    copse(*job, "--date-order", "mdy")
    assert pd.read_csv("out.csv").prediction.tolist() == pytest.approx([1.5, 4], abs=1e-2)
