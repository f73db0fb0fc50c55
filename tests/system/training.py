"""Running `copse train` on a private cluster, and making tables for it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from cluster import Result, copse

XGBOOST = tuple(map(int, xgb.__version__.split(".")[:2]))
needs_xgboost_3_4 = pytest.mark.skipif(XGBOOST < (3, 4), reason="needs XGBoost 3.4")


@dataclass
class Trained:
    model: bytes
    events: list[dict[str, Any]]
    said: str

    @property
    def done(self) -> dict[str, Any]:
        return self.events[-1]

    @property
    def booster(self) -> xgb.Booster:
        return xgb.Booster({"nthread": 1}, model_file=bytearray(self.model))

    @property
    def conversions(self) -> dict[str, Any]:
        return json.loads(self.booster.attr("copse"))

    @property
    def worker_rows(self) -> list[int]:
        return [worker["rows"] for worker in self.done["workers"]]

    def history(self, metric: str) -> list[float]:
        return [event["metrics"][metric] for event in self.events if event["event"] == "round"]

    def predict(self, frame: pd.DataFrame, **options: Any) -> np.ndarray:
        booster = self.booster
        return booster.inplace_predict(as_features(frame[booster.feature_names]), **options)


class Trainer:
    def __init__(self, folder: Path) -> None:
        self.folder, self.model = folder, folder / "model.ubj"

    def attempt(self, data: Path, flags: str, workers: int, rounds: int, status: int) -> Result:
        label = [] if "--label" in flags else ["--label", "y"]
        options = [*label, "--model", self.model, "--rounds", rounds, *flags.split(), "--json"]
        return copse("train", data, "--local", workers, "--threads", 1, *options, status=status)

    def train(self, data: Path, flags: str = "", workers: int = 1, rounds: int = 5) -> Trained:
        result = self.attempt(data, flags, workers, rounds, 0)
        return Trained(self.model.read_bytes(), result.events, result.stderr)

    def refusal(self, data: Path, flags: str = "", workers: int = 1, status: int = 1) -> str:
        """Also checks that an earlier model is left whole."""
        self.model.write_bytes(b"earlier")
        result = self.attempt(data, flags, workers, 2, status)
        assert self.model.read_bytes() == b"earlier"
        return result.stderr

    def write(self, name: str, *parts: pd.DataFrame) -> Path:
        folder = self.folder / name
        folder.mkdir()
        for number, part in enumerate(parts):
            part.to_parquet(folder / f"part-{number}.parquet", index=False)
        return folder

    def split(self, name: str, frame: pd.DataFrame, files: int = 6) -> Path:
        ends = np.linspace(0, len(frame), files + 1).astype(int)
        return self.write(name, *(frame[a:b] for a, b in zip(ends, ends[1:], strict=False)))


def as_features(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.copy()
    for name in frame.select_dtypes("object"):
        frame[name] = frame[name].astype("category")
    for name in frame.select_dtypes("datetime"):
        frame[name] = (frame[name] - pd.Timestamp(0)).dt.total_seconds()
    return frame


def plain_xgboost(
    frame: pd.DataFrame, label: Any, params: dict[str, Any], rounds: int = 5, **info: Any
) -> np.ndarray:
    features = as_features(frame)
    matrix = xgb.QuantileDMatrix(features, label, enable_categorical=True, nthread=1, **info)
    return xgb.train(params | {"nthread": 1}, matrix, rounds).inplace_predict(features)


def table(rows: int = 3000, seed: int = 0) -> pd.DataFrame:
    """Features a, b (with gaps) and town; y is 0 or 1."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, rows))
    town = rng.choice(["Oslo", "Bergen", "Alta", "Moss"], rows)
    y = a + 0.5 * b + (town == "Alta") + rng.logistic(0, 0.7, rows) > 0.3
    b[rng.random(rows) < 0.1] = np.nan
    return pd.DataFrame({"a": a, "b": b, "town": town.astype(object), "y": y.astype(int)})
