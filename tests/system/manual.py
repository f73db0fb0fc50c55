"""The blocks of code in the manual, and running them as a reader would."""

import contextlib
import os
import pty
import select
import subprocess
import termios
import time
from collections.abc import Sequence

from cluster import ROOT


def blocks_of(page: str, language: str) -> list[str]:
    blocks = (ROOT / page).read_text().split(f"```{language}\n")[1:]
    return [block.partition("```")[0] for block in blocks]


def in_terminal(command: Sequence[object], typed: str = "", repeated: str = "") -> str:
    """Types `typed` once the program has written something, and `repeated` whenever it is quiet.
    Insists on success, and returns what the terminal showed."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, 200))
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    words, env = ["setsid", "--ctty", "--wait", *map(str, command)], os.environ | {"TERM": "xterm"}
    shown, deadline = b"", time.monotonic() + 400
    with subprocess.Popen(words, env=env, **streams) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):
            while time.monotonic() < deadline:
                if select.select([ours], [], [], 0.3)[0]:
                    shown += os.read(ours, 1 << 16)
                elif process.poll() is not None:
                    break
                elif shown:
                    os.write(ours, (typed or repeated).encode())
                    typed = ""
        # Closing the terminal hangs up on whatever is still running in it.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(5)
        os.close(ours)
        process.kill()
    text = shown.decode(errors="replace")
    assert process.returncode == 0, text[-5000:]
    return text
