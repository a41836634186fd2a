"""The C allocator's settings for a process that is ours."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -3, -4, -8


def reuse_freed_blocks() -> None:
    """Makes threads share one heap and keep what they free, which spares page faults and memory.

    Call it before any thread starts.
    """
    _set({_ARENA_MAX: 1, _MMAP_MAX: 0, _TRIM_THRESHOLD: 2**29})


def reuse_small_blocks() -> None:
    """For a worker that is killed at its memory limit, and so must give large blocks back.

    With the values that Dask sets, every array over 128 KiB is mapped and faulted in afresh.
    """
    _set({_MMAP_THRESHOLD: 2**22, _TRIM_THRESHOLD: 2**26})


def _set(options: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for option, value in options.items():
            ctypes.CDLL(None).mallopt(option, value)
