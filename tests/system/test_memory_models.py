"""Models, their copies and their scores stay within --memory, or are refused."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from cluster import Cluster, copse
from peaks import within

pytestmark = pytest.mark.slow

DEEP = ("--label", "y", "-p", "max_depth=16", "-p", "eta=0.02", "-p", "max_bin=32")


def noise(rows: int, columns: int = 3) -> pd.DataFrame:
    """Trees grow as large on it as they are allowed to."""
    cells = np.random.default_rng(0).random((rows, columns + 1), dtype="float32")
    return pd.DataFrame(cells, columns=[*(f"x{i}" for i in range(columns)), "y"])


def save_model(path: str, frame: pd.DataFrame, rounds: int, **params: object) -> xgb.Booster:
    matrix = xgb.DMatrix(frame.drop(columns="y"), frame.y, nthread=1)
    booster = xgb.train({"nthread": 1, "max_bin": 32, **params}, matrix, rounds)
    booster.save_model(path)
    return booster


def rounds_of(path: str) -> int:
    return xgb.Booster(model_file=path).num_boosted_rounds()


def test_a_model_that_outgrows_memory_leaves_a_checkpoint_to_go_on_from() -> None:
    noise(10_000).to_parquet("data.parquet")
    job = ("train", "data.parquet", *DEEP, "--rounds", 100, "--model", "m.ubj")
    refused = within(56, *job, "--checkpoint", "kept", status=1)
    grown = re.search(r"the model has grown to .* in (\d+) rounds", refused.stderr)
    assert grown and rounds_of("kept/checkpoint.ubj") == int(grown[1])
    resumed = within(refused.needed_mib * 1.2, *job, "--checkpoint", "kept")
    assert f"resuming from the checkpoint of {grown[1]} rounds" in resumed.stderr
    model = Path("m.ubj").read_bytes()
    copse(*job, "--local", 1, "--threads", 1)
    assert Path("m.ubj").read_bytes() == model


@pytest.mark.parametrize(
    "flags",
    [
        "--model m.json",
        "--folds 3",
        "--valid-fraction 0.2 --early-stopping 900 -p booster=dart -p rate_drop=0.01",
    ],
)
def test_the_copies_of_a_model_count(flags: str) -> None:
    noise(10_000).to_parquet("data.parquet")
    model = () if "--model" in flags else ("--model", "m.ubj")
    job = ("train", "data.parquet", *DEEP, "--rounds", 900, "--checkpoint", "kept", *model)
    assert "the model has grown" in within(80, *job, *flags.split(), status=1).stderr
    assert len(list(Path("kept").glob("checkpoint.*"))) == 1


def test_many_small_trees_count() -> None:
    noise(100).to_parquet("data.parquet")
    stumps = ("--label", "y", "-p", "max_depth=1", "-p", "num_parallel_tree=500")
    job = ("train", "data.parquet", *stumps, "--rounds", 100, "--model", "m.ubj")
    assert "the model has grown" in within(64, *job, "--checkpoint", "kept", status=1).stderr


def test_a_model_is_not_judged_by_its_worst_case() -> None:
    frame = noise(10_000)
    frame.assign(y=(frame.x0 > 0.5) * 1.5).to_parquet("data.parquet")
    within(56, "train", "data.parquet", *DEEP, "--rounds", 300, "--model", "m.ubj")
    assert rounds_of("m.ubj") == 300


def test_the_smallest_worker_of_a_gang_decides(cluster: Cluster) -> None:
    noise(10_000).to_parquet("data.parquet", row_group_size=1000)
    cluster.add_workers("a").add_workers("b", flags=["--memory", "40M"])
    job = (Path("data.parquet").resolve(), *DEEP, "--rounds", 900, "--model", "m.ubj")
    said = cluster.copse("train", *job, status=1).stderr
    assert re.search(r"the model has grown.* and has 40.0 MiB", said), said


def test_threads_score_with_one_copy_of_a_large_model() -> None:
    frame = noise(10_000)
    booster = save_model("m.ubj", frame, 60, max_depth=18, eta=0.02)
    booster.save_model("m.json")
    Path("data").mkdir()
    for part in range(16):
        frame.to_parquet(f"data/{part:02}.parquet")
    job = ("predict", "data", "--out", "out.parquet")
    within(96, *job, "--model", "m.ubj", threads=16)
    wanted = np.tile(booster.inplace_predict(frame.drop(columns="y")), 16)
    assert np.array_equal(pd.read_parquet("out.parquet").prediction, wanted)
    refused = within(96, *job, "--model", "m.json", status=1)
    assert "--model m.json: loading a model" in refused.stderr
    within(refused.needed_mib, *job, "--model", "m.json", threads=16)
    continued = ("--label", "y", "--init", "m.json", "--model", "next.ubj")
    assert within(96, "train", "data", *continued, status=1).needed_mib > 96


def test_contributions_of_many_classes() -> None:
    frame = noise(400, 200).assign(y=np.arange(400) % 100)
    save_model("m.ubj", frame, 1, objective="multi:softprob", num_class=100, max_depth=1)
    Path("data").mkdir()
    for part in range(8):
        frame[:80].to_parquet(f"data/{part}.parquet")
    job = ("predict", "data", "--model", "m.ubj", "--contributions", "--out", "out.csv")
    assert within(96, *job, threads=16).done["rows"] == 640


@pytest.mark.parametrize(("rows", "classes"), [(8000, 1000), (3_000_000, 2)])
def test_evaluating_says_what_it_needs(rows: int, classes: int) -> None:
    frame = noise(rows, 1).assign(y=np.arange(rows) % classes)
    frame.to_parquet("data.parquet")
    kind = {"objective": "multi:softprob", "num_class": classes}
    save_model(
        "m.ubj", frame[:2000], 1, **kind if classes > 2 else {"objective": "binary:logistic"}
    )
    job = ("evaluate", "data.parquet", "--model", "m.ubj", "--label", "y")
    refused = within(64, *job, status=1)
    assert f"evaluating {rows:,} rows" in refused.stderr
    assert within(refused.needed_mib, *job).done["rows"] == rows
