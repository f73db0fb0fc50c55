"""What Python's users hear when a task, a worker or the connection fails."""

import concurrent.futures
import os
import shutil
import signal
import sys
import threading
import time
import traceback
import warnings
from pathlib import Path

import pytest
from cluster import Cluster, eventually

import copse

pytestmark = pytest.mark.usefixtures("scratch_of_the_dead_is_elsewhere")


def python_that(runs_first: str) -> Path:
    """This Python, but for what those lines change."""
    Path("custom").mkdir()
    Path("custom/sitecustomize.py").write_text(runs_first)
    program = Path("custom/python").absolute()
    program.write_text(
        f'#!/bin/sh\nPYTHONPATH={program.parent}:$PYTHONPATH exec {sys.executable} "$@"'
    )
    program.chmod(0o755)
    return program


def test_an_exception_is_raised_as_itself_also_by_dependents(client: copse.Client) -> None:
    class Fussy(Exception):
        def __init__(self, first: int, second: int) -> None:
            super().__init__(f"{first} and {second}")
            self.total = first + second

    def complain(n: int) -> None:
        raise Fussy(n, 2)

    roots = client.map(complain, range(200))
    direct = client.submit(len, client.submit(len, client.submit(complain, 500)))
    copse.wait(roots)
    for future, total in [(roots[7], 9), (direct, 502), (client.submit(len, roots[0]), 2)]:
        with pytest.raises(Fussy, match=f"^{total - 2} and 2$") as caught:
            future.result()
        assert caught.value.total == total
        shown = "".join(traceback.format_exception(caught.value))
        assert "on worker local-" in shown and "in complain\n    raise Fussy(n, 2)" in shown


@pytest.mark.parametrize("make_detail", [threading.Lock, lambda: bytes(10**6)])
def test_an_exception_that_cannot_travel_is_still_described(
    client: copse.Client, make_detail
) -> None:
    def complain() -> None:
        error = KeyError("lost")
        error.detail = make_detail()
        raise error

    with pytest.raises(copse.Error, match=r"\(complain\) failed on local-.: KeyError: 'lost'"):
        client.submit(complain).result()


def test_a_crash_names_its_signal_and_the_worker_goes_on(client: copse.Client) -> None:
    with pytest.raises(copse.CrashError, match="on local-1: its process was killed by SIGSEGV"):
        client.submit(signal.raise_signal, signal.SIGSEGV, worker="local-1").result()
    with pytest.raises(copse.CrashError, match="exited with status 86"):
        client.submit(os._exit, 86).result()
    assert client.submit(sys.exit, 3).exception().code == 3
    assert client.submit(abs, -1, worker="local-1").result() == 1


def test_what_cannot_be_pickled_is_refused_at_once(client: copse.Client) -> None:
    with pytest.raises(copse.UsageError, match="call of id cannot be pickled: .*lock"):
        client.submit(id, threading.Lock())
    with pytest.raises(copse.UsageError, match="cannot be pickled: .*lock"):
        client.scatter(threading.Lock())
    with pytest.raises(copse.UsageError, match="on local-.: its result cannot be pickled: .*lock"):
        client.submit(threading.Lock, retries=200).result()
    with copse.Client() as other, pytest.raises(copse.UsageError, match="another client"):
        client.submit(abs, other.scatter(1))
    assert client.submit(abs, -1).result() == 1


@pytest.mark.parametrize(
    ("runs_first", "cause"),
    [
        (None, "the worker has no Python: it cannot start /nowhere/python"),
        ("import sys; sys.modules['copse'] = None", "the worker's Python, .*, cannot import copse"),
        (
            "import copse._serving, sys; sys.version_info = (3, 99, 0, 'final', 0)",
            "the worker has Python 3.99 and the client 3.11",
        ),
    ],
)
def test_an_unfit_python_is_named_with_its_worker(cluster: Cluster, runs_first, cause: str) -> None:
    program = "/nowhere/python" if runs_first is None else python_that(runs_first)
    cluster.add_workers("odd", flags=["--python", program])
    with copse.Client(cluster.address) as client:
        for future in client.map(lambda n: n, range(3), retries=100):
            with pytest.raises(copse.UsageError, match=f"failed on odd: {cause}"):
                future.result()


def test_other_versions_of_packages_get_one_warning(cluster: Cluster) -> None:
    program = python_that("")
    Path("custom/pandas-0.1.dist-info").mkdir()
    Path("custom/pandas-0.1.dist-info/METADATA").write_text("Name: pandas\nVersion: 0.1\n")
    cluster.add_workers("a", "b", flags=["--python", program])
    with copse.Client(cluster.address) as client, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [client.submit(abs, -1, worker=name).result() for name in "abab"] == [1] * 4
    (warning,) = caught
    assert warning.category is copse.VersionWarning
    assert str(warning.message).startswith("worker a has pandas 0.1 (here 2.")


def test_a_lost_result_is_computed_again(cluster: Cluster) -> None:
    cluster.add_workers("a")
    with copse.Client(cluster.address) as client:
        doubled = client.submit(lambda data: data * 2, client.submit(bytes, 10**6))
        copse.wait([doubled])
        cluster.workers["a"].kill()
        cluster.add_workers("b")
        assert doubled.result() == bytes(2 * 10**6)


def test_losing_the_scheduler_fails_all_that_waits(cluster: Cluster) -> None:
    cluster.add_workers("a")
    with copse.Client(cluster.address) as client:
        unfetched, endless = client.scatter(bytes(10**5)), client.submit(time.sleep, 600)
        cluster.scheduler.kill()
        for call in (endless.result, unfetched.result, client.status, lambda: client.submit(int)):
            with pytest.raises(copse.UnavailableError, match="lost the scheduler"):
                call()
    cluster.scheduler.wait()


def test_closing_cancels_what_is_unfinished(cluster: Cluster, monkeypatch) -> None:
    monkeypatch.setenv("COPSE_SCHEDULER", cluster.add_workers("a").address)
    with copse.Client() as client:
        done, endless = client.submit(abs, -1), client.submit(time.sleep, 600)
        copse.wait([done])
    assert done.result() == 1
    with pytest.raises(concurrent.futures.CancelledError):
        endless.result()
    with pytest.raises(copse.UnavailableError, match="the client is closed"):
        client.submit(int)
    eventually(lambda: cluster.status()["tasks"]["running"] == 0)


def test_a_client_that_cannot_open_says_why(cluster: Cluster, tmp_path: Path) -> None:
    with pytest.raises(copse.UsageError, match="threads shapes a private cluster"):
        copse.Client(cluster.address, threads=2)
    with pytest.raises(copse.UsageError, match="workers must be"):
        copse.Client(workers=0)
    with pytest.raises(copse.Error, match="/dev/null/x"):
        copse.Client(scratch="/dev/null/x")
    shutil.move(Path.home() / ".config/copse/key", tmp_path / "key")
    copse.Client(cluster.address, key=tmp_path / "key").close()
    cluster.scheduler.kill()
    with pytest.raises(copse.UnavailableError, match="no scheduler answers"):
        copse.Client(cluster.address, key=tmp_path / "key", connect_timeout=0.2)
