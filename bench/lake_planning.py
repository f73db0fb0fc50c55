#!/usr/bin/env python3
"""How long a Delta log of many files takes to plan, and in how much memory.

No data file exists, so each job fails as soon as it has been planned.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import uuid
from pathlib import Path
from typing import Any

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from compare import kilobytes

COLUMNS = [f"x{number}" for number in range(10)]


def actions_of(files: int) -> list[dict[str, Any]]:
    fields = [{"name": name, "type": "double"} for name in COLUMNS]
    schema = json.dumps({"fields": [*fields, {"name": "day", "type": "integer"}]})
    ends = {"minValues": dict.fromkeys(COLUMNS, -1.25), "maxValues": dict.fromkeys(COLUMNS, 2.5)}
    stats = json.dumps(ends | {"numRecords": 1000, "nullCount": dict.fromkeys(COLUMNS, 0)})
    adds = [
        {
            "path": f"day={number % 1000}/part-00000-{uuid.uuid4()}-c000.snappy.parquet",
            "partitionValues": {"day": str(number % 1000)},
            "size": 100_000,
            "stats": stats,
        }
        for number in range(files)
    ]
    metadata = {"schemaString": schema, "partitionColumns": ["day"]}
    return [
        {"protocol": {"minReaderVersion": 1}},
        {"metaData": metadata},
        *({"add": a} for a in adds),
    ]


def write_log(log: Path, actions: list[dict[str, Any]], form: str) -> None:
    log.mkdir(parents=True)
    if form == "checkpoint":
        add = {"path": pa.string(), "partitionValues": pa.map_(pa.string(), pa.string())}
        types = {"add": pa.struct(add | {"size": pa.int64(), "stats": pa.string()})}
        names = ["protocol", "metaData", "add"]
        columns = {n: pa.array([a.get(n) for a in actions], types.get(n)) for n in names}
        pq.write_table(pa.table(columns), log / f"{0:020}.checkpoint.parquet")
        return
    for version, first in enumerate(range(0, len(actions), 10_000)):
        lines = map(json.dumps, actions[first : first + 10_000])
        (log / f"{version:020}.json").write_text("\n".join(lines))


def plan(copse: str, table: Path, *flags: str) -> tuple[float, int]:
    """The seconds of the listing, and the most that any process has held by its end."""
    job = [
        copse,
        "train",
        table,
        "--label",
        "x0",
        "--model",
        table / "m.ubj",
        "--local",
        "2",
        "--json",
    ]
    with psutil.Popen([*job, *flags], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        for event in map(json.loads, process.stdout):
            if event.get("phase") == "load":
                tree = process.children(recursive=True)
                peak = max(kilobytes(f"/proc/{p.pid}/status", "VmHWM:") for p in tree)
                process.terminate()
                return event["seconds"], peak >> 10
    raise RuntimeError("the job has not been planned")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copse", default="build/bin/copse")
    parser.add_argument("--files", type=int, default=300_000)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    actions = actions_of(args.files)
    for form in ("commits", "checkpoint"):
        with tempfile.TemporaryDirectory() as folder:
            write_log(Path(folder, "_delta_log"), actions, form)
            for flags in ([], ["--where", "day < 30 and x1 > 0"]):
                runs = [plan(args.copse, Path(folder), *flags) for _ in range(args.repeats)]
                seconds, peak = map(statistics.median, zip(*runs, strict=True))
                print(
                    json.dumps({"log": form, "flags": flags, "seconds": seconds, "peak_mb": peak}),
                    flush=True,
                )


if __name__ == "__main__":
    main()
