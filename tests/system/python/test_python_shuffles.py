"""Shuffles keep every row on hosts that share no folder, whatever becomes of a worker."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from cluster import Cluster, eventually, finish, start
from network import Network

# $COPSE_SHUFFLE_MIB is each worker's --memory. The data is four times that of all three.
MEMORY_MIB = int(os.environ.get("COPSE_SHUFFLE_MIB", "8"))
PROGRAM = """
import sys
import copse, dask, dask.bag as db, dask.dataframe as dd, numpy as np, pandas as pd

address, operation, size = sys.argv[1:]
parts = 24
rows = int(size) // parts // (1024 if operation == "groupby" else 64) + 1
total = parts * rows

def table(part):
    ids = np.random.default_rng(part).permutation(np.arange(part, total, parts))
    return pd.DataFrame({"id": ids} | {f"x{i}": ids + i for i in range(7)})

def records(part):
    return [(f"key {n % 997}", n, f"{n:1024}") for n in range(part, total, parts)]

with copse.Client(address) as client:
    frame = dd.from_map(table, range(parts))
    if operation == "groupby":
        bag = db.from_delayed([dask.delayed(records)(part) for part in range(parts)])
        groups = bag.groupby(lambda record: record[0])
        found = groups.map(lambda group: [record[1] for record in group[1]]).compute()
        assert len(found) == 997
    else:
        moved = {
            "merge": lambda: frame.merge(frame[["id"]].assign(id=total - 1 - frame.id), on="id"),
            "set_index": lambda: frame.set_index("id"),
            "shuffle": lambda: frame.shuffle("id"),
        }[operation]()
        # From all columns, so that Dask cannot leave any behind.
        ids = lambda part: (part.filter(like="x").sum(axis=1).to_numpy() - 21) // 7
        found = dask.compute(*map(dask.delayed(ids), moved.to_delayed()))
    assert np.array_equal(np.sort(np.concatenate(found)), np.arange(total))
"""


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("operation", ["merge", "set_index", "shuffle", "groupby"])
def test_no_row_is_lost(
    scratch_of_the_dead_is_elsewhere, network: Network, new_cluster: Cluster, operation: str
) -> None:
    def run() -> subprocess.Popen:
        arguments = (cluster.address, operation, 4 * 3 * MEMORY_MIB << 20)
        return start(Path(sys.executable), "-c", PROGRAM, *arguments, prefix=cluster.prefix)

    cluster = new_cluster
    cluster.prefix = network.add_host("head")
    cluster.start_scheduler(listen=f"{network.hosts['head']}:7786")
    for name in "abc":
        Path(name).mkdir()
        prefix = [*network.add_host(name), "env", f"TMPDIR={Path(name).absolute()}"]
        cluster.start_worker(name, "--memory", f"{MEMORY_MIB}M", prefix=prefix)
    cluster.await_workers(*"abc")
    finish(run(), seconds=600)
    tasks = cluster.status()["tasks"]["done"]
    client = run()
    eventually(lambda: cluster.status()["tasks"]["done"] > 1.3 * tasks, seconds=600)
    cluster.workers["b"].kill()
    assert cluster.status()["tasks"]["done"] < 2 * tasks, "it had ended before the loss"
    finish(client, seconds=600)
