"""Local modules and packages: reading them in the client, and importing them on a worker."""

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


def install(files: dict[str, bytes], folder: Path) -> None:
    for name, contents in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(contents)
    sys.path.insert(0, str(folder))


def compare_python(clients: tuple[int, int]) -> str | None:
    """Gives the reason if this process cannot run that client's functions."""
    if clients == sys.version_info[:2]:
        return None
    theirs, ours = ("{}.{}".format(*version) for version in (clients, sys.version_info))
    return (
        f"the worker has Python {ours} and the client {theirs}, whose functions it cannot "
        "run; name another Python with the worker's --python"
    )


def explain_absence(error: ModuleNotFoundError) -> str:
    advice = "install it there, or send it with the client's upload_module"
    return f"the worker lacks the module {error.name}: {advice}"
