"""xgboost.dask's predictions: XGBoost's own, on each partition, in the same types of collection."""

import functools
import math
import pickle
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import xgboost

from copse import _frames
from copse._futures import Future
from copse._xgboost_matrices import DaskDMatrix, resolve_client

if TYPE_CHECKING:
    from copse._client_api import Client

# It gets a booster, a partition, and that partition's base margins or None.
Method = Callable[[xgboost.Booster, Any, Any], Any]


def booster_of(model: Any) -> xgboost.Booster:
    model = model.result() if isinstance(model, Future) else model
    booster = model["booster"] if isinstance(model, dict) else model
    if not isinstance(booster, xgboost.Booster):
        raise TypeError(f"model must be a Booster, or what train gave, not {type(model).__name__}")
    return booster


@functools.lru_cache(maxsize=2)
def warm_booster(pickled: bytes) -> Any:
    return pickle.loads(pickled)


def predict_block(
    block: Any, margins: Any, pickled: bytes, method: Method, row_shape: tuple[int, ...]
) -> Any:
    if block.shape[0] == 0:
        return np.empty((0, *row_shape), np.float32)
    return method(warm_booster(pickled), block, margins).reshape(-1, *row_shape)


def predict_frame(frame: Any, *arguments: Any) -> Any:
    import pandas as pd

    return pd.DataFrame(predict_block(frame, *arguments), index=frame.index)


def map_rows(
    booster: xgboost.Booster, data: Any, margins: Any, method: Method, probe: Any, as_frame: bool
) -> Any:
    """`probe` is what the method gives for one row."""
    import dask.array as da
    from dask.base import compute
    from dask.delayed import delayed

    row_shape = probe.shape[1:]
    # It travels once, and each worker's process unpickles it once.
    arguments = (delayed(pickle.dumps(booster), traverse=False, pure=True), method, row_shape)
    if as_frame and _frames.is_dask_frame(data):
        if len(row_shape) > 1:
            raise ValueError("a frame cannot hold these predictions: give a Dask array or a matrix")
        margins = margins.to_dask_dataframe() if _frames.is_dask_array(margins) else margins
        meta = dict.fromkeys(range(math.prod(row_shape)), "f4")
        frame = data.map_partitions(predict_frame, margins, *arguments, meta=meta)
        return frame if row_shape else frame.iloc[:, 0]
    blocks, margin_blocks = list_blocks(data), list_blocks(margins)
    if margins is not None and len(margin_blocks) != len(blocks):
        raise ValueError("base_margin must have the partitions of the data")
    counts = data.chunks[0] if _frames.is_dask_array(data) else [math.nan] * len(blocks)
    if not as_frame and math.isnan(sum(counts)):
        counts = compute(*(block.shape[0] for block in blocks))
    parts = [
        da.from_delayed(delayed(predict_block)(block, own, *arguments), (count, *row_shape), "f4")
        for block, own, count in zip(
            blocks, margin_blocks or [None] * len(blocks), counts, strict=True
        )
    ]
    return da.concatenate(parts, allow_unknown_chunksizes=True)


def list_blocks(collection: Any) -> list[Any]:
    import dask.config

    if _frames.is_dask_array(collection):
        return list(_frames.blocks_by_rows(collection).to_delayed().ravel())
    with dask.config.set(_frames.KEEPING_PARTITIONS):
        return [] if collection is None else list(collection.to_delayed())


def predict_on_matrix(
    booster: xgboost.Booster, block: Any, margins: Any, /, matrix: dict[str, Any], **options: Any
) -> Any:
    rows = xgboost.DMatrix(block, base_margin=margins, enable_categorical=True, **matrix)
    return booster.predict(rows, **options)


def predict_in_place(booster: xgboost.Booster, block: Any, margins: Any, /, **options: Any) -> Any:
    return booster.inplace_predict(block, base_margin=margins, **options)


def probe_shape(booster: xgboost.Booster, **options: Any) -> Any:
    nothing = np.full((1, booster.num_features()), np.nan)
    return booster.predict(xgboost.DMatrix(nothing), **options | {"validate_features": False})


def predict(
    client: "Client | None",
    model: Any,
    data: Any,
    *,
    output_margin: bool = False,
    missing: float = math.nan,
    pred_leaf: bool = False,
    pred_contribs: bool = False,
    approx_contribs: bool = False,
    pred_interactions: bool = False,
    validate_features: bool = True,
    iteration_range: tuple[int, int] = (0, 0),
    strict_shape: bool = False,
) -> Any:
    resolve_client(client)
    booster, margins = booster_of(model), None
    options: dict[str, Any] = {
        "output_margin": output_margin,
        "pred_leaf": pred_leaf,
        "pred_contribs": pred_contribs,
        "approx_contribs": approx_contribs,
        "pred_interactions": pred_interactions,
        "validate_features": validate_features,
        "iteration_range": iteration_range,
        "strict_shape": strict_shape,
    }
    matrix: dict[str, Any] = {"missing": missing}
    is_matrix = isinstance(data, DaskDMatrix)
    if is_matrix:
        matrix = {key: getattr(data, key) for key in ("missing", "feature_names", "feature_types")}
        data, margins = data.data, data.base_margin
    method = functools.partial(predict_on_matrix, matrix=matrix, **options)
    if not _frames.is_dask(data):
        return method(booster, data, margins)
    return map_rows(booster, data, margins, method, probe_shape(booster, **options), not is_matrix)


def inplace_predict(
    client: "Client | None",
    model: Any,
    data: Any,
    *,
    iteration_range: tuple[int, int] = (0, 0),
    predict_type: str = "value",
    missing: float = math.nan,
    validate_features: bool = True,
    base_margin: Any = None,
    strict_shape: bool = False,
) -> Any:
    resolve_client(client)
    booster = booster_of(model)
    shaping: dict[str, Any] = {"iteration_range": iteration_range, "strict_shape": strict_shape}
    method = functools.partial(
        predict_in_place,
        predict_type=predict_type,
        missing=missing,
        validate_features=validate_features,
        **shaping,
    )
    if not _frames.is_dask(data):
        return method(booster, data, base_margin)
    probe = probe_shape(booster, output_margin=predict_type == "margin", **shaping)
    return map_rows(booster, data, base_margin, method, probe, as_frame=True)
