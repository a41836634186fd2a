"""Which separate components may share a cluster: the nearest ones."""

import numpy as np

_MAJOR_SIZE = 0.25  # of an even share of the rows


def join_by_nearness(
    components: np.ndarray, shares: np.ndarray, centroids: np.ndarray | None, n_clusters: int
) -> list[tuple[int, int]]:
    """Pairs of pieces that bridge components, by single linkage.

    Each minor component is bridged to another, but major ones only until `n_clusters` of them
    remain. Without centroids nothing is near, and the smallest components are bridged first.
    """
    sizes = np.bincount(components, shares)
    major = sizes >= _MAJOR_SIZE * min(1 / n_clusters, sizes.max())
    spare = major.sum() - n_clusters
    if major.all() and spare <= 0:
        return []
    if centroids is None:
        centroids = sizes[components, None]
    centred = centroids - centroids.mean(axis=0)
    squares = np.einsum("ij,ij->i", centred, centred)
    gaps = squares[:, None] + squares - 2 * centred @ centred.T
    first, second = np.nonzero(components[:, None] < components)
    order = np.argsort(gaps[first, second], kind="stable")
    pairs = components[first] * len(sizes) + components[second]
    closest = order[np.sort(np.unique(pairs[order], return_index=True)[1])]

    owner = np.arange(len(sizes))
    bridges = []
    for one, other in zip(first[closest].tolist(), second[closest].tolist(), strict=True):
        kept, dropped = owner[components[one]], owner[components[other]]
        both_major = major[kept] and major[dropped]
        if kept == dropped or (both_major and spare <= 0):
            continue
        spare -= both_major
        major[kept] |= major[dropped]
        owner[owner == dropped] = kept
        bridges.append((one, other))
    return bridges
