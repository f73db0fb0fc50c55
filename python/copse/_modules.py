"""Reading a local module or package, to send it to the workers."""

import os
import sys
from pathlib import Path
from types import ModuleType

from copse._errors import UsageError

BYTES_MAX = 64 << 20


def path_of(module: ModuleType) -> Path:
    top = sys.modules[module.__name__.partition(".")[0]]
    place = next(iter(getattr(top, "__path__", [])), getattr(top, "__file__", None))
    if place is None:
        raise UsageError(f"the module {module.__name__} has no file")
    return Path(place)


def read(module: ModuleType | str | os.PathLike[str]) -> tuple[str, dict[str, bytes]]:
    """Gives the name of its file or folder, and its files by their paths from there."""
    path = Path(os.path.abspath(path_of(module) if isinstance(module, ModuleType) else module))
    if not (path.is_dir() or (path.suffix == ".py" and path.is_file())):
        raise UsageError(f"{path} is neither a .py file nor a package's folder")
    files, size = {}, 0
    for file in path.rglob("*") if path.is_dir() else [path]:
        name = file.relative_to(path.parent)
        if not file.is_file() or any(part.startswith((".", "__pycache__")) for part in name.parts):
            continue
        size += file.stat().st_size
        if size > BYTES_MAX:
            raise UsageError(f"{path} is past the limit of 64 MiB: install it on the workers")
        files[str(name)] = file.read_bytes()
    return path.name, files
