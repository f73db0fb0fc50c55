"""Deciding on a model with `copse evaluate`, and scoring with reasons, against scikit-learn."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from cluster import copse
from sklearn import calibration, metrics
from training import Trained, Trainer, as_features, table

TWO = ("--local", 2, "--threads", 1)
MODELS = ("--model", "weak.ubj", "--model", "strong.ubj")


@pytest.fixture
def models(trainer: Trainer) -> list[Trained]:
    data = trainer.write("data", table())
    pair = [trainer.train(data, f"-p max_depth={depth}", rounds=4 * depth) for depth in (1, 3)]
    for name, trained in zip(("weak", "strong"), pair, strict=True):
        Path(f"{name}.ubj").write_bytes(trained.model)
    return pair


def by_scikit_learn(rows: pd.DataFrame, scores: np.ndarray) -> dict[str, float]:
    precision, recall, thresholds = metrics.precision_recall_curve(
        rows.y, scores, sample_weight=rows.w
    )
    precise = np.flatnonzero(precision[:-1] >= 0.85)
    best = precise[recall[precise] == recall[precise].max()].max()
    repeated = np.repeat(rows.y, rows.w), np.repeat(scores, rows.w)
    observed, predicted = calibration.calibration_curve(*repeated, n_bins=10)
    counts = np.bincount((repeated[1] * 10).astype(int))
    return {
        "auc": metrics.roc_auc_score(rows.y, scores, sample_weight=rows.w),
        "logloss": metrics.log_loss(rows.y, scores, sample_weight=rows.w),
        "recall@0.85": recall[best],
        "threshold@0.85": thresholds[best],
        "ece": np.average(abs(observed - predicted), weights=counts[counts > 0]),
    }


@pytest.mark.parametrize("file", ["rows.parquet", "rows.csv"])
def test_segments_and_thresholds_are_scikit_learn_s(models: list[Trained], file: str) -> None:
    frame = table(6000, 1).assign(w=lambda rows: 1 + rows.index % 3)
    frame["shop"] = pd.array(np.array([10, 9, None])[frame.index // 7 % 3], "Int64")
    frame.to_parquet(file) if file.endswith("parquet") else frame.to_csv(file, index=False)
    flags = ("--weight", "w", "--metric", "auc,logloss,recall@0.85,ece", "--json", *TWO)
    for by, names in [("shop", ["9", "10", None]), ("town", ["Alta", "Bergen", "Moss", "Oslo"])]:
        done = copse("evaluate", file, "--model", "strong.ubj", "--by", by, *flags).done
        assert [segment["segment"] for segment in done["segments"]] == names
        parts = [frame, *(rows for _, rows in frame.groupby(by, dropna=False))]
        for scope, rows in zip([done, *done["segments"]], parts, strict=True):
            wanted = by_scikit_learn(rows, models[1].predict(rows))
            assert scope["rows"] == len(rows)
            assert scope["models"][0]["metrics"] == pytest.approx(wanted, abs=2e-6)
    (curves,) = done["curves"]
    area = np.trapezoid(curves["recall"], curves["false_positive_rate"])
    assert area == pytest.approx(done["metrics"]["auc"], abs=0.002)
    said = copse("evaluate", file, "--model", "strong.ubj", "--by", "a", status=2).stderr
    assert "more than 500 different values" in said


@pytest.mark.parametrize("rows", [4000, 120_000])
def test_the_interval_is_that_of_paired_rows(models: list[Trained], rows: int) -> None:
    (frame := table(rows, 1)).to_parquet("rows")
    job = ("evaluate", "rows", *MODELS, "--metric", "logloss", "--json")
    difference = copse(*job, *TWO).done["difference"]["logloss"]
    assert copse(*job).done["difference"]["logloss"] == pytest.approx(difference)
    weak, strong = (-np.log(abs(1 - frame.y - model.predict(frame))) for model in models)
    assert difference["value"] == pytest.approx(np.mean(strong - weak), rel=1e-4)
    reach = 2.093 * np.std(strong - weak) / np.sqrt(rows)
    assert (difference["high"] - difference["low"]) / 2 == pytest.approx(reach, rel=0.4)


def test_requirements_decide_the_status(models: list[Trained]) -> None:
    frame = table(4000, 1)
    frame["shop"] = np.where(
        frame.index % 20 == 0, "\x1b[2Jodd", np.where(frame.a > 2, "sure", "usual")
    )
    frame["y"] = np.where(frame.shop == "sure", 1, frame.y ^ (frame.index % 20 == 0))
    frame.to_parquet("rows")

    def judge(*flags: str, status: int):
        return copse("evaluate", "rows", *MODELS, *flags, status=status)

    judge("--require", "auc >= first + 0.005", "--require", "ece<0.2", status=0)
    judge("--require", "auc >= first + 0.5", status=3)
    judge("--require", "logloss < first", "--require", "recall@0.5 > 1", status=3)
    gate = ("--require", "auc > 0.7", "--by", "shop")
    done = judge(*gate, "--json", status=3).done
    (verdict,) = done["requirements"]
    assert not done["passed"] and verdict["unjudged_segments"] == 1
    assert [failure["segment"] for failure in verdict["failures"]] == ["\x1b[2Jodd"]
    shown = judge(*gate, status=3).stdout
    assert "Failed: auc > 0.7" in shown and "segment \\x1b[2Jodd" in shown and "\x1b" not in shown
    for wrong in ["auc", "auc = 1", "auc > high", "auc > first * 2", "auc > 1 and error < 1"]:
        assert "write a metric" in judge("--require", wrong, status=2).stderr
    alone = ("evaluate", "rows", "--model", "weak.ubj", "--require", "auc >= first")
    assert "needs two models" in copse(*alone, status=2).stderr


@pytest.mark.parametrize(("label", "out"), [("y", "scores.csv"), ("town", "scores.parquet")])
def test_reasons_are_the_largest_contributions(trainer: Trainer, label: str, out: str) -> None:
    frame = table(500)
    data = trainer.write("data", frame)
    booster = trainer.train(data, f"--label {label}").booster
    copse("predict", data, "--model", trainer.model, "--out", "plain.parquet")
    copse("predict", data, "--model", trainer.model, "--out", out, "--reasons", 2, *TWO)
    got, plain = (
        pd.read_csv(out) if label == "y" else pd.read_parquet(out),
        pd.read_parquet("plain.parquet"),
    )
    assert list(got) == [*plain, "reason_1", "shap_1", "reason_2", "shap_2"]
    pd.testing.assert_frame_equal(got[list(plain)], plain, check_dtype=False)
    matrix = xgb.DMatrix(as_features(frame.drop(columns=label)), enable_categorical=True)
    classes = booster.predict(matrix, strict_shape=True).argmax(1)
    shares = booster.predict(matrix, pred_contribs=True, strict_shape=True)[
        frame.index, classes, :-1
    ]
    order = np.argsort(-abs(shares), kind="stable")[:, :2]
    assert (got[["reason_1", "reason_2"]].values == np.array(booster.feature_names)[order]).all()
    assert got[["shap_1", "shap_2"]].values == pytest.approx(
        np.take_along_axis(shares, order, 1), abs=1e-5
    )


def test_overwrite_replaces_scores_and_nothing_else(trainer: Trainer) -> None:
    trainer.train(many := trainer.split("many", table(600)))
    few = trainer.write("few", table(10))
    job = ("--model", trainer.model, "--out", "scores", "--keep", "a,b,town")
    copse("predict", many, *job)
    assert "--overwrite" in copse("predict", few, *job, status=1).stderr
    assert (
        "would remove the data"
        in copse("predict", "scores/*", *job, "--overwrite", status=2).stderr
    )
    copse("predict", trainer.write("bad", table(9).assign(a="x")), *job, "--overwrite", status=1)
    assert len(pd.read_parquet("scores")) == 600
    copse("predict", few, *job, "--overwrite")
    assert len(pd.read_parquet("scores")) == 10
    (sparks := Path("scores/part-00000-1b2c-c000.snappy.parquet")).write_text("theirs")
    assert "is there already" in copse("predict", few, *job, "--overwrite", status=1).stderr
    assert sparks.exists() and len(list(Path("scores").glob("part-*"))) == 2
