"""What XGBoost is given on a GPU, and the rehearsal. The stand-ins check each array and copy."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cluster import BUILD, ROOT, copse, finish, start
from stand_ins import CUDA, FOUR, built, take_lines
from training import XGBOOST, Trainer, table

TWO = f"{CUDA} --gpus gpu0,gpu1 --threads 2"
PLAIN = "--layout plain"


def numbers(rows: int, width: int, gaps: float = 0.0) -> pd.DataFrame:
    rng = np.random.default_rng(rows)
    cells = rng.normal(size=(rows, width)).astype("float32")
    label = (cells[:, 0] + cells[:, -1] + rng.logistic(size=rows) > 0).astype(int)
    cells[rng.random(cells.shape) < gaps] = np.nan
    return pd.DataFrame(cells).add_prefix("x").assign(y=label)


@pytest.mark.parametrize(
    ("frame", "flags"),
    [
        (table().assign(code=np.arange(3000) % 5 * 70 - 70), "--categorical code"),
        (numbers(3000, 7, gaps=0.2), "--valid-fraction 0.2"),
        (numbers(3000, 1), ""),
        (table().assign(w=np.arange(3000) % 3 + 1.0), "--weight w --cuts exact"),
    ],
    ids=["names", "gaps", "one column", "exact"],
)
def test_the_devices_feed_gives_the_cpus_model(trainer: Trainer, stand_ins, frame, flags) -> None:
    data = trainer.split("data", frame)
    on_gpu = trainer.train(data, f"{flags} {CUDA} --gpus gpu0")
    assert {matrix.feed for matrix in built()} == {"device"} and "warning" not in on_gpu.said
    plain = trainer.train(data, f"{flags} {PLAIN}")
    assert on_gpu.booster.get_dump() == plain.booster.get_dump()
    assert on_gpu.done["metrics"] == plain.done["metrics"]
    if "code" in frame:
        frame = frame.astype({"code": "category"})
    np.testing.assert_array_equal(on_gpu.predict(frame), plain.predict(frame))


def test_a_rank_without_rows_to_validate_on_gives_an_empty_batch(trainer, stand_ins) -> None:
    frame = table()
    data, _ = trainer.split("data", frame), trainer.write("valid", frame[:1])
    run = trainer.train(data, f"--valid valid {TWO}")
    assert sorted((m.feed, m.rows) for m in built()) == [("device", n) for n in (0, 1, 1500, 1500)]
    plain = trainer.train(data, "--valid valid")
    assert run.done["metrics"] == pytest.approx(plain.done["metrics"], rel=1e-5)


def test_past_a_gpus_memory_the_pages_are_on_the_host(trainer, stand_ins, monkeypatch) -> None:
    data = trainer.split("data", numbers(100_000, 60, gaps=0.1), 3)
    flags = f"{CUDA} --gpus gpu0 -p max_depth=2"
    monkeypatch.setenv("STAND_IN_GPU_BYTES", str(1250 << 20))
    roomy = trainer.train(data, flags, rounds=2)
    (matrix,) = built()
    assert matrix.feed == "device" and matrix.batches > 1
    # Plans may fill nine tenths, and the matrix has 10 MB.
    needed = roomy.done["workers"][0]["planned_gpu_bytes"]
    monkeypatch.setenv("STAND_IN_GPU_BYTES", str(int((needed - 4e6) / 0.9)))
    tight = trainer.train(data, flags, rounds=2)
    assert [matrix.feed for matrix in built()] == ["external"] and tight.done["external_memory"]
    plain = trainer.train(data, f"-p max_depth=2 {PLAIN}", rounds=2)
    assert tight.booster.get_dump() == roomy.booster.get_dump() == plain.booster.get_dump()


@pytest.mark.parametrize("flags", ["", "-p rate_drop=0.3 -p booster=dart", "--cuts exact"])
def test_an_earlier_model_leaves_the_matrix_on_the_device(trainer, stand_ins, flags) -> None:
    frame = table()
    data = trainer.split("data", frame)
    Path("first.ubj").write_bytes(trainer.train(trainer.write("early", frame[:500]), flags).model)
    flags += " --init first.ubj --valid-fraction 0.2"
    Path("matrices").write_text("")
    on_gpu = trainer.train(data, f"{flags} {CUDA} --gpus gpu0")
    assert {matrix.feed for matrix in built()} == {"device"}
    plain = trainer.train(data, f"{flags} {PLAIN}")
    np.testing.assert_allclose(on_gpu.predict(frame), plain.predict(frame), rtol=1e-5)


def test_sparse_rows_keep_the_hosts_feed(trainer: Trainer, stand_ins) -> None:
    Path("rows.svm").write_text("".join(f"{i % 2} {i % 2 + 1}:{i}\n" for i in range(600)))
    options = ["--model", "m.ubj", "--rounds", 2, *TWO.split()]
    assert "warning" not in copse("train", "rows.svm", *options).stderr
    assert [matrix.feed for matrix in built()] == ["host", "host"]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("allocation", "GPU gpu1 of worker local-2: NVIDIA's driver cannot allocate"),
        ("wrong-copy", "another model than the host's feed"),
        ("crash", "SIGABRT"),
    ],
)
def test_a_fault_in_the_feed_falls_back_with_a_warning(
    trainer: Trainer, stand_ins, monkeypatch, fault, cause
) -> None:
    frame = table()
    data = trainer.split("data", frame)
    monkeypatch.setenv("STAND_IN_FAULT", fault)
    run = trainer.train(data, FOUR, workers=2)
    (warning,) = (event["message"] for event in run.events if event["event"] == "warning")
    assert "so it is built on the host" in warning and cause in warning
    assert [matrix.feed for matrix in built()] == ["host"] * 4 and run.done["attempts"] == 1
    np.testing.assert_allclose(run.predict(frame), trainer.train(data).predict(frame), rtol=1e-5)
    if fault == "crash":
        assert take_lines("violations") == [["the", "test", "asks", "for", "a", "crash"]]
        Path("violations").unlink()


@pytest.mark.parametrize(("fault", "has_loaded"), [("nccl", False), ("nccl-later", True)])
def test_a_fault_in_nccl_ends_the_job_at_once(
    trainer: Trainer, stand_ins, monkeypatch, fault, has_loaded
) -> None:
    monkeypatch.setenv("STAND_IN_FAULT", fault)
    result = trainer.attempt(trainer.split("data", table()), FOUR, 2, 2, status=1)
    assert "NCCL failure: unhandled system error" in result.stderr and "/dev/shm" in result.stderr
    phases = [event["phase"] for event in result.events if event["event"] == "phase"]
    assert "recover" not in phases and ("load" in phases) == has_loaded


@pytest.mark.parametrize(("flags", "feed"), [([], "device"), (["--contributions"], "host")])
def test_predicting_shares_the_pieces_among_the_gpus(trainer, stand_ins, flags, feed) -> None:
    data = trainer.split("data", table(6000))
    trainer.train(data)
    job = ["predict", data, "--model", trainer.model, *flags]
    copse(*job, "--out", "cpu.csv")
    assert not Path("predictions").exists()
    copse(*job, "--out", "gpu.csv", *TWO.split())
    # A single row only shows the shape of the scores.
    calls = [call for call in take_lines("predictions") if call[2] != "1"]
    assert {(way, gpu) for _, way, _, gpu in calls} == {(feed, "0"), (feed, "1")}
    assert sum(int(rows) for _, _, rows, _ in calls) == 6000
    assert Path("gpu.csv").read_text() == Path("cpu.csv").read_text()


def test_evaluating_uses_the_device_and_takes_no_other_parameter(trainer, stand_ins) -> None:
    data = trainer.split("data", table())
    trainer.train(data)
    job = ["evaluate", data, "--model", trainer.model, "--json"]
    assert copse(*job, *TWO.split()).done["models"] == copse(*job).done["models"]
    assert sum(int(rows) for _, _, rows, _ in take_lines("predictions")) == 3000
    assert "only device=" in copse(*job, "-p", "max_depth=3", status=2).stderr


@pytest.mark.parametrize(
    ("flags", "columns", "obstacle"),
    [
        (TWO, "a,b", "on several GPUs"),
        (f"{CUDA} --gpus gpu0 -p monotone_constraints=(1,0)", "a,b", "with constraints"),
        (f"{CUDA} --gpus gpu0", "a,town", "with categorical features"),
    ],
)
def test_trees_that_the_gpu_cannot_grow_are_refused_before_building(
    trainer: Trainer, stand_ins, flags, columns, obstacle
) -> None:
    if XGBOOST >= (3, 3):
        pytest.skip("needs XGBoost 3.2, as later releases grow them")
    data = trainer.split("data", table().assign(z=0.5))
    flags += f" --label y,z --features {columns} -p multi_strategy=multi_output_tree"
    assert obstacle in trainer.refusal(data, flags, status=2)
    assert not Path("matrices").exists()


def test_a_machine_without_the_driver_is_told_so(trainer, stand_ins, tmp_path, monkeypatch) -> None:
    if "libcuda.so.1" in subprocess.check_output(["/sbin/ldconfig", "-p"], text=True):
        pytest.skip("needs a machine without NVIDIA's driver")
    (tmp_path / "libcuda.so.1").unlink()
    monkeypatch.setenv("LD_PRELOAD", str(BUILD / "tests/gpu_plugin.so"))
    said = trainer.refusal(trainer.split("data", table()), TWO)
    assert "NVIDIA's driver does not load (libcuda.so.1" in said and "reading" not in said


def test_the_script_for_real_gpus_compares_and_measures(stand_ins, tmp_path, monkeypatch) -> None:
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\ncat used\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    Path("used").write_text("100\n")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    # The stand-in brings the sanitizer into Python too, whose packages do not free all they have.
    monkeypatch.setenv("LSAN_OPTIONS", "detect_leaks=0")
    script = [ROOT / "bench/gpu.py", "--copse", BUILD / "bin/copse", "--gpus", "gpu0,gpu1"]
    script += ["--rows", 4000, "--features", 4, "--rounds", 2, "--repeats", 1]
    said = finish(start(Path(sys.executable), *script), status=1).stdout
    assert said.count("ok    ") == 6 and "FAILS" in said and "plan" in said.split("FAILS")[1]
