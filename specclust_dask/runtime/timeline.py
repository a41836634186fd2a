"""Which stage is running, how long each took, and how long is left."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# In order, each with its usual share of a run.
STAGES = {
    "preprocess": 0.0,
    "read": 0.05,
    "neighbors": 0.32,
    "graph": 0.18,
    "eigen": 0.33,
    "labels": 0.08,
    "write": 0.02,
    "report": 0.02,
}


class Timeline:
    """Stages nest, and only the innermost one's clock runs."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}  # of the stages that have finished
        self.resumed: list[str] = []
        self.outcome: str | None = None
        self._start = self._since = time.monotonic()
        self._open: list[tuple[str, float]] = []  # name, and seconds before `_since`

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        self._charge()
        self._open.append((name, 0.0))
        try:
            yield
        finally:
            self._charge()
            _, seconds = self._open.pop()
        self.seconds[name] = self.seconds.get(name, 0.0) + seconds

    def _charge(self) -> None:
        now = time.monotonic()
        if self._open:
            name, seconds = self._open[-1]
            self._open[-1] = name, seconds + now - self._since
        self._since = now

    def state(self) -> dict[str, Any]:
        """The present, as JSON values. Any thread may ask."""
        now, done, opened = time.monotonic(), dict(self.seconds), list(self._open)
        rows = {
            name: ("resumed" if name in self.resumed else "done", seconds)
            for name, seconds in done.items()
        }
        rows |= {name: ("waiting", 0.0) for name, _ in reversed(opened)}
        if opened:
            rows[opened[-1][0]] = "running", opened[-1][1] + now - self._since
        ahead = list(STAGES)[max((list(STAGES).index(n) for n in rows if n in STAGES), default=0) :]
        if not self.outcome:
            rows |= {n: ("waiting", 0.0) for n in ahead if n not in rows and n in _ALWAYS}
        return {
            "stages": [
                {"name": name, "status": status, "seconds": seconds}
                for name, (status, seconds) in rows.items()
            ],
            "elapsed": now - self._start,
            "left": None if self.outcome else _seconds_left(rows),
            "outcome": self.outcome,
        }


_ALWAYS = ("graph", "eigen", "labels")


def _seconds_left(rows: dict[str, tuple[str, float]]) -> float | None:
    """Supposes that the stages to come keep the pace of those that were computed."""
    timed = {n: seconds for n, (status, seconds) in rows.items() if status == "done"}
    share = sum(STAGES.get(name, 0) for name in timed)
    if share <= STAGES["read"]:  # reading, with its imports, says little about the rest
        return None
    pace = sum(seconds for name, seconds in timed.items() if STAGES.get(name)) / share
    return sum(
        max(pace * STAGES.get(name, 0) - seconds, 0.0)
        for name, (status, seconds) in rows.items()
        if status in ("running", "waiting")
    )
