"""A job's record: what it holds, how it is found, and training again from it."""

import datetime
import getpass
import hashlib
import json
import os
import shlex
import time
from pathlib import Path

import pytest
import xgboost as xgb
from cluster import Cluster, copse
from store_fixtures import Folder
from test_journal import restart
from training import Trainer, table
from viewers import Api, fetch
from web import Server, ranged

TRAIN = ["--label", "y", "--rounds", 8, "--valid-fraction", 0.2]


@pytest.fixture
def data(trainer: Trainer) -> Path:
    return trainer.split("Ann's data", table())


def sha256(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def show(cluster: Cluster, name: object) -> dict:
    return cluster.copse("show", name, "--json").events[0]


def listed(cluster: Cluster, *flags: object) -> list[int]:
    return [job["job"] for job in cluster.copse("jobs", "--json", *flags).events]


def test_a_record_says_who_trained_what_on_which_files(new_cluster: Cluster, data: Path) -> None:
    cluster = new_cluster.start_scheduler("--state", "state").add_workers("a", "b")
    flags = ["--job-key", "nightly", "--tag", "team=risk", "--tag", "v2", "--record", "r.json"]
    done = cluster.copse("train", data, *TRAIN, "--model", "m.ubj", "--json", *flags).done
    record = json.loads(Path("r.json").read_text())
    assert (record["user"], record["host"]) == (getpass.getuser(), os.uname().nodename)
    assert (record["tags"], record["key"]) == (["team=risk", "v2"], "nightly")
    submitted, ended = (
        datetime.datetime.fromisoformat(record[at]) for at in ("submitted", "ended")
    )
    assert (ended - submitted).total_seconds() == done["seconds"]
    assert abs(time.time() - ended.timestamp()) < 600
    release = copse("--version").stdout.split()[1]
    assert record["versions"] == {"copse": release, "xgboost": xgb.__version__}
    assert record["model"] == {"sha256": sha256("m.ubj"), "format": "ubj"}
    assert record["options"]["rounds"] == 8 and record["attempts"] == 1
    for name in ("metrics", "workers", "rows", "rounds"):
        assert record[name] == done[name]
    files = {str(path): path.stat() for path in data.iterdir()}
    assert {each["path"]: (each["bytes"], each["version"]) for each in record["inputs"]} == {
        path: (stat.st_size, f"modified {stat.st_mtime_ns // 10**9}.{stat.st_mtime_ns % 10**9:09}")
        for path, stat in files.items()
    }
    kept = xgb.Booster(model_file="m.ubj").attributes()
    assert json.loads(kept["copse_params"])["release"] == release
    assert not any(word in json.dumps(kept) for word in ("nightly", "risk", "Ann"))

    for _ in range(2):
        for name in (1, "nightly", "m.ubj", sha256("m.ubj")):
            assert show(cluster, name) == record
        restart(cluster)
    assert Api(cluster)("jobs/1/record") == record
    said = cluster.copse("show", "m.ubj").stdout
    for part in (
        "Job 1: train, done",
        "team=risk, v2",
        sha256("m.ubj"),
        "part-0.parquet",
        "8 rounds",
    ):
        assert part in said
    Path("other.ubj").write_bytes(b"other")
    assert sha256("other.ubj") in cluster.copse("show", "other.ubj", status=1).stderr
    assert "is no file, and no job" in cluster.copse("show", "daily", status=1).stderr
    assert "there is no job 7" in cluster.copse("show", 7, status=1).stderr
    for victim in ("m.ubj", data / "part-0.parquet"):
        assert (
            "would replace" in cluster.copse("show", "m.ubj", "--record", victim, status=2).stderr
        )


@pytest.mark.parametrize(
    "line",
    [
        "train DATA --early-stopping 2 -p max_depth=3 --features a,b",
        "train DATA -p subsample=0.5",
        "train @sales -p eta=0.1",
        "train DATA --init first.ubj",
        "tune DATA --search max_depth=1,4 --search eta=0.1,0.5 --halving",
        "tune @sales --search max_depth=1,4 -p subsample=0.5",
    ],
)
def test_a_record_alone_gives_the_same_bytes(cluster: Cluster, data: Path, line: str) -> None:
    cluster.add_workers("a", "b").copse("train", data, *TRAIN, "--model", "first.ubj")
    cluster.copse("load", data, "--label", "y", "--valid-fraction", 0.2, "--name", "sales")
    words = [data if word == "DATA" else word for word in line.split()]
    cluster.copse(*words, *TRAIN, "--model", "m.ubj", "--record", "r.json")
    again = copse("train", "--from-record", "r.json", "--model", "again.ubj", "--local", 2)
    assert sha256("again.ubj") == sha256("m.ubj") and "byte for byte" in again.stderr
    command = shlex.split(json.loads(Path("r.json").read_text())["command"])
    copse(*command[1:], "--model", "typed.ubj", "--local", 2)
    assert sha256("typed.ubj") == sha256("m.ubj")


def test_what_has_changed_since_is_named(data: Path) -> None:
    copse("train", data, *TRAIN, "--model", "first.ubj")
    copse("train", data, *TRAIN, "--init", "first.ubj", "--model", "m.ubj", "--record", "r.json")
    repeat = ["train", "--from-record", "r.json", "--model", "again.ubj"]
    assert "which had other options" in copse(*repeat, "-p", "eta=0.01").stderr
    Path("again.ubj").unlink()
    first = Path("first.ubj").read_bytes()
    assert json.loads(Path("r.json").read_text())["init_sha256"] == sha256("first.ubj")
    Path("first.ubj").write_bytes(Path("m.ubj").read_bytes())
    assert "--init first.ubj has changed" in copse(*repeat, status=2).stderr
    Path("first.ubj").write_bytes(first)

    part, extra = data / "part-3.parquet", data / "part-9.parquet"
    extra.write_bytes(part.read_bytes())
    assert f"{extra} has been added" in copse(*repeat, status=2).stderr
    extra.unlink()
    os.utime(part, (1, 1))
    assert f"{part} has changed: it has been written again" in copse(*repeat, status=2).stderr
    table(10).to_parquet(part)
    assert f"{part} has changed: it had " in copse(*repeat, status=2).stderr
    part.unlink()
    assert f"{part} has gone" in copse(*repeat, status=2).stderr
    assert not Path("again.ubj").exists()

    record = json.loads(Path("r.json").read_text())
    for text, cause in [
        ("[1, 2]", "it is no record"),
        (json.dumps(record)[:-9], "r.json"),
        (json.dumps(record | {"record_format": 2}), "from a later release"),
        (json.dumps(record | {"recipe": None}), "its job trained no model"),
        (json.dumps(record | {"inputs": None}), "it lists no inputs"),
    ]:
        Path("r.json").write_text(text)
        assert cause in copse(*repeat, status=2).stderr


def test_objects_are_known_by_version_and_no_signature_is_kept(
    s3: Folder, data: Path, monkeypatch
) -> None:
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    rows = (data / "part-0.parquet").read_bytes()
    s3.put("rows.parquet", rows)
    copse(
        "train",
        f"{s3.url}/rows.parquet",
        *TRAIN,
        "--model",
        f"{s3.url}/m.ubj",
        "--record",
        "r.json",
    )
    copse("train", "--from-record", "r.json", "--model", "m.ubj")
    assert s3.get("m.ubj") == Path("m.ubj").read_bytes()
    s3.put("rows.parquet", rows[:100] + bytes([rows[100] ^ 1]) + rows[101:])
    said = copse("train", "--from-record", "r.json", "--model", "m.ubj", status=2).stderr
    assert f"{s3.url}/rows.parquet has changed" in said

    with Server(lambda request: ranged(request, rows, {})) as server:
        signed = f"{server.url}/rows.parquet?signature=SESAME"
        copse("train", signed, *TRAIN, "--model", "m.ubj", "--record", "r.json")
        assert "SESAME" not in Path("r.json").read_text()
        again = copse("train", signed, "--from-record", "r.json", "--model", "again.ubj")
        assert "byte for byte" in again.stderr


def test_a_failed_job_has_a_record_too(cluster: Cluster, data: Path) -> None:
    flags = ["--label", "nope", "--model", "m.ubj", "--record", "r.json"]
    cluster.add_workers("a").copse("train", data, *flags, status=None)
    record = json.loads(Path("r.json").read_text())
    assert record["state"] == "failed" and "nope" in record["message"] and "model" not in record
    assert "--detach" in cluster.copse("train", data, *flags, "--detach", status=2).stderr


def test_jobs_are_found_by_their_facts(new_cluster: Cluster, data: Path) -> None:
    cluster = new_cluster.start_scheduler("--state", "state").add_workers("a")
    odd = 'a&b=c "d" +é'
    cluster.copse("train", data, *TRAIN, "--model", "m.ubj", "--tag", "x", "--tag", odd)
    cluster.copse("inspect", data, "--tag", "x")
    cluster.copse("train", "absent", *TRAIN, "--model", "m.ubj", status=1)
    for _ in range(2):
        today = datetime.date.fromtimestamp(Api(cluster)("jobs/1")["submitted_ms"] / 1000)
        for flags, wanted in [
            ([], [1, 2, 3]),
            (["--tag", "x"], [1, 2]),
            (["--tag", "x", "--tag", odd], [1]),
            (["--kind", "train", "--state", "failed"], [3]),
            (["--user", getpass.getuser(), "--limit", 2], [2, 3]),
            (["--user", "x"], []),
            (["--find", "ANN'S"], [1, 2]),
            (["--since", today], [1, 2, 3]),
            (["--until", today], []),
            (["--since", "1h", "--until", "2999-01-01 12:00"], [1, 2, 3]),
        ]:
            assert listed(cluster, *flags) == wanted, flags
        assert f"{today} " in (text := cluster.copse("jobs").stdout) and getpass.getuser() in text
        restart(cluster)
    assert "the latest 2" in cluster.copse("jobs", "--limit", 2).stderr
    for flags in (["--since", "2026"], ["--until", "2026-02-30"], ["--since", "1/2/2026"]):
        assert "give a date such as" in cluster.copse("jobs", *flags, status=2).stderr
    assert "at most 16" in cluster.copse("inspect", data, *["--tag=x"] * 17, status=2).stderr
    assert fetch(f"{Api(cluster).url}api/v1/jobs?limit=x").status == 400


def test_the_job_before_an_unfinished_one_is_named(cluster: Cluster) -> None:
    flags = ("out", "--rows", 1, "--features", 1, "--job-key", "nightly", "--detach")
    for job in (1, 2):
        cluster.copse("generate", *flags)
        cluster.copse("cancel", job)
    cluster.copse("generate", *flags)
    assert "the one before is 2." in cluster.copse("show", "nightly").stderr
