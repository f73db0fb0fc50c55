#!/usr/bin/env python3
"""Train on one dataset with Copse and its peers in turn; print the medians of each one's runs.

Times count from the start of the command: until its imports are done and its cluster is up, until
the first round has ended, and until it exits. Memory is the peak of anonymous memory over the
process tree plus the growth of shared memory. Scratch is the peak of its temporary files.
"""

import argparse
import contextlib
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import xgboost as xgb
from sklearn.metrics import roc_auc_score

COPSE_FLAGS = {
    "copse": "--local {0} --threads 1",
    "copse-threads": "--local 1 --threads {0}",
    "copse-plain": "--local {0} --threads 1 --layout plain",
    "copse-exact": "--local {0} --threads 1 --cuts exact",
}


@dataclass
class Run:
    began: float = field(default_factory=time.perf_counter)
    seconds: float = 0
    startup_seconds: float = math.inf
    first_round_seconds: float = math.inf
    peak_bytes: int = 0
    scratch_bytes: int = 0
    output: list[str] = field(default_factory=list)

    def age(self) -> float:
        return time.perf_counter() - self.began

    def listen(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.output.append(line)
            if '"event":' in line:
                self.startup_seconds = min(self.startup_seconds, self.age())
            if '"event":"round"' in line:
                self.first_round_seconds = min(self.first_round_seconds, self.age())


def kilobytes(path: str, field: str) -> int:
    with contextlib.suppress(OSError), open(path) as lines:
        return next((int(line.split()[1]) for line in lines if line.startswith(field)), 0)
    return 0


def bytes_under(folder: str) -> int:
    with contextlib.suppress(OSError):
        return sum(512 * path.lstat().st_blocks for path in Path(folder).rglob("*"))
    return 0


def watch(command: list[str], limit_s: float = math.inf) -> Run:
    """Run a command to its end, or to the limit."""
    shared_before, run = kilobytes("/proc/meminfo", "Shmem:"), Run()
    with tempfile.TemporaryDirectory() as scratch:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        root = psutil.Popen(command, env=os.environ | {"TMPDIR": scratch}, **pipes)
        listener = threading.Thread(target=run.listen, args=(root.stdout,), daemon=True)
        listener.start()
        while root.poll() is None:
            with contextlib.suppress(psutil.Error):
                tree = [root, *root.children(recursive=True)]
                private = sum(kilobytes(f"/proc/{p.pid}/status", "RssAnon:") for p in tree)
                shared = kilobytes("/proc/meminfo", "Shmem:") - shared_before
                run.peak_bytes = max(run.peak_bytes, 1024 * (private + shared))
                run.scratch_bytes = max(run.scratch_bytes, bytes_under(scratch))
                if run.age() > limit_s:
                    for process in tree:
                        process.kill()
            time.sleep(min(0.2, run.age() / 50))
        run.seconds = run.age()
    listener.join(timeout=5)
    if root.returncode and run.seconds < limit_s:
        sys.exit(f"{''.join(run.output[-30:])}\n{' '.join(command)} exited with {root.returncode}")
    return run


def measure(command: list[str], limit_s: float = math.inf) -> tuple[float, int]:
    """The command's seconds and its peak bytes."""
    run = watch(command, limit_s)
    return run.seconds, run.peak_bytes


def command_for(system: str, train: str, args: argparse.Namespace, model: str) -> list[str]:
    rounds, workers = str(args.rounds), str(args.workers)
    if system not in COPSE_FLAGS:
        peer = [sys.executable, str(Path(__file__).with_name("peers.py")), system]
        return [*peer, train, model, "--rounds", rounds, "--workers", workers]
    job = [args.copse, "train", train, "--label", "label", "--model", model, "--rounds", rounds]
    params = ["-p", "objective=binary:logistic", "-p", "max_depth=6"]
    return [*job, *params, "--json", *COPSE_FLAGS[system].format(workers).split()]


def warm(folder: Path) -> None:
    """Puts the files in the page cache, or the first system alone would pay for the disk."""
    for file in folder.iterdir():
        file.read_bytes()


def run_once(system: str, args: argparse.Namespace) -> dict[str, float]:
    test = pq.read_table(args.data / "test.parquet").to_pandas()
    truth = test.pop("label")
    with tempfile.TemporaryDirectory() as folder:
        model = f"{folder}/model.ubj"
        warm(args.data / "train")
        run = watch(command_for(system, str(args.data / "train"), args, model))
        auc = roc_auc_score(truth, xgb.Booster(model_file=model).inplace_predict(test))
    return {
        "startup_s": round(run.startup_seconds, 2),
        "first_round_s": round(run.first_round_seconds, 2),
        "seconds": round(run.seconds, 2),
        "peak_mb": run.peak_bytes >> 20,
        "scratch_mb": run.scratch_bytes >> 20,
        "auc": round(auc, 5),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder written by make_data.py")
    others = ", ".join([*list(COPSE_FLAGS)[1:], "ray"])
    parser.add_argument("--systems", default="copse,dask,pandas,batches", help=f"also {others}")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--copse", default="build/bin/copse")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()

    runs: dict[str, list[dict[str, float]]] = {system: [] for system in args.systems.split(",")}
    for _ in range(args.repeats):
        for system, figures in runs.items():
            figures.append(run_once(system, args))
            print(system, json.dumps(figures[-1]), file=sys.stderr, flush=True)
    for system, figures in runs.items():
        medians = {name: statistics.median(run[name] for run in figures) for name in figures[0]}
        print(json.dumps({"system": system, **medians}))


if __name__ == "__main__":
    main()
