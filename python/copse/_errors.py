"""Copse's own errors. A task's exception is not one of them: it is raised as itself."""

import enum
from concurrent.futures import CancelledError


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


def error_of(status: int, message: bytes) -> Exception:
    return _CLASSES.get(status, Error)(str(message, "utf-8", "replace"))
