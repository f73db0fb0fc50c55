#!/usr/bin/env python3
"""Profile one worker of two threads with perf; print how much of each stage runs on one thread.

A sample of the rank is serial unless its call stack is inside an OpenMP region. It then counts for
XGBoost or for Copse, whichever has the innermost frame, and as unknown if its stack cannot be read.
Time in which a thread waits for the other is left out.
"""

import argparse
import collections
import json
import subprocess
import tempfile
from pathlib import Path

VARIANTS = {
    "auc": ["-p", "eval_metric=auc", "--valid-fraction", "0.2", "--score-training"],
    "folds": ["-p", "eval_metric=auc", "--folds", "3"],
}
STAGES = {"trainer_build": "build", "trainer_round": "rounds", "trainer_free": "end"}


def classify(frames: list[str]) -> tuple[str | None, str]:
    """The stage, if the stack shows it, and the kind of work. Frames go from the innermost."""
    stage = next((name for frame in frames for key, name in STAGES.items() if key in frame), None)
    owner = next((f for f in frames if "libgomp" in f or "xgboost" in f or "copse-" in f), "")
    if not owner:
        return stage, "unknown"
    if "libgomp" in owner:
        return stage, "waiting"
    if any("libgomp" in frame for frame in frames):
        return stage, "parallel"
    return stage, "xgboost_serial" if "libxgboost" in owner else "copse_serial"


def tally(profile: Path) -> dict[str, collections.Counter[str]]:
    command = ["perf", "script", "-i", str(profile), "-F", "tid,ip,sym,dso", "--no-inline"]
    samples = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    stage, rank_thread = None, None
    for sample in samples.strip().split("\n\n"):
        thread, *frames = (line.strip() for line in sample.splitlines())
        shown, kind = classify(frames)
        if shown is not None:
            stage, rank_thread = shown, thread
        if (
            stage is not None
            and kind != "waiting"
            and (thread == rank_thread or kind == "parallel")
        ):
            counts[stage][kind] += 1
    counts.pop("end", None)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder written by make_data.py")
    parser.add_argument("--copse", default="build/bin/copse")
    parser.add_argument("--rounds", default="20")
    args = parser.parse_args()
    for variant, flags in VARIANTS.items():
        with tempfile.TemporaryDirectory() as folder:
            profile = Path(folder, "perf.data")
            # With random addresses, perf often fails to unwind through the C library.
            record = [
                "setarch",
                "-R",
                "perf",
                "record",
                "-e",
                "cpu-clock",
                "-F",
                "499",
                "-o",
                str(profile),
            ]
            job = [args.copse, "train", str(args.data / "train"), "--label", "label", *flags]
            job += ["--model", f"{folder}/m.ubj", "--rounds", args.rounds]
            job += ["--local", "1", "--threads", "2"]
            subprocess.run(
                [*record, "--call-graph", "dwarf,16384", *job], capture_output=True, check=True
            )
            for stage, counts in tally(profile).items():
                total = sum(counts.values())
                shares = {kind: round(100 * n / total, 2) for kind, n in sorted(counts.items())}
                print(json.dumps({"job": variant, "stage": stage, "samples": total, **shares}))


if __name__ == "__main__":
    main()
