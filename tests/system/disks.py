"""Disks that are small or odd, for tests that may mount them."""

import contextlib
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest


@contextlib.contextmanager
def mounted(folder: Path, kind: str = "tmpfs", size: str = "1m") -> Iterator[Path]:
    folder.mkdir()
    command = ["mount", "-t", kind, "-o", f"size={size}", kind, str(folder)]
    if subprocess.run(command, capture_output=True).returncode != 0:
        pytest.skip("needs root, to mount a disk")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder: Path) -> Path:
    """Takes all the room that is left, and returns the file that has it."""
    with contextlib.suppress(OSError), open(folder / "ballast", "wb", buffering=0) as ballast:
        while ballast.write(bytes(4096)):
            pass
    return folder / "ballast"
