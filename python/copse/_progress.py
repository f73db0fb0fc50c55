"""A line that shows how far a computation has come, on a terminal or in a notebook."""

import concurrent.futures
import sys
import time
from collections.abc import Collection
from typing import Any

REDRAW_SECONDS = 0.25
DELAY_SECONDS = 0.5
BAR_COLUMNS = 20


def is_in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def has_viewer() -> bool:
    return is_in_notebook() or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    """It is also the token of each task that has no future."""

    def __init__(self) -> None:
        self.total = 0
        self._ended = 0
        self._began = time.monotonic()
        self._is_drawn = False
        self._display: Any = None

    def __call__(self) -> None:
        self._ended += 1

    def follow(self, outputs: Collection[concurrent.futures.Future[Any]]) -> None:
        """Until all have ended or one has failed. Quick computations show nothing."""
        waiting, failed = set(outputs), False
        try:
            while waiting and not failed:
                done, waiting = concurrent.futures.wait(waiting, REDRAW_SECONDS, "FIRST_EXCEPTION")
                failed = any(future.cancelled() or future.exception() for future in done)
                if time.monotonic() - self._began > DELAY_SECONDS:
                    self._draw(self._ended + len(outputs) - len(waiting), self.total + len(outputs))
        finally:
            if self._is_drawn and self._display is None:
                print("\r\033[K", end="", file=sys.stderr, flush=True)

    def _draw(self, ended: int, total: int) -> None:
        bar = "#" * (BAR_COLUMNS * ended // total)
        seconds = time.monotonic() - self._began
        line = f"[{bar:{BAR_COLUMNS}}] {ended:,}/{total:,} tasks, {seconds:.1f} s"
        self._is_drawn = True
        if not is_in_notebook():
            print(f"\r{line}\033[K", end="", file=sys.stderr, flush=True)
        elif self._display is None:
            from IPython.display import display

            self._display = display({"text/plain": line}, raw=True, display_id=True)
        else:
            self._display.update({"text/plain": line}, raw=True)
