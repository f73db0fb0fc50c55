"""`copse top` in tmux. test_dashboard.py takes it through a job that loses a worker."""

import json
import re
import signal

import psutil
import pytest
from cluster import Cluster, copse, eventually, finish
from training import Trainer, table
from viewers import Api, Terminal, start_endless_job


def names(top: Terminal) -> list[str]:
    return re.findall(r"^[ >](w\d+) ", top.screen(), re.M)


def assert_restored(top: Terminal, status: int = 0) -> None:
    top.await_text("earlier output", f"restored, status {status}")
    modes = [top.fact(name) for name in ("alternate_on", "cursor_flag", "keypad_cursor_flag")]
    assert modes == ["0", "1", "0"]


def test_workers_are_sorted_filtered_and_drained(cluster: Cluster, open_top) -> None:
    for name, memory in (("w10", "100M"), ("w2", "10G"), ("w1", "1G")):
        cluster.start_worker(name, "--memory", memory)
    top = open_top()
    eventually(lambda: names(top) == ["w1", "w2", "w10"])
    top.press("BTab", "s", "s")
    eventually(lambda: names(top) == ["w10", "w1", "w2"])
    top.press("r")
    eventually(lambda: names(top) == ["w2", "w1", "w10"])
    top.press("/", "W1x", "BSpace", "Enter", "Down")
    top.await_text('2 workers with "W1"', ">w10")
    assert names(top) == ["w1", "w10"]

    top.press("d")
    top.await_text("Drain worker w10? y/n")
    top.press("n", "Up", "d")
    top.await_text("Drain worker w1? y/n")
    top.press("y")
    assert cluster.workers["w1"].wait(timeout=30) == 0
    top.press("Escape")
    eventually(lambda: names(top) == ["w2", "w10"])
    top.press("?")
    top.await_text("drain the selected worker, after asking")
    top.press("Space", "q")
    assert_restored(top)


def test_jobs_open_and_fit_any_window_without_colour(cluster: Cluster, trainer: Trainer, open_top):
    cluster.add_workers("w1")
    flags = ("--model", "m.ubj", "--rounds", 9, "-p", "eval_metric=auc,error")
    cluster.copse("load", trainer.split("data", table()), "--label", "y", "--name", "sales")
    cluster.copse("train", "@sales", *flags)
    cluster.copse("train", "data", "--label", "absent", *flags, status=1)
    top = open_top(NO_COLOR="1", LC_ALL="C")
    assert re.search(r"sales +ready +3\.0k", top.await_text('has no column "absent"'))
    top.press("c")
    top.await_text("That job has ended already")
    top.press("j", "Enter")
    top.await_text("Job 2: train, done", "Gain: a ", "train-error 0.", "***", "round 8")
    top.press("m")
    assert top.await_text("train-auc 0.").isascii()
    assert not re.search(r"\x1b\[[\d;]*[34][0-8]m", top.screen("-e"))
    top.press("Left")
    for size, shown in (((150, 45), "ADDRESS"), ((20, 5), "needs 40"), ((44, 11), "MEMORY")):
        top.resize(*size)
        top.await_text(shown)
    top.resize(80, 24)
    top.await_text("NET IN/OUT", "GPUS", "ROWS", "c cancel", without="ADDRESS")


def test_escape_sequences_are_shown_and_not_obeyed(cluster: Cluster, open_top) -> None:
    trick = "\x1b]2;taken\x07\x9b2J\u202e"
    cluster.start_worker("w", "--name", f"日本{trick}")
    cluster.copse("train", f"/{trick}", "--label", "y", "--model", "m.ubj", status=1)
    top = open_top(size=(200, 30))
    shown = r"\x1b]2;taken\x07\xc2\x9b2J\xe2\x80\xae"
    top.await_text(f"日本{shown}", f"/{shown}")
    top.press("l")
    top.await_text("failed: ", shown)
    assert top.fact("pane_title") != "taken"


def test_it_outlives_the_scheduler(cluster: Cluster, trainer: Trainer, open_top) -> None:
    cluster.add_workers("w1")
    job = start_endless_job(cluster, trainer.split("data", table()))
    top = open_top()
    top.await_text("train-logloss")
    top.press("c")
    top.await_text(f"Cancel job {job}?")
    cluster.scheduler.kill()
    cluster.scheduler.wait()
    top.await_text("No answer from")

    cluster.start_scheduler()
    assert start_endless_job(cluster, "data", "--workers", 2) == job
    top.await_text("waiting for 2 workers; 1 has joined", without="train-logloss")
    top.press("y")
    top.await_text("Nothing was done")
    assert Api(cluster)(f"jobs/{job}")["state"] == "waiting"

    cluster.scheduler.send_signal(signal.SIGSTOP)
    top.await_text("No answer from")
    top.press("q")
    assert_restored(top)
    cluster.scheduler.send_signal(signal.SIGCONT)


@pytest.mark.parametrize(
    "number, status", [(signal.SIGINT, 0), (signal.SIGTERM, 0), (signal.SIGABRT, 134)]
)
def test_a_signal_restores_the_terminal(
    cluster: Cluster, open_top, number: int, status: int
) -> None:
    top = open_top()
    top.await_text("No workers")
    (process,) = psutil.Process(int(top.fact("pane_pid"))).children()
    process.send_signal(number)
    assert_restored(top, status)


def test_where_it_cannot_draw_it_says_so(cluster: Cluster, open_top) -> None:
    assert "needs a terminal" in copse("top", status=2).stderr
    for kind in ("dumb", "unheard-of"):
        open_top(TERM=kind).await_text(f'of the type "{kind}"', "restored, status 2")
    lines = cluster.start("top", "--json", "--interval", "100ms")
    first, second = (json.loads(lines.stdout.readline()) for _ in range(2))
    assert second["seconds"] > first["seconds"]
    lines.terminate()
    finish(lines)
