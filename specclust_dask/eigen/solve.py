"""The choice of eigensolver."""

from specclust_dask.eigen.dense import solve_dense
from specclust_dask.eigen.iterative import solve_iteratively
from specclust_dask.eigen.pairs import Eigenpairs
from specclust_dask.graph.laplacian import Laplacian
from specclust_dask.graph.sparse import SparseGraph
from specclust_dask.runtime.run import Run
from specclust_dask.settings import Settings

DENSE_NODES = 500
_NYSTROM_ROUNDS = 3
_CHEAP_NODES = 5000  # up to here, further rounds cost next to nothing


def solve(
    laplacian: Laplacian, needed: int, count: int, settings: Settings, run: Run
) -> Eigenpairs:
    """At least `count` eigenpairs, or all there are; the first `needed` are accurate."""
    graph, solver = laplacian.graph, settings.eigen_solver
    dense_nodes = {"auto": DENSE_NODES, "randomized": 0, "nystrom": settings.n_landmarks}[solver]
    if not isinstance(graph, SparseGraph):
        from specclust_dask.eigen.nystrom import solve_on_landmarks

        pairs = solve_on_landmarks(laplacian, count)
    elif graph.n_nodes <= max(dense_nodes, 4 * (count + 8)):  # too few for a subspace to move in
        pairs = solve_dense(laplacian, count)
    else:
        tolerance = settings.eigen_tol / (10 if graph.n_nodes <= _CHEAP_NODES else 1)
        rounds = _NYSTROM_ROUNDS if solver == "nystrom" else settings.max_iter
        pairs = solve_iteratively(
            laplacian, needed, count, tolerance, rounds, settings.random_state, run
        )
        if solver == "nystrom":
            pairs.solver = solver
        elif not pairs.converged:
            run.warn(
                f"The eigensolver did not converge in {pairs.iterations} rounds (largest residual "
                f"{pairs.residuals[:needed].max():.1e}), so the result may be poor. Raise max_iter."
            )
    run.record(
        eigen_solver=pairs.solver,
        converged=pairs.converged,
        iterations=pairs.iterations,
        spectrum=pairs.values[:count].tolist(),
        residuals=pairs.residuals[:needed].tolist(),
    )
    return pairs
