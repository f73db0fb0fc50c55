"""The wheel, and pip with a git URL, each give `import copse` and the commands."""

import subprocess
from pathlib import Path

import pytest
from cluster import BUILD, ROOT
from deployment import BUILDER, run
from manual import blocks_of
from test_packaging import AWAY

pytestmark = [pytest.mark.deploy, pytest.mark.timeout(1800)]

FIRST_EXAMPLE = blocks_of("docs/python.md", "python")[0]


def install_and_try(commands: str, python: str) -> Path:
    """In a fresh environment, which then runs with the checkout hidden. Gives its bin/."""
    programs = Path("env/bin").absolute()
    wanted = ["-c", "conda-forge", f"python={python}", "pip", "cloudpickle"]
    run("micromamba", "create", "-yq", "-p", programs.parent, *wanted, env=BUILDER)
    quickly = {"CFLAGS": "-O0", "CXXFLAGS": "-O0", "PIP_NO_INDEX": "1"}
    path = {"PATH": f"{programs}:{BUILDER['PATH']}"}
    run("bash", "-ec", commands, cwd=ROOT, env=BUILDER | quickly | path)
    promised = [line.partition("# Prints ")[2] for line in FIRST_EXAMPLE.splitlines()]
    printed = run(*AWAY, programs / "python", "-c", FIRST_EXAMPLE)
    assert printed.splitlines() == [line for line in promised if line] != []
    run(*AWAY, programs / "copse", "generate", "data", "--rows", 2000, "--features", 5)
    run(*AWAY, programs / "copse", "train", "data", "--label", "label", "--model", "m.ubj")
    return programs


def test_the_wheel_works_in_a_later_python_which_other_workers_refuse(cluster) -> None:
    programs = install_and_try(blocks_of("README.md", "sh")[0], "3.13")
    cluster.build = programs.parent
    cluster.start_worker("new")
    cluster.build = BUILD / "python/copse"
    cluster.start_worker("old")
    cluster.build = BUILD
    cluster.await_workers("new", "old")
    script = f"""import copse
with copse.Client("{cluster.address}") as client:
    print(client.submit(lambda: 5, worker="new").result())
    print(client.submit(lambda: 5, worker="old").exception())"""
    good, bad = run(programs / "python", "-c", script).splitlines()
    assert good == "5" and "on old: the worker has Python 3.11 and the client 3.13" in bad


def test_pip_installs_from_a_git_url() -> None:
    if subprocess.run(["git", "-C", ROOT, "cat-file", "-e", "HEAD:python"]).returncode:
        pytest.skip("needs the project's history")
    install_and_try(f"pip install git+{ROOT.as_uri()}", "3.11")
