"""The thread that gives jobs the partitions of a client's frames, whenever they ask for them."""

import concurrent.futures
import contextlib
import functools
import queue
import threading
from collections.abc import Callable, Iterable
from typing import Any, NotRequired, TypedDict

from copse import _dask_graphs, _wire
from copse._errors import Error, TimedOutError, UnavailableError, summarise
from copse._frames import DaskFrame, Frame
from copse._futures import Future
from copse._tasks import Tasks

# How often it looks whether the jobs that nobody follows have ended.
SWEEP_SECONDS = 2
SUPPLIES_PER_REQUEST_MAX = 256
ENDED_STATES = ("done", "failed", "cancelled", "forgotten")


class Supply(TypedDict):
    ticket: int
    task: NotRequired[int]
    failure: NotRequired[str]


class Feeder:
    def __init__(self, tasks: Tasks) -> None:
        self._tasks, self._connection = tasks, tasks.connection
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        # Wants, or the ticket of a partition that has been made. None ends the thread.
        self._inbox: queue.SimpleQueue[list[_wire.Want] | int | None] = queue.SimpleQueue()
        self._frames: dict[str, Frame] = {}
        self._making: dict[int, tuple[Frame, Future[Any]]] = {}
        self._by_job: dict[int, tuple[list[Frame], str | None]] = {}
        self._by_dataset: dict[str, list[Frame]] = {}
        self._connection.notes.on_wanted = self._inbox.put

    def offer(self, frame: Frame) -> None:
        request = {"frame": frame.name, "partitions": frame.count, "is_sent": frame.is_sent}
        self._connection.ask({"ask": "offer", **request})
        with self._lock:
            self._frames[frame.name] = frame
            if self._thread is None:
                self._thread = threading.Thread(
                    target=self._serve, name="copse-frames", daemon=True
                )
                self._thread.start()

    def withdraw(self, names: Iterable[str]) -> None:
        for name in names:
            with self._lock:
                frame = self._frames.pop(name, None)
                tickets = [ticket for ticket, (of, _) in self._making.items() if of is frame]
                futures = [self._making.pop(ticket)[1] for ticket in tickets]
            for future in reversed(futures):
                future.cancel()
            with contextlib.suppress(Error):  # The frame has then gone with the connection.
                self._connection.ask({"ask": "withdraw", "frame": name})

    def keep_for(self, job: int, frames: list[Frame], dataset: str | None) -> None:
        """Until the job ends or, if it loads a dataset, until that is unloaded."""
        if frames:
            self._by_job[job] = frames, dataset

    def end_job(self, job: int, is_done: bool) -> BaseException | None:
        """Gives the exception with which one of its partitions has failed, if any has."""
        frames, dataset = self._by_job.pop(job, ([], None))
        if dataset is None or not is_done:
            self.withdraw(frame.name for frame in frames)
        else:
            self.end_dataset(dataset)
            self._by_dataset[dataset] = frames
            for frame in frames:
                frame.let_go()
        return next((frame.error for frame in frames if frame.error is not None), None)

    def end_dataset(self, name: str) -> None:
        self.withdraw(frame.name for frame in self._by_dataset.pop(name, []))

    def close(self) -> None:
        self._inbox.put(None)
        with self._lock:
            for table in (self._frames, self._making, self._by_job, self._by_dataset):
                table.clear()

    def _serve(self) -> None:
        # Once the connection is lost, the scheduler tells the jobs.
        with contextlib.suppress(Error, concurrent.futures.CancelledError):
            while self._turn():
                pass

    def _turn(self) -> bool:
        try:
            news = [self._inbox.get(timeout=SWEEP_SECONDS)]
        except queue.Empty:
            self._sweep()
            return True
        while not self._inbox.empty():
            news.append(self._inbox.get())
        if None in news:
            return False
        self._supply([ticket for ticket in news if isinstance(ticket, int)])
        self._start([want for wants in news if isinstance(wants, list) for want in wants])
        return True

    def _sweep(self) -> None:
        for job, (frames, _) in list(self._by_job.items()):
            state = self._state_of(job)
            # One who follows the job is about to raise a partition's exception.
            if state in ENDED_STATES and not any(f.error for f in frames):
                self.end_job(job, state == "done")

    def _state_of(self, job: int) -> str:
        try:
            return str(self._connection.ask({"ask": "view", "path": f"jobs/{job}"})["state"])
        except (UnavailableError, TimedOutError):
            raise
        except Error:
            return "forgotten"  # It has ended, and the scheduler's --keep has run out.

    def _start(self, wants: list[_wire.Want]) -> None:
        by_frame: dict[Frame, list[_wire.Want]] = {}
        for want in wants:
            if (frame := self._frames.get(want["frame"])) is not None:
                by_frame.setdefault(frame, []).append(want)
        of_dask = {frame: own for frame, own in by_frame.items() if isinstance(frame, DaskFrame)}
        if of_dask:
            self._make(of_dask, functools.partial(self._compute, of_dask))
        for frame, own in by_frame.items():
            if frame not in of_dask:
                indices = [want["index"] for want in own]
                self._make({frame: own}, functools.partial(frame.make, self._tasks, indices))

    def _compute(self, by_frame: dict[DaskFrame, list[_wire.Want]]) -> list[Future[Any]]:
        nodes: dict[Any, Any] = {}
        keys = [key for frame, wants in by_frame.items() for key in frame.add_nodes(nodes, wants)]
        futures = _dask_graphs.Submission(self._tasks, {}, progress=None).submit(nodes, keys)
        return [futures[key] for key in keys]

    def _make(
        self, by_frame: dict[Any, list[_wire.Want]], make: Callable[[], Iterable[Future[Any]]]
    ) -> None:
        left = [(frame, want["ticket"]) for frame, wants in by_frame.items() for want in wants]
        left.reverse()
        try:
            for future in make():
                frame, ticket = left.pop()
                with self._lock:
                    if frame.name not in self._frames:
                        continue
                    self._making[ticket] = frame, future
                if frame.is_sent:
                    self._supply([ticket])
                else:
                    self._post_when_done(future, ticket)
        except Exception as error:
            self._send([self._refuse(frame, ticket, error) for frame, ticket in left])

    def _post_when_done(self, future: Future[Any], ticket: int) -> None:
        # Not by the thread of callbacks, which a user's own may hold up, or may even train in.
        concurrent.futures.Future.add_done_callback(future, lambda _: self._inbox.put(ticket))

    def _refuse(self, frame: Frame, ticket: int, error: BaseException) -> Supply:
        frame.error = frame.error or error
        cause = (
            str(error) if isinstance(error, Error) else f"{frame.layout.name}: {summarise(error)}"
        )
        return {
            "ticket": ticket,
            "failure": cause.replace("\0", "").encode(errors="replace").decode(),
        }

    def _supply(self, tickets: list[int]) -> None:
        with self._lock:
            made = {
                ticket: self._making.pop(ticket) for ticket in tickets if ticket in self._making
            }
        supplies: list[Supply] = []
        for ticket, (frame, future) in made.items():
            cancelled = Error(f"a task that {frame.layout.name} needs was cancelled")
            if error := cancelled if future.cancelled() else future.exception():
                supplies.append(self._refuse(frame, ticket, error))
            else:
                supplies.append({"ticket": ticket, "task": future._task})
        self._send(supplies)

    def _send(self, supplies: list[Supply]) -> None:
        for start in range(0, len(supplies), SUPPLIES_PER_REQUEST_MAX):
            some = supplies[start : start + SUPPLIES_PER_REQUEST_MAX]
            self._connection.ask({"ask": "supply", "partitions": some})
