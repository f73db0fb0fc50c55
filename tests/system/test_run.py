"""`copse run`."""

import os
import pty
import signal
import subprocess
from pathlib import Path

import psutil
from cluster import BUILD, copse, eventually, finish


def test_items_reach_the_program_whole_with_no_shell_between():
    items = ["plain", "two words", "$(touch hacked); *", "'quoted' \"too\"", "-n", "é {}"]
    Path("items").write_bytes(b"\xef\xbb\xbf" + "\r\n\r\n".join(items).encode())
    result = copse("run", "--each", "items", "--local", 2, "--", "printf", "<%s>\\n", "{}", "x{}{}")
    expected = [f"<{text}>" for item in items for text in (item, f"x{item}{item}")]
    assert sorted(result.stdout.splitlines()) == sorted(expected)
    assert not Path("hacked").exists()


def test_output_is_kept_for_each_task_and_failures_are_listed():
    Path("items").write_text("0\n3\n\nSEGV\n")
    script = "echo out $1; echo err $1 > /dev/stderr; [ $1 = SEGV ] && kill -SEGV $$; exit $1"
    result = copse(
        "run", "--each", "items", "--out", "logs", "--", "sh", "-c", script, "-", status=1
    )
    assert "line 2 (3) exited with status 3" in result.stderr
    assert "line 4 (SEGV) was killed by SIGSEGV" in result.stderr
    assert "2 of 3 tasks failed" in result.stderr
    assert Path("logs/2.out").read_text() == "out 3\n"
    assert Path("logs/4.err").read_text() == "err SEGV\n"
    assert result.stdout == ""


def test_json_retries_and_time_limits():
    script = "echo x >> tries; echo before; exec sleep 60"
    flags = ["--json", "--retries", 1, "--timeout", "500ms"]
    task, done = copse("run", *flags, "--", "sh", "-c", script, status=1).events
    assert (task["ok"], task["stdout"]) == (False, "before\n")
    assert task["message"] == "ran past its time limit"
    assert (done["tasks"], done["failed"]) == (1, 1)
    assert Path("tries").read_text() == "x\nx\n"


def test_large_output_is_exact():
    result = copse("run", "--", "seq", 500000)
    assert result.stdout == "".join(f"{i}\n" for i in range(1, 500001))


def test_what_cannot_run_says_why(cluster, monkeypatch):
    # With a folder in PATH that the user may not search, the system says "permission denied".
    monkeypatch.setenv("PATH", os.defpath)
    assert "no such file" in copse("run", "--", "no-such-program", status=1).stderr
    assert "cannot read absent" in copse("run", "--each", "absent", "--", "true", status=1).stderr
    assert "1 GPU" in copse("run", "--task-gpus", 1, "--", "true", status=2).stderr
    assert "no workers" in cluster.copse("run", "--wait", "1s", "--", "true", status=75).stderr


def test_a_terminal_is_shown_escape_sequences_as_text():
    ours, theirs = pty.openpty()
    command = [BUILD / "bin/copse", "run", "--", "printf", "\\033[2Jwiped\\n"]
    subprocess.run(command, stdout=theirs, check=True, timeout=60)
    assert os.read(ours, 100) == b"\\x1b[2Jwiped\r\n"


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def start_with_a_grandchild(cluster):
    client = cluster.start("run", "--", "sh", "-c", "sleep 100 & echo $! > p && mv p pid; wait")
    eventually(Path("pid").exists)
    return client, psutil.Process(int(Path("pid").read_text()))


def test_interrupting_ends_all_that_the_program_started(cluster):
    client, grandchild = start_with_a_grandchild(cluster.add_workers("a"))
    client.send_signal(signal.SIGINT)
    assert "cancelled" in finish(client, status=1).stderr
    eventually(lambda: not is_alive(grandchild))


def test_nothing_outlives_a_killed_worker_and_the_next_one_clears_its_scratch(cluster, scratch):
    client, grandchild = start_with_a_grandchild(cluster.add_workers("a"))
    (left,) = scratch.glob("*/client-*")
    cluster.workers["a"].kill()
    eventually(lambda: not is_alive(grandchild))
    client.terminate()
    finish(client, status=1)
    assert left.exists()
    cluster.add_workers("b")
    assert not left.parent.exists()
