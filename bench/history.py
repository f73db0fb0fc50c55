#!/usr/bin/env python3
"""Train many small jobs on one cluster, then time the views and weigh the scheduler."""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/system"))
from cluster import Cluster, copse, eventually
from viewers import Api, Browser

BATCH = 200


def median_seconds(action: Callable[[], object]) -> float:
    runs = []
    for _ in range(5):
        start = time.perf_counter()
        action()
        runs.append(time.perf_counter() - start)
    return round(statistics.median(runs), 3)


def measure(cluster: Cluster, when: str) -> None:
    url, browser = Api(cluster).url, Browser()

    def open_page(address: str, wanted: str) -> None:
        browser.driver.get("about:blank")
        browser.driver.get(url + address)
        eventually(lambda: wanted in browser.text())

    old_jobs = iter(range(2, 7))
    figures = {
        "copse jobs": median_seconds(lambda: cluster.copse("jobs")),
        "copse jobs, all": median_seconds(lambda: cluster.copse("jobs", "--limit", 10**6)),
        "copse jobs --tag": median_seconds(lambda: cluster.copse("jobs", "--tag", "run=7")),
        "the cluster's page": median_seconds(lambda: open_page("", "valid-logloss")),
        "an old job's page": median_seconds(lambda: open_page(f"#jobs/{next(old_jobs)}", "sha256")),
    }
    browser.close()
    status = Path(f"/proc/{cluster.scheduler.pid}/status").read_text()
    peak_mb = int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    rss_mb = psutil.Process(cluster.scheduler.pid).memory_info().rss / 1e6
    print(json.dumps({"when": when, "rss_mb": round(rss_mb), "peak_mb": round(peak_mb)} | figures))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=20)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        flags = ["--state", folder / "state", "--http", "127.0.0.1:0"]
        cluster = Cluster(folder / "logs").start_scheduler(*flags).add_workers("a")
        copse("generate", folder / "data", "--rows", 500, "--features", 5)
        cluster.copse("load", folder / "data", "--label=label", "--valid-fraction=0.2", "--name=d")
        for number in range(args.jobs):
            options = ["--rounds", args.rounds, "-pmax_depth=2", "--tag", f"run={number}"]
            job = cluster.copse("train", "@d", *options, "--detach").stdout.strip()
            if number % BATCH == 0 or number == args.jobs - 1:
                cluster.copse("wait", job)
        measure(cluster, "after the jobs")
        cluster.scheduler.terminate()
        cluster.scheduler.wait()
        start = time.perf_counter()
        cluster.start_scheduler(*flags)
        measure(cluster, f"after a restart of {time.perf_counter() - start:.1f} s")
        cluster.stop()


if __name__ == "__main__":
    main()
