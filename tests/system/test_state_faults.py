"""A state folder that is damaged or full, and a scheduler short of descriptors."""

import contextlib
import json
import os
import re
import signal
import socket
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import pytest
import xgboost as xgb
from cluster import ROOT, Cluster, copse, eventually, finish, saved_models
from disks import fill, mounted

TRAIN = ("train", "data", "--label", "label", "--model", "m.ubj", "--rounds", 5)


@pytest.fixture(autouse=True)
def data(sandbox: None) -> None:
    copse("generate", "data", "--rows", 3000, "--features", 5, "--partitions", 2)


@pytest.fixture
def pool(new_cluster: Cluster) -> Cluster:
    return new_cluster.start_scheduler("--state", "state").add_workers("a")


@contextlib.contextmanager
def stopped(pool: Cluster, how: int = signal.SIGTERM) -> Iterator[None]:
    pool.scheduler.send_signal(how)
    pool.scheduler.wait()
    yield
    pool.start_scheduler("--state", "state")


def sql(statement: str) -> list:
    with contextlib.closing(sqlite3.connect("state/journal.sqlite")) as journal, journal:
        return journal.execute(statement).fetchall()


def blob_of(job: int, member: str = "model") -> Path:
    [(blob,)] = sql(f"SELECT record ->> '$.{member}' FROM jobs WHERE id = {job}")
    return Path(f"state/blobs/blob-{blob}")


def cut(file: Path) -> None:
    os.truncate(file, file.stat().st_size // 2)


def flip(file: Path) -> None:
    contents = bytearray(file.read_bytes())
    contents[len(contents) // 2] ^= 1
    file.write_bytes(contents)


@pytest.mark.parametrize("damage", [cut, flip, Path.unlink])
def test_a_damaged_model_is_named_and_costs_only_itself(pool: Cluster, damage) -> None:
    pool.copse(*TRAIN, "--job-key", "first")
    pool.copse(*TRAIN)
    good, blob = Path("m.ubj").read_bytes(), blob_of(1)
    with stopped(pool):
        damage(blob)
    assert f"{blob} is " in pool.log("scheduler")
    with stopped(pool):
        assert blob.exists() == (damage is not Path.unlink)
    said = pool.copse("wait", 1, "--model", "m.ubj", status=1).stderr
    assert f"the model of job 1 is lost: {blob} is " in said and Path("m.ubj").read_bytes() == good
    pool.copse("wait", 2, "--model", "second.ubj")
    assert "its model is lost" in pool.copse(*TRAIN, "--job-key", "first").stderr
    assert Path("second.ubj").read_bytes() == Path("m.ubj").read_bytes() == good

    damage(blob_of(2))
    assert str(blob_of(2)) in pool.copse("wait", 2, "--model", "m.ubj", status=1).stderr
    assert Path("m.ubj").read_bytes() == good


def test_a_cut_model_of_format_1_is_not_delivered(new_cluster: Cluster) -> None:
    copse(*TRAIN)
    Path("state/blobs").mkdir(parents=True)
    with contextlib.closing(sqlite3.connect("state/journal.sqlite")) as journal:
        journal.executescript((ROOT / "tests/stored/journal-1.sql").read_text())
    Path("state/blobs/blob-7").write_bytes(Path("m.ubj").read_bytes()[:1000].rstrip(b"}"))
    pool = new_cluster.start_scheduler("--state", "state")
    assert "blob-7 is damaged" in pool.copse("wait", 4, "--model", "m.ubj", status=1).stderr


def test_a_cut_checkpoint_costs_only_its_rounds(pool: Cluster) -> None:
    job = pool.start(*TRAIN, "--rounds", 1000000, "-p", "max_depth=1", "--json")
    while '"event":"checkpoint"' not in job.stdout.readline():
        assert job.poll() is None
    job.kill()
    finish(job, status=None)
    with stopped(pool):
        cut(blob := blob_of(1))
        [(events,)] = sql("SELECT count(*) FROM events")

    def rounds_anew() -> list[dict]:
        later = pool.copse("logs", 1, "--json").events[events:]
        assert "failed" not in [event["event"] for event in later]
        return later if any(event["event"] == "checkpoint" for event in later) else []

    said = json.dumps(eventually(rounds_anew))
    assert f"{blob} is damaged" in said and "checkpoint of" not in said
    pool.copse("cancel", 1)


def test_a_damaged_upload_fails_its_job_alone(pool: Cluster) -> None:
    pool.copse(*TRAIN)
    for _ in range(2):
        pool.copse(*TRAIN, "--init", "m.ubj", "--workers", 2, "--detach")
    with stopped(pool):
        flip(blob := blob_of(2, "uploads.init[0]"))
    said = pool.copse("wait", 2, status=1).stderr
    assert "copy of --init is lost" in said and str(blob) in said
    pool.add_workers("b").copse("wait", 3, "--model", "m.ubj")
    assert xgb.Booster(model_file="m.ubj").num_boosted_rounds() == 10


@pytest.mark.parametrize("damage", [lambda file: os.truncate(file, 0), Path.unlink])
def test_without_its_journal_no_model_is_deleted_or_replaced(pool: Cluster, damage) -> None:
    pool.copse(*TRAIN)
    model, blob = Path("m.ubj").read_bytes(), blob_of(1)
    with stopped(pool, signal.SIGKILL):
        log = Path("state/journal.sqlite-wal").read_bytes()
        damage(Path("state/journal.sqlite"))
    assert re.search(
        f"for 2 files in state/blobs, left there: .*{blob.name}", pool.log("scheduler")
    )
    pool.copse(*TRAIN, "--rounds", 6)
    assert blob.read_bytes() == model
    assert [file.read_bytes() for file in Path("state").glob("*damaged*")] == [log]


def test_a_damaged_record_or_event_costs_only_itself(pool: Cluster) -> None:
    for _ in range(3):
        pool.copse(*TRAIN)
    blob = blob_of(1)
    with stopped(pool):
        sql("""UPDATE jobs SET record = replace(record, '"rounds":5', '"rounds":7') WHERE id = 1""")
        sql("UPDATE events SET event = substr(event, 2) WHERE job = 2 AND number = 1")
        sql("""UPDATE events SET event = 'x' WHERE job = 3 AND event LIKE '%"event":"done"%'""")
    for _ in range(2):
        assert "record of job 1 in the journal is damaged" in pool.copse("wait", 1, status=1).stderr
        for job in (2, 3):
            said = pool.copse("wait", job, "--model", f"{job}.ubj").stderr
            assert said.count("events were damaged") == 1
            assert Path(f"{job}.ubj").read_bytes() == blob.read_bytes()
        with stopped(pool):
            assert blob.exists()


@pytest.mark.parametrize("damage", ["cut", "zeroed"])
def test_what_is_whole_of_a_damaged_journal_goes_on(pool: Cluster, damage: str) -> None:
    pool.copse(*TRAIN)
    model = Path("m.ubj").read_bytes()
    for _ in range(5):
        pool.copse(*TRAIN, "--rounds", 40)
    with stopped(pool):
        journal = Path("state/journal.sqlite")
        contents = journal.read_bytes()[:-8192] + bytes(8192 if damage == "zeroed" else 0)
        journal.write_bytes(contents)
    assert "the journal state/journal.sqlite is damaged" in pool.log("scheduler")
    assert [file.read_bytes() for file in Path("state").glob("*damaged*")] == [contents]
    assert len(saved_models()) == 6
    pool.copse("wait", 1, "--model", "first.ubj")
    assert Path("first.ubj").read_bytes() == model
    assert pool.copse(*TRAIN, "--json").done["job"] == 7


def test_a_model_larger_than_the_state_disk_fails_only_its_job(new_cluster, tmp_path) -> None:
    with mounted(tmp_path / "state", size="768k"):
        pool = new_cluster.start_scheduler("--state", "state").add_workers("a")
        large = ("--rounds", 30, "-p", "max_depth=12", "-p", "min_child_weight=0", "-p", "eta=0.01")
        result = pool.copse(*TRAIN, *large, "-p", "num_parallel_tree=4", "--json", status=1)
        assert "cannot keep the model" in result.stderr and "No space left" in result.stderr
        assert "done" not in [event["event"] for event in result.events]
        assert xgb.Booster(model_file="m.checkpoint.ubj").num_boosted_rounds() == 30
        said = pool.copse(*TRAIN, "--init", "m.checkpoint.ubj", status=1).stderr
        assert "cannot keep an uploaded file" in said
        with stopped(pool, signal.SIGKILL):
            assert pool.scheduler.returncode == -signal.SIGKILL
        pool.copse(*TRAIN)
        assert [job["state"] for job in pool.status()["jobs"]] == ["failed", "failed", "done"]


def test_a_full_state_disk_refuses_jobs_until_there_is_room(new_cluster, tmp_path) -> None:
    with mounted(tmp_path / "state", size="2m") as state:
        pool = new_cluster.start_scheduler("--state", "state")
        pool.copse(*TRAIN, "--workers", 1, "--detach")
        ballast = fill(state)
        follower = pool.start("wait", 1)
        said = pool.copse(*TRAIN, "--missing", "?" * 100_000, "--detach", status=1).stderr
        assert "cannot write to its --state folder" in said and "disk is full" in said
        assert "job 1 goes on unseen" in finish(follower, status=1).stderr
        ballast.unlink()
        eventually(lambda: "can be written again" in pool.log("scheduler"))
        pool.add_workers("a").copse("wait", 1, "--model", "m.ubj")
        assert [job["state"] for job in pool.status()["jobs"]] == ["done", "failed"]


@pytest.fixture
def cramped(new_cluster: Cluster) -> Cluster:
    """A scheduler with 64 descriptors, and one worker."""
    new_cluster.prefix = ["prlimit", "--nofile=64"]
    new_cluster.start_scheduler("--state", "state").prefix = ()
    new_cluster.start_worker("a")
    eventually(lambda: "joining" in new_cluster.log("a"))
    return new_cluster


def test_more_clients_than_descriptors_fail_only_the_latecomers(cramped: Cluster) -> None:
    cramped.copse(*TRAIN, "--workers", 2, "--detach")
    clients = [cramped.start("wait", 1) for _ in range(70)]
    eventually(lambda: sum(client.poll() is None for client in clients) <= 23)
    next(client for client in clients if client.poll() is None).terminate()
    cramped.start_worker("b")
    results = [finish(client, status=None) for client in clients]
    assert {result.status for result in results} == {0, 75, -signal.SIGTERM}
    assert all("ulimit -n" in result.stderr for result in results if result.status == 75)


def test_idle_connections_that_take_every_descriptor_cost_no_job(cramped: Cluster) -> None:
    host, port = cramped.address.split(":")
    job = cramped.start(*TRAIN, "--workers", 3)
    while "waiting for 3" not in job.stderr.readline():
        assert job.poll() is None
    with contextlib.ExitStack() as idle:
        for _ in range(70):
            idle.enter_context(socket.create_connection((host, int(port))))
        eventually(lambda: len(os.listdir(f"/proc/{cramped.scheduler.pid}/fd")) == 64)
        job.terminate()
        assert "job 1 was cancelled" in finish(job, status=1).stderr
    cramped.copse(*TRAIN)
