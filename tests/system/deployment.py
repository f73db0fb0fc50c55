"""What the tests of packaging/ and deploy/ share. `make test-deploy` runs them."""

import contextlib
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from cluster import ROOT

TOOLS = Path(os.environ.get("COPSE_DEPLOY_TOOLS", "/nonexistent"))
# As it was before any test's sandbox, since package managers keep their caches at home.
BUILDER = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("deploy") and not (TOOLS.is_dir() and os.geteuid() == 0):
        pytest.skip("needs root and `make test-deploy`")


def run(*command: object, **options) -> str:
    """Insists on success, and returns standard output."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout


def make(*arguments: object) -> None:
    run("make", "-C", ROOT, *arguments, env=BUILDER)


@contextlib.contextmanager
def daemon(log: Path, *command: object, **options) -> Iterator[subprocess.Popen]:
    with (
        log.open("a") as file,
        subprocess.Popen(list(map(str, command)), stdout=file, stderr=file, **options) as process,
    ):
        try:
            yield process
        finally:
            process.kill()
            print(f"--- {log.name}\n{log.read_text()[-2000:]}")


@pytest.fixture(scope="session")
def installed(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The prefix, as the container image has it."""
    stage = tmp_path_factory.mktemp("stage")
    places = (f"DESTDIR={stage}", "PREFIX=/opt/copse", "PYTHON_SITE=/opt/copse/python")
    make("install", "install-python", *places)
    return stage / "opt/copse"
