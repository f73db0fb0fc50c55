"""A dataset gives the model that its files give, whatever has happened to it meanwhile."""

import io
import os
import shutil
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from cluster import SANITIZED, Cluster, copse, eventually, finish
from test_journal import restart
from test_memory import wide_table
from test_recovery import Running, executors, kill
from training import Trained, Trainer, table
from web import Server, ranged

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("scratch_of_the_dead_is_elsewhere")]


@pytest.fixture
def data(trainer: Trainer) -> Path:
    frame = table(6000)
    return trainer.split("data", frame.assign(shop=frame.index % 40))


@pytest.fixture
def pair(cluster: Cluster) -> Cluster:
    return cluster.add_workers("a", "b")


def load(cluster: Cluster, data: object, flags: str = "", name: str = "sales") -> dict:
    return cluster.copse(
        "load", data, "--label", "y", "--name", name, "--json", *flags.split()
    ).done


def train(cluster: Cluster, data: object = "@sales", flags: str = "") -> Trained:
    options = ["--label", "y", "--rounds", 4, "--model", "m.ubj", "--json", *flags.split()]
    result = cluster.copse("train", data, *options)
    return Trained(Path("m.ubj").read_bytes(), result.events, result.stderr)


def states(cluster: Cluster) -> dict[str, str]:
    return {dataset["name"]: dataset["state"] for dataset in cluster.status()["datasets"]}


def test_jobs_start_at_once_and_leave_no_trace(cluster: Cluster, data: Path) -> None:
    cluster.add_workers("a", "b", threads=2)
    shape = f"--valid {data}/part-1.parquet --drop shop"
    jobs = [
        "--balance --folds 2",
        "",
        "--folds 2",
        "-p objective=reg:squarederror",
        "--positive 0",
        "",
    ]
    expected = [train(cluster, data, f"{shape} {flags}") for flags in jobs]
    Path("first.ubj").write_bytes(expected[1].model)
    jobs.insert(-1, "--init first.ubj")
    expected.insert(-1, train(cluster, data, f"{shape} --init first.ubj"))

    loaded = load(cluster, data, shape)
    shutil.rmtree(data)
    cluster.add_workers("latecomer")
    for flags, from_files in zip(jobs, expected, strict=True):
        run = train(cluster, flags=flags)
        assert (run.model, run.done["metrics"]) == (from_files.model, from_files.done["metrics"])
        assert list(run.done["phases"]) == ["train"]
    shown = {"name": "sales", "state": "ready", "rows": 6000, "features": 3, "workers": ["a", "b"]}
    assert cluster.status()["datasets"] == [shown | {"bytes": loaded["bytes"]}]
    assert "@sales   ready  6,000" in cluster.copse("status").stdout

    assert list(Path().glob("copse-*/job-*/spool-*"))
    cluster.copse("unload", "sales")
    assert states(cluster) == {}
    eventually(lambda: not executors(cluster, "a") and not list(Path().glob("copse-*/job-*")))


def test_only_the_load_asks_storage(pair: Cluster) -> None:
    body = io.BytesIO()
    table().to_parquet(body, row_group_size=500)
    with Server(lambda request: ranged(request, body.getvalue(), {})) as server:
        load(pair, f"{server.url}/sales.parquet")
        assert server.requests
        server.requests.clear()
        train(pair)
        train(pair, flags="-p max_bin=8")
        assert server.requests == []


@pytest.mark.parametrize("shape", ["", "--group shop"])
def test_other_bins_are_rebuilt_from_the_spool(pair: Cluster, data: Path, shape: str) -> None:
    jobs = {"-p max_bin=8": "max_bin", "--cuts exact": "max_bin", "": "--cuts"}
    jobs["--valid-fraction 0.3"] = "--valid-fraction"
    expected = [train(pair, data, f"{shape} {flags}").model for flags in jobs]
    load(pair, data, shape)
    shutil.rmtree(data)
    for (flags, reason), model in zip(jobs.items(), expected, strict=True):
        first, second = train(pair, flags=flags), train(pair, flags=flags)
        assert f"rebuilding the bins from the spool, as {reason}" in first.said
        assert "matrix" in first.done["phases"] and "matrix" not in second.done["phases"]
        assert first.model == second.model == model


def test_a_fold_column_is_read_once(pair: Cluster, data: Path) -> None:
    flags = "--folds 3 --fold-by shop"
    expected = train(pair, data, flags)
    load(pair, data)
    mistake = pair.copse("train", "@sales", "--folds", 3, "--fold-by", "shpo", status=1)
    assert '"shop"' in mistake.stderr and states(pair) == {"sales": "ready"}
    first, second = train(pair, flags=flags), train(pair, flags=flags)
    assert "reading the data again for --fold-by shop" in first.said
    assert list(second.done["phases"]) == ["train"]
    assert first.done["metrics"] == second.done["metrics"] == expected.done["metrics"]

    load(pair, data, "--fold-by shop", name="keyed")
    refused = pair.copse("train", "@keyed", "--folds", 41, status=2)
    assert 'column "shop" has only 40' in refused.stderr
    run = train(pair, "@keyed", "--folds 3")
    assert (list(run.done["phases"]), run.model) == (["train"], expected.model)


def test_jobs_take_turns_and_a_cancelled_one_costs_a_rebuild(pair: Cluster, data: Path) -> None:
    load(pair, data)
    expected = train(pair).model
    shutil.rmtree(data)
    endless = Running(pair, Path("endless.ubj"), ["@sales"], "--rounds 1000000")
    job = endless.until("round")["job"]
    waiting = Running(pair, Path("next.ubj"), ["@sales"], "--rounds 4")
    waiting.until("message", message=f"waiting for @sales, which job {job} is using")
    assert f"job {job} is using @sales" in pair.copse("unload", "sales", status=1).stderr
    endless.process.terminate()
    endless.process.communicate()
    run = waiting.finish()
    assert "is rebuilt" in run.said and run.model == expected


def test_a_killed_rank_costs_a_rebuild(pair: Cluster, data: Path) -> None:
    load(pair, data)
    expected = train(pair).model
    shutil.rmtree(data)
    executors(pair, "b")[0].kill()
    eventually(lambda: not executors(pair, "b"))
    assert train(pair).model == expected


def test_a_rank_that_froze_before_its_run_is_replaced(pair: Cluster, data: Path) -> None:
    """Its successor needs the tracker's address, which has gone to the frozen process."""
    load(pair, data)
    expected = train(pair).model
    (first,), (second,) = executors(pair, "a"), executors(pair, "b")
    # The first holds the job up until the second has done all that comes before the gang.
    first.suspend()
    job = pair.start("train", "@sales", "--rounds", 4, "--model", "next.ubj")
    time.sleep(2)
    second.suspend()
    first.resume()
    finish(job, seconds=60)
    assert Path("next.ubj").read_bytes() == expected


@pytest.mark.parametrize("shape", ["", "--group shop"])
def test_a_lost_workers_rows_are_read_again(pair: Cluster, data: Path, shape: str) -> None:
    load(pair, data, shape)
    expected, frame = train(pair), table().assign(shop=1)
    kill(pair, "b")
    eventually(lambda: states(pair) == {"sales": "evicted"})
    run = train(pair.add_workers("c"))
    assert " again" in run.said and sum(run.worker_rows) == 6000
    np.testing.assert_allclose(run.predict(frame), expected.predict(frame), 1e-5, 1e-6)
    assert pair.status()["datasets"][0]["workers"] == ["a", "c"]
    assert list(train(pair).done["phases"]) == ["train"]


@pytest.mark.parametrize("change", ["rewritten", "added", "rewritten behind a manifest"])
def test_changed_files_are_not_mixed_with_loaded_ones(pair: Cluster, change: str) -> None:
    os.mkdir("data")
    for number in range(4):
        Path(f"data/{number}.csv").write_text("x,y\n" + "1,0\n2,1\n" * 50)
    Path("all.manifest").write_text("".join(f"data/{number}.csv\n" for number in range(4)))
    source = "all.manifest" if "manifest" in change else "data"
    load(pair, source)
    Path("data/4.csv" if change == "added" else "data/3.csv").write_text(
        "x,y\n" + "2,0\n1,1\n" * 50
    )
    assert train(pair).done["rows"] == 400
    kill(pair, "b")
    assert "its files have changed" in pair.copse("train", "@sales", status=1).stderr
    pair.copse("unload", "@sales")
    assert load(pair, source)["rows"] == (500 if change == "added" else 400)


def test_an_idle_dataset_gives_way(cluster: Cluster, trainer: Trainer) -> None:
    data = trainer.split("data", wide_table(20_000, 100, 0.1))
    cluster.add_workers("a", flags=["--memory", "70M"])
    for name in ["old", "new"]:
        load(cluster, data, "-p max_depth=2", name)
    expected = train(cluster, "@old").model
    assert states(cluster) == {"old": "ready", "new": "ready"}
    train(cluster, data, "-p max_depth=2")
    assert states(cluster) == {"old": "ready", "new": "evicted"}
    cluster.copse("run", "--task-memory", "65M", "--", "true")
    assert states(cluster) == {"old": "evicted", "new": "evicted"}
    eventually(lambda: not executors(cluster, "a"))
    shutil.rmtree(data)
    run = train(cluster, "@new")
    assert "@new is no longer in memory" in run.said and run.model == expected


def test_external_memory_is_kept_too(cluster: Cluster, trainer: Trainer) -> None:
    data = trainer.split("data", wide_table(100_000, 100, 0.1))
    cluster.add_workers("a", "b", flags=["--memory", "49M"])
    assert load(cluster, data)["external_memory"]
    first, second = train(cluster), train(cluster)
    assert list(second.done["phases"]) == ["train"] and first.model == second.model


def test_a_dataset_outlives_a_restart(new_cluster: Cluster, data: Path) -> None:
    cluster = new_cluster.start_scheduler("--state", "state").add_workers("a", "b")
    for name in ["sales", "gone", "changed"]:
        load(cluster, shutil.copytree(data, name), name=name)
    expected = train(cluster).model
    cluster.copse("unload", "gone")
    os.remove("changed/part-0.parquet")
    restart(cluster).await_workers("a", "b")
    assert states(cluster) == {"sales": "evicted", "changed": "evicted"}
    assert train(cluster).model == expected
    assert "its files have changed" in cluster.copse("train", "@changed", status=1).stderr


def test_200_jobs_leave_memory_flat(cluster: Cluster, data: Path) -> None:
    """And then so many that the job that loaded it would be forgotten."""
    load(cluster.add_workers("a", "b"), data)

    def usage_after(jobs: int) -> np.ndarray:
        for number in range(jobs):
            flags = ["--folds", 2] * (number % 10 == 0)
            last = cluster.copse("train", "@sales", "--rounds", 1, "--detach", *flags).stdout
        cluster.copse("wait", last.strip())
        daemons = [psutil.Process(worker.pid) for worker in cluster.workers.values()]
        processes = [*daemons, *executors(cluster, "a"), *executors(cluster, "b")]
        usage = [(p.pid, p.num_threads(), p.num_fds(), p.memory_info().rss) for p in processes]
        return np.array(usage)

    before, after = usage_after(20), usage_after(200)
    print(before, after)
    np.testing.assert_array_equal(before[:, :3], after[:, :3])
    assert SANITIZED or (after - before)[:, 3].max() < 2 << 20
    for _ in range(40):
        cluster.copse("train", "@sales", "-p", "nonsense=1", "--detach")
    assert list(train(cluster).done["phases"]) == ["train"]


def test_mistakes_are_refused(pair: Cluster, data: Path) -> None:
    load(pair, data, "--job-key nightly")
    assert load(pair, data, "--job-key nightly")["job"] == 1
    for line, message in {
        "train @sale": "no dataset @sale; did you mean @sales?",
        "unload nothing": "no dataset @nothing",
        "load data --label y --name sales": "@sales is taken",
        "load data --label y --name a/b": "cannot name a dataset",
        "load data --label y --name other -p max_dept=3": "did you mean max_depth?",
        "load @sales --name copy": "only be the whole DATA",
        "train @sales data": "only be the whole DATA",
        "inspect @sales": "only be the whole DATA of train or tune",
        "train @sales --label a": "was loaded with another --label",
        "train @sales --where a>0": "was loaded without --where",
        "train @sales --early-stopping 3": "needs rows to validate on",
        "train @sales -p max_dept=3": "did you mean max_depth?",
    }.items():
        assert message in pair.copse(*line.split(), status=2).stderr
    pair.copse("load", data, "--label", "absent", "--name", "other", status=1)
    assert states(pair) == {"sales": "ready"}
    assert "needs --scheduler" in copse("load", data, "--name", "sales", status=2).stderr
