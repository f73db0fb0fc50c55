"""Finished jobs leave memory, come back when asked for, and are forgotten as --keep says."""

import contextlib
import json
import sqlite3
from pathlib import Path

import psutil
import pytest
from cluster import BUILD, ROOT, SANITIZED, Cluster, copse, eventually, finish, start
from test_journal import restart
from test_records import listed, show
from viewers import Api

pytestmark = pytest.mark.slow

TRAIN = ["train", "data", "--label", "label", "--model", "m.ubj", "--valid-fraction", 0.2]


@pytest.fixture(autouse=True)
def data(sandbox) -> None:
    copse("generate", "data", "--rows", 2000, "--features", 5, "--partitions", 2)


def journal() -> contextlib.closing[sqlite3.Connection]:
    return contextlib.closing(sqlite3.connect("state/journal.sqlite"))


def run_trivial_jobs(cluster: Cluster, count: int) -> None:
    for _ in range(count // 4):
        for job in [cluster.start("inspect", "absent") for _ in range(4)]:
            finish(job, status=1)


@pytest.mark.parametrize("flags", [[], ["--state", "state"]])
def test_many_small_jobs_push_out_no_model(
    new_cluster: Cluster, flags: list, scratch: Path
) -> None:
    cluster = new_cluster.start_scheduler(*flags).add_workers("a")
    events = cluster.copse(*TRAIN, "--job-key", "nightly", "--json").events
    model, record, api = Path("m.ubj").read_bytes(), show(cluster, 1), Api(cluster)
    views = [api("jobs/1"), api("jobs/1/course")]
    run_trivial_jobs(cluster, 280)
    if not flags:
        eventually(lambda: list(scratch.glob("copse-*/journal.sqlite")))
    assert 1 not in [job["job"] for job in cluster.status()["jobs"]]
    assert cluster.status()["job_counts"]["done"] == 1 and listed(cluster, "--state=done") == [1]
    assert [api("jobs/1"), api("jobs/1/course")] == views and show(cluster, "m.ubj") == record
    Path("m.ubj").unlink()
    assert "attached to job 1" in cluster.copse(*TRAIN, "--job-key", "nightly").stderr
    assert Path("m.ubj").read_bytes() == model
    lasting = [event for event in events if event["event"] != "progress"]
    assert cluster.copse("logs", 1, "--json").events == lasting


def test_each_way_of_asking_recalls_a_job(new_cluster: Cluster) -> None:
    cluster = new_cluster.start_scheduler("--state", "state").add_workers("a")
    cluster.copse(*TRAIN, "--job-key", "nightly", "--rounds", 3)
    for line, wanted in [
        (["wait", 1, "--model", "w.ubj"], "Job 1 is done"),
        (["cancel", 1], "had ended already"),
        (["report", 1], "The report on job 1"),
        ([*TRAIN, "--job-key", "nightly", "--rounds", 3], "attached to job 1"),
    ]:
        result = restart(cluster).copse(*line)
        assert wanted in result.stdout + result.stderr
    assert Path("w.ubj").read_bytes() == Path("m.ubj").read_bytes()


def test_jobs_are_forgotten_by_bytes_and_by_age(new_cluster: Cluster) -> None:
    cluster = new_cluster.start_scheduler("--state", "state").add_workers("a")
    for _ in range(4):
        cluster.copse(*TRAIN)
    size = Path("m.ubj").stat().st_size
    restart(cluster, "--keep", f"{int(2.9 * size)}B,1d")
    eventually(lambda: listed(cluster) == [3, 4])
    assert "is forgotten: see the scheduler's --keep" in cluster.copse("show", 1, status=1).stderr
    restart(cluster, "--keep", "1K")
    eventually(lambda: listed(cluster) == [4])
    cluster.copse("wait", 4, "--model", "last.ubj")

    restart(cluster, "--keep", "1s")
    cluster.copse("load", "data", "--label", "label", "--name", "sales")
    waiting = int(cluster.copse(*TRAIN, "--workers", 2, "--wait", "5m", "--detach").stdout)
    cluster.copse("train", "@sales", "--rounds", 2)
    eventually(lambda: listed(cluster) == [5, waiting])
    assert listed(cluster, "--limit", 1) == [5, waiting]
    cluster.copse("cancel", waiting)
    cluster.copse("unload", "sales")
    eventually(lambda: not listed(cluster) and not list(Path("state/blobs").iterdir()))
    with journal() as database:
        assert database.execute("SELECT count(*) FROM events").fetchone() == (0,)


def test_an_upgrade_costs_no_job(new_cluster: Cluster) -> None:
    Path("state/blobs").mkdir(parents=True)
    Path("state/blobs/blob-7").write_text("{L a model")
    with journal() as database:
        database.executescript((ROOT / "tests/stored/journal-1.sql").read_text())
    cluster = new_cluster.start_scheduler("--state", "state", "--keep", "1h,1B")
    old = [job["job"] for job in cluster.copse("jobs", "--json", "--state=done").events]
    new = [int(cluster.copse(*TRAIN, "--wait", 0, "--detach").stdout) for _ in range(2)]
    restart(cluster, "--keep", "1h,1B")
    eventually(lambda: new[0] not in listed(cluster))
    assert old and listed(cluster, "--state=done") == old


@pytest.mark.parametrize("limit", ["500m", "30", "soon"])
def test_an_unclear_limit_is_refused(limit: str) -> None:
    scheduler = start(BUILD / "bin/copse-scheduler", "--listen", "127.0.0.1:0", "--keep", limit)
    assert f"--keep {limit} " in finish(scheduler, status=2).stderr


def test_ten_thousand_jobs_fit_in_memory(new_cluster: Cluster) -> None:
    cluster = new_cluster.start_scheduler("--state", "state").add_workers("a")
    cluster.copse(*TRAIN, "--rounds", 20, "--tag", "team=risk")
    cluster.scheduler.terminate()
    cluster.scheduler.wait()
    with journal() as database, database:
        record = json.loads(database.execute("SELECT record FROM jobs").fetchone()[0])
        del record["crc32"]
        for job in range(2, 10_001):
            record["entry"]["job"], record["token"] = job, str(job)
            database.execute("INSERT INTO jobs VALUES (?, ?, NULL)", (job, json.dumps(record)))
            database.execute(
                "INSERT INTO events SELECT ?, number, event FROM events WHERE job = 1", (job,)
            )
    cluster.start_scheduler("--state", "state")
    assert listed(cluster, "--tag", "team=risk", "--limit", 20_000) == list(range(1, 10_001))
    assert show(cluster, 5000)["rounds"] == 20
    assert SANITIZED or psutil.Process(cluster.scheduler.pid).memory_info().rss < 100e6
