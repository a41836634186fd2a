"""Compares the ways of fusing views, by ARI against known classes; or times them at scale.

    python benchmarks/fusion.py DATA [--seeds 3]
    python benchmarks/fusion.py --patients 200000 --fusion auto

DATA holds `files/snfpy_digits` and `files/tcga_breast_mixomics` (a CSV per view, and labels.csv)
and `real/*.npz` (arrays X and y). docs/fusion.md describes the cases.
"""

import argparse
import resource
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from specclust_dask import SpectralClustering

METHODS = ["auto", "sparse_snf", "snf"]
Case = tuple[str, list[pd.DataFrame], pd.Series]


def frame(values: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(values, [f"P{row}" for row in range(len(values))])


def blobs(
    classes: np.ndarray, columns: int, gap: float, random: np.random.Generator
) -> pd.DataFrame:
    centres = gap * random.normal(size=(classes.max() + 1, columns))
    return frame(centres[classes] + random.normal(size=(len(classes), columns)))


def cases(data: Path, random: np.random.Generator) -> Iterator[Case]:
    for name in ("snfpy_digits", "tcga_breast_mixomics"):
        paths = sorted((data / "files" / name).glob("*.csv"))
        tables = {path.stem: pd.read_csv(path, index_col=0).rename(index=str) for path in paths}
        truth, views = tables.pop("labels")["label"], list(tables.values())
        yield name, views, truth
        yield (
            f"{name}, a fifth lack each view",
            [v.sample(frac=0.8, random_state=random) for v in views],
            truth,
        )
    for name, n_views in (("usps", 3), ("pendigits", 2), ("pbmc_facs", 3), ("dermatology", 2)):
        with np.load(data / "real" / f"{name}.npz") as arrays:
            rows = random.permutation(len(arrays["y"]))[:1000]
            values, classes = arrays["X"][rows], arrays["y"][rows]
        views = [frame(part) for part in np.array_split(values, n_views, axis=1)]
        yield f"{name} cut into {n_views}", views, frame(classes)[0]
    classes = random.integers(0, 4, 600)
    made = {
        "10 good columns, 5,000 of noise": [(classes, 10, 1.5), (classes, 5000, 0)],
        "30 good columns, 3 of noise": [(classes, 30, 1), (classes, 3, 0)],
        "each view parts other classes": [(classes % 2, 10, 1.5), (classes // 2, 10, 1.5)],
        "three weak views": [(classes, 20, 0.45), (classes, 100, 0.27), (classes, 1000, 0.14)],
    }
    for name, recipes in made.items():
        yield name, [blobs(*recipe, random) for recipe in recipes], frame(classes)[0]


def score(views: list[pd.DataFrame], truth: pd.Series, fusion: str, seed: int) -> float:
    cohort = pd.concat([view.index.to_series() for view in views]).unique()
    model = SpectralClustering(truth.nunique(), fusion=fusion, random_state=seed)
    return adjusted_rand_score(truth[cohort], model.fit(views).labels_)


def compare(data: Path, seeds: int) -> None:
    scores = [
        {"case": name} | {method: score(views, truth, method, seed) for method in METHODS}
        for seed in range(seeds)
        for name, views, truth in cases(data, np.random.default_rng(seed))
    ]
    table = pd.DataFrame(scores).groupby("case", sort=False).mean()
    table.loc["mean"] = table.mean()
    print(f"ARI, mean of {seeds} seeds\n{table.round(3).to_string()}")


def scale(n_patients: int, fusion: str) -> None:
    random = np.random.default_rng(0)
    classes = random.integers(0, 8, n_patients)
    views = [
        blobs(classes, n, 1, random).sample(frac=0.9, random_state=random) for n in (20, 30, 50)
    ]
    start = time.perf_counter()
    ari = score(views, frame(classes)[0], fusion, 0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{fusion}: ARI {ari:.3f}, {time.perf_counter() - start:.1f} s, peak {peak:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("data", type=Path, nargs="?")
    what.add_argument("--patients", type=int, help="time three made-up views of this many")
    parser.add_argument("--fusion", choices=METHODS, default="auto", help="with --patients")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.patients:
        scale(arguments.patients, arguments.fusion)
    else:
        compare(arguments.data, arguments.seeds)


if __name__ == "__main__":
    main()
