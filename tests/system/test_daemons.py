"""Starting, stopping and reaching the daemons; keys, and the protocol's edges."""

import contextlib
import signal
import socket
import stat
from pathlib import Path

import msgpack
import pytest
import zmq
from cluster import BUILD, copse, eventually, finish, start

HELLO, REFUSE, WELCOME, PING = range(4)


def key_file() -> Path:
    return Path.home() / ".config/copse/key"


def write_other_key() -> str:
    Path("other.key").write_bytes(b"copse-key-1 " + zmq.curve_keypair()[1] + b"\n")
    return "other.key"


@pytest.fixture
def dial(cluster):
    """Connects a bare socket with the cluster's key, or only with its public half."""
    secret = key_file().read_bytes().split()[1]
    with zmq.Context() as context, context.socket(zmq.DEALER) as dealer:

        def connect(as_stranger=False):
            dealer.linger = 0
            dealer.curve_serverkey = public = zmq.curve_public(secret)
            own = zmq.curve_keypair() if as_stranger else (public, secret)
            dealer.curve_publickey, dealer.curve_secretkey = own
            monitor = dealer.get_monitor_socket(zmq.EVENT_HANDSHAKE_FAILED_AUTH)
            monitor.linger = 0
            dealer.connect(f"tcp://{cluster.address}")
            return dealer, monitor

        yield connect
        dealer.disable_monitor()
        context.destroy()


def refusal(dealer) -> str:
    while True:
        assert dealer.poll(20000)
        unpacker = msgpack.Unpacker()
        unpacker.feed(dealer.recv())
        for message in unpacker:
            if message[0] == REFUSE:
                return message[2]


@pytest.mark.parametrize("program", ["copse", "copse-scheduler", "copse-worker"])
def test_help_version_and_wrong_usage(program):
    path = BUILD / "bin" / program
    assert f"Usage: {program}" in finish(start(path, "--help")).stdout
    assert finish(start(path, "--version")).stdout.startswith(f"{program} 0.")
    assert "--nonsense" in finish(start(path, "--nonsense"), status=2).stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian", "did you mean train?"),
        ("train d --lable y", "did you mean --label?"),
        ("train d --label y", "--model is required"),
        ("train d --label --model m.ubj", "--label needs a value"),
        ("train d --label y --model m.ubj --rounds ten", "--rounds takes a whole number from 1"),
        ("train d --label y --model m.ubj --memory lots", "--memory takes a size such as"),
        ("train d --label y --detach", "--detach needs --scheduler"),
        ("train d --label y --model m.ubj --local 2 --scheduler :1", "shapes a private cluster"),
        ("train d --label y --model m.ubj --workers 3", "add --local 3"),
        ("status --scheduler a:b:c", "is not an address"),
        ("wait", "JOB is required"),
        ("cancel 1 2", 'unexpected operand "2"'),
    ],
)
def test_wrong_usage_names_the_flag(line, message):
    assert message in copse(*line.split(), status=2).stderr


def test_the_key_is_private_and_outlasts_the_scheduler(cluster):
    key = key_file().read_text()
    assert stat.S_IMODE(key_file().stat().st_mode) == 0o600
    cluster.add_workers("a").scheduler.terminate()
    assert cluster.scheduler.wait() == 0
    cluster.start_scheduler().await_workers("a")
    assert key_file().read_text() == key
    assert key.split()[1] not in cluster.log("scheduler") + cluster.log("a")


def test_no_scheduler_is_worth_trying_again(cluster):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        result = copse(
            "jobs", "--scheduler", address, "--connect-timeout=300ms", "--json", status=75
        )
        assert f"no scheduler answers at {address}" in result.events[0]["message"]
        worker = start(BUILD / "bin/copse-worker", "--scheduler", address, "--wait", "300ms")
        assert "no scheduler answered" in finish(worker, status=75).stderr


def test_a_tunnel_with_nothing_behind_it_is_no_wrong_key(cluster):
    cluster.scheduler.terminate()
    cluster.scheduler.wait()
    with socket.create_server(("127.0.0.1", int(cluster.address.split(":")[1]))) as tunnel:
        tunnel.settimeout(0.05)
        worker, client = cluster.start_worker("a"), cluster.start("status")

        def hang_up():
            with contextlib.suppress(TimeoutError):
                tunnel.accept()[0].close()
            assert worker.poll() is None and client.poll() is None
            return "accepts connections, and closes them" in cluster.log("a")

        eventually(hang_up)
    cluster.start_scheduler().await_workers("a")
    finish(client)


def test_a_wrong_key_is_named(cluster):
    assert "wrong key" in cluster.copse("status", "--key", write_other_key(), status=1).stderr
    assert cluster.start_worker("a", "--key", "other.key").wait(timeout=30) == 1
    assert "wrong key" in cluster.log("a")
    Path("notes").write_text("not a key")
    assert "notes is not a Copse key" in cluster.copse("status", "--key", "notes", status=1).stderr
    assert "no cluster key at absent" in cluster.copse("jobs", "--key", "absent", status=75).stderr


def test_knowing_the_public_half_of_the_key_is_not_enough(dial):
    _, monitor = dial(as_stranger=True)
    assert monitor.poll(20000)


def test_another_protocol_version_is_refused_by_name(dial):
    dealer, _ = dial()
    dealer.send(msgpack.packb([HELLO, 99]))
    assert "protocol version 2, not 99" in refusal(dealer)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (b"GET / HTTP/1.1", "not a Copse message"),
        (msgpack.packb([200, 1]), "unknown kind"),
        (msgpack.packb([PING]), "must have 1 fields"),
        (b"\x92\x03\xdd\xff\xff\xff\xff", 'bad or oversized "tick"'),
        (msgpack.packb([REFUSE, 1, "x" * 5000]), 'bad or oversized "text"'),
        (msgpack.packb([WELCOME, 1, 1]), "not a client's to send"),
    ],
)
def test_a_bad_message_ends_its_connection_and_no_other(cluster, dial, frame, message):
    dealer, _ = dial()
    dealer.send(msgpack.packb([HELLO, 2]) + frame)
    assert message in refusal(dealer)
    assert cluster.status()["jobs"] == []


def test_a_taken_port_is_named(cluster):
    second = start(BUILD / "bin/copse-scheduler", "--listen", cluster.address)
    assert f"cannot listen on {cluster.address}: Address already" in finish(second, 1).stderr


def test_a_namesake_waits_for_the_worker_before_it(cluster):
    first = cluster.add_workers("a").workers["a"]
    cluster.start_worker("a", threads=3)
    eventually(lambda: "has a worker named a already" in cluster.log("a"))
    first.terminate()
    eventually(lambda: [worker["threads"] for worker in cluster.status()["workers"]] == [3])


def test_a_frozen_worker_is_dropped_and_returns_as_a_new_one(new_cluster):
    cluster = new_cluster.start_scheduler("--worker-timeout", "3s").add_workers("a")
    cluster.workers["a"].send_signal(signal.SIGSTOP)
    eventually(lambda: "worker a: left: it was silent for 3" in cluster.log("scheduler"))
    cluster.workers["a"].send_signal(signal.SIGCONT)
    cluster.await_workers("a")


def test_workers_hear_the_last_words_of_a_scheduler_that_has_gone(new_cluster):
    """Frozen, each finds its dismissal and the end of the connection at once."""
    cluster = new_cluster.start_scheduler("--dismiss-workers").add_workers(*"abcdefgh")
    for worker in cluster.workers.values():
        worker.send_signal(signal.SIGSTOP)
    cluster.scheduler.terminate()
    assert cluster.scheduler.wait(30) == 0
    for worker in cluster.workers.values():
        worker.send_signal(signal.SIGCONT)
    assert [worker.wait(30) for worker in cluster.workers.values()] == [0] * 8


def test_names_are_shown_as_text(cluster):
    cluster.add_workers("\x1b[31mred")
    for text in (cluster.copse("status").stdout, cluster.log("scheduler")):
        assert "\\x1b[31mred" in text
        assert "\x1b" not in text
