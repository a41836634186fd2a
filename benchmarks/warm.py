"""Timings inside a warm process: `python benchmarks/warm.py WORKLOADS.py [PART ...]`.

WORKLOADS.py has `in_memory(name, rows, seed)`, which returns X and y.
"""

import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
import warnings

import dask.array as da
import numpy as np
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

from specclust_dask import SpectralClustering
from specclust_dask.assign.kmeans import kmeans
from specclust_dask.inputs.source import MemorySource
from specclust_dask.runtime.executor import ThreadExecutor

SEED = 12
LOCAL = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}


def timed(work, repeats=3):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        value = work()
        seconds.append(time.perf_counter() - start)
    return round(statistics.median(seconds), 3), value


def show(**row):
    print(json.dumps(row), flush=True)


def small(load):
    peer = cluster.SpectralClustering(20, affinity="nearest_neighbors", n_neighbors=15, n_jobs=-1)
    for rows in (300, 1000, 2000, 5000, 20_000):
        X, y = load("cells", rows, SEED)
        row = {"rows": rows}
        for name, model in (("specclust", SpectralClustering(20)), ("scikit-learn", peer)):
            repeats = 1 if rows > 5000 and model is peer else 5
            seconds, labels = timed(lambda: model.fit_predict(X), repeats)  # noqa: B023
            row |= {name: seconds, f"{name} ari": round(adjusted_rand_score(y, labels), 3)}
        show(**row)


def k_means(load):
    from dask_ml.cluster import KMeans

    X = np.ascontiguousarray(load("cells", 1_000_000, SEED)[0][:, :20])

    chunked = da.from_array(X, (125_000, 20))

    def ours():
        source = MemorySource(X)
        blocks = source.blocks(ThreadExecutor(), source.bounds())
        return np.concatenate(kmeans(blocks, source.bounds(), 20, 10, 0).get())

    for name, work, repeats in (
        ("specclust", ours, 3),
        ("scikit-learn", lambda: cluster.KMeans(20, random_state=0).fit_predict(X), 3),
        ("dask-ml", lambda: KMeans(20, random_state=0).fit(chunked).labels_.compute(), 1),
    ):  # fmt: skip
        seconds, labels = timed(work, repeats)
        inertia = sum(X[labels == c].var(0, float).sum() * (labels == c).sum() for c in set(labels))
        show(kmeans=name, seconds=seconds, inertia=round(inertia))


def workers(load):
    import zarr
    from distributed import Client

    for rows in (1_000_000, 4_000_000):
        with tempfile.TemporaryDirectory() as folder:
            X = zarr.create_array(folder, data=load("cells", rows, SEED)[0], chunks=(100_000, 50))
            for count in (1, 2):
                with Client(n_workers=count, **LOCAL):
                    SpectralClustering(20).fit(X[:50_000])
                    seconds, stages = timed(lambda: SpectralClustering(20).fit(X).diagnostics_)  # noqa: B023
                    show(rows=rows, workers=count, seconds=seconds, stages=rounded(stages))


def rounded(diagnostics):
    return {name: round(seconds, 2) for name, seconds in diagnostics["stage_seconds"].items()}


def ten_fits(load):
    """What the workers and the scheduler hold after each fit."""
    import psutil
    from distributed import Client

    X = da.from_array(load("cells", 200_000, SEED)[0], (50_000, 50))
    with Client(n_workers=2, **LOCAL) as client:
        X = X.persist()
        for fit in range(1, 11):
            model = SpectralClustering(20, random_state=fit).fit(X)
            model.labels_.compute()
            time.sleep(1)
            resident = client.run(lambda: psutil.Process().memory_info().rss)
            tasks = client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
            show(fit=fit, worker_mb=sum(resident.values()) // 10**6, tasks=tasks)


def floors(load):
    """What one core can do at best."""
    from threadpoolctl import threadpool_limits

    square, source = np.ones((2000, 2000), np.float32), np.ones(2**26, np.float32)
    target = source.copy()
    with threadpool_limits(1):
        multiply, copy = (
            timed(lambda: square @ square)[0],
            timed(lambda: np.copyto(target, source))[0],
        )
    show(multiply_adds_per_second=8e9 / multiply, bytes_per_second=2 * source.nbytes / copy)


def compiling(load):
    code = (
        "import numpy as np, specclust_dask as s;"
        "s.SpectralClustering(5).fit(np.random.default_rng(0).normal(size=(25_000, 8)))"
    )
    with tempfile.TemporaryDirectory() as cache:
        for run in ("first", "second"):
            env = {**os.environ, "NUMBA_CACHE_DIR": cache}
            seconds, _ = timed(lambda: subprocess.run([sys.executable, "-c", code], env=env), 1)  # noqa: B023
            show(run=run, seconds=seconds)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (small, k_means, workers, ten_fits, floors, compiling)}
    in_memory = runpy.run_path(sys.argv[1])["in_memory"]
    SpectralClustering(20).fit(in_memory("cells", 25_000, SEED)[0])
    for name in sys.argv[2:] or parts:
        parts[name](in_memory)
