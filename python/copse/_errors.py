"""Copse's own errors. A task's exception is not one of them: it is raised as itself."""

import enum
import traceback
from concurrent.futures import CancelledError

SUMMARY_CHARACTERS_MAX = 400

_CONTROLS = [*range(32), *range(127, 160)]
_INERT = {code: f"\\x{code:02x}" for code in _CONTROLS if chr(code) not in "\t\n\r"}


class Error(Exception):
    """The base of Copse's errors."""


class UsageError(Error):
    """Something that trying again will not mend, such as a module that a worker lacks."""


class UnavailableError(Error):
    """There is no scheduler, or the connection to it was lost."""


class TimedOutError(Error, TimeoutError):
    """A wait ended first, or a task overran its own time limit."""


class RefusedError(Error):
    """The key is wrong, or the scheduler is of another release."""


class CrashError(Error):
    """The process that ran a task died."""


class WorkerLostError(Error):
    """A task lost its worker or an input too often."""


class VersionWarning(UserWarning):
    """A worker has other releases of packages than the client."""


class JobWarning(UserWarning):
    """What `copse` would print as a warning."""


class RemoteTraceback(Exception):
    """The cause of a task's exception, whose text says where on the worker that was raised."""


class Status(enum.IntEnum):
    """copse_status of copse.h."""

    OK = 0
    FAILED = 1
    INVALID = 2
    UNAVAILABLE = 3
    TIMEOUT = 4
    CANCELLED = 5
    REFUSED = 6
    CRASHED = 7
    WORKER_LOST = 8


_CLASSES: dict[int, type[Exception]] = {
    Status.INVALID: UsageError,
    Status.UNAVAILABLE: UnavailableError,
    Status.TIMEOUT: TimedOutError,
    Status.CANCELLED: CancelledError,
    Status.REFUSED: RefusedError,
    Status.CRASHED: CrashError,
    Status.WORKER_LOST: WorkerLostError,
}


def error_of(status: int, message: bytes | str) -> Exception:
    text = message if isinstance(message, str) else str(message, "utf-8", "replace")
    return _CLASSES.get(status, Error)(inert(text))


def inert(text: str) -> str:
    """With what a terminal would obey written out."""
    return text.translate(_INERT)


def summarise(error: BaseException) -> str:
    return traceback.format_exception_only(error)[0].strip()[:SUMMARY_CHARACTERS_MAX]
