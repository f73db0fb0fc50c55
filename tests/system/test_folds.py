"""Cross-validation gives what plain XGBoost gives on the same folds and bins."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from cluster import Cluster
from sklearn.metrics import roc_auc_score
from test_recovery import Running, kill
from training import Trained, Trainer, needs_xgboost_3_4

ROUNDS = 5
FEATURES = ["a", "b", "c"]
Split = tuple[np.ndarray, np.ndarray]  # which rows are trained on, and which are held out


def coarse_table(rows: int = 3000) -> pd.DataFrame:
    """So few values that each has a bin of its own, whoever cuts them."""
    rng = np.random.default_rng(1)
    a, b, c = rng.integers(0, 12, (3, rows)).astype(float)
    score = a / 3 - b / 4 + (c > 6) + rng.normal(size=rows)
    b[rng.random(rows) < 0.1] = np.nan
    frame = pd.DataFrame({"a": a, "b": b, "c": c, "score": score, "y": (score > 2).astype(int)})
    frame["grade"] = np.digitize(score, [1.5, 3])
    frame["w"] = rng.integers(1, 5, rows).astype(float)
    return frame.assign(part=rng.choice(3, rows, p=[0.5, 0.3, 0.2]))


def splits_by(fold: Any) -> list[Split]:
    return [(np.asarray(fold != value), np.asarray(fold == value)) for value in np.unique(fold)]


def plain_scores(frame, splits: list[Split], params: dict, label="y", **roles: str) -> np.ndarray:
    """By fold and round, of boosters that have never seen the held-out rows."""

    def matrix(rows: pd.DataFrame) -> xgb.QuantileDMatrix:
        info = {role: rows[column] for role, column in roles.items()}
        if "qid" in info and "weight" in info:
            info["weight"] = info["weight"].groupby(info["qid"]).first()
        return xgb.QuantileDMatrix(rows[FEATURES], rows[label], ref=bins, nthread=1, **info)

    bins, scores = xgb.QuantileDMatrix(frame[FEATURES], nthread=1), []
    for trained, held in splits:
        train, valid = matrix(frame[trained]), matrix(frame[held])
        booster = xgb.Booster(params | {"nthread": 1}, [train])
        for round in range(ROUNDS):
            booster.update(train, round)
            scores.append(float(booster.eval(valid).rpartition(":")[2]))
    return np.reshape(scores, (len(splits), ROUNDS))


def flags_for(params: dict) -> str:
    return "--features a,b,c " + " ".join(f"-p {key}={value}" for key, value in params.items())


def assert_agrees(run: Trained, scores: np.ndarray) -> None:
    rounds = [event for event in run.events if event["event"] == "round"]
    for member, expected in {"metrics": scores.mean(0), "spread": scores.std(0)}.items():
        found = [list(event[member].values())[-1] for event in rounds]
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("label", "params", "roles"),
    [
        ("y", {"objective": "binary:logistic", "eval_metric": "auc"}, {"weight": "w"}),
        ("score", {"objective": "reg:squarederror"}, {}),
        pytest.param("score", {"objective": "reg:absoluteerror"}, {}, marks=needs_xgboost_3_4),
        ("grade", {"objective": "multi:softprob", "num_class": 3}, {}),
        ("grade", {"objective": "count:poisson"}, {"base_margin": "offset"}),
    ],
)
def test_folds_by_a_column_agree_with_xgboost(trainer: Trainer, label, params, roles) -> None:
    frame = coarse_table().sort_values("part").assign(offset=lambda rows: rows.w / 10)
    frame["score"] += 5 * frame.part  # so that a base score from all rows would show
    flags = " ".join(f"--{role.replace('_', '-')} {column}" for role, column in roles.items())
    flags += f" --label {label} --folds 3 --fold-by part {flags_for(params)}"
    run = trainer.train(trainer.split("data", frame), flags, workers=3)
    assert_agrees(run, plain_scores(frame, splits_by(frame.part), params, label, **roles))


def mix(values: np.ndarray) -> np.ndarray:
    values = (values ^ (values >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> 27)) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> 31)


def dealt_folds(classes: np.ndarray, count: int) -> np.ndarray:
    """As docs/tuning.md describes."""
    each, totals = 65536 // (classes.max() + 1), np.zeros(count)
    piles = mix(np.arange(len(classes), dtype="uint64") ^ np.uint64(0x666F6C6473)) % np.uint64(each)
    folds = np.zeros(len(classes), int)
    for value in np.unique(classes):
        of_class, rows = np.zeros(count), classes == value
        numbers, sizes = np.unique(piles[rows], return_counts=True)
        for index in np.argsort(-sizes, kind="stable"):
            fold = np.lexsort((totals, of_class))[0]
            folds[rows & (piles == numbers[index])] = fold
            of_class[fold] += sizes[index]
            totals[fold] += sizes[index]
    return folds


@pytest.mark.parametrize("mode", ["random", "stratified"])
def test_dealt_folds_do_not_depend_on_the_workers(trainer: Trainer, mode: str) -> None:
    frame, params = coarse_table(), {"objective": "binary:logistic"}
    folds = dealt_folds(frame.y.to_numpy() * (mode == "stratified"), 4)
    assert np.ptp(np.bincount(folds[frame.y == 1] if mode == "stratified" else folds)) <= 1
    data, scores = trainer.split("data", frame), plain_scores(frame, splits_by(folds), params)
    for workers in [1, 3]:
        run = trainer.train(data, f"--folds 4 --fold-mode {mode} {flags_for(params)}", workers)
        assert_agrees(run, scores)


def test_forward_folds_train_only_on_the_past(trainer: Trainer) -> None:
    frame, params = coarse_table(), {"objective": "reg:squarederror"}
    # Seconds apart, which float32 could not tell; and one moment has most of the rows.
    second = np.repeat([0, 1, 2, 3, 4], [200, 200, 300, 300, 2000])
    frame["at"] = pd.Timestamp("2026-03-01") + pd.to_timedelta(second, unit="s")
    slices = np.array([0, 0, 1, 2, 3])[second]
    splits = [(slices <= fold, slices == fold + 1) for fold in range(3)]
    flags = f"--label score --folds 3 --fold-mode forward {flags_for(params)}"
    run = trainer.train(trainer.split("data", frame[::-1]), f"{flags} --fold-by at", workers=2)
    assert_agrees(run, plain_scores(frame, splits, params, "score"))

    slices = np.arange(len(frame)) // 750
    splits = [(slices <= fold, slices == fold + 1) for fold in range(3)]
    run = trainer.train(trainer.split("in order", frame), flags, workers=2)
    assert_agrees(run, plain_scores(frame, splits, params, "score"))


@pytest.mark.parametrize(
    ("params", "workers", "roles"),
    [
        ({"objective": "rank:ndcg"}, 3, {}),
        ({"objective": "rank:pairwise", "eval_metric": "map@3"}, 1, {"weight": "w"}),
        ({"objective": "binary:logistic", "eval_metric": "ndcg@5"}, 2, {}),
    ],
)
def test_ranking_folds_agree_with_xgboost(trainer: Trainer, params, workers, roles) -> None:
    frame = coarse_table().assign(query=lambda rows: rows.index // 10)
    # One fold has a single query, so some ranks hold out nothing. Many have nothing relevant.
    frame["part"] = np.where(frame["query"] == 0, 2, frame["query"] % 2)
    frame["w"] = 1.0 + frame["query"] % 3
    assert (frame.groupby("query").y.max() == 0).sum() > 5
    flags = f"--group query --folds 3 --fold-by part {flags_for(params)}" + " --weight w" * len(
        roles
    )
    run = trainer.train(trainer.split("data", frame, files=7), flags, workers)
    assert_agrees(run, plain_scores(frame, splits_by(frame.part), params, qid="query", **roles))


@pytest.mark.parametrize("flags", ["", "--group query -p objective=rank:pairwise"])
def test_held_out_rows_do_not_leak(trainer: Trainer, flags: str) -> None:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(3000, 6))).add_prefix("f")
    frame = frame.assign(y=rng.integers(0, 2, 3000), query=np.arange(3000) // 10)
    metric = "aucpr" if flags else "auc"
    flags += f" --features f0,f1,f2,f3,f4,f5 -p max_depth=12 -p eta=1 -p eval_metric={metric}"
    run = trainer.train(trainer.split("data", frame), f"{flags} --folds 3", 2, rounds=15)
    assert roc_auc_score(frame.y, run.predict(frame)) > 0.9
    assert max(run.history(f"valid-{metric}")) < (0.6 if metric == "aucpr" else 0.53)


def test_groups_stay_together_and_are_no_feature(trainer: Trainer) -> None:
    """Each customer's rows are alike, and their label is noise."""
    rng = np.random.default_rng(0)
    customers = pd.DataFrame(rng.normal(size=(600, 3)), columns=FEATURES)
    customers = customers.assign(y=rng.integers(0, 2, 600), id=2**60 + np.arange(600))
    data = trainer.split("data", pd.concat([customers] * 5))
    flags = "--folds 3 -p max_depth=12 -p eval_metric=auc"
    apart, together = (
        trainer.train(data, f"{flags} {how} id", 2) for how in ["--drop", "--fold-by"]
    )
    assert apart.done["metrics"]["valid-auc"] > 0.8
    assert together.done["metrics"]["valid-auc"] < 0.58
    assert together.booster.feature_names == FEATURES


def test_the_model_has_all_rows_and_the_rounds_of_the_best_mean(trainer: Trainer) -> None:
    frame = coarse_table()
    data, flags = trainer.split("data", frame), "--features a,b,c --balance -p eta=0.8"
    more = f"--folds 3 --early-stopping 3 --valid {data}/part-0.parquet"
    run = trainer.train(data, f"{flags} {more}", 2, rounds=60)
    means = run.history("valid-logloss")
    assert len(means) == np.argmin(means) + 4 < 60
    assert np.argmin(run.history("valid1-logloss")) > np.argmin(means) == run.done["best_round"]
    assert (run.done["folds"], run.done["metrics"]["valid-logloss"]) == (3, min(means))
    plain = trainer.train(data, flags, 2, rounds=run.done["rounds"])
    np.testing.assert_array_equal(run.predict(frame), plain.predict(frame))


def test_folds_resume_from_a_checkpoint(cluster: Cluster, trainer: Trainer, monkeypatch) -> None:
    monkeypatch.setenv("TMPDIR", str(trainer.folder))
    frame = coarse_table(20_000)
    data, flags = trainer.split("data", frame), "--label y --folds 2 -p eta=0.05 -p max_depth=2"
    flags += " --features a,b,c"
    calm = trainer.train(data, flags, rounds=80)
    job = Running(cluster.add_workers("a", "b"), Path("m.ubj"), [data], f"{flags} --rounds 80")
    assert job.until_checkpoint(3) < 80
    kill(cluster, "b")
    run = job.finish()
    assert "resuming from the checkpoint" in run.said
    np.testing.assert_allclose(run.history("valid-logloss"), calm.history("valid-logloss"), 1e-6)
    assert run.booster.attributes().keys() == calm.booster.attributes().keys()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--folds 4 --fold-by part", 'needs 4 groups, but column "part" has only 3'),
        ("--folds 4 --group part", 'needs 4 groups, but column "part" has only 3'),
        ("--folds 3 --fold-by part --fold-mode forward", "needs 4 different times"),
        ("--folds 1", "from 2 to 100"),
        ("--fold-by part", "--fold-by needs --folds"),
        ("--folds 2 --fold-by part --fold-mode stratified", "cannot keep"),
        ("--folds 2 -p objective=survival:cox", "at risk"),
    ],
)
def test_impossible_folds_are_refused_before_loading(trainer: Trainer, flags, message) -> None:
    result = trainer.attempt(trainer.split("data", coarse_table()), flags, 1, 2, status=2)
    assert message in result.stderr
    assert "load" not in [event.get("phase") for event in result.events]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--folds 2 --fold-by b --fold-mode forward", 'column "b" has missing values'),
        ("--folds 2 --fold-by town --fold-mode forward", 'column "town" has text'),
        ("--folds 2 --group town --fold-by part", "would cut 3 queries"),
        ("--folds 2 --label score --fold-mode stratified", "needs one label with classes"),
        ("--folds 100", "more than the 60 rows"),
    ],
)
def test_rows_that_make_no_folds_are_refused(trainer: Trainer, flags, message) -> None:
    frame = coarse_table(60).assign(town=["Oslo", "Alta", "Moss"] * 20)
    assert message in trainer.refusal(trainer.split("data", frame), flags, 2, status=2)
