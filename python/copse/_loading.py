"""The functions that a task's pickle names, and that a worker thus calls as it loads the task."""

import contextlib
import pickle
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from copse import _wire
from copse._errors import UsageError

DEFINITIONS_KEPT = 256

DISK_SHUFFLE_REFUSAL = (
    "Dask's \"disk\" shuffle keeps rows in one machine's temporary folder, and would lose them on "
    'a cluster. Ask for "tasks" instead, and group a bag after the client has been opened'
)

_inputs: tuple[Any, ...] = ()
_definitions: OrderedDict[bytes, Any] = OrderedDict()


def load_call(argument: bytes, inputs: tuple[Any, ...]) -> Any:
    global _inputs
    _inputs = inputs
    try:
        return _wire.unpack(argument or inputs[-1])
    finally:
        _inputs = ()


def input_at(index: int) -> Any:
    return _wire.unpack(_inputs[index])


def definition(digest: bytes, source: bytes | int) -> Any:
    """A function or class that was pickled by itself, and is here or in the input of that index."""
    if digest not in _definitions:
        _definitions[digest] = pickle.loads(_inputs[source] if isinstance(source, int) else source)
        if len(_definitions) > DEFINITIONS_KEPT:
            _definitions.popitem(last=False)
    _definitions.move_to_end(digest)
    return _definitions[digest]


def forget_definitions() -> None:
    """They may refer to modules that have been replaced."""
    _definitions.clear()


def call_common(common: tuple[Callable[..., Any], dict[str, Any]], *arguments: Any) -> Any:
    function, keywords = common
    return function(*arguments, **keywords)


def run_nodes(values: dict[Any, Any], first: Any, *rest: Any) -> Any:
    """Runs a chain of Dask's nodes, each of which needs only the one before."""
    result = first(values)
    values.clear()
    for node in rest:
        result = node(dict.fromkeys(node.dependencies, result))
    # The client goes by the names of keys. This holds whatever Dask may call them.
    if type(result).__module__.startswith("partd."):
        raise UsageError(DISK_SHUFFLE_REFUSAL)
    return result


class Pieces:
    """A dict whose values are unpickled only when they are asked for.

    A shuffle has a task for each value. All of them would otherwise unpickle every one.
    """

    def __init__(self, whole: dict[Any, Any]) -> None:
        self._packed = {
            key: pickle.PickleBuffer(bytearray().join(_wire.pack(value, pickle.dumps)))
            for key, value in whole.items()
        }

    def __getitem__(self, key: Any) -> Any:
        return _wire.unpack(self._packed[key])


def run_and_split(*chain: Any) -> Any:
    result = run_nodes(*chain)
    kind = type(result)
    if getattr(kind, "__getitem__", None) is dict.__getitem__ and not hasattr(kind, "__missing__"):
        with contextlib.suppress(Exception):  # What only cloudpickle can take stays whole.
            return Pieces(result)
    return result
