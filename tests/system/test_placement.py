"""Where and when tasks run, and what happens to their results."""

import os
import signal
from pathlib import Path

import pytest
from cluster import eventually
from task_client import CopseError, TaskClient


def test_an_impossible_request_waits_with_a_reason_until_a_worker_can_meet_it(cluster, connect):
    client = connect()
    needy = client.submit("where", threads=2, memory_bytes=2**30, resources="licence=2")
    dependent = client.submit("join", "", [needy])
    with pytest.raises(CopseError, match="but there are no workers"):
        client.result(dependent, wait_ms=50)
    cluster.add_workers("small")
    need = "needs 2 threads, 1.0 GiB of memory, licence=2, which the workers do not have"
    with pytest.raises(CopseError, match=rf"task 3 waits for task 2 \(where\), which {need}"):
        client.result(dependent, wait_ms=50)
    assert f"1 cannot start: where {need}" in cluster.copse("status").stdout
    assert client.result(client.submit("where")) == "small"
    cluster.add_workers("large", threads=2, flags=["--resources", "licence=2,ssd"])
    assert client.result(dependent) == "large"


def test_resources_limit_how_many_run_at_once(cluster, connect):
    cluster.add_workers("a", threads=4, flags=["--resources", "licence", "--gpus", "3,5,7"])
    client = connect()
    first, second = client.map("meet", ["2 gate"] * 2, resources="licence")
    eventually(Path("gate").exists)
    with pytest.raises(CopseError, match="task 3 is queued for 1 thread, licence"):
        client.result(second, wait_ms=200)
    one, two = client.submit("gpus", gpus=1), client.submit("gpus", gpus=2)
    assert sorted(",".join(client.gather(one, two)).split(",")) == ["3", "5", "7"]
    client.submit("meet", "2 gate")
    assert client.gather(first, second) == ["", ""]


def test_higher_priority_goes_first_and_then_the_older(cluster, connect):
    client = connect()
    priorities = [0, 5, -3, 5, 9, 0]
    futures = [client.submit("count", "order", priority=priority) for priority in priorities]
    cluster.add_workers("a")
    assert client.gather(*futures) == ["4", "2", "6", "3", "1", "5"]


def test_tasks_go_to_their_data_which_is_freed_with_its_last_user(cluster, connect, scratch):
    cluster.add_workers("a", "b", "c")
    client = connect()
    homes = list("bcabbc")
    data = [client.submit("bulk", "2000000 made", worker=home) for home in homes]
    client.call("wait_all", futures=data)
    assert [client.result(client.submit("check_bulk", "", [part])) for part in data] == homes
    last = client.submit("check_bulk", "", data)
    client.release(*data)
    assert client.result(last) == "b"
    eventually(lambda: not list(scratch.rglob("result-*")))


def test_results_spill_past_the_memory_limit(cluster, connect, scratch):
    cluster.add_workers("a", flags=["--memory", "2M"])
    client = connect()
    parts = client.map("bulk", ["50000 made"] * 100)
    assert client.result(client.submit("check_bulk", "", parts)) == "a"
    assert 85 <= len(list(scratch.rglob("result-*"))) < 100
    client.release(*parts)
    eventually(lambda: not list(scratch.rglob("result-*")))


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_lost_results_are_recomputed_from_released_ancestors(new_cluster, fault, request):
    cluster = new_cluster.start_scheduler("--worker-timeout", "3s").add_workers("doomed")
    client = TaskClient(cluster)
    request.addfinalizer(client.close)
    value = client.call("scatter", argument="!")[0]
    source = client.submit("bulk", "100000 made")
    derived = client.submit("join", "", [source, value])
    client.release(source, value)
    client.call("wait_all", futures=[derived])
    running = client.submit("meet", "2 started")
    eventually(Path("started").exists)
    os.kill(cluster.workers["doomed"].pid, fault)
    cluster.add_workers("heir")
    assert client.result(derived)[-2:] == chr(99999 % 251) + "!"
    assert client.result(running) == ""
    assert Path("made").read_text() == "xx"
    assert [worker["name"] for worker in cluster.status()["workers"]] == ["heir"]
    cluster.workers["doomed"].kill()
    cluster.workers["doomed"].wait()
    cluster.add_workers("sweeper")


def test_producers_do_not_outrun_a_slow_consumer(cluster, connect):
    client = connect()
    parts = client.map("bulk", ["100000 made"] * 80)
    consumers = [client.submit("consume", "", [part], worker="a") for part in parts]
    client.release(*parts)
    cluster.add_workers("a", "b")
    assert max(map(int, client.gather(*consumers))) <= 12


def test_long_tasks_sent_ahead_as_brief_ones_are_taken_back_for_idle_workers(cluster, connect):
    cluster.add_workers("a")
    client = connect()
    client.gather(*client.map("meet", [""] * 500))
    # These can only end by running at once, but are all sent to the one worker.
    meeting = client.map("meet", ["3 meeting"] * 3)
    eventually(Path("meeting").exists)
    cluster.add_workers("b", "c")
    assert client.gather(*meeting) == [""] * 3


def test_a_second_client_and_a_gang_get_their_turn_amid_a_long_queue(cluster, connect):
    cluster.add_workers("a", "b")
    hog, guest = connect(), connect()
    queue = hog.map("nap", ["20"] * 5000)
    hog.result(queue[0])
    assert len(guest.gather(*guest.map("nap", ["1"] * 20))) == 20
    assert len(guest.gather(*guest.gang("member", 2))) == 2
    Path("members").unlink()
    assert len(hog.gather(*hog.gang("member", 2))) == 2
    assert cluster.status()["tasks"]["ready"] > 2500


def test_a_stream_of_gangs_does_not_starve_another_client(cluster, connect):
    cluster.add_workers("a", "b")
    hog, guest = connect(), connect()
    for _ in range(400):
        hog.gang("nap", 2, "100")
    assert len(guest.gather(*guest.map("where", [""] * 5))) == 5
    assert cluster.status()["tasks"]["ready"] > 400


def test_draining_lets_tasks_finish_but_sigterm_moves_them(cluster, connect):
    cluster.add_workers("drained", "ended")
    client = connect()
    tasks = client.map("meet", ["4 gate"] * 2)
    eventually(lambda: Path("gate").exists() and len(Path("gate").read_text()) == 2)
    assert "still finishing" in cluster.copse("drain", "drained", "--wait", 0, status=75).stderr
    assert "drained (draining)" in cluster.copse("status").stdout
    cluster.workers["ended"].terminate()
    assert cluster.workers["ended"].wait(timeout=20) == 0
    cluster.add_workers("heir", threads=2)
    client.gather(client.submit("meet", "4 gate"), *tasks)
    assert cluster.workers["drained"].wait(timeout=20) == 0
    assert Path("gate").read_text() == "xxxx"
    assert "did you mean heir?" in cluster.copse("drain", "hier", status=1).stderr
    assert "has handed over" in cluster.copse("drain", "heir").stdout
