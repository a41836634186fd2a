"""One BLAS thread inside a task: tasks fill the cores, and sums keep one order."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_lock = threading.Lock()
_holders = 0
_original: list[int] = []


@cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  # SciPy has a BLAS of its own, which must be loaded first
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(counts: list[int]) -> None:
    from threadpoolctl import OpenBLASController

    # threadpoolctl obeys only the thread that first set a limit, and here any thread may.
    OpenBLASController.clear_controlling_thread(force=True)
    for library, count in zip(_libraries(), counts, strict=True):
        library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is process-wide, so the first thread in sets it and the last out lifts it."""
    global _holders
    with _lock:
        if _holders == 0:
            _original[:] = [library.num_threads for library in _libraries()]
            _set_threads([1] * len(_original))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _set_threads(_original)
