"""Turns whatever ends a command into one line and an exit code."""

import errno
import signal
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

import click

from specclust_dask.errors import InputError
from specclust_dask.runtime.storage import redact

BUG, BAD_INPUT, TRY_AGAIN = 1, 2, 75
_RESUME = "run the same command again to resume"
_DISCONNECTED = ("ClosedClientError", "CommClosedError")  # by name, to spare importing Dask
_WRONG_PATH = (
    FileNotFoundError,
    PermissionError,
    NotADirectoryError,
    IsADirectoryError,
    FileExistsError,
)


class _Stopped(BaseException):
    """Not a KeyboardInterrupt, which libraries catch and report in their own ways."""


def exit_code_of(command: Callable[[], Any]) -> int:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN or number == signal.SIGINT:  # as under nohup
            signal.signal(number, _stop)
    try:
        command()
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return BAD_INPUT
    except _Stopped as stopped:
        (number,) = stopped.args
        print(f"Stopped by {signal.Signals(number).name}; {_RESUME}.", file=sys.stderr)
        return 128 + number
    except Exception as error:
        code, message = _explain(error)
        if code == BUG:
            sys.stderr.write(redact(traceback.format_exc()))
        print(f"Error: {' '.join(redact(message).split())}", file=sys.stderr)
        return code
    return 0


def _stop(number: int, _frame: Any) -> None:
    signal.signal(number, signal.SIG_DFL)  # a second one does not wait for the cluster to close
    raise _Stopped(number)


def _explain(error: Exception) -> tuple[int, str]:
    kind = type(error)
    if isinstance(error, click.ClickException):
        return BAD_INPUT, error.format_message()
    if isinstance(error, InputError):
        return BAD_INPUT, str(error)
    if isinstance(error, CancelledError) or kind.__name__ in _DISCONNECTED:
        return TRY_AGAIN, f"the connection to the cluster was lost; {_RESUME}"
    if isinstance(error, OSError):
        where = f" at {error.filename}" if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return TRY_AGAIN, f"the disk is full{where} ({error.strerror}); make room and {_RESUME}"
        if isinstance(error, _WRONG_PATH) or error.errno == errno.EROFS:
            return BAD_INPUT, f"{error.strerror or error}{where}"
        return TRY_AGAIN, str(error) or kind.__name__
    if isinstance(error, MemoryError):
        return TRY_AGAIN, f"out of memory; give the job more, and {_RESUME}"
    if kind.__name__ == "KilledWorker":
        return TRY_AGAIN, f"workers keep dying, probably for want of memory; {_RESUME}"
    if kind.__module__.startswith("botocore"):
        is_setup = kind.__name__ in ("NoCredentialsError", "ParamValidationError")
        return BAD_INPUT if is_setup else TRY_AGAIN, f"the object store failed: {error}"
    return BUG, f"unexpected {kind.__name__}: {error}"
