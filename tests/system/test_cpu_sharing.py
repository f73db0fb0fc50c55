"""Ranks that share CPUs do not spin, and keep out of each other's way."""

import os
import resource
from collections.abc import Iterator

import pytest
from cluster import SANITIZED, Cluster, copse, eventually
from test_recovery import executors
from training import Trainer, table


@pytest.fixture
def two_cpus() -> Iterator[None]:
    allowed = os.sched_getaffinity(0)
    if len(allowed) < 2:
        pytest.skip("needs two CPUs")
    os.sched_setaffinity(0, sorted(allowed)[:2])
    yield
    os.sched_setaffinity(0, allowed)


def cpu_seconds_of_six_threads() -> float:
    job = ("train", "data", "--label", "label", "--model", "m.ubj", "--rounds", 30)
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    copse(*job, "--local", 3, "--threads", 2)
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before


@pytest.mark.skipif(SANITIZED, reason="the sanitizer takes time of its own")
def test_crowded_ranks_spin_only_if_the_user_says_so(two_cpus: None, monkeypatch) -> None:
    copse("generate", "data", "--rows", 3000, "--features", 8, "--local", 1)
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    monkeypatch.delenv("GOMP_SPINCOUNT", raising=False)
    unset = cpu_seconds_of_six_threads()
    monkeypatch.setenv("GOMP_SPINCOUNT", "300000")  # libgomp's default
    assert cpu_seconds_of_six_threads() > 1.5 * unset


@pytest.mark.parametrize(("names", "cpus_each"), [("ab", 1), ("abc", 2)])
def test_ranks_that_just_fill_the_cpus_each_keep_to_their_own(
    two_cpus: None, cluster: Cluster, trainer: Trainer, names: str, cpus_each: int
) -> None:
    def cpus() -> list[tuple[int, ...]]:
        ranks = [max(executors(cluster, name), key=lambda p: p.cpu_times().user) for name in names]
        return [tuple(rank.cpu_affinity()) for rank in ranks]

    cluster.add_workers(*names)
    data = trainer.split("data", table())
    cluster.copse("load", data, "--label", "y", "--name", "d")
    job = cluster.start("train", "@d", "--model", "m.ubj", "--rounds", 10**6, "--json")
    assert any('"event":"round"' in line for line in job.stdout)
    assert {len(own) for own in cpus()} == {cpus_each} and len(set(cpus())) == 3 - cpus_each
    cluster.copse("cancel", 2)
    job.communicate()
    cluster.copse("train", "@d", "--model", "m.ubj", "--rounds", 2)
    eventually(lambda: {len(own) for own in cpus()} == {2})
