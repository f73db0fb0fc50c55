"""Dask frames that only read Parquet files, which Copse's own readers do faster than pandas."""

import dataclasses
import math
import re
from typing import Any

from copse._frames import Table, is_dask_frame

# A job's options have a limited size, so more files than these go through Dask.
PATH_CHARACTERS_MAX = 200_000
# Copse would read these as a glob, or as a Hive folder.
SPECIAL_IN_PATHS = re.compile(r"[*?\[=]")
# Any other of read_parquet's arguments may change what is read, unless it has its default.
HARMLESS_ARGUMENTS = {
    "path",
    "columns",
    "calculate_divisions",
    "split_row_groups",
    "blocksize",
    "filesystem",
    "engine",
    "_series",
    "_dataset_info_cache",
    "_pq_length_stats",
}


@dataclasses.dataclass(frozen=True)
class Read:
    files: list[str]
    stored: list[str]  # all columns, in the files' order
    columns: list[str]


def find_read(collection: Any) -> Read | None:
    """None unless the collection is whole columns of whole local files, and nothing else."""
    from dask.dataframe.dask_expr._expr import Projection
    from dask.dataframe.dask_expr.io.parquet import ReadParquetFSSpec
    from fsspec.implementations.local import LocalFileSystem

    whole = collection.expr.simplify()
    read = whole.frame if type(whole) is Projection else whole
    if type(read) is not ReadParquetFSSpec:
        return None
    arguments = dict(zip(read._parameters, read.operands, strict=True))
    if any(arguments[key] != read._defaults[key] for key in arguments.keys() - HARMLESS_ARGUMENTS):
        return None
    info = read._dataset_info
    if type(info["fs"]) is not LocalFileSystem or info["has_metadata_file"]:
        return None
    files = list(info["ds"].files)
    if sum(map(len, files)) > PATH_CHARACTERS_MAX or any(map(SPECIAL_IN_PATHS.search, files)):
        return None
    return Read(files, info["ds"].schema.names, list(whole.columns))


def find_reads(table: Table) -> list[Read] | None:
    """One for each block, if reading the files themselves gives the same table."""
    layout = table.layout
    if layout.feature_names is not None or layout.ones is not None:
        return None
    if not math.isnan(layout.missing) or not all(map(is_dask_frame, table.blocks)):
        return None
    reads = [read for read in map(find_read, table.blocks) if read is not None]
    if len(reads) < len(table.blocks) or any(read.files != reads[0].files for read in reads):
        return None
    stored, features = reads[0].stored, set(reads[0].columns)
    used = [column for read in reads for column in read.columns]
    if len(set(used)) < len(used) or not set(used) <= set(stored):
        return None
    return reads if reads[0].columns == [name for name in stored if name in features] else None


def rename_extras(table: Table, names: dict[str, tuple[str, ...]]) -> Table:
    extras = tuple((keyword, names.get(keyword, old)) for keyword, old in table.layout.extras)
    return Table(table.blocks, dataclasses.replace(table.layout, extras=extras))


def read_directly(options: dict[str, Any]) -> None:
    """Puts its files in the place of the table in "data", where that changes no result."""
    table = options["data"][0]
    chooses_columns = any(options.get(name) is not None for name in ("features", "drop"))
    if type(table) is not Table or chooses_columns:
        return
    if (reads := find_reads(table)) is None:
        return
    keywords = [keyword for keyword, _ in table.layout.extras]
    names = {key: tuple(read.columns) for key, read in zip(keywords, reads[1:], strict=True)}
    used = {column for read in reads for column in read.columns}
    options["data"] = reads[0].files
    options["drop"] = [column for column in reads[0].stored if column not in used] or None
    options |= {key: list(given) if given[1:] else given[0] for key, given in names.items()}
    if options.get("valid") is not None:
        sets = options["valid"]
        options["valid"] = [rename_extras(s, names) if type(s) is Table else s for s in sets]
