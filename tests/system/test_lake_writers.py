"""Tables that deltalake and pyiceberg write or read. `make test-lakehouse` installs those two."""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from cluster import copse, eventually
from lake import read
from store_fixtures import Folder
from test_delta import assert_has_rows
from training import table

WRITERS = os.environ.get("COPSE_LAKE_WRITERS")
pytestmark = pytest.mark.skipif(WRITERS is None, reason="`make test-lakehouse` runs these")

# Each commit replaces the rows of one town with as many others, so every snapshot has them all.
DELTA_WRITER = """
import itertools, sys, pyarrow.compute as pc, pyarrow.parquet as pq
from deltalake import DeltaTable, write_deltalake
url, rows = sys.argv[1], pq.read_table("rows.parquet")
write_deltalake(url, rows, partition_by="town")
for number, town in enumerate(itertools.cycle(["Oslo", "Alta"])):
    own = rows.filter(pc.field("town") == town)
    write_deltalake(url, own, mode="overwrite", predicate=f"town = '{town}'")
    if number % 3 == 0:
        DeltaTable(url).create_checkpoint()
    print(url, file=open("commits", "a"), flush=True)
"""
ICEBERG_WRITER = """
import itertools, os, sys, pyarrow.compute as pc, pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog
rows = pq.read_table("rows.parquet")
store = {"s3.endpoint": os.environ["AWS_ENDPOINT_URL"], "s3.region": os.environ["AWS_REGION"]}
catalog = SqlCatalog("test", uri="sqlite:///catalog.db", warehouse=sys.argv[1], **store)
catalog.create_namespace("db")
table = catalog.create_table("db.rows", rows.schema)
table.update_spec().add_identity("town").commit()
table.append(rows)
for town in itertools.cycle(["Oslo", "Alta"]):
    table.overwrite(rows.filter(pc.field("town") == town), f"town = '{town}'")
    print(table.metadata_location, file=open("commits", "a"), flush=True)
"""
ICEBERG_READER = """
import json, os, sys, pyarrow.parquet as pq
from pyiceberg.table import StaticTable
out = os.getcwd()
os.chdir(sys.argv[1])
for number, path in enumerate(json.loads(sys.argv[2])):
    pq.write_table(StaticTable.from_metadata(path).scan().to_arrow(), f"{out}/{number}.parquet")
"""


def python_of(name: str) -> str:
    return f"{WRITERS}/.deps-{name}/bin/python"


def commits() -> list[str]:
    return Path("commits").read_text().split() if Path("commits").exists() else []


@pytest.fixture(params=["delta", "iceberg"])
def writer(request: pytest.FixtureRequest, s3: Folder, monkeypatch) -> Iterator[subprocess.Popen]:
    table().to_parquet("rows.parquet")
    direct = s3.store.env(f"http://{s3.store.address}") | {"AWS_ALLOW_HTTP": "true"}
    script = DELTA_WRITER if request.param == "delta" else ICEBERG_WRITER
    command = [python_of(request.param), "-c", script, s3.url]
    with subprocess.Popen(command, env=os.environ | direct) as process:
        for name, value in s3.env.items():
            monkeypatch.setenv(name, value)
        try:
            yield process
        finally:
            process.kill()


def test_a_table_trains_from_a_bucket_while_its_writer_commits(writer, s3: Folder) -> None:
    job = (
        "--label",
        "y",
        "--model",
        "m.ubj",
        "--rounds",
        20,
        "--local",
        2,
        "--threads",
        1,
        "--json",
    )
    plain = copse("train", "rows.parquet", *job).done
    for _ in range(3):
        wanted = len(commits()) + 2
        eventually(lambda: len(commits()) >= wanted or writer.poll() is not None, 90)  # noqa: B023
        s3.proxy.requests.clear()
        done = copse("train", commits()[-1], *job).done
        assert writer.poll() is None and done["rows"] == plain["rows"]
        assert done["metrics"] == pytest.approx(plain["metrics"], rel=1e-5)
        asked = s3.proxy.requests
        assert sum(r.is_listing for r in asked) <= 2
        fetched = [r.path for r in asked if not r.is_listing]
        assert len(set(fetched)) == len(fetched) and sum("town=" in path for path in fetched) == 4
    s3.proxy.requests.clear()
    assert set(read(commits()[-1], where="town = Moss or a > 99")["town"]) == {"Moss"}
    assert sum("town=" in r.path for r in s3.proxy.requests) == 1


def test_public_tables_are_read_as_pyiceberg_reads_them(shared_data: Path) -> None:
    root = shared_data / "iceberg"
    patterns = ["column_mapping/**/00001*", "hive_partitioned_table/**/v4*", "null_stats/**/00003*"]
    patterns += ["name_mapping/**/v[34567].metadata*", "partition_integer/**/v2*"]
    found = [sorted(root.glob(f"data/persistent/{pattern}.json")) for pattern in patterns]
    assert all(found)
    paths = [str(path) for group in found for path in group]
    subprocess.run(
        [python_of("iceberg"), "-c", ICEBERG_READER, root, json.dumps(paths)], check=True
    )
    for number, path in enumerate(paths):
        assert_has_rows(path, pq.read_table(f"{number}.parquet"))
