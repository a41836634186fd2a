"""Names of columns and rows: how they are compared, told apart and listed in a message."""

from collections import Counter
from collections.abc import Iterable
from typing import Any


def name_key(name: Any) -> str:
    """A column's name without regard to letter case and outer spaces."""
    return str(name).strip().casefold()


def distinct_names(names: Iterable[Any]) -> list[str]:
    """Names as text, with a number after each repeat."""
    seen: Counter[str] = Counter()
    distinct = []
    for name in (str(name).strip() for name in names):
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return distinct


def listed(names: Iterable[Any], most: int = 8) -> str:
    names = list(names)
    shown = ", ".join(repr(str(name)[:60]) for name in names[:most]) or "nothing"
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
