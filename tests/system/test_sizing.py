"""A job takes as many workers as make it faster, and a search as many groups."""

import io
import shlex
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pytest
from cluster import Cluster, copse, eventually
from test_memory import wide_table
from test_recovery import Running, assert_same, kill
from test_sharing import train_briefly, workers_wanted
from test_tune import Search, tune
from training import Trainer, table
from viewers import Api, start_endless_job
from web import Server, ranged

# Shallow trees on so many rows are faster on two workers.
LONG_ROWS, SHALLOW = 200_000, "--label y -p max_depth=2 -p eta=0.02"
GRID = "--valid-fraction 0.3 --search eta=0.05,0.1,0.3 --search max_depth=2,4,6"


pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("scratch_of_the_dead_is_elsewhere")]


@pytest.fixture
def cluster(cluster: Cluster) -> Cluster:
    cluster.sizes_jobs = True
    return cluster


@pytest.fixture(scope="module")
def frame() -> pd.DataFrame:
    return table(LONG_ROWS)


def serve(frame: pd.DataFrame) -> Server:
    body = io.BytesIO()
    frame.to_parquet(body, row_group_size=len(frame) // 8)
    return Server(lambda request: ranged(request, body.getvalue(), {}))


@pytest.fixture
def storage(frame: pd.DataFrame) -> Iterator[Server]:
    with serve(frame) as server:
        yield server


def names(done: dict) -> list[str]:
    return [worker["name"] for worker in done["workers"]]


def scores(done: dict) -> list[tuple]:
    return [
        (trial["trial"], trial["state"], trial["rounds"], pytest.approx(trial["score"], rel=1e-9))
        for trial in done["trials"]
    ]


def test_few_rows_take_one_worker_unless_told_otherwise(cluster: Cluster, trainer: Trainer) -> None:
    data = trainer.split("data", table())
    cluster.add_workers("a", "b", "c")
    run = train_briefly(cluster, data)
    assert names(run.done) == ["a"] and "going on with 1 of the 3 workers" in run.said
    for flags in ["--workers 3", "-p subsample=0.5", "--cuts exact"]:
        assert names(train_briefly(cluster, data, *flags.split()).done) == ["a", "b", "c"]
    assert len(cluster.copse("load", data, "--label=y", "--name=d", "--json").done["workers"]) == 3
    assert len(trainer.train(data, workers=3).done["workers"]) == 3


def test_many_rows_take_more(cluster: Cluster, trainer: Trainer, frame: pd.DataFrame) -> None:
    run = train_briefly(cluster.add_workers("a", "b"), trainer.split("d", frame), "-pmax_depth=2")
    assert names(run.done) == ["a", "b"]


def test_never_fewer_than_hold_the_matrix(cluster: Cluster, trainer: Trainer) -> None:
    data = trainer.split("data", wide_table(200_000, 100, 0.1))
    cluster.add_workers("a", "b", "c", "d", flags=["--memory", "100M"])
    deep = ["-pmax_depth=12", "-pmin_child_weight=5000", "-pmax_cached_hist_node=16"]
    deep += ["-pmax_bin=32"]
    assert train_briefly(cluster, data, *deep, "--workers", 1).done["external_memory"]
    # So many rounds of deep trees would be fastest on one worker.
    done = train_briefly(cluster, data, *deep, rounds=40).done
    assert not done["external_memory"] and len(done["workers"]) == 3

    flags = f"--valid-fraction 0.1 --rounds 1 --search eta=0.1,0.2,0.3,0.4 {shlex.join(deep)}"
    said = tune(cluster, data, f"{flags} --parallel 4", 2).stderr
    assert "--parallel 4: each group holds a copy of the matrix" in said
    assert not tune(cluster, data, flags).done["external_memory"]


def test_a_long_job_takes_in_a_worker_that_joins(
    cluster: Cluster, storage: Server, frame: pd.DataFrame
) -> None:
    data = [f"{storage.url}/rows.parquet"]
    calm = Running(cluster.add_workers("a"), Path("m.ubj"), data, SHALLOW).finish()
    running = Running(cluster, Path("m.ubj"), data, SHALLOW)
    running.until("round", round=1)
    storage.requests.clear()
    # Its rounds now seem slow, so that growing is worth it on any machine.
    with running.held():
        cluster.add_workers("b")
        time.sleep(2)
    run = running.finish()
    assert "growing from 1 to 2 workers, which should save about" in run.said
    assert min(run.worker_rows) > 0.4 * LONG_ROWS and storage.requests == []
    assert_same(run, calm, frame)


def test_only_a_job_that_may_grow_wants_workers(cluster: Cluster, storage: Server) -> None:
    data = f"{storage.url}/rows.parquet"
    free = start_endless_job(cluster.add_workers("a"), data, "-pmax_depth=2")
    eventually(lambda: workers_wanted(cluster) > 0)
    cluster.copse("cancel", free)
    for flags in ["--workers=1", "-psubsample=0.5", "--cuts=exact"]:
        job = start_endless_job(cluster, data, "-pmax_depth=2", flags)
        Api(cluster).await_rounds(job, 3)
        time.sleep(0.6)
        assert workers_wanted(cluster) == 0
        cluster.copse("cancel", job)


@pytest.mark.parametrize("flags", ["", "--halving", "--halving --early-stopping 2"])
def test_scores_and_the_winner_do_not_depend_on_the_grouping(cluster: Cluster, flags: str) -> None:
    cluster.add_workers("a", "b", "c")
    results, models, requests = [], [], []
    with serve(table()) as storage:
        for groups in [1, 2, 3]:
            grouping = f"{GRID} --rounds 18 {flags} --workers 3 --parallel {groups}"
            results.append(tune(cluster, f"{storage.url}/rows.parquet", grouping))
            models.append(Path("best.ubj").read_bytes())
            requests.append(len(storage.requests))
            storage.requests.clear()
    assert [result.done["groups"] for result in results] == [1, 2, 3]
    assert requests == [requests[0]] * 3 and models == [models[0]] * 3
    for result in results:
        assert scores(result.done) == scores(results[0].done) and len(names(result.done)) == 3
        for trial in result.done["trials"]:
            own = [e for e in result.events if e.get("trial") == trial["trial"] and "round" in e]
            assert [event["round"] for event in own] == list(range(len(own)))


def test_groups_run_folds_on_a_dataset_and_leave_it_as_it_was(
    cluster: Cluster, trainer: Trainer
) -> None:
    data = trainer.split("data", table())
    cluster.add_workers("a", "b").copse("load", data, "--label", "y", "--name", "sales")
    before = train_briefly(cluster, "@sales").model
    for file in data.iterdir():
        file.unlink()
    flags = "--folds 2 --rounds 4 --search max_depth=1,2,3 --parallel"
    one = tune(cluster, "@sales", f"{flags} 1").done, Path("best.ubj").read_bytes()
    two = tune(cluster, "@sales", f"{flags} 2").done, Path("best.ubj").read_bytes()
    assert two[0]["groups"] == 2 and scores(two[0]) == scores(one[0]) and two[1] == one[1]
    after = train_briefly(cluster, "@sales")
    assert after.model == before and list(after.done["phases"]) == ["train"]


def test_the_first_trial_fixes_the_metric_even_if_it_ends_last(
    cluster: Cluster, trainer: Trainer
) -> None:
    flags = "--valid-fraction 0.3 --rounds 5 --parallel 4 --search num_parallel_tree=100,1"
    flags = f"--search objective=binary:logistic,reg:squarederror {flags}"
    done = tune(cluster.add_workers(*"abcd"), trainer.split("data", table()), flags).done
    assert done["best"]["metric"] == "valid-logloss"
    failed = [trial for trial in done["trials"] if trial["state"] == "failed"]
    assert [trial["params"]["objective"] for trial in failed] == ["reg:squarederror"] * 2


def test_the_leader_of_a_rung_goes_on_while_the_rung_ends(
    cluster: Cluster, trainer: Trainer, frame: pd.DataFrame
) -> None:
    """The last trial takes far longer than the others, and loses."""
    flags = "--valid-fraction 0.3 --rounds 9 -p eta=1 -p min_child_weight=0 --halving --parallel 2"
    data = trainer.split("data", frame)
    events = tune(cluster.add_workers("a", "b"), data, f"{flags} --search max_depth=2,1,40").events
    times = {(e["trial"], e["state"]): e["seconds"] for e in events if e["event"] == "trial"}
    assert times[1, "done"] == times[3, "dropped"]


def test_a_search_chooses_groups_and_takes_in_a_worker_that_joins(
    cluster: Cluster, trainer: Trainer
) -> None:
    data = trainer.split("data", table(20_000))
    flags = f"{GRID} --rounds 100"
    calm = tune(cluster.add_workers("a", "b"), data, flags)
    assert "running 2 trials at a time, each on 1 worker" in calm.stderr

    search = Search(cluster, data, flags)
    search.until("round", round=1)
    with search.held():
        cluster.add_workers("c")

    def has_grown_while_slowed() -> bool:
        """The search is brief, so only rounds that seem slow make growing worth it."""
        with search.held():
            time.sleep(0.4)
            return "growing from" in cluster.log("scheduler")

    eventually(has_grown_while_slowed)
    search.until("trial", trial=6, state="running")
    kill(cluster, "a")
    run = search.finish()
    assert "growing from 2 to 3 trials at a time" in run.said
    assert scores(run.done) == scores(calm.done)


def test_row_sampling_keeps_one_group_unless_told(cluster: Cluster, trainer: Trainer) -> None:
    data, flags = trainer.split("data", table()), f"{GRID} --rounds 2 -p subsample=0.5"
    assert tune(cluster.add_workers("a", "b"), data, flags).done["groups"] == 1
    told = tune(cluster, data, f"{flags} --parallel 2")
    assert told.done["groups"] == 2 and "depend on how rows are shared" in told.stderr


def test_more_groups_than_workers_are_refused(cluster: Cluster, trainer: Trainer) -> None:
    data = trainer.split("data", table())
    said = tune(cluster.add_workers("a", "b"), data, f"{GRID} --parallel 3", 2).stderr
    assert "--parallel 3 needs a worker for each group, and there are only 2" in said
    assert "--workers is 1" in tune(cluster, data, f"{GRID} --parallel 2 --workers 1", 2).stderr
    line = [data, "--label=y", "--model=m.ubj", *GRID.split(), "--parallel=2"]
    assert "add --local 2" in copse("tune", *line, status=2).stderr
