"""A team shares one cluster: nobody waits for nothing, and no job's result shows it."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest
from cluster import Cluster, eventually
from test_journal import restart
from test_recovery import FLAGS, ROUNDS, Running, assert_same
from training import Trained, Trainer, table
from viewers import Api, fetch, start_endless_job

ENDLESS_SEARCH = "--label y --valid-fraction 0.2 --rounds 1000000 --search eta=0.01,0.02 --detach"


@pytest.fixture
def frame() -> pd.DataFrame:
    return table(60_000)


@pytest.fixture
def data(trainer: Trainer, frame: pd.DataFrame) -> Path:
    return trainer.split("data", frame)


def shown(cluster: Cluster, job: int) -> dict:
    return next(entry for entry in cluster.status()["jobs"] if entry["job"] == job)


def await_state(cluster: Cluster, job: int, state: str) -> dict:
    return eventually(lambda: (entry := shown(cluster, job))["state"] == state and entry)


def train_briefly(cluster: Cluster, data: object, *flags: object, rounds: int = 5) -> Trained:
    options = [
        "--label",
        "y",
        "--rounds",
        rounds,
        "--model",
        "brief.ubj",
        "--timeout",
        "60s",
        "--json",
    ]
    result = cluster.copse("train", data, *options, *flags)
    return Trained(Path("brief.ubj").read_bytes(), result.events, result.stderr)


def workers_wanted(cluster: Cluster) -> int:
    text = fetch(f"{Api(cluster).url}metrics").text
    return int(re.findall(r"^copse_workers_wanted (\d+)$", text, re.MULTILINE)[0])


def test_a_small_job_starts_at_once_beside_a_search(cluster: Cluster, data: Path) -> None:
    cluster.add_workers("a", "b", "c")
    search = int(cluster.copse("tune", data, *ENDLESS_SEARCH.split(), "--workers", 2).stdout)
    Api(cluster).await_rounds(search, 1)
    # A job that cannot start holds up nobody behind it.
    large = start_endless_job(cluster, data, "--workers", 3)
    small = train_briefly(cluster, data, "--workers", 1)
    assert [worker["name"] for worker in small.done["workers"]] == ["c"]
    assert "queued" not in small.said and "wait" not in small.done["phases"]

    assert f"waiting for job {search}, which has" in shown(cluster, large)["message"]
    assert workers_wanted(cluster) == 2
    cluster.copse("cancel", search)
    assert "message" not in await_state(cluster, large, "running")
    assert workers_wanted(cluster) == 0


def test_a_job_that_times_out_in_the_queue_names_who_was_ahead(
    cluster: Cluster, data: Path
) -> None:
    first = start_endless_job(cluster.add_workers("a"), data)
    flags = ["--label", "y", "--model", "m.ubj", "--timeout", "1s"]
    assert f"waiting for job {first}," in cluster.copse("train", data, *flags, status=1).stderr


@pytest.mark.parametrize("source", ["dataset", "files"])
def test_a_high_job_gets_in_after_one_round(
    cluster: Cluster, data: Path, frame: pd.DataFrame, source: str
) -> None:
    cluster.add_workers("a", "b").copse("load", data, "--label", "y", "--name", "sales")
    rows, flags = "@sales" if source == "dataset" else data, f"{FLAGS} --workers 2"
    calm_low = Running(cluster, Path("low.ubj"), [rows], flags).finish()
    calm_high = train_briefly(cluster, "@sales")

    low = Running(cluster, Path("low.ubj"), [rows], flags)
    low.until("round", round=10)
    with low.held():
        options = ["--rounds", 5, "--priority", "high", "--detach"]
        high = int(cluster.copse("train", "@sales", *options).stdout)
        low.until("message", message=f"giving way to job {high}, which has a higher priority")
        asked = len(low.events)
    low.until("phase", phase="wait")
    between = [event["event"] for event in low.events[asked:-1] if event["event"] != "progress"]
    assert between in (["round", "checkpoint"], ["checkpoint"])

    urgent = cluster.copse("wait", high, "--model", "high.ubj", "--json")
    assert list(urgent.done["phases"]) == ["train"]
    assert Path("high.ubj").read_bytes() == calm_high.model
    run = low.finish()
    assert_same(run, calm_low, frame)
    assert len(run.history("train-logloss")) == ROUNDS and run.done["attempts"] == 1
    assert "again" not in run.said and "rebuilt" not in run.said


def test_a_low_job_waits_for_a_normal_one_that_came_later(cluster: Cluster, data: Path) -> None:
    low = start_endless_job(cluster.add_workers("a"), data, "--priority", "low")
    Api(cluster).await_rounds(low, 1)
    normal = start_endless_job(cluster, data)
    entry = await_state(cluster, low, "waiting")
    assert entry["priority"] == "low" and f"job {normal}" in entry["message"]
    cluster.copse("cancel", normal)
    Api(cluster).await_rounds(low, entry["rounds"] + 5)


def test_equal_searches_on_one_dataset_take_turns(cluster: Cluster, data: Path) -> None:
    loading = ["--label", "y", "--valid-fraction", 0.2, "--name", "sales"]
    cluster.add_workers("a").copse("load", data, *loading)
    drawing = ["--rounds", 20, "--search", "eta=0.01..0.5", "--trials"]
    long = int(cluster.copse("tune", "@sales", *drawing, 1000, "--detach").stdout)
    Api(cluster).await_rounds(long, 1)
    before = shown(cluster, long)["rounds"]
    short = cluster.copse("tune", "@sales", *drawing, 4, "--json").done
    assert shown(cluster, long)["rounds"] >= before + 3 * 20
    cluster.copse("cancel", long)
    assert short["trials"] == cluster.copse("tune", "@sales", *drawing, 4, "--json").done["trials"]


def test_a_pause_outlasts_a_restart(new_cluster: Cluster, data: Path, frame: pd.DataFrame) -> None:
    cluster = new_cluster.start_scheduler("--state", "state").add_workers("a", "b")
    flags = f"{FLAGS} --workers 2"
    calm = Running(cluster, Path("m.ubj"), [data], flags).finish()
    running = Running(cluster, Path("m.ubj"), [data], flags)
    job = running.until("round", round=10)["job"]
    with running.held():
        assert f"copse resume {job}" in cluster.copse("pause", job).stdout
    rounds = await_state(cluster, job, "paused")["rounds"]
    assert "queued" not in train_briefly(cluster, data, "--workers", 2).said

    restart(cluster).await_workers("a", "b")
    cluster.copse("pause", job)
    assert "paused" in cluster.copse("status").stdout and workers_wanted(cluster) == 0
    assert "queued" not in train_briefly(cluster, data, "--workers", 2).said
    assert json.loads(cluster.copse("resume", job, "--json").stdout) == {
        "job": job,
        "paused": False,
    }
    run = running.finish()
    assert_same(run, calm, frame)
    assert rounds < len(run.history("train-logloss")) == ROUNDS


def test_top_pauses_and_resumes(cluster: Cluster, data: Path, open_top) -> None:
    job = start_endless_job(cluster.add_workers("a"), data)
    top = open_top()
    top.await_text("train-logloss")
    for question, state in [("Pause", "paused"), ("Resume", "running")]:
        top.press("p")
        top.await_text(f"{question} job {job}?")
        top.press("y")
        await_state(cluster, job, state)
        top.await_text(f"train    {state}")


def test_an_idle_worker_exits_unless_it_holds_something(
    cluster: Cluster, data: Path, connect
) -> None:
    loading = cluster.start("load", data, "--label", "y", "--name", "sales", "--workers", 1)
    eventually(lambda: workers_wanted(cluster) == 1)
    holder = cluster.start_worker("holder", "--idle-timeout", "500ms")
    loading.communicate()
    idle = cluster.start_worker("idle", "--idle-timeout", "2s")
    assert idle.wait(timeout=30) == 0 and "idle for 2" in cluster.log("idle")
    assert holder.poll() is None
    cluster.copse("unload", "sales")
    assert holder.wait(timeout=30) == 0

    connect().map("copse.echo", ["a", "b", "c"])
    eventually(lambda: workers_wanted(cluster) == 3)


def test_mistakes_are_refused(cluster: Cluster, data: Path) -> None:
    job = train_briefly(cluster.add_workers("a"), data).done["job"]
    assert "cannot be paused, as it has ended" in cluster.copse("pause", job, status=1).stderr
    assert "cannot be resumed, as it has ended" in cluster.copse("resume", job, status=1).stderr
    assert "there is no job 99" in cluster.copse("pause", 99, status=1).stderr
    said = cluster.copse("train", data, "--label", "y", "--priority", "urgent", status=2).stderr
    assert "--priority" in said and "urgent" in said and "high" in said
