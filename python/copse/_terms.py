"""The options of tasks, as users give them and as libcopse takes them."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from copse._errors import UsageError

if TYPE_CHECKING:
    from copse._client import Terms

NAMES = frozenset(
    ["priority", "retries", "timeout", "threads", "gpus", "memory", "resources", "worker"]
)
DEFAULT: "Terms" = (0, 0, 0, 0, 0, 0, None, None)

_INT32_MAX = 2**31 - 1


def whole_number(name: str, value: Any, least: int = 0, most: int = _INT32_MAX) -> int:
    if not hasattr(value, "__index__") or not least <= value <= most:
        raise UsageError(f"{name} must be a whole number from {least} to {most}, not {value!r}")
    return int(value)


def size_bytes(name: str, value: int | str) -> int:
    from copse._client import parse_size

    if not isinstance(value, str):
        return whole_number(name, value, most=2**56 - 1)
    if (size := parse_size(value)) is None:
        raise UsageError(f'{name} must be a number of bytes or a size such as "8G", not {value!r}')
    return size


def milliseconds(name: str, seconds: float) -> int:
    if not isinstance(seconds, int | float) or not 0 < seconds <= _INT32_MAX / 1000:
        raise UsageError(f"{name} must be a positive number of seconds, not {seconds!r}")
    return math.ceil(1000 * seconds)


def terms_of(
    priority: int = 0,
    retries: int = 0,
    timeout: float | None = None,
    threads: int = 1,
    gpus: int = 0,
    memory: int | str = 0,
    resources: Mapping[str, int] | None = None,
    worker: str | None = None,
) -> "Terms":
    return (
        whole_number("priority", priority, least=-_INT32_MAX),
        whole_number("retries", retries, most=255),
        0 if timeout is None else milliseconds("timeout", timeout),
        whole_number("threads", threads, least=1),
        whole_number("gpus", gpus),
        size_bytes("memory", memory),
        ",".join(f"{name}={amount}" for name, amount in (resources or {}).items()) or None,
        worker,
    )


def take_terms(keywords: dict[str, Any]) -> "Terms":
    """Removes the options from `keywords`, and leaves those of the function."""
    if NAMES.isdisjoint(keywords):
        return DEFAULT
    return terms_of(**{name: keywords.pop(name) for name in NAMES.intersection(keywords)})
