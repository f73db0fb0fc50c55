"""In place of xgboost.dask: `from copse import dask as dxgb`. See docs/migrating.md."""

from typing import NoReturn

from xgboost import Booster

from copse._errors import UsageError
from copse._xgboost_estimators import (
    DaskXGBClassifier,
    DaskXGBRanker,
    DaskXGBRegressor,
    DaskXGBRFClassifier,
    DaskXGBRFRegressor,
)
from copse._xgboost_matrices import DaskDMatrix, DaskQuantileDMatrix
from copse._xgboost_predicting import inplace_predict, predict
from copse._xgboost_training import train

__all__ = [
    "Booster",
    "DaskDMatrix",
    "DaskQuantileDMatrix",
    "DaskXGBClassifier",
    "DaskXGBRFClassifier",
    "DaskXGBRFRegressor",
    "DaskXGBRanker",
    "DaskXGBRegressor",
    "inplace_predict",
    "predict",
    "train",
]


def CommunicatorContext(**arguments: object) -> NoReturn:
    raise UsageError("copse.dask has no CommunicatorContext, as no Python runs inside the ranks")
