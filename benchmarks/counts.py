"""Tasks and dependency edges of one fit, by blocks and workers.

    python benchmarks/counts.py [--cluster] [--billion]

The counts come from laying the fit out for that many workers while running it on threads. With
--cluster, one layout is also run on 16 real workers, and counted by their scheduler. The steps that
stay in one task are timed at the sizes that very large jobs give them. --billion adds the
layout of a billion rows, which takes minutes.
"""

import json
import sys
import time

import dask.array as da
import numpy as np
import scipy.sparse as sp
from sklearn.datasets import make_blobs

from specclust_dask.eigen.multilevel import solve_coarse
from specclust_dask.inputs.open import open_input
from specclust_dask.neighbors.cells import _TRAINING_ROWS, _train_regions
from specclust_dask.pipeline import Pipeline
from specclust_dask.runtime.executor import ClusterExecutor, Executor, ThreadExecutor
from specclust_dask.runtime.run import Run
from specclust_dask.settings import Settings

BLOCK_ROWS = 400


class Counting(ThreadExecutor):
    n_workers = tasks = edges = 0
    most_recorded = ClusterExecutor.most_recorded

    def _run(self, graph, keys, places):
        self.tasks += len(places)
        self.edges += sum(len(graph[key].dependencies) for key in places)
        return super()._run(graph, keys, places)


def fit(executor, blocks):
    X = make_blobs(blocks * BLOCK_ROWS, 10, centers=20, random_state=0)[0]
    # A fixed number of rounds, so that layouts can be compared.
    settings = Settings(20, block_rows=BLOCK_ROWS, max_iter=4, eigen_tol=1e-6, regularization=0)
    Pipeline(open_input(da.from_array(X, (BLOCK_ROWS, 10))), settings, Run(executor)).cluster()


def on_real_workers(blocks, workers):
    from distributed import Client

    def count(dask_scheduler):
        states = (prefix.state_counts for prefix in dask_scheduler.task_prefixes.values())
        return sum(counts["memory"] for counts in states)

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
    with Client(n_workers=workers, threads_per_worker=1, **options) as client:
        fit(ClusterExecutor(client), blocks)
        moved = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
        row = {
            "tasks": client.run_on_scheduler(count),
            "bytes_per_row": sum(moved.values()) // (blocks * BLOCK_ROWS),
        }
        print(json.dumps({"blocks": blocks, "real_workers": workers, **row}))


def serial_steps(regions, aggregates):
    def seconds(function, *args):
        start = time.perf_counter()
        Executor().task(function, *args)
        return round(time.perf_counter() - start, 1)

    sample = make_blobs(regions * _TRAINING_ROWS, 50, centers=20, random_state=0)[0]
    weights = sp.random_array((aggregates, aggregates), density=0.01, rng=0)
    problem = np.arange(aggregates), weights, np.zeros(aggregates), np.ones(aggregates)
    row = {"regions": regions, "training": seconds(_train_regions, sample.astype("f4"), regions, 0)}
    row |= {"aggregates": aggregates, "solving": seconds(solve_coarse, problem, 30)}
    print(json.dumps(row), flush=True)


if __name__ == "__main__":
    layouts = [(8, 2), (64, 16), (250, 64)] + [(2500, 512)] * ("--billion" in sys.argv)
    for blocks, workers in layouts:
        executor = Counting()
        executor.n_workers = workers
        fit(executor, blocks)
        row = {
            "blocks": blocks,
            "workers": workers,
            "tasks": executor.tasks,
            "edges": executor.edges,
        }
        print(json.dumps(row), flush=True)
    serial_steps(4000, 4000)  # for 250 blocks
    serial_steps(10_000, 5000)  # for 2,500
    if "--cluster" in sys.argv:
        on_real_workers(64, 16)
