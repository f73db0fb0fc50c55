#!/usr/bin/env python3
"""The same Dask programs on Dask's own cluster and on Copse, each with two single-threaded workers.

Prints the seconds of each program after a warm-up, and its answer. "sync" runs them in one thread
with no scheduler, so half its time is about the least that two workers could take.
"""

import argparse
import contextlib
import json
import operator
import time
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd


def tree() -> float:
    level: list[Any] = list(range(1 << 13))
    while len(level) > 1:
        level = [
            dask.delayed(operator.add)(a, b) for a, b in zip(level[::2], level[1::2], strict=True)
        ]
    return level[0].compute()


def array() -> float:
    x = da.random.default_rng(0).random((6000, 6000), chunks=150)
    return ((x + x.T) - x.mean(axis=0)).std().compute()


def bag() -> float:
    numbers = db.range(400_000, npartitions=1000)
    return max(count for _, count in numbers.map(lambda n: n * n % 101).frequencies().compute())


def sales(part: int, rows: int = 250_000) -> pd.DataFrame:
    rng = np.random.default_rng(part)
    ids = np.arange(part * rows, (part + 1) * rows)
    return pd.DataFrame(
        {"id": ids, "shop": rng.integers(0, 5000, rows), "amount": rng.random(rows)}
    )


def labels(part: int, rows: int = 250_000, parts: int = 32) -> pd.DataFrame:
    ids = np.arange(part, rows * parts, parts)
    return pd.DataFrame({"id": ids, "fraud": ids % 97 == 0})


def group() -> float:
    return dd.from_map(sales, range(200)).groupby("shop").amount.mean().max().compute()


def join() -> float:
    joined = dd.from_map(sales, range(32)).merge(dd.from_map(labels, range(32)), on="id")
    return (joined.amount * joined.fraud).sum().compute()


PROGRAMS: list[Callable[[], float]] = [tree, array, bag, group, join]


def cluster(system: str) -> contextlib.AbstractContextManager:
    if system == "copse":
        import copse

        return copse.Client(workers=2, threads=1)
    if system == "dask":
        from distributed import Client

        return Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    return dask.config.set({"scheduler": "sync", "dataframe.shuffle.method": "tasks"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", choices=["copse", "dask", "sync"])
    system = parser.parse_args().system
    seconds, answers = {}, {}
    with cluster(system):
        dd.from_map(sales, range(8)).amount.sum().compute()
        da.ones(8, chunks=1).sum().compute()
        for program in PROGRAMS:
            start = time.perf_counter()
            answers[program.__name__] = float(f"{program():.9g}")
            seconds[program.__name__] = round(time.perf_counter() - start, 2)
    print(json.dumps({"system": system, "seconds": seconds, "answers": answers}), flush=True)


if __name__ == "__main__":
    main()
