"""Where Numba keeps compiled kernels, also when the package and the home folder are read-only."""

import logging
import os
import sys
import tempfile
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def ensure_writable() -> None:
    """Numba refuses to define a cached kernel unless it can write somewhere."""
    if any(map(_can_write, _places())):
        return
    folder = Path(tempfile.gettempdir(), f"specclust-kernels-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o077:  # the cache holds code
        folder = Path(tempfile.mkdtemp(prefix="specclust-kernels-"))
    os.environ["NUMBA_CACHE_DIR"] = str(folder)
    if "numba" in sys.modules:
        sys.modules["numba"].core.config.reload_config()


def announce_compiling() -> None:
    """Explains the wait, if this is the first run since installing."""
    place = next(filter(_can_write, _places()), _PACKAGE)
    folder = "neighbors/__pycache__" if place == _PACKAGE else "neighbors_*"
    if not any(place.glob(f"{folder}/*.nbi")):
        logging.getLogger("specclust_dask").warning(
            "Compiling kernels, which only the first run after installing does."
        )


def _places() -> list[Path]:
    """In the order that Numba tries them."""
    users = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "numba")
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    return [*([Path(chosen)] if chosen else []), _PACKAGE, users]


def _can_write(folder: Path) -> bool:
    nearest = next(filter(os.path.exists, [folder.absolute(), *folder.absolute().parents]))
    return os.path.isdir(nearest) and os.access(nearest, os.W_OK)
