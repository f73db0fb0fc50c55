"""Training across hosts that share nothing but a disk and a bridge."""

from pathlib import Path

import pytest
from cluster import copse
from network import private_network

TRAIN = ["train", "data", "--label", "label", "--rounds", 10, "--json", "--model"]


@pytest.fixture
def network():
    with private_network() as made:
        yield made


def start_across(network, cluster, *names):
    copse("generate", "data", "--rows", 9000, "--features", 6, "--partitions", 6)
    cluster.prefix = network.add_host("head")
    cluster.start_scheduler(listen=f"{network.hosts['head']}:7786")
    for name in names:
        cluster.start_worker(name, prefix=network.add_host(name))
    cluster.await_workers(*names)
    return cluster


def test_three_hosts_train_the_model_that_one_machine_does(network, new_cluster):
    cluster = start_across(network, new_cluster, "a", "b", "c")
    hosts = {worker["address"].split(":")[0] for worker in cluster.status()["workers"]}
    assert hosts == {network.hosts[name] for name in "abc"}
    assert [w["rows"] for w in cluster.copse(*TRAIN, "far.ubj").done["workers"]] == [3000] * 3
    copse(*TRAIN, "near.ubj", "--local", 3, "--threads", 1)
    assert Path("far.ubj").read_bytes() == Path("near.ubj").read_bytes()


def test_a_worker_known_only_by_loopback_is_pointed_out(network, new_cluster):
    cluster = start_across(network, new_cluster, "a")
    cluster.start_worker("b", "--listen", "127.0.0.1", prefix=cluster.prefix)
    cluster.await_workers("b")
    assert "b is known by the loopback address" in cluster.copse(*TRAIN, "m.ubj", status=1).stderr
