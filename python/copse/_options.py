"""Keywords as the options of jobs, by the table that also gives `copse` its flags."""

import dataclasses
import datetime
import difflib
import functools
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar

from copse._errors import UsageError, error_of
from copse._tables import is_instance
from copse._tasks import name_of

if TYPE_CHECKING:
    from copse._client import Setting

T = TypeVar("T")

# Every other keyword is its flag, with _ for -.
KEYWORDS = {"param": "params"}


class Option(TypedDict):
    name: str
    type: Literal["switch", "number", "duration", "text", "path", "upload", "code", "download"]
    help: str
    repeats: bool
    splits: bool  # at commas


@dataclasses.dataclass(frozen=True)
class Upload:
    """The bytes of a model or a function, and what records call them."""

    label: str
    contents: bytes


def call_native(function: Callable[..., T], *arguments: object) -> T:
    from copse._client import Failure

    try:
        return function(*arguments)
    except Failure as failure:
        raise error_of(*failure.args) from None


@functools.cache
def options_of(kind: str) -> dict[str, Option]:
    """By keyword."""
    from copse._client import list_options

    options: list[Option] = json.loads(list_options(kind))
    return {KEYWORDS.get(o["name"], o["name"].replace("-", "_")): o for o in options}


def function_upload(function: Callable[..., Any], contents: bytes) -> Upload:
    name = re.sub(r"\W", "", name_of(function), flags=re.ASCII)[:60]
    return Upload(f"python:{name or 'function'}", contents)


def model_bytes(model: Any) -> bytes | None:
    """None unless it is a model in memory."""
    if is_instance(model, "xgboost", "XGBModel"):
        model = model.get_booster()
    if is_instance(model, "xgboost", "Booster"):
        return bytes(model.save_raw("ubj"))
    model = getattr(model, "_model", model)  # of a Result or a Model
    return bytes(model) if isinstance(model, bytes | bytearray) else None


def as_plain(value: Any) -> Any:
    """NumPy's numbers and arrays, and pandas' indexes, as Python's own."""
    return value.tolist() if hasattr(value, "tolist") else value


def spell_parameter(key: str, value: Any) -> str:
    value = as_plain(value)
    if isinstance(value, bool):
        return str(int(value))
    if not isinstance(value, list | tuple | dict):
        return str(value)
    if key == "eval_metric":
        return ",".join(value)
    listed = json.dumps(value, default=as_plain, separators=(",", ":"), ensure_ascii=False)
    is_by_position = key == "monotone_constraints" and not isinstance(value, dict)
    return f"({listed[1:-1]})" if is_by_position else listed


def spell_pairs(name: str, pairs: Mapping[str, Any]) -> Iterator[str]:
    for key, value in pairs.items():
        if name == "search" and isinstance(as_plain(value), list | tuple | range):
            yield f"{key}={','.join(spell_parameter(key, item) for item in value)}"
        elif value is not None:
            yield f"{key}={spell_parameter(key, value) if name == 'param' else value}"


def spell(option: Option, keyword: str, value: Any) -> str:
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if option["type"] == "switch":
        if value not in (True, False):
            raise UsageError(f"{keyword} must be True or False, not {value!r:.200}")
        return "true" if value else "false"
    if option["type"] == "duration" and isinstance(value, int | float):
        return f"{round(1000 * value)}ms"
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not isinstance(value, str | int | float):
        raise UsageError(f"{keyword} cannot be of the type {type(value).__name__}")
    return str(value).replace(",", "\\,") if option["splits"] else str(value)


def settings_of(kind: str, keywords: Mapping[str, Any]) -> list["Setting"]:
    options = options_of(kind)
    settings: list[Setting] = []
    for keyword, given in keywords.items():
        if keyword not in options:
            near = difflib.get_close_matches(keyword, options, n=1)
            hint = f"; did you mean {near[0]}?" if near else ""
            raise UsageError(f"{kind} has no option {keyword}{hint}")
        option, given = options[keyword], as_plain(given)
        name = option["name"]
        if isinstance(given, Mapping) and name in ("param", "search", "tag"):
            given = list(spell_pairs(name, given))
        values = given if option["repeats"] and isinstance(given, list | tuple) else [given]
        for number, value in enumerate(values, 1):
            if option["type"] == "upload" and (model := model_bytes(value)) is not None:
                value = Upload(f"(model {number})" if len(values) > 1 else "(model)", model)
            if isinstance(value, Upload):
                settings.append((name, value.label, value.contents))
            elif value is not None:
                settings.append((name, spell(option, keyword, as_plain(value)), None))
    return settings
