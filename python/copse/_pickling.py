"""Calls as pickles, in which futures stand for inputs, and functions for what was sent before."""

import hashlib
import io
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from copse import _loading, _wire
from copse._connection import Connection
from copse._errors import UsageError
from copse._futures import Future, FutureInPickle

DEFINITIONS_KEPT = 256
# A longer definition is uploaded at once. A shorter one rides along with its first task, which
# saves a round trip for the many that are used only once.
RIDING_BYTES_MAX = 1024

_HELPERS = (
    _loading.input_at,
    _loading.definition,
    _loading.call_common,
    _loading.run_nodes,
    _loading.run_and_split,
)


@dataclass(slots=True)
class TaskInput:
    """The result of a task that has no future."""

    task: int


@dataclass(slots=True)
class Definition:
    """A function or class that workers cannot import, such as a lambda or one of a notebook."""

    digest: bytes
    pickled: bytes
    has_ridden: bool = False
    uploaded: Future[Any] | None = None


def depends_only_on_its_code(function: Any) -> bool:
    """Any other is pickled anew for each call, since what it refers to may have changed."""
    return (
        type(function) is FunctionType
        and not (function.__closure__ or function.__defaults__ or function.__kwdefaults__)
        and not vars(function)
        and function.__globals__.keys().isdisjoint(function.__code__.co_names)
        and CodeType not in map(type, function.__code__.co_consts)
    )


class Definitions:
    """Those that a connection has used lately."""

    def __init__(self, upload: Callable[[bytes], Future[Any]]) -> None:
        self._upload = upload
        self._lock = threading.Lock()
        self._by_digest: OrderedDict[bytes, Definition] = OrderedDict()
        self._unchanging: weakref.WeakKeyDictionary[Any, tuple[CodeType, Definition]]
        self._unchanging = weakref.WeakKeyDictionary()

    def known(self, function: Any) -> Definition | None:
        if not depends_only_on_its_code(function):
            return None
        code, definition = self._unchanging.get(function, (None, None))
        return definition if code is function.__code__ else None

    def define(self, function: Any) -> Definition:
        pickled = cloudpickle.dumps(function, _wire.PROTOCOL)
        digest = hashlib.blake2b(pickled, digest_size=16).digest()
        with self._lock:
            definition = self._by_digest.setdefault(digest, Definition(digest, pickled))
            self._by_digest.move_to_end(digest)
            if len(self._by_digest) > DEFINITIONS_KEPT:
                self._by_digest.popitem(last=False)
        if depends_only_on_its_code(function):
            self._unchanging[function] = function.__code__, definition
        return definition

    def source(self, definition: Definition) -> Future[Any] | bytes:
        if definition.uploaded is not None:
            return definition.uploaded
        pickled = definition.pickled
        if not definition.has_ridden and len(pickled) <= RIDING_BYTES_MAX:
            definition.has_ridden = True
            return pickled
        if pickled:  # Otherwise another thread has just uploaded it.
            definition.uploaded = self._upload(pickled)
            definition.pickled = b""
        return self.source(definition)


class CallPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """For the calls of one submit, map or graph, during which functions are taken not to change."""

    def __init__(self, connection: Connection, definitions: Definitions) -> None:
        self._file, self._buffers = io.BytesIO(), _wire.LargeBuffers()
        super().__init__(self._file, _wire.PROTOCOL, self._buffers.keeps_inside)
        self._connection, self._definitions = connection, definitions
        # By id, and with the object so that the id stays its own. None is for the importable.
        self._seen: dict[int, tuple[Any, Definition | None]] = {}
        self.inputs: dict[int, int] = {}  # the index of each task
        self.futures: list[Future[Any]] = []  # which must live until the task is submitted

    def pickle_call(self, function: Any, arguments: Any, keywords: Any) -> bytes:
        """Also sets `inputs` and `futures`."""
        self.inputs, self.futures = {}, []
        try:
            self.dump((function, arguments, keywords))
            parts = _wire.frame(self._file.getvalue(), self._buffers)
            return b"".join(parts)
        finally:
            self.clear_memo()
            self._buffers.clear()
            self._file.seek(0)
            self._file.truncate()

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        if kind is FunctionType or isinstance(obj, type):
            return NotImplemented if obj in _HELPERS else self._reduce_definition(obj)
        if kind is TaskInput:
            return _loading.input_at, (self.inputs.setdefault(obj.task, len(self.inputs)),)
        if kind is Future:
            return _loading.input_at, (self._index_of(obj),)
        return NotImplemented

    def _index_of(self, future: Future[Any]) -> int:
        if future._connection is not self._connection:
            raise UsageError(f"{future!r} belongs to another client")
        if future._raised is not None:
            self._connection.notes.recent.append(future._raised)
        self.futures.append(future)
        return self.inputs.setdefault(future._task, len(self.inputs))

    def _reduce_definition(self, obj: Any) -> Any:
        if id(obj) not in self._seen:
            definition = self._definitions.known(obj)
            if (
                definition is None
                and (inline := super().reducer_override(obj)) is not NotImplemented
            ):
                try:
                    definition = self._definitions.define(obj)
                except FutureInPickle:
                    return inline
            self._seen[id(obj)] = obj, definition
        _, definition = self._seen[id(obj)]
        if definition is None:
            return NotImplemented
        source = self._definitions.source(definition)
        place = source if isinstance(source, bytes) else self._index_of(source)
        return _loading.definition, (definition.digest, place)
