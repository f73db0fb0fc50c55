"""Running a job on one private worker, and watching what its executors really take."""

import contextlib
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
from cluster import BUILD, SANITIZED, Result

MIB = 1 << 20


@dataclass
class Watched(Result):
    peak_bytes: int

    @property
    def needed_mib(self) -> float:
        """From a refusal, which must also say what there is."""
        found = re.search(r"needs about ([\d.]+) (M|G)iB of memory.* has [\d.]+ MiB", self.stderr)
        assert found, self.stderr
        return float(found[1]) * (1024 if found[2] == "G" else 1)


def private_bytes(executors: list[psutil.Process]) -> int:
    sizes = [executor.memory_info() for executor in executors]
    return sum(size.rss - size.shared for size in sizes)


def within(mib: float, *job: object, threads: int = 1, status: int = 0) -> Watched:
    """Insists that the peak stays within --memory. It looks more often than a worker does."""
    flags = ("--local", 1, "--threads", threads, "--memory", f"{mib:.0f}M", "--json")
    command = [BUILD / "bin/copse", *map(str, job + flags)]
    stdout, stderr = Path("watched.out"), Path("watched.err")
    with stdout.open("w") as out, stderr.open("w") as err:
        process = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=err)
    peak, deadline = 0, time.monotonic() + 150
    try:
        while process.poll() is None:
            assert time.monotonic() < deadline, "the job does not end"
            with contextlib.suppress(psutil.Error):
                executors = [one for one in process.children(True) if "executor" in one.name()]
                for _ in range(10):
                    peak = max(peak, private_bytes(executors))
                    time.sleep(0.003)
    finally:
        if process.poll() is None:
            process.kill()
    watched = Watched(process.returncode, stdout.read_text(), stderr.read_text(), peak)
    assert watched.status == status, watched.stderr
    assert SANITIZED or peak <= mib * MIB, f"the peak was {peak // MIB} MiB"
    print(f"{job[0]}: peak {peak // MIB} MiB of {mib:.0f}")
    return watched
