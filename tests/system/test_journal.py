"""A scheduler with --state, killed and restarted."""

import contextlib
import os
import shutil
import signal
import socket
import sqlite3
import threading
from pathlib import Path

import pytest
import xgboost as xgb
from cluster import BUILD, ROOT, copse, eventually, finish, saved_models, start
from task_client import CopseError, TaskClient
from viewers import Api

TRAIN = ["train", "data", "--label", "label", "--model", "m.ubj", "--rounds", 5]


@pytest.fixture
def cluster(new_cluster):
    copse("generate", "data", "--rows", 3000, "--features", 5, "--partitions", 4)
    return new_cluster.start_scheduler("--state", "state")


def restart(cluster, *flags, how=signal.SIGKILL):
    cluster.scheduler.send_signal(how)
    cluster.scheduler.wait()
    return cluster.start_scheduler("--state", "state", *flags)


def states(cluster):
    return [(job["job"], job["state"]) for job in cluster.copse("jobs", "--json").events]


def refusal(*flags):
    scheduler = start(BUILD / "bin/copse-scheduler", "--listen", "127.0.0.1:0", *flags)
    return finish(scheduler, status=1).stderr


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_acknowledged_jobs_survive_with_their_uploads_events_and_models(cluster, how):
    cluster.add_workers("a").copse(*TRAIN)
    events = cluster.copse("logs", 1, "--json").events
    for _ in range(2):
        cluster.copse(*TRAIN, "--init", "m.ubj", "--workers", 2, "--detach")
    cluster.copse("cancel", 3)
    Path("m.ubj").rename("first.ubj")
    restart(cluster, how=how)
    assert states(cluster) == [(1, "done"), (2, "waiting"), (3, "cancelled")]
    assert cluster.copse("logs", 1, "--json").events == events
    cluster.copse("wait", 1, "--model", "again.ubj")
    assert Path("again.ubj").read_bytes() == Path("first.ubj").read_bytes()
    cluster.add_workers("b").copse("wait", 2, "--model", "m.ubj")
    assert xgb.Booster(model_file="m.ubj").num_boosted_rounds() == 10
    assert cluster.copse(*TRAIN, "--json").done["job"] == 4
    eventually(lambda: len(saved_models()) == 3)


def test_workers_and_a_waiting_client_come_back_by_themselves(cluster):
    cluster.add_workers("a", "b").copse(*TRAIN, "--rounds", 400)
    undisturbed = Path("m.ubj").read_bytes()
    job = cluster.start(*TRAIN, "--rounds", 400, "--json")
    while '"round":20,' not in job.stdout.readline():
        assert job.poll() is None
    cluster.workers["a"].send_signal(signal.SIGSTOP)
    restart(cluster).workers["a"].send_signal(signal.SIGCONT)
    result = finish(job)
    assert "lost the scheduler" in result.stderr
    assert "the scheduler was restarted" in result.stderr
    assert len(xgb.Booster(model_file="m.ubj").get_dump()) == 400
    assert (
        xgb.Booster(model_file="m.ubj").get_dump()
        == xgb.Booster(model_file=bytearray(undisturbed)).get_dump()
    )


def test_a_client_gives_up_on_a_scheduler_that_stays_away_or_has_forgotten(cluster):
    restart(cluster, "--restart-wait", "1s").copse(*TRAIN, "--detach")
    waiter = cluster.start("wait", 1)
    assert "waiting for 1 worker" in waiter.stderr.readline()
    cluster.scheduler.kill()
    assert "it did not come back" in finish(waiter, status=75).stderr
    waiter = restart(cluster).start("wait", 1)
    waiter.stderr.readline()
    cluster.scheduler.kill()
    cluster.scheduler.wait()
    cluster.start_scheduler()
    assert "does not have its jobs" in finish(waiter, status=75).stderr


def test_a_failure_that_quotes_a_name_in_another_encoding_is_kept(cluster):
    Path(os.fsdecode(b"data/caf\xe9.csv")).write_text("label\n1\n")
    cluster.add_workers("a").copse(*TRAIN, status=1)
    assert states(restart(cluster)) == [(1, "failed")]
    assert "is not UTF-8" in cluster.copse("show", 1, "--json").stdout


def test_futures_end_with_the_connection(cluster):
    with contextlib.closing(TaskClient(cluster)) as client:
        future = client.submit("where")
        restart(cluster).add_workers("a")
        with pytest.raises(CopseError, match="unavailable: lost the scheduler"):
            client.result(future)
    assert cluster.status()["tasks"]["done"] == 0


def test_a_job_key_attaches_unless_the_job_failed_or_differs(cluster):
    keyed = [*TRAIN, "--job-key", "nightly", "--detach"]
    assert (
        cluster.copse(*keyed).stdout
        == restart(cluster).copse(*keyed, "--wait", "5m").stdout
        == "1\n"
    )
    assert "taken by job 1" in cluster.copse(*keyed, "-p", "eta=1", status=2).stderr
    cluster.copse("cancel", 1)
    assert cluster.add_workers("a").copse(*keyed[:-1], "--json").done["job"] == 2
    Path("m.ubj").unlink()
    assert cluster.copse(*keyed[:-1], "--json").done["job"] == 2
    assert Path("m.ubj").exists()


def relay(source, sink, is_muted):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            if not is_muted(data):
                sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def test_a_submission_whose_answer_is_lost_runs_once(cluster):
    host, port = cluster.address.split(":")
    submitted = threading.Event()
    with contextlib.ExitStack() as sockets:
        door = sockets.enter_context(socket.create_server(("127.0.0.1", 0)))
        door.settimeout(0.05)
        address = f"127.0.0.1:{door.getsockname()[1]}"

        def forward(loses_answer):
            with contextlib.suppress(TimeoutError):
                near = sockets.enter_context(door.accept()[0])
                far = sockets.enter_context(socket.create_connection((host, int(port))))
                out = (near, far, lambda data: len(data) > 2000 and submitted.set())
                back = (far, near, lambda _: loses_answer and submitted.is_set())
                for way in (out, back):
                    threading.Thread(target=relay, args=way, daemon=True).start()
                return near

        # Of all that the client sends, only the submission is this long.
        job = cluster.start(*TRAIN, "--missing", "?" * 2000, "--detach", "--scheduler", address)
        first = eventually(lambda: forward(loses_answer=True))
        eventually(lambda: states(cluster))
        assert job.poll() is None
        first.shutdown(socket.SHUT_RDWR)
        eventually(lambda: not forward(loses_answer=False) and job.poll() is not None)
        assert finish(job).stdout == "1\n"
    assert states(cluster) == [(1, "waiting")]


def test_signed_urls_are_sealed_in_the_journal(cluster):
    url = "http://127.0.0.1:1/data.csv?signature=SESAME"
    cluster.copse("train", url, "--label", "y", "--detach")
    stored = b"".join(path.read_bytes() for path in Path("state").glob("journal*"))
    assert b"data.csv" in stored
    assert b"SESAME" not in stored
    assert states(restart(cluster)) == [(1, "waiting")]
    assert "SESAME" not in cluster.log("scheduler") + cluster.copse("jobs").stdout
    (Path.home() / ".config/copse/key").unlink()
    assert "another cluster key" in restart(cluster).copse("wait", 1, status=1).stderr


def test_a_folder_in_use_damaged_or_from_a_later_release_is_refused_and_left_whole(cluster):
    cluster.add_workers("a").copse(*TRAIN)
    assert "in use by another scheduler" in refusal("--state", "state")
    cluster.scheduler.terminate()
    cluster.scheduler.wait()
    for copy in ("later", "garbled"):
        shutil.copytree("state", copy)
    with contextlib.closing(sqlite3.connect("later/journal.sqlite")) as journal:
        journal.execute("PRAGMA user_version = 3")
    assert "has format 3, from a later release" in refusal("--state", "later")
    Path("garbled/journal.sqlite").write_text("not a database" * 99)
    assert "garbled/journal.sqlite: file is not a database" in refusal("--state", "garbled")
    assert len(saved_models("[lg]*")) == 2


def test_a_journal_of_format_1_opens(new_cluster):
    Path("state/blobs").mkdir(parents=True)
    Path("state/blobs/blob-7").write_text("{L a model")
    copse("generate", "data", "--rows", 3000, "--features", 3)
    copse(*TRAIN[:5], "first-trial.ubj", "--rounds", 1)
    shutil.copy("first-trial.ubj", "state/blobs/blob-8")
    with contextlib.closing(sqlite3.connect("state/journal.sqlite")) as journal:
        journal.executescript((ROOT / "tests/stored/journal-1.sql").read_text())
    cluster = new_cluster.start_scheduler("--state", "state")
    assert states(cluster) == [(2, "done"), (3, "waiting"), (4, "done"), (5, "waiting")]
    (dataset,) = cluster.status()["datasets"]
    assert (dataset["name"], dataset["state"], dataset["rows"]) == ("sales", "evicted", 2366)
    assert Api(cluster)("jobs/2")["timeline"]["lanes"][0]["spans"][0]["work"] == "load"
    assert cluster.copse("wait", 4, "--model", "m.ubj", "--json").done["rows"] == 9
    assert Path("m.ubj").read_text() == "{L a model"
    assert cluster.add_workers("a").copse("wait", 5, "--json").done["rows"] == 100
    trials = cluster.copse("wait", 3, "--model", "best.ubj", "--json").done["trials"]
    assert [trial["state"] for trial in trials] == ["done"] * 2 and trials[0]["score"] == 0.25
    assert Path("best.ubj").read_bytes() == Path("first-trial.ubj").read_bytes()
    listed = states(cluster)
    assert states(restart(cluster)) == listed
    cluster.copse("wait", 4, "--model", "again.ubj")
    assert Path("again.ubj").read_text() == "{L a model"
    with contextlib.closing(sqlite3.connect("state/journal.sqlite")) as journal:
        assert journal.execute("PRAGMA user_version").fetchone() == (2,)
