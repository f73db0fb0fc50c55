"""Train XGBoost, and run functions and Dask's collections, on a cluster. See docs/python.md."""

from concurrent.futures import as_completed, wait

from copse._client_api import Client
from copse._dask_graphs import futures_of
from copse._errors import (
    CrashError,
    Error,
    JobWarning,
    RefusedError,
    TimedOutError,
    UnavailableError,
    UsageError,
    VersionWarning,
    WorkerLostError,
)
from copse._futures import Future
from copse._jobs import Job, Result, Round
from copse._model import Model, load_model
from copse._pool import Executor
from copse._release import RELEASE as __version__

__all__ = [
    "Client",
    "CrashError",
    "Error",
    "Executor",
    "Future",
    "Job",
    "JobWarning",
    "Model",
    "RefusedError",
    "Result",
    "Round",
    "TimedOutError",
    "UnavailableError",
    "UsageError",
    "VersionWarning",
    "WorkerLostError",
    "__version__",
    "as_completed",
    "futures_of",
    "load_model",
    "wait",
]
