"""Spans of time as users write and read them. Inside, they are microseconds."""

import math
import re
from datetime import timedelta
from typing import Any

SECOND = 1_000_000
MINUTE, HOUR, DAY, WEEK = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND, 604_800 * SECOND
EXAMPLES = "30s, 5min, 12h, 30d, 1w or 1y"

_UNITS = {"y": 365 * DAY, "w": WEEK, "d": DAY, "h": HOUR, "min": MINUTE, "s": SECOND, "ms": 1000, "us": 1}
_LONG_NAMES = {"year": "y", "yr": "y", "week": "w", "day": "d", "hour": "h", "hr": "h", "minute": "min"}
_SPELLINGS = _UNITS | {
    name + plural: _UNITS[unit]
    for name, unit in (_LONG_NAMES | {"min": "min", "second": "s", "sec": "s"}).items()
    for plural in ("", "s")
}
_SPELLINGS |= {"m": MINUTE} | dict.fromkeys(("mo", "month", "months"), 30 * DAY)
# A capital M is a month to some and a minute to others.
_PART = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?) ?(?!M\b)([A-Za-z]+) ?")


def microseconds(given: Any) -> int | None:
    """None if it is not a span of time above zero."""
    if isinstance(given, timedelta):
        total = given / timedelta(microseconds=1)
    elif isinstance(given, str) and not _PART.sub("", given.strip()):
        total = sum(
            float(count) * _SPELLINGS.get(unit.lower(), math.nan) for count, unit in _PART.findall(given)
        )
    else:
        return None
    return round(total) if 1 <= total < math.inf else None


def spelled(span: int) -> str:
    """Exactly, in the largest unit that divides it: one spelling for each span."""
    return next(f"{span // size}{unit}" for unit, size in _UNITS.items() if span % size == 0)


def in_words(seconds: float) -> str:
    """To two units, such as "2 h 5 min"."""
    if seconds < 60:
        return f"{seconds:.3g} s"
    pairs = ("d", "h"), ("h", "min"), ("min", "s")
    large, small = next(pair for pair in pairs if seconds * SECOND >= _UNITS[pair[0]])
    whole, rest = divmod(round(seconds * SECOND / _UNITS[small]), _UNITS[large] // _UNITS[small])
    return f"{whole:,} {large}" + f" {rest} {small}" * bool(rest)
