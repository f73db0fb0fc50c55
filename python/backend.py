"""Lets pip build the wheel from a checkout or a git URL, by `make wheel` (PEP 517)."""

import os
import shutil
import subprocess
from pathlib import Path


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    # pip hides installed packages from a build, but make has an environment of its own.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run(["make", "wheel"], check=True, env=environment)
    (wheel,) = Path("build").glob("copse-*.whl")
    shutil.copy(wheel, wheel_directory)
    return wheel.name
