"""The task calls of copse.h, and what they say of bad input."""

import os
import signal
from pathlib import Path

import psutil
import pytest
from cluster import BUILD, eventually
from task_client import CopseError


@pytest.fixture
def client(cluster, connect):
    cluster.add_workers("a", "b")
    return connect()


def raises(pattern):
    return pytest.raises(CopseError, match=pattern)


def bulk(size):
    return (bytes(range(251)) * (size // 251 + 1))[:size].decode("latin-1")


def test_results_flow_through_a_graph_in_the_order_of_its_inputs(client):
    letters = client.map("join", list("abcdef"))
    left, right = (
        client.submit("join", "<", letters[2::-1]),
        client.submit("join", ">", letters[3:]),
    )
    barrier = client.call("barrier", futures=letters)[0]
    whole = client.submit("join", "!", [left, barrier, right, left])
    client.release(*letters, left, right)
    assert client.gather(whole, barrier) == ["cba<def>cba<!", ""]


@pytest.mark.parametrize("size", [0, 1024, 1025, 65536, 65537, 2**20, 3 * 2**20 + 7])
def test_results_and_scattered_values_of_any_size_arrive_whole(client, size):
    made = client.submit("bulk", f"{size} made", worker="a")
    scattered = client.call("scatter", argument="s" * size)[0]
    moved = client.submit("join", "", [made, scattered], worker="b")
    assert client.gather(made, scattered, moved) == [
        bulk(size),
        "s" * size,
        bulk(size) + "s" * size,
    ]


def test_waiting_for_any_for_all_and_in_order_of_ending(client):
    slow, quick = client.submit("meet", "2 gate"), client.submit("join", "quick")
    assert client.call("wait_any", futures=[slow, quick]) == [1]
    assert client.call("next_finished") == [quick]
    with raises(r"timeout: timed out: task 2 is running on [ab]"):
        client.call("wait_all", futures=[quick, slow], wait_ms=50)
    with raises("timeout: timed out: task 2 has not ended"):
        client.call("next_finished", wait_ms=0)
    opener = client.submit("meet", "2 gate")
    assert {client.call("next_finished")[0] for _ in range(2)} == {slow, opener}
    assert client.call("next_finished") == [0]
    assert client.call("wait_all", futures=[quick, slow], wait_ms=0) == []


def test_a_crash_fails_its_task_and_its_dependents_and_nothing_else(client, cluster):
    arguments = [str(i) for i in range(3000)]
    arguments[2000] = "now"
    futures = client.map("crash", arguments)
    crashed = futures.pop(2000)
    grandchild = client.submit("join", "", [client.submit("join", "", [crashed])])
    with raises(r"crashed: task 2002 \(crash\) failed on [ab]: its process was killed by SIGSEGV"):
        client.result(crashed)
    with raises(r"crashed: task 3003 could not finish because task 2002 \(crash\) failed"):
        client.call("wait_all", futures=[grandchild])
    assert client.gather(*futures) == [text for text in arguments if text != "now"]
    assert len(cluster.status()["workers"]) == 2


def test_retries_follow_crashes_and_errors_until_they_run_out(client):
    assert client.result(client.submit("flaky", "enough", retries=2)) == ""
    with raises(r"failed: task 3 \(flaky\) failed on [ab]: try 2 went wrong"):
        client.result(client.submit("flaky", "too-few", retries=1))


def test_a_task_is_killed_at_its_time_limit(client):
    with raises("timeout: .* ran past its time limit of 0.20 s"):
        client.result(client.submit("meet", "9 tries", timeout_ms=200, retries=1))
    assert Path("tries").read_text() == "xx"


@pytest.mark.parametrize("call", ["cancel", "release"])
def test_giving_up_on_a_running_task_frees_its_thread(client, call):
    stuck = client.submit("meet", "2 never", worker="a")
    queued = client.submit("where", worker="a")
    eventually(Path("never").exists)
    client.call(call, futures=[stuck])
    assert client.result(queued) == "a"


def test_cancelling_reaches_dependents_but_not_finished_tasks(client):
    finished, stuck = client.submit("join", "kept"), client.submit("meet", "2 never")
    dependent = client.submit("join", "", [stuck])
    client.result(finished)
    client.call("cancel", futures=[finished, stuck])
    with raises("cancelled: task 4 could not finish because task 3 was cancelled"):
        client.result(dependent)
    assert client.result(client.submit("join", "", [finished])) == "kept"


def test_gang_members_run_together_and_know_each_other(client, cluster):
    members = client.gang("member", 3)
    with raises("needs room for 3 tasks at once, each with 1 thread, which the workers do not"):
        client.gather(*members, wait_ms=200)
    assert not Path("members").exists()
    cluster.add_workers("c", flags=["--listen", "127.0.0.3"])
    answers = [answer.split() for answer in client.gather(*members)]
    assert [answer[0] for answer in answers] == ["0/3", "1/3", "2/3"]
    assert answers[0][1:] == answers[1][1:] == answers[2][1:]
    assert sorted(answers[0][1:]) == ["127.0.0.1", "127.0.0.1", "127.0.0.3"]


def test_a_gang_fails_as_one(client):
    first, _ = client.gang("member", 2, "fail")
    with raises(r"task 2 could not finish because task 3 \(member\) failed .* rank 1 gives up"):
        client.result(first)
    assert len(client.gather(*client.gang("member", 2))) == 2


def test_unknown_functions_and_broken_objects_are_named(client):
    with raises(r'invalid: task 2 \(jion\) failed .* has no function "jion"'):
        client.result(client.submit("jion", retries=5))
    Path("text.so").write_text("This is not a shared object, though it is long enough." * 9)
    broken = client.call("plugin", path="text.so")[0]
    with raises("invalid: .* its plug-in does not load: invalid ELF header"):
        client.result(client.submit("join", plugin=broken))
    with raises("failed: cannot read absent.so: No such file"):
        client.call("plugin", path="absent.so")
    with raises('names no plug-in to find "join" in'):
        client.result(client.submit("join", plugin=0))
    other = client.call("plugin", path=str(BUILD / "bench/add_plugin.so"))[0]
    assert client.result(client.submit("add", plugin=other)) == "\0" * 8
    assert client.result(client.submit("join", "still fine")) == "still fine"


def test_released_and_foreign_futures_are_refused(client, connect):
    released, stranger = client.submit("join"), connect()
    client.release(released)
    for call in ["gather", "wait_all", "wait_any", "cancel", "release", "barrier"]:
        with raises("invalid: .*the future of task 2 has been released"):
            client.call(call, futures=[released])
    with raises("invalid: input 0: 0x[0-9a-f]+ is not a future of this connection"):
        client.submit("join", "", [stranger.submit("join")])
    with raises("invalid: the task's plug-in was not loaded on this connection"):
        client.submit("join", plugin=stranger.plugin)


def test_limits_are_stated_when_passed(client):
    limit = 256 * 1024
    assert len(client.result(client.submit("join", "x" * limit))) == limit
    with raises("invalid: an argument of 262,145 bytes is past the limit of 256 KiB: scatter it"):
        client.map("count", ["ran", "x" * (limit + 1)])
    one = client.submit("join", "1")
    assert client.result(client.submit("join", "", [one] * 65536)) == "1" * 65536
    with raises("invalid: a task may have at most 65,536 inputs"):
        client.submit("join", "", [one] * 65537)
    with raises('invalid: resources "licence=none"'):
        client.submit("join", resources="licence=none")
    with raises("invalid: a gang has from 1 to 1024 members"):
        client.gang("member", 0)
    assert not Path("ran").exists()


def test_a_flooding_client_is_slowed_and_the_scheduler_stays_small(cluster, connect):
    client = connect()
    argument = "x" * 200_000
    client.send("map", plugin=client.plugin, function="where", arguments=[argument] * 600)
    window = 64 * 2**20 // len(argument) + 1
    eventually(lambda: cluster.status()["tasks"]["ready"] >= window)
    assert cluster.status()["tasks"]["ready"] == window
    cluster.add_workers("a")
    assert client.gather(*client.receive()) == ["a"] * 600


def test_a_vanished_clients_tasks_and_results_go_with_it(client, cluster, scratch):
    client.call("wait_all", futures=[client.submit("bulk", "500000 made")])
    client.map("meet", ["9 never"] * 5)
    eventually(Path("never").exists)
    assert list(scratch.rglob("result-*"))
    client.process.kill()
    client.process.wait()
    workers = [psutil.Process(worker.pid) for worker in cluster.workers.values()]
    eventually(lambda: not any(worker.children() for worker in workers))
    eventually(lambda: not list(scratch.rglob("client-*")))
    tasks = cluster.status()["tasks"]
    assert tasks["running"] == tasks["ready"] == 0


def test_losing_the_scheduler_ends_the_wait(client, cluster):
    stuck = client.submit("meet", "2 never")
    eventually(Path("never").exists)
    os.kill(cluster.scheduler.pid, signal.SIGTERM)
    with raises("unavailable: lost the scheduler at 127.0.0.1"):
        client.result(stuck)
