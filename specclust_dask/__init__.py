"""Spectral clustering for millions of cells or patients, on Dask."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Imported on first use: the CLI and the workers never pay for scikit-learn or Matplotlib.
_HOMES = {
    "SpectralClustering": "estimators",
    "SpectralEmbedding": "estimators",
    "kneighbors": "functions",
    "choose_k": "functions",
    "sweep_neighbors": "functions",
    "rank_by_eigengap": "selection.spectrum",
    "cluster_anndata": "single_cell",
    "plot_clusters": "outputs.plots",
    "plot_sizes": "outputs.plots",
    "plot_conductance": "outputs.plots",
    "plot_eigenvalues": "outputs.plots",
    "plot_k_evidence": "outputs.plots",
    "plot_convergence": "outputs.plots",
    "plot_markers": "outputs.plots",
    "plot_cross_table": "outputs.plots",
    "Worker": "runtime.tuning",
    "InputError": "errors",
    "SpecclustWarning": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
