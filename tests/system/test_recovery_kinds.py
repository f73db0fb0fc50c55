"""Predict, evaluate, inspect and generate give the same whether or not a worker is lost."""

import shutil
import signal
import threading
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pytest
from cluster import Cluster, copse, eventually, finish
from training import Trainer, table
from web import Reply, Request, Server, ranged

FILES = 6


class HeldFiles:
    """Serves a folder's files, but holds up the download of one until it is released."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.held = folder, ""
        self.is_wanted, self.is_released = threading.Event(), threading.Event()
        self.server = Server(self.answer)

    def answer(self, asked: Request) -> Reply:
        is_listing = asked.method == "HEAD" or asked.headers.get("Range") == "bytes=0-0"
        if asked.path[1:] == self.held and not is_listing:
            self.is_wanted.set()
            self.is_released.wait(60)
        return ranged(asked, (self.folder / asked.path[1:]).read_bytes(), {})

    @property
    def urls(self) -> list[str]:
        return [f"{self.server.url}/part-{i}.parquet" for i in range(FILES)]


@pytest.fixture
def files(trainer: Trainer, tmp_path, monkeypatch) -> Iterator[HeldFiles]:
    """Also trains `trainer.model`. A killed worker's scratch stays in the test's own folder."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    frame = table(12_000).assign(id=range(12_000))
    files = HeldFiles(trainer.split("data", frame, FILES))
    trainer.train(files.folder, "--drop id")
    with files.server:
        yield files
        files.is_released.set()


def kill(cluster: Cluster, name: str) -> None:
    cluster.workers[name].kill()
    cluster.workers[name].wait()


def run_losing_b(cluster: Cluster, files: HeldFiles, command: str, *flags: object) -> dict:
    """Worker b has read one of its two files."""
    files.held = "part-3.parquet"
    job = cluster.start(command, *files.urls, *flags, "--json")
    assert files.is_wanted.wait(30)
    kill(cluster, "b")
    files.is_released.set()
    result = finish(job)
    assert "going on with the workers that are there" in result.stderr
    return result.done


def contents(path: Path) -> dict[str, bytes] | bytes:
    return {f.name: f.read_bytes() for f in path.iterdir()} if path.is_dir() else path.read_bytes()


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out"])
def test_predict(files: HeldFiles, trainer: Trainer, cluster: Cluster, name: str) -> None:
    cluster.add_workers("a", "b", "c")
    flags = ("--model", trainer.model, "--keep", "id", "--out")
    calm, out = trainer.folder / f"calm-{name}", trainer.folder / name
    cluster.copse("predict", *files.urls, *flags, calm)
    assert run_losing_b(cluster, files, "predict", *flags, out)["rows"] == 12_000
    assert contents(out) == contents(calm)


def test_evaluate_and_inspect(files: HeldFiles, trainer: Trainer, cluster: Cluster) -> None:
    cluster.add_workers("a", "c")
    for command, flags in (("evaluate", ("--model", trainer.model)), ("inspect", ("--label", "y"))):
        cluster.add_workers("b")
        files.held = ""
        files.is_wanted.clear()
        files.is_released.clear()
        calm = cluster.copse(command, *files.urls, *flags, "--json").done
        done = run_losing_b(cluster, files, command, *flags)
        for member in ("rows", "metrics" if command == "evaluate" else "columns"):
            assert done[member] == calm[member]


def start_with_parts_missing(files: HeldFiles, trainer: Trainer, cluster: Cluster, out: Path):
    """Leaves a job whose worker a has written its parts, and whose worker b is stopped."""
    cluster.add_workers("a", "b")
    files.held = "part-0.parquet"
    job = cluster.start(
        "predict", *files.urls, "--model", trainer.model, "--keep", "id", "--out", out
    )
    assert files.is_wanted.wait(30)
    eventually(lambda: cluster.status()["tasks"]["running"] == 1 and was_read(files, FILES - 1))
    cluster.workers["b"].send_signal(signal.SIGSTOP)
    files.is_released.set()
    eventually(lambda: len(list(out.glob("part-*"))) == FILES // 2)
    return job


def was_read(files: HeldFiles, number: int) -> bool:
    return sum(asked.path == f"/part-{number}.parquet" for asked in files.server.requests) > 1


def assert_whole(out: Path) -> None:
    assert [file.name for file in out.glob("_*")] == ["_SUCCESS"]
    assert pd.read_parquet(out).id.tolist() == list(range(12_000))


def test_a_worker_is_lost_while_the_folder_is_written(
    files: HeldFiles, trainer: Trainer, cluster: Cluster
) -> None:
    out = trainer.folder / "out"
    job = start_with_parts_missing(files, trainer, cluster, out)
    kill(cluster, "b")
    finish(job)
    assert_whole(out)


def test_the_parts_of_a_job_that_ended_early_do_not_block_the_next(
    files: HeldFiles, trainer: Trainer, cluster: Cluster
) -> None:
    out, mixed = trainer.folder / "out", trainer.folder / "mixed"
    job = start_with_parts_missing(files, trainer, cluster, out)
    cluster.copse("cancel", 1)
    finish(job, status=None)
    shutil.copytree(out, mixed)
    (mixed / "notes.txt").write_text("mine")
    again = (
        "predict",
        *files.urls,
        "--model",
        trainer.model,
        "--keep",
        "id",
        "--local",
        3,
        "--out",
    )
    copse(*again, out)
    assert_whole(out)
    for taken in (out, mixed):
        before = contents(taken)
        assert "is there already" in copse(*again, taken, status=1).stderr
        assert contents(taken) == before


def test_a_job_whose_folder_was_taken_does_not_call_it_finished(
    files: HeldFiles, trainer: Trainer, cluster: Cluster
) -> None:
    out = trainer.folder / "out"
    job = start_with_parts_missing(files, trainer, cluster, out)
    (out / "_UNFINISHED").write_text("job 7 of 1")
    cluster.workers["b"].send_signal(signal.SIGCONT)
    assert "another job has written to" in finish(job, status=1).stderr
    assert not (out / "_SUCCESS").exists()


def test_generate(cluster: Cluster, tmp_path: Path, monkeypatch) -> None:
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    cluster.add_workers("a", "b")
    flags = ("--rows", 600_000, "--features", 10, "--partitions", 60)
    calm, out = tmp_path / "calm", tmp_path / "out"
    cluster.copse("generate", calm, *flags)
    cluster.workers["b"].send_signal(signal.SIGSTOP)
    job = cluster.start("generate", out, *flags)
    eventually(lambda: any(out.glob("part-*")))
    kill(cluster, "b")
    assert "going on with the workers that are there" in finish(job).stderr
    assert contents(out) == contents(calm)
