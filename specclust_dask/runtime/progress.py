"""Shows the stages as they run: a live table on a terminal, plain lines elsewhere."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from specclust_dask.runtime.timeline import Timeline

log = logging.getLogger("specclust_dask")
_FIRST_WORD_SECONDS, _HEARTBEAT_SECONDS = 0.5, 60.0


@contextmanager
def showing_progress(timeline: Timeline) -> Iterator[None]:
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.live import Live

        console = Console(stderr=True, highlight=False)
        with Live(console=console, get_renderable=lambda: _status(timeline), transient=True):
            yield
        return
    over = threading.Event()
    threading.Thread(target=_log_running, args=(timeline, over), daemon=True).start()
    try:
        yield
    finally:
        over.set()


def _running(timeline: Timeline) -> tuple[str, float, str] | None:
    """The stage that is running, its seconds, and words for both."""
    state = timeline.state()
    for stage in state["stages"]:
        if stage["status"] == "running":
            left = f", about {state['left']:.0f} s left in all" if (state["left"] or 0) >= 1 else ""
            words = f"{stage['name']}: running for {stage['seconds']:.0f} s{left}"
            return stage["name"], stage["seconds"], words
    return None


def _log_running(timeline: Timeline, over: threading.Event) -> None:
    due: dict[str, float] = {}
    while not over.wait(0.25):
        if found := _running(timeline):
            name, seconds, words = found
            if seconds >= due.get(name, _FIRST_WORD_SECONDS):
                log.info("%s", words if name in due else f"{name}: running")
                due[name] = seconds + _HEARTBEAT_SECONDS


def _status(timeline: Timeline) -> Any:
    from rich.progress_bar import ProgressBar
    from rich.table import Table

    state, row = timeline.state(), Table.grid(padding=(0, 2))
    total = state["left"] and state["elapsed"] + state["left"]
    words = (_running(timeline) or ("", 0, ""))[2]
    row.add_row(ProgressBar(total or None, state["elapsed"], width=24), words)
    return row
