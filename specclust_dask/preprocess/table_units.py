"""Tells a table whose columns share a unit, which scaling would spoil, from one in mixed units."""

import re

import numpy as np

_EMBEDDING = re.compile(
    r"(.*[\W_])?(pc|pca|pcoa|principal[\W_]?component|component|comp|dim|umap|t-?sne|mds|lsi|ica|"
    r"svd|truncatedsvd|kernelpca|sparsepca|incrementalpca|fastica|nmf|isomap|harmony|scvi|"
    r"diffmap|latent|emb|embedding|coord|pixel|px)[\W_]*"
)
_AXES = {"x", "y", "z", "lat", "lon", "lng", "long", "latitude", "longitude"}
_ALIKE = 5  # spreads within this ratio are taken for one unit, if the names agree


def shared_unit(names: list[str], values: np.ndarray) -> str | None:
    """Why the columns seem to share a unit, or None. `values` has NaN for gaps."""
    keys = [name.casefold() for name in names]
    stems = {re.sub(r"\d+", "", key) for key in keys}
    numbered = len(stems) == 1 and all(re.search(r"\d", key) for key in keys)
    if numbered and _EMBEDDING.fullmatch(next(iter(stems))):
        return "they are coordinates of one space"
    spread, middle = np.nanstd(values, axis=0), np.nanmedian(values, axis=0)
    if not spread.any():
        return None
    centred = (np.abs(np.nanmean(values, axis=0)) <= 1e-4 * spread).all()
    if centred and _are_components(values[:, spread > 0]):
        return "they are principal components"
    if numbered and _taper(values[:, spread > 0]):
        return "they are one numbered series with falling spreads"
    # A column that mostly holds one value, like a pixel at the edge, says little of its unit.
    telling = spread[(values == middle).mean(axis=0) < 0.5]
    least = np.quantile(telling, 0.02, method="lower") if len(telling) else np.median(spread)
    alike = spread.max() <= _ALIKE * least
    axes = {re.sub(r"[\W_]*(coord|coordinate|centroid|center|pos)[\W_]*", "", key) for key in keys}
    if axes <= _AXES and spread.max() <= 2 * _ALIKE * least:
        return "they are coordinates of one space"
    in_unit_range = (np.nanmin(values, axis=0) == 0) & (np.nanmax(values, axis=0) <= 1 + 1e-9)
    from_pipeline = all("__" in key for key in keys)
    if alike and (centred or from_pipeline or in_unit_range.all() or not middle.any()):
        return "they are scaled already"
    if numbered and alike:
        return "they are one numbered series with like spreads"
    return None


def _are_components(values: np.ndarray) -> bool:
    """Whether centred columns are uncorrelated and ever narrower."""
    spread = values.std(axis=0)
    if len(spread) < 2 or not (np.diff(spread) <= 1e-6 * spread[0]).all():
        return False
    return bool(np.abs(np.triu(np.corrcoef(values[:, :50], rowvar=False), 1)).max() < 0.01)


def _taper(values: np.ndarray) -> bool:
    """Whether columns lie around zero and mostly narrow, as components do for some of the rows."""
    spread = np.nanstd(values, axis=0)
    if len(spread) < 8 or np.median(np.abs(np.nanmean(values, axis=0)) / spread) > 1:
        return False
    ranks = np.argsort(np.argsort(-spread))
    return bool(np.corrcoef(ranks, np.arange(len(spread)))[0, 1] > 0.9)
