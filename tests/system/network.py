"""Hosts in network namespaces, joined by a bridge that reaches nothing else."""

import ctypes
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import pytest


def ip(line: str) -> None:
    subprocess.run(["ip", *line.split()], check=True, capture_output=True)


class Network:
    def __init__(self) -> None:
        self.switch = f"copse{os.getpid()}"
        self.hosts: dict[str, str] = {}

    def add_host(self, name: str) -> list[str]:
        """Returns the prefix that runs a command there."""
        self.hosts[name] = address = f"10.77.0.{len(self.hosts) + 1}"
        space = f"{self.switch}-{name}"
        ip(f"netns add {space}")
        ip(f"-n {self.switch} link add to-{name} type veth peer name eth0 netns {space}")
        ip(f"-n {self.switch} link set to-{name} master bridge up")
        ip(f"-n {space} address add {address}/24 dev eth0")
        ip(f"-n {space} link set eth0 up")
        ip(f"-n {space} link set lo up")
        return ["ip", "netns", "exec", space]

    def enter(self, name: str) -> None:
        """Moves the calling thread to that host, for good."""
        with open(f"/run/netns/{self.switch}-{name}") as space:
            assert ctypes.CDLL(None).setns(space.fileno(), 0) == 0

    def plug(self, name: str, plugged: bool) -> None:
        """An unplugged host's packets vanish, with no error to either side."""
        ip(f"-n {self.switch} link set to-{name} {'master bridge' if plugged else 'nomaster'}")

    def allow_only(self, name: str, rule: str) -> None:
        """Drop every new connection to the host but those that match the nftables rule."""
        if not shutil.which("nft"):
            pytest.skip("needs nftables")
        drop = "iif != lo tcp flags & (syn|ack) == syn drop"
        chain = f"type filter hook input priority 0; {rule} accept; {drop};"
        command = ["ip", "netns", "exec", f"{self.switch}-{name}", "nft", "-f", "-"]
        table = f"table inet t {{ chain c {{ {chain} }}; }}\n"
        subprocess.run(command, input=table, text=True, check=True)


@contextmanager
def private_network() -> Iterator[Network]:
    network = Network()
    add = ["ip", "netns", "add", network.switch]
    if not shutil.which("ip") or subprocess.run(add, capture_output=True).returncode:
        pytest.skip("needs root and iproute2 for network namespaces")
    try:
        ip(f"-n {network.switch} link add name bridge type bridge")
        ip(f"-n {network.switch} link set dev bridge up")
        yield network
    finally:
        for space in [*(f"{network.switch}-{name}" for name in network.hosts), network.switch]:
            ip(f"netns delete {space}")
