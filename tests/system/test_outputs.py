"""No output replaces an input, no file counts twice, and no failed write passes for done."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import xgboost as xgb
from cluster import BUILD, Cluster, copse, finish, start
from disks import fill, mounted
from gcs_mock import ACCOUNT, Gcs
from stores import Minio

TABLE = "a,label\n" + "".join(f"{i},{i % 7}.5\n" for i in range(200))
TRAIN = ("--label", "label", "--rounds", 2)


@pytest.fixture
def pool(cluster: Cluster) -> Cluster:
    """A worker, the model m.ubj, and data/x.csv under many names."""
    Path("data").mkdir()
    Path("farm").mkdir()
    Path("data/x.csv").write_text(TABLE)
    Path("link").symlink_to("data")
    Path("farm/soft.csv").symlink_to("../data/x.csv")
    Path("hard.csv").hardlink_to("data/x.csv")
    Path("x.manifest").write_text("# the files\ndata/x.csv\t1\n")
    cluster.add_workers("a").copse("train", "data", *TRAIN, "--model", "m.ubj")
    return cluster


def use(monkeypatch: pytest.MonkeyPatch, env: dict[str, str]) -> None:
    for name, value in env.items():
        monkeypatch.setenv(name, value)


def test_predictions_replace_neither_the_data_nor_the_model(pool: Cluster) -> None:
    sources = ["data/x.csv", "data", "data/*.csv", "**/x.csv", "link", "farm", "x.manifest"]
    outs = ["./data/x.csv", "link/x.csv", "farm/../data//x.csv", "new/../data/x.csv", "hard.csv"]
    pairs = [(data, "data/x.csv") for data in sources] + [("data", out) for out in outs]
    for data, out in pairs:
        said = pool.copse("predict", data, "--model", "m.ubj", "--out", out, status=2).stderr
        assert re.search(r"--out \S+ would replace the data \S+\.csv", said)
    url = f"file://{Path.cwd()}/data/x.csv"
    pool.copse("predict", "data", "--model", "m.ubj", "--out", url, status=2)
    assert Path("data/x.csv").read_text() == TABLE
    Path("m.csv").hardlink_to("m.ubj")
    said = pool.copse("predict", "data", "--model", "m.csv", "--out", "./m.csv", status=2).stderr
    assert "would replace the model m.csv" in said
    pool.copse("predict", "data", "--model", "m.ubj", "--out", "data/scores.csv")


def test_a_file_that_where_leaves_out_is_data_too(pool: Cluster) -> None:
    for day in (1, 2):
        Path(f"days/day={day}").mkdir(parents=True)
        Path(f"days/day={day}/x.csv").write_text(TABLE)
    job = ("predict", "days", "--model", "m.ubj", "--where", "day = 1")
    pool.copse(*job, "--out", "days/day=2/x.csv", status=2)
    assert Path("days/day=2/x.csv").read_text() == TABLE


def test_no_other_output_replaces_an_input(pool: Cluster) -> None:
    Path("odd").mkdir()
    tables = [Path("odd", name) for name in ("t.json", "n.checkpoint.ubj", "checkpoint.ubj")]
    for table in tables:
        table.write_text(TABLE)
    model = Path("m.ubj").read_bytes()
    train, tune = "train --label label", "tune --label label --search eta=1,2 --folds 2"
    for line, message in {
        f"{train} odd --model ./odd/t.json": "--model ./odd/t.json would replace the data",
        f"{train} data --valid odd --model odd/t.json": "the --valid data",
        f"{train} odd --model odd/n.ubj": "its checkpoint is saved beside odd/n.ubj",
        f"{train} odd --model n.ubj --checkpoint ./odd": "odd/checkpoint.ubj would replace",
        f"{train} x.manifest --model n.ubj --report link/x.csv": "--report link/x.csv would",
        f"{train} x.manifest --model n.ubj --report x.manifest": "--report x.manifest would",
        f"{train} data --model n.ubj --init m.ubj --report m.ubj": "the --init model",
        f"{tune} farm --model n.ubj --results data/x.csv": "--results data/x.csv would",
        f"{tune} data --model n.json --results ./n.json": "what the job writes to --results",
        "evaluate data --model m.ubj --report ./m.ubj": "would replace the model m.ubj",
        "report 1 --out hard.csv": "--out hard.csv would replace the data",
        "wait 1 --results data/x.csv": "--results data/x.csv would replace the data",
    }.items():
        assert message in pool.copse(*line.split(), status=2).stderr
    pool.copse("load", "odd", "--label", "label", "--name", "odd")
    for outputs in (["--model", "odd/t.json"], ["--checkpoint", "odd"]):
        assert "would replace the data" in pool.copse("train", "@odd", *outputs, status=2).stderr
    assert {table.read_text() for table in [*tables, Path("data/x.csv")]} == {TABLE}
    assert Path("m.ubj").read_bytes() == model
    pool.copse("train", "data", *TRAIN, "--init", "m.ubj", "--model", "./m.ubj")
    assert xgb.Booster(model_file="m.ubj").num_boosted_rounds() == 4


def test_the_output_of_run_spares_its_list(pool: Cluster) -> None:
    Path("farm/2.out").write_text("a\nb\n")
    pool.copse("run", "--each", "farm/2.out", "--out", "./farm", "--", "echo", status=2)
    assert Path("farm/2.out").read_text() == "a\nb\n"


def test_a_file_counts_once_however_it_is_named(pool: Cluster) -> None:
    names = ["data", "./data/x.csv", "link/*.csv", "farm", "hard.csv", "x.manifest"]
    result = pool.copse("train", *names, *TRAIN, "--model", "n.ubj", "--json")
    assert result.done["rows"] == 200 and "skipping 5 names" in result.stderr
    for day in (1, 2):
        Path(f"days/day={day}").mkdir(parents=True)
        Path(f"days/day={day}/x.csv").hardlink_to("data/x.csv")
    result = pool.copse("inspect", "days", "./days/day=1/x.csv", "hard.csv", "--json")
    assert result.done["rows"] == 400


def test_objects_are_compared_and_not_their_urls(new_cluster, minio: Minio, monkeypatch) -> None:
    use(monkeypatch, minio.env(f"http://{minio.address}"))
    minio.put("spelt/x.csv", TABLE.encode())
    pool = new_cluster.start_scheduler().add_workers("a")
    names = ["s3://box/spelt", "S3A://box/spelt/x.csv", "s3a://box/spelt/*.csv"]
    result = pool.copse("train", *names, *TRAIN, "--model", "s3://box/spelt-m.csv", "--json")
    assert result.done["rows"] == 200
    for data, out in [
        ("s3://box/spelt", "s3a://box/spelt/x.csv"),
        ("s3://box/spelt", minio.presign("PUT", "spelt/x.csv")),
        (minio.presign("GET", "spelt/x.csv"), "s3://box/spelt/x.csv"),
        (minio.presign("GET", "spelt/x.csv"), minio.presign("PUT", "spelt/x.csv")),
        ("s3://box/spelt", "s3a://box/spelt-m.csv"),
    ]:
        job = ("predict", data, "--model", "s3://box/spelt-m.csv", "--out", out)
        said = pool.copse(*job, status=2).stderr
        assert "would replace the" in said and "Signature" not in said
    pool.copse("train", "s3://box/spelt", *TRAIN, "--model", "s3a://box/spelt/x.csv", status=2)
    assert minio.get("spelt/x.csv") == TABLE.encode()


def test_an_object_that_may_not_be_replaced_is_found_before_training(gcs: Gcs, monkeypatch) -> None:
    use(monkeypatch, gcs.env(gcs.url))
    Path("x.csv").write_text(TABLE)
    job = ("train", "x.csv", *TRAIN, "--model", "gs://box/m.ubj", "--json")
    gcs.put("m.ubj", b"earlier")
    copse(*job)
    assert list(gcs.objects) == ["m.ubj"] and gcs.objects.pop("m.ubj").body != b"earlier"

    gcs.answer = gcs.route_as_creator
    copse(*job)
    first = gcs.get("m.ubj")
    for _ in range(2):
        result = copse(*job, status=1)
        assert "cannot replace gs://box/m.ubj" in result.stderr and "403" in result.stderr
        assert f"{ACCOUNT} does not have storage.objects.delete" in result.stderr
        assert "round" not in [event["event"] for event in result.events]
    assert gcs.get("m.ubj") == first


@pytest.mark.parametrize("way", ["> /dev/full", ">&-"])
def test_lost_standard_output_is_a_failure(pool: Cluster, way: str) -> None:
    train = "train data --label label --rounds 2 --model n.ubj"
    lines = [train, f"{train} --json", f"{train} --detach", "run -- echo result", "status", "jobs"]
    lines += ["run --json -- true", "evaluate data --model m.ubj", "inspect data --json", "wait 1"]
    lines += ["logs 1", "cancel 1", "--version", "--help", "train --help"]
    for line in [*(f"copse {line}" for line in lines), "copse-worker --help"]:
        env = os.environ | {"COPSE_SCHEDULER": pool.address}
        command = f"{BUILD}/bin/{line} {way}"
        run = subprocess.run(command, shell=True, env=env, capture_output=True, timeout=60)
        assert (run.returncode, b"cannot write to standard output" in run.stderr) == (1, True), line
    assert xgb.Booster(model_file="n.ubj").num_boosted_rounds() == 2


def test_a_model_that_its_disk_cannot_take_is_kept_elsewhere(pool: Cluster, tmp_path) -> None:
    with mounted(tmp_path / "small") as small:
        (small / "m.ubj").write_text("earlier")
        fill(small)
        job = ("train", "data", *TRAIN, "--model", "small/m.ubj")
        said = copse(*job, status=1).stderr
        assert "No space left on device. The model is kept as " in said
        assert Path(said.split()[-1]).read_bytes() == Path("m.ubj").read_bytes()
        assert "`copse wait 2 --model OUT`" in pool.copse(*job, status=1).stderr
        assert (small / "m.ubj").read_text() == "earlier"


def test_a_file_past_the_size_limit_is_a_failure(pool: Cluster) -> None:
    job = ("wait", 1, "--model", "n.ubj", "--scheduler", pool.address)
    limited = start(BUILD / "bin/copse", *job, prefix=["prlimit", "--fsize=100"])
    assert "cannot write n.ubj: File too large" in finish(limited, status=1).stderr
    assert not list(Path().glob("*n.ubj")) + list(Path().glob(".copse*"))


def test_scratch_without_a_size_is_not_taken_for_full(tmp_path: Path) -> None:
    Path("x.csv").write_text(TABLE)
    with mounted(tmp_path / "ram", "ramfs") as ram:
        job = ("train", "x.csv", "--label", "absent", "--model", "m.ubj", "--scratch", ram)
        said = copse(*job, status=None).stderr
    assert '"absent"' in said and "no room left" not in said
