"""The manual's Python programs, as they stand."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import xgboost as xgb
from cluster import Cluster
from manual import blocks_of
from training import table


def run(example: str, **environment: str) -> list[str]:
    Path("example.py").write_text(example)
    done = subprocess.run(
        [sys.executable, "example.py"], capture_output=True, text=True, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize(
    "page", ["README.md", "docs/python.md", "docs/python-training.md", "docs/objectives.md"]
)
def test_the_examples_print_what_they_promise(page: str) -> None:
    mlflow = {
        "MLFLOW_TRACKING_URI": Path("mlruns").absolute().as_uri(),
        "MLFLOW_ALLOW_FILE_STORE": "true",
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }
    assert blocks_of(page, "python")
    for example in blocks_of(page, "python"):
        promised = [line.partition("# Prints ")[2] for line in example.splitlines()]
        assert run(example, **mlflow) == [line for line in promised if line]


def test_the_program_for_xgboost_dask_runs(cluster: Cluster) -> None:
    for name in ("a", "b"):
        cluster.start_worker(name, "--python", sys.executable)
    frame = table().rename(columns={"y": "churned"})
    Path("sales").mkdir()
    for part in range(3):
        frame[part::3].to_parquet(f"sales/{part}.parquet")
    example = blocks_of("docs/migrating.md", "python")[0].replace("s3://bucket/", "")
    said = run(example.replace("head:7786", cluster.address))
    booster = xgb.Booster(model_file="churn.ubj")
    assert booster.best_score < 0.6 and booster.num_boosted_rounds() == booster.best_iteration + 11
    assert "c" in booster.feature_types and "valid-logloss" in said[0]
