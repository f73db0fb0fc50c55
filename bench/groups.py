#!/usr/bin/env python3
"""Time a search of six trials on two single-threaded workers, from the files to the best model.

"default" lets Copse choose its groups, "one group" is --parallel 1, and "xgboost" is plain XGBoost
in two processes, each of which reads the files and takes trials from a queue. The runs alternate.
"""

import argparse
import itertools
import json
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

GRID: dict[str, list[float]] = {"max_depth": [4, 6, 8], "eta": [0.1, 0.3]}
VALID_FRACTION = 0.2
WORKERS = 2


def with_copse(program: Path, args: argparse.Namespace, *flags: str) -> float:
    grid = [f"--search={key}={','.join(map(str, values))}" for key, values in GRID.items()]
    with tempfile.TemporaryDirectory() as folder:
        options = f"--label label --local {WORKERS} --threads 1 --valid-fraction {VALID_FRACTION}"
        command = [program, "tune", args.data / "train", *options.split(), *grid, *flags]
        command += ["--rounds", str(args.rounds), "--model", f"{folder}/best.ubj"]
        start = time.perf_counter()
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            sys.exit(result.stderr)
        return time.perf_counter() - start


def run_trials(args: argparse.Namespace, trials: Any, ready: Any) -> None:
    import numpy as np
    import pyarrow.parquet as pq
    import xgboost as xgb

    ready.wait()
    frame = pq.read_table(args.data / "train", use_threads=False).to_pandas()
    label = frame.pop("label")
    is_held = np.random.default_rng(0).random(len(frame)) < VALID_FRACTION
    train = xgb.QuantileDMatrix(frame[~is_held], label[~is_held], nthread=1)
    valid = xgb.QuantileDMatrix(frame[is_held], label[is_held], ref=train, nthread=1)
    for trial in iter(trials.get, None):
        params = {"objective": "binary:logistic", "nthread": 1, **trial}
        xgb.train(params, train, args.rounds, evals=[(valid, "valid")], verbose_eval=False)


def with_xgboost(args: argparse.Namespace) -> float:
    """The clock starts once Python has imported its libraries."""
    trials: Any = multiprocessing.Queue()
    ready = multiprocessing.Barrier(WORKERS + 1)
    for values in itertools.product(*GRID.values()):
        trials.put(dict(zip(GRID, values, strict=True)))
    processes = []
    for _ in range(WORKERS):
        trials.put(None)
        processes.append(multiprocessing.Process(target=run_trials, args=(args, trials, ready)))
        processes[-1].start()
    ready.wait()
    start = time.perf_counter()
    for process in processes:
        process.join()
        if process.exitcode:
            sys.exit("plain XGBoost failed")
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder written by make_data.py")
    parser.add_argument("--copse", type=Path, default=Path("build/bin/copse"))
    parser.add_argument("--earlier", type=Path, help="another build's copse, to time beside it")
    parser.add_argument("--systems", default="default,one group,xgboost")
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    systems = {
        "default": lambda: with_copse(args.copse, args),
        "one group": lambda: with_copse(args.copse, args, "--parallel=1"),
        "xgboost": lambda: with_xgboost(args),
        "earlier": lambda: with_copse(args.earlier, args),
    }
    names = args.systems.split(",") + ["earlier"] * bool(args.earlier)
    runs: dict[str, list[float]] = {name: [] for name in names}
    for _, name in itertools.product(range(args.repeats), names):
        runs[name].append(round(systems[name](), 2))
    for name, seconds in runs.items():
        print(json.dumps({"system": name, "seconds": statistics.median(seconds), "runs": seconds}))


if __name__ == "__main__":
    main()
