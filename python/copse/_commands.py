"""The commands that the wheel installs, which hand over to the programs inside the package."""

import os
import signal
import sys
from pathlib import Path


def _run(program: str) -> None:
    os.environ.setdefault("COPSE_PYTHON", sys.executable)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(Path(__file__).with_name("bin") / program, [program, *sys.argv[1:]])


def copse() -> None:
    _run("copse")


def scheduler() -> None:
    _run("copse-scheduler")


def worker() -> None:
    _run("copse-worker")
