"""Scores the default labels against known classes, beside other tools' scores.

    python benchmarks/quality.py DATA [--suite real shapes graphs] [--seeds 5]

DATA holds `real/*.npz` and `shapes/*.npz` (arrays X and y, with -1 for rows that are not scored),
`graphs/NAME.npz` with `NAME.labels.npy`, and `baselines.csv`. docs/quality.md lists the sets.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

from specclust_dask import SpectralClustering

PEERS = ["kmeans", "sklearn", "leiden", "secuer"]


def load(path: Path) -> tuple[np.ndarray | sp.sparray, np.ndarray, str]:
    """The input, its classes and the affinity that it calls for."""
    if path.parent.name == "graphs":
        return sp.load_npz(path), np.load(path.with_suffix(".labels.npy")), "precomputed"
    with np.load(path) as arrays:
        return arrays["X"], arrays["y"], "self_tuning"


def error_rates(truth: np.ndarray, labels: np.ndarray, confidence: np.ndarray) -> list[float]:
    """The share of rows outside their cluster's main class: least confident tenth, and rest."""
    classes, clusters = (np.unique(values, return_inverse=True)[1] for values in (truth, labels))
    wrong = contingency_matrix(classes, clusters).argmax(axis=0)[clusters] != classes
    ranked = wrong[np.argsort(confidence, kind="stable")]
    return [part.mean() for part in np.split(ranked, [len(ranked) // 10])]


def score(path: Path, seeds: int) -> pd.Series:
    data, classes, affinity = load(path)
    scored = classes >= 0
    truth = classes[scored]
    n_clusters = len(np.unique(truth))
    runs = []
    for seed in range(seeds):
        given, auto = (
            SpectralClustering(n_clusters=count, affinity=affinity, random_state=seed).fit(data)
            for count in (n_clusters, "auto")
        )
        labels = given.labels_[scored]
        unsure, rest = error_rates(truth, labels, given.confidence_[scored])
        runs.append(
            {
                "k": n_clusters,
                "ari": adjusted_rand_score(truth, labels),
                "nmi": normalized_mutual_info_score(truth, labels, average_method="max"),
                "auto_k": auto.n_clusters_,
                "auto_ari": adjusted_rand_score(truth, auto.labels_[scored]),
                "wrong_unsure": unsure,
                "wrong_rest": rest,
            }
        )
    return pd.DataFrame(runs).mean()


def report(data: Path, suite: str, seeds: int) -> pd.DataFrame:
    paths = sorted((data / suite).glob("*.npz"))
    if not paths:
        raise SystemExit(f"{data / suite} holds no .npz file")
    table = pd.DataFrame({path.stem: score(path, seeds) for path in paths}).T
    peers = pd.read_csv(data / "baselines.csv", index_col="name")[[*PEERS, "leiden_default"]]
    table = table.join(peers)
    table["over_best_peer"] = table["ari"] - table[PEERS].max(axis=1)
    table.loc["mean"] = table.mean()
    return table.dropna(axis="columns", how="all")


def main() -> None:
    suites = ["real", "shapes", "graphs"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--suite", nargs="+", choices=suites, default=suites)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for suite in arguments.suite:
        table = report(arguments.data, suite, arguments.seeds)
        print(f"\n{suite}, mean of {arguments.seeds} seeds\n{table.round(3).to_string()}")


if __name__ == "__main__":
    main()
