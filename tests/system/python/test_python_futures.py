"""copse.Client and its futures."""

import asyncio
import concurrent.futures
import functools
import operator
import os
import random
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from cluster import Cluster, eventually, finish, start

import copse


def start_script(text: str) -> subprocess.Popen:
    Path("script.py").write_text(textwrap.dedent(text))
    return start(Path(sys.executable), "script.py")


def test_futures_are_dependencies_wherever_they_stand(client: copse.Client) -> None:
    one, two = client.submit(abs, -1), client.scatter(2)
    nested = client.submit(lambda x, *, k: (x["a"][0], k), {"a": [one]}, k=two)
    closed_over = client.submit(lambda: one + two)
    assert isinstance(one, concurrent.futures.Future)
    assert client.gather({"n": nested, "rest": (closed_over, 7)}) == {"n": (1, 2), "rest": (3, 7)}
    assert client.gather(iter(client.map(operator.add, [one, 5], [two, two, two]))) == [3, 7]


@pytest.mark.parametrize("seed", range(3))
def test_a_random_graph_gives_what_python_does(client: copse.Client, seed: int) -> None:
    def mix(size: int, *arrays: np.ndarray) -> np.ndarray:
        return np.resize(np.concatenate([np.arange(3), *arrays]) * 3 % 1009, size)

    rng, pairs = random.Random(seed), list[tuple[copse.Future, np.ndarray]]()
    for _ in range(150):
        inputs = rng.sample(pairs, min(len(pairs), rng.randrange(4)))
        size = rng.choice([1, 100, 600, 9000, 200_000])
        future = client.submit(mix, size, *(future for future, _ in inputs))
        pairs.append((future, mix(size, *(value for _, value in inputs))))
        if rng.random() < 0.5:
            pairs.pop(rng.randrange(len(pairs)))
    for found, (_, wanted) in zip(client.gather([f for f, _ in pairs]), pairs, strict=True):
        np.testing.assert_array_equal(found, wanted)


def test_the_standard_ways_of_waiting_work(client: copse.Client) -> None:
    slow, quick = client.submit(time.sleep, 60), client.submit(bytes, 10**6)
    assert copse.wait([slow, quick], return_when="FIRST_COMPLETED").done == {quick}
    assert next(copse.as_completed([slow, quick])) is quick
    with pytest.raises(TimeoutError, match="is running on local-"):
        slow.result(0.2)

    async def wait_for_both() -> int:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(slow, 0.01)
        return len(await quick) + await asyncio.wrap_future(client.submit(abs, -1))

    assert asyncio.run(wait_for_both()) == 10**6 + 1
    assert slow.cancelled()


def test_many_threads_share_a_client(client: copse.Client) -> None:
    def work(n: int) -> int:
        data = client.scatter(np.full(20_000, n))
        return sum(
            int(part[0]) for part in client.gather(client.map(np.multiply, [data] * 20, range(20)))
        )

    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        assert list(threads.map(work, range(16))) == [190 * n for n in range(16)]


def test_a_callback_keeps_its_future_and_may_wait_for_others(client: copse.Client) -> None:
    found = []
    client.submit(lambda: time.sleep(0.1) or bytes(10**5)).add_done_callback(
        lambda future: found.append(len(future.result()) + client.submit(abs, -1).result())
    )
    assert eventually(lambda: found) == [100_001]


def test_dropping_a_future_frees_its_result_or_ends_its_task(client: copse.Client) -> None:
    def stored_bytes() -> int:
        return sum(worker["result_bytes"] for worker in client.status()["workers"])

    large, endless = client.submit(bytes, 10**6), client.submit(time.sleep, 600)
    eventually(lambda: stored_bytes() > 10**6 and client.status()["tasks"]["running"] == 1)
    del large, endless
    eventually(lambda: stored_bytes() < 10**5 and client.status()["tasks"]["running"] == 0)


def test_cancelling_kills_the_task_and_cancels_its_dependents(client: copse.Client) -> None:
    endless = client.submit(lambda: (Path("pid").write_text(str(os.getpid())), time.sleep(600)))
    dependent = client.submit(len, endless)
    process = psutil.Process(
        int(eventually(lambda: Path("pid").exists() and Path("pid").read_text()))
    )
    client.cancel([endless])
    assert len(copse.wait([endless, dependent], 30).done) == 2 and dependent.cancelled()
    eventually(lambda: not process.is_running())
    with pytest.raises(concurrent.futures.CancelledError):
        client.gather([dependent])
    done = client.scatter(1)
    assert not done.cancel() and done.result() == 1


def test_the_options_of_tasks(cluster: Cluster) -> None:
    def fail_once() -> str:
        Path("tried").touch(exist_ok=False)
        raise OSError

    cluster.add_workers("a").add_workers("b", threads=3, flags=["--resources=ssd=1", "--gpus=7"])
    with copse.Client(cluster.address) as client:
        assert client.submit(os.getenv, "OMP_NUM_THREADS", threads=3, memory="1M").result() == "3"
        assert client.submit(os.getenv, "CUDA_VISIBLE_DEVICES", gpus=1).result() == "7"
        for options in ({"worker": "b"}, {"resources": {"ssd": 1}}):
            assert client.submit(os.getppid, **options).result() == cluster.workers["b"].pid
        assert type(client.submit(fail_once, retries=1).exception()) is FileExistsError
        with pytest.raises(copse.TimedOutError, match="ran past its time limit"):
            client.submit(time.sleep, 600, timeout=0.1).result()
        gate = client.submit(time.sleep, 0.3, worker="a")
        low, high = (
            client.submit(lambda _: time.monotonic(), gate, worker="a", priority=n) for n in (0, 1)
        )
        assert high.result() < low.result()
        assert client.submit(functools.partial(dict, timeout=3)).result() == {"timeout": 3}
        for name, value in {"retries": 256, "threads": 0, "memory": "much", "timeout": -1}.items():
            with pytest.raises(copse.UsageError, match=f"{name} must be"):
                client.submit(abs, 1, **{name: value})


def test_a_process_stays_warm_and_has_none_of_copse_s_libraries(client: copse.Client) -> None:
    def round_trip() -> tuple[int, int, str]:
        pd.DataFrame({"x": [1, 2]}).to_parquet("x.parquet")
        return (
            os.getpid(),
            pd.read_parquet("x.parquet").x.sum(),
            Path("/proc/self/maps").read_text(),
        )

    process, total, maps = client.submit(round_trip, worker="local-1").result()
    assert total == 3 and "libzmq" not in maps and "libxgboost" not in maps
    assert client.submit(os.getpid, worker="local-1").result() == process != os.getpid()


def test_large_arrays_are_mapped_and_may_be_changed(client: copse.Client) -> None:
    def change(frame: pd.DataFrame) -> tuple[str, float]:
        frame.iloc[0, 0] += 1
        address = frame.x.to_numpy().ctypes.data
        for line in Path("/proc/self/maps").read_text().splitlines():
            first, end = (int(part, 16) for part in line.split()[0].split("-"))
            if first <= address < end and address % 64 == 0:
                return line.split()[-1], frame.x.sum()
        raise AssertionError

    made = client.submit(lambda: pd.DataFrame({"x": np.zeros(10**6)}))
    for source in (made, made, client.scatter(made.result()), made.result()):
        file, total = client.submit(change, source, worker="local-1").result()
        assert "/copse-" in file and total == 1
    small = client.submit(lambda array: array.__iadd__(1), np.zeros(1000)).result()
    small += 1
    assert small.sum() == 2000


def test_a_function_is_sent_once_and_again_when_it_has_changed(client: copse.Client) -> None:
    table = list(range(50_000))

    def look_up(index: int) -> tuple[int, int]:
        return id(table), table[index]

    before = client.status()["tasks"]["done"]
    results = client.gather([client.submit(look_up, i, worker="local-1") for i in range(10)])
    results += client.gather(client.map(look_up, range(10), worker="local-1"))
    assert len({copy for copy, _ in results}) == 1
    assert client.status()["tasks"]["done"] - before == 20 + 1
    table[0] = -1
    assert client.submit(look_up, 0).result()[1] == -1


def test_what_a_map_s_calls_share_is_sent_once(client: copse.Client) -> None:
    before = client.status()["tasks"]["done"]
    futures = client.map(lambda i, array: array.__iadd__(i)[0], range(9), array=np.zeros(10**5))
    assert client.gather(futures) == list(range(9))
    assert client.status()["tasks"]["done"] - before == 9 + 1


def test_a_script_s_functions_classes_and_globals_travel() -> None:
    script = start_script("""
        import copse, dataclasses

        @dataclasses.dataclass
        class Point:
            x: int

        def main(point):
            return Point(point.x * factor)

        client = copse.Client()
        for factor in (2, 3, 4):
            print(client.submit(main, Point(1)).result() == Point(factor))
    """)
    assert finish(script).stdout.split() == ["True"] * 3


def test_a_local_module_is_sent_along_and_can_be_replaced(cluster: Cluster, monkeypatch) -> None:
    Path("own/tools").mkdir(parents=True)
    Path("own/tools/__init__.py").write_text("from tools.inner import answer")
    Path("own/tools/inner.py").write_text("def answer(): return 1")
    cluster.add_workers("a")
    monkeypatch.syspath_prepend("own")
    import tools

    with copse.Client(cluster.address) as client:
        with pytest.raises(copse.UsageError, match="on a: the worker lacks the module tools"):
            client.submit(tools.answer).result()
        client.upload_module(tools)
        cluster.add_workers("b")
        assert [client.submit(tools.answer, worker=name).result() for name in "ab"] == [1, 1]
        Path("own/tools/inner.py").write_text("def answer(): return 22")
        client.upload_module("own/tools")
        assert client.submit(tools.answer, worker="a").result() == 22
        with pytest.raises(copse.UsageError, match="neither"):
            client.upload_module("nowhere.py")


def test_what_tasks_print_reaches_the_client_within_a_limit(client: copse.Client, capsys) -> None:
    client.submit(lambda: [print("é\033[2J"), print("half", end="", file=sys.stderr)]).result()
    assert capsys.readouterr() == ("é\\x1b[2J\n", "half")
    client.submit(lambda: print("x" * 1_100_000)).result()
    printed = capsys.readouterr()
    assert 1_000_000 < len(printed.out) < 1_100_000 and "in its worker's log" in printed.err


@pytest.mark.parametrize(
    "waiting",
    [
        "client.submit(nap).result()",
        "client.gather(client.map(lambda _: nap(), range(4)))",
        "import dask; dask.delayed(nap)().compute()",
    ],
)
def test_ctrl_c_ends_a_wait_and_leaves_the_client_usable(waiting: str) -> None:
    script = start_script(f"""
        import copse, signal, time
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def nap():
            print("napping")
            time.sleep(600)

        with copse.Client(workers=1, threads=1) as client:
            try:
                {waiting}
            except KeyboardInterrupt:
                pass
            print(client.submit(abs, -5).result())
    """)
    assert script.stdout.readline() == "napping\n"
    script.send_signal(signal.SIGINT)
    assert finish(script, seconds=30).stdout.split()[-1] == "5"


def test_a_private_cluster_outlives_the_thread_that_made_it_but_not_a_killed_program(
    scratch_of_the_dead_is_elsewhere,
) -> None:
    script = start_script("""
        import concurrent.futures, copse, os, time
        with concurrent.futures.ThreadPoolExecutor() as threads:
            client = threads.submit(copse.Client).result()
        print(client.submit(os.getpid).result(), flush=True)
        time.sleep(600)
    """)
    task_process = psutil.Process(int(script.stdout.readline()))
    family = psutil.Process(script.pid).children(recursive=True)
    assert task_process in family and len(family) == 3
    script.kill()
    finish(script, status=None)
    eventually(lambda: all(not p.is_running() or p.status() == "zombie" for p in family))


def test_the_status_counts_tasks_by_name(client: copse.Client) -> None:
    futures = [*client.map(abs, range(3)), client.submit(int, "x"), client.submit(time.sleep, 60)]
    copse.wait(futures[:4])
    counts = {"waiting": 0, "ready": 0, "running": 0, "done": 0, "failed": 0}
    wanted = [("sleep", {"running": 1}), ("abs", {"done": 3}), ("int", {"failed": 1})]
    eventually(
        lambda: client.status()["functions"] == [{"name": n} | counts | c for n, c in wanted]
    )
