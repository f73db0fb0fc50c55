"""Bin edges follow the rows' weights, and are the same on any workers."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cluster import BUILD, ROOT, Cluster, finish, start
from test_datasets import load, train
from test_tune import reproduce, tune
from training import Trained, Trainer, plain_xgboost


def splits(run: Trained) -> list[float]:
    return sorted(set(run.booster.trees_to_dataframe().Split.dropna()))


def rare_class(rows: int = 20_000) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    x = rng.pareto(1.2, rows)
    return pd.DataFrame({"x": x, "y": (x > np.quantile(x, 0.998)).astype(int)})


def test_held_out_scores_match_plain_xgboost() -> None:
    flags = ["--seeds", 4, "--rows", 70_000, "--copse", BUILD / "bin/copse"]
    rare, weighted, counts = finish(start(sys.executable, ROOT / "bench/edges.py", *flags)).events
    assert rare["copse"] > 0.9 * rare["xgboost"]
    assert weighted["copse"] < 1.1 * weighted["xgboost"]
    assert counts["copse"] < counts["xgboost"]


@pytest.mark.parametrize("flags", ["--weight w", "--weight w --balance"])
def test_weighted_edges_are_the_same_on_any_workers(trainer: Trainer, flags: str) -> None:
    """There are more rows than the sample takes, and values that repeat with other weights."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=30_000).round(2)
    frame = pd.DataFrame({"x": x, "w": 10 ** rng.uniform(-20, 3, len(x)), "y": np.sin(9 * x) > 0.5})
    data, flags = trainer.split("data", frame, 7), f"{flags} -p max_bin=16"
    hashes = set()
    for workers in [1, 2, 3]:
        folder = trainer.folder / f"kept-{workers}"
        trainer.train(data, f"{flags} --checkpoint {folder}", workers, rounds=1)
        saved = Trained((folder / "checkpoint.ubj").read_bytes(), [], "").booster
        hashes.add(json.loads(saved.attr("copse_checkpoint"))["identity"]["values"])
    assert len(hashes) == 1


@pytest.mark.parametrize("weights", [(0, 1), (1e-30, 1e-3), (1, 1e7)])
def test_bins_go_to_the_rows_that_carry_the_weight(trainer: Trainer, weights) -> None:
    rng = np.random.default_rng(0)
    counts = rng.random(30_000) < 0.02
    x = rng.uniform(0, 1, len(counts)) + ~counts
    frame = pd.DataFrame({"x": x, "y": x, "w": np.take(weights, counts.astype(int))})
    flags = "--weight w -p max_bin=17 -p min_child_weight=0 -p lambda=0"
    edges = splits(trainer.train(trainer.split("data", frame), flags, workers=2))
    # The column's maximum is an edge too, whatever its weight.
    assert edges[:15] == pytest.approx(np.quantile(x[counts], np.arange(1, 16) / 16), abs=0.03)


def test_a_column_that_only_light_rows_have_keeps_its_bins(trainer: Trainer) -> None:
    rng = np.random.default_rng(0)
    light = rng.random(30_000) < 0.1
    x = np.where(light, rng.random(len(light)), np.nan)
    frame = pd.DataFrame({"x": x, "y": np.nan_to_num(x), "w": np.where(light, 1, 1e6)})
    edges = splits(trainer.train(trainer.split("data", frame), "--weight w -p max_bin=17"))
    assert np.diff([0, *edges, 1]).max() < 0.09


def test_the_weights_of_queries_count(trainer: Trainer) -> None:
    rng = np.random.default_rng(0)
    query = np.arange(20_000) // 10
    x = rng.random(len(query))
    heavy = query % 50 == 0
    frame = pd.DataFrame({"x": x + ~heavy, "y": (x * 4).astype(int), "q": query, "w": heavy * 1.0})
    run = trainer.train(trainer.split("data", frame), "--group q --weight w -p max_bin=16", 2)
    assert len(splits(run)) > 3 and max(splits(run)) < 1


def test_sparse_rows_follow_balance(trainer: Trainer) -> None:
    frame, data = rare_class(), trainer.folder / "data.libsvm"
    data.write_text("".join(f"{y} 0:{x}\n" for x, y in frame.itertuples(index=False)))
    run = trainer.train(data, "--label label --balance -p eval_metric=aucpr")
    assert run.done["metrics"]["train-aucpr"] > 0.95


@pytest.mark.parametrize("cuts", ["sampled", "exact"])
def test_the_edges_of_folds_ignore_balance(trainer: Trainer, cuts: str) -> None:
    data, flags = trainer.split("data", rare_class()), f"--cuts {cuts} -p max_bin=16"
    even = splits(trainer.train(data, flags))
    shared = splits(trainer.train(data, f"{flags} --balance --folds 2"))
    assert shared[0] == even[0]
    assert even[0] not in splits(trainer.train(data, f"{flags} --balance"))


def test_exact_edges_are_those_of_xgboost_with_the_same_weights(trainer: Trainer) -> None:
    frame = rare_class(4000)
    run = trainer.train(trainer.write("data", frame), "--cuts exact --balance")
    weights = len(frame) / 2 / frame.groupby("y").y.transform("size")
    plain = plain_xgboost(frame[["x"]], frame.y, {"objective": "binary:logistic"}, weight=weights)
    np.testing.assert_allclose(run.predict(frame), plain, rtol=1e-5)


def test_a_dataset_rebuilds_when_balance_changes(trainer: Trainer, cluster: Cluster) -> None:
    data = trainer.split("data", rare_class())
    cluster.add_workers("a", "b")
    jobs = ["--balance", "--balance", "", "--balance --folds 2"]
    from_files = [train(cluster, data, flags).model for flags in jobs]
    load(cluster, data)
    data.rename("gone")
    runs = [train(cluster, flags=flags) for flags in jobs]
    assert [run.model for run in runs] == from_files
    assert ["from the spool, as --balance" in run.said for run in runs] == [
        True,
        False,
        True,
        False,
    ]


def test_a_search_with_folds_delivers_a_model_with_their_edges(
    trainer: Trainer, cluster: Cluster
) -> None:
    data = trainer.split("data", rare_class())
    done = tune(cluster.add_workers("a"), data, "--balance --folds 2 --rounds 2 --search eta=0.1,1")
    assert reproduce(cluster, done.done).model == Path("best.ubj").read_bytes()
