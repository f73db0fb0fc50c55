"""A line that shows how far a computation has come, on a terminal or in a notebook."""

import concurrent.futures
import shutil
import sys
import time
from collections.abc import Collection
from typing import Any

from copse._errors import inert

REDRAW_SECONDS = 0.25
DELAY_SECONDS = 0.5
BAR_COLUMNS = 20


def is_in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def has_viewer() -> bool:
    return is_in_notebook() or (sys.stderr is not None and sys.stderr.isatty())


def bar(done: float, total: float) -> str:
    return f"[{'#' * int(BAR_COLUMNS * min(done / total, 1)):{BAR_COLUMNS}}]"


class Line:
    """A terminal's is erased at the end, and a notebook's stays."""

    def __init__(self) -> None:
        self._is_drawn = False
        self._display: Any = None

    def draw(self, text: str) -> None:
        self._is_drawn = True
        if not is_in_notebook():
            # A line that wrapped could not be erased.
            width = shutil.get_terminal_size().columns - 1
            print(f"\r{text[:width]}\033[K", end="", file=sys.stderr, flush=True)
        elif self._display is None:
            from IPython.display import display

            self._display = display({"text/plain": text}, raw=True, display_id=True)
        else:
            self._display.update({"text/plain": text}, raw=True)

    def erase(self) -> None:
        if self._is_drawn and self._display is None:
            print("\r\033[K", end="", file=sys.stderr, flush=True)
        self._is_drawn = False


class Progress(Line):
    """Of a Dask graph. It is also the token of each task that has no future."""

    def __init__(self) -> None:
        super().__init__()
        self.total = 0
        self._ended = 0
        self._began = time.monotonic()

    def __call__(self) -> None:
        self._ended += 1

    def follow(self, outputs: Collection[concurrent.futures.Future[Any]]) -> None:
        """Until all have ended or one has failed. Quick computations show nothing."""
        waiting, failed = set(outputs), False
        try:
            while waiting and not failed:
                done, waiting = concurrent.futures.wait(waiting, REDRAW_SECONDS, "FIRST_EXCEPTION")
                failed = any(future.cancelled() or future.exception() for future in done)
                ended, total = self._ended + len(outputs) - len(waiting), self.total + len(outputs)
                if (seconds := time.monotonic() - self._began) > DELAY_SECONDS:
                    self.draw(f"{bar(ended, total)} {ended:,}/{total:,} tasks, {seconds:.1f} s")
        finally:
            self.erase()


class JobProgress(Line):
    """Of a job, whose messages it also prints."""

    def __init__(self) -> None:
        super().__init__()
        self._stage = self._scores = ""
        self._drawn = 0.0

    def take(self, event: dict[str, Any]) -> None:
        name = event["event"]
        if name in ("message", "warning"):
            self.erase()
        if name == "message":
            print(inert(event["message"]), file=sys.stdout if is_in_notebook() else sys.stderr)
        elif name == "round":
            scores = {key: value for key, value in event["metrics"].items() if value is not None}
            self._scores = ", ".join(f"{key} {value:.6g}" for key, value in scores.items())
        elif name in ("phase", "done"):
            self._stage = event.get("phase", name)
        elif name == "progress" and event["total"] > 0:
            done, total = event["done"], event["total"]
            self._stage = f"{event['phase']} {bar(done, total)} {done:,}/{total:,} {event['unit']}"
        if name in ("progress", "done") or time.monotonic() - self._drawn > REDRAW_SECONDS:
            self._drawn = time.monotonic()
            self.draw(" ".join(inert(f"{self._stage}  {self._scores}").splitlines()))
