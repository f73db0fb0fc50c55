"""Seeded faults at random moments of a training job, on real processes in network namespaces.

`make test` plays a few rounds and `make chaos` 200; `PYTEST_FLAGS='-k seed17'` replays one.
"""

import contextlib
import json
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import xgboost as xgb
from cluster import Cluster, copse, eventually, finish
from network import Network, private_network

ROUNDS = int(os.environ.get("COPSE_CHAOS_ROUNDS", 7))
FAULTS = ["kill", "freeze", "partition", "restart", "fill", "kill_ranks", "freeze_ranks"]
WORKERS = ["a", "b", "c"]
SCHEDULER_FLAGS = ["--state", "state", "--worker-timeout", "4s"]


def train_line(data: Path) -> list:
    options = "--label y --rounds 60 --valid-fraction 0.2 --early-stopping 60 --attempts 10 --json"
    return ["train", data, "--model", "m.ubj", *options.split()]


def predictions(frame: pd.DataFrame) -> np.ndarray:
    return xgb.Booster(model_file="m.ubj").inplace_predict(frame)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """A folder of six files, and some rows to predict."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(60000, 8)).astype("f4")).add_prefix("x")
    frame["shop"] = pd.Categorical(rng.choice(list("pqrstu"), len(frame)))
    frame["y"] = 9 + frame.x0 * frame.x1 + frame.shop.cat.codes + rng.normal(size=len(frame))
    frame.loc[rng.random(len(frame)) < 0.1, "x1"] = None
    folder = tmp_path_factory.mktemp("chaos")
    for part in range(6):
        frame[part * 10000 : (part + 1) * 10000].to_parquet(folder / f"{part}.parquet", index=False)
    return folder, frame[::30].drop(columns="y"), {}


@contextlib.contextmanager
def small_disk(folder: Path):
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


class Saboteur:
    def __init__(self, cluster: Cluster, network: Network) -> None:
        self.cluster, self.network = cluster, network
        cluster.prefix = network.add_host("head")
        cluster.start_scheduler(*SCHEDULER_FLAGS, listen=f"{network.hosts['head']}:7786")
        self.prefixes = {name: network.add_host(name) for name in WORKERS}
        self.start_missing_workers()

    def start_missing_workers(self) -> None:
        for name, prefix in self.prefixes.items():
            if name not in self.cluster.workers or self.cluster.workers[name].poll() is not None:
                self.cluster.start_worker(name, "--scratch", name, prefix=prefix)

    def ranks(self, name: str) -> list[psutil.Process]:
        return psutil.Process(self.cluster.workers[name].pid).children()

    def signal_all(self, processes: list, number: int) -> None:
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def kill(self, name: str) -> None:
        self.cluster.workers[name].kill()
        self.cluster.workers[name].wait()

    def kill_ranks(self, name: str) -> None:
        self.signal_all(self.ranks(name), signal.SIGKILL)

    def freeze_ranks(self, name: str) -> None:
        self.signal_all(self.ranks(name), signal.SIGSTOP)

    def freeze(self, name: str) -> None:
        self.cluster.workers[name].send_signal(signal.SIGSTOP)
        self.freeze_ranks(name)

    def partition(self, name: str) -> None:
        self.network.plug(name, False)

    def restart(self, _: str) -> None:
        self.cluster.scheduler.kill()
        self.cluster.scheduler.wait()
        self.cluster.start_scheduler(*SCHEDULER_FLAGS)

    def fill(self, name: str) -> None:
        with contextlib.suppress(OSError), open(f"{name}/filler", "wb", buffering=0) as filler:
            while filler.write(bytes(1 << 20)):
                pass

    def heal(self) -> None:
        self.start_missing_workers()
        for name in WORKERS:
            Path(name, "filler").unlink(missing_ok=True)
            self.network.plug(name, True)
            self.signal_all([*self.ranks(name), self.cluster.workers[name]], signal.SIGCONT)


def await_phase(job: subprocess.Popen, phase: str) -> None:
    """Returns at that phase, or when the job has ended."""
    while (line := job.stdout.readline()) and json.loads(line).get("phase") != phase:
        pass


@pytest.mark.parametrize("seed", range(ROUNDS), ids="seed{}".format)
def test_a_job_ends_as_if_undisturbed(seed, table, new_cluster):
    data, rows, calm = table
    rng = random.Random(seed)
    with private_network() as network, contextlib.ExitStack() as stack:
        if not calm:
            calm["phases"] = copse(*train_line(data), "--local", 3, "--threads", 1).done["phases"]
            calm["predictions"] = predictions(rows)
            Path("m.ubj").unlink()
        for name in WORKERS:
            stack.enter_context(small_disk(Path(name).absolute()))
        stack.callback(new_cluster.stop)
        saboteur = Saboteur(new_cluster, network)
        job = new_cluster.start(*train_line(data), "--workers", 3)
        stack.callback(job.kill)

        faults = [FAULTS[seed % len(FAULTS)], *rng.sample(FAULTS, rng.choice([0, 0, 1]))]
        phase = rng.choice([*calm["phases"], "train"])
        await_phase(job, phase)
        for fault, victim in zip(faults, rng.sample(WORKERS, 2), strict=False):
            time.sleep(rng.uniform(0, calm["phases"][phase]))
            print(f"{fault} {victim} in {phase}")
            getattr(saboteur, fault)(victim)
        if rng.random() < 0.3:
            time.sleep(rng.uniform(0, 6))
            saboteur.heal()

        finish(job, seconds=90)
        np.testing.assert_allclose(predictions(rows), calm["predictions"], rtol=1e-5)
        saboteur.heal()
        eventually(lambda: not any(saboteur.ranks(name) for name in WORKERS), seconds=60)
        eventually(lambda: not list(Path().glob("[abc]/*/*")), seconds=60)
        new_cluster.await_workers(*WORKERS)
        new_cluster.stop()
        assert list(Path().glob("[abc]/*")) == []
        assert len(list(Path("state/blobs").iterdir())) == 1
