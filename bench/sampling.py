#!/usr/bin/env python3
"""Training on 5 million rows with 0.3% positives, with and without --sample-negatives 0.05."""

import argparse
import json
import statistics
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
from compare import measure, warm

FEATURES, FILE_ROWS = 50, 250_000
FORMS = {"all rows": [], "sampled": ["--sample-negatives", "0.05"]}


def make_rows(seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((FILE_ROWS, FEATURES), "f4")
    margin = x[:, :8] @ np.linspace(0.9, 0.2, 8) + 0.5 * x[:, 8] * x[:, 9] + (x[:, 10] > 1) - 7.6
    frame = pd.DataFrame(x, columns=[f"f{number}" for number in range(FEATURES)])
    return frame.assign(label=(margin + rng.logistic(size=FILE_ROWS) > 0).astype("i1"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the data is, or is to be written")
    parser.add_argument("--copse", default="build/bin/copse")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    for seed in [] if args.folder.exists() else range(24):
        (part := args.folder / ("train" if seed < 20 else "test")).mkdir(
            parents=True, exist_ok=True
        )
        make_rows(seed).to_parquet(part / f"{seed:02}.parquet", use_dictionary=False)
    runs: dict[str, list[tuple[float, int]]] = {form: [] for form in FORMS}
    for form in list(FORMS) * args.repeats:
        warm(args.folder / "train")
        job = [args.copse, "train", f"{args.folder}/train", "--label", "label", "--rounds", "200"]
        cluster = ["--local", "2", "--threads", "1", "--model", f"{args.folder}/{form}.ubj"]
        runs[form].append(measure([*job, "-p", "eta=0.05", *cluster, *FORMS[form]]))
    for form, figures in runs.items():
        seconds, peak = map(statistics.median, zip(*figures, strict=True))
        scoring = [args.folder / "test", "--model", args.folder / f"{form}.ubj"]
        out = ["--keep", "label", "--out", args.folder / "scores.parquet"]
        subprocess.run([args.copse, "predict", *scoring, *out], capture_output=True, check=True)
        events = subprocess.check_output([args.copse, "evaluate", *scoring, "--json"]).splitlines()
        means = pd.read_parquet(args.folder / "scores.parquet").mean().to_dict()
        cost = {"form": form, "seconds": round(seconds, 1), "peak_mb": int(peak) >> 20}
        print(json.dumps(cost | json.loads(events[-1])["metrics"] | means), flush=True)


if __name__ == "__main__":
    main()
