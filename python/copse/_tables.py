"""Tables in memory as partitions that Copse's readers take. It runs in clients and on workers.

A block is one table, array or column of some rows. A partition is made of a block of features, and
of one for each of the labels, weights and the like that were given apart from them.
"""

import dataclasses
import importlib
import json
import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from copse import _wire
from copse._errors import UsageError

# A local frame is sent, and scored, in partitions of about this size.
PARTITION_BYTES = 16 << 20
SAMPLED_ROWS = 1000


@dataclasses.dataclass(frozen=True)
class Layout:
    """What the blocks of every partition of a frame are."""

    name: str = "the frame"
    # For each block after the first, what users call it and the names of its columns.
    extras: tuple[tuple[str, tuple[str, ...]], ...] = ()
    feature_names: tuple[str, ...] | None = None
    missing: float = math.nan  # among the features
    ones: str | None = None  # the name of a further column, which is all ones


class Blocks(tuple[Any, ...]):
    """Those of one partition, as a single value."""


def is_instance(value: Any, module: str, *classes: str) -> bool:
    """Without importing the module: no object of one that is not loaded can exist."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, c) for c in classes))


def is_sparse(value: Any) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(value))


def is_pandas(value: Any) -> bool:
    return is_instance(value, "pandas", "DataFrame", "Series")


def is_array(value: Any) -> bool:
    return is_instance(value, "numpy", "ndarray")


def import_arrow() -> Any:
    try:
        import pyarrow
    except ImportError as error:
        raise UsageError("data in memory needs the package pyarrow") from error
    return pyarrow


def as_features(value: Any) -> Any:
    """Something that has a shape, and can be sliced by rows."""
    if is_instance(value, "polars", "LazyFrame"):
        value = value.collect()
    if not (is_array(value) or is_pandas(value) or is_sparse(value)):
        if not hasattr(value, "__arrow_c_stream__"):
            raise UsageError(
                "data must be paths, a frame with Arrow's stream interface, a NumPy or SciPy "
                f"array, a Dask frame or array, or futures of those, not {type(value).__name__}"
            )
        return import_arrow().table(value)
    if len(value.shape) != 2:
        raise UsageError(f"data must have rows and columns, but its shape is {value.shape}")
    if is_instance(value, "numpy", "matrix"):
        return value.A
    return value.tocsr() if is_sparse(value) else value


def as_extra(value: Any) -> Any:
    import numpy as np

    return value if is_pandas(value) or np.ma.isMaskedArray(value) else np.asarray(value)


def slice_rows(block: Any, start: int, end: int) -> Any:
    return (block.iloc if is_pandas(block) else block)[start:end]


def cut(features: Any) -> list[range]:
    """The rows of each partition of a local frame. An empty one has one too, for its columns."""
    rows = features.shape[0]
    if is_pandas(features):
        sample = features.iloc[:: max(rows // SAMPLED_ROWS, 1)]
        size = sample.memory_usage(deep=True).sum() * rows / max(len(sample), 1)
    else:
        size = 8 * (features.nnz + 2 * rows) if is_sparse(features) else features.nbytes
    step = max(int(PARTITION_BYTES * rows / max(size, 1)), 1)
    return [range(start, min(start + step, rows)) for start in range(0, max(rows, 1), step)]


def columns_of(block: Any) -> Iterator[Any]:
    """Of an array, a series or a pandas frame, as Arrow's."""
    pa = import_arrow()
    if len(block.shape) == 1:
        columns = [block]
    else:
        columns = [column for _, column in block.items()] if is_pandas(block) else block.T.copy()
    return (
        pa.array(column, from_pandas=is_pandas(column) or column.dtype == "O") for column in columns
    )


def sparse_table(matrix: Any, missing: float) -> Any:
    import numpy as np

    pa = import_arrow()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    values = matrix.data.astype("f4")
    values[matrix.data == missing] = np.nan
    starts = matrix.indptr.astype("i8")
    lists = [
        pa.LargeListArray.from_arrays(starts, c) for c in (matrix.indices.astype("u4"), values)
    ]
    return pa.table(lists, names=["(indices)", "(values)"])


def dense_table(block: Any) -> Any:
    pa = import_arrow()
    if is_pandas(block):
        return pa.Table.from_pandas(block, nthreads=1)
    if is_array(block):
        return pa.table(list(columns_of(block)), names=[f"f{i}" for i in range(block.shape[1])])
    # A slice of views would take the text of all rows along.
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    fields = [field.with_type(plain.get(field.type, field.type)) for field in block.schema]
    return block.cast(pa.schema(fields, block.schema.metadata))


def without_value(table: Any, missing: float, width: int) -> Any:
    pa, pc = import_arrow(), importlib.import_module("pyarrow.compute")
    for index, column in enumerate(table.columns[:width]):
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            # XGBoost compares them as the single precision in which it keeps them.
            numbers = pc.cast(column, pa.float32(), safe=False)
            is_gap = pc.equal(numbers, pa.scalar(missing, pa.float32()))
            table = table.set_column(index, table.field(index), pc.if_else(is_gap, None, column))
    return table


def features_table(features: Any, layout: Layout) -> Any:
    if is_sparse(features):
        return sparse_table(features, layout.missing)
    table, width = dense_table(features), features.shape[1]
    if layout.feature_names is not None:
        if len(layout.feature_names) != width:
            raise ValueError(f"it has {width} columns, and {len(layout.feature_names)} names")
        table = table.select(range(width)).rename_columns(list(layout.feature_names))
    return table if math.isnan(layout.missing) else without_value(table, layout.missing, width)


def make_table(blocks: Sequence[Any], layout: Layout) -> Any:
    features, *extras = blocks
    table = features_table(features, layout)
    if layout.ones is not None:
        table = table.add_column(0, layout.ones, import_arrow().repeat(1, table.num_rows))
    for (keyword, names), block in zip(layout.extras, map(as_extra, extras), strict=True):
        if len(block) != table.num_rows:
            raise ValueError(f"it has {table.num_rows:,} rows, and its {keyword} {len(block):,}")
        for name, column in zip(names, columns_of(block), strict=True):
            table = table.add_column(0 if is_sparse(features) else table.num_columns, name, column)
    return table


class Sink:
    """Keeps what Arrow writes, which for its large buffers means no copy."""

    closed = False

    def __init__(self) -> None:
        self.parts = _wire.Verbatim()
        self.write = self.parts.append


def encode(layout: Layout, name: str, first_row: int, *blocks: Any) -> _wire.Verbatim:
    pa = import_arrow()
    blocks = blocks[0] if type(blocks[0]) is Blocks else blocks
    try:
        features = as_features(blocks[0])
        table = make_table((features, *blocks[1:]), layout)
    except (pa.ArrowException, TypeError, ValueError, OverflowError, UsageError) as error:
        raise UsageError(f"{name}: {'; '.join(map(str, error.args))}") from error
    notes = _wire.PartitionNotes(
        name=name,
        first_row=first_row,
        has_invented_names=is_array(features) and layout.feature_names is None and not blocks[1:],
        sparse_width=features.shape[1] if is_sparse(features) else 0,
    )
    table = table.replace_schema_metadata(
        {**(table.schema.metadata or {}), "copse": json.dumps(notes)}
    )
    sink = Sink()
    with pa.ipc.new_stream(pa.PythonFile(sink, "w"), table.schema) as stream:
        stream.write_table(table)
    return sink.parts


def encode_rows(layout: Layout, blocks: Sequence[Any], rows: range) -> bytes:
    """Of a local frame."""
    sliced = (slice_rows(block, rows.start, rows.stop) for block in blocks)
    return b"".join(encode(layout, layout.name, rows.start, *sliced))


def in_library_of(original: Any, table: Any) -> Any:
    """Arrow's table as a frame of Polars or pyarrow if the original was one, or else of pandas."""
    if is_instance(original, "polars", "DataFrame", "LazyFrame"):
        return sys.modules["polars"].from_arrow(table)
    is_arrow = is_instance(original, "pyarrow", "Table", "RecordBatch", "RecordBatchReader")
    return table if is_arrow else table.to_pandas()
