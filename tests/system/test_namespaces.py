"""Training across hosts that share nothing but a disk and a bridge."""

from pathlib import Path

import pytest
from cluster import copse, finish
from network import ip

pytestmark = pytest.mark.slow

TRAIN = ["train", "data", "--label", "label", "--rounds", 10, "--json", "--model"]


def start_across(network, cluster, *names, flags=(), files=6):
    copse("generate", "data", "--rows", 9000, "--features", 6, "--partitions", files)
    cluster.prefix = network.add_host("head")
    cluster.start_scheduler(listen=f"{network.hosts['head']}:7786")
    for name in names:
        cluster.start_worker(name, *flags, prefix=network.add_host(name))
    cluster.await_workers(*names)
    return cluster


def test_three_hosts_train_the_model_that_one_machine_does(network, new_cluster):
    cluster = start_across(network, new_cluster, "a", "b", "c")
    hosts = {worker["address"].split(":")[0] for worker in cluster.status()["workers"]}
    assert hosts == {network.hosts[name] for name in "abc"}
    assert [w["rows"] for w in cluster.copse(*TRAIN, "far.ubj").done["workers"]] == [3000] * 3
    copse(*TRAIN, "near.ubj", "--local", 3, "--threads", 1)
    assert Path("far.ubj").read_bytes() == Path("near.ubj").read_bytes()


def test_eight_hosts_train_one_model(network, new_cluster):
    cluster = start_across(network, new_cluster, *"abcdefgh", files=8)
    assert [w["rows"] for w in cluster.copse(*TRAIN, "far.ubj").done["workers"]] == [1125] * 8
    copse(*TRAIN, "near.ubj", "--threads", 1)
    assert Path("far.ubj").read_bytes() == Path("near.ubj").read_bytes()


def test_a_worker_known_only_by_loopback_is_pointed_out(network, new_cluster):
    cluster = start_across(network, new_cluster, "a")
    cluster.start_worker("b", "--listen", "127.0.0.1", prefix=cluster.prefix)
    cluster.await_workers("b")
    assert "b is known by the loopback address" in cluster.copse(*TRAIN, "m.ubj", status=1).stderr


def test_a_firewall_need_only_open_the_range_of_ports(network, new_cluster):
    cluster = start_across(network, new_cluster, "a", "b", flags=["--ports", "7800-7815"])
    for host in "ab":
        network.allow_only(host, "tcp dport 7800-7815")
    assert [cluster.copse(*TRAIN, "m.ubj").done["rows"] for _ in range(3)] == [9000] * 3


def test_workers_that_cannot_reach_each_other_are_found_before_loading(network, new_cluster):
    cluster = start_across(network, new_cluster, "a", "b")
    network.allow_only("b", "tcp dport 22")
    (failure,) = cluster.copse(*TRAIN, "m.ubj", status=1).events
    assert (
        f"worker a at {network.hosts['a']} cannot reach worker b at {network.hosts['b']}"
        in failure["message"]
    )


def test_a_worker_may_advertise_another_address_than_it_dials_from(network, new_cluster):
    cluster = start_across(network, new_cluster)
    cluster.scheduler.terminate()
    cluster.scheduler.wait()
    cluster.address = ""
    cluster.start_scheduler(listen="0.0.0.0:7786").address = "127.0.0.1:7786"
    cluster.start_worker("a", "--advertise", network.hosts["head"], prefix=cluster.prefix)
    cluster.start_worker("b", "--scheduler", network.hosts["head"], prefix=network.add_host("b"))
    cluster.await_workers("a", "b")
    assert len(cluster.copse(*TRAIN, "m.ubj").done["workers"]) == 2


def test_ranks_cut_off_from_each_other_but_not_from_the_scheduler_do_not_hang(network, new_cluster):
    cluster = start_across(network, new_cluster, "a", "b")
    job = cluster.start(*TRAIN, "m.ubj", "--rounds", 1000000, "--attempts", 1)
    while '"event":"round"' not in job.stdout.readline():
        assert job.poll() is None
    for here, there in ("ab", "ba"):
        nowhere = f"{network.hosts[there]} lladdr 02:00:00:00:00:01 dev eth0"
        ip(f"-n {network.switch}-{here} neigh replace {nowhere}")
    assert (
        "has heard nothing from the next rank's worker" in finish(job, status=1, seconds=60).stderr
    )
