"""Training gives XGBoost's model, whatever the workers."""

import json
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from cluster import Cluster, copse, eventually, finish
from sklearn.metrics import r2_score, roc_auc_score
from training import Trained, Trainer, needs_xgboost_3_4, plain_xgboost, table
from web import Reply, Request, Server, ranged

REAL_SETS = [("sf-airbnb/sf-airbnb-clean.parquet", "price"), ("nyc-taxi", "fare_amount")]


@pytest.mark.parametrize(("name", "label"), REAL_SETS)
def test_a_real_set_as_it_is(trainer: Trainer, shared_data: Path, name: str, label: str) -> None:
    frame = pd.read_parquet(shared_data / name)
    run = trainer.train(shared_data / name, f"--label {label}", workers=2, rounds=20)
    assert (run.done["rows"], run.done["features"]) == (len(frame), frame.shape[1] - 1)
    assert sum(run.worker_rows) == len(frame)
    assert max(run.worker_rows) <= 1.15 * len(frame) / 2
    assert "reg:squarederror" in run.said
    assert r2_score(frame[label], run.predict(frame)) > 0.8
    error = np.sqrt(np.mean((run.predict(frame) - frame[label]) ** 2))
    assert run.done["metrics"]["train-rmse"] == pytest.approx(error, rel=1e-5)


@pytest.mark.parametrize(("name", "label"), REAL_SETS)
def test_exact_cuts_on_one_worker_are_plain_xgboost(
    trainer: Trainer, shared_data: Path, name: str, label: str
) -> None:
    frame = pd.read_parquet(shared_data / name)
    run = trainer.train(trainer.split("six", frame), f"--label {label} --cuts exact", rounds=30)
    plain = plain_xgboost(frame.drop(columns=label), frame[label], {}, 30)
    assert np.array_equal(run.predict(frame), plain)


@pytest.mark.parametrize(("name", "label"), REAL_SETS)
def test_the_worker_count_does_not_matter(
    trainer: Trainer, shared_data: Path, name: str, label: str
) -> None:
    frame = pd.read_parquet(shared_data / name)
    data = trainer.split("six", frame)
    runs = [
        trainer.train(data, f"--label {label}", workers, rounds=100) for workers in [1, 2, 3, 3]
    ]
    for run in runs:
        assert min(run.worker_rows) > 0
        np.testing.assert_allclose(run.predict(frame), runs[0].predict(frame), rtol=1e-5)
    assert runs[2].model == runs[3].model


def test_threads_do_not_matter(trainer: Trainer, cluster: Cluster) -> None:
    frame = table()
    data = trainer.split("data", frame)
    alone = trainer.train(data, "--valid-fraction 0.2")
    cluster.add_workers("large", threads=3).add_workers("small")
    flags = ["--label", "y", "--valid-fraction", 0.2, "--rounds", 5, "--model", trainer.model]
    events = cluster.copse("train", data, *flags, "--json").events
    run = Trained(trainer.model.read_bytes(), events, "")
    assert run.worker_rows[0] > 1.5 * run.worker_rows[1] > 0
    np.testing.assert_allclose(run.predict(frame), alone.predict(frame), rtol=1e-5)


def test_no_matrix_is_built_while_a_load_runs(trainer: Trainer, cluster: Cluster) -> None:
    quick = trainer.write("data", table(1000)) / "part-0.parquet"
    gate = threading.Event()

    def answer_slowly(request: Request) -> Reply:
        if job().get("phase") != "list":
            gate.wait(60)
        return ranged(request, quick.read_bytes(), {})

    def job() -> dict:
        return next(iter(cluster.status()["jobs"]), {})

    cluster.add_workers("a", "b")
    with Server(answer_slowly) as server:
        flags = ["--label", "y", "--rounds", 2, "--model", trainer.model, "--json"]
        process = cluster.start("train", quick, f"{server.url}/slow.parquet", *flags)
        eventually(lambda: process.poll() is not None or job().get("progress", {}).get("done"))
        time.sleep(1)  # Many times what the loaded worker would need to finish alone.
        held = job()
        gate.set()
        result = finish(process)
    assert (held["state"], held.get("phase")) == ("running", "load")
    phases = [event["phase"] for event in result.events if event["event"] == "phase"]
    assert phases == ["list", "load", "cuts", "matrix", "train"]
    assert [worker["rows"] for worker in result.done["workers"]] == [1000, 1000]


def test_sampled_and_exact_cuts_on_many_rows(trainer: Trainer) -> None:
    frame = table(300_000)
    data = trainer.split("data", frame, 2)
    one, two = (trainer.train(data, workers=workers).predict(frame) for workers in [1, 2])
    exact = trainer.train(data, "--cuts exact", workers=2).predict(frame)
    np.testing.assert_allclose(one, two, rtol=1e-5)
    assert roc_auc_score(frame.y, one) == pytest.approx(roc_auc_score(frame.y, exact), abs=5e-4)
    plain = plain_xgboost(frame.drop(columns="y"), frame.y, {"objective": "binary:logistic"})
    assert np.array_equal(trainer.train(data, "--cuts exact").predict(frame), plain)


def test_a_rare_extreme_beside_gaps_is_predicted_as_trained(trainer: Trainer) -> None:
    rng = np.random.default_rng(0)
    x = np.where(rng.random(300_000) < 0.5, np.nan, rng.random(300_000))
    x[1000:1003] = 1e6
    frame = pd.DataFrame({"x": x, "y": np.isnan(x) * 100.0})
    run = trainer.train(
        trainer.split("data", frame, 2), "-p objective=reg:squarederror", 2, rounds=30
    )
    assert np.abs(run.predict(frame) - frame.y).max() < 0.1


def test_parameters_reach_xgboost(trainer: Trainer) -> None:
    frame = table()
    params = {"objective": "binary:logistic", "max_depth": 2, "eta": 0.1, "lambda": 5}
    params |= {"monotone_constraints": "(1,0,0)", "scale_pos_weight": 2, "subsample": 0.7}
    flags = " ".join(f"-p {key}={value}" for key, value in params.items())
    run = trainer.train(trainer.split("data", frame), f"{flags} --cuts exact")
    assert np.array_equal(run.predict(frame), plain_xgboost(frame.iloc[:, :3], frame.y, params))


def test_constraints_go_by_name(trainer: Trainer) -> None:
    data = trainer.split("data", table())
    flags = "-p monotone_constraints={} -p interaction_constraints={}".format
    named = trainer.train(data, flags('{"b":-1}', '[["town","a"],["b"]]'))
    assert named.model == trainer.train(data, flags("(0,-1,0)", "[[2,0],[1]]")).model
    assert named.model != trainer.train(data).model
    assert 'did you mean "town"' in trainer.refusal(data, flags("(1)", '[["twon"]]'), status=2)


def test_max_bin_and_a_json_model(trainer: Trainer) -> None:
    trainer.model = trainer.folder / "model.json"
    run = trainer.train(trainer.split("data", table()), "-p max_bin=8 --features a", 2, rounds=20)
    trees = json.loads(run.model)["learner"]["gradient_booster"]["model"]["trees"]
    splits = [zip(tree["split_conditions"], tree["left_children"], strict=True) for tree in trees]
    assert 5 <= len({edge for tree in splits for edge, left in tree if left >= 0}) <= 8


def test_one_large_file_feeds_every_worker(trainer: Trainer) -> None:
    data = trainer.write("data", *(table(100, seed) for seed in range(7)))
    table(100_000).to_parquet(data / "big.parquet", row_group_size=5000)
    run = trainer.train(data, workers=4, rounds=1)
    assert sum(run.worker_rows) == 100_700
    assert max(run.worker_rows) <= 30_000
    assert f"{run.worker_rows[0]:,} rows, about" in run.said


def test_one_large_row_group_is_shared_too(trainer: Trainer) -> None:
    run = trainer.train(trainer.write("data", table(200_000)), workers=2, rounds=1)
    assert run.worker_rows == pytest.approx([100_000, 100_000], abs=2)


@needs_xgboost_3_4
def test_workers_and_files_without_rows(trainer: Trainer) -> None:
    data = trainer.write("data", table(0), table(500))
    (data / "zero-bytes").touch()
    run = trainer.train(data, "-p objective=reg:absoluteerror", workers=4)
    assert sorted(run.worker_rows) == [0, 0, 0, 500]


def test_a_spark_folder(trainer: Trainer) -> None:
    data = trainer.write("data", table(200))
    table(300).to_parquet(data / "part-without-extension")
    (data / "_temporary").mkdir()
    for name in ["_SUCCESS", "_metadata", ".part-0.crc", "_temporary/part-9.parquet"]:
        (data / name).write_text("not data")
    assert trainer.train(data).done["rows"] == 500


def test_generated_data_is_learnable_and_the_same_on_any_workers(trainer: Trainer) -> None:
    def generate(name: str, seed: int, workers: int) -> list[bytes]:
        flags = f"--rows 20001 --features 12 --partitions 5 --seed {seed}".split()
        copse("generate", trainer.folder / name, *flags, "--local", workers)
        return [path.read_bytes() for path in sorted((trainer.folder / name).iterdir())]

    assert generate("a", 7, 1) == generate("b", 7, 3) != generate("b", 8, 1)
    data = pq.read_table(trainer.folder / "a")
    assert data.column_names == [*(f"f{i}" for i in range(12)), "label"]
    assert data.num_rows == len(data.to_pandas().drop_duplicates()) == 20001
    flags = "--label label --valid-fraction 0.2 -p eval_metric=auc"
    run = trainer.train(trainer.folder / "a", flags, workers=2, rounds=20)
    assert 0.9 < run.done["metrics"]["valid-auc"] < 0.999
    assert {item["feature"] for item in run.done["importance"][:3]} < {f"f{i}" for i in range(6)}


def test_generate_does_not_mix_with_other_files(trainer: Trainer) -> None:
    result = copse(
        "generate", trainer.write("old", table()), "--rows", 10, "--features", 2, status=1
    )
    assert "part-0.parquet would be mixed up" in result.stderr


def test_a_large_training_set_is_scored_now_and_then() -> None:
    copse("generate", "data", "--rows", 1_000_000, "--features", 1)
    job = ("train", "data", "--label", "label", "--model", "m.ubj", "--rounds", 12, "--json")
    asked, unasked = (copse(*job, "--local", 2, *flags) for flags in (["--score-training"], []))
    every, some = (
        {event["round"]: event["metrics"] for event in run.events if event["event"] == "round"}
        for run in (asked, unasked)
    )
    assert all(every[number] for number in range(12))
    assert some == {number: every[number] if number in (0, 9, 11) else {} for number in range(12)}
    assert unasked.done["metrics"] == every[11]
