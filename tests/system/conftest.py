"""Each test gets a home, a scratch folder and a working folder of its own, and must leave no
process, scratch file or sanitizer report behind."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil
import pytest
from cluster import BUILD, ROOT, Cluster, eventually
from network import Network, private_network
from store_fixtures import OFFLINE
from task_client import TaskClient
from training import Trainer


def copse_processes(home: str) -> list[psutil.Process]:
    """Those of the programs under test that were started with this test's home."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.exe().startswith(str(BUILD)) and process.environ().get("HOME") == home:
                found.append(process)
    return found


@pytest.fixture
def scratch(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("scratch")


@pytest.fixture(autouse=True)
def sandbox(tmp_path, tmp_path_factory, scratch, monkeypatch) -> Iterator[None]:
    home = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(
            (
                "COPSE_",
                "AWS_",
                "AZURE_",
                "GOOGLE_",
                "GCE_",
                "GS_",
                "STORAGE_",
                "CLOUDSDK_",
                "IDENTITY_",
            )
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("TMPDIR", str(scratch))
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)
    # Tests crash tasks on purpose, and expect the signal itself.
    monkeypatch.setenv("ASAN_OPTIONS", f"log_path={home}/report:handle_segv=0")
    monkeypatch.setenv("UBSAN_OPTIONS", f"log_path={home}/report:print_stacktrace=1")
    # The libraries are not instrumented, so the order that they keep would look like races.
    tsan = f"log_path={home}/report:handle_segv=0:ignore_noninstrumented_modules=1"
    monkeypatch.setenv("TSAN_OPTIONS", tsan)
    monkeypatch.chdir(tmp_path)
    yield
    try:
        eventually(lambda: not copse_processes(str(home)), seconds=10)
    finally:
        for process in copse_processes(str(home)):
            process.kill()
    assert "".join(report.read_text() for report in home.glob("report.*")) == ""
    assert list(scratch.glob("copse-*")) == []


@pytest.fixture
def scratch_of_the_dead_is_elsewhere(sandbox, tmp_path, monkeypatch) -> None:
    """Only the next worker on a machine removes a killed one's scratch."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))


@pytest.fixture
def new_cluster(tmp_path_factory, sandbox) -> Iterator[Cluster]:
    """A cluster with nothing started yet."""
    cluster = Cluster(tmp_path_factory.mktemp("cluster") / "logs")
    yield cluster
    cluster.stop()


@pytest.fixture
def cluster(new_cluster: Cluster) -> Cluster:
    """A scheduler with no workers yet."""
    return new_cluster.start_scheduler()


@pytest.fixture
def network() -> Iterator[Network]:
    with private_network() as made:
        yield made


@pytest.fixture(scope="session")
def shared_data() -> Path:
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real data sets in ../shared/data")
    return folder


@pytest.fixture
def trainer(tmp_path: Path) -> Trainer:
    return Trainer(tmp_path)


@pytest.fixture
def connect(cluster: Cluster) -> Iterator[Callable[[], TaskClient]]:
    """Makes task clients of `cluster`."""
    with contextlib.ExitStack() as clients:
        yield lambda: clients.enter_context(contextlib.closing(TaskClient(cluster)))
