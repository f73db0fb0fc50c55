"""A job's own objective and metric in Python, callbacks, and frames through faults."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from cluster import BUILD, Cluster, eventually
from training import as_features, table

import copse

pytestmark = pytest.mark.usefixtures("scratch_of_the_dead_is_elsewhere")

PYTHON = ("--python", sys.executable)


def losses() -> dict:
    """Made in here, so that they travel by value."""

    def squared(margins, labels, weights):
        weights = np.ones_like(labels) if weights is None else weights
        return (margins - labels) * weights, weights

    def logistic(margins, labels, weights):
        p, weights = 1 / (1 + np.exp(-margins)), 1 if weights is None else weights
        return (p - labels) * weights, p * (1 - p) * weights

    return {"reg:squarederror": squared, "binary:logistic": logistic}


def predictions(result: copse.Result, frame: pd.DataFrame) -> np.ndarray:
    return result.booster.inplace_predict(as_features(frame[result.booster.feature_names]))


@pytest.fixture
def pool(new_cluster: Cluster) -> Cluster:
    return new_cluster.start_scheduler("--state", "state").add_workers("a", "b", "c", flags=PYTHON)


@pytest.fixture
def member(pool: Cluster) -> Iterator[copse.Client]:
    with copse.Client(pool.address) as client:
        yield client


def restart(pool: Cluster) -> None:
    pool.scheduler.kill()
    pool.scheduler.wait()
    pool.start_scheduler("--state", "state")


@pytest.mark.filterwarnings("ignore::copse.JobWarning")
@pytest.mark.parametrize("name", ["reg:squarederror", "binary:logistic"])
@pytest.mark.parametrize("language", ["Python", "C"])
def test_a_loss_by_hand_gives_the_built_in_s_predictions(
    pool: Cluster, member: copse.Client, name: str, language: str
) -> None:
    frame = table().assign(w=lambda rows: 1 + rows.index % 3)
    frame.to_parquet("rows.parquet")
    in_c = f"{BUILD}/examples/losses_plugin.so:{losses()[name].__name__}"
    objective = in_c if language == "C" else losses()[name]
    params = {"objective": name, "base_score": 0.4, "max_depth": 3}
    options = {"label": "y", "weight": "w", "rounds": 12, "params": params}
    expected = predictions(member.train("rows.parquet", workers=1, **options), frame)

    def kill_a_worker(seen: copse.Round) -> None:
        if seen.number == 5:
            pool.workers["b"].kill()

    for workers, callbacks in [(1, []), (3, []), (3, [kill_a_worker])]:
        result = member.train(
            "rows.parquet", objective=objective, workers=workers, callbacks=callbacks, **options
        )
        assert predictions(result, frame) == pytest.approx(expected, abs=2e-6)
        assert result.record["attempts"] == 1 + len(callbacks)


def test_a_metric_is_over_all_rows(client: copse.Client) -> None:
    def median_miss(predictions, labels, weights):
        assert weights is None
        return np.median(np.abs(predictions - labels))

    frame = table().sort_values("y")
    options = {"label": "y", "valid": frame[::3], "workers": 2, "score_training": True}
    result = client.train(frame, metric=median_miss, rounds=4, **options)
    for name, rows in [("train", frame), ("valid", frame[::3])]:
        true = np.median(np.abs(predictions(result, rows) - rows.y))
        assert result.metrics[f"{name}-median_miss"] == pytest.approx(true, rel=1e-6)


@pytest.mark.parametrize("maximize", [False, True])
def test_a_metric_decides_early_stopping_whatever_its_name(
    client: copse.Client, maximize: bool
) -> None:
    def precision(predictions, labels, weights):
        return np.mean((predictions - labels) ** 2) * (-1 if maximize else 1)

    options = {"label": "y", "valid_fraction": 0.3, "early_stopping": 3, "maximize": maximize}
    result = client.train(table(), metric=precision, **options)
    best = int(np.argmin(np.abs(result.history["valid-precision"])))
    assert result.record["best_round"] == best > 1
    course = client._connection.ask({"ask": "view", "path": "jobs/1/course"})
    assert course["curves"][-1]["higher_is_better"] == maximize


def test_folds_and_searches_take_both(client: copse.Client) -> None:
    def careless(margins, labels, weights):
        """It ignores the weights by which a fold's held-out rows are hidden from XGBoost's own."""
        return margins - labels, np.ones_like(labels)

    def miss(predictions, labels, weights):
        return np.sqrt(np.mean((predictions - labels) ** 2))

    frame = table()
    params = {"objective": "reg:squarederror", "base_score": 0.5}
    options = {"label": "y", "params": params, "folds": 3, "rounds": 6, "workers": 2}
    built_in = client.train(frame, **options).history["valid-rmse"]
    own = client.train(frame, objective=careless, metric=miss, **options)
    assert own.history["valid-miss"] == pytest.approx(built_in, rel=1e-5)
    search = {"search": {"eta": [0.01, 0.3, 0.05]}, "parallel": 2}
    tuned = client.tune(frame, objective=careless, metric=miss, **options | search)
    assert tuned.trials[0]["score"] == pytest.approx(built_in[-1], rel=1e-4)
    assert [trial["metric"] for trial in tuned.trials] == ["valid-miss"] * 3


def test_several_classes_get_a_row_of_margins_each(client: copse.Client) -> None:
    def softmax(margins, labels, weights):
        p = np.exp(margins) / np.exp(margins).sum(axis=1, keepdims=True)
        return p - np.eye(4)[labels.astype(int)], 2 * p * (1 - p)

    frame = table().assign(town=lambda rows: rows.town.where(rows.a < 1, "Alta"))
    params = {"objective": "multi:softprob", "base_score": 0.5}
    options = {"label": "town", "params": params, "rounds": 3, "workers": 2}
    own, built_in = (
        client.train(frame, objective=softmax, **options),
        client.train(frame, **options),
    )
    assert predictions(own, frame) == pytest.approx(predictions(built_in, frame), abs=1e-5)


def test_a_bad_function_ends_the_job_with_the_cause(client: copse.Client) -> None:
    def broken(margins, labels, weights):
        return 1 / 0

    def lacking(*arrays):
        return this_module_is_absent

    Path("this_module_is_absent.py").write_text("")
    sys.path.insert(0, os.getcwd())
    import this_module_is_absent

    sys.path.pop(0)
    bad = [
        ({"objective": broken}, r"objective broken: ZeroDivisionError.*; in broken at .*\.py:\d+"),
        ({"metric": broken}, "metric broken: ZeroDivisionError"),
        ({"objective": lambda m, y, w: m}, "must return gradients and hessians, not ndarray"),
        ({"objective": lambda m, y, w: (m[1:], m)}, r"its gradients have the shape \(\d+,\), and"),
        ({"objective": lambda m, y, w: (m, 1)}, r"its hessians have the shape \(\)"),
        ({"objective": lambda m, y, w: (m * np.nan, m)}, "in round 0 it gave the gradient -?nan"),
        ({"metric": lambda p, y, w: p}, "must return one number"),
        ({"objective": lambda *_: time.sleep(99), "function_timeout": 1}, "not returned after 1"),
        ({"objective": lambda *_: os.abort()}, "killed by SIGABRT"),
        ({"objective": lacking}, "the worker lacks the module this_module_is_absent"),
    ]
    for options, message in bad:
        with pytest.raises(copse.Error, match=message):
            client.train(table(), label="y", workers=2, **options)
    client.upload_module(this_module_is_absent)
    with pytest.raises(copse.Error, match="must return gradients and hessians, not module"):
        client.train(table(), label="y", objective=lacking)
    assert client.train(table(), label="y", rounds=2, workers=2).record["attempts"] == 1


@pytest.mark.filterwarnings("ignore::copse.JobWarning")
def test_code_outlasts_its_client_and_a_restart_and_is_not_legible(pool: Cluster) -> None:
    table().to_parquet("rows.parquet")
    logistic, gate = losses()["binary:logistic"], Path("gate").absolute()

    def gated(margins, labels, weights):
        while not gate.exists() and "a trade secret":
            time.sleep(0.01)
        return logistic(margins, labels, weights)

    options = {"label": "y", "rounds": 5, "workers": 2, "objective": gated}
    with copse.Client(pool.address) as client:
        number = client.train("rows.parquet", detach=True, **options).id
        eventually(lambda: client.job(number).status().get("phase") == "train")
    restart(pool)
    stored = b"".join(file.read_bytes() for file in Path("state").rglob("*") if file.is_file())
    assert (
        b"python:gated" in stored and b"logistic" not in stored and b"objective-key" not in stored
    )
    gate.touch()
    with copse.Client(pool.address) as client:
        result = client.job(number).result()
        assert (
            result.booster.save_raw() == client.train("rows.parquet", **options).booster.save_raw()
        )
    assert "key" not in str(result.record["options"])


def test_callbacks_stop_and_set_the_learning_rate_for_all_ranks(client: copse.Client) -> None:
    frame, rates, seen_rounds = table(), [0.3, 0.1, 0.5, 0.05], []

    def steer(seen: copse.Round) -> None:
        seen_rounds.append((seen.number, list(seen.metrics)))
        if seen.number == 3:
            seen.stop()
        else:
            seen.learning_rate = rates[seen.number + 1]

    options = {"label": "y", "params": {"eta": 0.3}, "callbacks": [steer]}
    spread = client.train(frame, workers=2, **options)
    assert seen_rounds == [(number, ["train-logloss"]) for number in range(4)]
    alone = client.train(frame, workers=1, **options)
    assert predictions(spread, frame) == pytest.approx(predictions(alone, frame), abs=1e-6)
    exact = client.train(frame, workers=1, cuts="exact", **options)
    features = as_features(frame.drop(columns="y"))
    matrix = xgb.QuantileDMatrix(features, frame.y, enable_categorical=True)
    schedule = xgb.callback.LearningRateScheduler([*rates[1:], 0])
    plain = xgb.train({"objective": "binary:logistic"}, matrix, 4, callbacks=[schedule])
    assert predictions(exact, frame) == pytest.approx(plain.inplace_predict(features), abs=1e-6)


def test_a_callback_s_exception_is_raised_and_spares_the_dataset(client: copse.Client) -> None:
    def prune(seen: copse.Round) -> None:
        raise LookupError(seen.number)

    client.load(table(), name="rows", label="y")
    with pytest.raises(LookupError, match="^0$"):
        client.train("@rows", callbacks=[prune], rounds=10**6)
    assert "matrix" not in client.train("@rows", rounds=2).record["phases"]
    with pytest.raises(copse.UsageError, match="learning rate must be a number"):
        client.train("@rows", callbacks=[lambda seen: setattr(seen, "learning_rate", -1)])


@pytest.mark.filterwarnings("ignore::copse.JobWarning")
def test_verdicts_outlast_a_restart(pool: Cluster, member: copse.Client) -> None:
    table().to_parquet("rows.parquet")

    def schedule(seen: copse.Round) -> None:
        seen.learning_rate = 1 / (2 + seen.number)

    options = {"label": "y", "rounds": 8, "workers": 3}
    calm = member.train("rows.parquet", callbacks=[schedule], **options)
    callbacks = [schedule, lambda seen: seen.number == 4 and restart(pool)]
    shaken = member.train("rows.parquet", callbacks=callbacks, **options)
    assert shaken.record["model"] == calm.record["model"] and shaken.history == calm.history


def test_a_job_whose_callbacks_have_gone_goes_on(pool: Cluster) -> None:
    table().to_parquet("rows.parquet")
    program = f"""
import copse, os
copse.Client({pool.address!r}).train(
    "rows.parquet", label="y", rounds=9, wait=1, callbacks=[lambda seen: os._exit(0)]
)"""
    assert os.spawnl(os.P_WAIT, sys.executable, sys.executable, "-c", program) == 0
    followed = pool.copse("wait", 1, "--json")
    assert followed.done["rounds"] == 9 and "goes on without its callbacks" in followed.stderr


@pytest.mark.filterwarnings("ignore::copse.JobWarning")
@pytest.mark.parametrize("form", ["local", "Dask", "futures"])
def test_a_lost_partition_is_had_again(pool: Cluster, member: copse.Client, form: str) -> None:
    frame = table(6000)
    make = lambda number: frame[1000 * number :][:1000]  # noqa: E731
    data = {
        "local": lambda: frame,
        "Dask": lambda: dd.from_map(make, range(6)),
        "futures": lambda: member.map(make, range(6)),
    }[form]()
    options = {"label": "y", "rounds": 6, "workers": 3, "params": {"max_depth": 3}}
    expected = predictions(member.train(data, **options), frame)

    def kill_two(seen: copse.Round) -> None:
        for name in "ab" if seen.number == 2 else "":
            pool.workers[name].send_signal(signal.SIGKILL)

    result = member.train(data, callbacks=[kill_two], **options)
    assert result.record["rows"] == 6000 and "asking the client for" in pool.log("scheduler")
    assert predictions(result, frame) == pytest.approx(expected, abs=1e-6)


@pytest.mark.filterwarnings("ignore::copse.JobWarning")
def test_a_job_says_when_its_frame_cannot_be_had(pool: Cluster) -> None:
    with copse.Client(pool.address) as client:
        client.load(table(), name="rows", label="y")
        job = client.train(table(), label="y", rounds=10**6, detach=True)
        eventually(lambda: job.status().get("phase") == "train")
        restart(pool)
        with pytest.raises(copse.Error, match="rows of a frame that can no longer be had"):
            job.result()
    assert "can no longer be had" in pool.copse("train", "@rows", status=1).stderr
