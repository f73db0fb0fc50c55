"""Delta and Iceberg tables written by hand, for what their own writers in Python cannot make."""

import io
import json
import struct
import subprocess
import uuid
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import fastavro
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from cluster import BUILD
from zmq.utils import z85


class Refused(Exception):
    pass


def decode(cell: Any) -> Any:
    is_text = isinstance(cell, str) and cell != "nested"
    return bytes.fromhex(cell).decode("latin1") if is_text else cell


def read(source: object, workers: int = 1, **options: object) -> dict[str, list[Any]]:
    """What Copse's readers give: numbers, times in seconds, and text."""
    command = [BUILD / "tools/dump_table", str(source), str(workers)]
    spec = {"data": [str(source)]} | {key.replace("_", "-"): v for key, v in options.items()}
    done = subprocess.run([*command, json.dumps(spec)], capture_output=True, text=True)
    assert done.returncode in (0, 1) and "Sanitizer" not in done.stderr, done.stderr
    if done.returncode:
        raise Refused(done.stderr)
    return {name: list(map(decode, cells)) for name, cells in json.loads(done.stdout).items()}


def bitmap(positions: Iterable[int]) -> bytes:
    """A deletion vector of small sets of positions below 2 ** 32, without its frame."""
    groups: dict[int, list[int]] = {}
    for position in sorted(positions):
        groups.setdefault(position >> 16, []).append(position & 0xFFFF)
    heads, offsets, bodies = b"", b"", b""
    for key, lows in groups.items():
        assert len(lows) <= 4096
        heads += struct.pack("<HH", key, len(lows) - 1)
        offsets += struct.pack("<I", 8 + 8 * len(groups) + len(bodies))
        bodies += struct.pack(f"<{len(lows)}H", *lows)
    start = b"\xd1\xd3\x39\x64" + struct.pack("<QIII", 1, 0, 12346, len(groups))
    return start + heads + offsets + bodies


def framed(vector: bytes) -> bytes:
    return struct.pack(">I", len(vector)) + vector + struct.pack(">I", zlib.crc32(vector))


DELTA_TYPES = {"int64": "long", "int32": "integer", "float64": "double", "object": "string"}


class Delta:
    def __init__(self, folder: str | Path, types: Any, by: Iterable[str] = (), **protocol: Any):
        """`types` is a frame, or a dict of Delta's types."""
        self.folder, self.by, self.version = Path(folder).absolute(), list(by), -1
        (self.folder / "_delta_log").mkdir(parents=True)
        if isinstance(types, pd.DataFrame):
            types = {name: DELTA_TYPES[str(kind)] for name, kind in types.dtypes.items()}
        self.commit({"protocol": {"minReaderVersion": 1} | protocol}, self.metadata(types))

    def metadata(self, types: dict[str, Any]) -> dict:
        fields = [{"name": name, "type": kind, "metadata": {}} for name, kind in types.items()]
        schema = json.dumps({"type": "struct", "fields": fields})
        return {"metaData": {"schemaString": schema, "partitionColumns": self.by}}

    def log(self, version: int) -> Path:
        return self.folder / f"_delta_log/{version:020}.json"

    def commit(self, *actions: dict) -> None:
        self.version += 1
        self.log(self.version).write_text("".join(json.dumps(a) + "\n" for a in actions))

    def add(self, name: str, frame: pd.DataFrame, group_rows: int | None = None, **more) -> dict:
        stored = frame.drop(columns=self.by)
        stored.to_parquet(self.folder / name, index=False, row_group_size=group_rows)
        values = {key: None if pd.isna(v := frame[key].iloc[0]) else str(v) for key in self.by}
        ends = {"minValues": stored.min(), "maxValues": stored.max()} if len(frame) < 1000 else {}
        stats = json.dumps({key: json.loads(end.to_json()) for key, end in ends.items()})
        size = (self.folder / name).stat().st_size
        file = {"path": name, "size": size, "partitionValues": values, "stats": stats}
        return {"add": file | more}

    def vector(self, positions: Iterable[int], storage: str = "u") -> dict:
        data, name = bitmap(positions := list(positions)), uuid.uuid4()
        described = {
            "storageType": storage,
            "sizeInBytes": len(data),
            "cardinality": len(positions),
        }
        if storage == "i":
            return described | {"pathOrInlineDv": z85.encode(data + bytes(-len(data) % 4)).decode()}
        path = self.folder / f"ab/deletion_vector_{name}.bin"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(b"\1" + framed(bitmap([0])) + framed(data))
        place = path.as_uri() if storage == "p" else "ab" + z85.encode(name.bytes).decode()
        return described | {"pathOrInlineDv": place, "offset": 1 + len(framed(bitmap([0])))}


def removal(added: dict) -> dict:
    return {"remove": added["add"]}


def avro_record(name: str, *fields: tuple[int, str, Any]) -> dict:
    members = [
        {"field-id": i, "name": n, "type": ["null", t], "default": None} for i, n, t in fields
    ]
    return {"type": "record", "name": name, "fields": members}


def avro_bounds(key: int, value: int) -> dict:
    pair = avro_record(f"k{key}", (key, "key", "int"), (value, "value", "bytes"))
    pair["fields"][0].update(type="int", default=0)
    pair["fields"][1].update(type="bytes", default="")
    return {"type": "array", "logicalType": "map", "items": pair}


ENTRY = avro_record(
    "manifest_entry",
    (0, "status", "int"),
    (3, "sequence_number", "long"),
    (
        2,
        "data_file",
        avro_record(
            "file",
            (134, "content", "int"),
            (100, "file_path", "string"),
            (101, "file_format", "string"),
            (102, "partition", avro_record("partition", (1000, "town", "string"))),
            (103, "record_count", "long"),
            (104, "file_size_in_bytes", "long"),
            (125, "lower_bounds", avro_bounds(126, 127)),
            (128, "upper_bounds", avro_bounds(129, 130)),
            (131, "key_metadata", "bytes"),
            (135, "equality_ids", {"type": "array", "items": "int"}),
            (143, "referenced_data_file", "string"),
            (144, "content_offset", "long"),
            (145, "content_size_in_bytes", "long"),
        ),
    ),
)
MANIFEST = avro_record(
    "manifest_file",
    (500, "manifest_path", "string"),
    (501, "manifest_length", "long"),
    (502, "partition_spec_id", "int"),
    (504, "added_files_count", "int"),
    (517, "content", "int"),
    (515, "sequence_number", "long"),
)


def avro(schema: dict, records: list[dict], codec: str = "deflate") -> bytes:
    fastavro.writer(out := io.BytesIO(), schema, records, codec)
    return out.getvalue()


class Iceberg:
    """It has the columns id, town and x. Spec 0 partitions it by town, and spec 1 does not."""

    IDS = {"id": 1, "town": 2, "x": 3, "file_path": 2147483546, "pos": 2147483545}

    def __init__(self, folder: str | Path, codec: str = "deflate") -> None:
        self.folder, self.codec, self.manifests = Path(folder).absolute(), codec, []
        (self.folder / "metadata").mkdir(parents=True)
        types = {"id": "long", "town": "string", "x": "double"}
        fields = [{"id": self.IDS[name], "name": name, "type": t} for name, t in types.items()]
        by_town = [{"source-id": 2, "field-id": 1000, "name": "town", "transform": "identity"}]
        self.metadata = {
            "format-version": 2,
            "location": str(self.folder),
            "current-schema-id": 0,
            "schemas": [{"schema-id": 0, "type": "struct", "fields": fields}],
            "partition-specs": [{"spec-id": 0, "fields": by_town}, {"spec-id": 1, "fields": []}],
            "snapshots": [],
            "snapshot-log": [],
        }

    def file(self, name: str, town: str | None, columns: dict[str, Any], **more: Any) -> dict:
        table = pa.table(columns)
        ids = [f.with_metadata({"PARQUET:field_id": str(self.IDS[f.name])}) for f in table.schema]
        pq.write_table(table.cast(pa.schema(ids)), path := self.folder / name, row_group_size=1000)
        facts = {"content": 0, "file_format": "PARQUET", "partition": {"town": town}}
        sizes = {"record_count": len(table), "file_size_in_bytes": path.stat().st_size}
        return facts | sizes | {"file_path": path.as_uri()} | more

    def commit(self, *files: dict, spec: int = 0) -> int:
        """Gives the snapshot's id, which passes 2 ** 53."""
        number = len(self.metadata["snapshots"]) + 1
        for content in (0, 1):
            own = [{"status": 1, "data_file": f} for f in files if bool(f["content"]) == content]
            path = self.folder / f"metadata/manifest-{number}-{content}.avro"
            place = {"manifest_path": str(path), "partition_spec_id": spec, "content": content}
            size = path.write_bytes(avro(ENTRY, own, self.codec))
            place["added_files_count"] = len(own)
            self.manifests.append(place | {"manifest_length": size, "sequence_number": number})
        listed = self.folder / f"metadata/list-{number}.avro"
        listed.write_bytes(avro(MANIFEST, self.manifests, self.codec))
        snapshot = {"snapshot-id": 2**60 + number, "timestamp-ms": 86_400_000 * number}
        schema = {"schema-id": self.metadata["current-schema-id"], "manifest-list": str(listed)}
        self.metadata["snapshots"].append(snapshot | schema)
        self.metadata["snapshot-log"].append(snapshot)
        self.metadata["current-snapshot-id"] = snapshot["snapshot-id"]
        self.save()
        return snapshot["snapshot-id"]

    def save(self) -> Path:
        number = len(list(self.folder.glob("metadata/v*.json"))) + 1
        (path := self.folder / f"metadata/v{number}.metadata.json").write_text(
            json.dumps(self.metadata)
        )
        # It lags, as it does when a writer has died just after its commit.
        (self.folder / "metadata/version-hint.text").write_text(str(max(number - 1, 1)))
        return path
