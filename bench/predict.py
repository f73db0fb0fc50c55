#!/usr/bin/env python3
"""Score a dataset with 100 trees into a Parquet folder, by Copse and by xgboost.dask.

Times and memory are measured as in compare.py. Copse also scores a quarter of the files, to show
that its memory does not grow with the data.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
import xgboost as xgb
from peers import PARAMS


def with_dask(files: list[str], model: str, out: str, workers: int) -> None:
    import dask.dataframe as dd
    from distributed import Client, LocalCluster
    from xgboost import dask as dxgb

    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        booster = xgb.Booster({"nthread": 1}, model_file=model)
        frame = dd.read_parquet(files, columns=booster.feature_names)
        scores = dxgb.inplace_predict(client, booster, frame)
        scores.to_frame("prediction").to_parquet(out, write_index=False)


def compare(args: argparse.Namespace, files: list[str], folder: str) -> None:
    from compare import measure

    sample, model = pq.read_table(args.data / "test.parquet").to_pandas(), f"{folder}/model.ubj"
    label = sample.pop("label")
    xgb.train(PARAMS, xgb.DMatrix(sample, label), 100).save_model(model)
    copse = [
        args.copse,
        "predict",
        "--model",
        model,
        "--local",
        str(args.workers),
        "--threads",
        "1",
    ]
    commands = {
        "copse": [*copse, *files],
        "copse-quarter": [*copse, *files[: len(files) // 4]],
        "dask": [sys.executable, __file__, *sys.argv[1:], "--dask-model", model],
    }
    for system, command in commands.items():
        seconds, peak = measure([*command, "--out", f"{folder}/{system}"])
        scores = pq.read_table(f"{folder}/{system}")["prediction"].to_numpy()
        figures = {"seconds": round(seconds, 2), "peak_mb": peak >> 20, "rows": len(scores)}
        print(json.dumps({"system": system, **figures, "mean": float(scores.mean())}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder written by make_data.py")
    parser.add_argument("--copse", default="build/bin/copse")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--dask-model", help=argparse.SUPPRESS)
    parser.add_argument("--out", help=argparse.SUPPRESS)
    args = parser.parse_args()
    files = sorted(str(file) for file in (args.data / "train").iterdir())
    if args.dask_model:
        with_dask(files, args.dask_model, args.out, args.workers)
        return
    with tempfile.TemporaryDirectory() as folder:
        compare(args, files, folder)


if __name__ == "__main__":
    main()
