"""The batch script, under a real Slurm with two nodes on this machine."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
import xgboost as xgb
from cluster import BUILD, ROOT, copse, eventually
from deployment import TOOLS, daemon, run

pytestmark = pytest.mark.deploy

SCRIPT = ROOT / "deploy/slurm/train.sbatch"


@pytest.fixture
def slurm(network, tmp_path_factory, monkeypatch) -> Iterator[Callable[..., list]]:
    """Gives the start of a Slurm command."""
    if not shutil.which("slurmctld"):
        pytest.skip("needs slurmctld, slurmd and slurm-client")
    folder = tmp_path_factory.mktemp("slurm")
    hosts = {name: network.add_host(name) for name in ["head", "n1", "n2"]}
    settings = f"""ClusterName=test SlurmctldHost=head SlurmUser=root AuthType=auth/none
        CredType=cred/none ProctrackType=proctrack/linuxproc TaskPlugin=task/none MpiDefault=none
        StateSaveLocation={folder} SlurmdSpoolDir={folder}/%n SlurmctldPidFile={folder}/head.pid
        SlurmdPidFile={folder}/%n.pid ReturnToService=2 SlurmdParameters=config_overrides"""
    nodes = ["NodeName=n[1-2] CPUs=1", "PartitionName=all Nodes=n[1-2] Default=YES"]
    (folder / "slurm.conf").write_text("\n".join([*settings.split(), *nodes, ""]))
    # Nothing here uses cgroups, but slurmd insists on knowing which kind it would use.
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (folder / "hosts").write_text("".join(f"{ip} {name}\n" for name, ip in network.hosts.items()))
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    monkeypatch.setenv("PATH", f"{BUILD}/bin:{TOOLS}/bin:{os.environ['PATH']}")

    def on(host: str, *command: object) -> list:
        own = ["--unshare-uts", "--hostname", host, "--bind", folder / "hosts", "/etc/hosts"]
        return [*hosts[host], "bwrap", "--die-with-parent", "--dev-bind", "/", "/", *own, *command]

    with contextlib.ExitStack() as daemons:
        for host in hosts:
            (folder / host).mkdir()
            program = "slurmctld" if host == "head" else "slurmd"
            daemons.enter_context(daemon(folder / f"{host}.log", *on(host, program, "-D")))
        idle = on("head", "sinfo", "-h", "-t", "idle", "-o", "%D")
        eventually(lambda: subprocess.run(idle, capture_output=True).stdout.strip() == b"2")
        copse("generate", "data", "--rows", 4000, "--features", 5)
        yield lambda *command: on("head", *map(str, command))
        eventually(lambda: run(*on("head", "squeue", "-h")) == "", 60)
        assert list(Path().glob(".copse-*")) == []


def submit(slurm, *flags: object) -> subprocess.Popen:
    arguments = ["data", "--model", "m.ubj", *flags]
    return subprocess.Popen(slurm("sbatch", "--wait", "-N", 2, "-o", "out", SCRIPT, *arguments))


def test_it_trains_on_every_node_and_cleans_up(slurm):
    assert submit(slurm, "--label", "label").wait(120) == 0, Path("out").read_text()
    assert xgb.Booster(model_file="m.ubj").num_boosted_rounds() == 100
    assert all(f"{node}: 2,000 rows" in Path("out").read_text() for node in ["n1", "n2"])


def test_it_ends_with_the_status_of_training_that_fails(slurm):
    assert submit(slurm, "--label", "lable").wait(120) == 1
    assert '"label"' in Path("out").read_text()


def test_a_cancelled_allocation_is_cleaned_up(slurm):
    job = submit(slurm, "--label", "label", "--rounds", 1000000)
    eventually(lambda: Path("out").exists() and "n2: 2,000 rows" in Path("out").read_text(), 60)
    run(*slurm("scancel", "--name", "copse"))
    assert job.wait(120) != 0
    # srun may kill a worker that is still tidying up, whose scratch the next one then removes.
    eventually(lambda: run(*slurm("squeue", "-h")) == "", 60)
    copse("inspect", "data")
