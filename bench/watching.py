"""What `copse top` and the dashboard cost, and how they keep up with a large cluster.

Run it with .deps-test/bin/python, after `make bench-tasks`. It needs tmux and Chromium.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/system"))

from cluster import BUILD, copse
from viewers import Browser, Terminal


class Held:
    """A benchmark that waits, with its cluster running."""

    def __init__(self, name: str, *flags: str) -> None:
        command, pipe = [BUILD / "bench" / name, "--hold", *flags], subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        while (line := self.read()).startswith("{"):
            print(line, end="")
        address, key = line.split()
        self.flags = ("--scheduler", address, "--key", key)
        self.dashboard = copse("status", "--json", *self.flags).events[0]["dashboard"]

    def read(self) -> str:
        assert self.process.stdout
        return self.process.stdout.readline()

    def measure(self) -> dict[str, float]:
        print(file=self.process.stdin, flush=True)
        figures = json.loads(self.read())
        self.read()
        return figures

    def close(self) -> None:
        self.process.communicate(timeout=60)


@contextlib.contextmanager
def watching(held: Held, pages: list[Any], *top_flags: str) -> Iterator[Any]:
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Terminal(Path(folder), *held.flags, *top_flags)) as top,
    ):
        top.await_text("WORKER")
        for page in pages:
            page.driver.get(held.dashboard)
            page.await_text("#mode", "live")
        yield top
        for page in pages:
            assert page.run("return document.visibilityState") == "visible"
            page.driver.get("about:blank")


def measure_cost(pages: list[Any], pairs: int, log2_tasks: int) -> None:
    runs: dict[bool, list[dict[str, float]]] = {False: [], True: []}
    with contextlib.closing(Held("tasks", "--log2-tasks", str(log2_tasks))) as held:
        held.measure()
        for is_watched in [False, True, True, False] * (pairs // 2):
            with watching(held, pages) if is_watched else contextlib.nullcontext():
                time.sleep(1.5)  # for the browsers to finish loading or unloading
                runs[is_watched].append(held.measure())
    for name in ("map_per_s", "tree_per_s", "round_trip_us"):
        alone, watched = ([run[name] for run in runs[key]] for key in (False, True))
        changes = [100 * (b / a - 1) for a, b in zip(alone, watched, strict=True)]
        figures = {
            "alone": statistics.median(alone),
            "watched": statistics.median(watched),
            "mean_change_percent": round(statistics.mean(changes), 1),
            "standard_error": round(statistics.stdev(changes) / len(changes) ** 0.5, 1),
        }
        print(json.dumps({"figure": name, **figures}), flush=True)


def seconds_to_show_a_job(held: Held, top: Any) -> float:
    job = ("generate", "unused", "--rows", 1, "--features", 1, "--workers", 1024, "--detach")
    began = time.monotonic()
    number = copse(*job, *held.flags).stdout.strip()
    top.await_text(f"Job {number}: generate")
    return time.monotonic() - began


def seconds_to_repaint(page: Any) -> float:
    """From asking the scheduler until the frame after the one that shows its answer."""
    script = """const done = arguments[0];
        new PerformanceObserver((list, observer) => {
          observer.disconnect();
          const began = list.getEntries()[0].startTime;
          requestAnimationFrame(() => requestAnimationFrame(() => done(performance.now() - began)));
        }).observe({ type: "measure" });"""
    return page.driver.execute_async_script(script) / 1000


def measure_refresh(pages: list[Any], seconds: float) -> None:
    with (
        contextlib.closing(Held("scale")) as held,
        watching(held, pages, "--interval", "100ms") as top,
    ):
        top.await_text("Workers 1,000", "1.0M done")
        pages[0].await_text("#cluster-tiles", "1,000,00")
        time.sleep(seconds)
        for view, times in (
            ("top", [seconds_to_show_a_job(held, top) for _ in range(20)]),
            ("page", [seconds_to_repaint(pages[0]) for _ in range(20)]),
        ):
            figures = {"median_s": statistics.median(times), "slowest_s": max(times)}
            print(json.dumps({"view": view} | {k: round(v, 3) for k, v in figures.items()}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["cost", "refresh"])
    parser.add_argument("--pairs", type=int, default=20, help="of runs, with and without viewers")
    parser.add_argument("--log2-tasks", type=int, default=19)
    parser.add_argument("--history", type=float, default=30, help="seconds of it, for refresh")
    options = parser.parse_args()
    with contextlib.closing(Browser()) as first, contextlib.closing(Browser()) as second:
        if options.what == "cost":
            measure_cost([first, second], options.pairs, options.log2_tasks)
        else:
            measure_refresh([first, second], options.history)


if __name__ == "__main__":
    main()
