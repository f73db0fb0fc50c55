"""A job's life on hand-started daemons: waiting, detaching, cancelling, and faults."""

import os
import pty
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
import xgboost as xgb
from cluster import BUILD, copse, eventually, finish, start

TRAIN = ["train", "data", "--label", "label", "--model", "m.ubj"]
ENDLESS = [*TRAIN, "--rounds", 1000000, "-p", "eta=0.0001"]


@pytest.fixture(autouse=True)
def data(sandbox):
    copse("generate", "data", "--rows", 6000, "--features", 6, "--partitions", 6)


def await_round(process):
    while '"event":"round"' not in (line := process.stdout.readline()):
        assert line, process.stderr.read()


def test_a_detached_job_is_listed_logged_and_collected(cluster):
    assert cluster.copse(*TRAIN, "--rounds", 3, "--workers", 2, "--detach").stdout == "1\n"
    cluster.add_workers("a")
    eventually(lambda: "waiting for 2 workers; 1 has joined" in cluster.copse("jobs").stdout)
    cluster.add_workers("b")
    summary = cluster.copse("wait", 1, "--model", "later.ubj").stdout
    assert "6,000 rows, 6 features, 3 rounds" in summary
    assert [line.split()[:3] for line in summary.splitlines()[-2:]] == [
        ["a", "1", "3,000"],
        ["b", "1", "3,000"],
    ]
    assert xgb.Booster(model_file="later.ubj").num_boosted_rounds() == 3
    assert not Path("m.ubj").exists()
    events = cluster.copse("logs", 1, "--json").events
    assert [event["round"] for event in events if event["event"] == "round"] == [0, 1, 2]
    assert all(worker["peak_memory_bytes"] > 1e6 for worker in events[-1]["workers"])
    assert cluster.copse("logs", 1).stdout.count("train-logloss") == 4
    assert [(job["job"], job["state"]) for job in cluster.copse("jobs", "--json").events] == [
        (1, "done")
    ]
    assert "ends in .ubj" in cluster.copse("wait", 1, "--model", "m.json", status=2).stderr
    assert "there is no job 7" in cluster.copse("wait", 7, status=1).stderr
    assert "had ended already" in cluster.copse("cancel", 1).stdout


def test_too_few_workers_is_worth_trying_again(cluster):
    result = cluster.add_workers("a").copse(*TRAIN, "--workers", 3, "--wait", "1s", status=75)
    assert "for 3 workers; 1 has joined" in result.stderr


def test_two_jobs_that_need_the_same_workers_both_finish(cluster):
    cluster.add_workers("a", "b", "c")
    jobs = [cluster.start(*TRAIN[:-1], f"{i}.ubj", "--workers", 2, "--rounds", 30) for i in "12"]
    for job in jobs:
        finish(job)
    assert Path("1.ubj").read_bytes() == Path("2.ubj").read_bytes()


def test_workers_on_one_machine_share_its_threads(cluster):
    cluster.add_workers("a", "b", threads=None).add_workers("told", threads=3)
    offered = cluster.status()["workers"]
    share = max(next(worker["threads"] for worker in offered if worker["name"] == "a") // 2, 1)
    workers = cluster.copse(*TRAIN, "--rounds", 1, "--json").done["workers"]
    assert {w["name"]: w["threads"] for w in workers} == {"a": share, "b": share, "told": 3}


@pytest.mark.parametrize("way", ["cancel", "SIGINT", "SIGTERM", "timeout"])
def test_a_stopped_job_leaves_nothing_and_spares_the_earlier_model(cluster, scratch, way):
    Path("m.ubj").write_text("earlier")
    limit = ["--timeout", "2s"] if way == "timeout" else []
    job = cluster.add_workers("a", "b").start(*ENDLESS, "--json", *limit)
    if way != "timeout":
        await_round(job)
    if way == "cancel":
        assert "is cancelled" in cluster.copse("cancel", 1).stdout
    elif way != "timeout":
        job.send_signal(signal.Signals[way])
    assert ("--timeout" if limit else "job 1 was cancelled") in finish(job, status=1).stderr
    assert Path("m.ubj").read_text() == "earlier"
    workers = [psutil.Process(worker.pid) for worker in cluster.workers.values()]
    eventually(lambda: not any(w.children() for w in workers) and not list(scratch.glob("*/job-*")))


def test_with_one_attempt_a_dead_worker_fails_the_job_by_name(cluster):
    job = cluster.add_workers("a", "b").start(*ENDLESS, "--json", "--attempts", 1)
    await_round(job)
    cluster.workers["b"].kill()
    assert "worker b" in finish(job, status=1, seconds=30).stderr
    cluster.add_workers("c").copse(*TRAIN, "--rounds", 2)


def test_a_dead_scheduler_ends_the_wait_and_the_ranks(cluster):
    job = cluster.add_workers("a").start(*ENDLESS, "--json")
    await_round(job)
    cluster.scheduler.kill()
    assert "lost the scheduler" in finish(job, status=75, seconds=30).stderr
    eventually(lambda: not psutil.Process(cluster.workers["a"].pid).children())
    cluster.start_scheduler()


def test_a_private_cluster_that_loses_its_last_worker_names_it():
    job = start(BUILD / "bin/copse", *ENDLESS, "--json")
    await_round(job)
    (worker,) = (c for c in psutil.Process(job.pid).children() if c.name() == "copse-worker")
    worker.kill()
    assert "copse: worker local-1 was lost" in finish(job, status=75, seconds=20).stderr


def test_a_job_behind_another_says_why_it_waits(cluster):
    first = cluster.add_workers("a").start(*ENDLESS, "--json")
    await_round(first)
    cluster.copse(*TRAIN, "--rounds", 1, "--detach")
    eventually(lambda: "queued: waiting for job 1," in cluster.copse("jobs").stdout)
    first.terminate()
    finish(first, status=1)
    cluster.copse("wait", 2)


def test_a_private_cluster_does_not_outlive_a_killed_command(scratch):
    job = start(BUILD / "bin/copse", *ENDLESS, "--json", "--local", 2)
    await_round(job)
    family = psutil.Process(job.pid).children(recursive=True)
    job.kill()
    finish(job, status=-signal.SIGKILL)
    assert len(family) == 5
    eventually(lambda: not list(scratch.glob("*/copse-scratch-*")))
    copse("run", "--", "true")


def test_an_unwritable_model_is_found_before_anything_starts():
    for path in ["absent/m.ubj", "folder.ubj"]:
        Path("folder.ubj").mkdir(exist_ok=True)
        result = copse(*TRAIN[:-1], path, status=1)
        assert result.stderr.startswith(f"copse: --model: cannot write {path}")


def test_a_terminal_gets_a_bar_with_the_time_left():
    ours, theirs = pty.openpty()
    command = [BUILD / "bin/copse", *map(str, ENDLESS)]
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as job:
        shown = b""
        while b" left" not in shown:
            shown += os.read(ours, 4096)
        job.terminate()
    assert b"\rtrain    [" in shown
    assert b"/1,000,000 rounds" in shown
