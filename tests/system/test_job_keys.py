"""--job-key says that it attached, and never passes a stale or absent result as done."""

import shutil
import threading
from pathlib import Path

import pytest
from cluster import Cluster, eventually, finish
from gcs_mock import Gcs
from web import Reply, Request

TABLE = "a,label\n" + "".join(f"{i},{i % 7}.5\n" for i in range(200))
TRAIN = ("train", "data", "--label", "label", "--rounds", 2, "--model", "m.ubj")
KEY = ("--job-key", "nightly", "--json")


@pytest.fixture
def pool(new_cluster: Cluster, gcs: Gcs, monkeypatch: pytest.MonkeyPatch) -> Cluster:
    for name, value in gcs.env(gcs.url).items():
        monkeypatch.setenv(name, value)
    Path("data").mkdir()
    for name in ("data/x.csv", "data/y.csv", "valid.csv"):
        Path(name).write_text(TABLE)
    return new_cluster.start_scheduler("--state", "state").add_workers("a", "b")


def restart(pool: Cluster) -> None:
    pool.scheduler.kill()
    pool.scheduler.wait()
    pool.start_scheduler("--state", "state")


def test_attaching_is_said(pool: Cluster) -> None:
    job = (*TRAIN, *KEY, "--workers", 3)
    assert "attached" not in pool.copse(*job, "--detach").events[-1]
    detached = pool.copse(*job, "--detach")
    assert detached.events[-1]["attached"] and "attached to job 1" in detached.stderr
    follower = pool.start(*job)
    while "under way" not in follower.stderr.readline():
        assert follower.poll() is None
    pool.add_workers("c")
    assert finish(follower).done["attached"]
    restart(pool)
    again = pool.copse(*job)
    assert (again.done["job"], again.done["attached"]) == (1, True)
    assert "attached to job 1, which has this --job-key and is done" in again.stderr
    assert [entry["job"] for entry in pool.status()["jobs"]] == [1]
    assert "attached" not in pool.copse(*TRAIN, "--json").done


@pytest.mark.parametrize(
    "line",
    [
        "train --label label --rounds 2 --model m.ubj",
        "tune --label label --rounds 2 --model m.ubj --search eta=1,0.5 --folds 2",
        "load --label label --name sales",
        "predict --model first.ubj --out scores.csv",
        "evaluate --model first.ubj",
        "inspect",
    ],
    ids=lambda line: line.split()[0],
)
def test_changed_data_is_refused_by_name(pool: Cluster, line: str) -> None:
    pool.copse(*TRAIN, "--model", "first.ubj")
    job = (*line.split(), "data", *KEY)
    pool.copse(*job)
    assert pool.copse(*job).done["attached"]
    Path("data/z.csv").write_text(TABLE)
    assert "data/z.csv has been added" in pool.copse(*job, status=2).stderr
    Path("data/z.csv").unlink()
    Path("data/y.csv").rename("y.csv")
    assert "data/y.csv has gone" in pool.copse(*job, status=2).stderr
    Path("y.csv").rename("data/y.csv")
    Path("data/x.csv").write_text(TABLE.replace("1,1.5", "1,2.5"))
    assert "data/x.csv has changed" in pool.copse(*job, status=2).stderr


def test_every_other_input_is_compared_too(pool: Cluster, gcs: Gcs) -> None:
    pool.copse(*TRAIN, "--model", "first.ubj")
    gcs.put("first.ubj", Path("first.ubj").read_bytes())
    gcs.put("x.csv", TABLE.encode())
    Path("all.manifest").write_text("valid.csv\n")
    pool.copse("load", "data", "--label", "label", "--name", "sales")
    train = "train --label label --rounds 1 --model m.ubj"
    jobs = {
        f"{train} data --init first.ubj": "--init first.ubj has changed",
        f"{train} data --valid valid.csv": "valid.csv has changed",
        f"{train} all.manifest": "valid.csv has changed",
        f"{train} gs://box/x.csv": "gs://box/x.csv has changed",
        "train @sales --rounds 1": "@sales has been loaded from other files, or with other options",
        "predict data --out p.csv --model first.ubj": "--model first.ubj has changed",
        "evaluate data --model gs://box/first.ubj": "gs://box/first.ubj has changed",
    }
    gcs.answer = lambda request: unpinned(gcs).route(request)
    for key, line in enumerate(jobs):
        pool.copse(*line.split(), "--job-key", key)
    pool.copse(*TRAIN, "--model", "first.ubj", "--rounds", 3)
    gcs.put("first.ubj", Path("first.ubj").read_bytes())
    gcs.put("x.csv", TABLE.encode() + b"1,1\n")
    Path("valid.csv").write_text(TABLE.replace("1,1.5", "1,2.5"))
    pool.copse("unload", "sales")
    pool.copse("load", "valid.csv", "--label", "label", "--name", "sales")
    restart(pool)
    for key, (line, message) in enumerate(jobs.items()):
        assert message in pool.copse(*line.split(), "--job-key", key, status=2).stderr


def unpinned(gcs: Gcs) -> Gcs:
    """A model is read whole in one request, which needs no pin."""
    for stored in gcs.objects.values():
        stored.listed = False
    return gcs


@pytest.mark.parametrize("model", ["m.ubj", "gs://box/m.ubj"])
def test_a_job_that_replaced_its_own_init_attaches(pool: Cluster, gcs: Gcs, model: str) -> None:
    pool.copse(*TRAIN, "--model", model)
    job = (*TRAIN, "--model", model, "--init", model, *KEY)
    assert pool.copse(*job).done["job"] == pool.copse(*job).done["job"] == 2
    pool.copse(*TRAIN, "--model", model, "--rounds", 7)
    assert f"--init {model} has changed" in pool.copse(*job, status=2).stderr


def contents(path: Path) -> dict[Path, bytes]:
    return {file: file.read_bytes() for file in [path, *path.glob("*")] if file.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "predict data --model m.ubj --out out.csv",
        "predict data --model m.ubj --out out",
        "generate --rows 100 --features 2 out",
    ],
)
def test_an_output_that_is_gone_is_made_again(pool: Cluster, line: str) -> None:
    pool.copse(*TRAIN)
    job, out = (*line.split(), *KEY), Path(line.split()[-1])
    pool.copse(*job)
    whole = contents(out)
    assert pool.copse(*job).done["job"] == 2
    max(whole).unlink()
    again = pool.copse(*job)
    assert (again.done["job"], again.done["attached"]) == (3, True)
    assert "its output is gone" in again.stderr and contents(out) == whole
    assert pool.copse(*job).done["job"] == 3
    shutil.rmtree(out) if out.is_dir() else out.write_text("cut")
    assert pool.copse(*job).done["job"] == 4 and contents(out) == whole


def test_a_stranger_among_the_predictions_is_not_removed(pool: Cluster) -> None:
    pool.copse(*TRAIN)
    job = ("predict", "data", "--model", "m.ubj", "--out", "out", *KEY)
    pool.copse(*job)
    max(Path("out").iterdir()).rename("out/mine.parquet")
    before = contents(Path("out"))
    assert "mine.parquet is there already" in pool.copse(*job, status=1).stderr
    assert contents(Path("out")) == before


def test_a_model_that_is_gone_from_its_bucket_is_put_back(pool: Cluster, gcs: Gcs) -> None:
    job = (*TRAIN, "--model", "gs://box/m.ubj", *KEY)
    pool.copse(*job)
    model = gcs.objects.pop("m.ubj").body
    assert pool.copse(*job).done["job"] == 1 and gcs.get("m.ubj") == model


def test_a_finished_job_is_not_passed_unchecked_for_want_of_workers(pool: Cluster) -> None:
    pool.copse(*TRAIN, *KEY)
    for worker in pool.workers.values():
        worker.terminate()
        worker.wait()
    said = pool.copse(*TRAIN, *KEY, "--wait", 0, status=75).stderr
    assert "cannot check the files of job 1" in said


@pytest.mark.parametrize("lost", ["a", "b"])
def test_a_worker_may_go_while_the_inputs_are_recorded(pool: Cluster, gcs: Gcs, lost: str) -> None:
    gcs.put("data/x.csv", TABLE.encode())
    is_asked, may_answer = threading.Event(), threading.Event()

    def answer(request: Request) -> Reply:
        is_asked.set()
        may_answer.wait(30)
        return gcs.route(request)

    gcs.answer = answer
    job = pool.start("train", "gs://box/data/", *TRAIN[2:], *KEY)
    assert is_asked.wait(30)
    pool.workers[lost].terminate()
    eventually(lambda: len(pool.status()["workers"]) == 1)
    pool.start_worker("spare")
    may_answer.set()
    assert finish(job).done["rows"] == 200
