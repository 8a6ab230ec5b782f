"""Files as sources of rows."""

from collections.abc import Iterator
from typing import Any

from isingwatch.reading.clock import runs_backwards
from isingwatch.reading.frames import as_table
from isingwatch.reading.roles import find_time, time_column
from isingwatch.settings import Settings


def pieces(table: Any, settings: Settings) -> Iterator[Any]:
    whole = as_table(table)
    time = find_time(whole, settings)[0] if len(whole) else None
    yield whole[::-1] if time is not None and runs_backwards(time_column(whole, time)[:4096]) else whole
