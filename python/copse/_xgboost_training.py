"""xgboost.dask's `train`, as a job whose rounds XGBoost's own callbacks follow in the client."""

import dataclasses
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypedDict

import xgboost
from xgboost.callback import EarlyStopping, EvaluationMonitor, TrainingCallback

from copse import _options
from copse._errors import UsageError
from copse._frames import Table
from copse._jobs import Round, Wishes
from copse._xgboost_matrices import DaskDMatrix, refuse_given, resolve_client

if TYPE_CHECKING:
    from copse._client_api import Client

History = dict[str, dict[str, Any]]  # by set and metric, a list with a score for each round

# A rank has its worker's threads, and Copse always checks the parameters.
IGNORED_PARAMETERS = ("nthread", "n_jobs", "validate_parameters")
WEIGHT_COLUMN = "(weight)"


class Trained(TypedDict):
    booster: xgboost.Booster
    history: History


class AbsentBooster:
    """What callbacks get while the trees are on the workers."""

    def __init__(self, rounds: int) -> None:
        self._rounds = rounds
        self._learning_rate: float | None = None
        self._attributes: dict[str, str] = {}

    def num_boosted_rounds(self) -> int:
        return self._rounds

    def set_param(self, params: Any, value: Any = None) -> None:
        for key, given in ({params: value} if isinstance(params, str) else dict(params)).items():
            if key not in ("eta", "learning_rate"):
                raise UsageError(f"a callback can set only the learning rate, and not {key}")
            self._learning_rate = float(given)

    def set_attr(self, **attributes: Any) -> None:
        given = self._attributes | attributes
        self._attributes = {key: str(value) for key, value in given.items() if value is not None}

    def attr(self, key: str) -> str | None:
        return self._attributes.get(key)

    def attributes(self) -> dict[str, str]:
        return dict(self._attributes)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """EarlyStopping asks whether it has a Booster."""
        return xgboost.Booster

    def __getattr__(self, name: str) -> NoReturn:
        raise UsageError(
            f"a callback cannot use the booster's {name} before after_training, as the trees are "
            "on the workers"
        )


class Follower:
    """Calls the callbacks in the order in which xgboost.train would."""

    def __init__(
        self, callbacks: list[Any], sets: dict[str, str], rounds: int, before: int
    ) -> None:
        self._callbacks, self._sets, self._rounds = callbacks, sets, rounds
        self.model = AbsentBooster(before)
        self.history: History = {}
        self._epoch = 0

    def begin(self) -> None:
        for callback in self._callbacks:
            callback.before_training(model=self.model)
        if self._any_stops("before_iteration"):
            raise UsageError("a callback has stopped training before its first round")

    def __call__(self, seen: Round) -> None:
        for name, own_name in self._sets.items():
            for key, score in seen.metrics.items():
                if (metric := key.removeprefix(f"{own_name}-")) != key:
                    self.history.setdefault(name, {}).setdefault(metric, []).append(score)
        self.model._rounds += 1
        stops = self._any_stops("after_iteration")
        self._epoch += 1
        if stops or (self._epoch < self._rounds and self._any_stops("before_iteration")):
            seen.stop()
        seen.learning_rate = self.model._learning_rate

    def end(self, booster: xgboost.Booster) -> xgboost.Booster:
        booster.set_attr(**self.model.attributes())
        for callback in self._callbacks:
            booster = callback.after_training(model=booster)
        return booster

    def _any_stops(self, hook: str) -> bool:
        return any(getattr(c, hook)(self.model, self._epoch, self.history) for c in self._callbacks)


def read_parameters(params: Any, dtrain: DaskDMatrix) -> dict[str, Any]:
    pairs: Iterable[tuple[str, Any]] = params.items() if isinstance(params, Mapping) else params
    read: dict[str, Any] = {}
    for key, value in pairs:
        if key == "eval_metric" and value is not None:
            read[key] = read.get(key, []) + ([value] if isinstance(value, str) else list(value))
        elif value is not None and key not in IGNORED_PARAMETERS:
            read[key] = value
    refuse_given(coll_cfg=read.get("coll_cfg"))
    if dtrain.max_bin is not None and read.setdefault("max_bin", dtrain.max_bin) != dtrain.max_bin:
        raise ValueError(f"max_bin is {read['max_bin']}, and that of the matrix {dtrain.max_bin}")
    return read


def list_callbacks(
    callbacks: Sequence[TrainingCallback] | None, verbose_eval: int, patience: int | None
) -> list[TrainingCallback]:
    listed = list(dict.fromkeys(callbacks or ()))
    for callback in listed:
        if not isinstance(callback, TrainingCallback):
            raise TypeError("each callback must be an instance of xgboost's TrainingCallback")
        if isinstance(callback, xgboost.callback.TrainingCheckPoint):
            refuse_given(TrainingCheckPoint=callback)
    if verbose_eval:
        listed.append(EvaluationMonitor(period=int(verbose_eval)))
    if patience:
        listed.append(EarlyStopping(rounds=patience))
    return listed


def name_sets(dtrain: DaskDMatrix, evals: Sequence[tuple[DaskDMatrix, str]]) -> dict[str, str]:
    """What the job calls each set of `evals`."""
    others = [name for matrix, name in evals if matrix is not dtrain]
    if len({name for _, name in evals}) < len(evals):
        raise ValueError("each set of evals needs a name of its own")
    valid = {name: f"valid{n}" if len(others) > 1 else "valid" for n, name in enumerate(others, 1)}
    return {name: valid.get(name, "train") for _, name in evals}


def as_booster(model: Any) -> Any:
    if isinstance(model, xgboost.XGBModel):
        return model.get_booster()
    if isinstance(model, str | Path | bytearray):
        return xgboost.Booster(model_file=model)
    return model


def pack_function(client: "Client", function: Any) -> _options.Upload | None:
    if function is None:
        return None
    if isinstance(function, getattr(sys.modules.get("xgboost.objective"), "Objective", ())):
        refuse_given(**{"an Objective class": function})
    return _options.function_upload(function, client._tasks.pack_code(function, takes_matrix=True))


def valid_table(matrix: DaskDMatrix, name: str, dtrain: DaskDMatrix) -> Table:
    table = matrix._table(f'the data of "{name}"')
    for keyword in matrix._extras.keys() ^ dtrain._extras.keys():
        if keyword != "weight":
            raise UsageError(f'either both or none of dtrain and "{name}" must have a {keyword}')
    return table


def weigh_alike(tables: list[Table]) -> None:
    """A job's sets all have weights or none, so those that lack them get ones."""
    lacking = [table for table in tables if "weight" not in dict(table.layout.extras)]
    for table in lacking if len(lacking) < len(tables) else []:
        table.layout = dataclasses.replace(table.layout, ones=WEIGHT_COLUMN)


def train(
    client: "Client | None",
    params: Any,
    dtrain: DaskDMatrix,
    num_boost_round: int = 10,
    *,
    evals: Sequence[tuple[DaskDMatrix, str]] | None = None,
    obj: Callable[..., Any] | None = None,
    early_stopping_rounds: int | None = None,
    xgb_model: Any = None,
    verbose_eval: int | bool = True,
    callbacks: Sequence[TrainingCallback] | None = None,
    custom_metric: Callable[..., Any] | None = None,
    coll_cfg: Any = None,
) -> Trained:
    cluster, evals, earlier = resolve_client(client), list(evals or ()), as_booster(xgb_model)
    refuse_given(coll_cfg=coll_cfg)
    if not all(isinstance(matrix, DaskDMatrix) for matrix in [dtrain, *(m for m, _ in evals)]):
        raise TypeError("the data must be given as copse.dask's DaskDMatrix")
    parameters, sets = read_parameters(params, dtrain), name_sets(dtrain, evals)
    if earlier is None:  # Copse would otherwise choose it by the labels.
        default = "multi:softmax" if int(parameters.get("num_class", 0)) > 1 else "reg:squarederror"
        parameters.setdefault("objective", default)
    table = dtrain._table("the training data")
    valid = [valid_table(matrix, name, dtrain) for matrix, name in evals if matrix is not dtrain]
    weigh_alike([table, *valid])
    options = {
        "params": parameters,
        "rounds": num_boost_round,
        "valid": valid or None,
        "score_training": "train" in sets.values(),
        "categorical": dtrain._categorical() or None,
        "max_categories": 1 << 24,
        "init": earlier,
        "weight": table.layout.ones,
        "objective": pack_function(cluster, obj),
        "metric": pack_function(cluster, custom_metric if evals else None),
    }
    listed = list_callbacks(callbacks, verbose_eval, early_stopping_rounds)
    before = 0 if earlier is None else earlier.num_boosted_rounds()
    follower = Follower(listed, sets, num_boost_round, before)
    follower.begin()
    is_followed = evals or callbacks or early_stopping_rounds
    wishes = Wishes([follower] if is_followed else [], follower.model._learning_rate)
    booster = follower.end(cluster._train("train", table, options, wishes).booster)
    return {"booster": booster, "history": follower.history}
