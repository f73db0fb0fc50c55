"""A table with gaps gives the same model in Copse's dense layout as in XGBoost's own."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from cluster import Cluster, copse
from test_recovery import Running
from training import XGBOOST, Trained, Trainer, as_features

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("scratch_of_the_dead_is_elsewhere")]
FLOAT_MAX = float(np.finfo(np.float32).max)


def gappy_table(seed: int, rows: int = 4000, *, is_new: bool = False) -> pd.DataFrame:
    """Columns of several sorts, in an order and with gaps that depend on the seed.

    New rows go beyond the training range, and have gaps in every column.
    """
    plan, rng = np.random.default_rng(seed), np.random.default_rng([seed, is_new])
    reach = 30 if is_new else 1
    columns = {f"x{i}": rng.normal(size=rows) * rng.choice([1, reach], rows) for i in range(19)}
    columns["byte"] = rng.integers(0, 256 * reach, rows).astype(float)
    columns["flag"] = rng.integers(0, 2, rows) * rng.choice([1.0, -reach if is_new else 1], rows)
    columns["constant"] = rng.choice([3.0, 3.0 * reach], rows)
    columns["huge"] = rng.choice([-FLOAT_MAX / 4, 0, 1e-40, FLOAT_MAX / 4], rows)
    frame = pd.DataFrame(columns)
    frame["town"] = rng.choice(list("abcdefg"), rows).astype(object)
    frame["side"] = rng.choice(["left", "right"], rows).astype(object)
    score = (
        frame.x0 + frame.x1 * frame.x2 + frame.byte / 200 + frame.flag + frame.town.isin(["a", "d"])
    )
    gapped = [
        "x0",
        *plan.choice(["x1", "x2", "byte", "flag", "constant", "huge"], 4, replace=False),
    ]
    for name in frame.columns if is_new else gapped:
        is_gap = rng.random(rows) < plan.uniform(0.01, 0.4)
        frame[name] = frame[name].mask(is_gap)
        score += is_gap * plan.normal()
    frame = frame[plan.permutation(frame.columns)]
    return frame.assign(score=score.clip(-5, 5) + rng.normal(size=rows))


def labelled(frame: pd.DataFrame, labels: str) -> pd.DataFrame:
    score = frame.score
    columns = {
        "number": {"y": score},
        "binary": {"y": (score > 1).astype(int)},
        "classes": {"y": np.digitize(score, [0, 2])},
        "positive": {"y": np.exp(score / 3)},
        "counts": {"y": np.exp(score / 2).astype(int)},
        "two": {"y": score, "z": score**2},
        "ranks": {"y": np.digitize(score, [0, 2]), "q": np.arange(len(score)) // 20},
    }[labels]
    return frame.drop(columns="score").assign(**columns)


def planned_bytes(run: Trained) -> int:
    return sum(worker["planned_memory_bytes"] for worker in run.done["workers"])


def assert_same_predictions(ours: Trained, plain: Trained, seed: int) -> None:
    for frame in (gappy_table(seed), gappy_table(seed, is_new=True)):
        found, wanted = (run.predict(frame, predict_type="margin") for run in (ours, plain))
        np.testing.assert_allclose(found, wanted, atol=1e-5, rtol=0)


def both_layouts(trainer: Trainer, data: Path, flags: str, workers: int) -> tuple[Trained, Trained]:
    ours = trainer.train(data, flags, workers, rounds=12)
    plain = trainer.train(data, f"{flags} --layout plain", workers, rounds=12)
    assert planned_bytes(ours) != planned_bytes(plain), "both had the same layout"
    return ours, plain


CASES = [
    ("number", ""),
    ("number", "-p max_depth=9 -p min_child_weight=0 -p subsample=0.7 -p num_parallel_tree=2"),
    ("number", "-p objective=reg:pseudohubererror -p max_bin=16"),
    ("number", "-p objective=reg:quantileerror -p quantile_alpha=[0.2,0.8]"),
    ("number", "-p objective=reg:absoluteerror -p max_bin=600"),
    ("number", '-p monotone_constraints={"x0":1,"x1":-1,"byte":1,"flag":-1}'),
    ("number", '-p interaction_constraints=[["x1","x2"],["byte","town","flag"]]'),
    ("number", "-p grow_policy=lossguide -p max_leaves=20 -p max_depth=0"),
    ("binary", "-p eval_metric=auc --balance --valid-fraction 0.3 --early-stopping 2 -p eta=1"),
    ("binary", "--folds 3 -p eval_metric=logloss,aucpr"),
    ("binary", "-p rate_drop=0.3 -p booster=dart --valid-fraction 0.3 --early-stopping 3 -p eta=1"),
    ("classes", "-p objective=multi:softprob"),
    ("counts", "-p objective=count:poisson"),
    ("positive", "-p objective=reg:tweedie"),
    ("positive", "-p objective=survival:aft"),
    ("two", "--label y --label z"),
    ("two", "--label y --label z -p multi_strategy=multi_output_tree"),
    ("ranks", "--group q -p objective=rank:ndcg"),
]


@pytest.mark.parametrize("seed", range(len(CASES)))
@pytest.mark.parametrize("workers", [1, 3])
def test_the_layout_leaves_no_trace_in_the_model(trainer: Trainer, seed: int, workers: int) -> None:
    labels, flags = CASES[seed]
    if XGBOOST < (3, 4) and ("multi_output" in flags or "error -p" in flags):
        pytest.skip("needs XGBoost 3.4")
    data = trainer.split("data", labelled(gappy_table(seed + 100 * workers), labels))
    ours, plain = both_layouts(trainer, data, flags, workers)
    assert_same_predictions(ours, plain, seed + 100 * workers)
    assert ours.model == plain.model
    assert ours.done["metrics"] == pytest.approx(plain.done["metrics"])
    assert ours.done["importance"] == plain.done["importance"]


def test_validation_rows_may_have_other_gaps_and_values(trainer: Trainer) -> None:
    data = trainer.split("data", labelled(gappy_table(1), "number"))
    valid = trainer.split("valid", labelled(gappy_table(1, is_new=True), "number"))
    ours, plain = both_layouts(trainer, data, f"--valid {valid}", 3)
    assert ours.model == plain.model
    assert ours.history("valid-rmse") == pytest.approx(plain.history("valid-rmse"))


@pytest.mark.parametrize("flags", ["", "-p booster=dart -p rate_drop=0.2", "--folds 2"])
def test_an_earlier_model_keeps_its_own_thresholds(trainer: Trainer, flags: str) -> None:
    other = gappy_table(2, 500)
    matrix = xgb.DMatrix(
        as_features(other.drop(columns="score")), other.score, enable_categorical=True
    )
    booster = "dart" if "drop" in flags else "gbtree"
    earlier = xgb.train({"tree_method": "approx", "booster": booster}, matrix, 4)
    earlier.save_model("earlier.json")
    data = trainer.split("data", labelled(gappy_table(2), "number"))
    ours, plain = both_layouts(trainer, data, f"--init earlier.json {flags}", 2)
    assert_same_predictions(ours, plain, 2)
    assert ours.booster.get_dump()[:4] == earlier.get_dump()


@pytest.mark.parametrize(
    ("flags", "gaps_in"),
    [
        ("-p colsample_bynode=0.5", "x0"),
        ("-p max_leaves=5", "x0"),
        ("--cuts exact", "x0"),
        ("", "town"),
        ("", "x[0-9]+"),
    ],
)
def test_other_jobs_keep_xgboost_s_layout(trainer: Trainer, flags: str, gaps_in: str) -> None:
    frame = labelled(gappy_table(3), "number")
    frame.loc[::7, frame.filter(regex=f"^{gaps_in}$").columns] = None
    data = trainer.split("data", frame)
    ours, plain = (trainer.train(data, f"{flags} --layout {how}") for how in ("auto", "plain"))
    assert planned_bytes(ours) == planned_bytes(plain) and ours.model == plain.model


def test_a_lost_worker_changes_nothing(cluster: Cluster, trainer: Trainer) -> None:
    data = trainer.split("data", labelled(gappy_table(4), "binary"))
    flags = "--label y -p eta=0.05 -p max_depth=4"
    job = Running(cluster.add_workers("a", "b", "c"), Path("m.ubj"), [data], flags)
    rounds = job.until_checkpoint(20)
    cluster.workers["b"].kill()
    cluster.add_workers("d")
    ours = job.finish()
    assert f"resuming from the checkpoint of {rounds} rounds" in ours.said
    assert ours.model == trainer.train(data, f"{flags} --layout plain", rounds=300).model


@pytest.mark.parametrize(("first", "second"), [("auto", "plain"), ("plain", "auto")])
def test_a_checkpoint_resumes_in_the_other_layout(
    cluster: Cluster, trainer: Trainer, first: str, second: str
) -> None:
    data = trainer.split("data", labelled(gappy_table(5, 2000), "binary"))
    flags = "--label y -p eta=0.05 -p max_depth=3 --folds 2"
    kept = f"{flags} --checkpoint kept"
    job = Running(cluster.add_workers("a"), Path("m.ubj"), [data], f"{kept} --layout {first}")
    job.until_checkpoint(10)
    cluster.copse("cancel", 1)
    job.process.communicate()
    checkpoint = xgb.Booster(model_file="kept/checkpoint.ubj")
    fold = xgb.Booster(model_file=bytearray(checkpoint.attr("copse_fold_1").encode()))
    assert checkpoint.num_features() == fold.num_features() == 25
    resumed = trainer.train(data, f"{kept} --layout {second}", rounds=300)
    whole = trainer.train(data, flags, rounds=300)
    assert len(resumed.history("valid-logloss")) < 300
    assert resumed.model == whole.model and resumed.done["metrics"] == whole.done["metrics"]


def test_a_dataset_is_built_again_for_a_job_that_needs_the_other_layout(
    cluster: Cluster, trainer: Trainer
) -> None:
    data = trainer.split("data", labelled(gappy_table(6), "binary"))
    held_out = ("--label", "y", "--valid-fraction", 0.2)
    cluster.add_workers("a").copse("load", data, "--name", "d", *held_out)
    for flags, rebuilds in [("", False), ("-p colsample_bytree=0.5", True), ("-p eta=1", True)]:
        said = cluster.copse(
            "train", "@d", "--model", "m.ubj", "--rounds", 5, *flags.split()
        ).stderr
        assert ("as the layout is not" in said) == rebuilds
        plain = trainer.train(data, f"--valid-fraction 0.2 --layout plain {flags}")
        assert Path("m.ubj").read_bytes() == plain.model
    search = ("--search", "colsample_bytree=1,0.5", "--search", "eta=0.1,0.2", "--rounds", 3)
    assert (
        "rebuilding"
        not in cluster.copse("tune", data, *held_out, *search, "--model", "m.ubj").stderr
    )


def test_external_memory_has_the_layout_too(trainer: Trainer) -> None:
    data = trainer.split("data", labelled(gappy_table(7, 600_000), "binary"))
    job = ("train", data, "--label", "y", "--rounds", 3, "--local", 1, "--threads", 1)
    said = copse(*job, "--model", "m.json", "--memory", "95M").stderr
    assert "external memory" in said
    copse(*job, "--model", "plain.json", "--layout", "plain")
    ours, plain = (json.loads(Path(name).read_text()) for name in ("m.json", "plain.json"))
    assert ours == plain


@pytest.mark.parametrize(
    ("labels", "flags"),
    [
        ("binary", "--folds 3 --balance -p eval_metric=auc,aucpr"),
        ("classes", "-p objective=multi:softprob --valid-fraction 0.3 -p eval_metric=auc"),
        ("number", "-p objective=reg:absoluteerror --layout plain --drop town --drop side"),
        ("ranks", "--group q -p objective=rank:ndcg --folds 2"),
    ],
)
def test_a_rank_s_threads_share_its_loops_and_change_nothing(
    trainer: Trainer, labels: str, flags: str
) -> None:
    frame = labelled(gappy_table(8, 60_000), labels)
    frame.loc[::3, ["x5", "x6", "x7"] * ("plain" in flags)] = None
    data = trainer.split("data", frame)
    one, two = (trainer.train(data, f"{flags} --threads {n}", rounds=3) for n in (1, 2))
    assert two.done["workers"][0]["threads"] == 2
    assert two.done["metrics"] == pytest.approx(one.done["metrics"], rel=1e-6)
    np.testing.assert_allclose(two.predict(frame), one.predict(frame), atol=1e-5)
