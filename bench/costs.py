#!/usr/bin/env python3
"""Fit the constants of scheduler/data/cost_model.c to rounds on one and on two workers.

It prints each run beside the fitted time, and then the constants in nanoseconds.
"""

import argparse
import itertools
import json
import math
import statistics
import subprocess
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from make_data import partition
from scipy.optimize import nnls

SHAPES = [(10_000, 10), (100_000, 30), (1_000_000, 5), (1_000_000, 50), (100_000, 300)]
DEPTHS = [2, 4, 6, 8]
BINS_PER_FEATURE, HISTOGRAM_BIN_BYTES, LEAF_ROWS = 256, 16, 64
ROOT_PASSES = 2.5
VALID_FRACTION = 0.25
ROUNDS, REPEATS = 12, 3


@dataclass
class Run:
    rows: int
    features: int
    depth: int
    workers: int
    valid_fraction: float

    def terms(self) -> dict[str, float]:
        """What each constant is multiplied by."""
        valid = self.rows * self.valid_fraction
        nodes = min(2**self.depth - 1, self.rows / LEAF_ROWS + 1)
        levels, hops = math.log2(nodes + 1), 2 * (self.workers - 1)
        passes = levels + ROOT_PASSES
        node_bins = nodes * self.features * BINS_PER_FEATURE
        return {
            "CELL_PASS_NS": passes * (self.rows - valid) * self.features / self.workers,
            "ROW_PASS_NS": passes * self.rows / self.workers,
            "NODE_BIN_NS": node_bins,
            "HISTOGRAM_BYTE_NS": node_bins / 2 * HISTOGRAM_BIN_BYTES * hops / self.workers,
            "HOP_NS": levels * hops,
        }


def measure(copse: Path, folder: Path, run: Run) -> tuple[float, float]:
    """Returns the seconds of a round, and the nanoseconds of one thread to build a cell."""
    flags = f"--label label --threads 1 --local {run.workers} -p max_depth={run.depth} --json"
    flags += f" --rounds {ROUNDS} --model {folder}/model.ubj"
    flags += f" --valid-fraction {run.valid_fraction}" * (run.valid_fraction > 0)
    command = [str(copse), "train", str(folder / "rows.parquet"), *flags.split()]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    events = [json.loads(line) for line in output.splitlines()]
    ends = [event["seconds"] for event in events if event["event"] == "round"]
    building = events[-1]["phases"]["cuts"] + events[-1]["phases"]["matrix"]
    cells = run.rows * run.features / run.workers
    return max(ends[-1] - ends[0], 0.001) / (ROUNDS - 1), building * 1e9 / cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copse", type=Path, default=Path("build/bin/copse"))
    args = parser.parse_args()
    runs, seconds, build_ns = [], [], []
    for rows, features in SHAPES:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            table = partition(1, rows, features + 3, 0, 1).drop_columns(["f0", "f1", "f2"])
            pq.write_table(table, folder / "rows.parquet", row_group_size=rows // 8)
            for depth, workers in itertools.product(DEPTHS, [1, 2]):
                runs.append(Run(rows, features, depth, workers, VALID_FRACTION * (depth % 4 == 0)))
                times = [measure(args.copse, folder, runs[-1]) for _ in range(REPEATS)]
                seconds.append(statistics.median(time for time, _ in times))
                build_ns.append(statistics.median(time for _, time in times))

    # Each run counts by its relative error.
    terms = np.array([list(run.terms().values()) for run in runs])
    constants = nnls(terms / np.array(seconds)[:, None] / 1e9, np.ones(len(runs)))[0]
    fitted = terms @ constants / 1e9
    for run, measured, expected in zip(runs, seconds, fitted, strict=True):
        times_ms = {"round_ms": round(measured * 1e3, 2), "fitted_ms": round(expected * 1e3, 2)}
        print(json.dumps(asdict(run) | times_ms))
    summary = {name: round(ns, 2) for name, ns in zip(runs[0].terms(), constants, strict=True)}
    summary["BUILD_CELL_NS"] = round(statistics.median(build_ns))
    summary["median_error"] = round(float(np.median(abs(fitted / seconds - 1))), 2)
    print(json.dumps(summary))


if __name__ == "__main__":
    main()
