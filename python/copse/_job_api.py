"""The methods of copse.Client that submit jobs."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from copse import _frames, _model, _options, _parquet_reads, _progress, _tables
from copse._errors import Error, UnavailableError, UsageError
from copse._feeder import Feeder
from copse._frames import Frame, Table
from copse._jobs import Callback, Job, Wishes, in_background
from copse._tasks import Tasks

if TYPE_CHECKING:
    from copse._client import JobLink

# These name columns, or are the columns themselves, given apart from the features.
ROLES = ("label", "label_upper", "weight", "group", "base_margin", "fold_by")


def is_paths(value: Any) -> bool:
    items = value if isinstance(value, list | tuple) else [value]
    return len(items) > 0 and all(isinstance(item, str | os.PathLike) for item in items)


def names_columns(value: Any) -> bool:
    """A list of text could also be labels, but those would repeat."""
    if not isinstance(value, list | tuple):
        return value is None or isinstance(value, str | int)
    return all(isinstance(item, str) for item in value) and len(set(value)) == len(value)


def name_extra(keyword: str, block: Any) -> tuple[str, ...]:
    """No feature is likely to have such a name."""
    is_remote = _frames.is_dask(block) or _frames.as_futures(block)
    shape: Sequence[int] = getattr(block if is_remote else _tables.as_extra(block), "shape", (0,))
    if len(shape) not in (1, 2):
        raise UsageError(f"{keyword} must name columns, or have a value for each row")
    if len(shape) == 1 or shape[1] == 1:
        return (f"({keyword})",)
    return tuple(f"({keyword} {number})" for number in range(shape[1]))


def make_table(name: str, features: Any, extras: dict[str, Any]) -> Table:
    names = tuple((keyword, name_extra(keyword, block)) for keyword, block in extras.items())
    return Table([features, *extras.values()], _tables.Layout(name, names))


def take_tables(data: Any, options: dict[str, Any]) -> None:
    """Sets the options "data" and "valid" to lists of paths and tables, and has the others that are
    about columns name them."""
    extras = {key: options[key] for key in ROLES if not names_columns(options.get(key))}
    if is_paths(data) and extras:
        raise UsageError(f"{next(iter(extras))} must name columns, since the data is in files")
    if is_paths(data):
        options["data"] = list(data) if isinstance(data, list | tuple) else [data]
    else:
        table = data if isinstance(data, Table) else make_table("the frame", data, extras)
        options["data"] = [table]
        for keyword, names in table.layout.extras:
            options[keyword] = names[0] if len(names) == 1 else list(names)
    if (valid := options.get("valid")) is not None:
        sets = valid if isinstance(valid, list) and not _frames.as_futures(valid) else [valid]
        options["valid"] = [
            make_valid(given, f"validation frame {number}", list(extras))
            for number, given in enumerate(sets, 1)
        ]


def make_valid(given: Any, name: str, keywords: list[str]) -> Any:
    """`keywords` are those whose values the training data has apart from its features."""
    keywords = [keyword for keyword in keywords if keyword != "fold_by"]
    if isinstance(given, Table) or (isinstance(given, str | os.PathLike) and not keywords):
        return given
    features, *blocks = given if type(given) is tuple and not _frames.as_futures(given) else [given]
    if len(blocks) != len(keywords):
        form = f"a tuple (features, {', '.join(keywords)})" if keywords else "a path or a frame"
        raise UsageError(f"each set of valid must be {form}, as the training data is")
    return make_table(name, features, dict(zip(keywords, blocks, strict=True)))


def has_names(table: Any) -> bool:
    if not isinstance(table, Table) or table.layout.feature_names is not None:
        return True
    return not (_tables.is_array(table.blocks[0]) or _frames.is_dask_array(table.blocks[0]))


def with_invented_names(model: Any) -> Any:
    """A model that was trained on arrays has no names, but their columns are f0, f1 and so on."""
    if not _tables.is_instance(model, "xgboost", "Booster") or model.feature_names is not None:
        return model
    model = model.copy()
    model.feature_names = [f"f{index}" for index in range(model.num_features())]
    return model


def local_model_file(model: Any) -> str | None:
    """Refuses one that cannot be written before the work is done, not after."""
    if not isinstance(model, str | os.PathLike) or "://" in os.fspath(model):
        return None
    path = Path(model).absolute()
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise UsageError(f"model: cannot write {path}")
    return str(path)


class JobMethods:
    """Every flag of the command of the same name is a keyword, with _ for -.

    With `detach=True`, each method returns a Job at once, whose `result()` gives the same.
    """

    _tasks: Tasks
    _feeder: Feeder
    _connect_for_job: Callable[[], "JobLink"]
    _progress_wish: bool | None

    def train(self, data: Any, *, callbacks: Sequence[Callback] = (), **options: Any) -> Any:
        """Trains an XGBoost model, and gives a Result. `copse train --help` lists the options."""
        return self._train("train", data, options, Wishes(list(callbacks)))

    def tune(self, data: Any, **options: Any) -> Any:
        """Searches for the best parameters, and gives the Result of the best trial."""
        return self._train("tune", data, options, Wishes())

    def load(self, data: Any, **options: Any) -> Any:
        """Keeps data ready on the workers, for later jobs to use as "@NAME"."""
        return self._run("load", data, options, Wishes())

    def unload(self, name: str) -> None:
        self._submit("unload", {"name": name}, Wishes()).result()
        self._feeder.end_dataset(name.removeprefix("@"))

    def predict(self, data: Any, *, model: Any, **options: Any) -> Any:
        """Gives a frame of predictions, unless `out` says where to write them."""
        if options.get("out") is not None:
            return self._run("predict", data, options | {"model": model}, Wishes())
        if _frames.is_dask(data) or _frames.as_futures(data):
            return _model.predict_lazily(data, model, options)
        index = data.index if _tables.is_pandas(data) and not options.get("where") else None

        def finish_frame(table: Any) -> Any:
            frame = _tables.in_library_of(data, table)
            return frame if index is None else frame.set_axis(index)

        options |= {"model": model, "out": Frame()}
        return self._run("predict", data, options, Wishes(finish_frame=finish_frame))

    def evaluate(self, data: Any, *, model: Any, **options: Any) -> Any:
        """Gives the "metrics" of a model, or of each in a list, under "models"."""
        return self._run("evaluate", data, options | {"model": model}, Wishes())

    def inspect(self, data: Any, **options: Any) -> Any:
        """Shows how training would read the data, and the "problems" that would stop it."""
        return self._run("inspect", data, options, Wishes())

    def job(self, number: int) -> Job:
        """Finds a job again, whoever has submitted it."""
        job = Job(int(number), self._connect_for_job, self._feeder, self._new_progress(), Wishes())
        job.status()
        return job

    def _shows_progress(self) -> bool:
        return _progress.has_viewer() if self._progress_wish is None else self._progress_wish

    def _new_progress(self) -> _progress.JobProgress | None:
        return _progress.JobProgress() if self._shows_progress() else None

    def _train(self, kind: str, data: Any, options: dict[str, Any], wishes: Wishes) -> Any:
        for role in ("objective", "metric"):
            if callable(function := options.get(role)):
                options[role] = _options.function_upload(function, self._tasks.pack_code(function))
        if not all(map(callable, wishes.callbacks)):
            raise UsageError("each of the callbacks must be a function, which gets a copse.Round")
        if wishes.callbacks and (options.get("detach") or options.get("job_key")):
            raise UsageError("callbacks must see every round, so they take no detach or job_key")
        wishes = dataclasses.replace(wishes, model_file=local_model_file(options.get("model")))
        return self._run(kind, data, options, wishes)

    def _run(self, kind: str, data: Any, options: dict[str, Any], wishes: Wishes) -> Any:
        detaches = options.pop("detach", False)
        take_tables(data, options)
        if not has_names(options["data"][0]):
            wishes = dataclasses.replace(wishes, has_names=False)
            if "init" in options:
                options["init"] = with_invented_names(options["init"])
        if kind in ("train", "tune", "load"):
            _parquet_reads.read_directly(options)
        job = self._submit(kind, options, wishes)
        if detaches:
            return job
        try:
            return job.result()
        except UnavailableError:
            raise  # The job may well go on, and `job` finds it again.
        except BaseException:
            with contextlib.suppress(Error):
                if job._last is None:
                    job.cancel()
            raise

    def _submit(self, kind: str, options: dict[str, Any], wishes: Wishes) -> Job:
        sources = [options[key] for key in ("data", "valid") if options.get(key) is not None]
        places = [(given, i) for given in sources for i, x in enumerate(given) if type(x) is Table]
        frames = _frames.make_frames([given[index] for given, index in places])
        for (given, index), frame in zip(places, frames, strict=True):
            given[index] = frame.url
        offered = list(frames)
        if isinstance(options.get("out"), Frame):
            offered.append(options["out"])
            options["out"] = offered[-1].url
        settings = _options.settings_of(kind, options)
        if wishes.callbacks:
            settings.append(("steered", None, None))
        try:
            for frame in offered:
                self._feeder.offer(frame)
            link = in_background(self._connect_for_job)
            number = in_background(link.submit, kind, settings)
        except BaseException:
            self._feeder.withdraw(frame.name for frame in offered)
            raise
        dataset = str(options["name"]).removeprefix("@") if kind == "load" else None
        self._feeder.keep_for(number, frames, dataset)
        return Job(number, self._connect_for_job, self._feeder, self._new_progress(), wishes, link)
