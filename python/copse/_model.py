"""Scoring without a cluster, in a process that runs the code of `copse predict`."""

import functools
import json
import os
import struct
import subprocess
import threading
import warnings
import weakref
from pathlib import Path
from typing import IO, Any, Self

from copse import _frames, _options, _tables, _wire
from copse._errors import CrashError, JobWarning, UsageError, error_of, inert

PROGRAM = Path(__file__).with_name("bin") / "copse-executor"
# The other options of predict are about files, or about a job.
OPTIONS = frozenset(
    ["margin", "contributions", "leaf", "best_round", "base_margin", "keep", "label", "where"]
    + ["missing", "no_default_missing", "decimal", "date_order"]
)

_SIZE = struct.Struct("=Q")


def end_process(process: subprocess.Popen[bytes], parent: int) -> None:
    """A forked process leaves its parent's alone."""
    if os.getpid() == parent:
        process.kill()
        process.wait()
    for pipe in (process.stdin, process.stdout):
        if pipe is not None:
            pipe.close()


class Scorer:
    """The process, whose messages executor/score/service.h describes."""

    def __init__(self, model: bytes) -> None:
        pipe = subprocess.PIPE
        # In a group of its own, it is spared a terminal's Ctrl-C. It exits when its input closes.
        self._process = subprocess.Popen(
            [PROGRAM, "--score"], bufsize=0, stdin=pipe, stdout=pipe, process_group=0
        )
        self.parent = os.getpid()
        self.end = weakref.finalize(self, end_process, self._process, self.parent)
        self._unsent = [model]

    def score(self, spec: bytes, partition: bytes) -> tuple[_wire.Scores, list[bytearray]]:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests is not None and answers is not None
        try:
            for message in (*self._unsent, spec, partition):
                write_all(requests, _SIZE.pack(len(message)))
                write_all(requests, message)
            self._unsent = []
            scores: _wire.Scores = json.loads(read_message(answers))
            count = 0 if "failure" in scores else 1 + len(scores["columns"])
            return scores, [read_message(answers) for _ in range(count)]
        except BaseException as error:
            self.end()
            if not isinstance(error, BrokenPipeError | EOFError):
                raise
            raise CrashError(f"the scoring process ended with {self._process.returncode}") from None


def write_all(pipe: IO[bytes], data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[pipe.write(rest) :]


def read_exactly(pipe: Any, size: int) -> bytearray:
    data = bytearray(size)
    rest = memoryview(data)
    while rest:
        if not (count := pipe.readinto(rest)):
            raise EOFError
        rest = rest[count:]
    return data


def read_message(pipe: IO[bytes]) -> bytearray:
    return read_exactly(pipe, *_SIZE.unpack(read_exactly(pipe, _SIZE.size)))


def make_spec(options: dict[str, Any]) -> bytes:
    from copse._client import complete_spec

    for keyword in options.keys() & _options.options_of("predict").keys() - OPTIONS:
        raise UsageError(f"{keyword} is an option of a job, and these predictions need none")
    required = {"data": "frame://in", "out": "frame://out", "model": "(model)"}
    settings = _options.settings_of("predict", options | required)
    return _options.call_native(complete_spec, "predict", settings)


class Model:
    """Any thread may use it, one at a time. So may a forked process, and it can be pickled."""

    def __init__(self, model: bytes) -> None:
        self._model = model
        self._locks: dict[int, threading.Lock] = {}  # by process, as a fork may copy a held one
        self._scorer: Scorer | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._model,)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends its process, which the next prediction would start again."""
        if self._scorer is not None:
            self._scorer.end()

    def predict(self, data: Any, **options: Any) -> Any:
        """A frame with the columns of `copse predict`, for a local frame or array."""
        return self._predict(data, make_spec(options))

    def _predict(self, data: Any, spec: bytes) -> Any:
        import numpy as np

        pa, features = _tables.import_arrow(), _tables.as_features(data)
        tables, row_numbers = [], []
        for rows in _tables.cut(features):
            partition = _tables.encode_rows(_tables.Layout(), [features], rows)
            scores, (numbers, *columns) = self._score(spec, partition)
            row_numbers.append(np.frombuffer(numbers, "i8") + rows.start)
            tables.append(make_table(scores, columns, is_of_leaves=json.loads(spec).get("leaf")))
        table, scored = pa.concat_tables(tables), np.concatenate(row_numbers)
        return add_kept(data, features, table, scored, json.loads(spec).get("keep", []))

    def _score(self, spec: bytes, partition: bytes) -> tuple[_wire.Scores, list[bytearray]]:
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            scorer = self._scorer
            if scorer is None or not scorer.end.alive or scorer.parent != os.getpid():
                scorer = self._scorer = Scorer(self._model)
            scores, arrays = scorer.score(spec, partition)
        if "failure" in scores:
            raise error_of(scores["status"], scores["failure"])
        unseen = "has values that are not among the model's categories, and are taken as missing"
        for text in scores["warnings"] + [f'column "{name}" {unseen}' for name in scores["unseen"]]:
            warnings.warn(inert(text), JobWarning, stacklevel=4)
        return scores, arrays


def make_table(scores: _wire.Scores, columns: list[bytearray], is_of_leaves: bool) -> Any:
    import numpy as np

    pa = _tables.import_arrow()
    arrays = [pa.array(np.frombuffer(column, "i4" if is_of_leaves else "f4")) for column in columns]
    if "classes" in scores:
        arrays[0] = pa.array(scores["classes"]).take(np.frombuffer(columns[0], "u4"))
    return pa.table(arrays, names=scores["columns"])


def add_kept(data: Any, features: Any, table: Any, scored: Any, keep: list[str]) -> Any:
    """`scored` has the numbers of the rows that the table is of."""
    is_pandas = _tables.is_pandas(features)
    source = features if is_pandas or not keep else _tables.dense_table(features)
    names = (
        [str(name) for name in source.columns] if is_pandas else getattr(source, "column_names", [])
    )
    frame = table.to_pandas().set_axis(features.index[scored]) if is_pandas else None
    for position, name in enumerate(keep):
        if name not in names:
            raise UsageError(f'keep: the frame has no column "{name}"')
        if frame is not None:
            frame.insert(position, name, source.iloc[:, names.index(name)].array[scored])
        else:
            table = table.add_column(position, name, source[name].take(scored))
    return _tables.in_library_of(data, table) if frame is None else frame


def load_model(model: Any) -> Model:
    """Serves a model's file, a Booster or the Result of a job, with no cluster."""
    try:
        loaded = Model(_options.model_bytes(model) or Path(model).read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read the model: {error}") from error
    loaded._score(make_spec({}), b"")
    return loaded


@functools.lru_cache(maxsize=2)
def warm_model(model: bytes) -> Model:
    return Model(model)


def predict_partition(partition: Any, model: bytes, spec: bytes) -> Any:
    frame = warm_model(model)._predict(partition, spec)
    return frame if _tables.is_pandas(frame) else frame.to_pandas()


def predict_lazily(data: Any, model: Any, options: dict[str, Any]) -> Any:
    """A Dask frame whose partitions are scored where those of the data are."""
    import dask.dataframe as dd
    from dask.delayed import delayed

    spec = make_spec(options)
    with load_model(model) as loaded:
        sent = delayed(loaded._model, traverse=False, pure=True)
        if _frames.is_dask_frame(data):
            meta = loaded._predict(data._meta, spec)
            return data.map_partitions(predict_partition, sent, spec, meta=meta)
    parts = _frames.as_futures(data) or _frames.blocks_by_rows(data).to_delayed().ravel()
    return dd.from_delayed([delayed(predict_partition)(part, sent, spec) for part in parts])
