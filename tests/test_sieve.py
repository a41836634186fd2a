"""The byte filter must lose no neighbour, whatever the data and the instruction set."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from specclust_dask.blocks.simd import cpu_has
from specclust_dask.neighbors import brute, sieve

pytestmark = pytest.mark.skipif(not sieve.COLUMNS, reason="this CPU has no byte products")


def draw(kind, rng, shape):
    values = rng.normal(size=shape)
    return {
        "normal": values,
        "heavy tails": rng.standard_cauchy(shape),
        "uneven columns": values * np.geomspace(1e3, 1e-3, shape[1]),
        "tight and far apart": values + 1e4 * rng.integers(0, 3, (shape[0], 1)),
        "corners": np.sign(values),
        "mostly copies": values * (rng.random((shape[0], 1)) < 0.1),
        "minute": 1e-12 * values,
        "huge": 1e13 * values,
    }[kind].astype(np.float32)


KINDS = ["normal", "heavy tails", "uneven columns", "tight and far apart", "corners"]
KINDS += ["mostly copies", "minute", "huge"]


@pytest.mark.parametrize("kind", KINDS)
def test_lists_equal_brute_force(kind):
    rng = np.random.default_rng(KINDS.index(kind))
    for columns, count in (12, 1), (17, 16), (50, 40), (783, 5), (8192, 3):
        points, queries = np.split(
            draw(kind, rng, (1500 if columns < 100 else 300, columns)), [-23]
        )
        queries[:3] *= 30
        starts = np.r_[0, 0, 1, np.sort(rng.integers(1, 200, 4)), len(points)]
        n_cells = len(starts) - 1
        visitors = np.tile(np.arange(23, dtype=np.int32), n_cells), 23 * np.arange(n_cells + 1)
        found, rows = brute.empty_lists(23, count)
        sieve.scan(queries, *visitors, points, starts, 0, count, found, rows)
        every = cdist(queries, points, "sqeuclidean")
        np.testing.assert_allclose(found[:, :count], np.sort(every)[:, :count], rtol=2e-5)
        listed = np.take_along_axis(every, rows[:, :count], 1)
        np.testing.assert_allclose(found[:, :count], listed, rtol=2e-5)


@pytest.mark.parametrize("features", ["avx2,fma", "avx2,fma,avx512f,avx512bw"])
def test_older_instruction_sets(features, tmp_path):
    if not all(map(cpu_has, features.split(","))) or "NUMBA_CPU_NAME" in os.environ:
        pytest.skip("this CPU cannot run them")
    environment = os.environ | {
        "NUMBA_CPU_NAME": "x86-64",
        "NUMBA_CPU_FEATURES": ",".join(f"+{name}" for name in features.split(",")),
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "brute_force"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert f"{len(KINDS)} passed" in done.stdout, done.stdout
