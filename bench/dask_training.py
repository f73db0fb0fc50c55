#!/usr/bin/env python3
"""One xgboost.dask program on Dask's own cluster and on Copse, with two single-threaded workers.

Prints, as medians of alternating runs, the seconds from `dd.read_parquet` to the end of the first
round, those of each later round, and the peak memory.
"""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

SYSTEMS = ["copse", "dask"]
# Whether it persists the frame, whether the objective is NumPy's, and the rounds.
FORMS = {"lazy": (False, False, 1), "persist": (True, False, 1), "objective": (False, True, 21)}


def logistic(margins: Any, dtrain: Any) -> tuple[Any, Any]:
    import numpy as np

    probabilities = 1 / (1 + np.exp(-margins))
    return probabilities - dtrain.get_label(), probabilities * (1 - probabilities)


def train(system: str, data: str, form: str) -> None:
    import dask
    import dask.dataframe as dd
    import xgboost

    # Dask would merge the label's small partitions alone, which xgboost.dask refuses.
    dask.config.set({"optimization.tune.active": False})
    if system == "copse":
        from copse import Client
        from copse import dask as dxgb

        client = Client(workers=2, threads=1)
    else:
        import distributed
        from xgboost import dask as dxgb

        options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
        client = distributed.Client(n_workers=2, threads_per_worker=1, **options)
    persists, has_objective, rounds = FORMS[form]

    class Clock(xgboost.callback.TrainingCallback):
        def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
            if epoch == 0:
                self.first = time.time()
            if epoch == rounds - 1 and xgboost.collective.get_rank() == 0:
                later = (time.time() - self.first) / max(epoch, 1)
                print(
                    json.dumps({"first_round_s": self.first - began, "round_s": later}), flush=True
                )
            return False

    with client:
        began = time.time()
        frame = dd.read_parquet(data)
        frame = frame.persist() if persists else frame
        matrix = dxgb.DaskQuantileDMatrix(client, frame.drop(columns="label"), frame["label"])
        params = {"objective": "binary:logistic", "tree_method": "hist", "max_depth": 6}
        objective = logistic if has_objective else None
        dxgb.train(client, params, matrix, rounds, obj=objective, callbacks=[Clock()])


def run_once(system: str, data: Path, form: str) -> dict[str, float]:
    from compare import warm, watch

    warm(data / "train")
    run = watch([sys.executable, __file__, str(data / "train"), "--forms", form, "--as", system])
    times = json.loads(next(line for line in run.output if line.startswith('{"first_round_s"')))
    figures = {name: round(seconds, 3) for name, seconds in times.items()}
    return figures | {"peak_mb": run.peak_bytes >> 20, "scratch_mb": run.scratch_bytes >> 20}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder written by make_data.py")
    parser.add_argument("--forms", default=",".join(FORMS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--as", dest="system", choices=SYSTEMS, help="run the program itself, once")
    args = parser.parse_args()
    if args.system:
        train(args.system, str(args.data), args.forms)
        return
    for form in args.forms.split(","):
        turns = [[run_once(s, args.data, form) for s in SYSTEMS] for _ in range(args.repeats)]
        for system, runs in zip(SYSTEMS, zip(*turns, strict=True), strict=True):
            medians = {name: statistics.median(run[name] for run in runs) for name in runs[0]}
            print(json.dumps({"form": form, "system": system, **medians}), flush=True)


if __name__ == "__main__":
    main()
