"""joblib's backend "copse"."""

import sys
import threading
from collections.abc import Callable
from typing import Any

import joblib
from joblib._parallel_backends import AutoBatchingMixin

from copse import _defaults, _terms
from copse._futures import Future
from copse._tasks import name_of

# A search passes the same large arrays to every call, so those are sent only once.
SHARED_BYTES_MIN = 100_000
SHARED_VALUES_MAX = 16


def run_batch(calls: Any) -> list[Any]:
    with joblib.parallel_config(backend="sequential"):
        return [function(*arguments, **keywords) for function, arguments, keywords in calls]


class Backend(AutoBatchingMixin, joblib.ParallelBackendBase):  # type: ignore[misc]
    supports_retrieve_callback = True
    default_n_jobs = -1

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._lock = threading.Lock()
        self._shared: dict[int, tuple[Any, Future[Any]]] = {}
        self._unfinished: set[Future[Any]] = set()

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        if n_jobs == 0:
            raise ValueError("n_jobs == 0 in Parallel has no meaning")
        if n_jobs is not None and n_jobs > 0:
            return n_jobs
        workers = _defaults.current_client().status()["workers"]
        threads: int = sum(worker["threads"] for worker in workers)
        # With 1, joblib would run the calls here.
        return max(threads + 1 + (n_jobs or -1), 2)

    def submit(self, func: Any, callback: Callable[[Any], object]) -> Future[Any]:
        tasks = _defaults.current_client()._tasks
        calls = [
            (
                function,
                [*map(self._share, arguments)],
                {k: self._share(v) for k, v in named.items()},
            )
            for function, arguments, named in func.items
        ]
        call = run_batch, (calls,), dict[str, Any]()
        future = tasks.submit(tasks.pickler(), name_of(calls[0][0]), call, _terms.DEFAULT)
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        future.add_done_callback(callback)
        return future

    def _share(self, value: Any) -> Any:
        is_array = hasattr(value, "__array__") and not isinstance(value, type)
        if (
            not is_array
            or (getattr(value, "nbytes", None) or sys.getsizeof(value)) < SHARED_BYTES_MIN
        ):
            return value
        with self._lock:
            if id(value) not in self._shared:
                self._shared[id(value)] = value, _defaults.current_client().scatter(value)
                if len(self._shared) > SHARED_VALUES_MAX:
                    del self._shared[next(iter(self._shared))]
            # The value goes to the end, so that the one unused for longest is dropped first.
            self._shared[id(value)] = entry = self._shared.pop(id(value))
            return entry[1]

    def retrieve_result_callback(self, out: Future[Any]) -> Any:
        return out.result()

    def stop_call(self) -> None:
        self._shared.clear()

    def terminate(self) -> None:
        self.reset_batch_stats()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        for future in list(self._unfinished):
            future.cancel()


def register() -> None:
    joblib.register_parallel_backend("copse", Backend)
