"""Iceberg tables: public ones, and ones written here with deletes that pyiceberg cannot make."""

import gzip
import json
import struct
from pathlib import Path

import pytest
from cluster import copse
from lake import Iceberg, Refused, bitmap, framed, read
from web import Reply, Request, Server


def data(table: Iceberg, name: str, town: str, ids: range, **more) -> dict:
    return table.file(name, town, {"id": ids, "x": [i / 2 for i in ids]}, **more)


def positions(table: Iceberg, name: str, town: str, *deleted: tuple[dict, int]) -> dict:
    columns = {"file_path": [f["file_path"] for f, _ in deleted], "pos": [at for _, at in deleted]}
    return table.file(name, town, columns, content=1)


def equalities(table: Iceberg, name: str, town: str | None, columns: dict) -> dict:
    return table.file(name, town, columns, content=2, equality_ids=[table.IDS[c] for c in columns])


def ids(table: Iceberg, **options) -> list[int]:
    return sorted(read(table.folder, **options)["id"])


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard"])
def test_deletes_apply_by_sequence_and_partition(codec: str) -> None:
    table = Iceberg("table", codec)
    oslo, alta = data(table, "a", "Oslo", range(5)), data(table, "b", "Alta", range(5, 10))
    table.commit(oslo, alta, positions(table, "p1", "Oslo", (oslo, 0), (alta, 0)))
    assert read(table.folder)["town"] == ["Oslo"] * 4 + ["Alta"] * 5
    again = data(table, "c", "Oslo", range(2, 3))
    table.commit(again, equalities(table, "e1", "Oslo", {"id": [2, 3, 6]}))
    assert ids(table) == [1, 2, 4, 5, 6, 7, 8, 9]
    pairs = {"town": ["Alta", "Oslo", None], "x": [3.5, 4.0, 4.5]}
    table.commit(equalities(table, "e2", None, pairs), spec=1)
    assert ids(table) == [1, 2, 4, 5, 6, 8, 9]

    fields = table.metadata["schemas"][0]["fields"]
    added = {"id": 4, "name": "x", "type": "decimal(5, 2)", "initial-default": "1.25"}
    newer = [fields[0] | {"name": "key"}, fields[1], added]
    table.metadata["schemas"].append({"schema-id": 1, "type": "struct", "fields": newer})
    table.metadata["current-schema-id"] = 1
    table.save()
    got = read(table.folder)
    assert sorted(got["key"]) == [1, 2, 4, 5, 6, 8, 9] and set(got["x"]) == {1.25}


def test_a_vector_replaces_position_deletes_in_a_split_file() -> None:
    table = Iceberg("table")
    table.metadata["format-version"] = 3
    rows = data(table, "a", "Oslo", range(200_000))
    table.commit(rows, positions(table, "p", "Oslo", (rows, 1), (rows, 150_000)))
    assert ids(table, workers=3) == sorted(set(range(200_000)) - {1, 150_000})
    gone = range(0, 200_000, 41)
    (table.folder / "v").write_bytes(b"PFA1" + (blob := framed(bitmap(gone))) + b"PFA1")
    place = {"content_offset": 4, "content_size_in_bytes": len(blob), "record_count": len(gone)}
    vector = {"content": 1, "file_format": "PUFFIN", "file_path": str(table.folder / "v")}
    table.commit(rows | vector | place | {"referenced_data_file": rows["file_path"]})
    assert ids(table, workers=3) == sorted(set(range(200_000)) - set(gone))


@pytest.fixture
def towns() -> Iceberg:
    table = Iceberg("towns")
    for number, town in enumerate(["Alta", "Moss", "Oslo"]):
        ends = [[{"key": 1, "value": struct.pack("<q", 10 * number + n)}] for n in (0, 9)]
        rows = range(10 * number, 10 * number + 10)
        table.commit(data(table, town, town, rows, lower_bounds=ends[0], upper_bounds=ends[1]))
    return table


def test_a_snapshot_is_chosen_by_id_reference_time_or_file(towns: Iceberg) -> None:
    second = towns.metadata["snapshots"][1]["snapshot-id"]
    towns.metadata["refs"] = {"audit": {"snapshot-id": second, "type": "tag"}}
    packed = towns.folder / "metadata/00004-x.gz.metadata.json"
    packed.write_bytes(gzip.compress(towns.save().read_bytes()))
    assert ids(towns) == read(packed)["id"] == list(range(30))
    for options in [
        {"table_version": str(second)},
        {"table_version": "audit"},
        {"as_of": "1970-01-03 12:00"},
    ]:
        assert ids(towns, **options) == list(range(20))
    assert read(towns.folder / "metadata/v1.metadata.json")["id"] == list(range(10))
    with pytest.raises(Refused, match="no snapshot, branch or tag 17"):
        ids(towns, table_version="17")
    (towns.folder / "metadata/version-hint.text").unlink()
    with pytest.raises(Refused, match="no version hint.*v4.metadata.json"):
        ids(towns)


@pytest.mark.parametrize("where", ["town = Moss", "id > 9 and id < 20", "not town in (Alta, Oslo)"])
def test_filters_open_only_the_files_that_they_need(towns: Iceberg, where: str) -> None:
    (towns.folder / "Alta").unlink()
    (towns.folder / "Oslo").unlink()
    assert ids(towns, where=where) == list(range(10, 20))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"file_format": "ORC"}, "of the format ORC"),
        ({"key_metadata": b"key"}, "is encrypted"),
        ({"content": 2, "equality_ids": [77]}, "nested or unknown column"),
        ({"content": 3}, "manifest-4-1.avro: it is malformed"),
    ],
)
def test_what_is_not_known_is_refused(towns: Iceberg, change: dict, message: str) -> None:
    towns.commit(data(towns, "more", "Oslo", range(3)) | change)
    with pytest.raises(Refused, match=message):
        ids(towns)


def test_a_damaged_manifest_is_named(towns: Iceberg) -> None:
    manifest = towns.folder / "metadata/manifest-2-0.avro"
    whole = manifest.read_bytes()
    header = whole[: whole.index(whole[-16:]) + 16]
    for damaged in [header, whole[:-20], whole[:-30] + bytes(14) + whole[-16:], b"x" * len(whole)]:
        manifest.write_bytes(damaged)
        with pytest.raises(Refused, match=f"{manifest}: it.* (cut short|malformed|damaged)"):
            ids(towns)
    towns.metadata["format-version"] = 4
    with pytest.raises(Refused, match="format version 4"):
        read(towns.save())


def test_a_rest_catalog_gives_the_metadata(towns: Iceberg, monkeypatch) -> None:
    settings = {}

    def answer(request: Request) -> Reply:
        routes = {
            "/api/v1/config?warehouse=w": {
                "defaults": {"prefix": "x"},
                "overrides": {"prefix": "p"},
            },
            "/api/v1/p/namespaces/a%1Fb/tables/towns": {
                "metadata": towns.metadata,
                "config": settings,
            },
        }
        if request.method != "GET" or request.headers["Authorization"] != "Bearer s3cret":
            return Reply(401, b'{"error": {"message": "Not authorized", "code": 401}}')
        found = routes.get(request.target)
        return Reply(200, json.dumps(found).encode()) if found else Reply(404, b"{}")

    with Server(answer) as catalog:
        url = f"iceberg+{catalog.url}/api/a.b.towns?warehouse=w"
        assert "401" in copse("inspect", url, status=1).stderr
        monkeypatch.setenv("COPSE_ICEBERG_TOKEN", "s3cret")
        done = copse("inspect", url, "--json", "--record", "record.json")
        assert done.done["rows"] == 30
        record = Path("record.json").read_text()
        assert f"Iceberg snapshot {2**60 + 3}" in record and "s3cret" not in record + done.stdout
        assert "404" in copse("inspect", url.replace("towns", "other"), status=1).stderr
        settings["s3.remote-signing-enabled"] = "true"
        assert "remote signing" in copse("inspect", url, status=1).stderr


# What DuckDB's tests publish for the tables that pyiceberg refuses.
PUBLISHED = {
    "equality_deletes/warehouse/mydb/mytable": {"id": [4, 5], "name": ["d", "e"]},
    "equality_deletes/warehouse/mydb/mytable_partitioned": {"id": [1, 4, 5]},
    "equality_delete_cross_partition/warehouse/ns/t/metadata/vfinal.metadata.json": {
        "val": ["p0-k999", "p1-k100", "p1-k888"]
    },
    "equality_delete_extra_column/warehouse/ns/t/metadata/vfinal.metadata.json": {
        "val": ["a", "c"]
    },
    "partition_timestamptz/default.db/partition_timestamptz/metadata/"
    "00001-ffeadb58-2a9e-46ba-8b4f-f363f05de68c.metadata.json": {
        "partition_col": [1684161045, 1692695720]
    },
    "iceberg_v1_deprecated/default/legacy_v1": {"category": ["alpha", "alpha", "beta"]},
    "add_columns_with_defaults/default.db/add_columns_with_defaults/metadata/"
    "00003-3f1801a5-7dfb-4072-b14a-39cd12f9279b.metadata.json": {
        "col_integer": [342342, 342342, 453243],
        "col_decimal": [12345, 12345, 3423434.23],
        "col_time": [0.012345, 0.012345, 43605],
        "col_timestamptz": [0.012345, 0.012345, 1684161045],
        "col_fixed": ["\1\2\3\xff\3", "\1\2\3\xff\3", "\x80\0\x80\0\x80"],
    },
}


@pytest.mark.parametrize("name", PUBLISHED, ids=lambda name: name[:30])
def test_public_tables_give_their_published_rows(shared_data: Path, name: str) -> None:
    got = read(shared_data / "iceberg/data/persistent" / name)
    assert {column: sorted(got[column]) for column in PUBLISHED[name]} == PUBLISHED[name]
