"""Short forms of `copse train`, `predict` and `evaluate`, in the test's own folder."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from cluster import Result, copse

ONE = ("--local", 1, "--threads", 1)


def warnings_of(result: Result) -> list[str]:
    return [line for line in result.stderr.splitlines() if line.startswith("warning:")]


def train(data: object, *flags: object, model: str = "m.json", status: int | None = 0) -> Result:
    label = () if "--label" in flags else ("--label", "y")
    job = ("train", data, *label, "--model", model, "--rounds", 6, "--json")
    return copse(*job, *flags, *ONE, status=status)


@dataclass
class Scored:
    output: pa.Table
    warnings: list[str]

    @property
    def table(self) -> pd.DataFrame:
        return self.output.to_pandas()

    def agrees_with(self, wanted: object) -> bool:
        got = self.table.prediction.to_numpy()
        return got.shape == np.shape(wanted) and np.allclose(got, wanted, rtol=1e-5, atol=1e-6)


def predict(data: object, *flags: object, model: str = "m.json", workers: int = 1) -> Scored:
    job = ("predict", data, "--model", model, "--out", "out.parquet", *flags)
    result = copse(*job, "--local", workers, "--threads", 1)
    return Scored(pq.read_table("out.parquet"), warnings_of(result))


def predictions(data: object, *flags: object, model: str = "m.json") -> np.ndarray:
    """Insists that there is no warning."""
    scored = predict(data, *flags, model=model)
    assert scored.warnings == []
    return scored.table.prediction.to_numpy()


def refusal(data: object, *flags: object, model: str = "m.json") -> str:
    job = ("predict", data, "--model", model, "--out", "out.parquet", *flags)
    return copse(*job, *ONE, status=1).stderr


def evaluate(data: object, *flags: object, status: int = 0) -> Result:
    return copse("evaluate", data, *flags, "--json", *ONE, status=status)
