"""xgboost.dask's estimators: XGBoost's own, which fit on a cluster and also take Dask's data."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xgboost
from xgboost.sklearn import _objective_decorator

from copse import _frames, _tables
from copse._xgboost_matrices import DaskDMatrix, refuse_given, resolve_client
from copse._xgboost_predicting import inplace_predict, predict
from copse._xgboost_training import train

if TYPE_CHECKING:
    from copse._client_api import Client

    Estimator = xgboost.XGBModel
else:
    # XGBoost finds an estimator's parameters through the first of its bases that has any.
    Estimator = object

CHECKED_ROWS = 16


def item_at(items: Sequence[Any] | None, index: int) -> Any:
    return None if items is None else items[index]


def as_features(data: Any) -> Any:
    """As scikit-learn does, it takes whatever NumPy can make an array of numbers of."""
    is_frame = _frames.is_dask(data) or hasattr(data, "columns") or _tables.is_sparse(data)
    array = data if is_frame else np.asanyarray(data)
    return array if is_frame or array.dtype != object else array.astype(float)


class OnCopse(Estimator):
    _client: "Client | None" = None

    @property
    def client(self) -> "Client":
        return resolve_client(self._client)

    @client.setter
    def client(self, client: "Client | None") -> None:
        self._client = client

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in super().__getstate__().items() if key != "_client"}

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        verbose: bool | int = True,
        xgb_model: Any = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        feature_weights: Any = None,
    ) -> Self:
        training = {"data": X, "label": y, "weight": sample_weight, "base_margin": base_margin}
        besides = {"weight": sample_weight_eval_set, "base_margin": base_margin_eval_set}
        return self._fit(training, eval_set, besides, verbose, xgb_model, feature_weights)

    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Any = None,
    ) -> Any:
        options: dict[str, Any] = {
            "validate_features": validate_features,
            "base_margin": base_margin,
        }
        if not _frames.is_dask(X):
            return super().predict(
                X, output_margin=output_margin, iteration_range=iteration_range, **options
            )
        scores = self._score(X, output_margin, iteration_range, **options)
        return scores if output_margin else self._decide(scores)

    def apply(self, X: Any, iteration_range: Any = None) -> Any:
        if not _frames.is_dask(X):
            return super().apply(X, iteration_range=iteration_range)
        options: dict[str, Any] = {
            "missing": self.missing,
            "iteration_range": self._get_iteration_range(iteration_range),
        }
        return predict(self.client, self.get_booster(), X, pred_leaf=True, **options)

    def _score(self, X: Any, as_margins: bool, rounds: Any, **options: Any) -> Any:
        iteration_range: Any = self._get_iteration_range(rounds)
        scores = inplace_predict(
            self.client,
            self.get_booster(),
            X,
            iteration_range=iteration_range,
            predict_type="margin" if as_margins else "value",
            missing=self.missing,
            **options,
        )
        return scores.to_dask_array() if _frames.is_dask_frame(scores) else scores

    def _decide(self, scores: Any) -> Any:
        return scores

    def _choose_objective(self, params: dict[str, Any], labels: Any) -> None:
        if callable(self.objective):
            params["objective"] = "reg:squarederror"

    def _make_matrix(self, arrays: dict[str, Any]) -> DaskDMatrix:
        options: dict[str, Any] = {"missing": self.missing, "feature_types": self.feature_types}
        data = as_features(arrays["data"])
        if not _frames.is_dask(data):
            self._check_local(data, arrays, options)
        return DaskDMatrix(self.client, **(arrays | {"data": data}), **options)

    def _check_local(self, data: Any, arrays: dict[str, Any], options: dict[str, Any]) -> None:
        """scikit-learn expects a ValueError for such faults."""
        if arrays["label"] is None:
            raise ValueError("requires y to be passed, but the target y is None")
        if len(data.shape) != 2:
            raise ValueError(f"X must have two dimensions. Reshape your data, from {data.shape}")
        if 0 in data.shape:
            rows, width = data.shape
            raise ValueError(
                f"Found array with {rows} sample(s) and {width} feature(s) (shape={data.shape}) "
                "while a minimum of 1 is required."
            )
        for name, given in arrays.items():
            if name != "data" and given is not None and len(np.asarray(given)) != data.shape[0]:
                raise ValueError(f"X has {data.shape[0]} rows, and its {name} {len(given)}")
        weights = np.ones(1) if arrays["weight"] is None else np.asarray(arrays["weight"])
        if weights.ndim != 1 or not weights.any():
            raise ValueError("sample_weight must have a value for each row, and not all zero")
        labels = np.asarray(arrays["label"])
        if _tables.is_array(data):
            xgboost.DMatrix(data[:CHECKED_ROWS], **options)
        if labels.dtype.kind == "f" and not np.isfinite(labels).all():
            raise ValueError("Input y contains NaN or infinity")

    def _fit(
        self,
        training: dict[str, Any],
        eval_set: Sequence[tuple[Any, Any]] | None,
        besides: dict[str, Sequence[Any] | None],
        verbose: bool | int,
        xgb_model: Any,
        feature_weights: Any,
    ) -> Self:
        """`besides` has what else the sets of `eval_set` have, by the matrix's keyword."""
        earlier, metric, params, feature_weights = self._configure_fit(
            xgb_model, self.get_xgb_params(), feature_weights
        )
        refuse_given(feature_weights=feature_weights)
        dtrain, evals = self._make_matrix(training), []
        for index, (features, labels) in enumerate(eval_set or ()):
            arrays = {"data": features, "label": labels}
            arrays |= {key: item_at(items, index) for key, items in besides.items()}
            is_training = all(arrays[key] is training[key] for key in arrays)
            evals.append(
                (dtrain if is_training else self._make_matrix(arrays), f"validation_{index}")
            )
        self._choose_objective(params, training["label"])
        trained = train(
            self.client,
            params,
            dtrain,
            self.get_num_boosting_rounds(),
            evals=evals,
            obj=_objective_decorator(self.objective) if callable(self.objective) else None,
            early_stopping_rounds=self.early_stopping_rounds,
            xgb_model=earlier,
            verbose_eval=verbose,
            callbacks=self.callbacks,
            custom_metric=metric,
        )
        self._Booster = trained["booster"]
        self._set_evaluation_result(trained["history"])
        return self


def find_classes(labels: Any) -> Any:
    if _frames.is_dask_frame(labels):
        labels = labels.drop_duplicates(split_out=1).compute()
    elif _frames.is_dask_array(labels):
        from dask.base import compute
        from dask.delayed import delayed

        blocks = labels.to_delayed().ravel()
        labels = np.concatenate(compute(*map(delayed(np.unique), blocks)))
    return np.unique(np.asarray(labels))


def softmax(margins: Any) -> Any:
    powers = np.exp(margins - margins.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def both_probabilities(positive: Any) -> Any:
    return np.column_stack([1 - positive, positive])


class ClassifierOnCopse(OnCopse):
    def predict_proba(
        self,
        X: Any,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Any = None,
    ) -> Any:
        options: dict[str, Any] = {
            "validate_features": validate_features,
            "base_margin": base_margin,
        }
        if not _frames.is_dask(X):
            return super().predict_proba(X, iteration_range=iteration_range, **options)
        gives_classes = self.objective == "multi:softmax"
        scores = self._score(X, gives_classes, iteration_range, **options)
        if scores.ndim == 1:
            chunks = (scores.chunks[0], (2,))
            return scores.map_blocks(both_probabilities, new_axis=1, chunks=chunks, dtype="f4")
        return scores.map_blocks(softmax, dtype="f4") if gives_classes else scores

    def _decide(self, scores: Any) -> Any:
        if self.objective == "multi:softmax":
            return scores.astype(int)
        is_of_classes = scores.ndim == 2 and self.n_classes_ != 2
        return scores.argmax(axis=1) if is_of_classes else (scores > 0.5).astype(int)

    def _choose_objective(self, params: dict[str, Any], labels: Any) -> None:
        classes = find_classes(labels)
        self.n_classes_ = len(classes)
        if not np.array_equal(classes, self.classes_):
            raise ValueError(
                "Invalid classes inferred from unique values of `y`. "
                f"Expected: {self.classes_}, got {classes}"
            )
        if self.n_classes_ == 1:
            raise ValueError("there is nothing to learn from one class")
        if callable(self.objective):
            params["objective"] = "binary:logistic"
        if self.n_classes_ > 2:
            is_softmax = params.get("objective") == "multi:softmax"
            params["objective"] = "multi:softmax" if is_softmax else "multi:softprob"
            params["num_class"] = self.n_classes_
        if not callable(self.objective):
            self.objective = params["objective"]


class DaskXGBRegressor(OnCopse, xgboost.XGBRegressor):
    pass


class DaskXGBRFRegressor(OnCopse, xgboost.XGBRFRegressor):
    pass


class DaskXGBClassifier(ClassifierOnCopse, xgboost.XGBClassifier):
    pass


class DaskXGBRFClassifier(ClassifierOnCopse, xgboost.XGBRFClassifier):
    pass


class DaskXGBRanker(OnCopse, xgboost.XGBRanker):
    """A query's rows always end up on one worker, whatever `allow_group_split` says."""

    def __init__(
        self, *, objective: str = "rank:ndcg", allow_group_split: bool = False, **others: Any
    ) -> None:
        self.allow_group_split = allow_group_split
        super().__init__(objective=objective, **others)

    def _wrapper_params(self) -> set[str]:
        return {*super()._wrapper_params(), "allow_group_split"}

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        group: Any = None,
        qid: Any = None,
        sample_weight: Any = None,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        eval_group: Any = None,
        eval_qid: Sequence[Any] | None = None,
        verbose: bool | int = False,
        xgb_model: Any = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        feature_weights: Any = None,
    ) -> Self:
        refuse_given(group=group, eval_group=eval_group)
        if qid is None:
            raise ValueError("`qid` is required for ranking.")
        training = {"data": X, "label": y, "weight": sample_weight, "base_margin": base_margin}
        besides = {"weight": sample_weight_eval_set, "base_margin": base_margin_eval_set}
        return self._fit(
            training | {"qid": qid},
            eval_set,
            besides | {"qid": eval_qid},
            verbose,
            xgb_model,
            feature_weights,
        )
