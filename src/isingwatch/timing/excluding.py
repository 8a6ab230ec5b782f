"""Which of a unit's rows the spans of `exclude` cover."""

import math
from collections.abc import Sequence
from datetime import datetime, time
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Flags, Floats
from isingwatch.core.durations import DAY, microseconds
from isingwatch.core.errors import InputError
from isingwatch.core.exclusion import Bound, Exclusion
from isingwatch.reading.dates import as_moment, instant
from isingwatch.reading.stamps import INSTANT, WALL, Scale
from isingwatch.timing.covers import Cover
from isingwatch.timing.rows import Rows, unit_of

_NAMES = {"number": "numbers", "span": "numbers", "time of day": "times of day"}


class _Times(NamedTuple):
    """In microseconds, each on the hand of the stamps that it names."""

    start: tuple[float, int]
    stop: tuple[float, int]
    is_daily: bool

    def overlap(self, stamps: Floats, width: float) -> Flags:
        """A row stands for the `width` after its time, as a step of `every` does."""
        (start, first_hand), (stop, last_hand) = self.start, self.stop
        if self.is_daily:
            since = (stamps[:, WALL] - start) % DAY
            return np.asarray((since < ((stop - start) % DAY or DAY)) | (since + width > DAY))
        has_begun = stamps[:, first_hand] + width > start if width else stamps[:, first_hand] >= start
        return np.asarray(has_begun & (stamps[:, last_hand] < stop))


def with_exclusions(
    rows: Rows, exclusions: Sequence[Exclusion], unit: Node | None, first_row: int, width: float
) -> Rows:
    """With the excluded cells blank, and covered. `width` is that of a step of `every`, or zero."""
    for exclusion in exclusions if len(rows) else ():
        if exclusion.unit is not None and unit_of(exclusion.unit) != unit:
            continue
        start, stop, scale = exclusion.start, exclusion.stop, rows.naming.scale
        if not is_timed(exclusion):
            numbers = first_row + np.arange(len(rows))
            within = (numbers >= _number(start, -math.inf)) & (numbers < _number(stop, math.inf))
        elif rows.stamps is not None and scale is None:
            # No row has had a time yet.
            continue
        else:
            times = _times(str(exclusion), start, stop, scale)
            assert rows.stamps is not None
            within = times.overlap(rows.stamps, width)
        if within.any():
            rows = rows.covered(within, Cover("exclude", exclusion.columns))
    return rows


def is_timed(exclusion: Exclusion) -> bool:
    """A whole number is a row, unless it can only be a Unix time."""
    return any(
        isinstance(bound, str | float) or (bound is not None and Scale.of_numbers("", bound).is_dated)
        for bound in (exclusion.start, exclusion.stop)
    )


def check_exclusions(exclusions: Sequence[Exclusion], *, has_units: bool) -> None:
    """What can be refused before any row is seen."""
    for each in exclusions:
        if each.unit is not None and not has_units:
            raise InputError(f"the span to exclude, {each}, names a unit, but there are none without by")
        if isinstance(each.start, str) or isinstance(each.stop, str):
            _times(str(each), each.start, each.stop, Scale("zoned"))


def check_fit(exclusions: Sequence[Exclusion], scale: Scale | None, *, has_reference: bool) -> None:
    """What can be refused once it is known what kind of times the rows have, if any."""
    for each in exclusions:
        if is_timed(each):
            _times(str(each), each.start, each.stop, scale)
        elif not has_reference and min(_number(each.start, 0), _number(each.stop, 0)) < 0:
            raise InputError(f"the span to exclude, {each}, has rows under 0, which only a reference has")


def _number(bound: Bound, otherwise: float) -> float:
    return otherwise if bound is None else float(bound)


@lru_cache(maxsize=2048)
def _times(text: str, start: Bound, stop: Bound, scale: Scale | None) -> _Times:
    try:
        if scale is None:
            raise InputError("the rows have no times: give rows, or name their column with --time")
        length = microseconds(stop)
        moments = [None if bound is None else as_moment(bound) for bound in (start, None if length else stop)]
        of_day = {isinstance(moment, time) for moment in moments if moment is not None}
        if len(of_day) > 1 or (length and start is None):
            raise InputError("its start and its stop do not go together")
        is_daily = True in of_day
        first, last = (
            (end, WALL) if moment is None else _on_clock(moment, scale)
            for moment, end in zip(moments, (0, 0) if is_daily else (-math.inf, math.inf), strict=True)
        )
        last = (first[0] + length, first[1]) if length else last
        if not is_daily and first[1] == last[1] and first[0] >= last[0]:
            raise InputError("it must stop after it starts")
    except InputError as error:
        raise InputError(f"cannot exclude {text}: {error}") from None
    return _Times(first, last, is_daily)


def _on_clock(moment: datetime | time | float, scale: Scale) -> tuple[float, int]:
    """If the moment or the table lacks a zone, both are as their clocks show."""
    if isinstance(moment, float):
        own = Scale.of_numbers("", moment) if scale.is_dated else scale
        if own.is_dated == scale.is_dated and scale.kind != "time of day":
            return round(moment * own.unit, 4), INSTANT
    elif scale.is_dated or (isinstance(moment, time) and scale.kind == "time of day"):
        if isinstance(moment, datetime) and moment.tzinfo and scale.kind == "zoned":
            return instant(moment), INSTANT
        return instant(moment.replace(tzinfo=None)), WALL
    raise InputError(f"the rows' times are {_NAMES.get(scale.kind, 'dates')}, and {moment} is not")
