"""What a look ahead shows of a whole table or a file, and a stream cannot show."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import chain

import numpy as np

from isingwatch.core.settings import Settings
from isingwatch.reading.cells import meaning
from isingwatch.reading.orders import find_orders, keys_of, runs_backwards
from isingwatch.reading.roles import find_time, those_among, time_column
from isingwatch.reading.table import Column, Table
from isingwatch.reading.time_parts import PARTS

_ROWS_FORESEEN = 1000


def times_of(table: Table, settings: Settings) -> Column | None:
    # A name that is wrong is for the intake to refuse: it knows whether a reference has it.
    settings = replace(settings, ignore=those_among(settings.ignore, table))
    time, reasons = find_time(table, settings)
    parts = {why: position for position, why in reasons.items() if why in PARTS and position != time}
    return None if time is None else time_column(table, time, parts)


def foresee(
    table: Table, settings: Settings, later: Iterable[Table] = ()
) -> tuple[bool, Callable[[Table], Table]]:
    """Whether the rows come newest first, and what tells each piece the rest of what was seen.

    The `later` pieces are read only as far as it takes to tell how the dates are written.
    """
    times = times_of(table[:_ROWS_FORESEEN], settings) if len(table) > 1 else None
    orders, numeric = table.orders, []
    spread = (own[:: len(own) // _ROWS_FORESEEN + 1] for own in chain([table], later))
    sample = next(spread)
    if times is not None and times.dtype.kind in "OU":
        columns = (times_of(own, settings) for own in chain([sample], spread))
        orders, _ = find_orders((keys_of(c) for c in columns if c is not None), orders, in_sequence=True)
    if not isinstance(table.columns, np.ndarray) or table.columns.dtype.kind in "OU":
        named = zip(table.labels, sample.columns, strict=True)
        numeric = [name for name, column in named if column.dtype.kind in "OU" and _is_mostly_numbers(column)]
    newest_first = times is not None and runs_backwards(times, orders)
    return newest_first, lambda piece: replace(piece, orders=orders, numeric=tuple(numeric))


def _is_mostly_numbers(column: Column) -> bool:
    counts = Counter(map(str, column.tolist()))
    values = [(meaning(cell), count) for cell, count in counts.items()]
    return sum(-count if isinstance(value, str) else count * (value == value) for value, count in values) > 0
