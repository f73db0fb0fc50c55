"""Seeded faults at random moments of every kind of job, on real processes in network namespaces.

`make test` plays one round of each kind, and `make chaos` 200 rounds.
`PYTEST_FLAGS='-k seed17-'` replays one.
"""

import contextlib
import json
import os
import random
import re
import signal
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
import pytest
import xgboost as xgb
from cluster import Cluster, eventually, finish, saved_models
from network import Network, private_network

pytestmark = pytest.mark.slow

FAULTS = ["kill", "freeze", "partition", "restart", "fill", "kill_ranks", "freeze_ranks"]
WORKERS = ["a", "b", "c"]
SCHEDULER_FLAGS = ["--state", "state", "--worker-timeout", "4s"]


@dataclass
class Inputs:
    folder: Path  # has "data", six files, and "model.ubj"
    features: pd.DataFrame  # of some rows
    calm: dict[str, tuple] = field(default_factory=dict)  # each kind's phases and outcome


def model_outcome(inputs: Inputs, done: dict) -> dict:
    predictions = xgb.Booster(model_file="out/m.ubj").inplace_predict(inputs.features)
    return {"rows": done["rows"], "predictions": predictions.tolist()}


def search_outcome(inputs: Inputs, done: dict) -> dict:
    trials = [(trial["params"], trial["rounds"], trial["score"]) for trial in done["trials"]]
    return model_outcome(inputs, done) | {"trials": trials}


def folder_outcome(_: Inputs, done: dict) -> dict:
    """How scores are cut into parts may depend on the workers, but not their order."""
    parts = sorted(Path("out/scores").glob("part-*.parquet"))
    others = sorted(set(os.listdir("out/scores")) - {part.name for part in parts})
    scores = pd.concat(map(pd.read_parquet, parts)).to_csv(index=False)
    return {"rows": done["rows"], "others": others, "scores": scores}


def bytes_outcome(_: Inputs, done: dict) -> dict:
    files = {str(path): path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}
    return {"rows": done["rows"], "files": files}


def members(*names: str) -> Callable[[Inputs, dict], dict]:
    return lambda _, done: {name: done[name] for name in names}


@dataclass
class Kind:
    commands: list[str]  # one of them is disturbed
    outcome: Callable[[Inputs, dict], dict]
    models: int = 0  # that the scheduler keeps afterwards


COLUMNS = "--drop query,grade,day --label y"
TRAINING = "--model out/m.ubj --rounds 40 --attempts 10"
HOLDING_OUT = "--valid-fraction 0.2"
SCORING = "{0}/data --model {0}/model.ubj"
KINDS = {
    "train": Kind(
        [f"train {{0}}/data {COLUMNS} {TRAINING} {HOLDING_OUT} --early-stopping 40"],
        model_outcome,
        models=1,
    ),
    # Only the last two files have such rows, which no statistics show, so rows have to move.
    "uneven": Kind(
        [f"train {{0}}/data {COLUMNS} {TRAINING} --where day=1"], model_outcome, models=1
    ),
    "ranking": Kind(
        [f"train {{0}}/data --drop y,day --label grade --group query {TRAINING}"],
        model_outcome,
        models=1,
    ),
    "tune": Kind(
        [f"tune {{0}}/data {COLUMNS} {TRAINING} {HOLDING_OUT} --search max_depth=1,2,4 --halving"],
        search_outcome,
        models=1,
    ),
    "dataset": Kind(
        [f"load {{0}}/data {COLUMNS} --name set --attempts 10", f"train @set {TRAINING}"],
        model_outcome,
        models=1,
    ),
    "predict_folder": Kind([f"predict {SCORING} --keep query --out out/scores"], folder_outcome),
    "predict_file": Kind([f"predict {SCORING} --keep query --out out/scores.csv"], bytes_outcome),
    "evaluate": Kind([f"evaluate {SCORING} --label y"], members("rows", "models")),
    "inspect": Kind(["inspect {0}/data --label y"], members("rows", "columns")),
    "generate": Kind(
        ["generate out/data --rows 300000 --features 8 --partitions 9"], bytes_outcome
    ),
}
# The numbers of kinds and faults have no common factor, so the rounds go through all pairs.
ROUNDS = int(os.environ.get("COPSE_CHAOS_ROUNDS", len(KINDS)))


@pytest.fixture(scope="module")
def inputs(tmp_path_factory) -> Inputs:
    rng = np.random.default_rng(1)
    features = pd.DataFrame(rng.normal(size=(60000, 8)).astype("f4")).add_prefix("x")
    features["shop"] = pd.Categorical(rng.choice(list("pqrstu"), len(features)))
    y = 9 + features.x0 * features.x1 + features.shop.cat.codes + rng.normal(size=len(features))
    features.loc[rng.random(len(features)) < 0.1, "x1"] = None
    frame = features.assign(y=y, grade=(y // 4).clip(0, 4), query=rng.integers(0, 3000, len(y)))
    frame["day"] = np.where(frame.index >= 40000, 1, frame.index % 2 * 2)
    folder = tmp_path_factory.mktemp("chaos")
    (folder / "data").mkdir()
    for part in range(6):
        rows = frame[part * 10000 : (part + 1) * 10000]
        rows.to_parquet(folder / f"data/{part}.parquet", index=False)
    matrix = xgb.DMatrix(features, y, enable_categorical=True)
    xgb.train({"nthread": 1}, matrix, 30).save_model(folder / "model.ubj")
    return Inputs(folder, features[::30])


def assert_alike(got: Any, expected: Any) -> None:
    """Other workers may add the same numbers in another order."""
    if isinstance(expected, dict):
        assert got.keys() == expected.keys()
        assert_alike([got[key] for key in expected], list(expected.values()))
    elif isinstance(expected, list | tuple):
        for pair in zip(got, expected, strict=True):
            assert_alike(*pair)
    elif isinstance(expected, float):
        assert got == pytest.approx(expected, rel=1e-5, abs=1e-6)
    else:
        is_equal = got == expected  # pytest would take minutes to show how long texts differ
        assert is_equal, f"{got!r:.300} is not {expected!r:.300}"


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


def start_job(cluster: Cluster, inputs: Inputs, kind: Kind, index: int) -> subprocess.Popen:
    """A later command must do with the workers that are left."""
    line = kind.commands[index].format(inputs.folder).split()
    return cluster.start(*line, "--json", *(["--workers", 3] if index == 0 else []))


def run_calmly(inputs: Inputs, kind: Kind) -> tuple[list[dict], dict]:
    """Gives the seconds of each command's phases, and the outcome."""
    Path("calm/out").mkdir(parents=True)
    with contextlib.chdir("calm"):
        cluster = Cluster(Path("logs").absolute()).start_scheduler()
        try:
            cluster.add_workers(*WORKERS)
            indices = range(len(kind.commands))
            ends = [finish(start_job(cluster, inputs, kind, index)).done for index in indices]
        finally:
            cluster.stop()
        return [done["phases"] for done in ends], kind.outcome(inputs, ends[-1])


def disturb(saboteur: Saboteur, job: subprocess.Popen, phases: dict, seed: int) -> None:
    rng = random.Random(seed)
    faults = [FAULTS[seed % len(FAULTS)], *rng.sample(FAULTS, rng.choice([0, 0, 1]))]
    phase = rng.choice([*phases, max(phases, key=phases.__getitem__)])
    await_phase(job, phase)
    for fault, victim in zip(faults, rng.sample(WORKERS, 2), strict=False):
        time.sleep(rng.uniform(0, phases[phase]))
        print(f"{fault} {victim} in {phase}")
        getattr(saboteur, fault)(victim)
    if rng.random() < 0.3:
        time.sleep(rng.uniform(0, 6))
        saboteur.heal()


def reported_strays(cluster: Cluster) -> set[str]:
    """A kill between writing a file and its record leaves the file, which the next start names."""
    lists = re.findall(r"does not account for .* left there: (.*)", cluster.log("scheduler"))
    return {name for names in lists for name in names.split(", ")}


def assert_nothing_is_left(saboteur: Saboteur, kind: Kind) -> None:
    cluster = saboteur.cluster
    saboteur.heal()
    for dataset in cluster.status()["datasets"]:
        cluster.copse("unload", dataset["name"])
    eventually(lambda: not any(saboteur.ranks(name) for name in WORKERS), seconds=60)
    eventually(lambda: not list(Path().glob("[abc]/*/*")), seconds=60)
    cluster.await_workers(*WORKERS)
    cluster.stop()
    assert list(Path().glob("[abc]/*")) == []
    assert len({blob.name for blob in saved_models()} - reported_strays(cluster)) == kind.models
    assert set(os.listdir("out")) <= {"m.ubj", "scores", "scores.csv", "data"}


def kind_name(seed: int) -> str:
    return list(KINDS)[seed % len(KINDS)]


@pytest.mark.parametrize("seed", range(ROUNDS), ids=lambda seed: f"seed{seed}-{kind_name(seed)}")
def test_a_job_ends_as_if_undisturbed(seed, inputs, new_cluster):
    name = kind_name(seed)
    kind = KINDS[name]
    with private_network() as network, contextlib.ExitStack() as stack:
        if name not in inputs.calm:
            inputs.calm[name] = run_calmly(inputs, kind)
        phases, expected = inputs.calm[name]
        Path("out").mkdir()
        for worker in WORKERS:
            stack.enter_context(small_disk(Path(worker).absolute()))
        stack.callback(new_cluster.stop)
        saboteur = Saboteur(new_cluster, network)
        for index in range(len(kind.commands)):
            job = start_job(new_cluster, inputs, kind, index)
            stack.callback(job.kill)
            if index == seed // len(KINDS) % len(kind.commands):
                disturb(saboteur, job, phases[index], seed)
            finish(job, seconds=90)
        done = new_cluster.copse("wait", len(kind.commands), "--json").done
        assert_alike(kind.outcome(inputs, done), expected)
        assert_nothing_is_left(saboteur, kind)
