"""Scoring matches a model to its data, column by column and row for row, or says that it cannot."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scoring import evaluate, predict, predictions, refusal, train, warnings_of
from sklearn import metrics

ROWS = 300


@pytest.fixture
def frame() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(1, 40, (ROWS, 3)) / 4, columns=list("abc"))
    return frame.assign(y=(3 * frame.a + 2 * frame.b + frame.c).round(2))


def python_model(rows: object, label: object, name: str = "py.json", **params: object):
    model = xgb.train(params | {"nthread": 1}, xgb.DMatrix(rows, label), 6)
    model.save_model(name)
    return model.inplace_predict(rows)


def headless(frame: pd.DataFrame, columns: str) -> str:
    frame.assign(i=frame.index)[list(columns)].to_csv(columns, header=False, index=False)
    return columns


def test_a_row_with_nothing_in_it_gets_its_prediction(frame: pd.DataFrame) -> None:
    frame.to_parquet("d.parquet")
    train("d.parquet")
    rows = pd.concat([frame[["a", "b", "c"]]] * 100, ignore_index=True)
    rows[np.random.default_rng(1).random(len(rows)) < 0.3] = np.nan
    rows.iloc[[0, -1]] = np.nan
    wanted = xgb.Booster(model_file="m.json").inplace_predict(rows)
    for missing in ("", "-"):
        rows.to_csv("new.csv", index=False, na_rep=missing)
        assert predict("new.csv", workers=3).agrees_with(wanted)
    rows.assign(c=np.nan).to_csv("new.csv", index=False, header=False)
    wanted = xgb.Booster(model_file="m.json").inplace_predict(rows.assign(c=np.nan))
    assert predict("new.csv", "--no-header").agrees_with(wanted)
    Path("new.csv").write_text("Title\n,,\na,b,c\n---,---,---\n1,2,3\n\n,,\n")
    assert len(predictions("new.csv")) == 2


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_blank_line_is_a_row_in_a_file_of_one_column(frame: pd.DataFrame, end: str) -> None:
    frame.to_parquet("d.parquet")
    train("d.parquet", "--features", "a")
    cells = ["", "1.5", "", "", '""', "7"] * 20_000 + [""]
    rows = pd.DataFrame({"a": [float(cell.strip('"') or "nan") for cell in cells]})
    wanted = xgb.Booster(model_file="m.json").inplace_predict(rows)
    for header, flags in ((["a"], ()), ([], ("--no-header",))):
        Path("new").write_bytes("".join(cell + end for cell in header + cells).encode())
        assert predict("new", *flags, workers=3).agrees_with(wanted)


def test_a_model_without_names_goes_by_position(frame: pd.DataFrame) -> None:
    wanted = python_model(frame[["a", "b", "c"]].to_numpy(), frame.y)
    for columns, flags in [
        ("abc", ()),
        ("abc", ("--label", "f0")),
        ("abc", ("--keep", "f1")),
        ("yabc", ("--label", "f0")),
        ("iabc", ("--keep", "f0")),
        ("iaybc", ("--keep", "f0", "--label", "f2")),
    ]:
        got = predictions(headless(frame, columns), "--no-header", *flags, model="py.json")
        np.testing.assert_allclose(got, wanted, rtol=1e-6, err_msg=columns)
    scored = predict(headless(frame, "abcy"), "--no-header", model="py.json")
    assert scored.agrees_with(wanted) and "--label" in scored.warnings[0]
    assert "just 3 columns" in refusal(headless(frame, "ab"), "--no-header", model="py.json")
    job = ("--no-header", "--model", "py.json")
    done = evaluate("yabc", *job, "--label", "f0").done
    assert done["metrics"]["rmse"] == pytest.approx(np.sqrt(np.mean((wanted - frame.y) ** 2)), 1e-4)
    assert "--label" in evaluate("yabc", *job, status=2).stderr


@pytest.mark.parametrize(
    ("trained", "flags"),
    [("yabc", "--label f0"), ("aybci", "--label f1 --drop f4"), ("abcy", "--label f3")],
)
def test_invented_names_are_positions(frame: pd.DataFrame, trained: str, flags: str) -> None:
    done = train(headless(frame, trained), "--no-header", *flags.split()).done
    wanted = predictions(trained, "--no-header")
    assert np.sqrt(np.mean((wanted - frame.y) ** 2)) == pytest.approx(
        done["metrics"]["train-rmse"], 1e-4
    )
    for columns in {trained.replace("y", ""), "abc"}:
        assert np.array_equal(predictions(headless(frame, columns), "--no-header"), wanted)
    assert np.array_equal(
        predictions(headless(frame, "abyc"), "--no-header", "--label", "f2"), wanted
    )
    got = evaluate(trained, "--no-header", "--model", "m.json").done["metrics"]["rmse"]
    assert got == pytest.approx(done["metrics"]["train-rmse"], 1e-4)
    frame[["a", "b", "c"]].to_parquet("named.parquet")
    scored = predict("named.parquet")
    assert scored.agrees_with(wanted) and "in their order" in scored.warnings[0]


def test_a_file_without_a_header_fits_a_model_with_names(frame: pd.DataFrame) -> None:
    frame.assign(b=np.where(frame.b > 5, "007", "7"))[["y", "a", "b", "c"]].to_parquet("d.parquet")
    frame = pd.read_parquet("d.parquet")
    train("d.parquet")
    wanted = predictions("d.parquet")
    assert np.array_equal(predictions(headless(frame, "abc"), "--no-header"), wanted)
    assert np.array_equal(
        predictions(headless(frame, "abcy"), "--no-header", "--label", "f3"), wanted
    )
    scored = predict(headless(frame, "yabc"), "--no-header")
    assert scored.agrees_with(wanted) and "where the training data had it" in scored.warnings[0]
    assert "needs just 3" in refusal(headless(frame, "iyabc"), "--no-header")


def libsvm(frame: pd.DataFrame, first: int) -> str:
    lines = (f"{y} {first}:{a} {first + 1}:{b} {first + 2}:{c}\n" for a, b, c, y in frame.values)
    Path(f"from{first}").write_text("".join(lines))
    return f"from{first}"


def test_indices_that_are_counted_otherwise_draw_a_warning(frame: pd.DataFrame) -> None:
    wanted = python_model(frame[["a", "b", "c"]].to_numpy(), frame.y)
    np.testing.assert_allclose(predictions(libsvm(frame, 0), model="py.json"), wanted, rtol=1e-6)
    said = "".join(predict(libsvm(frame, 1), model="py.json").warnings)
    assert "beyond the model's last, 2" in said and "no row has index 0" in said
    Path("gaps").write_text("1 0:1\n" + "1 1:2 2:3\n" * 30_000)
    (warning,) = predict("gaps", model="py.json", workers=2).warnings
    assert "whether 0 was a value" in warning
    train("from1", "--label", "label")
    wanted = predictions("from1")
    assert "rows have index 0" in predict("from0").warnings[0]
    assert np.array_equal(
        predictions(headless(frame, "abc"), "--no-header", "--missing", 0), wanted
    )


def test_what_a_model_from_python_does_not_store_is_said() -> None:
    rows = pd.DataFrame({"on": [True, False] * 20, "code": [0, 1, 2, 1] * 10})
    matrix = xgb.DMatrix(rows.to_numpy(float), rows.on + rows.code, feature_names=list(rows))
    matrix.feature_types = ["i", "c"]
    model = xgb.train({}, matrix, 3)
    model.save_model("py.json")
    rows.assign(on=np.where(rows.on, "t", "f")).to_csv("new.csv", index=False)
    scored = predict("new.csv", model="py.json")
    assert scored.agrees_with(model.predict(matrix))
    assert ['"code": the model does not store its categories' in w for w in scored.warnings] == [
        True
    ]
    rows.assign(on=pd.Timestamp("2026-01-01")).to_parquet("new.parquet")
    assert '"on" is a time' in "".join(predict("new.parquet", model="py.json").warnings)


def test_models_from_python_are_evaluated_beside_copses(frame: pd.DataFrame) -> None:
    features = frame[["a", "b", "c"]]
    is_fraud = frame.y + np.random.default_rng(2).normal(0, 9, ROWS) > 30
    features.assign(y=np.where(is_fraud, "fraud", "ok")).to_csv("d.csv", index=False)
    train("d.csv")
    matrix = xgb.DMatrix(features[:150], ~is_fraud[:150])
    model = xgb.train(
        {"objective": "binary:logistic", "eta": 0.9},
        matrix,
        40,
        evals=[(xgb.DMatrix(features[150:], ~is_fraud[150:]), "valid")],
        early_stopping_rounds=9,
        verbose_eval=False,
    )
    model.save_model("py.json")
    best = model[: model.best_iteration + 1].inplace_predict(features)
    both = ("--model", "py.json", "--model", "m.json")
    for flags, chances in [((), model.inplace_predict(features)), (("--best-round",), best)]:
        result = evaluate("d.csv", *both, *flags)
        got = result.done["models"][0]["metrics"]["logloss"]
        assert got == pytest.approx(metrics.log_loss(~is_fraud, chances), rel=1e-4)
        said = "".join(warnings_of(result))
        assert "py.json: the model does not store its classes" in said
        assert ("--best-round" in said) == (not flags)
    np.testing.assert_allclose(predictions("d.csv", "--best-round", model="py.json"), best, 1e-6)

    alone = ("--model", "py.json", "--label", "y", "--best-round")
    assert "--classes" in evaluate("d.csv", *alone, status=1).stderr
    result = evaluate("d.csv", *alone, "--classes", "fraud,ok")
    assert result.done["metrics"]["logloss"] == got and warnings_of(result) == []
    train("d.csv", "--positive", "fraud")
    assert "--classes" in evaluate("d.csv", *both, status=2).stderr


def test_each_model_reads_a_column_in_its_own_way() -> None:
    frame = pd.DataFrame({"zip": ["007", "7", "12", "?"] * 30, "y": [1.5, 9, 20, 40] * 30})
    frame.to_parquet("text.parquet")
    frame.to_csv("d.csv", index=False)
    runs = [train("text.parquet", model="a.json"), train("d.csv", "--missing", "?", model="b.json")]
    for order in ("ab", "ba"):
        models = [word for name in order for word in ("--model", f"{name}.json")]
        result = evaluate("d.csv", *models)
        got = {model["model"][-6]: model["metrics"]["rmse"] for model in result.done["models"]}
        wanted = [run.done["metrics"]["train-rmse"] for run in runs]
        assert [got["a"], got["b"]] == pytest.approx(wanted, rel=1e-4) and not warnings_of(result)
