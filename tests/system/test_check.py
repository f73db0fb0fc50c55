"""`copse check` passes what training would, refuses what it would not, and changes nothing."""

from pathlib import Path

import pytest
from cluster import Cluster, Result, copse
from gcs_mock import ACCOUNT, Gcs
from stand_ins import CUDA
from test_gpus_feed import numbers
from test_store_jobs import use
from training import Trainer, table
from web import Reply, Request, refusal

JOB = ("--label", "y", "--model", "m.ubj")


def check(data: object, flags: str = "", status: int = 0) -> Result:
    return copse("check", data, *JOB, *flags.split(), "--json", status=status)


def test_its_plan_is_the_one_that_training_makes(trainer: Trainer) -> None:
    data = trainer.split("data", table(6000))
    done = check(data, "--workers 2 --valid-fraction 0.2 --job-key tonight").done
    assert not done["is_projected"] and not Path("m.ubj").exists()
    trained = trainer.train(data, "--valid-fraction 0.2", workers=2).done
    assert [done[key] for key in ("rows", "valid_rows", "objective")] == [
        trained[key] for key in ("rows", "valid_rows", "objective")
    ]
    planned = trained["workers"][0]["planned_memory_bytes"]
    assert done["plan"]["memory_bytes"] == pytest.approx(planned, rel=0.001)
    assert "Each of 1 worker would have" in copse("check", data, *JOB).stdout


@pytest.mark.parametrize("form", ["many files", "parquet", "csv", "csv.gz"])
def test_a_sample_is_scaled_up_to_all_rows(trainer: Trainer, form: str) -> None:
    frame = numbers(40_000, 10)
    if form == "many files":
        trainer.split(form, frame, 40)
    elif form == "parquet":
        frame.to_parquet(f"x.{form}", row_group_size=500)
    else:
        frame.to_csv(f"x.{form}", index=False)
    trainer.write("valid", frame[:100])
    done = check(form if " " in form else f"x.{form}", "--sample 400K --valid valid").done
    assert done["rows"] == pytest.approx(40_000, rel=0.05) and done["valid_rows"] == 100
    assert done["is_projected"] == (form != "csv.gz")


def test_it_plans_gpus_without_having_any(trainer: Trainer, cluster: Cluster) -> None:
    frame = numbers(20_000, 200)
    dense = trainer.split("dense", frame)
    frame.iloc[5, 5] = None
    gaps = trainer.split("gaps", frame)
    stated = f"{CUDA} --workers 2 --worker-gpus 8 --gpu-memory 80G"
    plans = [check(data, stated).done["plan"] for data in (dense, gaps)]
    assert [(plan["gpus"], plan["rows"]) for plan in plans] == [(8, 10_000)] * 2
    # One gap costs a bit for each cell on a GPU, and nothing on the host.
    assert plans[1]["gpu_bytes"] - plans[0]["gpu_bytes"] == pytest.approx(1250 * 200 / 8, rel=0.2)
    assert plans[1]["memory_bytes"] == pytest.approx(plans[0]["memory_bytes"], rel=1e-5)
    on_cluster = cluster.add_workers("a").copse("check", gaps, *JOB, *stated.split(), "--json")
    assert on_cluster.done["plan"] == plans[1]


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("-p max_dept=3", 2, "did you mean max_depth"),
        ("--workers 3 -p objective=survival:cox", 2, "needs a single worker"),
        ("--weight nope", 1, '"nope"'),
        ("--valid nowhere", 1, "nowhere"),
        ("--init data/part-0.parquet", 1, "--init"),
        ("--checkpoint data/part-0.parquet/x", 1, "part-0.parquet/x"),
        ("--worker-memory 20M", 1, "on the stated cluster: worker 1 needs about"),
        ("--worker-scratch 1M", 1, "in its scratch folder, and has 1"),
        (f"{CUDA} --gpu-memory 1G", 1, "on each of its 1 GPU"),
    ],
)
def test_it_refuses_what_would_stop_training(trainer: Trainer, flags, status, cause) -> None:
    assert cause in check(trainer.split("data", table(100_000)), flags, status).stderr


def test_it_knows_whether_a_checkpoint_would_be_resumed(trainer: Trainer) -> None:
    data = trainer.split("data", table())
    flags = "--checkpoint saved --rounds 2"
    check(data, flags)
    assert list(Path("saved").iterdir()) == []
    copse("train", data / "part-0.parquet", *JOB, *flags.split())
    assert "would resume" in check(data / "part-0.parquet", flags).stdout
    assert "the data has changed" in check(data, flags, status=1).stderr


def test_it_tries_each_permission_in_a_bucket(gcs: Gcs, monkeypatch) -> None:
    use(monkeypatch, gcs.env(gcs.url))
    for part in range(30):
        gcs.put(f"data/{part:02}.csv", table(300, part).to_csv(index=False).encode())
    before = list(gcs.objects)
    flags = "--model gs://box/m.ubj --checkpoint gs://box/saved --sample 1"
    check("gs://box/data", flags)
    read = {r.path for r in gcs.requests if r.method == "GET" and r.path.endswith(".csv")}
    assert read == {f"/box/data/{part:02}.csv" for part in (0, 14, 29)}
    assert list(gcs.objects) == before and not gcs.uploads

    for denied, cause in [("data/", "read gs://box/data/"), ("m.ubj", "write gs://box/m.ubj")]:

        def answer(request: Request, denied: str = denied) -> Reply:
            is_denied = request.path.startswith(f"/box/{denied}")
            return refusal(403, "AccessDenied") if is_denied else gcs.route(request)

        gcs.answer = answer
        assert f"cannot {cause}" in check("gs://box/data", flags, status=1).stderr
    gcs.answer = gcs.route_as_creator
    said = check("gs://box/data", flags, status=1).stderr
    assert "can be made, but not replaced" in said and ACCOUNT in said


def test_a_worker_refuses_data_past_its_scratch_limit(trainer: Trainer, cluster: Cluster) -> None:
    data = trainer.split("data", numbers(40_000, 20))
    cluster.add_workers("a", flags=["--scratch-limit", "2M"])
    assert "in its scratch folder, and has " in cluster.copse("train", data, *JOB, status=1).stderr
    cluster.copse("train", data / "part-0.parquet", *JOB, "--rounds", 1)
