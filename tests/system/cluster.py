"""Running the real programs: `copse`, and daemons started by hand."""

import contextlib
import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("COPSE_BUILD", ROOT / "build"))
SANITIZED = BUILD.name.startswith("sanitize")


def eventually(condition: Callable[[], Any], seconds: float = 30) -> Any:
    """Poll until `condition` gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.01)
    return value


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def events(self) -> list[dict]:
        """What --json printed."""
        return [json.loads(line) for line in self.stdout.splitlines()]

    @property
    def done(self) -> dict:
        assert self.events[-1]["event"] == "done"
        return self.events[-1]


def start(program: Path, *arguments: object, prefix: Sequence[str] = ()) -> subprocess.Popen:
    command = [*prefix, program, *map(str, arguments)]
    pipe = subprocess.PIPE
    return subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True, errors="replace"
    )


def finish(process: subprocess.Popen, status: int | None = 0, seconds: float = 150) -> Result:
    """Wait for the process, and insist on its exit status unless that is None."""
    try:
        stdout, stderr = process.communicate(timeout=seconds)
    finally:
        process.kill()
    assert status in (None, process.returncode), f"exit {process.returncode}\n{stdout}\n{stderr}"
    return Result(process.returncode, stdout, stderr)


def copse(*arguments: object, status: int | None = 0) -> Result:
    """Run `copse`. Unless the arguments name a scheduler, a job gets a private cluster."""
    return finish(start(BUILD / "bin/copse", *arguments), status)


def saved_models(state: str = "state") -> list[Path]:
    """The blobs of a state folder but the lists of inputs, which are JSON arrays."""
    found = []
    for blob in Path().glob(f"{state}/blobs/blob-*"):
        with contextlib.suppress(FileNotFoundError):
            found += [blob] * (not blob.read_bytes().startswith(b"["))
    return found


class Cluster:
    """A scheduler and its workers, each a process of its own. Logs go to `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.workers: dict[str, subprocess.Popen] = {}
        self.daemons: list[subprocess.Popen] = []
        self.address = ""
        self.build = BUILD  # whose programs are started
        self.prefix: Sequence[str] = ()  # of the scheduler's and the clients' commands
        self.sizes_jobs = False  # see _pin_workers
        folder.mkdir()

    def _spawn(self, name: str, prefix: Sequence[str], program: str, *flags: object):
        with open(self.folder / f"{name}.log", "a") as log:
            command = [*prefix, self.build / "bin" / program, *map(str, flags)]
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self.daemons.append(process)
        return process

    def start_scheduler(self, *flags: object, listen: str = "127.0.0.1:0") -> "Cluster":
        """A second one takes the first one's address."""
        file = self.folder / "address"
        file.unlink(missing_ok=True)
        flags = ("--listen", self.address or listen, "--address-file", file, *flags)
        self.scheduler = self._spawn("scheduler", self.prefix, "copse-scheduler", *flags)
        eventually(lambda: file.exists() or self.scheduler.poll() is not None)
        self.address = file.read_text().strip()
        return self

    def start_worker(self, name: str, *flags: object, threads=1, prefix: Sequence[str] = ()):
        """Start a worker without waiting for it."""
        sizing = ("--threads", threads) if threads else ()
        flags = ("--scheduler", self.address, "--name", name, *sizing, *flags)
        self.workers[name] = self._spawn(name, prefix, "copse-worker", *flags)
        return self.workers[name]

    def add_workers(self, *names: str, flags: Sequence[object] = (), threads=1) -> "Cluster":
        for name in names:
            self.start_worker(name, *flags, threads=threads)
        self.await_workers(*names)
        return self

    def await_workers(self, *names: str) -> None:
        eventually(lambda: set(names) <= {worker["name"] for worker in self.status()["workers"]})

    def _pin_workers(self, command: str, arguments: Sequence[object]) -> tuple[object, ...]:
        """Most tests are of several ranks on few rows, for which Copse would choose one worker."""
        count = sum(worker.poll() is None for worker in self.workers.values())
        is_settled = any(re.match("--workers|@|.*device=", str(word)) for word in arguments)
        if self.sizes_jobs or command not in ("train", "tune") or is_settled or count < 2:
            return ()
        return ("--workers", count)

    def start(self, command: str, *arguments: object) -> subprocess.Popen:
        pinned = self._pin_workers(command, arguments)
        flags = ("--scheduler", self.address, "--connect-timeout", "20s", *pinned)
        return start(self.build / "bin/copse", command, *flags, *arguments, prefix=self.prefix)

    def copse(self, command: str, *arguments: object, status: int | None = 0) -> Result:
        return finish(self.start(command, *arguments), status)

    def status(self) -> dict:
        return self.copse("status", "--json").events[0]

    def log(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def stop(self) -> None:
        """Fails unless each daemon that the test left running exits cleanly."""
        running = [daemon for daemon in self.daemons if daemon.poll() is None]
        for daemon in running:
            daemon.send_signal(signal.SIGCONT)
            daemon.terminate()
        statuses = [daemon.wait(timeout=30) for daemon in running]
        for log in sorted(self.folder.glob("*.log")):
            print(f"--- {log.name}\n{self.log(log.stem)[-3000:]}")
        assert not any(statuses)
