"""Today's programs open what release 0.1.0 stored. `make test-upgrade` builds that release."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from cluster import BUILD, Cluster, Result, copse, eventually, finish, start
from test_recovery import ROUNDS, Running
from training import Trained, table

OLD = Path(os.environ.get("COPSE_OLD_BUILD", "/nonexistent"))
pytestmark = pytest.mark.skipif(
    not (OLD / "bin/copse").exists(), reason="needs `make test-upgrade`, and the project's history"
)

# Today's rules give this table other bin edges, features and kinds than that release's did.
READING = "--label y --weight w"
FLAGS = f"{READING} --balance -p eta=0.02 -p max_depth=3"


@pytest.fixture(autouse=True)
def data(sandbox, tmp_path, monkeypatch) -> None:
    """The same rows as Parquet with an index of pandas, and as CSV."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    frame = table(30_000)
    frame = frame.assign(
        w=np.exp(3 * frame.a),
        member=np.where(frame.y ^ (frame.index % 3 == 0), "t", "f"),
        day=np.where(frame.y ^ (frame.index % 4 == 0), "01JUL2026", "15JAN2026"),
    )
    frame.index = pd.Index(np.arange(len(frame)) + 9000.0 * frame.y, name="__null_dask_index__")
    for form in ["parquet", "csv"]:
        Path(form).mkdir()
        for number in range(3):
            part = frame.iloc[number * 10_000 : (number + 1) * 10_000]
            getattr(part, f"to_{form}")(f"{form}/{number}.{form}", index=form == "parquet")


def old_copse(*arguments: object) -> Result:
    return finish(start(OLD / "bin/copse", *arguments))


def assert_same_model(path: str | Path, expected_path: str) -> None:
    found, expected = (xgb.Booster(model_file=model) for model in [path, expected_path])
    assert (found.feature_names, found.feature_types) == (
        expected.feature_names,
        expected.feature_types,
    )
    nodes, expected_nodes = found.trees_to_dataframe(), expected.trees_to_dataframe()
    pd.testing.assert_frame_equal(nodes, expected_nodes, rtol=1e-4, atol=1e-6)


def halt(cluster: Cluster) -> None:
    cluster.scheduler.kill()
    cluster.scheduler.wait()
    for worker in cluster.workers.values():
        worker.kill()
        worker.wait()
    cluster.workers.clear()


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_a_model_predicts_as_it_did_and_can_be_continued(form: str) -> None:
    old_copse("train", form, *FLAGS.split(), "--rounds", 20, "--model", "old.ubj")
    old_copse("predict", form, "--model", "old.ubj", "--out", "old.csv")
    copse("predict", form, "--model", "old.ubj", "--out", "new.csv")
    assert Path("new.csv").read_text() == Path("old.csv").read_text()
    copse("train", form, *FLAGS.split(), "--rounds", 2, "--init", "old.ubj", "--model", "more.ubj")
    old, more = xgb.Booster(model_file="old.ubj"), xgb.Booster(model_file="more.ubj")
    assert more.get_dump()[:20] == old.get_dump() and more.feature_types == old.feature_types


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_a_checkpoint_resumes_to_the_model_that_it_would_have_given(
    new_cluster: Cluster, form: str
) -> None:
    """Today's programs are interrupted too, and so resume from a checkpoint of their own."""
    line = ["train", form, *FLAGS.split(), "--rounds", ROUNDS]
    old_copse(*line, "--model", "calm.ubj", "--threads", 1)
    rounds = 0
    for build in [OLD, BUILD]:
        new_cluster.build = build
        new_cluster.start_scheduler().add_workers("a")
        job = Running(new_cluster, Path("m.ubj"), [form], f"{FLAGS} --checkpoint kept")
        rounds = job.until_checkpoint(rounds + 2)
        job.process.kill()
        job.process.communicate()
        halt(new_cluster)
    said = copse(*line, "--model", "m.ubj", "--checkpoint", "kept", "--local", 2).stderr
    assert "resuming from the checkpoint" in said
    assert_same_model("m.ubj", "calm.ubj")


def test_a_key_and_a_journal_go_on(new_cluster: Cluster, monkeypatch) -> None:
    cluster, line = new_cluster, [*FLAGS.split(), "--rounds", ROUNDS]
    search = ["--valid-fraction", 0.2, "--search", "max_depth=1,2", "--rounds", 5]
    old_copse("key", "cluster.key")
    monkeypatch.setenv("COPSE_KEY_FILE", os.path.abspath("cluster.key"))
    cluster.build = OLD
    cluster.start_scheduler("--state", "state").add_workers("a")
    cluster.copse("train", "parquet", *line, "--model", "calm.ubj")
    cluster.copse("tune", "parquet", *line, *search, "--model", "best.ubj")
    events_of_search = cluster.copse("logs", 2, "--json").events
    cluster.copse("load", "parquet", *READING.split(), "--name", "sales")
    running = Running(cluster, Path("m.ubj"), ["@sales"], FLAGS)
    running.until_checkpoint(2)
    with running.held():
        waiting = ["parquet", *line, "--model", "m.ubj", "--workers", 2, "--wait", "5m", "--detach"]
        cluster.copse("train", *waiting, "--job-key", "nightly")
        cluster.copse("tune", *waiting, *search)
        running.process.kill()
        running.process.communicate()
        halt(cluster)

    # The first start rewrites the records, and the second has to know them all the same.
    cluster.build = BUILD
    cluster.start_scheduler("--state", "state")
    assert cluster.copse("train", *waiting, "--job-key", "nightly").stdout == "5\n"
    cluster.add_workers("a")
    eventually(lambda: cluster.copse("jobs", "--json").events[3]["state"] != "waiting")
    halt(cluster)
    cluster.start_scheduler("--state", "state").add_workers("a", "b")
    assert "resuming from the checkpoint" in cluster.copse("wait", 4, "--model", "4.ubj").stderr
    for job in [1, 5, 6]:
        cluster.copse("wait", job, "--model", f"{job}.ubj")
    assert cluster.copse("logs", 2, "--json").events == events_of_search
    record = cluster.copse("show", 2, "--json").events[0]
    assert record["trials"] == events_of_search[-1]["trials"] and record["options"]["rounds"] == 5
    assert Path("1.ubj").read_bytes() == Path("calm.ubj").read_bytes()
    assert_same_model("4.ubj", "calm.ubj")
    assert_same_model("5.ubj", "calm.ubj")
    assert_same_model("6.ubj", "best.ubj")

    result = cluster.copse("train", "@sales", "--rounds", 2, "--model", "new.ubj", "--json")
    new = Trained(Path("new.ubj").read_bytes(), result.events, result.stderr)
    assert new.booster.feature_names == xgb.Booster(model_file="calm.ubj").feature_names
    assert new.done["rows"] == 30_000 and "rebuilding the bins" in new.said


def test_compiled_examples_run_with_todays_library(cluster: Cluster, monkeypatch) -> None:
    """They look for libcopse in the folder lib beside their own."""
    shutil.copytree(OLD / "examples", "examples")
    Path("lib").symlink_to(BUILD / "lib")
    libraries = subprocess.check_output(["ldd", "examples/train"], text=True)
    (found,) = (line.split()[2] for line in libraries.splitlines() if "libcopse" in line)
    assert Path(found).samefile(BUILD / "lib/libcopse.so")
    monkeypatch.setenv("COPSE_SCHEDULER", cluster.add_workers("a", "b").address)
    plugin = os.path.abspath("examples/functions_plugin.so")

    def run(name: str, *arguments: object) -> str:
        return finish(start(Path("examples") / name, *arguments)).stdout

    assert run("map_reduce", plugin) == "148933 primes\n"
    assert [line[:11] for line in run("gang", plugin).splitlines()] == [
        "rank 0 of 2",
        "rank 1 of 2",
    ]
    Path("points").mkdir()
    run("pipeline", plugin, os.path.abspath("points"), "pipeline.json")
    cluster.copse("generate", "data", "--rows", 600, "--features", 4)
    assert json.loads(run("train", "data", "label", "train.json").splitlines()[-1])["rows"] == 600
    run("search", "data", "label", "search.json")
    for model in ["pipeline.json", "train.json", "search.json"]:
        assert xgb.Booster(model_file=model).num_boosted_rounds() > 0


def test_an_old_client_is_served_and_an_old_worker_is_told_to_upgrade(cluster: Cluster) -> None:
    cluster.add_workers("a").build = OLD
    cluster.copse("generate", "points", "--rows", 600, "--features", 4)
    cluster.copse("train", "points", "--label", "label", "--model", "old.ubj", "--rounds", 3)
    assert xgb.Booster(model_file="old.ubj").num_boosted_rounds() == 3
    assert cluster.start_worker("old").wait(30) == 1
    assert "protocol version 2, not 1" in cluster.log("old")
