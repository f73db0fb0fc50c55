"""The examples and the task benchmarks do what they say."""

import json
from pathlib import Path

import pandas as pd
import pytest
import xgboost as xgb
from cluster import BUILD, finish, start

PLUGIN = BUILD / "examples/functions_plugin.so"


@pytest.fixture
def example(cluster, monkeypatch):
    monkeypatch.setenv("COPSE_SCHEDULER", cluster.add_workers("a", "b").address)
    return lambda name, *args, status=0: finish(start(BUILD / "examples" / name, *args), status)


def test_map_reduce(example):
    assert example("map_reduce", PLUGIN).stdout == "148933 primes\n"


def test_gang(example):
    lines = example("gang", PLUGIN).stdout.splitlines()
    assert [line[:11] for line in lines] == ["rank 0 of 2", "rank 1 of 2"]
    assert {line.split()[5] for line in lines} == {"a;", "b;"}


def test_pipeline(example, tmp_path):
    Path("points").mkdir()
    example("pipeline", PLUGIN, tmp_path / "points", "m.json")
    points = pd.DataFrame({"x": [0.1, 0.9], "y": [0.2, -0.9]})
    assert list(xgb.Booster(model_file="m.json").inplace_predict(points).round()) == [1, 0]


def test_train(example, cluster):
    cluster.copse("generate", "data", "--rows", 4000, "--features", 5)
    assert example("train", "data", "label", "m.ubj").done["rows"] == 4000
    assert xgb.Booster(model_file="m.ubj").num_boosted_rounds() == 50
    assert '"label"' in example("train", "data", "lable", "m.ubj", status=1).stderr


def test_search(example, cluster):
    cluster.copse("generate", "data", "--rows", 600, "--features", 4)
    lines = example("search", "data", "label", "m.json").stdout.splitlines()
    losses = [float(line.split()[1]) for line in lines]
    assert len(losses) > 2 and losses[:-1] == sorted(losses[:-1], reverse=True)
    trees = xgb.Booster(model_file="m.json").get_dump()
    assert max(line.count("\t") for tree in trees for line in tree.split("\n")) == len(losses) - 1
    assert cluster.status()["datasets"] == []


def test_the_task_benchmark_checks_its_sums():
    row = json.loads(finish(start(BUILD / "bench/tasks", "--log2-tasks", 12)).stdout)
    assert list(row) == ["system", "map_per_s", "tree_per_s", "round_trip_us"]


def test_the_core_and_every_kind_of_job_survive_the_simulator():
    totals = json.loads(finish(start(BUILD / "bench/simulate", "--seeds", 1000)).stdout)
    assert totals["events"] > 1e5
    assert len(totals["jobs_done"]) == 8 and min(totals["jobs_done"].values()) > 20


def test_large_jobs_give_no_task_too_much():
    costs = finish(start(BUILD / "bench/simulate", "--scale", 100)).events
    assert len(costs) == 7 and all(0 < cost["most_given_bytes"] <= 256e6 for cost in costs)
