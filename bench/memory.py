#!/usr/bin/env python3
"""Train with each --memory given; print the plan, each worker's peak and the time of a round.

The peak is measured from outside: anonymous memory of a worker and its children. "same_model" says
whether the bytes equal those of the first run.
"""

import argparse
import contextlib
import json
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
from compare import command_for, kilobytes


def worker_peaks(job: psutil.Popen) -> list[int]:
    peaks: dict[int, int] = {}
    while job.poll() is None:
        with contextlib.suppress(psutil.Error):
            for worker in (child for child in job.children() if child.name() == "copse-worker"):
                tree = [worker, *worker.children(recursive=True)]
                now = sum(kilobytes(f"/proc/{p.pid}/status", "RssAnon:") for p in tree)
                peaks[worker.pid] = max(peaks.get(worker.pid, 0), now)
        time.sleep(0.05)
    return sorted(peak >> 10 for peak in peaks.values())


def train(args: argparse.Namespace, memory: str, model: Path) -> dict:
    command = command_for("copse", str(args.data / "train"), args, str(model))
    with tempfile.TemporaryFile("w+") as events:
        job = psutil.Popen([*command, "--memory", memory, "--json"], stdout=events)
        peaks = worker_peaks(job)
        if job.returncode:
            raise subprocess.CalledProcessError(job.returncode, command)
        events.seek(0)
        done = json.loads(events.readlines()[-1])
    return {
        "memory": memory,
        "external": done["external_memory"],
        "planned_mb": sorted(worker["planned_memory_bytes"] >> 20 for worker in done["workers"]),
        "peak_mb": peaks,
        "seconds": round(done["seconds"], 1),
        "round_s": round(done["phases"]["train"] / args.rounds, 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder written by make_data.py")
    parser.add_argument("memory", nargs="+", help="each worker's --memory, such as 8G 300M")
    parser.add_argument("--copse", default="build/bin/copse")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    models = []
    for memory in args.memory:
        with tempfile.TemporaryDirectory() as folder:
            model = Path(folder, "model.ubj")
            figures = train(args, memory, model)
            models.append(model.read_bytes())
        print(json.dumps(figures | {"same_model": models[-1] == models[0]}), flush=True)


if __name__ == "__main__":
    main()
