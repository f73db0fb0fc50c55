"""Sending calls and values to the cluster."""

import dataclasses
import pickle
import threading
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import cloudpickle

from copse import _wire
from copse._connection import Connection, Receipt
from copse._errors import Error, UsageError
from copse._futures import Future
from copse._pickling import CallPickler, Definitions

if TYPE_CHECKING:
    from copse._client import Terms

# The scheduler keeps an argument in memory, and a larger call goes to its scratch folder instead.
ARGUMENT_BYTES_MAX = 64 * 1024
# The scheduler has a queue for each name, and allows a connection 4,096 queues.
NAMES_MAX = 1024
NAME_CHARACTERS_MAX = 60

Call = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]


def name_of(function: Any) -> str:
    function = getattr(function, "func", function)  # of a partial
    return str(getattr(function, "__name__", type(function).__name__))


class Tasks:
    def __init__(self, connection: Connection, path: list[str]) -> None:
        self.connection = connection
        self._definitions = Definitions(self.upload)
        self._names: dict[str, str] = {}
        self._setup = _wire.Setup(versions=connection.notes.versions, path=path)
        self._setup_lock = threading.Lock()
        self._setup_task = self._upload_setup()

    def add_files(self, files: dict[str, bytes], replaced: Callable[[str], bool]) -> None:
        with self._setup_lock:
            kept = {name: data for name, data in self._setup.files.items() if not replaced(name)}
            self._setup = dataclasses.replace(self._setup, files=kept | files)
            self._setup_task = self._upload_setup()

    def _upload_setup(self) -> int:
        data = pickle.dumps(self._setup, _wire.PROTOCOL)
        receipt = Receipt(cargo=data)
        task = self.connection.send(self.connection.session.upload, data, True, receipt)
        receipt.result()
        return task

    def upload(self, data: bytes) -> Future[Any]:
        future: Future[Any] = Future(self.connection)
        receipt = Receipt(cargo=(data, future))
        future._task = self.connection.send(self.connection.session.upload, data, False, receipt)
        receipt.result()
        future.set_result(None)
        return future

    def pack(self, value: Any) -> bytes:
        try:
            return b"".join(_wire.pack(value, cloudpickle.dumps))
        except Exception as error:
            raise UsageError(f"the value cannot be pickled: {error}") from error

    def pack_code(self, function: Callable[..., Any], takes_matrix: bool = False) -> bytes:
        """For a job, which needs all that the function does even when this client has gone."""
        try:
            pickled = cloudpickle.dumps(function, _wire.PROTOCOL)
        except Exception as error:
            raise UsageError(f"{name_of(function)} cannot be pickled: {error}") from error
        setup = self._setup
        code = _wire.Code(
            format=1,
            python=setup.python,
            path=setup.path,
            files=setup.files,
            function=pickled,
            takes_matrix=takes_matrix,
        )
        return pickle.dumps(code, _wire.PROTOCOL)

    def pickler(self) -> CallPickler:
        return CallPickler(self.connection, self._definitions)

    def send(self, pickler: CallPickler, name: str, call: Call, terms: "Terms", token: Any) -> int:
        """Gives the task's number, which the caller must release."""
        try:
            argument = pickler.pickle_call(*call)
        except Error:
            raise
        except Exception as error:
            raise UsageError(f"the call of {name} cannot be pickled: {error}") from error
        inputs = list(pickler.inputs)
        if len(argument) > ARGUMENT_BYTES_MAX:
            whole_call, argument = self.upload(argument), b""
            inputs.append(whole_call._task)
        function = self._names.get(name) or self._add_name(name)
        submit = self.connection.session.submit
        return self.connection.send(
            submit, self._setup_task, function, argument, inputs, terms, token
        )

    def submit(self, pickler: CallPickler, name: str, call: Call, terms: "Terms") -> Future[Any]:
        future: Future[Any] = Future(self.connection)
        future._task = self.send(pickler, name, call, terms, weakref.ref(future))
        return future

    def _add_name(self, name: str) -> str:
        prefix = self.connection.native.PYTHON_PREFIX
        if len(self._names) >= NAMES_MAX:
            return f"{prefix}other"
        shown = "".join(filter(str.isprintable, name[:NAME_CHARACTERS_MAX]))
        return self._names.setdefault(name, prefix + shown)
