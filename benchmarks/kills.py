"""Kills a job at random moments, resumes it, and compares its labels with an undisturbed run's.

python benchmarks/kills.py --kills 20 -- cells.zarr --n-clusters 20 --workers 2
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import zarr

SAVED = {"preprocess", "neighbors", "graph", "eigen", "labels"}


def run(job: list[str], out: Path, seconds: float | None = None) -> tuple[int, set[str]]:
    """The exit code, and the saved stages that were computed to the end."""
    command = [sys.executable, "-m", "specclust_dask", "run", *job, "--out", str(out)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            _, log = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            process.kill()
            _, log = process.communicate()  # returns once every worker has gone too
    return process.returncode, SAVED & set(re.findall(r"(\w+): done in \S+ s\n", log.decode()))


def labels_in(out: Path) -> np.ndarray:
    json.loads((out / "summary.json").read_text())
    return zarr.open_array(out / "result.zarr/labels", mode="r")[:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("job", nargs="+", help="arguments of `specclust run`, without --out")
    args = parser.parse_args()
    rng, kills, failures = random.Random(args.seed), 0, 0
    with tempfile.TemporaryDirectory() as folder:
        start = time.monotonic()
        run(args.job, Path(folder))
        seconds, expected = time.monotonic() - start, labels_in(Path(folder))
    while kills < args.kills:
        with tempfile.TemporaryDirectory() as folder:
            moment = rng.uniform(0, seconds)
            code, finished = run(args.job, Path(folder), moment)
            if code == 0:  # it ended first, so the machine has become faster
                seconds = moment
                continue
            code, computed = run(args.job, Path(folder))
            same = code == 0 and np.array_equal(labels_in(Path(folder)), expected)
        redone = sorted(finished & computed)
        kills, failures = kills + 1, failures + (not same or bool(redone))
        print(f"{moment:5.1f} s: {len(finished)} stages done, redone {redone}, same labels {same}")
    sys.exit(f"{failures} of {kills} failed" if failures else 0)


if __name__ == "__main__":
    main()
