"""Stand-in GPUs: see tests/programs/gpu_plugin.c."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest
from cluster import BUILD

CUDA = "-p device=cuda"
FOUR = f"{CUDA} --gpus gpu0,gpu1,gpu2,gpu3 --threads 2"


@pytest.fixture
def stand_ins(sandbox, tmp_path, monkeypatch) -> Iterator[None]:
    (tmp_path / "libcuda.so.1").symlink_to(BUILD / "tests/gpu_plugin.so")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setenv("LD_PRELOAD", "libcuda.so.1")
    monkeypatch.setenv("ASAN_OPTIONS", os.environ["ASAN_OPTIONS"] + ":verify_asan_link_order=0")
    yield
    violations = tmp_path / "violations"
    assert not violations.exists(), violations.read_text()


@dataclass
class Built:
    gpus: str  # the ids that the rank saw
    feed: str  # "host", "device" or "external"
    rows: int
    batches: int


def take_lines(name: str) -> list[list[str]]:
    lines = Path(name).read_text().splitlines()
    Path(name).write_text("")
    return [line.split(" ") for line in lines]


def built() -> list[Built]:
    """The matrices since the last call."""
    return [Built(ids, feed, int(rows), int(n)) for ids, feed, rows, n in take_lines("matrices")]


def matrices() -> list[tuple[str, int]]:
    return sorted((matrix.gpus, matrix.rows) for matrix in built())
