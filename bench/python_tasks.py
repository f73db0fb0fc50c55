#!/usr/bin/env python3
"""Run peer_tasks.py and dask_graphs.py on each system in turn; print medians and peak memory."""

import argparse
import json
import statistics
import sys
from pathlib import Path

from compare import watch

SYSTEMS = {"peer_tasks": ["copse", "ray", "dask"], "dask_graphs": ["copse", "dask"]}


def run_once(script: str, system: str) -> dict[str, float]:
    run = watch([sys.executable, str(Path(__file__).with_name(f"{script}.py")), system])
    row = json.loads(next(line for line in run.output if line.startswith('{"system"')))
    answers = {f"{name}_answer": value for name, value in row.get("answers", {}).items()}
    figures = row.get("seconds") or {name: row[name] for name in row if name != "system"}
    return {**figures, **answers, "peak_mb": run.peak_bytes >> 20}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("script", choices=SYSTEMS)
    parser.add_argument("--systems", help="default: all that the script has")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    systems = args.systems.split(",") if args.systems else SYSTEMS[args.script]
    turns = [[run_once(args.script, system) for system in systems] for _ in range(args.repeats)]
    for system, runs in zip(systems, zip(*turns, strict=True), strict=True):
        medians = {name: statistics.median(run[name] for run in runs) for name in runs[0]}
        print(json.dumps({"system": system, **medians}))


if __name__ == "__main__":
    main()
