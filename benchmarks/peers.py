"""One whole job, from Zarr on disk to a result on disk: `python peers.py NAME STORE K OUT`."""

import sys

import numpy as np
import zarr


def spectral_labels(indices, k):
    """Reordering and a loose tolerance are what make ARPACK quick on such graphs."""
    from scipy.sparse import diags_array
    from scipy.sparse.csgraph import reverse_cuthill_mckee
    from scipy.sparse.linalg import eigsh
    from sklearn.cluster import KMeans
    from sklearn.preprocessing import normalize

    graph = connectivity(indices)
    order = reverse_cuthill_mckee(graph, symmetric_mode=True)
    graph = graph[order][:, order]
    scale = diags_array(graph.sum(axis=1) ** -0.5)
    _, vectors = eigsh(scale @ graph @ scale, k, which="LA", tol=1e-3)
    labels = KMeans(k, n_init=1, random_state=0).fit_predict(normalize(vectors))
    return labels[np.argsort(order)]


def connectivity(indices):
    from scipy.sparse import csr_array

    indptr = np.arange(0, indices.size + 1, indices.shape[1], dtype=np.int32)
    halves = np.full(indices.size, 0.5, np.float32)
    graph = csr_array((halves, indices.ravel().astype(np.int32), indptr), (len(indices),) * 2)
    return graph + graph.T


def pynndescent_lists(X, k):
    from pynndescent import NNDescent

    return NNDescent(X[:], n_neighbors=16, n_jobs=-1, low_memory=False).neighbor_graph[0][:, 1:]


def pynndescent_eigsh(X, k):
    return spectral_labels(pynndescent_lists(X, k), k)


def faiss_sklearn(X, k):
    import faiss
    from sklearn.cluster import spectral_clustering

    X = X[:]
    index = faiss.IndexIVFFlat(faiss.IndexFlatL2(X.shape[1]), X.shape[1], int(2 * len(X) ** 0.5))
    index.train(X[:: max(1, len(X) // 100_000)])
    index.add(X)
    index.nprobe = 12
    graph = connectivity(index.search(X, 16)[1][:, 1:]).astype(float)
    return spectral_clustering(graph, n_clusters=k, eigen_solver="amg", n_init=1, random_state=0)


def secuer_labels(X, k):
    from secuer import secuer

    found = secuer(X[:], Ks=[k])
    return found[0] if isinstance(found, tuple) else found


def dask_ml_labels(X, k):
    import dask.array as da
    from dask_ml.cluster import SpectralClustering
    from scipy.spatial.distance import pdist

    gamma = 1 / np.median(pdist(X[:1000], "sqeuclidean"))
    model = SpectralClustering(
        k, gamma=gamma, n_components=100, random_state=0, persist_embedding=True
    )
    return np.asarray(model.fit(da.from_zarr(X)).labels_)


def specclust_lists(X, k):
    from specclust_dask import kneighbors

    return kneighbors(X[:], 15)[1]


JOBS = {
    "pynndescent": pynndescent_lists,
    "pynndescent+eigsh": pynndescent_eigsh,
    "faiss+sklearn": faiss_sklearn,
    "secuer": secuer_labels,
    "dask-ml": dask_ml_labels,
    "kneighbors": specclust_lists,
}

if __name__ == "__main__":
    name, store, count, out = sys.argv[1:]
    np.save(out, JOBS[name](zarr.open_group(store, mode="r")["X"], int(count)))
