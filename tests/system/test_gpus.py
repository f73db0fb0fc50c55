"""Placement on GPUs, with stand-ins for them."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
import pytest
import xgboost as xgb
from cluster import BUILD, eventually, finish
from stand_ins import CUDA, FOUR, matrices
from training import Trainer, table


def test_each_gpu_gets_a_rank_and_an_equal_portion(trainer: Trainer, stand_ins) -> None:
    frame = table(6000)
    data = trainer.split("data", frame)
    run = trainer.train(data, FOUR, workers=2)
    assert matrices() == [(f"gpu{i}", 1500) for i in range(4)]
    assert [worker["gpus"] for worker in run.done["workers"]] == [2, 2]
    np.testing.assert_allclose(run.predict(frame), trainer.train(data).predict(frame), rtol=1e-5)


@pytest.mark.parametrize(
    "flags", ["--valid-fraction 0.3", "--valid valid", "--group query", "--folds 3"]
)
def test_portions_leave_no_row_out_and_no_query_apart(trainer: Trainer, stand_ins, flags) -> None:
    frame = table(6000).assign(query=np.arange(6000) % 97)
    data = trainer.split("data", frame)
    trainer.write("valid", frame[:3])
    on_gpus, plain = trainer.train(data, f"{flags} {FOUR}", workers=2), trainer.train(data, flags)
    assert on_gpus.done["metrics"] == pytest.approx(plain.done["metrics"], rel=1e-5)
    np.testing.assert_allclose(on_gpus.predict(frame), plain.predict(frame), rtol=1e-4, atol=1e-6)


def test_a_query_larger_than_a_portion_stays_whole(trainer: Trainer, stand_ins) -> None:
    frame = table(2000).assign(query=np.minimum(np.arange(2000), 3))
    run = trainer.train(trainer.write("data", frame), f"--group query {FOUR} --threads 4")
    assert run.done["queries"] == 4


def test_only_workers_with_gpus_are_used_and_a_lost_one_is_made_up_for(
    trainer: Trainer, stand_ins, cluster, tmp_path
) -> None:
    data = trainer.split("data", table(6000))
    for name in "ab":
        flags = ["--gpus", f"gpu-{name}0,gpu-{name}1", "--scratch", tmp_path]
        cluster.add_workers(name, flags=flags, threads=2)
    options = ["--label", "y", "--model", "m.ubj", "--rounds", 300, "--json", *CUDA.split()]
    job = cluster.add_workers("plain").start("train", data, *options)
    assert job.stdout and any('"round"' in line for line in job.stdout)
    cluster.workers["b"].kill()
    job.stdout.read()
    finish(job)
    first = [(f"gpu-{name}{i}", 1500) for name in "ab" for i in range(2)]
    assert matrices() == sorted([*first, ("gpu-a0", 3000), ("gpu-a1", 3000)])
    assert xgb.Booster(model_file="m.ubj").num_boosted_rounds() == 300


def test_a_dataset_stays_on_its_gpus_until_others_need_them(
    trainer: Trainer, stand_ins, cluster
) -> None:
    data = trainer.split("data", table(2000))
    cluster.add_workers("a", flags=["--gpus", "gpu0,gpu1"], threads=2)
    cluster.copse("load", data, "--label", "y", "--name", "kept", *CUDA.split())
    both = [("gpu0", 1000), ("gpu1", 1000)]
    assert matrices() == both
    cluster.copse("train", "@kept", "--rounds", 2)
    assert matrices() == []
    seen = cluster.copse("run", "--task-gpus", 1, "--", "printenv", "CUDA_VISIBLE_DEVICES")
    assert seen.stdout in ("gpu0\n", "gpu1\n")
    cluster.copse("train", "@kept", "--rounds", 2)
    assert matrices() == both
    cluster.copse("train", "@kept", "--rounds", 2, "-p", "device=cpu")
    assert matrices() == [("", 2000)]


def test_trials_share_the_matrices_on_the_gpus(trainer: Trainer, stand_ins, cluster) -> None:
    data = trainer.split("data", table(2000))
    cluster.add_workers("a", flags=["--gpus", "gpu0,gpu1"], threads=2)
    search = ["--label", "y", "--valid-fraction", 0.2, "--model", "m.ubj", "--rounds", 2]
    cluster.copse("tune", data, *search, "--search", "max_depth=2,3,4", *CUDA.split())
    assert Counter(ids for ids, _ in matrices()) == {"gpu0": 2, "gpu1": 2}
    refusal = cluster.copse("tune", data, *search, "--search", "device=cpu,cuda", status=2)
    assert "-p device" in refusal.stderr


def test_too_little_memory_is_refused_before_any_matrix(trainer, stand_ins, monkeypatch) -> None:
    data = trainer.split("data", table(2000))
    assert "of memory for 2,000 rows" in trainer.refusal(data, f"{FOUR} --memory 200M")
    monkeypatch.setenv("STAND_IN_GPU_BYTES", str(1 << 30))
    said = trainer.refusal(data, FOUR)
    assert "on each of its 2 GPUs, even with external memory, and they have 1" in said
    assert not Path("matrices").exists()


@pytest.mark.parametrize(
    ("ids", "cause"), [("7", "GPU id 7 (see --gpus)"), ("gpu0,7", "only 1 of the GPUs gpu0,7")]
)
def test_a_missing_gpu_is_an_error_before_loading(trainer, stand_ins, ids, cause) -> None:
    said = trainer.refusal(trainer.split("data", table(100)), f"{CUDA} --gpus {ids}")
    assert cause in said and "reading" not in said


def test_xgboost_never_falls_back_to_the_cpus(trainer: Trainer, cluster) -> None:
    data = trainer.split("data", table(100))
    cause = "NVIDIA's driver" if "gpu" in BUILD.parts[-2:] else "built for CPUs only"
    assert cause in trainer.refusal(data, f"{CUDA} --gpus 63")
    assert "--gpus" in trainer.refusal(data, "-p device=cuda:1", status=2)
    options = ["--label", "y", "--model", "m.ubj", "--wait", "1s", *CUDA.split()]
    assert "with GPUs" in cluster.add_workers("a").copse("train", data, *options, status=75).stderr


def test_workers_whose_xgboost_differs_are_refused_by_name(
    trainer: Trainer, stand_ins, cluster, tmp_path
) -> None:
    job = ["train", trainer.split("data", table(6000)), "--label", "y", "--model", "m.ubj"]
    odd = {"prefix": ["env", "STAND_IN_RELEASE=9"]}
    cluster.add_workers("a").start_worker("odd", **odd)
    cluster.await_workers("odd")
    said = cluster.copse(*job, status=1).stderr
    assert re.search(r"worker odd has XGBoost 9\.\d+\.\d+ and worker a has 3\.", said)
    assert "reading" not in said

    cluster.copse("drain", "odd")
    cluster.workers["odd"].wait(30)
    cluster.add_workers("b", flags=["--scratch", tmp_path])
    running = cluster.start(*job, "--rounds", 3000, "-p", "max_depth=1", "--json")
    assert running.stdout and any('"round"' in line for line in running.stdout)
    cluster.copse("pause", 2)
    cluster.start_worker("late", **odd)
    cluster.await_workers("late")
    cluster.workers["b"].kill()
    eventually(lambda: len(cluster.status()["workers"]) == 2)
    cluster.copse("resume", 2)
    assert "going on without a worker: worker late has XGBoost 9" in running.stdout.read()
    finish(running)


def test_ranks_keep_to_the_ports_of_their_workers(trainer: Trainer, cluster) -> None:
    ports = range(19_000, 19_040)
    cluster.add_workers("a", "b", flags=["--ports", f"{ports[0]}-{ports[-1]}"])
    data = trainer.split("data", table(6000))
    job = cluster.start(
        "train", data, "--label", "y", "--model", "m.ubj", "--rounds", 10**6, "--json"
    )
    assert job.stdout and any('"round"' in line for line in job.stdout)
    ranks = [rank for w in cluster.workers.values() for rank in psutil.Process(w.pid).children()]
    sockets = [socket for rank in ranks for socket in rank.net_connections("tcp")]
    job.terminate()
    finish(job, status=1)
    ends = [{each.laddr.port, each.raddr.port if each.raddr else 0} for each in sockets]
    assert len(ends) >= 2 and all(end.intersection(ports) for end in ends)
