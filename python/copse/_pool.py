"""copse.Executor."""

import concurrent.futures
import math
import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from copse import _terms
from copse._client_api import Client
from copse._futures import Future
from copse._tasks import Call, name_of

P = ParamSpec("P")
T = TypeVar("T")

_executors: "weakref.WeakSet[Executor]" = weakref.WeakSet()


def _finish_all() -> None:
    for executor in list(_executors):
        executor.shutdown()


# As with the standard executors, calls that were submitted are run before the program ends.
threading._register_atexit(_finish_all)  # type: ignore[attr-defined]


class _OwnClient(Client):
    _becomes_default = False


class Executor(concurrent.futures.Executor):
    """A standard executor: all keywords of `submit` are the function's, and every call is run.

    At most `max_workers` calls are on the cluster at a time, and the others can still be cancelled.
    Without a `client`, it has a private cluster of so many threads. `options` are for its tasks.
    """

    def __init__(
        self, max_workers: int | None = None, *, client: Client | None = None, **options: Any
    ) -> None:
        if max_workers is not None and max_workers <= 0:
            raise ValueError("max_workers must be greater than 0")
        self._terms = _terms.terms_of(**options)
        self._client = client or _OwnClient(workers=1, threads=max_workers)
        self._owns_client = client is None
        self._room = max_workers or math.inf
        self._changed = threading.Condition()
        self._queued: deque[tuple[concurrent.futures.Future[Any], Call]] = deque()
        self._unfinished = 0
        self._is_shut_down = False
        _executors.add(self)
        if self._owns_client:
            weakref.finalize(self, self._client.close)

    def submit(
        self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> concurrent.futures.Future[T]:
        future: concurrent.futures.Future[T] = concurrent.futures.Future()
        with self._changed:
            if self._is_shut_down:
                raise RuntimeError("cannot schedule new futures after shutdown")
            self._unfinished += 1
            self._queued.append((future, (fn, args, kwargs)))
        self._start_queued()
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._changed:
            self._is_shut_down = True
            queued = [future for future, _ in self._queued] if cancel_futures else []
        for future in queued:
            future.cancel()
        with self._changed:
            self._changed.wait_for(lambda: not wait or self._unfinished == 0)
        self._close_if_done()

    def _start_queued(self) -> None:
        while True:
            with self._changed:
                if self._room == 0 or not self._queued:
                    return
                self._room -= 1
                future, call = self._queued.popleft()
            if not (future.set_running_or_notify_cancel() and self._start(future, call)):
                self._count_as_ended()

    def _start(self, future: concurrent.futures.Future[Any], call: Call) -> bool:
        tasks = self._client._tasks
        try:
            remote = tasks.submit(tasks.pickler(), name_of(call[0]), call, self._terms)
        except BaseException as error:
            future.set_exception(error)
            return False
        # Even if it has ended by now, this call must not go on to the next.
        remote._call_when_done(lambda ended: self._finish(future, ended))
        return True

    def _finish(self, future: concurrent.futures.Future[Any], remote: Future[Any]) -> None:
        try:
            future.set_result(remote.result())
        except BaseException as error:
            future.set_exception(error)
        self._count_as_ended()
        self._start_queued()

    def _count_as_ended(self) -> None:
        with self._changed:
            self._room += 1
            self._unfinished -= 1
            self._changed.notify_all()
        self._close_if_done()

    def _close_if_done(self) -> None:
        if self._owns_client and self._is_shut_down and self._unfinished == 0:
            self._client.close()
