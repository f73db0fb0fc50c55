"""Following a job, calling its callbacks, and collecting what it has made."""

import concurrent.futures
import dataclasses
import functools
import json
import math
import numbers
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from copse import _tables
from copse._errors import JobWarning, TimedOutError, UsageError, error_of, inert
from copse._feeder import Feeder
from copse._frames import URL_PREFIX
from copse._options import call_native
from copse._progress import JobProgress

if TYPE_CHECKING:
    import xgboost

    from copse._client import JobLink

T = TypeVar("T")

# Python sees Ctrl-C only between the calls of libcopse.
SLICE_MS = 100
READING_SECONDS = 0.1
# A restarted scheduler has forgotten what the callbacks have decided, so it is told this often.
RESTEER_SECONDS = 1
RATES_PER_REQUEST_MAX = 10_000


@dataclasses.dataclass
class Round:
    """What a callback gets after each round. The next one waits until all callbacks have returned.

    Setting `learning_rate` changes it from the next round on.
    """

    number: int
    metrics: dict[str, float]
    learning_rate: float | None = None
    _stops: bool = dataclasses.field(default=False, repr=False)

    def stop(self) -> None:
        """Ends the job well, with this round as its last."""
        self._stops = True


Callback = Callable[[Round], object]


@dataclasses.dataclass(repr=False)
class Result:
    """Of `train` or `tune`."""

    job: int
    metrics: dict[str, float]
    # A list for "round" and one for each metric, with NaN where a round has no score.
    history: dict[str, list[float]]
    trials: list[dict[str, Any]]  # the best first
    record: dict[str, Any]
    _model: bytes
    _has_names: bool = True

    @functools.cached_property
    def booster(self) -> "xgboost.Booster":
        import xgboost

        booster = xgboost.Booster(model_file=bytearray(self._model))
        if not self._has_names:  # It would refuse arrays, which have none.
            booster.feature_names = None
        return booster

    def __repr__(self) -> str:
        return f"<copse.Result of job {self.job}: {self.metrics}>"


@dataclasses.dataclass
class Wishes:
    """What only the client that has submitted a job knows."""

    callbacks: Sequence[Callback] = ()
    first_learning_rate: float | None = None
    model_file: str | None = None
    has_names: bool = True
    finish_frame: Callable[[Any], Any] = lambda table: table.to_pandas()


def in_background(function: Callable[..., T], *arguments: object) -> T:
    """So that Ctrl-C ends the wait, although libcopse cannot be interrupted."""
    outcome: concurrent.futures.Future[T] = concurrent.futures.Future()

    def run() -> None:
        try:
            outcome.set_result(call_native(function, *arguments))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="copse-job", daemon=True).start()
    return outcome.result()


def ask(link: "JobLink", request: dict[str, Any]) -> Any:
    return json.loads(call_native(link.ask, json.dumps(request)))


def numbers_of(metrics: dict[str, float | None]) -> dict[str, float]:
    return {key: math.nan if value is None else value for key, value in metrics.items()}


class Steering:
    """The callbacks' verdicts: a learning rate for each round that may be done."""

    def __init__(self, job: int, wishes: Wishes) -> None:
        self._job, self._callbacks = job, wishes.callbacks
        self._rates = [wishes.first_learning_rate]
        self._finishes = False
        self._known = 0  # to the scheduler
        self._told = -math.inf
        self.error: Exception | None = None

    def take_round(self, event: dict[str, Any]) -> None:
        if self._finishes:
            return
        seen = Round(event["round"], numbers_of(event["metrics"]), self._rates[-1])
        try:
            for callback in self._callbacks:
                callback(seen)
            rate = seen.learning_rate
            if rate is not None and not (isinstance(rate, numbers.Real) and 0 <= rate < math.inf):
                raise UsageError(f"a learning rate must be a number from 0, not {rate!r}")
        except Exception as error:
            # Killing the ranks would cost a dataset its matrices, and a pruned trial raises too.
            self.error, seen._stops = error, True
        self._finishes = seen._stops
        if not seen._stops:
            self._rates.append(None if rate is None else float(rate))
        self._told = -math.inf

    def tell_if_due(self, link: "JobLink") -> None:
        while time.monotonic() - self._told > RESTEER_SECONDS or self._known < len(self._rates):
            rates = self._rates[self._known : self._known + RATES_PER_REQUEST_MAX]
            is_all = self._known + len(rates) == len(self._rates)
            verdicts = {"learning_rates": rates, "finishes": self._finishes and is_all}
            request = {"ask": "steer", "job": self._job, "first_round": self._known, **verdicts}
            self._known = ask(link, request)["rounds"]
            self._told = time.monotonic()


class Job:
    """A job on the cluster. It goes on when this object, or the client, is gone."""

    def __init__(
        self,
        number: int,
        connect: Callable[[], "JobLink"],
        feeder: Feeder,
        progress: JobProgress | None,
        wishes: Wishes,
        link: "JobLink | None" = None,
    ) -> None:
        self.id = number
        self._connect, self._feeder, self._progress, self._wishes = (
            connect,
            feeder,
            progress,
            wishes,
        )
        self._link = link
        self._lock = threading.Lock()
        self._steering = Steering(number, wishes) if wishes.callbacks else None
        self._rounds: dict[int, list[dict[str, Any]]] = {}  # by trial
        self._last: dict[str, Any] | None = None
        self._error: BaseException | None = None
        self._value: list[Any] = []

    def __repr__(self) -> str:
        return f"<copse.Job {self.id}>"

    def status(self) -> dict[str, Any]:
        """Its line of `copse jobs --json`, with its "state"."""
        status: dict[str, Any] = self._order({"ask": "view", "path": f"jobs/{self.id}"})
        return status

    def cancel(self) -> None:
        self._order({"ask": "cancel", "job": self.id})

    def pause(self) -> None:
        self._order({"ask": "pause", "job": self.id})

    def resume(self) -> None:
        self._order({"ask": "resume", "job": self.id})

    def result(self, timeout: float | None = None) -> Any:
        """Waits for its end, and gives what the method that submitted it would have."""
        # Even the events of a job that has ended take a moment to read.
        seconds = math.inf if timeout is None else max(timeout, READING_SECONDS)
        deadline = time.monotonic() + seconds
        # Another thread may be waiting for it too, and without a timeout.
        if not self._lock.acquire(timeout=min(seconds, threading.TIMEOUT_MAX)):
            raise TimedOutError(f"timed out: job {self.id} has not ended")
        try:
            if self._last is None:
                self._follow(deadline)
            if self._error is not None:
                raise self._error
            if not self._value:
                link, self._link = self._link or in_background(self._connect), None
                self._value.append(self._collect(link))
            return self._value[0]
        finally:
            self._lock.release()

    def _order(self, request: dict[str, Any]) -> Any:
        return in_background(lambda: ask(self._connect(), request))

    def _follow(self, deadline: float) -> None:
        link = self._link = self._link or in_background(self._connect)
        try:
            while self._last is None:
                if self._steering is not None:
                    self._steering.tell_if_due(link)
                if (text := call_native(link.next_event, self.id, SLICE_MS)) is not None:
                    self._take(json.loads(text))
                if self._last is None and time.monotonic() > deadline:
                    raise TimedOutError(f"timed out: job {self.id} has not ended")
        finally:
            if self._progress is not None:
                self._progress.erase()

    def _take(self, event: dict[str, Any]) -> None:
        name = event["event"]
        if self._progress is not None:
            self._progress.take(event)
        if name == "round":
            self._rounds.setdefault(event.get("trial", 0), []).append(event)
            if self._steering is not None:
                self._steering.take_round(event)
        elif name == "warning":
            warnings.warn(inert(event["message"]), JobWarning, stacklevel=2)
        elif name in ("done", "failed"):
            self._last = event
            self._error = self._feeder.end_job(self.id, name == "done")
            if self._steering is not None and self._steering.error is not None:
                self._error = self._steering.error
            if name == "failed" and self._error is None:
                self._error = error_of(event["status"], event["message"])
            if self._error is not None:
                self._link = None

    def _collect(self, link: "JobLink") -> Any:
        done = {key: value for key, value in (self._last or {}).items() if key != "event"}
        if done.get("out", "").startswith(URL_PREFIX):
            return self._collect_frame(link, done["out"].removeprefix(URL_PREFIX))
        if "rounds" not in done:
            return done
        model = in_background(link.fetch_model, self.id, self._wishes.model_file)
        record = in_background(ask, link, {"ask": "view", "path": f"jobs/{self.id}/record"})
        history = self._make_history(done.get("best", {}).get("trial", 0))
        metrics, trials = numbers_of(done.get("metrics", {})), done.get("trials", [])
        return Result(self.id, metrics, history, trials, record, model, self._wishes.has_names)

    def _collect_frame(self, link: "JobLink", name: str) -> Any:
        pa = _tables.import_arrow()
        import pyarrow.parquet

        table = pyarrow.parquet.read_table(pa.py_buffer(in_background(link.collect, name)))
        self._feeder.withdraw([name])
        return self._wishes.finish_frame(table)

    def _make_history(self, trial: int) -> dict[str, list[float]]:
        scores = {
            event["round"]: numbers_of(event["metrics"]) for event in self._rounds.get(trial, [])
        }
        keys = dict.fromkeys(key for metrics in scores.values() for key in metrics)
        curves = {key: [metrics.get(key, math.nan) for metrics in scores.values()] for key in keys}
        return {"round": list(scores), **curves}
