#!/usr/bin/env python3
"""Train on one dataset with Copse and its peers, one after another; print time, memory and AUC.

Time is the whole command's, cluster start included, so --rounds 1 gives the time to the first
round. Memory is the peak of anonymous memory over the process tree plus the growth of shared
memory, and is also given as a multiple of the data's size as float32.
"""

import argparse
import contextlib
import json
import math
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import xgboost as xgb
from sklearn.metrics import roc_auc_score


def kilobytes(path: str, field: str) -> int:
    with contextlib.suppress(OSError), open(path) as lines:
        return next((int(line.split()[1]) for line in lines if line.startswith(field)), 0)
    return 0


def measure(command: list[str], limit_s: float = math.inf) -> tuple[float, int]:
    """Run a command to its end, or to the limit; return its seconds and its peak bytes."""
    shared_before, peak = kilobytes("/proc/meminfo", "Shmem:"), 0
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        root = psutil.Popen(command, stdout=log, stderr=log)
        while root.poll() is None:
            with contextlib.suppress(psutil.Error):
                tree = [root, *root.children(recursive=True)]
                private = sum(kilobytes(f"/proc/{p.pid}/status", "RssAnon:") for p in tree)
                peak = max(peak, private + kilobytes("/proc/meminfo", "Shmem:") - shared_before)
                if time.perf_counter() - start > limit_s:
                    for process in tree:
                        process.kill()
            time.sleep(min(0.1, (time.perf_counter() - start) / 50))
        seconds = time.perf_counter() - start
        if root.returncode and seconds < limit_s:
            log.seek(0)
            sys.exit(f"{log.read()[-2000:]}\n{' '.join(command)} exited with {root.returncode}")
    return seconds, peak * 1024


def command_for(system: str, train: str, args: argparse.Namespace, model: str) -> list[str]:
    rounds, workers = str(args.rounds), str(args.workers)
    if system != "copse":
        peer = [sys.executable, str(Path(__file__).with_name("peers.py")), system]
        return [*peer, train, model, "--rounds", rounds, "--workers", workers]
    job = [args.copse, "train", train, "--label", "label", "--model", model, "--rounds", rounds]
    params = ["-p", "objective=binary:logistic", "-p", "max_depth=6"]
    return [*job, *params, "--local", workers, "--threads", "1"]


def warm(folder: Path) -> None:
    """Puts the files in the page cache, or the first system alone would pay for the disk."""
    for file in folder.iterdir():
        file.read_bytes()


def cells(file: Path) -> int:
    if file.suffix == ".csv":
        with file.open("rb") as lines:
            return (next(lines).count(b",") + 1) * sum(1 for _ in lines)
    footer = pq.read_metadata(file)
    return int(footer.num_rows * footer.num_columns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder written by make_data.py")
    parser.add_argument("--systems", default="copse,dask,ray,pandas")
    parser.add_argument("--copse", default="build/bin/copse")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()

    raw_bytes = sum(4 * cells(file) for file in (args.data / "train").iterdir())
    test = pq.read_table(args.data / "test.parquet").to_pandas()
    truth = test.pop("label")
    for system in args.systems.split(","):
        with tempfile.TemporaryDirectory() as folder:
            model = f"{folder}/model.ubj"
            warm(args.data / "train")
            seconds, peak = measure(command_for(system, str(args.data / "train"), args, model))
            auc = roc_auc_score(truth, xgb.Booster(model_file=model).inplace_predict(test))
        figures = {"seconds": round(seconds, 2), "peak_mb": peak >> 20, "auc": round(auc, 5)}
        row = {"system": system, **figures, "peak_over_raw": round(peak / raw_bytes, 2)}
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
