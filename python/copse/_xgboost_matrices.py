"""xgboost.dask's matrices. They only note their data, which a job reads when it is given them."""

import dataclasses
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from copse import _defaults, _frames, _job_api, _tables
from copse._errors import UsageError

if TYPE_CHECKING:
    from copse._client_api import Client


def refuse_given(**arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise UsageError(f"copse.dask cannot honour {name}: see docs/migrating.md")


def resolve_client(client: Any) -> "Client":
    if client is not None and not isinstance(client, _job_api.JobMethods):
        raise UsageError(f"copse.dask needs a copse.Client, not {client!r}")
    return client or _defaults.current_client()  # type: ignore[return-value]


class DaskDMatrix:
    max_bin: int | None = None

    def __init__(
        self,
        client: "Client | None",
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Sequence[str] | None = None,
        feature_types: Sequence[str] | None = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = False,
    ) -> None:
        resolve_client(client)
        refuse_given(group=group, feature_weights=feature_weights)
        self.data = data if _frames.is_dask(data) else _tables.as_features(data)
        if len(self.data.shape) != 2:
            raise ValueError(f"data must have rows and columns, but its shape is {data.shape}")
        self.base_margin = base_margin
        self.missing = math.nan if missing is None else float(missing)
        self.feature_names = None if feature_names is None else list(feature_names)
        self.feature_types = None if feature_types is None else list(feature_types)
        self.enable_categorical = enable_categorical
        for name, given in (("feature_names", feature_names), ("feature_types", feature_types)):
            if given is not None and len(given) != self.num_col():
                raise ValueError(f"{name} has {len(given)} items, for {self.num_col()} features")
        extras = {
            "label": label if label_lower_bound is None else label_lower_bound,
            "label_upper": label_upper_bound,
            "weight": weight,
            "group": qid,
            "base_margin": base_margin,
        }
        self._extras = {keyword: block for keyword, block in extras.items() if block is not None}

    def num_col(self) -> int:
        return int(self.data.shape[1])

    def _table(self, name: str) -> _frames.Table:
        table = _job_api.make_table(name, self.data, self._extras)
        names = None if self.feature_names is None else tuple(self.feature_names)
        layout = dataclasses.replace(table.layout, feature_names=names, missing=self.missing)
        return _frames.Table(table.blocks, layout)

    def _categorical(self) -> list[str]:
        """Text is categorical anyway, but categories that are numbers have to be named."""
        dtypes = getattr(self.data, "dtypes", None) if hasattr(self.data, "iloc") else None
        types = self.feature_types or [str(dtype) for dtype in ([] if dtypes is None else dtypes)]
        columns = getattr(self.data, "column_names", getattr(self.data, "columns", None))
        names = self.feature_names or (
            [f"f{index}" for index in range(self.num_col())] if columns is None else columns
        )
        return [str(n) for n, kind in zip(names, types, strict=False) if kind in ("c", "category")]


class DaskQuantileDMatrix(DaskDMatrix):
    def __init__(
        self,
        client: "Client | None",
        data: Any,
        label: Any = None,
        *,
        max_bin: int | None = None,
        ref: DaskDMatrix | None = None,
        max_quantile_batches: int | None = None,
        **others: Any,
    ) -> None:
        """A set that is validated on always has the bins of the training set, as `ref` asks."""
        refuse_given(max_quantile_batches=max_quantile_batches)
        super().__init__(client, data, label, **others)
        self.max_bin = max_bin
