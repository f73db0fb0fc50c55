"""copse.Client."""

import atexit
import concurrent.futures
import functools
import os
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, Self, TypeVar

from copse import _dask_graphs, _defaults, _loading, _modules, _progress, _terms
from copse._connection import Connection
from copse._errors import UnavailableError, UsageError
from copse._feeder import Feeder
from copse._futures import Future
from copse._job_api import JobMethods
from copse._tasks import Tasks, name_of

if TYPE_CHECKING:
    from copse._client import Session

T = TypeVar("T")

PROGRAMS = Path(__file__).with_name("bin")
START_SECONDS = 30
# What the calls of a map have in common is sent once if it is larger than this.
COMMON_BYTES_MIN = 1024


def map_futures(function: Callable[[Future[Any]], Any], nested: Any) -> Any:
    if isinstance(nested, Future):
        return function(nested)
    if type(nested) in (list, tuple, set):
        return type(nested)(map_futures(function, item) for item in nested)
    if type(nested) is dict:
        return {key: map_futures(function, item) for key, item in nested.items()}
    return nested


def list_futures(nested: Any) -> list[Future[Any]]:
    found: list[Future[Any]] = []
    map_futures(found.append, nested)
    return found


class Client(JobMethods):
    """A connection to a cluster, which any thread may use.

    With an `address` such as "head:7786", or with $COPSE_SCHEDULER and no `workers`, it joins a
    running cluster. Otherwise it starts a private one, which ends with it. `threads`, `memory` and
    `scratch` are then those of each worker. `progress` says whether jobs and Dask's computations
    show a bar; by default they do on a terminal and in a notebook.
    """

    _becomes_default = True

    def __init__(
        self,
        address: str | None = None,
        *,
        key: str | os.PathLike[str] | None = None,
        connect_timeout: float = 10,
        workers: int | None = None,
        threads: int | None = None,
        memory: int | str | None = None,
        scratch: str | os.PathLike[str] | None = None,
        progress: bool | None = None,
    ) -> None:
        shape = {"workers": workers, "threads": threads, "memory": memory, "scratch": scratch}
        given = [name for name, value in shape.items() if value is not None]
        if address is None and not given:
            address = os.environ.get("COPSE_SCHEDULER") or None
        if address is not None and given:
            raise UsageError(f"{given[0]} shapes a private cluster, but {address} is named")
        timeout_ms = _terms.milliseconds("connect_timeout", connect_timeout)
        count = _terms.whole_number("workers", 1 if workers is None else workers, 1, 256)

        key_file = None if key is None else os.path.abspath(key)

        def connect(session: "Session") -> str:
            nonlocal key_file
            if address is not None:
                return session.connect(address, key_file, timeout_ms)
            private_address, key_file = session.start_cluster(
                count,
                0 if threads is None else _terms.whole_number("threads", threads, 1, 4096),
                0 if memory is None else _terms.size_bytes("memory", memory),
                None if scratch is None else os.fspath(scratch),
                f"{PROGRAMS}/",
                sys.executable,
            )
            return session.connect(private_address, key_file, 1000 * START_SECONDS)

        self._progress_wish = progress
        self._connection = Connection(connect)
        self._connect_for_job = functools.partial(
            self._connection.native.JobLink, self._connection.address, key_file, timeout_ms
        )
        atexit.register(self.close)
        try:
            path = [os.path.abspath(folder) for folder in sys.path] if address is None else []
            self._tasks = Tasks(self._connection, path)
            self._feeder = Feeder(self._tasks)
            if self._becomes_default:
                _defaults.add(self)
            if address is None:
                self._await_workers(count)
        except BaseException:
            self.close()
            raise

    def _await_workers(self, count: int) -> None:
        deadline = time.monotonic() + START_SECONDS
        while len(self.status()["workers"]) < count:
            self._connection.call(self._connection.session.check_cluster)
            if time.monotonic() > deadline:
                raise UnavailableError("the private cluster's workers did not start in time")
            time.sleep(0.005)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<copse.Client of {self._connection.address}>"

    def close(self) -> None:
        """Cancels the unfinished tasks, frees all results, and ends a private cluster.

        On another cluster, jobs go on for as long as they need none of this client's frames.
        """
        atexit.unregister(self.close)
        _defaults.remove(self)
        if hasattr(self, "_feeder"):
            self._feeder.close()
        self._connection.close()

    def status(self) -> dict[str, Any]:
        """What `copse status --json` prints, with the address of the "dashboard"."""
        status: dict[str, Any] = self._connection.ask({"ask": "status"})
        return status

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        """Calls the function on a worker, once the futures among its arguments have their values.

        The keywords priority, retries, timeout, threads, gpus, memory, resources and worker are
        options of the task. To give the function one of that name, use functools.partial.
        """
        if not callable(function):
            raise TypeError(f"{function!r} is not callable")
        terms, tasks = _terms.take_terms(kwargs), self._tasks
        return tasks.submit(tasks.pickler(), name_of(function), (function, args, kwargs), terms)

    def map(
        self, function: Callable[..., T], /, *iterables: Iterable[Any], **kwargs: Any
    ) -> list[Future[T]]:
        """Submits a call for each item, as the built-in map would make them."""
        if not callable(function) or not iterables:
            raise TypeError("map needs a function and at least one iterable")
        terms, tasks, name = _terms.take_terms(kwargs), self._tasks, name_of(function)
        pickler, first = tasks.pickler(), tuple[Any, ...]()
        if (common := self._upload_if_large(function, kwargs)) is not None:
            function, first, kwargs = _loading.call_common, (common,), {}
        return [
            tasks.submit(pickler, name, (function, first + args, kwargs), terms)
            for args in zip(*iterables, strict=False)
        ]

    def _upload_if_large(self, function: Any, keywords: dict[str, Any]) -> Future[Any] | None:
        if type(function) is FunctionType and not keywords:
            return None
        try:
            packed = self._tasks.pack((function, keywords))
        except UsageError:
            return None  # It holds futures, or will be refused by the function's name.
        return self._tasks.upload(packed) if len(packed) > COMMON_BYTES_MIN else None

    def gather(self, futures: Any) -> Any:
        """The values of futures, which may be in lists, tuples, sets and dicts, or an iterator."""
        futures = list(futures) if hasattr(futures, "__next__") else futures
        map_futures(Future._prefetch, futures)
        return map_futures(Future.result, futures)

    def scatter(self, value: T) -> Future[T]:
        """Sends one value of any size, which each worker then fetches once for all its tasks."""
        return self._tasks.upload(self._tasks.pack(value))

    def cancel(self, futures: Any) -> None:
        """Withdraws or kills the tasks that have not ended, and those that depend on them."""
        # The last goes first, so that none starts on the thread that an earlier one gives up.
        for future in reversed(list_futures(futures)):
            future.cancel()

    def upload_module(self, module: ModuleType | str | os.PathLike[str]) -> None:
        """Lets later tasks import a local module or package, on present and future workers."""
        top, files = _modules.read(module)
        self._tasks.add_files(files, replaced=lambda name: Path(name).parts[0] == top)

    def get(self, graph: Any, keys: Any, **kwargs: Any) -> Any:
        """Dask's scheduler. Keywords that are options of tasks apply to all of the graph's."""
        progress = _progress.Progress() if self._shows_progress() else None
        submission = _dask_graphs.Submission(self._tasks, kwargs, progress)
        futures = submission.submit(graph, keys)
        try:
            if progress is not None:
                progress.follow(set(futures.values()))
            done, _ = concurrent.futures.wait(futures.values(), return_when="FIRST_EXCEPTION")
            for future in futures.values():
                if future in done:
                    future._prefetch()
            return _dask_graphs.nest(keys, self.gather(futures))
        except BaseException:
            # A traceback keeps the futures alive, and a notebook keeps its last traceback.
            self.cancel(submission.made)
            raise

    def persist(self, collections: Any, **kwargs: Any) -> Any:
        """Starts a Dask collection, or a list of them, and keeps its partitions on the workers."""
        from dask.base import persist

        def get_futures(graph: Any, keys: Any, **options: Any) -> Any:
            submission = _dask_graphs.Submission(self._tasks, options, progress=None)
            return _dask_graphs.nest(keys, submission.submit(graph, keys))

        if isinstance(collections, list | tuple):
            return list(persist(*collections, scheduler=get_futures, **kwargs))
        return persist(collections, scheduler=get_futures, **kwargs)[0]
