"""From times to the rows of a finished run, which holds the times of its latest rows and of its alarms."""

from bisect import bisect_left
from collections.abc import Iterable
from datetime import datetime, time
from math import ceil, nan

import numpy as np

from isingwatch.api.known_incidents import Moment
from isingwatch.core.alarm import Alarm
from isingwatch.core.durations import SECOND
from isingwatch.core.errors import InputError
from isingwatch.monitor.track import Track
from isingwatch.reading.dates import as_moment, instant
from isingwatch.reading.stamps import Scale
from isingwatch.reading.times import KEPT_ROWS


class RowFinder:
    def __init__(self, track: Track, alarms: Iterable[Alarm]) -> None:
        self._track, self._held = track, range(max(track.rows - KEPT_ROWS, 0), track.rows)
        self._anchors = {alarm.row: as_moment(alarm.time) for alarm in alarms if _is_time(alarm.time)}
        ends = (next(filter(self._has_time, rows), None) for rows in (self._held, reversed(self._held)))
        first, last = self._ends = [-1 if row is None else row for row in ends]
        self._kind = None if first < 0 else self._moment(last)
        self.step = nan
        """The mean seconds from one row to the next, if the times are dates."""
        if last > first and isinstance(self._kind, datetime | time):
            self.step = self.seconds(self._moment(first), last) / (last - first)

    def row_at(self, moment: Moment) -> int:
        """The first row at or after it. Before the table, that is negative."""
        if self._kind is None:
            raise InputError("the table has no times that can be read: give the known incidents as rows")
        (first, last), position = self._ends, self._position(moment, moment)
        oldest, newest = (self._position(self._moment(row), moment) for row in (first, last))
        if position >= oldest:
            rows = range(first, last + 1)
            return first + bisect_left(
                rows, position, key=lambda row: self._position(self._moment(row), moment)
            )
        # Older rows lie evenly between the alarms, so no alarm falls on the wrong side of the moment.
        rows_then = [*sorted(row for row in self._anchors if row < first), first]
        positions = [self._position(self._moment(row), moment) for row in rows_then]
        if position >= positions[0]:
            return ceil(np.interp(position, positions, rows_then))
        pace = (newest - oldest) / (last - first) if newest > oldest else 1
        return min(ceil(rows_then[0] - (positions[0] - position) / pace), rows_then[0])

    def seconds(self, since: Moment, row: int) -> float:
        """Until a row that is held, or is an alarm's."""
        apart = self._position(self._moment(row), since) - self._position(since, since)
        return apart / SECOND if isinstance(self._kind, datetime | time) else nan

    def _has_time(self, row: int) -> bool:
        return _is_time(self._track.time_at(row))

    def _moment(self, row: int) -> Moment:
        if row in self._anchors:
            return self._anchors[row]
        # A row without a time counts as at the last one before it.
        timed = next(filter(self._has_time, range(row, self._held.start - 1, -1)), self._ends[0])
        return as_moment(self._track.time_at(timed))

    def _position(self, moment: Moment, given: Moment) -> float:
        """On one axis with `given`. If that or the table lacks a zone, both are as their clocks show."""
        if isinstance(moment, float):
            if isinstance(self._kind, float):
                return moment
            if isinstance(self._kind, datetime) and (scale := Scale.of_numbers("", moment)).is_dated:
                return moment * scale.unit
        if isinstance(moment, float) or not isinstance(
            self._kind, time if isinstance(moment, time) else datetime
        ):
            raise InputError(f"{moment} is not like the table's times, such as {self._kind}")
        is_zoned = all(getattr(each, "tzinfo", None) for each in (given, self._kind))
        return instant(moment if is_zoned else moment.replace(tzinfo=None))


def _is_time(label: object) -> bool:
    """Rows may be labelled by any text."""
    try:
        return label is not None and as_moment(label) is not None
    except InputError:
        return False
