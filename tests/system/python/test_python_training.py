"""Jobs from Python: their options, their data in memory, and what they give."""

import concurrent.futures
import gc
import os
import re
import signal
import threading
import uuid
from decimal import Decimal
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
import xgboost as xgb
from cluster import copse as run_copse
from cluster import eventually
from training import table

import copse
from copse import _feeder, _options, _tables

FEW = {"label": "y", "rounds": 5}


def typed_table(rows: int = 4000) -> pd.DataFrame:
    rng, frame = np.random.default_rng(1), table(rows)
    return frame.assign(
        y=np.where(frame.y, "yes", "no"),
        shop=pd.Categorical(rng.choice(["b", "a", "c", None], rows), ["c", "b", "a", "unused"]),
        count=pd.array(np.where(rng.random(rows) < 0.1, None, frame.y * 3), "Int64"),
        flag=frame.a > 0.5,
        small=frame.a.astype("float32"),
        when=pd.Timestamp("2026-01-01", tz="UTC") + pd.to_timedelta(frame.b.fillna(0) * 99, "D"),
    )


def test_one_table_gives_one_model_however_it_is_held(client: copse.Client, monkeypatch) -> None:
    frame = typed_table()
    frame.to_parquet("rows.parquet")
    monkeypatch.setattr(_tables, "PARTITION_BYTES", 20_000)
    thirds = [frame[:100], frame[100:100], frame[100:]]
    forms = {
        "pandas": frame,
        "pandas with labels for its rows": frame.set_axis(np.arange(len(frame))[::-1] * 3),
        "Polars": pl.read_parquet("rows.parquet"),
        "lazy Polars": pl.scan_parquet("rows.parquet"),
        "pyarrow": pq.read_table("rows.parquet"),
        "DuckDB": duckdb.read_parquet("rows.parquet"),
        "Dask": dd.from_pandas(frame, 7),
        "persisted Dask": dd.read_parquet("rows.parquet").repartition(npartitions=3).persist(),
        "futures": [client.submit(pd.DataFrame.copy, part) for part in thirds],
        "a scattered frame": client.scatter(frame),
    }
    options = FEW | {"valid_fraction": 0.2, "workers": 2}
    expected = client.train("rows.parquet", **options)
    assert expected.booster.feature_names == [name for name in frame if name != "y"]
    for name, data in forms.items():
        result = client.train(data, **options)
        assert result.record["model"] == expected.record["model"], name
        assert result.history == expected.history, name
    flags = ("--label", "y", "--rounds", 5, "--valid-fraction", 0.2, "--model", "m.ubj")
    run_copse("train", "rows.parquet", "--local", 2, "--threads", 1, *flags)
    assert xgb.Booster(model_file="m.ubj").save_raw() == expected.booster.save_raw()


def test_a_plain_read_of_parquet_is_left_to_copse_s_readers(client: copse.Client) -> None:
    frame = typed_table().set_axis(np.arange(4000) * 3).assign(w=np.arange(4000) % 5 + 1.0)
    dd.from_pandas(frame, 3).to_parquet("rows")
    read, valid = dd.read_parquet("rows"), frame[:500]
    some = ["a", "b", "shop", "count"]
    direct = {
        "all": (read, {"label": "y"}),
        "some": (read[[*some[:2], "y"]], {"label": "y"}),
        "labels apart": (
            read[some],
            {"label": read.y, "weight": read.w, "valid": (valid[some], valid.y, valid.w)},
        ),
    }
    through_dask = {
        "reordered": (read[["y", "b", "a"]], {"label": "y"}),
        "filtered": (read[read.a > 0], {"label": "y"}),
        "some partitions": (read.partitions[1:], {"label": "y"}),
        "renamed": (read.rename(columns={"a": "b", "b": "a"}), {"label": "y"}),
        "another index": (dd.read_parquet("rows", index="a"), {"label": "y"}),
        "derived labels": (read[some], {"label": read.a > 0}),
        "a label among the features": (read[some], {"label": read.a}),
    }
    for name, (data, roles) in (direct | through_dask).items():
        result = client.train(data, rounds=5, **roles)
        assert ("part.0.parquet" in str(result.record)) == (name in direct), name
        local = {k: v.compute() if isinstance(v, dd.Series) else v for k, v in roles.items()}
        expected = client.train(data.compute(), rounds=5, **local)
        assert result.booster.feature_names == expected.booster.feature_names, name
        assert result.booster.get_dump() == expected.booster.get_dump(), name
        assert result.metrics == pytest.approx(expected.metrics), name


def test_each_of_arrow_s_types_is_what_it_is_in_parquet(client: copse.Client) -> None:
    numbers = np.arange(200) % 7
    columns = {
        "half": pa.array(numbers.astype("f2")),
        "decimal": [Decimal(int(n)) / 4 for n in numbers],
        "date": pa.array(numbers.astype("i4"), pa.date32()),
        "seconds": pa.array(numbers, pa.timestamp("s")),
        "duration": pa.array(numbers, pa.duration("ms")),
        "view": pa.array(numbers.astype(str), pa.string_view()),
        "coded": pa.array(numbers).dictionary_encode(),
        "uuid": pa.array([uuid.UUID(int=int(n)).bytes for n in numbers], pa.uuid()),
        "nothing": pa.nulls(200),
        "nested": [[1]] * 200,
        "y": numbers > 2,
    }
    rows = pa.table(columns)
    pq.write_table(rows, "rows.parquet")
    in_memory, in_file = (client.inspect(data, label="y") for data in (rows, "rows.parquet"))
    assert in_memory["columns"] == in_file["columns"] and len(in_file["columns"]) == len(columns)
    assert in_memory["rows"] == 200


def test_arrays_train_with_their_labels_apart(client: copse.Client) -> None:
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(900, 4)), rng.random(900)
    y = X[:, 0] * 2 + X[:, 2]
    options = {"rounds": 4, "cuts": "exact", "workers": 1}
    plain = xgb.train({}, xgb.QuantileDMatrix(X, y, weight=weights), 4).inplace_predict(X)
    spread = [da.from_array(X, (200, 3)), da.from_array(y, 450), da.from_array(weights, 100)]
    for features, labels, weight in ([X, list(y), weights], spread):
        result = client.train(features, label=labels, weight=weight, **options)
        assert result.booster.predict(xgb.DMatrix(X)) == pytest.approx(plain, abs=1e-6)
    more = client.train(X, label=y, init=result.booster, valid=[(X[:99], y[:99])], rounds=2)
    assert more.history["round"] == [4, 5]
    error = np.sqrt(np.mean((more.booster.inplace_predict(X[:99]) - y[:99]) ** 2))
    assert more.metrics["valid-rmse"] == pytest.approx(error, rel=1e-5)
    scores = client.predict(X, model=more)
    assert list(scores.prediction) == list(more.booster.inplace_predict(X))


def test_sparse_rows_keep_their_gaps_and_their_width(client: copse.Client, monkeypatch) -> None:
    monkeypatch.setattr(_tables, "PARTITION_BYTES", 3000)
    X = scipy.sparse.random(600, 5, 0.5, "coo", rng=0)
    X.resize((600, 8))
    y = X.toarray()[:, 1] > 0.2
    result = client.train(X, label=y, rounds=3, cuts="exact", workers=1)
    plain = xgb.train({"objective": "binary:logistic"}, xgb.QuantileDMatrix(X.tocsr(), y), 3)
    expected = plain.predict(xgb.DMatrix(X.tocsr()))
    assert result.booster.num_features() == 8
    assert result.booster.predict(xgb.DMatrix(X.tocsr())) == pytest.approx(expected, abs=1e-6)
    assert list(client.predict(X, model=result).prediction) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("kind", ["train", "tune", "load", "predict", "evaluate", "inspect"])
def test_every_flag_of_a_job_is_a_keyword(kind: str) -> None:
    of_the_command = {"detach", "report", "record", "results", "json", "local", "threads"}
    of_the_command |= {"scheduler", "key", "connect_timeout", "memory", "scratch", "gpus"}
    flags = re.findall(r"^  (?:-\w, )?--([\w-]+)", run_copse(kind, "--help").stdout, re.M)
    keywords = {flag.replace("-", "_").replace("param", "params") for flag in flags}
    assert keywords - of_the_command == _options.options_of(kind).keys() - {"data"}


def test_options_take_python_s_values(client: copse.Client) -> None:
    frame = table().rename(columns={"a": "a, or so"})
    params = {
        "max_depth": np.int64(3),
        "eval_metric": ["auc", "logloss"],
        "monotone_constraints": {"a, or so": 1},
        "gamma": None,
    }
    result = client.train(
        frame,
        label="y",
        features=frame.columns[:2],
        params=params,
        rounds=200,
        valid=[frame[:50], frame[50:500].assign(y=lambda rows: 1 - rows.y)],
        early_stopping=2,
        balance=True,
        tag={"team": "risk"},
        timeout=90.5,
        model=Path("saved.json"),
    )
    options = result.record["options"]
    assert options["features"] == ["a, or so", "b"] and options["timeout"] == 90_500
    assert result.record["tags"] == ["team=risk"] and result.record["stopped_early"]
    assert list(result.history)[-2:] == ["valid2-auc", "valid2-logloss"]
    assert xgb.Booster(model_file="saved.json").save_raw() == result.booster.save_raw()


def test_mistakes_are_refused_by_name(client: copse.Client) -> None:
    frame = table(100)
    mistakes = [
        (frame, {"round": 3}, "train has no option round; did you mean rounds"),
        (frame, {"rounds": 0}, "--rounds takes a whole number"),
        (frame, {"params": {"max_dept": 2}}, "did you mean max_depth"),
        (frame, {"objective": "binary:logistic"}, "write -p objective=binary:logistic"),
        (frame, {"job_key": "k"}, "cannot tell whether a frame has changed"),
        (frame, {"model": "absent/m.ubj"}, "cannot write"),
        (frame, {"label": np.ones(99)}, "the frame has 100 rows, and its label 99"),
        (frame, {"label": np.ones(100), "valid": frame}, r"a tuple \(features, label\)"),
        (dd.from_pandas(frame, 2), {"label": frame.y}, "is Dask's, so its labels"),
        (frame.assign(a=[1, "x"] * 50), {}, "the frame: .*column a"),
        ("rows.parquet", {"label": frame.y}, "label must name columns"),
        ({"y": [1]}, {}, "data must be paths, .* not dict"),
    ]
    for data, options, message in mistakes:
        with pytest.raises(copse.UsageError, match=message):
            client.train(data, **FEW | options)
    assert client.train(frame, **FEW).record["rows"] == 100


def test_bad_frames_end_the_job_with_the_cause(client: copse.Client, monkeypatch) -> None:
    frame = table(900)
    monkeypatch.setattr(_tables, "PARTITION_BYTES", 5000)

    def as_futures(*parts: pd.DataFrame) -> list[copse.Future]:
        return list(map(client.scatter, parts))

    bad = [
        (frame[:0], "there are no rows to train on"),
        (dd.from_pandas(frame, 2).query("a > 99"), "there are no rows to train on"),
        (as_futures(frame, frame.drop(columns="b")), 'partition 1 of the frame .*"b"'),
        (as_futures(frame, frame.assign(a="x")), '"a"'),
        (frame.assign(y=frame.y.where(frame.index != 777)), "the frame: row 778"),
    ]
    for data, message in bad:
        with pytest.raises(copse.Error, match=message):
            client.train(data, **FEW)
    broken = dd.from_pandas(frame, 3).map_partitions(lambda part: part.no_such, meta=frame)
    with pytest.raises(AttributeError, match="no_such"):
        client.train(broken, **FEW)
    assert client.train(frame, **FEW).record["rows"] == 900


def held_bytes(client: copse.Client) -> int:
    return sum(worker["result_bytes"] for worker in client.status()["workers"])


def test_partitions_are_read_where_they_are_and_then_freed(client: copse.Client) -> None:
    def make(seed: int) -> pd.DataFrame:
        rows = np.random.default_rng(seed).random((50_000, 10))
        return pd.DataFrame(rows).rename(columns={0: "y"})

    parts = [client.submit(make, n, worker=f"local-{1 + n % 2}") for n in range(6)]
    loaded = client.load(parts, name="rows", label="y")
    assert [worker["rows"] for worker in loaded["workers"]] == [150_000, 150_000]
    raw = 6 * 50_000 * 80
    eventually(lambda: raw <= held_bytes(client) < 1.3 * raw)
    del parts
    gc.collect()
    eventually(lambda: held_bytes(client) < 0.3 * raw)
    assert client.train("@rows", rounds=2).record["rows"] == 300_000
    with pytest.raises(copse.Error, match="the frame has to be read again, .* no longer has it"):
        client.train("@rows", rounds=2, folds=2, fold_by="1")
    client.unload("rows")


def test_a_job_is_left_and_found_again(client: copse.Client) -> None:
    job = client.train(table(), label="y", rounds=10**6, detach=True)
    with pytest.raises(copse.TimedOutError):
        job.result(timeout=0.2)
    job.pause()
    eventually(lambda: job.status()["state"] == "paused")
    other = client.train(table(), detach=True, **FEW).id
    assert client.job(other).result().booster.num_boosted_rounds() == 5
    client.job(job.id).cancel()
    with pytest.raises(concurrent.futures.CancelledError):
        job.result()
    with pytest.raises(copse.Error, match="no job 99"):
        client.job(99)


def test_frames_are_still_sent_after_a_detached_job_is_forgotten(new_cluster, monkeypatch) -> None:
    cluster = new_cluster.start_scheduler("--keep", "1B").add_workers("a")
    monkeypatch.setattr(_feeder, "SWEEP_SECONDS", 600)
    with copse.Client(cluster.address) as client:
        first = client.train(table(), detach=True, **FEW).id
        client.train(table(), **FEW)
        eventually(lambda: first not in [job["job"] for job in client.status()["jobs"]])
        monkeypatch.setattr(_feeder, "SWEEP_SECONDS", 0.01)
        client.train(table(), **FEW)
        eventually(lambda: not client._feeder._by_job)
        assert client.train(table(), detach=True, **FEW).result(30).record["rows"] > 0


def test_a_timeout_holds_while_another_thread_waits_for_the_job(client: copse.Client) -> None:
    job = client.train(table(), label="y", rounds=10**6, detach=True)
    with concurrent.futures.ThreadPoolExecutor() as threads:
        threads.submit(job.result)
        eventually(job._lock.locked)
        with pytest.raises(copse.TimedOutError):
            job.result(timeout=0.1)
        job.cancel()


def test_ctrl_c_cancels_the_job(client: copse.Client) -> None:
    def interrupt() -> None:
        eventually(lambda: any(job.get("phase") == "train" for job in client.status()["jobs"]))
        os.kill(os.getpid(), signal.SIGINT)

    # A shell's background job starts with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        client.train(table(), label="y", rounds=10**6)
    assert client.job(1).status()["state"] == "cancelled"


def test_a_bar_shows_the_rounds_and_text_stays_text(sandbox, capsys) -> None:
    with copse.Client(progress=True) as client:
        frame = table().rename(columns={"y": "y\x1b[2J"})
        with pytest.warns(copse.JobWarning, match="dropped 1 bad training row"):
            frame.iloc[0, 0] = np.inf
            client.train(frame, label="y\x1b[2J", rounds=20, drop_bad_rows=True)
    shown = capsys.readouterr().err
    assert "done  train-logloss 0." in shown
    assert "y\\x1b[2J" in shown and "\x1b[2J" not in shown


def test_raw_tables_become_a_tuned_model_and_scores(client: copse.Client) -> None:
    rng = np.random.default_rng(0)
    shops = pd.DataFrame({"shop": range(40), "risk": rng.random(40), "town": ["Oslo", "Alta"] * 20})
    sales = pd.DataFrame({"shop": rng.integers(0, 40, 6000), "amount": rng.lognormal(3, 1, 6000)})
    sales["id"] = range(6000)
    sales["fraud"] = sales.amount * shops.risk.to_numpy()[sales.shop] > 25
    joined = dd.from_pandas(sales, 5).merge(dd.from_pandas(shops, 3), on="shop", broadcast=False)
    joined["exposure"] = joined.amount * joined.risk
    train, today = joined[joined.id < 5000], joined[joined.id >= 5000]
    result = client.tune(
        train,
        label="fraud",
        drop=["id", "shop"],
        search={"max_depth": [1, 4], "eta": [0.01, 0.5]},
        rounds=10,
        valid_fraction=0.2,
    )
    assert len(result.trials) == 4 and float(result.trials[0]["params"]["eta"]) == 0.5
    assert result.history["valid-logloss"][-1] == result.trials[0]["score"]
    scores = client.predict(today, model=result.booster, keep=["id", "fraud"]).compute()
    assert sorted(scores.id) == list(range(5000, 6000))
    assert ((scores.prediction > 0.5) == scores.fraud).mean() > 0.99
    (evaluated,) = client.evaluate(today, model=result, metric="error")["models"]
    assert evaluated["metrics"]["error"] == pytest.approx(
        ((scores.prediction > 0.5) != scores.fraud).mean()
    )
    assert list(Path().iterdir()) == []
