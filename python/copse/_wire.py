"""What passes between a client and the processes on its workers.

A task's plug-in is a `Setup`. Its argument is a value that holds the function, its arguments and
its keywords, or is empty if that value is its last input. Its result is a value too.

A value is a pickle. If it has large buffers, such as those of arrays, they follow the pickle
instead of being copied into it, and a table of their sizes comes first.
"""

import dataclasses
import pickle
import struct
import sys
from typing import Any, Literal, NotRequired, TypedDict

from copse._release import RELEASE

PROTOCOL = 5
COMPARED_PACKAGES = ("numpy", "pandas", "dask")

_TABLE_MARK = b"B"  # No pickle starts with it.
_TABLE_HEAD = struct.Struct("<c3xI")
_ALIGNMENT = 64
_BUFFER_BYTES_MIN = 4096

Part = bytes | memoryview


@dataclasses.dataclass
class Setup:
    """The client's side of things. It holds only plain data, so that any Python can read it."""

    python: tuple[int, int] = sys.version_info[:2]
    release: str = RELEASE
    versions: dict[str, str] = dataclasses.field(default_factory=dict)
    path: list[str] = dataclasses.field(default_factory=list)  # only for a private cluster
    files: dict[str, bytes] = dataclasses.field(default_factory=dict)  # of uploaded modules


class OutputNote(TypedDict):
    kind: Literal["stdout", "stderr"]
    text: str


class ExceptionNote(TypedDict):
    """Sent just before the task fails."""

    kind: Literal["exception"]
    pickle: str  # in Base64; empty if the exception cannot travel
    traceback: str


class VersionsNote(TypedDict):
    kind: Literal["versions"]
    worker: str
    versions: dict[str, str]  # those that are not the client's


class Want(TypedDict):
    ticket: int
    frame: str
    index: int


class WantedNote(TypedDict):
    """From the scheduler itself: the partitions of frames that jobs wait for."""

    kind: Literal["wanted"]
    partitions: list[Want]


Note = OutputNote | ExceptionNote | VersionsNote | WantedNote


class Verbatim(list[Part]):
    """A task's result that is these bytes, and no value."""


class PartitionNotes(TypedDict):
    """A frame's partition is an Arrow IPC stream, whose metadata has these under "copse"."""

    name: str  # for errors
    first_row: int
    has_invented_names: bool
    sparse_width: int  # if not 0, the last two fields are lists of feature numbers and values


class Code(TypedDict):
    """A job's objective or metric, as a pickle. Journals keep it, so it holds only plain data."""

    format: Literal[1]
    python: tuple[int, int]
    path: list[str]
    files: dict[str, bytes]
    function: bytes  # by cloudpickle
    takes_matrix: bool  # as XGBoost's own do, in place of labels and weights


class Scores(TypedDict):
    """What executor/score/service.h answers first. A failure has only `status` and `failure`."""

    columns: list[str]
    classes: NotRequired[list[str] | list[int]]  # if the first column names them
    warnings: list[str]
    unseen: dict[str, int]
    status: NotRequired[int]
    failure: NotRequired[str]


def installed_versions() -> dict[str, str]:
    import importlib.metadata

    versions: dict[str, str] = {}
    for name in COMPARED_PACKAGES:
        for package in importlib.metadata.distributions(name=name):
            versions.setdefault(name, package.version)
    return versions


class LargeBuffers(list[memoryview]):
    """Collects what a pickler should leave out of its pickle."""

    def keeps_inside(self, buffer: pickle.PickleBuffer) -> bool:
        view = buffer.raw()
        if view.nbytes >= _BUFFER_BYTES_MIN:
            self.append(view)
        return view.nbytes < _BUFFER_BYTES_MIN


def frame(pickled: bytes, buffers: LargeBuffers) -> list[Part]:
    """The parts that make up a value when they are joined."""
    if not buffers:
        return [pickled]
    pieces: list[Part] = [pickled, *buffers]
    sizes = struct.pack(f"<{len(pieces)}Q", *map(len, pieces))
    parts: list[Part] = [_TABLE_HEAD.pack(_TABLE_MARK, len(pieces)) + sizes]
    offset = len(parts[0])
    for piece in pieces:
        padding = -offset % _ALIGNMENT
        parts += [bytes(padding), piece]
        offset += padding + len(piece)
    return parts


def pack(value: Any, dumps: Any) -> list[Part]:
    """`dumps` is pickle's or cloudpickle's."""
    buffers = LargeBuffers()
    return frame(dumps(value, PROTOCOL, buffer_callback=buffers.keeps_inside), buffers)


def unpack(data: Any) -> Any:
    """Arrays in the value are views of `data`."""
    view = memoryview(data)
    if view[:1] != _TABLE_MARK:
        return pickle.loads(view)
    if view.readonly:
        view = memoryview(bytearray(view))
    _, count = _TABLE_HEAD.unpack_from(view)
    offset, pieces = _TABLE_HEAD.size + 8 * count, []
    for size in struct.unpack_from(f"<{count}Q", view, _TABLE_HEAD.size):
        offset += -offset % _ALIGNMENT
        pieces.append(view[offset : offset + size])
        offset += size
    return pickle.loads(pieces[0], buffers=pieces[1:])
