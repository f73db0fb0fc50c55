#!/usr/bin/env python3
"""Kill or freeze one of two workers at round 10; print how long each step of the recovery takes.

A spare worker is there to take over, so the job goes on as fast as before. "other" is what is left
of the time from the fault to the next new round.
"""

import argparse
import contextlib
import json
import os
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/system"))
from cluster import Cluster, finish  # noqa: E402

FAULT_ROUND = 10


def first_at(events: list[dict], **wanted: object) -> float:
    return next(event["at"] for event in events if wanted.items() <= event.items())


def phase_at(events: list[dict], phase: str) -> float:
    return first_at(events, event="phase", phase=phase)


def watch(cluster: Cluster, data: Path, model: Path, fault: signal.Signals) -> dict:
    options = ["--label", "label", "--model", model, "--rounds", 20, "--workers", 2, "--json"]
    job = cluster.start("train", data, *options)
    before: list[dict] = []
    after: list[dict] = []
    fault_at = 0.0
    for line in job.stdout:
        event = json.loads(line) | {"at": time.monotonic()}
        (after if fault_at else before).append(event)
        if event.get("round") == FAULT_ROUND:
            for process in psutil.Process(cluster.workers["b"].pid).children():
                process.send_signal(fault)
            cluster.workers["b"].send_signal(fault)
            fault_at = time.monotonic()
    finish(job)
    rounds = [event["at"] for event in before if event["event"] == "round"]
    round_s = statistics.median(b - a for a, b in zip(rounds, rounds[1:], strict=False))
    saved = max(
        (e["rounds"] for e in before + after if e.get("rounds", 99) <= FAULT_ROUND + 1), default=0
    )
    steps = {
        "noticed": first_at(after, event="warning") - fault_at,
        "load": phase_at(after, "cuts") - phase_at(after, "load"),
        "matrix": phase_at(after, "train") - phase_at(after, "matrix"),
        "rounds_again": (FAULT_ROUND + 1 - saved) * round_s,
    }
    total = first_at(after, round=FAULT_ROUND + 1) - round_s - fault_at
    first = {
        "first_load": phase_at(before, "cuts") - phase_at(before, "load"),
        "first_matrix": phase_at(before, "train") - phase_at(before, "matrix"),
    }
    seconds = steps | {"other": total - sum(steps.values()), "total": total} | first
    return {"fault": fault.name} | {name: round(value, 2) for name, value in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder written by make_data.py")
    data = parser.parse_args().data.resolve() / "train"
    for fault in (signal.SIGKILL, signal.SIGSTOP):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["COPSE_KEY_FILE"] = f"{folder}/key"
            cluster = Cluster(Path(folder, "logs")).start_scheduler()
            try:
                cluster.add_workers("a", "b", "spare", flags=["--scratch", folder])
                print(json.dumps(watch(cluster, data, Path(folder, "m.ubj"), fault)), flush=True)
            finally:
                with contextlib.redirect_stdout(None):
                    cluster.stop()


if __name__ == "__main__":
    main()
