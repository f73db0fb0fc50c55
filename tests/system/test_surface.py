"""Nothing that a release has offered goes away. tests/stored/surface.txt lists it."""

import ast
import re

from cluster import BUILD, ROOT, copse, finish, start


def flags_of(help_text: str) -> list[str]:
    return re.findall(r"^  (?:-\w, )?(--[\w-]+)", help_text, re.M)


def surface() -> dict[str, list[str]]:
    commands = re.findall(r"^  ([a-z]+) ", copse("--help").stdout, re.M)
    offered = {f"copse {name}": flags_of(copse(name, "--help").stdout) for name in commands}
    for daemon in ["copse-scheduler", "copse-worker"]:
        offered[daemon] = flags_of(finish(start(BUILD / "bin" / daemon, "--help")).stdout)
    header = (ROOT / "client/include/copse.h").read_text()
    offered["copse.h"] = sorted(set(re.findall(r"\b(copse_\w+)\(", header)))
    for module in ["__init__.py", "dask.py"]:
        names = (ROOT / "python/copse" / module).read_text().split("__all__ = ")[1]
        offered[module] = ast.literal_eval(names.partition("]")[0] + "]")
    return offered


def test_all_that_was_released_is_still_there() -> None:
    offered = surface()
    lines = (ROOT / "tests/stored/surface.txt").read_text().splitlines()
    released = [
        (line.split(": ")[0], name) for line in lines for name in line.split(": ")[1].split()
    ]
    assert len(released) > 400
    assert [(part, name) for part, name in released if name not in offered.get(part, [])] == []
