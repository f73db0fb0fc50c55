"""Standard futures whose values stay on the cluster until they are asked for."""

import concurrent.futures
import contextlib
import pickle
import time
from collections.abc import Callable, Generator
from typing import Any, NoReturn, TypeVar

from copse import _wire
from copse._connection import Connection, Receipt
from copse._errors import Error, TimedOutError
from copse._notes import Raised

T = TypeVar("T")

EXPLAINING_SECONDS = 1
FETCHING_SECONDS_MIN = 2

_ABSENT: Any = object()


class FutureInPickle(pickle.PicklingError):
    """Only a task's arguments can stand for the results of other tasks."""


class Future(concurrent.futures.Future[T]):
    """A task's result. Dropping the last reference frees it, or cancels the task."""

    # The standard class holds only the result's bytes, if they came with the news of its end.
    _task = 0
    _value: Any = _ABSENT
    _download: Receipt | None = None
    _raised: Raised | None = None

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        super().__init__()

    def __del__(self) -> None:
        self._connection.session.release(self._task)

    def __repr__(self) -> str:
        state = "cancelled" if self.cancelled() else "pending"
        if self.done() and not self.cancelled():
            state = "done" if self.exception() is None else "failed"
        return f"<copse.Future of task {self._task}: {state}>"

    def __reduce__(self) -> NoReturn:
        raise FutureInPickle("a future can only be pickled as part of a task")

    def __deepcopy__(self, memo: object) -> "Future[T]":
        return self

    def __dask_tokenize__(self) -> tuple[str, int]:
        return self._connection.name, self._task

    def __await__(self) -> Generator[Any, None, T]:
        return self._await().__await__()

    def result(self, timeout: float | None = None) -> T:
        """Waits for the task, and fetches its value or raises its exception."""
        began = time.monotonic()
        try:
            if self._value is _ABSENT:
                self._wait(timeout)
                payload = super().result()
                left = None if timeout is None else timeout - (time.monotonic() - began)
                self._value = _wire.unpack(self._fetch(left) if payload is None else payload)
                self._download = None
            value: T = self._value
            return value
        finally:
            self._connection.notes.warn()
            # The exception's traceback would hold the future that holds it.
            del self

    def cancel(self) -> bool:
        """Withdraws or kills the task, unless it has ended. Its dependents are cancelled too."""
        with self._condition:
            if self.done():
                return self.cancelled()
            super().cancel()
            self.set_running_or_notify_cancel()
        self._connection.session.cancel(self._task)
        return True

    def add_done_callback(self, fn: Callable[[Any], object]) -> None:
        """A future with a callback is kept until it ends. Callbacks share one thread."""
        if self.done():
            super().add_done_callback(fn)
        else:
            self._call_when_done(fn)

    def _call_when_done(self, fn: Callable[[Any], object]) -> None:
        """Always in the thread of callbacks."""
        connection = self._connection

        def defer(future: concurrent.futures.Future[T]) -> None:
            connection.awaited.discard(future)
            connection.defer(lambda: fn(future))

        connection.awaited.add(self)
        super().add_done_callback(defer)

    def _receive(self, payload: Any, error: BaseException | None, raised: Raised | None) -> None:
        with self._condition:
            if self.done():
                return
            self._raised = raised
            if error is None:
                self.set_result(payload)
            elif isinstance(error, concurrent.futures.CancelledError) and raised is None:
                super().cancel()
                self.set_running_or_notify_cancel()
            else:
                self.set_exception(error)

    def _wait(self, timeout: float | None) -> None:
        try:
            self.exception(timeout)
        except TimeoutError:
            reason = "has not ended"
            if timeout:
                with contextlib.suppress(Error):
                    request = {"ask": "explain", "task": self._task}
                    reason = self._connection.ask(request, EXPLAINING_SECONDS)["reason"]
            raise TimedOutError(f"timed out: task {self._task} {reason}") from None

    def _begin_fetching(self) -> Receipt:
        with self._condition:
            if self._download is None:
                receipt = Receipt(cargo=self)
                self._connection.call(self._connection.session.fetch, self._task, receipt)
                self._download = receipt
            return self._download

    def _prefetch(self) -> None:
        """Waits for the task, but not for its value, so that many can be on their way at once."""
        if self._value is _ABSENT and super().result() is None:
            self._begin_fetching()

    def _fetch(self, timeout: float | None) -> Any:
        receipt = self._begin_fetching()
        # A result that is there is worth fetching even for one who would not wait for it.
        patience = None if timeout is None else max(timeout, FETCHING_SECONDS_MIN)
        if not concurrent.futures.wait([receipt], patience).done:
            raise TimedOutError(f"timed out: the result of task {self._task} has not arrived")
        return receipt.result()

    async def _await(self) -> T:
        import asyncio

        loop, ended = asyncio.get_running_loop(), asyncio.Event()

        def wake(_: object) -> None:
            with contextlib.suppress(RuntimeError):  # The loop may have closed.
                loop.call_soon_threadsafe(ended.set)

        self.add_done_callback(wake)
        try:
            await ended.wait()
        except asyncio.CancelledError:
            self.cancel()
            raise
        return await asyncio.to_thread(self.result)
