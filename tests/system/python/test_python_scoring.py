"""Predictions as frames, from a cluster and from `load_model`, beside those of `copse predict`."""

import concurrent.futures
import multiprocessing
import pickle
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import psutil
import pytest
from cluster import copse as run_copse
from training import Trainer, table

import copse
from copse import _tables


def rows_to_score() -> pd.DataFrame:
    frame = table(500, seed=3).set_axis(np.arange(500)[::-1] * 2)
    frame.loc[frame.index[:9], "a"] = -999
    return frame.assign(day=pd.date_range("2026-01-01", periods=500), id=range(500))[::-1]


def train_on(trainer: Trainer, label: str) -> None:
    rows = table().assign(day=pd.date_range("2025-06-01", periods=3000, freq="7h"))
    rows["size"] = np.select([rows.a < -1, rows.a > 1], ["small", "large"], "middling")
    other = "y" if label == "size" else "size"
    trainer.train(trainer.write("data", rows), f"--label {label} --drop {other} --missing -999")


def predicted_by_the_command(frame: pd.DataFrame, *flags: str) -> pd.DataFrame:
    frame.to_parquet("new.parquet")
    run_copse("predict", "new.parquet", "--model", "model.ubj", "--out", "out.parquet", *flags)
    return pd.read_parquet("out.parquet")


@pytest.mark.parametrize("label", ["y", "size"])
def test_all_ways_give_the_command_s_values(
    client: copse.Client, trainer: Trainer, label: str, monkeypatch
) -> None:
    monkeypatch.setattr(_tables, "PARTITION_BYTES", 9000)
    train_on(trainer, label)
    frame = rows_to_score()
    with copse.load_model("model.ubj") as model:
        for mode in ("best_round", "margin", "contributions", "leaf"):
            flag, options = "--" + mode.replace("_", "-"), {mode: True, "keep": "id"}
            expected = predicted_by_the_command(frame, flag, "--keep", "id")
            from_files = client.predict("new.parquet", model="model.ubj", **options)
            pd.testing.assert_frame_equal(from_files, expected, check_exact=True)
            lazy = client.predict(dd.from_pandas(frame, 3, sort=False), model=model, **options)
            for scores in (
                model.predict(frame, **options),
                client.predict(frame, model=model, **options),
                lazy.compute(),
            ):
                pd.testing.assert_frame_equal(
                    scores, expected.set_axis(frame.index), check_exact=True, check_dtype=False
                )


def test_a_frame_comes_back_in_its_own_library(client: copse.Client, trainer: Trainer) -> None:
    train_on(trainer, "y")
    frame = rows_to_score()
    expected = predicted_by_the_command(frame, "--where", "town = Alta", "--keep", "id")
    options = {"where": "town = Alta", "keep": ["id"]}
    with copse.load_model(Path("model.ubj")) as model:
        for predict in (model.predict, lambda d, **o: client.predict(d, model=model, **o)):
            assert predict(pl.from_pandas(frame), **options).equals(pl.from_pandas(expected))
        assert model.predict(frame, **options).index.equals(frame.index[frame.town == "Alta"])
        assert list(model.predict(frame[:0])) == ["prediction"]
        futures = [client.scatter(frame[:200]), client.scatter(frame[200:])]
        lazy = client.predict(futures, model=model, **options)
        assert list(lazy.compute().prediction) == list(expected.prediction)
    done = client.predict(dd.from_pandas(frame, 3, sort=False), model=model, out="parts", **options)
    assert done["rows"] == len(expected) and pd.read_parquet("parts").equals(expected)


def test_a_dask_array_is_scored_by_position(client: copse.Client) -> None:
    X = np.random.default_rng(0).normal(size=(300, 3))
    result = client.train(X, label=X[:, 1], rounds=3)
    scores = client.predict(da.from_array(X, (70, 2)), model=result.booster).compute()
    assert list(scores.prediction) == list(result.booster.inplace_predict(X))


def test_a_served_model_says_what_is_wrong_and_goes_on(trainer: Trainer) -> None:
    train_on(trainer, "y")
    frame = rows_to_score()
    Path("half.ubj").write_bytes(Path("model.ubj").read_bytes()[:999])
    with pytest.raises(copse.Error, match="not a whole XGBoost model"):
        copse.load_model("half.ubj")
    with pytest.raises(copse.UsageError, match="cannot read the model"):
        copse.load_model("absent.ubj")
    with copse.load_model("model.ubj") as model:
        expected = model.predict(frame)
        with pytest.raises(copse.Error, match='the frame has no column "town"'):
            model.predict(frame.drop(columns="town"))
        with pytest.raises(copse.Error, match='row 1: column "day" is integer'):
            model.predict(frame.assign(day=5))
        with pytest.raises(copse.UsageError, match="workers is an option of a job"):
            model.predict(frame, workers=2)
        with pytest.warns(copse.JobWarning, match='"town" has values that are not among'):
            model.predict(frame.assign(town="Rome"))
        (scorer,) = (c for c in psutil.Process().children() if "--score" in c.cmdline())
        scorer.kill()
        with pytest.raises(copse.CrashError):
            model.predict(frame)
        assert model.predict(frame).equals(expected)


def test_threads_forks_and_copies_share_a_served_model(trainer: Trainer) -> None:
    train_on(trainer, "y")
    frame = rows_to_score()
    with copse.load_model("model.ubj") as model, pickle.loads(pickle.dumps(model)) as copy:
        expected = copy.predict(frame)

        def check(rows: int = 9) -> None:
            assert model.predict(frame[:rows]).equals(expected[:rows])

        child = multiprocessing.get_context("fork").Process(target=check)
        child.start()
        with concurrent.futures.ThreadPoolExecutor(4) as threads:
            list(threads.map(check, range(1, 60)))
        child.join()
        assert child.exitcode == 0
    assert "/lib/copse/libarrow" not in Path("/proc/self/maps").read_text()
