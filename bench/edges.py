#!/usr/bin/env python3
"""Compare the default bin edges with plain XGBoost's, by the score on held-out rows.

Each kind of table is drawn once for each seed, and the scores are averaged. With --old, which names
the `copse` of another release, that one is scored as well.
"""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost as xgb
from sklearn.metrics import average_precision_score

COPSE = Path(__file__).resolve().parents[1] / "build/bin/copse"
ROUNDS = 50
FEATURES = ["x", "noise"]


def rare_class(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Most positives lie in the last 0.15% of a Pareto tail, which is under half of an even bin."""
    x = rng.pareto(1.2, rows)
    y = rng.random(rows) < np.where(x > np.quantile(x, 0.9985), 0.9, 0.0005)
    return pd.DataFrame({"x": x, "noise": rng.normal(size=rows), "y": y.astype(int)})


def wide_weights(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Weights run from 1 to a million, and the heavy rows lie in a narrow range of x."""
    orders = rng.uniform(0, 1, rows) ** 4 * 6
    x = rng.uniform(0, 100, rows) * 10 ** ((6 - orders) / 3)
    y = 10 * np.sin(x / 10) + rng.normal(0, 1, rows)
    return pd.DataFrame({"x": x, "noise": rng.normal(size=rows), "y": y, "w": 10**orders})


def long_tailed_counts(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """A few small counts fill most rows, and the label follows the count far into the tail."""
    x = np.minimum(rng.zipf(1.8, rows), 10**6).astype(float)
    return pd.DataFrame({"x": x, "noise": rng.normal(size=rows), "y": np.log(x)})


def aucpr(held_out: pd.DataFrame, predictions: np.ndarray) -> float:
    return float(average_precision_score(held_out.y, predictions))


def rmse(held_out: pd.DataFrame, predictions: np.ndarray) -> float:
    return float(np.average((held_out.y - predictions) ** 2, weights=held_out.get("w")) ** 0.5)


@dataclass
class Kind:
    draw: Callable[[np.random.Generator, int], pd.DataFrame]
    score: Callable[[pd.DataFrame, np.ndarray], float]
    objective: str
    flags: tuple[str, ...] = ()


KINDS = [
    Kind(rare_class, aucpr, "binary:logistic", ("--balance",)),
    Kind(wide_weights, rmse, "reg:squarederror", ("--weight", "w")),
    Kind(long_tailed_counts, rmse, "reg:squarederror"),
]


def train_plain(kind: Kind, table: pd.DataFrame) -> xgb.Booster:
    weights = table.get("w")
    if "--balance" in kind.flags:
        weights = len(table) / 2 / table.groupby("y").y.transform("size")
    matrix = xgb.QuantileDMatrix(table[FEATURES], table.y, weight=weights, nthread=1)
    return xgb.train({"objective": kind.objective, "nthread": 1}, matrix, ROUNDS)


def train_copse(program: Path, kind: Kind, table: pd.DataFrame) -> xgb.Booster:
    with tempfile.TemporaryDirectory() as folder:
        data, model = f"{folder}/data.parquet", f"{folder}/model.ubj"
        table.to_parquet(data, index=False, row_group_size=len(table) // 4)
        command = [str(program), "train", data, "--label", "y", "--model", model, *kind.flags]
        command += ["--rounds", str(ROUNDS), "-p", f"objective={kind.objective}"]
        subprocess.run(
            [*command, "--local", "2", "--threads", "1"], check=True, capture_output=True
        )
        return xgb.Booster({"nthread": 1}, model_file=model)


def compare(kind: Kind, seed: int, rows: int, programs: dict[str, Path]) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    table, held_out = kind.draw(rng, rows), kind.draw(rng, rows)
    boosters = {name: train_copse(program, kind, table) for name, program in programs.items()}
    boosters["xgboost"] = train_plain(kind, table)
    return {
        name: kind.score(held_out, booster.inplace_predict(held_out[FEATURES]))
        for name, booster in boosters.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--rows", type=int, default=190_000, help="to train on, and to score")
    parser.add_argument("--copse", type=Path, default=COPSE)
    parser.add_argument("--old", type=Path)
    args = parser.parse_args()
    programs = {"copse": args.copse} | ({"old": args.old} if args.old else {})
    for kind in KINDS:
        scores = pd.DataFrame(
            compare(kind, seed, args.rows, programs) for seed in range(args.seeds)
        )
        row = {"table": kind.draw.__name__, "metric": kind.score.__name__}
        print(json.dumps(row | scores.mean().round(5).to_dict()), flush=True)


if __name__ == "__main__":
    main()
