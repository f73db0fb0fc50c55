"""Run Python functions and Dask's collections on a Copse cluster. See docs/python.md."""

from concurrent.futures import as_completed, wait

from copse._client_api import Client
from copse._dask_graphs import futures_of
from copse._errors import (
    CrashError,
    Error,
    RefusedError,
    TimedOutError,
    UnavailableError,
    UsageError,
    VersionWarning,
    WorkerLostError,
)
from copse._futures import Future
from copse._pool import Executor
from copse._release import RELEASE as __version__

__all__ = [
    "Client",
    "CrashError",
    "Error",
    "Executor",
    "Future",
    "RefusedError",
    "TimedOutError",
    "UnavailableError",
    "UsageError",
    "VersionWarning",
    "WorkerLostError",
    "__version__",
    "as_completed",
    "futures_of",
    "wait",
]
