"""Each feature at a usual size and ten times it, through each interface.

    python benchmarks/wide.py WORKLOADS.py FOLDER [CASE ...] [--through threads cli cluster]

WORKLOADS.py has `in_memory(name, rows, seed)`, which returns X and y. Inputs are files in FOLDER.
"cli" is a whole process, with checkpoints and the report; the others are warm.
"""

import argparse
import json
import runpy
import shutil
import subprocess
import sys
import time
import warnings
from contextlib import nullcontext
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import scipy.sparse as sp
import zarr
from distributed import Client
from sklearn.metrics import adjusted_rand_score

from specclust_dask import SpectralClustering, choose_k, kneighbors

SEED = 13
# The form of the input, its usual rows, and parameters.
CASES = {
    "defaults": ("cells", 100_000, {}),
    "784 columns": ("wide", 30_000, {}),
    "cosine": ("cells", 100_000, {"metric": "cosine"}),
    "100 clusters": ("100 types", 100_000, {"n_clusters": 100}),
    "300 clusters": ("300 types", 30_000, {"n_clusters": 300}),
    "100 clusters of 20 types": ("cells", 20_000, {"n_clusters": 100}),
    "300 clusters of 20 types": ("cells", 20_000, {"n_clusters": 300}),
    "sorted by type": ("sorted", 100_000, {}),
    "chunks of 100 rows": ("tiny", 100_000, {}),
    "sparse counts": ("counts", 20_000, {}),
    "precomputed": ("graph", 100_000, {"affinity": "precomputed"}),
    **{a: ("cells", 100_000, {"affinity": a}) for a in ("nearest_neighbors", "local_scaling")},
    **{a: ("cells", 30_000, {"affinity": a}) for a in ("rbf", "laplacian")},
    **{m: ("cells", 100_000, {"assign_labels": m}) for m in ("kmeans", "discretize", "cluster_qr")},
    "auto k": ("cells", 100_000, {"n_clusters": "auto"}),
    "choose_k": ("cells", 100_000, {}),
    "predict": ("cells", 100_000, {}),
    "fusion": ("views", 30_000, {}),
    "CSV": ("csv", 100_000, {}),
}


def write_input(form, rows, load, folder):
    """The input's paths, and its true labels."""
    rng, (X, y) = np.random.default_rng(SEED), load("cells", rows, SEED)
    suffix = {"counts": "h5ad", "graph": "npz", "csv": "csv"}.get(form, "zarr")
    paths = [folder / f"{form}-{rows}-{view}.{suffix}" for view in range(1 + (form == "views"))]
    if form == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    elif form.endswith("types"):
        copies = int(form.split()[0]) // 20
        which = rng.integers(copies, size=rows)
        X, y = X + rng.normal(0, 2, (copies, 50)).astype(np.float32)[which], y + 20 * which
    if paths[-1].exists():
        return paths, y
    if form == "counts":
        loadings = rng.normal(0, 0.04, (50, 2000)).astype(np.float32)
        parts = (np.exp(part @ loadings - 2.5) for part in np.array_split(X, rows // 5000 + 1))
        counts = sp.vstack([sp.csr_matrix(rng.poisson(part), dtype=np.float32) for part in parts])
        anndata.AnnData(counts).write_h5ad(paths[0])
    elif form == "graph":
        links = kneighbors(X, 15)[1].ravel()
        graph = sp.csr_array((np.ones(len(links), np.float32), links, 15 * np.arange(rows + 1)))
        graph.resize(rows, rows)
        sp.save_npz(paths[0], graph + graph.T, compressed=False)
    elif form == "csv":
        table = pd.DataFrame(X[:, :20]).add_prefix("x").round(4)
        table.to_csv(paths[0], index_label="id")
    else:
        if form == "wide":
            lift = np.linalg.qr(rng.normal(size=(784, 50)))[0].T.astype(np.float32)
            X = X @ lift + 0.05 * rng.standard_normal((rows, 784), np.float32)
        for view, path in enumerate(paths):
            values = X[:, view :: len(paths)]
            chunks = 100 if form == "tiny" else rows // 10, values.shape[1]
            zarr.create_array(path, data=values, chunks=chunks)
    return paths, y


def from_python(case, paths, options, _):
    inputs = list(map(str, paths)) if len(paths) > 1 else str(paths[0])
    model = SpectralClustering(**options)
    if case == "predict":
        model.fit(inputs)
    start = time.perf_counter()
    if case == "choose_k":
        labels = choose_k(inputs).labels[20]
    else:
        labels = model.predict(inputs) if case == "predict" else model.fit_predict(inputs)
    return np.asarray(labels), time.perf_counter() - start


def from_shell(case, paths, options, folder):
    def specclust(*words):
        start = time.perf_counter()
        command = [sys.executable, "-m", "specclust_dask", *map(str, words)]
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - start

    out = folder / f"out-{time.time_ns()}"
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    if case == "choose_k":
        return None, specclust("choose-k", *paths, "--k", "2-20")
    if case == "predict":
        specclust("run", *paths, *flags, "--out", out / "fitted", "--save-model")
        seconds = specclust("predict", out / "fitted", *paths, "--out", out)
    else:
        seconds = specclust("run", *paths, *flags, "--out", out)
    labels = zarr.open_group(out / "result.zarr", mode="r")["labels"][:]
    shutil.rmtree(out)
    return labels, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads")
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--through", nargs="+", default=["threads", "cli", "cluster"])
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    load, first = runpy.run_path(args.workloads)["in_memory"], {}
    warnings.simplefilter("ignore")
    for interface in args.through:
        local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
        with Client(n_workers=2, **local) if interface == "cluster" else nullcontext():
            SpectralClustering(20).fit(load("cells", 50_000, SEED)[0])
            work = from_shell if interface == "cli" else from_python
            for case in args.cases:
                form, usual, options = CASES[case]
                for rows in (usual, 10 * usual):
                    paths, y = write_input(form, rows, load, args.folder)
                    labels, seconds = work(case, paths, {"n_clusters": 20, **options}, args.folder)
                    row = {"case": case, "through": interface, "rows": rows}
                    row["seconds"] = round(seconds, 2)
                    if labels is not None:
                        row["ari"] = round(adjusted_rand_score(y, labels), 3)
                        row["same"] = np.array_equal(first.setdefault((case, rows), labels), labels)
                    print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
