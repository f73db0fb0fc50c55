"""The process that runs a job's objective or metric for a rank: see executor/function/process.h."""

import json
import math
import mmap
import os
import pickle
import sys
import traceback
from pathlib import Path
from typing import Any, NoReturn, TypedDict

from copse import _modules, _wire
from copse._errors import summarise

SOCKET_FD, MEMORY_FD = 3, 4
PLACES_SHOWN_MAX = 4


class Call(TypedDict):
    """function_call of proto/steps/steps.def."""

    rows: int
    outputs: int
    label_count: int
    query_count: int
    threads: int
    bytes: int
    predictions: int
    labels: int
    upper_labels: int
    weights: int
    query_sizes: int
    gradients: int
    hessians: int


class Refusal(Exception):
    """What is wrong with the function, as opposed to what it has raised."""


class Rows:
    """A call's arrays. It also stands in for the DMatrix that XGBoost's own functions take."""

    def __init__(self, call: Call, memory: mmap.mmap) -> None:
        import numpy as np

        def array(start: int, count: int, width: int = 1, kind: str = "f4") -> Any:
            shape = (count,) if width == 1 else (count, width)
            return np.ndarray(shape, kind, memory, start) if start else None

        rows, outputs = call["rows"], call["outputs"]
        self.predictions = array(call["predictions"], rows, outputs)
        self.labels = array(call["labels"], rows, call["label_count"])
        self.weights = array(call["weights"], rows)
        self.gradients = array(call["gradients"], rows, outputs)
        self.hessians = array(call["hessians"], rows, outputs)
        self._upper_labels = array(call["upper_labels"], rows)
        self._query_sizes = array(call["query_sizes"], call["query_count"], kind="u4")
        self._nothing = np.empty(0, "f4")

    def num_row(self) -> int:
        return len(self.labels)

    def get_label(self) -> Any:
        return self.labels

    def get_weight(self) -> Any:
        if self.weights is None:
            return self._nothing
        is_by_row = self._query_sizes is None
        return self.weights if is_by_row else self.weights[self.get_uint_info("group_ptr")[:-1]]

    def get_group(self) -> Any:
        return self._nothing.astype("u4") if self._query_sizes is None else self._query_sizes

    def get_uint_info(self, field: str) -> Any:
        import numpy as np

        if field != "group_ptr":
            self._refuse(f"get_uint_info({field!r})")
        sizes = self.get_group()
        return np.insert(sizes.cumsum(dtype="u4"), 0, 0) if len(sizes) else sizes

    def get_float_info(self, field: str) -> Any:
        upper = self._nothing if self._upper_labels is None else self._upper_labels
        fields = {
            "label": self.labels,
            "weight": self.get_weight(),
            "label_lower_bound": self.labels if len(upper) else self._nothing,
            "label_upper_bound": upper,
        }
        return fields[field] if field in fields else self._refuse(f"get_float_info({field!r})")

    def __getattr__(self, name: str) -> NoReturn:
        self._refuse(name)

    def _refuse(self, name: str) -> NoReturn:
        raise AttributeError(f"on Copse, the matrix has labels, weights and groups, but no {name}")


def store_gradients(returned: Any, rows: Rows, takes_matrix: bool) -> None:
    import numpy as np

    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise Refusal(f"it must return gradients and hessians, not {type(returned).__name__}")
    for name, given in zip(("gradients", "hessians"), returned, strict=True):
        values, wanted = np.asarray(given), getattr(rows, name)
        # XGBoost still takes the flat arrays of its earlier releases.
        is_flat = takes_matrix and values.shape == (wanted.size,)
        if values.shape not in (wanted.shape, (*wanted.shape, 1)) and not is_flat:
            raise Refusal(f"its {name} have the shape {values.shape}, and not {wanted.shape}")
        wanted[...] = values.reshape(wanted.shape)


def read_scores(returned: Any, name: str, takes_matrix: bool) -> dict[str, float | None]:
    try:
        if takes_matrix:
            pairs = returned if isinstance(returned, list) else [returned]
        else:
            pairs = [(name, returned)]
        scores = {str(key): float(value) for key, value in pairs}
    except (TypeError, ValueError):
        scores = {}
    if not scores:
        wanted = "a name and a number" if takes_matrix else "one number"
        raise Refusal(f"it must return {wanted}, not {returned!r:.200}")
    return {key: value if math.isfinite(value) else None for key, value in scores.items()}


def describe(error: BaseException) -> str:
    if isinstance(error, Refusal):
        return str(error)
    traceback.print_exception(error)
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename != __file__]
    places = [f"; in {f.name} at {f.filename}:{f.lineno}" for f in reversed(frames)]
    return summarise(error) + "".join(places[:PLACES_SHOWN_MAX])


class Host:
    def __init__(self, role: str, name: str, scratch: str) -> None:
        self.role, self.name = role, name
        self.memory: mmap.mmap | None = None
        code: _wire.Code = pickle.load(sys.stdin.buffer)
        if mismatch := _modules.compare_python(code["python"]):
            raise Refusal(mismatch)
        sys.path[:0] = [folder for folder in code["path"] if folder not in sys.path]
        if code["files"]:
            _modules.install(code["files"], Path(scratch, f"modules-{os.getpid()}"))
        try:
            __import__("numpy")
            self.function, self.takes_matrix = pickle.loads(code["function"]), code["takes_matrix"]
        except ModuleNotFoundError as error:
            raise Refusal(_modules.explain_absence(error)) from None

    def answer(self, call: Call) -> dict[str, float | None] | None:
        if self.memory is None or len(self.memory) != call["bytes"]:
            self.memory = mmap.mmap(MEMORY_FD, call["bytes"])
        rows = Rows(call, self.memory)
        rest = (rows,) if self.takes_matrix else (rows.labels, rows.weights)
        returned = self.function(rows.predictions, *rest)
        if self.role == "metric":
            return read_scores(returned, self.name, self.takes_matrix)
        store_gradients(returned, rows, self.takes_matrix)
        return None


def main() -> None:
    arguments, sys.argv[1:] = sys.argv[1:], []
    # A process that the function starts must not keep the socket open after this one has died.
    os.set_inheritable(SOCKET_FD, False)
    with open(SOCKET_FD, "rb") as calls, open(SOCKET_FD, "w", closefd=False) as replies:

        def reply(failure: str | None = None, scores: object = None) -> None:
            sys.stdout.flush()
            print(json.dumps({"failure": failure, "scores": scores}), file=replies, flush=True)

        try:
            host = Host(*arguments)
            reply()
            for line in calls:
                reply(scores=host.answer(json.loads(line)))
        except BaseException as error:
            reply(describe(error).replace("\0", "").encode(errors="backslashreplace").decode())
