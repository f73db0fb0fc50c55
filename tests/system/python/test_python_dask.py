"""Dask's collections, joblib and notebooks on a client."""

import collections
import gc
import operator
import os
import pty
import random
import subprocess
import sys
import time
from pathlib import Path

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import joblib
import nbclient
import nbformat
import numpy as np
import pandas as pd
import psutil
import pytest
from cluster import SANITIZED, eventually
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV

import copse


def stored_bytes(client: copse.Client) -> int:
    return sum(worker["result_bytes"] for worker in client.status()["workers"])


def test_the_latest_open_client_is_the_default() -> None:
    def parent() -> int:
        return dask.delayed(os.getppid)().compute()

    with copse.Client() as first:
        with copse.Client() as second:
            assert parent() == second.submit(os.getppid).result()
        assert parent() == first.submit(os.getppid).result()
    assert parent() == os.getppid() and dask.config.get("dataframe.shuffle.method") is None


@pytest.mark.parametrize("seed", range(4))
def test_a_random_graph_gives_what_dask_s_own_scheduler_does(
    client: copse.Client, seed: int
) -> None:
    def mix(*values: object) -> int:
        return hash(tuple(int(np.sum(value)) for value in values)) % 1000

    rng = random.Random(seed)
    graph: dict[str, object] = {"k0": 1}
    for i in range(1, 300):
        recent = [f"k{rng.randrange(max(0, i - rng.choice([1, 9])), i)}" for _ in range(3)]
        constant = np.full(rng.choice([1, 20_000]), i)
        tasks = [(mix, *recent[:count]) for count in (1, 1, 1, 2, 3)]
        graph[f"k{i}"] = rng.choice([recent[0], constant, *tasks])
    keys = [rng.sample(sorted(graph), 5), "k299", ["k299", ["k0"]]]
    np.testing.assert_equal(client.get(graph, keys), dask.get(graph, keys))
    eventually(lambda: stored_bytes(client) < 20_000)


@pytest.mark.parametrize("kind", [dict, lambda items: collections.defaultdict(str, items), list])
def test_tasks_pick_items_of_one_result(client: copse.Client, kind) -> None:
    def make(second):
        items = [np.arange(5000), second, "text"]
        return items if kind is list else kind(enumerate(items))

    for second in (2, lambda: 2):
        whole = dask.delayed(make)(second)
        first, other, third = dask.compute(whole[0], whole[1], whole[2])
        assert first.sum() == 4999 * 2500 and third == "text"
        assert (other() if callable(second) else other) == 2


@pytest.mark.skipif(SANITIZED, reason="the sanitizer holds on to freed memory")
def test_an_idle_process_gives_its_memory_back(client: copse.Client) -> None:
    def churn() -> tuple[int, int]:
        import pyarrow

        held = [pyarrow.repeat(1, 1 << 20) for _ in range(10)] + [n * b"x" for n in [8 << 20] * 10]
        return os.getpid(), psutil.Process().memory_info().rss if held else 0

    pid, peak = client.submit(churn).result()
    eventually(lambda: psutil.Process(pid).memory_info().rss < peak - (120 << 20))


def test_a_faulty_graph_is_refused(client: copse.Client) -> None:
    with pytest.raises(RuntimeError, match="Cycle"):
        client.get({"a": (abs, "b"), "b": (abs, "a")}, "a")
    with pytest.raises(KeyError, match="lacks the key 'b'"):
        client.get({"a": 1}, "b")


def test_a_failure_is_raised_at_once_and_ends_the_rest(client: copse.Client) -> None:
    endless, failing = dask.delayed(time.sleep)(600), dask.delayed(operator.truediv)(1, 0)
    with pytest.raises(ZeroDivisionError) as caught:
        dask.compute(endless, dask.delayed(max)(failing, failing, dask.delayed(abs)(1)))
    eventually(lambda: client.status()["tasks"]["running"] == 0)
    assert "on worker" in str(caught.value.__cause__)


def test_options_come_from_keywords_and_annotations(client: copse.Client) -> None:
    def fail_once(name: str) -> str:
        if not Path(name).exists():
            Path(name).touch()
            raise OSError
        return name

    with dask.annotate(retries=1):
        annotated = dask.delayed(fail_once)("a")
    assert annotated.upper().compute(optimize_graph=False) == "A"
    assert dask.delayed(fail_once)("b").compute(retries=1) == "b"


def test_persisted_partitions_stay_on_the_workers_until_they_are_dropped(
    client: copse.Client,
) -> None:
    def make(part: int) -> pd.DataFrame:
        with open("calls", "a") as calls:
            calls.write("x")
        return pd.DataFrame({"n": np.full(100_000, part)})

    frame = dd.from_map(make, range(6), meta={"n": "int64"}).persist()
    array, bag = dask.persist(
        da.ones(10**5, chunks=10**4) * 2, db.range(10, npartitions=2).map(abs)
    )
    assert len(copse.wait(copse.futures_of(frame)).done) == 6
    assert dask.compute(frame.n.sum(), array[5:].sum(), bag.sum()) == (1_500_000, 199_990, 45)
    assert len(frame.persist()) == 600_000 and Path("calls").read_text() == "x" * 6
    eventually(lambda: stored_bytes(client) > 4_800_000)
    del frame, array, bag
    gc.collect()
    eventually(lambda: stored_bytes(client) < 100_000)


def test_producers_do_not_outrun_consumers(client: copse.Client, scratch: Path) -> None:
    def consume(*parts: np.ndarray) -> int:
        time.sleep(0.01)
        return sum(1 for _ in scratch.glob("copse-*/copse-*/client-*/result-*"))

    parts = [dask.delayed(np.ones)(50_000, dask_key_name=f"part-{i}") for i in range(300)]
    kept = dask.compute(*map(dask.delayed(consume), parts[::2], parts[1::2]))
    assert 2 <= max(kept) < 40


def test_a_frame_s_disk_shuffle_runs_as_tasks() -> None:
    rows = pd.DataFrame({"x": range(100), "y": range(100, 200)})
    frame = dd.from_pandas(rows, npartitions=4)
    with copse.Client(), dask.config.set({"dataframe.shuffle.method": "disk"}):
        pd.testing.assert_frame_equal(frame.shuffle("x").compute().sort_index(), rows)
        merged = frame.merge(frame.assign(x=99 - frame.x), on="x", broadcast=False).persist()
        assert list((merged.y_x + merged.y_y).compute()) == [299] * 100


def test_the_shuffle_that_would_lose_rows_is_refused() -> None:
    early = db.range(100, npartitions=4).groupby(lambda n: n % 3)
    frame = dd.from_pandas(pd.DataFrame({"x": range(100)}), npartitions=4)
    with copse.Client() as client:
        for collection in (early, frame.shuffle("x", shuffle_method="disk").to_delayed()[0]):
            with pytest.raises(copse.UsageError, match='"disk" shuffle'):
                collection.compute()
        renamed = {
            "store": (lambda: __import__("partd").Dict(),),
            "a": (max, "store", "store", "b"),
        }
        with pytest.raises(copse.UsageError, match='"disk" shuffle'):
            client.get(renamed | {"b": (int,)}, "a")


def test_a_terminal_shows_progress() -> None:
    script = "import copse, dask, time; copse.Client(); dask.delayed(time.sleep)(1).compute()"
    reader, terminal = pty.openpty()
    subprocess.run([sys.executable, "-c", script], stderr=terminal, check=True)
    shown = os.read(reader, 65536).decode()
    os.close(reader), os.close(terminal)
    assert "] 0/1 tasks, " in shown and shown.endswith("\r\033[K")


def test_a_notebook_runs_under_a_real_kernel() -> None:
    cells = [
        "import copse, dask, time; client = copse.Client(workers=2, threads=1)",
        "def slow(n):\n    time.sleep(0.4); print('did', n); return n * factor\nfactor = 2",
        "sum(dask.compute(*map(dask.delayed(slow), range(4))))",
        "factor = 3\nawait client.submit(slow, 5)",
        "client.close()",
    ]
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)])
    nbclient.execute(notebook, timeout=120)
    summed, awaited = (str(notebook.cells[i].outputs) for i in (2, 3))
    assert "4/4 tasks" in summed and "did 3" in summed and "'text/plain': '12'" in summed
    assert "'text/plain': '15'" in awaited


def test_joblib_runs_a_search_and_sends_its_data_once(client: copse.Client) -> None:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 20))
    search = GridSearchCV(Ridge(), {"alpha": [0.1, 10, 1e4]}, cv=3)
    wanted = search.fit(x, x[:, 0]).cv_results_["mean_test_score"]
    with joblib.parallel_config(backend="copse"):
        np.testing.assert_allclose(search.fit(x, x[:, 0]).cv_results_["mean_test_score"], wanted)
        status = client.status()
        (fits,) = status["functions"]
        assert fits["name"] == "_fit_and_score" and status["tasks"]["done"] - fits["done"] <= 3
        assert os.getpid() not in joblib.Parallel()(joblib.delayed(os.getpid)() for _ in range(9))
        with pytest.raises(ValueError, match="non-negative"):
            joblib.Parallel()(joblib.delayed(time.sleep)(n) for n in (-1, 600))
    eventually(lambda: client.status()["tasks"]["running"] == 0)
