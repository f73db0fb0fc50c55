"""A damaged model is named in an error, and crashes nothing."""

import json
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest
import xgboost as xgb
from cluster import Cluster
from training import Trainer, as_features, table

FLIPS = 25


@pytest.fixture
def data(trainer: Trainer) -> Path:
    return trainer.write("data", table(200))


def model_from_python(params: dict, targets: int = 1) -> xgb.Booster:
    frame = table(200)
    # Linear models take no categories, and nor do the vector leaves of XGBoost 3.2.
    features = as_features(frame[["a", "town"] if targets == 1 else ["a", "b"]])
    labels = np.column_stack([frame.y] * targets)
    return xgb.train(params, xgb.DMatrix(features, labels, enable_categorical=True), 2)


def predict(cluster: Cluster, data: Path, model: str, *flags: str, status: int | None = 1):
    line = [data, "--model", model, "--out", "out.parquet", *flags]
    return cluster.copse("predict", *line, status=status)


def wrong_indices(text: bytes) -> Iterator[str]:
    forest = ["learner", "gradient_booster", "model"]
    tree = [*forest, "trees", 0]
    for path, value in [
        ([*tree, "left_children", 0], 10**6),
        ([*tree, "left_children", 1], 0),
        ([*tree, "left_children", 1], 1),
        ([*tree, "left_children", 0], -1),
        ([*tree, "right_children", 0], -7),
        ([*tree, "parents", 2], 10**8),
        ([*tree, "split_indices", 0], 2),
        ([*tree, "split_conditions", -1], float("nan")),
        ([*tree, "split_type"], [0]),
        ([*tree, "categories_segments", 0], 10**7),
        ([*tree, "categories", 0], -5),
        ([*tree, "tree_param", "size_leaf_vector"], "3"),
        ([*tree, "id"], 1),
        ([*forest, "tree_info", 1], 9),
        ([*forest, "iteration_indptr", 1], 99),
        ([*forest, "iteration_indptr"], []),
        ([*forest, "weight_drop"], [1.0]),
        ([*forest, "cats", "enc", 1, "offsets", 1], 10**7),
        ([*forest, "cats", "sorted_idx", 0], 10**7),
        ([*forest, "cats", "feature_segments"], [0]),
        (["learner", "learner_model_param", "num_feature"], "1"),
    ]:
        model = place = json.loads(text)
        for step in path[:-1]:
            place = place[step]
        place[path[-1]] = value
        yield json.dumps(model)


def test_wrong_indices_are_refused(cluster: Cluster, data: Path) -> None:
    cluster.add_workers("a")
    for text in wrong_indices(model_from_python({"max_depth": 3}).save_raw("json")):
        Path("bad.json").write_text(text)
        assert "bad.json: not a whole XGBoost model" in predict(cluster, data, "bad.json").stderr


@pytest.mark.parametrize("form", ["json", "ubj"])
def test_every_command_names_a_model_that_is_cut(cluster: Cluster, data: Path, form: str) -> None:
    cluster.add_workers("a")
    whole, name = model_from_python({}).save_raw(form), f"bad.{form}"
    for size in [5, len(whole) // 3, len(whole) // 2, len(whole) - 1]:
        Path(name).write_bytes(whole[:size])
        for result in [
            predict(cluster, data, name),
            cluster.copse("evaluate", data, "--label", "y", "--model", name, status=1),
            cluster.copse(
                "train", data, "--label", "y", "--init", name, "--model", "m.ubj", status=1
            ),
        ]:
            assert f"{name}: not a whole XGBoost model: it is cut short" in result.stderr


@pytest.mark.parametrize("form", ["json", "ubj"])
@pytest.mark.parametrize("targets", [1, 2])
def test_a_flipped_bit_crashes_nothing(
    cluster: Cluster, data: Path, form: str, targets: int
) -> None:
    cluster.add_workers("a")
    params = {"max_depth": 3} | ({"multi_strategy": "multi_output_tree"} if targets > 1 else {})
    whole, name, rng = (
        model_from_python(params, targets).save_raw(form),
        f"bad.{form}",
        random.Random(0),
    )
    named = 0
    for _ in range(FLIPS):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] ^= 1 << rng.randrange(8)
        Path(name).write_bytes(damaged)
        result = predict(cluster, data, name, status=None)
        # A changed name is only a column that the data lacks.
        assert result.status == 0 or name in result.stderr or "column" in result.stderr
        assert "killed by" not in result.stderr
        named += name in result.stderr
    assert named > FLIPS // 4


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("form", ["json", "ubj"])
def test_whole_models_of_every_shape_pass(cluster: Cluster, data: Path, form: str) -> None:
    cluster.add_workers("a")
    frame = table(200)
    pruned = {"tree_method": "exact", "gamma": 0.5, "max_depth": 8}
    for booster in [
        model_from_python({"booster": "dart", "rate_drop": 0.5}),
        model_from_python({"booster": "gblinear"}, 2),
        model_from_python({"multi_strategy": "multi_output_tree"}, 3),
        model_from_python({"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2}),
        model_from_python({"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}),
        xgb.train(pruned, xgb.DMatrix(frame[["a", "b"]], frame.y), 3),
        xgb.train({}, xgb.DMatrix(frame[["a", "b"]], frame.y), 0),
    ]:
        booster.save_model(f"m.{form}")
        predict(cluster, data, f"m.{form}", status=0)
    indented = json.dumps(json.loads(model_from_python({}).save_raw("json")), indent=2)
    Path("m.json").write_text(indented + "\n")
    predict(cluster, data, "m.json", status=0)
