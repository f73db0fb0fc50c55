"""Delta Lake tables: the public ones of the format's own tests, and ones written here."""

import json
import os
import shutil
import subprocess
import tarfile
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from cluster import BUILD, ROOT, Cluster, copse, eventually
from lake import Delta, Refused, decode, read, removal
from store_fixtures import Folder
from test_parquet import expected, flatten
from training import Trainer, table

ARCHIVES = sorted((ROOT.parent / "shared/data/delta").glob("*.tar.zst"))
REFUSALS = {
    "data-reader-absolute-paths-escaped-chars": "no metaData action",
    "deltalog-commit-info": "its schema is missing",
    "update-deleted-directory": "its schema is missing",
    "hive": "name the table itself",
    "deltalog-invalid-protocol-version": "reader version 99",
    "deltalog-state-reconstruction-from-checkpoint-missing-metadata": "no metaData action",
    "deltalog-state-reconstruction-from-checkpoint-missing-protocol": "no protocol action",
    "deltalog-state-reconstruction-without-metadata": "no metaData action",
    "deltalog-state-reconstruction-without-protocol": "no protocol action",
    "versions-not-contiguous": "00000000000000000001.json, which is missing",
}


def rows_of(columns: dict[str, list]) -> list[tuple]:
    rounded = [[float(f"{c:.15g}") if type(c) is float else c for c in v] for v in columns.values()]
    return sorted(zip(*rounded, strict=True), key=repr)


def assert_has_rows(source: object, rows: pa.Table) -> None:
    """In any order."""
    columns, ragged = flatten(rows)
    wanted = {name: list(map(decode, expected(column))) for name, column in columns.items()}
    got = read(source, workers=2, drop=ragged)
    assert list(got) == list(wanted)
    assert rows_of(got) == rows_of(wanted)


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name.removesuffix(".tar.zst"))
def test_the_format_s_own_tables(archive: Path) -> None:
    name = archive.name.removesuffix(".tar.zst")
    with tarfile.open(fileobj=pa.input_stream(archive, "zstd"), mode="r|") as files:
        files.extractall(filter="data")
    if name in REFUSALS:
        with pytest.raises(Refused, match=REFUSALS[name]):
            read(Path(name, "delta").absolute())
        return
    # One of them is plain Parquet.
    parts = sorted(
        Path(name).glob("delta/*.parquet" if "no-delta" in name else "expected/*.parquet")
    )
    tables = [pq.read_table(part, coerce_int96_timestamp_unit="us") for part in parts]
    if sum(map(len, tables)) == 0:
        with pytest.raises(Refused, match="is empty|no such|No such|no data files"):
            read(Path(name, "delta").absolute())
        return
    rows = pa.concat_tables(tables)
    if name == "data-reader-partition-values":  # Its writer was in California.
        index = rows.schema.get_field_index("as_timestamp")
        rows = rows.set_column(index, "as_timestamp", pc.subtract(rows[index], timedelta(hours=7)))
        job = ("inspect", Path(name, "delta"), "--features", "as_timestamp")
        assert 'column "as_timestamp" is, so it is taken as UTC' in copse(*job).stderr
    assert_has_rows(Path(name, "delta").absolute(), rows)


def numbered(first: int, count: int, **constants: object) -> pd.DataFrame:
    return pd.DataFrame({"id": np.arange(first, first + count), **constants})


@pytest.mark.parametrize("storage", ["u", "p", "i"])
def test_deleted_rows_stay_out_when_a_file_is_split(storage: str) -> None:
    frame = numbered(0, 300_000)
    delta = Delta("table", frame, minReaderVersion=3, readerFeatures=["deletionVectors"])
    delta.commit(whole := delta.add("part", frame, group_rows=120_000))
    gone = {*range(0, 300_000, 37), *range(119_000, 121_000), 299_999}
    delta.commit(
        {"add": whole["add"] | {"deletionVector": delta.vector(gone, storage)}}, removal(whole)
    )
    for workers in (1, 3, 5):
        assert read(delta.folder, workers)["id"] == sorted(set(frame.id) - gone)
    assert read(delta.folder, 3, where="id >= 250000")["id"] == sorted(
        set(range(250_000, 300_000)) - gone
    )
    assert len(read(delta.folder, table_version="1")["id"]) == 300_000


@pytest.fixture
def days() -> Delta:
    """Version N adds the ids from 10 N in day N, at the start of that day of 1971."""
    types = {"id": "long", "day": "date", "town": "string"}
    delta = Delta("days", types, by=["day"])
    for day in range(1, 6):
        rows = numbered(10 * day, 10, day=f"1971-01-0{day}", town=f"town {'abcde'[day - 1]}")
        delta.commit(delta.add(f"{day}.parquet", rows))
    for day in range(6):
        os.utime(delta.log(day), (86400 * (364 + day),) * 2)
    return delta


def test_versions_and_times_choose_a_snapshot(days: Delta) -> None:
    assert max(read(days.folder)["id"]) == 59
    assert max(read(days.folder, table_version="2")["id"]) == 29
    assert max(read(days.folder, as_of="1971-01-03")["id"]) == 39
    assert max(read(days.folder, as_of="1971-01-03T00:30+01:00")["id"]) == 29
    with days.log(5).open("a") as log:
        log.write(json.dumps({"commitInfo": {"inCommitTimestamp": 10**12}}))
    os.utime(days.log(5), (86400 * 369,) * 2)
    assert max(read(days.folder, as_of="1999-01-01")["id"]) == 49
    for options, message in [
        ({"table_version": "6"}, "no version 6; the newest is 5"),
        ({"table_version": "main"}, "versions are 0, 1"),
        ({"as_of": "1960-01-01"}, "no commit as early"),
        ({"as_of": "yesterday"}, "write a time such as"),
        ({"table_version": "0"}, "the table is empty"),
    ]:
        with pytest.raises(Refused, match=message):
            read(days.folder, **options)


@pytest.mark.parametrize(
    ("where", "needed"),
    [
        ("day >= 1971-01-04", "45"),
        ("day in (1971-01-01, 1971-01-03)", "13"),
        ("id = 25 or DAY = 1971-01-05", "25"),
        ("not (id < 40 or id > 49)", "4"),
        ("town = 'town b'", "2"),
        ("day is not null and id <= 10", "1"),
    ],
)
def test_filters_open_only_the_files_that_they_need(days: Delta, where: str, needed: str) -> None:
    pd.DataFrame(read(days.folder)).astype({"id": int}).assign(
        day=lambda rows: pd.to_datetime(rows.day, unit="s")
    ).to_parquet("plain")
    for day in set("12345") - set(needed):
        (days.folder / f"{day}.parquet").unlink()
    assert read(days.folder, where=where) == read("plain", where=where) != {}


def test_statistics_that_are_cut_short_lose_no_row() -> None:
    delta = Delta("table", {"name": "string", "at": "timestamp", "x": "float"})
    frame = pd.DataFrame({"name": ["abcz"], "at": [pd.Timestamp("2026-01-01 00:00:00.0005Z")]})
    ends = {"name": "abc", "at": "2026-01-01T00:00:00.000Z", "x": 0.1}
    stats = json.dumps({"minValues": ends, "maxValues": ends})
    delta.commit(delta.add("part", frame.assign(x=np.float32(0.1)), stats=stats))
    for where in ["name = abcz", "at > 2026-01-01T00:00:00.0001Z", "x = 0.1", "x >= 0.1"]:
        assert read(delta.folder, where=where)["name"] == ["abcz"]


def test_older_files_follow_the_newest_schema() -> None:
    delta = Delta("table", {"id": "integer", "gone": "string", "by": "string"}, by=["by"])
    delta.commit(delta.add("a=1", numbered(0, 1, gone="x", by=None).astype({"id": "int32"})))
    newer = delta.metadata({"id": "long", "added": "double", "by": "string"})
    delta.commit(newer, delta.add("b c", numbered(2**40, 1, added=0.5, by="007"), path="b%20c"))
    assert read(delta.folder) == {"id": [0, 2**40], "added": [None, 0.5], "by": [None, "007"]}


def test_damage_is_named(days: Delta) -> None:
    def refusal() -> str:
        with pytest.raises(Refused) as refused:
            read(days.folder)
        return str(refused.value)

    (days.folder / "3.parquet").rename("away")
    assert "3.parquet: No such file" in refusal() and "vacuumed" in refusal()
    Path("away").rename(days.folder / "3.parquet")
    added = days.add("6.parquet", numbered(0, 5, day="1971-01-06", town="x"))
    days.commit({"add": added["add"] | {"deletionVector": days.vector([1])}})
    (vector,) = days.folder.glob("ab/*.bin")
    vector.write_bytes(vector.read_bytes()[:-5] + b"\2" + vector.read_bytes()[-4:])
    assert f"{vector}: the deletion vector is damaged: its checksum is wrong" in refusal()
    days.log(4).write_text(days.log(4).read_text()[:-30])
    assert f"{days.log(4)}: line 1: the file is cut short" in refusal()
    days.log(4).write_text("")
    assert f"{days.log(4)}: the file is cut short" in refusal()
    days.log(4).unlink()
    assert f"{days.log(4).name}, which is missing: the log has a gap" in refusal()
    for version in range(4):
        days.log(version).unlink()
    assert "it has been cleaned up" in refusal()
    for feature in ["catalogManaged", "yetToCome"]:
        other = Delta(feature, {"id": "long"}, minReaderVersion=3, readerFeatures=[feature])
        with pytest.raises(Refused, match=f'reader feature "{feature}"'):
            read(other.folder)


def as_delta(name: str, frame: pd.DataFrame) -> Delta:
    delta = Delta(name, frame, by=["town"])
    delta.commit(*(delta.add(f"{town}.parquet", rows) for town, rows in frame.groupby("town")))
    return delta


def test_a_table_trains_and_scores_as_its_rows_do(trainer: Trainer) -> None:
    frame = table().sort_values("town", kind="stable")
    delta = as_delta("table", frame)
    plain = trainer.train(trainer.write("plain", frame), "--valid-fraction 0.2")
    trained = trainer.train(delta.folder, "--valid-fraction 0.2 --record record.json", workers=2)
    assert trained.predict(frame) == pytest.approx(plain.predict(frame), abs=1e-6)
    (recorded,) = json.loads(Path("record.json").read_text())["inputs"]
    assert (recorded["path"], recorded["version"]) == (str(delta.folder), "Delta version 1")
    copse("predict", "table", "--model", trainer.model, "--keep", "town", "--out", "scores.csv")
    scores = pd.read_csv("scores.csv")
    assert list(scores.town) == list(frame.town)
    assert scores.prediction.to_numpy() == pytest.approx(trained.predict(frame), abs=1e-6)

    delta.commit(delta.add("later.parquet", frame[:500].assign(y=1)))
    copse(
        "train",
        "--from-record",
        "record.json",
        "--model",
        "again.ubj",
        "--local",
        2,
        "--threads",
        1,
    )
    assert Path("again.ubj").read_bytes() == trained.model
    replacing = ("predict", "table", "--model", trainer.model, "--out", "table/Oslo.parquet")
    assert "would replace the data" in copse(*replacing, status=2).stderr
    assert "no Delta or Iceberg table" in trainer.refusal(
        Path("plain"), "--as-of 2026-01-01", status=2
    )
    assert "no Delta or Iceberg table" in trainer.refusal(
        Path("plain"), "--table-version 1", status=2
    )


def test_a_snapshot_is_pinned_through_a_restart(new_cluster: Cluster) -> None:
    cluster = new_cluster.start_scheduler("--state", "state").add_workers("a", "b")
    frame, at = table(), ("--scheduler", cluster.address)
    delta = as_delta("table", frame)
    copse("load", "table", "--name", "rows", "--label", "y", *at)
    job = ("train", "table", "--label", "y", "--rounds", 10**6, "-p", "max_depth=1")
    number = copse(*job, "--detach", *at).stdout.strip()

    def built() -> list[str]:
        events = copse("logs", number, "--json", *at).events
        return [event["message"] for event in events if "Delta version" in event.get("message", "")]

    eventually(lambda: '"round"' in copse("logs", number, "--json", *at).stdout)
    delta.commit(delta.add("later.parquet", frame[:1]))
    cluster.scheduler.kill()
    cluster.scheduler.wait()
    cluster.start_scheduler("--state", "state")
    eventually(lambda: len(built()) > 1)
    assert {message[-9:] for message in built()} == {"version 1"}
    copse("cancel", number, *at)
    assert copse("train", "@rows", "--rounds", 1, "--json", *at).done["rows"] == len(frame)
    assert copse("inspect", "table", "--json", *at).done["rows"] == len(frame) + 1


def test_a_bucket_is_asked_for_the_log_and_each_needed_file_once(
    days: Delta, bucket: Folder, monkeypatch
) -> None:
    for path in filter(Path.is_file, days.folder.rglob("*")):
        bucket.put(str(path.relative_to(days.folder)), path.read_bytes())
    for name, value in bucket.env.items():
        monkeypatch.setenv(name, value)
    job = ("inspect", bucket.url, "--where", "day > 1971-01-03", "--json")
    done = copse(*job, "--local", 2, "--threads", 1).done
    assert done["problems"] == [] and done["rows"] == 20
    asked = bucket.proxy.requests
    listed = [r.query["prefix"] for r in asked if r.is_listing]
    assert listed == [bucket.prefix, f"{bucket.prefix}/_delta_log/"]
    fetched = sorted(Path(r.path).name for r in asked if not r.is_listing)
    assert fetched == [*(days.log(v).name for v in range(6)), "4.parquet", "5.parquet"]


def test_a_table_in_a_bucket_cannot_name_a_worker_s_file(
    days: Delta, s3: Folder, monkeypatch
) -> None:
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    added = {"add": {"path": (days.folder / "1.parquet").as_uri(), "size": 1}}
    s3.put(
        f"a.b/_delta_log/{days.log(0).name}", days.log(0).read_bytes() + json.dumps(added).encode()
    )
    with pytest.raises(Refused, match="cannot name the local file"):
        read(f"{s3.url}/a.b")


def test_the_nightly_example_promotes_only_a_model_that_passes() -> None:
    def night(day: int, status: int) -> None:
        script = [ROOT / "examples/nightly.sh", "payments", f"2026-03-{day}"]
        path = f"{BUILD}/bin:{os.environ['PATH']}"
        done = subprocess.run(
            script, capture_output=True, text=True, env=os.environ | {"PATH": path}
        )
        assert done.returncode == status, done.stdout + done.stderr
        scores = pd.read_parquet("scores")
        assert list(scores.id) == list(range(day * 4000, (day + 1) * 4000))
        assert list(scores)[1:4] == ["prediction", "reason_1", "shap_1"]

    def add_day(day: int, is_spoilt: bool = False) -> None:
        rows = table(4000, day).rename(columns={"y": "fraud", "town": "country"})
        rows = rows.assign(id=rows.index + day * 4000, day=f"2026-03-{day}")
        delta.commit(delta.add(f"{day}.parquet", rows.assign(fraud=rows.fraud ^ is_spoilt)))

    types = {"id": "long", "a": "double", "b": "double", "country": "string", "fraud": "long"}
    delta = Delta("payments", types | {"day": "date"}, by=["day"])
    for day in range(18, 22):
        add_day(day)
    night(21, status=0)
    shutil.copy("champion.ubj", "first.ubj")
    for day in range(11, 18):
        add_day(day, is_spoilt=True)
    add_day(22)
    night(22, status=3)
    assert Path("champion.ubj").read_bytes() == Path("first.ubj").read_bytes()
