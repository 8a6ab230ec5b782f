"""The two sides of one table: ranges of time, or conditions."""

from bisect import bisect_left
from collections.abc import Sequence
from datetime import datetime
from numbers import Integral, Real
from typing import Any

import numpy as np

from isingwatch.core.arrays import Flags
from isingwatch.core.errors import InputError
from isingwatch.core.words import list_names
from isingwatch.hindsight.record import Record
from isingwatch.reading.cells import identifier
from isingwatch.reading.clock import interpret


def in_ranges(record: Record, ranges: Sequence[Any]) -> list[Flags]:
    """Each is a start and a stop, of which the stop is left out. None is the table's own."""
    try:
        (first, second) = [
            (each.start, each.stop) if isinstance(each, slice) else tuple(each) for each in ranges
        ]
        bounds = [(start, stop) for start, stop in (first, second)]
    except (TypeError, ValueError):
        raise InputError("ranges must be two pairs, each of a start and a stop") from None
    rows = np.arange(len(record))
    sides = [
        (rows >= (0 if start is None else _row_of(record, start)))
        & (rows < (len(record) if stop is None else _row_of(record, stop)))
        for start, stop in bounds
    ]
    if (sides[0] & sides[1]).any():
        raise InputError("the two ranges overlap")
    return sides


def in_conditions(record: Record, column: int, wanted: Sequence[Any]) -> tuple[list[Flags], list[str]]:
    """And their names. With none `wanted` the column must have two, which are taken as they come."""
    cells, words = record.values[:, column], record.categories.get(column, ())
    codes, firsts = np.unique(cells[cells == cells], return_index=True)
    found = {
        words[int(code)] if words else identifier(code): code for code in codes[firsts.argsort()].tolist()
    }
    spelled = {word.casefold(): word for word in found}
    # A frame's True and False are read as 1 and 0.
    chosen = [
        identifier(int(word) if isinstance(word, bool) and "1" in found else word) for word in wanted
    ] or list(found)
    chosen = [word if word in found else spelled.get(word.casefold(), word) for word in chosen]
    if len(set(chosen)) != 2 or len(chosen) != 2 or not set(chosen) <= set(found):
        name = record.names[column]
        raise InputError(f"name two conditions of the column {name!r}, which has {list_names(list(found))}")
    return [cells == found[word] for word in chosen], chosen


def _row_of(record: Record, bound: Any) -> int:
    """The first row at or after a time. A whole number is a row, unless the times are numbers."""
    times = [] if record.times is None else record.times.tolist()
    labelled = [row for row, time in enumerate(times) if time is not None and time == time]
    first = interpret(record.time_at(labelled[0]))[0][0] if len(labelled) else None
    (value, other), _ = interpret(bound)
    if isinstance(bound, Integral) and not isinstance(first, Real):
        return int(bound) + len(record) * (int(bound) < 0)
    if first is None:
        if not isinstance(value, Real) or value % 1:
            raise InputError(f"the table has no times, so give a row number in place of {bound!r}")
        return _row_of(record, int(float(value)))
    if value is None or other is None:
        value = other = other if value is None else value
    if value is None or value != other or isinstance(value, Real) != isinstance(first, Real):
        raise InputError(
            f"give times as the table does, such as {record.time_at(labelled[0])}, not {bound!r}"
        )

    def key(moment: Any) -> Any:
        # A time with no zone is read on the table's own clock.
        is_local = isinstance(moment, datetime) and getattr(value, "tzinfo", None) is None
        return interpret(moment.replace(tzinfo=None) if is_local else moment)[1][0]

    place = bisect_left(labelled, key(value), key=lambda row: key(interpret(record.time_at(row))[0][0]))
    return int(labelled[place]) if place < len(labelled) else len(record)
