#!/usr/bin/env python3
"""Try Copse on real GPUs: its model against the CPUs', its memory against its plan, and its time
beside plain XGBoost. The GPUs must be otherwise idle. Exits with 1 if a check fails."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

FILES = 16
PLAIN_XGBOOST = """
import sys
sys.base_prefix = sys.argv[3]  # The package loads its library from there.
import pandas, xgboost
frame = pandas.read_parquet(sys.argv[1])
label = frame.pop("label")
matrix = xgboost.QuantileDMatrix(frame, label, enable_categorical=True)
xgboost.train({"device": "cuda", "objective": "binary:logistic"}, matrix, int(sys.argv[2]))
"""


@dataclass
class Run:
    seconds: float
    gpu_bytes: int  # the most that any GPU had in use, beyond what it had before
    events: list[dict[str, Any]]


def write_data(folder: Path, rows: int, features: int, has_gaps: bool) -> None:
    """With gaps there is also a category, so that both of the device's feeds are used."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    for part in range(FILES):
        cells = rng.standard_normal((rows // FILES, features), dtype=np.float32)
        margin = cells[:, 0] * cells[:, 1] + cells[:, 2] + rng.logistic(size=len(cells))
        frame = pd.DataFrame(cells).add_prefix("x")
        if has_gaps:
            codes = rng.integers(0, 4, len(cells))
            frame["kind"] = pd.Categorical.from_codes(codes, ["a", "b", "c", "d"])
            frame["x2"] = frame["x2"].where(rng.random(len(cells)) > 0.05)
            margin += codes == 2
        frame.assign(label=(margin > 0).astype("int8")).to_parquet(folder / f"{part:02}.parquet")


def used_bytes(gpus: str) -> np.ndarray:
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "-i", gpus]
    return np.array(subprocess.check_output(query, text=True).split(), dtype=np.int64) << 20


def watch(command: list[Any], gpus: str) -> Run:
    before, peak, began = used_bytes(gpus), 0, time.monotonic()
    env = os.environ | {"CUDA_VISIBLE_DEVICES": gpus, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, env=env)
        while process.poll() is None:
            peak = max(peak, int((used_bytes(gpus) - before).max()))
            time.sleep(0.02)
        if process.returncode:
            sys.exit(f"{' '.join(map(str, command))} exited with {process.returncode}")
        output.seek(0)
        return Run(time.monotonic() - began, peak, [json.loads(line) for line in output])


def verdict(holds: bool, text: str) -> bool:
    print(f"{'ok   ' if holds else 'FAILS'} {text}", flush=True)
    return holds


def check_shape(args: argparse.Namespace, data: Path) -> bool:
    folder, on_gpus = data.parent, ["-p", "device=cuda", "--gpus", args.gpus]
    train = [args.copse, "train", data, "--label", "label", "--rounds", args.rounds, "--json"]
    peer = [sys.executable, "-c", PLAIN_XGBOOST, data, args.rounds, args.xgboost]
    copse, plain = [], []
    for _ in range(args.repeats):
        copse.append(watch([*train, "--model", folder / "gpu.ubj", *on_gpus], args.gpus))
        plain.append(watch(peer, args.gpus))
    cpu = watch([*train, "--model", folder / "cpu.ubj"], args.gpus)

    def score(model: str, *flags: str) -> np.ndarray:
        job = [args.copse, "predict", data / "00.parquet", "--model", folder / model, "--json"]
        watch([*job, "--out", folder / "scores.parquet", *flags], args.gpus)
        return pd.read_parquet(folder / "scores.parquet").to_numpy()

    scores = score("gpu.ubj")
    model_gap = float(np.abs(scores - score("cpu.ubj")).mean())
    scoring_gap = float(np.abs(scores - score("gpu.ubj", *on_gpus)).max())
    warnings = [event["message"] for event in copse[0].events if event["event"] == "warning"]
    planned = copse[0].events[-1]["workers"][0]["planned_gpu_bytes"]
    peak = max(run.gpu_bytes for run in copse)

    print(f"\n{data.name}: {args.rows:,} rows of {args.features} features, {args.rounds} rounds")
    for name, runs in [("Copse", copse), ("XGBoost, one GPU", plain), ("Copse on CPUs", [cpu])]:
        seconds = statistics.median(run.seconds for run in runs)
        print(f"      {name:18}{seconds:7.1f} s {max(r.gpu_bytes for r in runs) >> 20:7} MiB a GPU")
    verdicts = [
        verdict(not warnings, f"the rehearsal and the device's feed: {warnings or 'no warning'}"),
        # Sums are rounded otherwise on a GPU, so a tie between splits may fall the other way.
        verdict(model_gap < 0.01, f"the CPUs' model differs by {model_gap:.2g} on average"),
        verdict(scoring_gap < 1e-5, f"predicting on GPUs differs by at most {scoring_gap:.2g}"),
        verdict(0 < peak <= planned / 0.9, f"{planned >> 20} MiB planned, {peak >> 20} used"),
    ]
    return all(verdicts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copse", default="build/gpu/bin/copse")
    parser.add_argument(
        "--xgboost", default=sys.base_prefix, help="the prefix of the peer's library"
    )
    parser.add_argument("--gpus", default="0", help="ids as nvidia-smi has them, such as 0,1")
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--features", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    passed = True
    for name, has_gaps in [("dense", False), ("gaps", True)]:
        with tempfile.TemporaryDirectory() as folder:
            write_data(Path(folder, name), args.rows, args.features, has_gaps)
            passed &= check_shape(args, Path(folder, name))
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
