"""How kernels are compiled: cached on disk, free of the GIL, and for one array type each."""

from numba import njit

kernel = njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
# Pieces of kernels. They allocate nothing, so their arrays need no reference counts.
part = njit(
    nogil=True,
    error_model="numpy",
    forceinline=True,
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
    _nrt=False,
)
