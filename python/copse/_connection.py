"""A connection and its two threads: one for libcopse, and one for users' callbacks."""

import concurrent.futures
import json
import logging
import os
import queue
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from copse._errors import Status, TimedOutError, error_of
from copse._notes import Notes

if TYPE_CHECKING:
    from copse._client import News, Session

T = TypeVar("T")

WINDOW_WAIT_SECONDS = 60
WINDOW_POLL_SECONDS = 0.005
ANSWER_SECONDS = 120

_log = logging.getLogger("copse")


class Receipt(concurrent.futures.Future[Any]):
    """The end of a transfer or a request.

    A token is called to get what receives its news, so that it can be a weak reference. A receipt
    is its own token, and keeps `cargo` alive until then.
    """

    def __init__(self, cargo: object = None) -> None:
        super().__init__()
        self.cargo = cargo

    def __call__(self) -> "Receipt":
        return self

    def _receive(self, payload: Any, error: BaseException | None, raised: object) -> None:
        self.cargo = None
        if error is None:
            self.set_result(payload)
        else:
            self.set_exception(error)


class Connection:
    def __init__(self, connect: Callable[["Session"], str]) -> None:
        """`connect` runs in the connection's thread, and gives the scheduler's address."""
        # Not at the top, or every task's process would load ZeroMQ.
        from copse import _client

        self.native = _client
        self.name = os.urandom(16).hex()
        self.session = _client.Session()
        self.notes = Notes()
        self.awaited: set[object] = set()  # futures that only their callbacks care for
        self._is_closing = False
        self._loss: tuple[int, bytes] | None = None
        self._asking = threading.Lock()
        self._callbacks: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        opened = Receipt()
        self._thread = threading.Thread(
            target=self._serve, args=(connect, opened), name="copse", daemon=True
        )
        self._callback_thread = threading.Thread(
            target=self._run_callbacks, name="copse-callbacks", daemon=True
        )
        self._thread.start()
        self._callback_thread.start()
        try:
            self.address: str = opened.result()
        except BaseException:
            self._is_closing = True
            raise

    def close(self) -> None:
        self._is_closing = True
        self.session.interrupt()
        # A callback, or the garbage collector, may close it from one of its own threads.
        for thread in (self._thread, self._callback_thread):
            if thread is threading.current_thread():
                return
            thread.join()

    def call(self, method: Callable[..., T], *arguments: object) -> T:
        """Calls one of the session's methods."""
        try:
            return method(*arguments)
        except self.native.Failure as failure:
            raise error_of(*(self._loss or failure.args)) from None

    def send(self, method: Callable[..., int | None], *arguments: object) -> int:
        """The same for one that makes a task, and may have to wait for room."""
        task = self.call(method, *arguments)
        deadline = time.monotonic() + WINDOW_WAIT_SECONDS
        while task is None:
            if time.monotonic() > deadline:
                raise TimedOutError(
                    "a million tasks, or 64 MiB of arguments, are unfinished, which is the limit, "
                    "and a minute has made no room"
                )
            time.sleep(WINDOW_POLL_SECONDS)
            task = self.call(method, *arguments)
        return task

    def ask(self, request: dict[str, Any], seconds: float = ANSWER_SECONDS) -> Any:
        receipt = Receipt()
        with self._asking:
            self.call(self.session.ask, json.dumps(request), receipt)
            try:
                return json.loads(receipt.result(seconds))
            except TimeoutError:
                raise TimedOutError("the scheduler does not answer") from None

    def defer(self, callback: Callable[[], object]) -> None:
        """A callback may wait for results, so it must not run in the thread that brings them."""
        self._callbacks.put(callback)

    def _run_callbacks(self) -> None:
        while (callback := self._callbacks.get()) is not None:
            try:
                callback()
            except BaseException:
                _log.exception("a future's callback has failed")
            del callback

    def _serve(self, connect: Callable[["Session"], str], opened: Receipt) -> None:
        try:
            opened.set_result(self.call(connect, self.session))
            while not self._is_closing:
                self._deliver(self.session.turn())
        except self.native.Failure as failure:
            self._loss = failure.args
        except BaseException as error:
            if opened.done():
                raise
            opened.set_exception(error)
        finally:
            self._deliver(self.session.close())
            self._callbacks.put(None)

    def _deliver(self, news: list["News"]) -> None:
        for token, task, status, payload in news:
            if status == self.native.NEWS_NOTE:
                self.notes.take(task, payload)
                continue
            if status == self.native.NEWS_ANSWER:
                status, task = task, 0
            receiver = token and token()
            if status != Status.OK:
                self._fail(receiver, task, status, bytes(payload or b""))
            elif receiver is not None:
                receiver._receive(payload, None, None)

    def _fail(self, receiver: Any, task: int, status: int, message: bytes) -> None:
        message = message.replace(f" ({self.native.PYTHON_PREFIX}".encode(), b" (")
        raised = self.notes.find_raised(task, message) if status == Status.FAILED else None
        if receiver is not None:
            error = raised.exception() if raised else error_of(status, message)
            receiver._receive(None, error, raised)
