#!/usr/bin/env python3
"""Train one round from MinIO with Copse and with Dask; print time, memory and requests.

With --delay-ms, a proxy adds that to every request, and counts them. Without it, the systems talk
to MinIO directly, and plain curl then downloads the same objects for comparison.
"""

import argparse
import contextlib
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from compare import command_for, measure

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests/system"))
from stores import Minio  # noqa: E402
from web import Proxy  # noqa: E402


def megabytes_per_second(bytes_per_second: float) -> int:
    return round(bytes_per_second / 1e6)


def download_rates(minio: Minio, files: list[Path], copse: str) -> None:
    """One worker thread's rate while it loads, and then curl's, both into a scratch file."""
    job = [copse, "inspect", "s3://box/train", "--threads", "1", "--json"]
    lines = subprocess.run(job, capture_output=True, text=True, check=True).stdout.splitlines()
    rate = json.loads(lines[-1])["storage"]["bytes_per_second"]
    print(json.dumps({"system": "copse", "download_mb_per_s": megabytes_per_second(rate)}))
    with tempfile.TemporaryFile() as sink:
        urls = [minio.presign("GET", f"train/{file.name}") for file in files]
        start = time.perf_counter()
        subprocess.run(["curl", "--silent", "--fail", *urls], stdout=sink, check=True)
        rate = sum(file.stat().st_size for file in files) / (time.perf_counter() - start)
    print(json.dumps({"system": "curl", "download_mb_per_s": megabytes_per_second(rate)}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of Parquet written by make_data.py")
    parser.add_argument("--delay-ms", type=int)
    parser.add_argument(
        "--limit", type=float, default=math.inf, help="stop a system after so many seconds"
    )
    parser.add_argument("--systems", default="copse,dask")
    parser.add_argument("--copse", default="build/bin/copse")
    parser.add_argument("--workers", type=int, default=2)
    parser.set_defaults(rounds=1)
    args = parser.parse_args()

    os.environ["PATH"] += f":{ROOT / '.deps-test/bin'}"
    files = sorted((args.data / "train").iterdir())
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        minio = stack.enter_context(Minio().running(folder))
        for file in files:
            minio.put(f"train/{file.name}", file.read_bytes())
        proxy = stack.enter_context(Proxy(minio.address, (args.delay_ms or 0) / 1000))
        url = f"http://{minio.address}" if args.delay_ms is None else proxy.url
        os.environ.update(minio.env(url), AWS_DEFAULT_REGION=minio.region)
        for system in args.systems.split(","):
            proxy.requests.clear()
            command = command_for(system, "s3://box/train", args, str(folder / "model.ubj"))
            seconds, peak = measure(command, args.limit)
            figures = {"system": system, "seconds": round(seconds, 2), "peak_mb": peak >> 20}
            figures["finished"] = seconds < args.limit
            print(json.dumps(figures | proxy.counts()), flush=True)
        if args.delay_ms is None:
            download_rates(minio, files, args.copse)


if __name__ == "__main__":
    main()
