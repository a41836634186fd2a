"""How kernels are compiled: cached on disk, free of the GIL, and for one array type each."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import njit

_compile = partial(njit, nogil=True, error_model="numpy", no_cfunc_wrapper=True)


def kernel(function: Callable[..., Any]) -> Any:
    try:
        return _compile(cache=True)(function)
    except RuntimeError:  # a read-only package and home, and no NUMBA_CACHE_DIR
        return _compile(cache=False)(function)


# Pieces of kernels. They allocate nothing, so their arrays need no reference counts.
part = njit(
    nogil=True,
    error_model="numpy",
    forceinline=True,
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
    _nrt=False,
)
