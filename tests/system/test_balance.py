"""However the rows lie in the files, each worker trains on its part, and the model is the same."""

import numpy as np
import pandas as pd
import pytest
from cluster import copse
from training import Trained, Trainer, table
from web import Server, ranged

DAYS, ROWS_PER_DAY = 8, 6000


@pytest.fixture
def frame() -> pd.DataFrame:
    rows = DAYS * ROWS_PER_DAY
    return table(rows).assign(day=np.arange(rows) // ROWS_PER_DAY + 1, w=1 + np.arange(rows) % 3)


def assert_even(run: Trained, rows: int, workers: int = 4) -> None:
    assert sum(run.worker_rows) == run.done["rows"] == rows
    assert len(run.worker_rows) == workers and max(run.worker_rows) <= 1.15 * rows / workers


def assert_same_model(run: Trained, alone: Trained, frame: pd.DataFrame) -> None:
    assert run.done["valid_rows"] == alone.done["valid_rows"]
    assert run.done["metrics"] == pytest.approx(alone.done["metrics"], rel=1e-4)
    np.testing.assert_allclose(run.predict(frame), alone.predict(frame), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize(
    ("flags", "days"),
    [("--where day>=7", 2), ("--where day=3", 1), ("--valid-where day>=5", 4)],
)
def test_a_window_of_daily_files(
    trainer: Trainer, frame: pd.DataFrame, suffix: str, flags: str, days: int
) -> None:
    data = trainer.folder / "days"
    data.mkdir()
    for day, rows in frame.groupby("day"):
        getattr(rows, f"to_{suffix}")(data / f"{day}.{suffix}", index=False)
    run = trainer.train(data, flags, workers=4)
    assert_even(run, days * ROWS_PER_DAY)
    assert_same_model(run, trainer.train(data, flags), frame)
    assert trainer.train(data, flags, workers=4).model == run.model


def test_one_file_is_a_hundred_times_the_others(trainer: Trainer) -> None:
    frame = table(107_000)
    small = [frame[start : start + 1000] for start in range(100_000, 107_000, 1000)]
    data = trainer.write("data", *small[:2], frame[:100_000], *small[2:])
    run = trainer.train(data, workers=4)
    assert_even(run, len(frame))
    assert_same_model(run, trainer.train(data), frame)


@pytest.mark.parametrize("rows", [20_000, 600_000])
def test_a_single_row_group_feeds_every_worker(trainer: Trainer, rows: int) -> None:
    data = trainer.folder / "one.parquet"
    table(rows).to_parquet(data, row_group_size=rows)
    assert_even(trainer.train(data, workers=4), rows)


@pytest.mark.parametrize(
    "flags",
    [
        "--valid-fraction 0.2 --weight w",
        "--folds 3",
        "--folds 3 --fold-by w",
        "--balance --valid-where day=8",
    ],
)
def test_moved_rows_keep_their_weights_folds_and_sets(
    trainer: Trainer, frame: pd.DataFrame, flags: str
) -> None:
    data, flags = trainer.split("days", frame, DAYS), f"--where day>=6 {flags}"
    run = trainer.train(data, flags, workers=4)
    assert "to even out the workers" in run.said
    assert max(run.worker_rows) <= 1.15 * run.done["rows"] / 4
    assert_same_model(run, trainer.train(data, flags), frame)


def test_sparse_rows_move(trainer: Trainer) -> None:
    """A gzipped file cannot be cut, so one worker loads all of it."""
    rng = np.random.default_rng(0)
    lines = [f"{i % 2} {i % 2 + 1}:1 {rng.integers(3, 40)}:{rng.random():.3f}" for i in range(4000)]
    data = trainer.folder / "rows.libsvm.gz"
    pd.Series(lines).to_csv(data, index=False, header=False)
    job = ("train", data, "--model", trainer.model, "--rounds", 3, "--json", "--threads", 1)
    done, alone = (copse(*job, "--local", workers).done for workers in (4, 1))
    assert [worker["rows"] for worker in done["workers"]] == [1000] * 4
    assert done["metrics"] == pytest.approx(alone["metrics"], rel=1e-5)


def test_files_that_statistics_rule_out_are_not_downloaded(trainer: Trainer) -> None:
    frame = table(480_000).assign(day=np.arange(480_000) // 60_000 + 1)
    data = trainer.split("days", frame, DAYS)
    with Server(lambda asked: ranged(asked, (data / asked.path[1:]).read_bytes(), {})) as server:
        urls = [f"{server.url}/part-{i}.parquet" for i in range(DAYS)]
        flags = ("--label", "y", "--where", "day >= 7", "--rounds", 1, "--model", trainer.model)
        done = copse("train", *urls, *flags, "--local", 2, "--threads", 1, "--json").done
    assert [worker["rows"] for worker in done["workers"]] == [60_000, 60_000]
    all_bytes = sum(file.stat().st_size for file in data.iterdir())
    assert done["storage"]["bytes_read"] < 0.6 * all_bytes


@pytest.mark.parametrize(("workers", "threads"), [(4, 4096), (32, 1)])
def test_many_threads_or_workers(trainer: Trainer, workers: int, threads: int) -> None:
    """More than 16 workers merge their summaries, weights, samples and senders in two levels."""
    frame = table(32_000).assign(w=np.arange(32_000) % 5, q=np.arange(32_000) % 400)
    data = trainer.split("data", frame, 64)
    for flags in ("--weight w", "--group q"):
        alone = trainer.train(data, flags, rounds=2)
        job = ("train", data, "--label", "y", "--rounds", 2, "--model", trainer.model, "--json")
        result = copse(*job, *flags.split(), "--local", workers, "--threads", threads)
        run = Trained(trainer.model.read_bytes(), result.events, result.stderr)
        assert sum(run.worker_rows) == len(frame) and min(run.worker_rows) > 0
        assert run.done.get("queries") == alone.done.get("queries")
        if "--weight" in flags:
            assert_same_model(run, alone, frame)


def test_threads_leave_no_trace(trainer: Trainer) -> None:
    """The rows of a worker's pieces keep their order."""
    frame = table(200_000)
    data = trainer.split("data", frame, 12)
    alone = trainer.train(data, "--valid-fraction 0.1")
    job = ("train", data, "--label", "y", "--valid-fraction", 0.1, "--rounds", 5, "--json")
    result = copse(*job, "--model", trainer.model, "--local", 1, "--threads", 5)
    assert_same_model(Trained(trainer.model.read_bytes(), result.events, ""), alone, frame)
    outputs = []
    for threads in (1, 5):
        out = trainer.folder / f"{threads}.csv"
        scoring = ("--model", trainer.model, "--keep", "a", "--out", out)
        copse("predict", data, *scoring, "--local", 2, "--threads", threads)
        outputs.append(out.read_bytes())
    assert outputs[0] == outputs[1] and outputs[0].count(b"\n") == len(frame) + 1
