"""Whole processes, Zarr on disk to labels on disk, beside the peers.

    python benchmarks/speed.py WORKLOADS.py FOLDER [CASE ...]

WORKLOADS.py writes a Zarr group with X and y when called with `NAME ROWS PATH --seed SEED`.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import zarr
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

PEERS = Path(__file__).with_name("peers.py")
CLUSTERS = {"cells": 20, "shapes": 3}
# A child starts with its parent's peak memory, so a small process stands between.
LAUNCHER = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=2, check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
TWO_WORKERS = "--workers 2 --threads 1"
NYSTROM, BARE = "--eigen-solver nystrom", "--no-checkpoints --no-report"
# A case is a workload, a multiple of --rows, and contestants: peers' names or our flags.
CASES = {
    "cells": ("cells", 1, ["", "pynndescent+eigsh"]),
    "cluster": ("cells", 1, ["", TWO_WORKERS]),
    "nystrom": ("cells", 1, [NYSTROM, "secuer", "dask-ml"]),
    "shapes": ("shapes", 1, ["", "secuer"]),
    "kneighbors": ("cells", 1, ["kneighbors", "pynndescent"]),
    "extras": ("cells", 1, [BARE, ""]),
    "nystrom-extras": ("cells", 1, [f"{NYSTROM} {BARE}", NYSTROM]),
    "faiss": ("cells", 1, ["", "faiss+sklearn"]),
    "tenfold": ("cells", 10, ["", f"{TWO_WORKERS} --memory-limit 2.5GB"]),
}


def is_ours(contestant):
    return not contestant or contestant.startswith("--")


def run_once(contestant, store, k, folder):
    """Seconds, the peak gigabytes of the largest process, and the result."""
    if is_ours(contestant):
        out = folder / f"out-{time.time_ns()}"
        command = ["-m", "specclust_dask", "run", store, "--n-clusters", k, "--out", out]
        command += contestant.split()
    else:
        out = folder / "peer.npy"
        command = [PEERS, contestant, store, k, out]
    with open(folder / "log.txt", "a") as log:
        start = time.perf_counter()
        launch = [sys.executable, "-c", LAUNCHER, sys.executable, *map(str, command)]
        done = subprocess.run(launch, stdout=subprocess.PIPE, stderr=log)
        seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(f"{contestant or 'specclust'} failed: see {folder / 'log.txt'}")
    if is_ours(contestant):
        result = zarr.open_group(out / "result.zarr", mode="r")["labels"][:]
        shutil.rmtree(out)
    else:
        result = np.load(out)
    return seconds, int(done.stdout) * 1024 / 1e9, result


def score(result, store):
    data = zarr.open_group(store, mode="r")
    if result.ndim == 2:
        X = data["X"][:]
        exact = NearestNeighbors(n_neighbors=16).fit(X).kneighbors(X[:2000])[1][:, 1:]
        return {"recall": round((result[:2000, :, None] == exact[:, None]).any(axis=2).mean(), 3)}
    y = data["y"][:]
    return {"ari": round(adjusted_rand_score(y[y >= 0], result[y >= 0]), 3)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads")
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=11)
    parser.add_argument(
        "--repeats", type=int, default=3, help="a run over two minutes is done once"
    )
    parser.add_argument("--no-warm-up", action="store_true", help="the kernels are cached already")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)

    def workload(name, rows):
        store = args.folder / f"{name}-{rows}-{args.seed}.zarr"
        if not store.exists():
            command = [args.workloads, name, rows, store, "--seed", args.seed]
            subprocess.run([sys.executable, *map(str, command)], check=True)
        return store

    for case in args.cases:
        name, multiple, contestants = CASES[case]
        store, first = workload(name, multiple * args.rows), None
        if not args.no_warm_up:  # compiles and caches kernels, the peers' too
            for contestant in contestants:
                run_once(contestant, workload(name, 30_000), CLUSTERS[name], args.folder)
        all_runs = {contestant: [] for contestant in contestants}
        for _ in range(args.repeats):  # in turns, so that a drift in the machine's speed hits all
            for contestant, runs in all_runs.items():
                if not runs or runs[0][0] < 120:
                    runs.append(run_once(contestant, store, CLUSTERS[name], args.folder))
        for contestant, runs in all_runs.items():
            seconds, peak = (statistics.median(run[i] for run in runs) for i in range(2))
            first = first or (seconds, runs[0][2])
            row = {
                "case": case,
                "job": f"specclust {contestant}" if is_ours(contestant) else contestant,
            }
            row |= {"rows": multiple * args.rows, "runs": len(runs)}
            row |= {"seconds": round(seconds, 2), "ratio": round(seconds / first[0], 2)}
            row |= {"peak_gb": round(peak, 2), **score(runs[0][2], store)}
            if is_ours(contestant):
                row["same_labels"] = all(np.array_equal(run[2], first[1]) for run in runs)
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
