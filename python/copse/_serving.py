"""A worker's Python process, which runs one client's tasks, one at a time."""

import base64
import importlib
import json
import os
import pickle
import sys
import traceback
from pathlib import Path
from typing import Any

import cloudpickle

from copse import _executor, _loading, _modules, _wire
from copse._errors import Status, summarise
from copse._output import TaskOutput
from copse._release import RELEASE

TRACEBACK_CHARACTERS_MAX = 20_000

Failure = tuple[int, bytes]


def send_note(note: _wire.Note) -> bool:
    return _executor.note(json.dumps(note))


def failure(status: Status, message: str) -> Failure:
    return status, message.replace("\0", "").encode(errors="backslashreplace")


def rebuild_exception(kind: type[BaseException], args: Any, state: Any) -> BaseException:
    error = kind.__new__(kind)
    error.args = args
    vars(error).update(state)
    return error


class WithoutConstructor:
    """Pickle calls an exception's class with its `args`, which many constructors do not take."""

    def __init__(self, error: BaseException) -> None:
        self.error = error

    def __reduce__(self) -> tuple[Any, ...]:
        return rebuild_exception, (type(self.error), self.error.args, vars(self.error))


def pickle_exception(error: BaseException) -> str:
    for form in (error, WithoutConstructor(error)):
        try:
            pickled = cloudpickle.dumps(form)
            if str(pickle.loads(pickled)) == str(error):
                return base64.b64encode(pickled).decode()
        except Exception:
            continue
    return ""


def pack_result(result: Any) -> list[_wire.Part]:
    if type(result) is _wire.Verbatim:
        return result
    try:
        return _wire.pack(result, pickle.dumps)
    except Exception:
        # It is slower, but also takes functions and classes that have no module here.
        return _wire.pack(result, cloudpickle.dumps)


class Runner:
    def __init__(self, worker: str, folder: Path) -> None:
        self.worker, self.folder = worker, folder
        # A later setup has a higher number, and all that the earlier ones had.
        self.newest, self.setup = 0, _wire.Setup()
        self.adopted = 0
        self.output = TaskOutput(send_note)

    def remember(self, setup: int, data: bytes) -> None:
        if setup > self.newest:
            self.newest, self.setup = setup, pickle.loads(data)

    def run(self, argument: bytes, inputs: tuple[Any, ...]) -> list[Any] | Failure:
        if self.newest > self.adopted and (mismatch := self.adopt(self.setup)):
            return failure(Status.INVALID, mismatch)
        try:
            return self.call(argument, inputs)
        finally:
            self.output.end_task()

    def rest(self) -> None:
        if arrow := sys.modules.get("pyarrow"):
            arrow.default_memory_pool().release_unused()

    def adopt(self, setup: _wire.Setup) -> str | None:
        """Gives the reason if this process cannot run that client's tasks."""
        if mismatch := _modules.compare_python(setup.python):
            return mismatch
        if setup.release != RELEASE:
            return f"the worker's Python has copse {RELEASE}, and the client's {setup.release}"
        if self.adopted == 0:
            sys.path[:0] = [folder for folder in setup.path if folder not in sys.path]
            self.compare_versions(setup)
        self.install_modules(setup, self.folder / f"modules-{os.getpid()}-{self.newest}")
        self.adopted = self.newest
        return None

    def compare_versions(self, setup: _wire.Setup) -> None:
        others = {
            name: version
            for name, version in _wire.installed_versions().items()
            if setup.versions.get(name, version) != version
        }
        if others:
            send_note({"kind": "versions", "worker": self.worker, "versions": others})

    def install_modules(self, setup: _wire.Setup, folder: Path) -> None:
        if not setup.files:
            return
        _modules.install(setup.files, folder)
        packages = {Path(name).parts[0].removesuffix(".py") for name in setup.files}
        for module in [name for name in sys.modules if name.partition(".")[0] in packages]:
            del sys.modules[module]
        _loading.forget_definitions()
        importlib.invalidate_caches()

    def call(self, argument: bytes, inputs: tuple[Any, ...]) -> list[Any] | Failure:
        try:
            function, arguments, keywords = _loading.load_call(argument, inputs)
        except ModuleNotFoundError as error:
            return failure(Status.INVALID, _modules.explain_absence(error))
        except Exception as error:
            return failure(Status.INVALID, f"it cannot be unpickled there: {summarise(error)}")
        try:
            result = function(*arguments, **keywords)
        except BaseException as error:
            return self.report(error)
        del arguments, keywords
        try:
            return pack_result(result)
        except Exception as error:
            return failure(Status.INVALID, f"its result cannot be pickled: {summarise(error)}")

    def report(self, error: BaseException) -> Failure:
        frames = error.__traceback__ and error.__traceback__.tb_next
        lines = "".join(traceback.format_exception(type(error), error, frames))
        text = f"on worker {self.worker}\n{lines[-TRACEBACK_CHARACTERS_MAX:].rstrip()}"
        if not send_note(
            {"kind": "exception", "pickle": pickle_exception(error), "traceback": text}
        ):
            send_note({"kind": "exception", "pickle": "", "traceback": text})
        return failure(Status.FAILED, summarise(error))


def main() -> None:
    arguments, sys.argv[1:] = sys.argv[1:], []
    worker, _, folder, gpus, _ = arguments
    if gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpus
    sys.exit(_executor.serve(Runner(worker, Path(folder)), *map(os.fsencode, arguments)))
