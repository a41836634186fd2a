"""The C allocator's settings for a process that is ours."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8


def reuse_freed_blocks() -> None:
    """Makes threads share one heap and keep what they free, which spares page faults and memory.

    Call it before any thread starts.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_ARENA_MAX, 1), (_MMAP_MAX, 0), (_TRIM_THRESHOLD, 2**29)):
            ctypes.CDLL(None).mallopt(option, value)
