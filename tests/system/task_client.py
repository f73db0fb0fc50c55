"""libcopse's task calls, made in a C program (tests/programs/remote_control.c)."""

import json
import subprocess
from collections.abc import Sequence

from cluster import BUILD, Cluster

STATUSES = "ok failed invalid unavailable timeout cancelled refused crashed worker_lost"


class CopseError(Exception):
    """Reads "status: message"."""


class TaskClient:
    def __init__(self, cluster: Cluster) -> None:
        command = [*cluster.prefix, BUILD / "tests/remote_control", cluster.address]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        self.plugin = self.call("plugin", path=str(BUILD / "tests/probe_plugin.so"))[0]

    def send(self, call: str, **fields: object) -> None:
        print(json.dumps({"call": call, **fields}), file=self.process.stdin, flush=True)

    def receive(self) -> list:
        reply = json.loads(self.process.stdout.readline())
        if reply["status"]:
            raise CopseError(f"{STATUSES.split()[reply['status']]}: {reply['message']}")
        return reply["value"]

    def call(self, call: str, **fields: object) -> list:
        self.send(call, **fields)
        return self.receive()

    def _add(self, call: str, function: str, **fields: object) -> list[int]:
        return self.call(call, **{"plugin": self.plugin, "function": function, **fields})

    def submit(self, function: str, argument="", inputs: Sequence[int] = (), **options) -> int:
        return self._add("submit", function, argument=argument, futures=inputs, **options)[0]

    def map(self, function: str, arguments: Sequence[str], **options) -> list[int]:
        return self._add("map", function, arguments=arguments, **options)

    def gang(self, function: str, size: int, argument="", **options) -> list[int]:
        return self._add("gang", function, size=size, argument=argument, **options)

    def gather(self, *futures: int, **options) -> list[str]:
        return self.call("gather", futures=futures, **options)

    def result(self, future: int, **options) -> str:
        return self.gather(future, **options)[0]

    def release(self, *futures: int) -> None:
        self.call("release", futures=futures)

    def close(self) -> None:
        if self.process.poll() is None:
            self.process.communicate(timeout=60)
            assert self.process.returncode == 0
