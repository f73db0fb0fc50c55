#!/usr/bin/env python3
"""Scheduler overhead of Copse, Dask and Ray on two one-thread workers, with tasks that add numbers.

Prints tasks per second for independent tasks and for a binary reduction tree (submission and
gathering included, start-up not), and the median time of one task submitted and awaited alone.
"""

import argparse
import json
import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any


def add(a: int, b: int) -> int:
    return a + b


def seconds(run: Callable[[], object], expected: object) -> float:
    start = time.perf_counter()
    assert run() == expected
    return time.perf_counter() - start


def report(system: str, n: int, spread: Callable, tree: Callable, one: Callable) -> None:
    round_trip = statistics.median(seconds(partial(one, i), i + 1) for i in range(200))
    row = {
        "system": system,
        "map_per_s": round(n / seconds(spread, list(range(1, n + 1)))),
        "tree_per_s": round((n - 1) / seconds(tree, sum(range(n)))),
        "round_trip_us": round(round_trip * 1e6),
    }
    print(json.dumps(row), flush=True)


def reduce_pairs(level: list, combine: Callable) -> Any:
    while len(level) > 1:
        level = [combine(a, b) for a, b in zip(level[::2], level[1::2], strict=True)]
    return level[0]


def with_dask(n: int) -> None:
    import dask
    from distributed import Client, LocalCluster

    # Queuing saves memory, which these tasks do not need, and costs a round trip for each.
    dask.config.set({"distributed.scheduler.worker-saturation": "inf"})
    options = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as c,
    ):
        report(
            "dask",
            n,
            spread=lambda: c.gather(c.map(add, range(n), [1] * n, pure=False)),
            tree=lambda: reduce_pairs(list(range(n)), dask.delayed(add)).compute(),
            one=lambda i: c.submit(add, i, 1, pure=False).result(),
        )


def with_ray(n: int) -> None:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    ray.init(num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1")
    submit = ray.remote(add).remote
    report(
        "ray",
        n,
        spread=lambda: ray.get([submit(i, 1) for i in range(n)]),
        tree=lambda: ray.get(reduce_pairs(list(range(n)), submit)),
        one=lambda i: ray.get(submit(i, 1)),
    )


def with_copse(n: int) -> None:
    import copse

    with copse.Client(workers=2, threads=1) as c:
        report(
            "copse-python",
            n,
            spread=lambda: c.gather(c.map(add, range(n), [1] * n)),
            tree=lambda: reduce_pairs(list(range(n)), partial(c.submit, add)).result(),
            one=lambda i: c.submit(add, i, 1).result(),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["copse", "dask", "ray"])
    parser.add_argument("--log2-tasks", type=int, default=14)
    args = parser.parse_args()
    {"copse": with_copse, "dask": with_dask, "ray": with_ray}[args.peer](1 << args.log2_tasks)


if __name__ == "__main__":
    main()
