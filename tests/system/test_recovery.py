"""A training job that loses workers gives the model of one that does not."""

import contextlib
import json
import threading
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
import pytest
import xgboost as xgb
from cluster import Cluster, eventually
from training import XGBOOST, Trained, Trainer, table
from web import Reply, Request, Server, ranged

# XGBoost 3.2 samples columns with a generator that a resumed model cannot restore.
FLAGS = "--label y -p eta=0.02 -p max_depth=3" + " -p colsample_bytree=0.7" * (XGBOOST > (3, 2))
ROUNDS = 300


class Running:
    """A job whose events can be awaited."""

    def __init__(self, cluster: Cluster, model: Path, data: list[Any], flags: str) -> None:
        self.cluster, self.model, self.events = cluster, model, list[dict[str, Any]]()
        options = ["--rounds", ROUNDS, "--model", model, "--json", *flags.split()]
        self.process = cluster.start("train", *data, *options)

    def until(self, event: str, **members: Any) -> dict[str, Any]:
        assert self.process.stdout
        for line in self.process.stdout:
            self.events.append(json.loads(line))
            if (members | {"event": event}).items() <= self.events[-1].items():
                return self.events[-1]
        raise AssertionError(f"no {event} {members} among {self.events[-9:]}")

    def until_checkpoint(self, round: int) -> int:
        """Checkpoints go by the clock, so the ranks are held until one is due."""
        self.until("round", round=round)
        with self.held():
            time.sleep(1.05)
        return self.until("checkpoint")["rounds"]

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        ranks = [rank for name in self.cluster.workers for rank in executors(self.cluster, name)]
        for rank in ranks:
            rank.suspend()
        yield
        for rank in ranks:
            with contextlib.suppress(psutil.NoSuchProcess):  # It was already ending.
                rank.resume()

    def finish(self) -> Trained:
        self.until("done")
        said = self.process.communicate()[1]
        assert self.process.returncode == 0
        return Trained(self.model.read_bytes(), self.events, said)


def executors(cluster: Cluster, name: str) -> list[psutil.Process]:
    worker = cluster.workers[name]
    return psutil.Process(worker.pid).children() if worker.poll() is None else []


def kill(cluster: Cluster, name: str) -> None:
    cluster.workers[name].kill()
    cluster.workers[name].wait()


pytestmark = pytest.mark.usefixtures("scratch_of_the_dead_is_elsewhere")


@pytest.fixture
def frame() -> pd.DataFrame:
    return table(60_000)


def assert_same(run: Trained, calm: Trained, frame: pd.DataFrame) -> None:
    assert run.done["rounds"] == calm.done["rounds"]
    assert sum(run.worker_rows) == run.done["rows"] == calm.done["rows"]
    assert run.booster.attributes().keys() == calm.booster.attributes().keys()
    np.testing.assert_allclose(run.predict(frame), calm.predict(frame), rtol=1e-5, atol=1e-7)
    rounds = [event["round"] for event in run.events if event["event"] == "round"]
    assert rounds == sorted(set(rounds))


@pytest.mark.parametrize("victim", ["a", "c"])
def test_survivors_resume_and_read_only_what_was_lost(
    trainer: Trainer, cluster: Cluster, frame: pd.DataFrame, victim: str
) -> None:
    data = trainer.split("data", frame)
    calm = trainer.train(data, FLAGS, rounds=ROUNDS)
    cluster.add_workers("a", "b", "c")
    with Server(lambda asked: ranged(asked, (data / asked.path[1:]).read_bytes(), {})) as server:
        urls = [f"{server.url}/part-{i}.parquet" for i in range(6)]
        job = Running(cluster, trainer.model, urls, FLAGS)
        rounds = job.until_checkpoint(5)
        server.requests.clear()
        kill(cluster, victim)
        run = job.finish()
    assert_same(run, calm, frame)
    assert f"checkpoint of {rounds} rounds" in run.said
    assert (run.worker_rows, run.done["attempts"]) == ([30_000, 30_000], 2)
    lost = [0, 1] if victim == "a" else [4, 5]
    assert Counter(asked.path for asked in server.requests) == {
        f"/part-{i}.parquet": 1 for i in lost
    }


def test_a_worker_lost_while_others_still_load(trainer: Trainer, cluster: Cluster) -> None:
    frame, gate = table(), threading.Event()
    data = trainer.split("data", frame, 3)
    calm = trainer.train(data, FLAGS, rounds=ROUNDS)

    def answer(asked: Request) -> Reply:
        if sum(other.path == asked.path for other in server.requests) > 1:  # The first lists it.
            gate.wait(60)
        return ranged(asked, (data / asked.path[1:]).read_bytes(), {})

    cluster.add_workers("a", "b", "c")
    with Server(answer) as server:
        urls = [f"{server.url}/part-{i}.parquet" for i in range(3)]
        job = Running(cluster, trainer.model, urls, FLAGS)
        eventually(lambda: len(server.requests) == 6)
        kill(cluster, "a")
        job.until("phase", phase="recover")
        gate.set()
        assert_same(job.finish(), calm, frame)
    assert [asked.path for asked in server.requests[6:]] == ["/part-0.parquet"]


@pytest.mark.parametrize("phase", ["list", "load", "cuts", "group", "matrix", "train"])
def test_a_worker_lost_in_any_phase_of_ranking_from_text(
    trainer: Trainer, cluster: Cluster, phase: str
) -> None:
    frame = table(9000).assign(q=np.arange(9000) % 900, code=["7"] * 6000 + ["x", "z"] * 1500)
    frame.to_csv(data := trainer.folder / "data.csv", index=False)
    flags = f"{FLAGS} --group q --categorical code --valid-fraction 0.2 --rounds 60"
    calm = trainer.train(data, flags)
    job = Running(cluster.add_workers("a", "b", "c"), trainer.model, [data], flags)
    job.until("phase", phase=phase)
    kill(cluster, "a")
    run = job.finish()
    assert_same(run, calm, frame)
    assert run.done["metrics"] == pytest.approx(calm.done["metrics"])


def test_a_new_worker_takes_over_and_early_stopping_goes_on(
    trainer: Trainer, cluster: Cluster, frame: pd.DataFrame
) -> None:
    """The best round comes before the checkpoint, and patience runs out after it."""
    data, valid = trainer.split("data", frame), trainer.write("valid", frame.assign(y=1 - frame.y))
    trainer.train(data, rounds=2)
    earlier = trainer.model.rename(trainer.folder / "earlier.ubj")
    flags = f"{FLAGS} --valid {valid} --early-stopping 200 --init {earlier}"
    calm = trainer.train(data, flags, rounds=ROUNDS)
    job = Running(cluster.add_workers("a", "b"), trainer.model, [data], flags)
    job.until("round")
    job.until_checkpoint(5)
    with job.held():
        cluster.add_workers("fresh")
    kill(cluster, "b")
    run = job.finish()
    assert_same(run, calm, frame)
    assert run.done["best_round"] == 2
    assert run.history("valid-logloss") == pytest.approx(calm.history("valid-logloss"), rel=1e-6)
    assert [(w["name"], w["rows"]) for w in run.done["workers"]] == [
        ("a", 30_000),
        ("fresh", 30_000),
    ]


def test_a_draining_worker_loses_no_round(
    trainer: Trainer, cluster: Cluster, frame: pd.DataFrame
) -> None:
    data = trainer.split("data", frame)
    calm = trainer.train(data, FLAGS, rounds=ROUNDS)
    job = Running(cluster.add_workers("a", "b"), trainer.model, [data], f"{FLAGS} --attempts 1")
    job.until("round", round=5)
    cluster.workers["a"].terminate()
    job.until("phase", phase="recover")
    trained = max(event.get("round", 0) for event in job.events) + 1
    run = job.finish()
    assert_same(run, calm, frame)
    assert f"checkpoint of {trained} rounds" in run.said
    assert cluster.workers["a"].wait(10) == 0


def test_a_job_that_keeps_killing_its_ranks_stops(
    trainer: Trainer, cluster: Cluster, frame: pd.DataFrame
) -> None:
    flags = f"{FLAGS} --attempts 3 --rounds 100000"
    job = Running(cluster.add_workers("a", "b"), trainer.model, [trainer.split("d", frame)], flags)
    for _ in range(3):
        job.until("phase", phase="train")
        executors(cluster, "b")[0].kill()
    message = job.until("failed")["message"]
    assert "gave up after 3 attempts" in message and "worker b" in message
    job.process.communicate()
    assert job.process.returncode == 1


def test_another_cluster_resumes_from_a_checkpoint_folder(
    trainer: Trainer, cluster: Cluster, frame: pd.DataFrame
) -> None:
    data, folder = trainer.split("data", frame), trainer.folder / "checkpoints"
    calm = trainer.train(data, FLAGS, rounds=ROUNDS)
    flags = f"{FLAGS} --checkpoint {folder}"
    job = Running(cluster.add_workers("a", "b"), trainer.model, [data], flags)
    rounds = job.until_checkpoint(5)
    job.process.terminate()
    job.process.communicate()
    saved = xgb.Booster(model_file=folder / "checkpoint.ubj")
    assert (saved.num_boosted_rounds(), saved.feature_names) == (rounds, ["a", "b", "town"])

    changed = f"{flags} --rounds {ROUNDS} -p eta=0.5"
    assert "--param has changed" in trainer.refusal(data, changed)
    run = trainer.train(data, flags, workers=3, rounds=ROUNDS)
    assert_same(run, calm, frame)
    assert len(run.history("train-logloss")) == ROUNDS - rounds
    again = trainer.train(data, flags, rounds=ROUNDS)
    assert (again.model, again.history("train-logloss")) == (run.model, [])
    (data / "part-5.parquet").unlink()
    assert "the data has changed" in trainer.refusal(data, f"{flags} --rounds {ROUNDS}")


def test_a_file_rewritten_with_the_same_size_is_noticed(trainer: Trainer) -> None:
    data, flags = trainer.folder / "data.csv", f"--checkpoint {trainer.folder}/kept --rounds 2"
    data.write_text("x,y\n1,1\n2,0\n3,0\n")
    trainer.train(data, flags)
    data.write_text("x,y\n1,1\n2,1\n3,0\n")
    assert "its values" in trainer.refusal(data, flags)


def test_a_restarted_scheduler_resumes(
    trainer: Trainer, new_cluster: Cluster, frame: pd.DataFrame
) -> None:
    data, state = trainer.split("data", frame), ("--state", trainer.folder / "state")
    calm = trainer.train(data, FLAGS, rounds=ROUNDS)
    cluster = new_cluster.start_scheduler(*state).add_workers("a", "b")
    job = Running(cluster, trainer.model, [data], FLAGS)
    rounds = job.until_checkpoint(5)
    cluster.scheduler.kill()
    cluster.scheduler.wait()
    cluster.start_scheduler(*state)
    run = job.finish()
    np.testing.assert_allclose(run.predict(frame), calm.predict(frame), rtol=1e-5)
    assert f"checkpoint of {rounds} rounds" in run.said
