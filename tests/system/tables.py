"""What Copse's readers make of a file, value by value."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from cluster import BUILD


class Refused(Exception):
    pass


def read(
    path: Path | str, workers: int = 1, env: dict[str, str] | None = None, **options: Any
) -> dict[str, list[Any]]:
    spec = json.dumps({name.replace("_", "-"): value for name, value in options.items()})
    command, env = (
        [
            str(BUILD / "tools/dump_table"),
            str(path if "://" in str(path) else Path(path).absolute()),
            str(workers),
            spec,
        ],
        os.environ | (env or {}),
    )
    with tempfile.TemporaryDirectory() as scratch:
        run = subprocess.run(command, capture_output=True, errors="replace", env=env, cwd=scratch)
    if run.returncode == 1:
        raise Refused(run.stderr)
    assert run.returncode == 0, run.stderr
    return {
        name: [bytes.fromhex(cell).decode() if isinstance(cell, str) else cell for cell in cells]
        for name, cells in json.loads(run.stdout).items()
    }
