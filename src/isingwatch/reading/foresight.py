"""What a look ahead shows of a whole table or a file, and a stream cannot show."""

from dataclasses import replace

from isingwatch.core.settings import Settings
from isingwatch.reading.clock import proven_day_first, runs_backwards
from isingwatch.reading.roles import find_time, is_among, time_column
from isingwatch.reading.table import Column, Table

_ROWS_FORESEEN = 1000


def times_of(table: Table, settings: Settings) -> Column | None:
    # A name that is wrong is for the intake to refuse: it knows whether a reference has it.
    settings = replace(settings, ignore=[name for name in settings.ignore if is_among(name, table)])
    time, reasons = find_time(table, settings)
    return None if time is None else time_column(table, time, reasons)


def foresee(table: Table, settings: Settings) -> tuple[bool, bool | None]:
    """Whether the rows come newest first, and whether dates give the day first."""
    times = times_of(table[:_ROWS_FORESEEN], settings) if len(table) > 1 else None
    if times is None:
        return False, table.day_first
    day_first = table.day_first
    if day_first is None and times.dtype.kind in "OU":
        spread = times_of(table[:: len(table) // _ROWS_FORESEEN + 1], settings)
        day_first = proven_day_first(() if spread is None else spread.tolist())
    return runs_backwards(times), day_first
