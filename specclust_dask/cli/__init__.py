"""The `specclust` command."""

import gc
import os
import sys


def main() -> None:
    # Imports make many objects and little garbage, and Python's default collects at every 700.
    gc.set_threshold(200_000, 5, 5)
    sys.setswitchinterval(0.0005)  # a kernel that returns must not wait 5 ms for the scheduler
    from specclust_dask.runtime.allocator import reuse_freed_blocks

    reuse_freed_blocks()
    from specclust_dask.cli.commands import specclust
    from specclust_dask.cli.exits import exit_code_of

    code = exit_code_of(lambda: specclust.main(prog_name="specclust", standalone_mode=False))
    _leave(code)


def _leave(code: int) -> None:
    """Everything is closed by now. Python's own exit would wait for tasks and unload modules."""
    import atexit
    from contextlib import suppress

    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(code)
