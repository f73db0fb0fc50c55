"""Training fits the workers' memory, or is refused."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from cluster import SANITIZED, Cluster, copse, finish
from training import Trainer, table


def wide_table(rows: int, columns: int, missing: float) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    cells = rng.integers(0, 30, (rows, columns)).astype("float32")
    cells[rng.random(cells.shape) < missing] = np.nan
    return pd.concat([table(rows), pd.DataFrame(cells).add_prefix("f")], axis=1)


@pytest.fixture(scope="module")
def large(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """About 50 MB as a matrix, and 40 MB spooled."""
    return Trainer(tmp_path_factory.mktemp("large")).split("data", wide_table(100_000, 100, 0.1))


@pytest.fixture(autouse=True)
def scratch_on_disk(scratch: Path) -> None:
    mounts = [mount for mount in psutil.disk_partitions(True) if scratch.is_relative_to(mount[1])]
    if max(mounts, key=lambda mount: len(mount[1])).fstype == "tmpfs":
        pytest.skip("needs a temporary folder on disk")


@pytest.fixture
def tmpfs() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(dir="/dev/shm"))
    yield folder
    shutil.rmtree(folder)


def test_external_memory_gives_the_same_model(trainer: Trainer, large: Path) -> None:
    flags = f"--valid {large}/part-0.parquet -p eval_metric=auc"
    roomy, tight = (trainer.train(large, f"{flags} --memory {size}", 2) for size in ["1G", "49M"])
    assert (roomy.done["external_memory"], tight.done["external_memory"]) == (False, True)
    assert "training in external memory" in tight.said
    assert tight.model == roomy.model
    assert tight.done["metrics"] == roomy.done["metrics"]


def test_too_little_memory_is_refused_with_need_against_have(trainer: Trainer, large: Path) -> None:
    said = trainer.refusal(large, "--memory 30M")
    need = re.search(r"needs about ([\d.]+) MiB of memory for 100,000 rows.* has 30", said)
    assert need, said
    assert trainer.train(large, f"--memory {float(need[1]) + 1}M", rounds=1).done["external_memory"]


@pytest.mark.parametrize(
    ("memory", "message"),
    [("20M", "in its scratch folder, which is in memory"), ("100M", "and its scratch folder")],
)
def test_scratch_on_tmpfs_counts_as_memory(
    tmpfs: Path, cluster: Cluster, large: Path, memory: str, message: str
) -> None:
    cluster.add_workers("a", flags=["--scratch", tmpfs, "--memory", memory])
    result = cluster.copse("train", large, "--label", "y", "--model", "m.ubj", status=1)
    assert message in result.stderr


def test_a_killed_rank_is_retried_in_external_memory(cluster: Cluster, large: Path) -> None:
    flags = ["--label", "y", "--model", "m.ubj", "--rounds", 30, "--json"]
    job = cluster.add_workers("a").start("train", large, *flags)
    assert job.stdout and any('"round"' in line for line in job.stdout)
    psutil.Process(cluster.workers["a"].pid).children()[0].kill()
    assert '"external_memory":true' in job.stdout.read()
    assert "a rank was killed" in finish(job).stderr


@pytest.mark.skipif(SANITIZED, reason="the sanitizer takes memory of its own")
@pytest.mark.parametrize("objective", ["binary:logistic", "multi:softprob"])
def test_the_plan_is_near_the_peak(trainer: Trainer, objective: str) -> None:
    copse("generate", "data", "--rows", 1_500_000, "--features", 8)
    done = trainer.train(Path("data"), f"--label label -p objective={objective}", rounds=4).done
    (worker,) = done["workers"]
    assert worker["planned_memory_bytes"] == pytest.approx(worker["peak_memory_bytes"], rel=0.2)
