"""Where and how work runs: clusters, the executor, checkpoints and progress."""

from specclust_dask.runtime.kernel_cache import ensure_writable

ensure_writable()  # here, because every worker imports this package before any kernel
