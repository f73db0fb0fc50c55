"""What tasks print, on its way to their client."""

import io
import os
import sys
from collections.abc import Callable
from typing import Literal, TextIO

from copse import _wire

CHARACTERS_PER_TASK_MAX = 1_000_000
CHARACTERS_PER_NOTE_MAX = 16_000


class Stream(io.TextIOBase):
    """Stands in for sys.stdout or sys.stderr, and passes on whole lines."""

    encoding = "utf-8"

    def __init__(self, output: "TaskOutput", kind: Literal["stdout", "stderr"]) -> None:
        self.output, self.kind = output, kind
        self.log: TextIO = getattr(sys, kind)
        self.buffer = self.log.buffer
        self.pending = ""

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self.log.fileno()

    def write(self, text: str) -> int:
        self.pending += text
        if "\n" in text or len(self.pending) > CHARACTERS_PER_NOTE_MAX:
            self.flush()
        return len(text)

    def flush(self) -> None:
        text, self.pending = self.pending, ""
        for start in range(0, len(text), CHARACTERS_PER_NOTE_MAX):
            piece = text[start : start + CHARACTERS_PER_NOTE_MAX]
            if not self.output.send({"kind": self.kind, "text": piece}):
                print(piece, end="", file=self.log, flush=True)


class TaskOutput:
    """What cannot go to the client goes to the worker's log."""

    def __init__(self, send_note: Callable[[_wire.Note], bool]) -> None:
        self.send_note = send_note
        self.process = os.getpid()
        self.characters = 0
        self.streams = Stream(self, "stdout"), Stream(self, "stderr")
        sys.stdout, sys.stderr = self.streams

    def send(self, note: _wire.OutputNote) -> bool:
        # A forked child has the channel too, and must keep off it.
        if os.getpid() != self.process or self.characters > CHARACTERS_PER_TASK_MAX:
            return False
        self.characters += len(note["text"])
        is_sent = self.send_note(note)
        if is_sent and self.characters > CHARACTERS_PER_TASK_MAX:
            notice = "\n[The rest of this task's output is in its worker's log.]\n"
            self.send_note({"kind": "stderr", "text": notice})
        return is_sent

    def end_task(self) -> None:
        for stream in self.streams:
            if stream.pending:
                stream.flush()
        self.characters = 0
