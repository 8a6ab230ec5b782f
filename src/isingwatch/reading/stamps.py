"""Rows' times as numbers, and what kind of times they are."""

import re
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.core.durations import DAY, SECOND, microseconds
from isingwatch.reading.dates import ZONED
from isingwatch.reading.table import Column

INSTANT, WALL = 0, 1
"""The columns of an array of stamps, in microseconds: time as it passes, and as a local clock shows it."""

_UNIX_SECONDS = 6e8, 4.2e9
"""1989 to 2103. Row numbers and spelled-out dates such as 20240131 lie outside, in every unit."""
_NAMED_UNIT = re.compile(
    r"(?:^|[ _.(\[])(ns|us|ms|s|secs?|seconds|min|minutes|h|hours|days?|year)[)\]]?$", re.I
)


class Scale(NamedTuple):
    kind: Literal["number", "span", "time of day", "date", "zoned"]
    unit: float = SECOND
    """The microseconds that a number counts. Where nothing says, it is taken for seconds."""

    @classmethod
    def of_numbers(cls, name: str, first: float) -> "Scale":
        for unit in (SECOND, 1000, 1, 0.001):
            if _UNIX_SECONDS[0] <= first * unit / SECOND <= _UNIX_SECONDS[1]:
                return cls("zoned", unit)
        match = _NAMED_UNIT.search(name.strip("'\""))
        return cls("span", microseconds(f"1{match[1]}") or 0.001) if match else cls("number")

    @property
    def is_dated(self) -> bool:
        return self.kind in ("date", "zoned")

    def labels(self, stamps: Floats) -> Column:
        walls = stamps[:, WALL]
        if self.kind == "time of day":
            return np.array([(datetime.min + timedelta(microseconds=wall % DAY)).time() for wall in walls])
        if not self.is_dated:
            return walls / self.unit
        known = walls == walls
        moments = np.where(
            known, np.where(known, walls, 0).round().astype("M8[us]"), np.datetime64("NaT", "us")
        )
        if self.kind == "date":
            return moments
        labels = np.empty(len(stamps), ZONED)
        labels["wall"], labels["offset"] = moments, np.where(known, walls - stamps[:, INSTANT], 0) / SECOND
        return labels
