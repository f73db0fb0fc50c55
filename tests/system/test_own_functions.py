"""--objective and --metric from a plug-in. tests/system/python has them in Python."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from cluster import BUILD, Cluster, copse
from training import Trainer, table

LOSSES = f"{BUILD}/examples/losses_plugin.so"
FAULTY = f"{BUILD}/tests/faulty_plugin.so"
LOGISTIC = "-p objective=binary:logistic -p base_score=0.5"


@pytest.mark.parametrize("flags", ["--valid-fraction 0.3", "--folds 3 --balance"])
def test_a_plug_in_trains_as_the_built_in_does(trainer: Trainer, flags: str) -> None:
    frame = table()
    data = trainer.split("data", frame)
    built_in = trainer.train(data, f"{LOGISTIC} {flags}", workers=3)
    own = trainer.train(data, f"{LOGISTIC} {flags} --objective {LOSSES}:logistic", workers=3)
    assert own.predict(frame) == pytest.approx(built_in.predict(frame), abs=2e-6)
    assert own.history("valid-logloss") == pytest.approx(built_in.history("valid-logloss"))


def test_a_metric_gets_all_rows_with_their_weights(trainer: Trainer) -> None:
    frame = table().sort_values("y").assign(w=lambda rows: 1 + rows.index % 5)
    data, valid = trainer.split("data", frame), trainer.write("valid", frame[::150])
    functions = f"--objective {LOSSES}:logistic --metric {LOSSES}:brier"
    own = trainer.train(
        data, f"{LOGISTIC} {functions} --weight w --valid {valid} --score-training", 3
    )
    for name, rows in [("train", frame), ("valid", frame[::150])]:
        true = np.average((own.predict(rows) - rows.y) ** 2, weights=rows.w)
        assert own.done["metrics"][f"{name}-brier"] == pytest.approx(true, rel=1e-5)


def test_without_a_link_the_model_predicts_margins(trainer: Trainer) -> None:
    frame = table()
    data = trainer.split("data", frame)
    own = trainer.train(data, f"--objective {LOSSES}:logistic")
    assert "will predict margins" in own.said and own.predict(frame).min() < -1


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (f"--objective {FAULTY}:refusing", 1, "the objective refusing: not these 1500 rows"),
        (f"--objective {FAULTY}:lazy", 1, "gave the gradient 1 and the hessian nan"),
        (f"--objective {FAULTY}:crashing", 1, "its process was killed by SIGSEGV"),
        (f"--objective {FAULTY}:hanging --function-timeout 1s", 1, "has not returned after 1"),
        (f"--metric {LOSSES}:logistic", 2, "define one with COPSE_METRIC(logistic)"),
        ("--objective binary:logistic", 2, "write -p objective=binary:logistic"),
        ("--metric auc", 2, "write -p eval_metric=auc"),
        ("--objective absent.so:f", 1, "absent.so"),
        ("--maximize", 2, "--maximize needs --metric"),
        ("--steered", 2, "unknown option --steered"),
    ],
)
def test_a_bad_function_is_named(trainer: Trainer, flags: str, status: int, message: str) -> None:
    assert message in trainer.refusal(trainer.split("data", table()), flags, 2, status)


def test_a_metric_s_rows_must_fit_in_memory() -> None:
    copse("generate", "data", "--rows", 3_000_000, "--features", 1)
    copse("generate", "few", "--rows", 100, "--features", 1)
    flags = ("--label", "label", "--model", "m.ubj", "--rounds", 1, "--metric", f"{LOSSES}:brier")
    job = ("train", "few", "--valid", "data", "--local", 3, "--threads", 1, *flags)
    said = copse(*job, "--memory", "150M", status=1).stderr
    assert 'the 3,000,000 rows of the set "valid" need about 68.7 MiB on one worker' in said
    copse(*job, "--memory", "400M")


def test_other_code_is_another_job(cluster: Cluster, trainer: Trainer) -> None:
    cluster.add_workers("a")
    shutil.copy(LOSSES, "own.so")
    job = (trainer.split("data", table()), "--label", "y", "--model", "m.ubj", "--rounds", 3)
    job += ("--objective", "own.so:squared", "--checkpoint", "kept", "--json")
    first = cluster.copse("train", *job, "--job-key", "k").done
    assert cluster.copse("train", *job, "--job-key", "k").done["job"] == first["job"]
    assert "--objective own.so:squared" in cluster.copse("show", "k", "--json").events[0]["command"]
    Path("own.so").write_bytes(Path(LOSSES).read_bytes() + b"\0")
    assert "has changed" in cluster.copse("train", *job, "--job-key", "k", status=2).stderr
    assert "code of --objective" in cluster.copse("train", *job, status=1).stderr
