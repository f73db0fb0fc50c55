"""Ranks that share CPUs do not spin."""

import os
import resource
from collections.abc import Iterator

import pytest
from cluster import SANITIZED, copse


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
