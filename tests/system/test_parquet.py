"""Parquet values are read as pyarrow reads them."""

import datetime
import decimal
import json
import math
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cluster import BUILD, ROOT

SAMPLES = sorted((ROOT.parent / "shared/data/parquet-testing").glob("*.parquet"))
PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def dump(path: Path, workers: int = 1, **options: Any) -> dict[str, list[Any]]:
    tool = BUILD / "tools/dump_table"
    return json.loads(subprocess.check_output([tool, path, str(workers), json.dumps(options)]))


def expected(column: pa.ChunkedArray) -> list[Any]:
    kind, scale = column.type, 1.0
    if pa.types.is_nested(kind):
        return ["nested"] * len(column)
    if pa.types.is_temporal(kind):
        scale = 86400 if pa.types.is_date32(kind) else 1 / PER_SECOND[getattr(kind, "unit", "ms")]
        column = column.cast(pa.int32() if kind.bit_width == 32 else pa.int64())

    def plain(value: Any) -> Any:
        if isinstance(value, str | bytes):
            return (value.encode() if isinstance(value, str) else value).hex()
        return None if value is None or not math.isfinite(value) else float(value) * scale

    return [plain(value) for value in column.to_pylist()]


def flatten(table: pa.Table) -> tuple[dict[str, pa.ChunkedArray], list[str]]:
    """Structs and lists of numbers as their parts, and the names of the ragged lists."""
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    columns, ragged = {}, []
    for name, column in zip(table.column_names, table.columns, strict=True):
        element = getattr(column.type, "value_type", pa.null())
        is_plain = pa.types.is_primitive(element) or pa.types.is_decimal(element)
        is_number = is_plain and not pa.types.is_temporal(element) and element != pa.null()
        lists = column.to_pylist() if is_number and pa.types.is_nested(column.type) else []
        lengths = {len(items) for items in lists if items is not None}
        ragged += [name] * (len(lengths) > 1)
        if lengths <= {0}:
            columns[name] = column
        for index in range(lengths.pop() if len(lengths) == 1 else 0):
            columns[f"{name}.{index}"] = pa.array(
                [items and items[index] for items in lists], element
            )
    return columns, ragged


def assert_reads_as_pyarrow(path: Path) -> None:
    table, ragged = flatten(pq.ParquetFile(path, coerce_int96_timestamp_unit="us").read())
    got = dump(path, drop=ragged)
    assert list(got) == list(table)
    for name in table:
        assert got[name] == pytest.approx(expected(table[name]), rel=1e-15, abs=0), name


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_the_formats_own_files(path: Path) -> None:
    assert_reads_as_pyarrow(path)


def test_every_flat_type(tmp_path: Path) -> None:
    moments = [datetime.datetime(1969, 12, 31, 23, 59, 58), None, datetime.datetime(2026, 3, 1, 12)]
    amounts = [decimal.Decimal("-12.34"), None, decimal.Decimal("99999.01")]
    columns = {}
    for name in ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]:
        columns[name] = pa.array([np.iinfo(name).min, None, np.iinfo(name).max], name)
    for unit in PER_SECOND:
        columns[f"naive_{unit}"] = pa.array(moments, pa.timestamp(unit))
        columns[f"zoned_{unit}"] = pa.array(moments, pa.timestamp(unit, "Asia/Tokyo"))
        columns[f"duration_{unit}"] = pa.array([-5, None, 7], pa.duration(unit))
    for kind in [pa.date32(), pa.date64()]:
        columns[str(kind)] = pa.array([m and m.date() for m in moments], kind)
    for kind in [pa.time32("ms"), pa.time64("us"), pa.time64("ns")]:
        columns[str(kind)] = pa.array([m and m.time() for m in moments], kind)
    for kind in [
        pa.decimal32(7, 2),
        pa.decimal64(12, 2),
        pa.decimal128(30, 9),
        pa.decimal256(60, 30),
    ]:
        columns[str(kind)] = pa.array(amounts, kind)
    for kind in [pa.string(), pa.large_string(), pa.string_view(), pa.binary()]:
        columns[str(kind)] = pa.array(["", None, "Tromsø"], kind)
    columns["dictionary"] = pa.array(["b", None, "a"]).dictionary_encode()
    columns["half"] = pa.array(np.array([0.5, np.nan, -3], np.float16))
    columns["flag"] = pa.array([True, None, False])
    columns["nothing"] = pa.nulls(3)
    pq.write_table(pa.table(columns), tmp_path / "all.parquet")
    assert_reads_as_pyarrow(tmp_path / "all.parquet")


@pytest.mark.parametrize("group_rows", [7_000, 130_000, 300_000])
def test_a_shared_file_loses_and_repeats_no_row(tmp_path: Path, group_rows: int) -> None:
    rows = np.arange(300_000)
    pq.write_table(pa.table({"n": rows}), tmp_path / "one.parquet", row_group_size=group_rows)
    for workers in [2, 3, 7]:
        assert np.array_equal(dump(tmp_path / "one.parquet", workers)["n"], rows)
