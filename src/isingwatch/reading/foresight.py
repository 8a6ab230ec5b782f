"""What a look ahead shows of a whole table or a file, and a stream cannot show."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.settings import Settings
from isingwatch.reading.cells import meaning
from isingwatch.reading.clock import proven_day_first, runs_backwards
from isingwatch.reading.roles import find_time, is_among, time_column
from isingwatch.reading.table import Column, Table
from isingwatch.reading.time_parts import PARTS

_ROWS_FORESEEN = 1000


def times_of(table: Table, settings: Settings) -> Column | None:
    # A name that is wrong is for the intake to refuse: it knows whether a reference has it.
    settings = replace(settings, ignore=[name for name in settings.ignore if is_among(name, table)])
    time, reasons = find_time(table, settings)
    parts = {why: position for position, why in reasons.items() if why in PARTS and position != time}
    return None if time is None else time_column(table, time, parts)


class Foresight(NamedTuple):
    newest_first: bool
    day_first: bool | None
    numeric: tuple[Node, ...]

    def given_to(self, table: Table) -> Table:
        return replace(table, day_first=self.day_first, numeric=self.numeric)


def foresee(table: Table, settings: Settings) -> Foresight:
    spread = table[:: len(table) // _ROWS_FORESEEN + 1]
    times = times_of(table[:_ROWS_FORESEEN], settings) if len(table) > 1 else None
    day_first = table.day_first
    if day_first is None and times is not None and times.dtype.kind in "OU":
        later = times_of(spread, settings)
        day_first = proven_day_first(() if later is None else later.tolist())
    numeric = []
    if not isinstance(table.columns, np.ndarray) or table.columns.dtype.kind in "OU":
        columns = zip(table.labels, spread.columns, strict=True)
        numeric = [
            name for name, column in columns if column.dtype.kind in "OU" and _is_mostly_numbers(column)
        ]
    return Foresight(times is not None and runs_backwards(times), day_first, tuple(numeric))


def _is_mostly_numbers(column: Column) -> bool:
    counts = Counter(map(str, column.tolist()))
    values = [(meaning(cell), count) for cell, count in counts.items()]
    return sum(-count if isinstance(value, str) else count * (value == value) for value, count in values) > 0
