"""The client's side of what tasks say while they run: output, exceptions and versions."""

import base64
import contextlib
import json
import pickle
import sys
import warnings
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from copse import _wire
from copse._errors import Error, RemoteTraceback, VersionWarning, inert

UNCLAIMED_EXCEPTIONS_MAX = 1024
RECENT_EXCEPTIONS = 64


@dataclass(eq=False)
class Raised:
    """A task's exception, and the scheduler's message that it and its dependents fail with."""

    note: _wire.ExceptionNote
    message: bytes

    def exception(self) -> BaseException:
        """Each future gets one of its own, as raising an exception changes it."""
        error: BaseException = Error(str(self.message, "utf-8", "replace"))
        # Without its class, the message and the traceback still say what it was.
        with contextlib.suppress(Exception):
            error = pickle.loads(base64.b64decode(self.note["pickle"]))
        error.__cause__ = RemoteTraceback(inert(self.note["traceback"]))
        return error


class Notes:
    def __init__(self) -> None:
        self.versions = _wire.installed_versions()
        self.warning: str | None = None
        self.on_wanted: Callable[[list[_wire.Want]], object] = lambda wants: None
        self._has_compared = False
        self._unclaimed: dict[int, _wire.ExceptionNote] = {}
        # A failed future keeps its own alive, for the tasks that may yet be given it.
        self._by_message: weakref.WeakValueDictionary[bytes, Raised] = weakref.WeakValueDictionary()
        self.recent: deque[Raised] = deque(maxlen=RECENT_EXCEPTIONS)

    def take(self, task: int, data: bytes) -> None:
        note: _wire.Note = json.loads(data)
        if note["kind"] == "exception":
            self._unclaimed[task] = note
            if len(self._unclaimed) > UNCLAIMED_EXCEPTIONS_MAX:
                del self._unclaimed[next(iter(self._unclaimed))]
        elif note["kind"] == "versions":
            self._compare(note)
        elif note["kind"] == "wanted":
            self.on_wanted(note["partitions"])
        else:
            with contextlib.suppress(OSError, ValueError):
                stream = getattr(sys, note["kind"])
                print(inert(note["text"]), end="", file=stream, flush=True)

    def find_raised(self, task: int, message: bytes) -> Raised | None:
        """For a task that has failed, through its own exception or that of an input."""
        note = self._unclaimed.pop(task, None)
        if note is not None:
            self.recent.append(Raised(note, message))
            self._by_message[message] = self.recent[-1]
        return self._by_message.get(message)

    def _compare(self, note: _wire.VersionsNote) -> None:
        if self._has_compared:
            return
        self._has_compared = True
        differences = ", ".join(
            f"{name} {version} (here {self.versions[name]})"
            for name, version in note["versions"].items()
        )
        self.warning = (
            f"worker {note['worker']} has {differences}; values may not pass between them unchanged"
        )

    def warn(self) -> None:
        """For a user's thread, where filters apply, and an error can be raised."""
        warning, self.warning = self.warning, None
        if warning is not None:
            warnings.warn(warning, VersionWarning, stacklevel=3)
