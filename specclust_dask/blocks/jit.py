"""How kernels are compiled: cached on disk, free of the GIL, and for one array type each."""

from functools import partial

from numba import njit

_compile = partial(njit, nogil=True, error_model="numpy", no_cfunc_wrapper=True)

kernel = _compile(cache=True)
# Code that allocates nothing needs no reference counts, which cost more than a short loop.
uncounted_kernel = _compile(cache=True, _nrt=False)
part = _compile(forceinline=True, no_cpython_wrapper=True, _nrt=False)
