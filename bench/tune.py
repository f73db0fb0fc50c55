#!/usr/bin/env python3
"""Train many models on one dataset with Copse and with xgboost.dask, one after the other.

Both have a running cluster of single-threaded workers. "again" is one round on data that is loaded
already: `copse train @NAME`, and a second xgboost.dask.train on persisted data. "search" is a grid
of 12 trials, from the files to the best score on test.parquet.
"""

import argparse
import contextlib
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import xgboost as xgb

GRID: dict[str, list[float]] = {
    "max_depth": [4, 6, 8],
    "eta": [0.1, 0.3],
    "min_child_weight": [1, 100],
}
PARAMS = {"objective": "binary:logistic", "eval_metric": "logloss"}


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return round(time.perf_counter() - start, 3), result


def show(system: str, task: str, seconds: float, **more: Any) -> None:
    print(json.dumps({"system": system, "task": task, "seconds": seconds, **more}), flush=True)


@contextlib.contextmanager
def copse_cluster(programs: Path, workers: int, folder: Path) -> Iterator[Callable[..., Any]]:
    """Gives a function that runs a job and returns its "done" event."""
    key, address = ["--key", str(folder / "key")], folder / "address"
    with contextlib.ExitStack() as daemons:

        def spawn(program: str, *flags: str) -> None:
            daemon = subprocess.Popen([programs / program, *key, *flags], stderr=subprocess.DEVNULL)
            daemons.enter_context(daemon)
            daemons.callback(daemon.terminate)

        def job(*words: object) -> Any:
            flags = [*where, *key, "--workers", str(workers), "--json"]
            command = [str(word) for word in (programs / "copse", *words, *flags)]
            result = subprocess.run(command, capture_output=True, text=True)
            if result.returncode:
                sys.exit(result.stderr)
            return json.loads(result.stdout.splitlines()[-1])

        listen = ["--listen", "127.0.0.1:0", "--http", "off", "--address-file", str(address)]
        spawn("copse-scheduler", *listen)
        for _ in range(1000):
            time.sleep(0 if address.exists() else 0.01)
        where = ["--scheduler", address.read_text().strip()]
        for number in range(workers):
            spawn("copse-worker", *where, "--name", f"w{number}", "--threads", "1")
        yield job


def with_copse(args: argparse.Namespace, folder: Path) -> None:
    params = [f"-p{key}={value}" for key, value in PARAMS.items()]
    data = [args.data / "train", "--label", "label", *params]
    kept, read = folder / "kept.ubj", folder / "read.ubj"
    with copse_cluster(args.copse.parent, args.workers, folder) as job:
        job("train", *data, "--rounds", 1, "--model", read)
        show("copse", "load", timed(lambda: job("load", *data, "--name", "bench"))[0])
        again = ["train", "@bench", "--rounds", 1, "--model", kept]
        runs = [timed(lambda: job(*again))[0] for _ in range(5)]
        same = kept.read_bytes() == read.read_bytes()
        show("copse", "again", statistics.median(runs), runs=runs, same_model_as_from_files=same)
        job("unload", "bench")

        grid = [f"--search={key}={','.join(map(str, values))}" for key, values in GRID.items()]
        tune = ["tune", *data, *grid, "--valid", args.data / "test.parquet", "--model", kept]
        for task, flags in {"search": [], "search with halving": ["--halving"]}.items():
            seconds, done = timed(lambda: job(*tune, "--rounds", args.rounds, *flags))  # noqa: B023
            show("copse", task, seconds, logloss=done["best"]["score"], **done["best"]["params"])


def with_dask(args: argparse.Namespace, _: Path) -> None:
    import dask.dataframe as dd
    from distributed import Client, LocalCluster, wait
    from xgboost import dask as dxgb

    def matrix(path: Path, **options: Any) -> Any:
        frame = dd.read_parquet(path).persist()
        wait(frame)
        features = frame.drop(columns="label")
        return dxgb.DaskQuantileDMatrix(client, features, frame["label"], **options)

    def search() -> tuple[Any, tuple[float, dict[str, float]]]:
        train = matrix(args.data / "train")
        evals = [(matrix(args.data / "test.parquet", ref=train), "valid")]
        scores = []
        for values in itertools.product(*GRID.values()):
            trial = dict(zip(GRID, values, strict=True))
            result = dxgb.train(
                client, PARAMS | trial, train, args.rounds, evals=evals, verbose_eval=False
            )
            scores.append((result["history"]["valid"]["logloss"][-1], trial))
        return train, min(scores, key=lambda scored: scored[0])

    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with (
        LocalCluster(n_workers=args.workers, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        seconds, (train, (logloss, best)) = timed(search)
        show("dask", "search", seconds, logloss=logloss, **best)
        show("dask", "again", timed(lambda: dxgb.train(client, PARAMS, train, 1))[0])


def with_xgboost(args: argparse.Namespace, _: Path) -> None:
    """The floor of "again": a first round on one worker's rows, with no other worker running."""
    files = sorted((args.data / "train").iterdir())
    frame = pd.concat(map(pd.read_parquet, files[: len(files) // args.workers]))
    label = frame.pop("label")
    matrix = xgb.QuantileDMatrix(frame, label)
    params = PARAMS | {"nthread": 1}
    runs = [timed(lambda: xgb.train(params, matrix, 1))[0] for _ in range(5)]
    show("xgboost", "again", statistics.median(runs), runs=runs)


SYSTEMS = {"copse": with_copse, "xgboost": with_xgboost, "dask": with_dask}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder written by make_data.py")
    parser.add_argument("--systems", default=",".join(SYSTEMS))
    parser.add_argument("--copse", type=Path, default=Path("build/bin/copse"))
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    args.data = args.data.resolve()
    for system in args.systems.split(","):
        with tempfile.TemporaryDirectory() as folder:
            SYSTEMS[system](args, Path(folder))


if __name__ == "__main__":
    main()
