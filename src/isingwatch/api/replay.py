"""Reading a table a second time, for a picture that was asked for after the run."""

import zlib
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from isingwatch.core.alarm import Alarm
from isingwatch.core.errors import InputError
from isingwatch.monitor.monitor import Monitor
from isingwatch.reading.context import ReadContext
from isingwatch.reading.files import Source, pieces
from isingwatch.reading.layout import Layout
from isingwatch.reading.table import NUMERIC, Table

ADVICE = "pass record=True or report= to watch"
_CELLS_IN_CHECKSUM = 2**18


def read_through(monitor: Monitor, table: Any) -> tuple[list[Alarm], int]:
    """The alarms, and a checksum of the table."""
    alarms: list[Alarm] = []
    checksum = 0
    for piece in pieces(table, monitor.settings):
        alarms += monitor.read(piece, may_undo=False)
        if isinstance(piece, Table):
            checksum = _checksum(piece, checksum)
        if monitor.stopped:
            break
    return alarms + monitor.finish(), checksum


def path_of(table: Any) -> Path | None:
    if isinstance(table, Source):
        return Path(table.path)
    return Path(table) if isinstance(table, str | PathLike) else None


def can_be_read_again(table: Any) -> bool:
    path = path_of(table)
    return not isinstance(table, Iterator) if path is None else not ReadContext(str(path), Layout()).is_pipe


class Replay:
    """Holds the table, not a copy, so it must notice if the table has changed since."""

    def __init__(
        self, table: Any, reference: Any, monitor: Monitor, alarms: list[Alarm], checksum: int, threads: int
    ) -> None:
        self._table, self._reference, self._threads = table, reference, threads
        self._outcome = _outcome(monitor, alarms, checksum)

    def recorded(self, like: Monitor) -> Monitor:
        settings = vars(like.settings)
        monitor = Monitor(
            like.model,
            after=like.after,
            reference=self._reference,
            threads=self._threads,
            record=True,
            **settings,
        )
        changed = f"the table has changed since it was watched: watch it again, or {ADVICE}"
        try:
            outcome = _outcome(monitor, *read_through(monitor, self._table))
        except InputError as error:
            raise InputError(f"{changed} ({error})") from None
        if outcome != self._outcome:
            raise InputError(changed)
        return monitor


def _outcome(monitor: Monitor, alarms: list[Alarm], checksum: int) -> tuple[Any, ...]:
    found = [(alarm.row, alarm.time, alarm.change_row, alarm.statistic) for alarm in alarms]
    return monitor.rows, monitor.names, monitor.reference, found, checksum


def _checksum(table: Table, checksum: int) -> int:
    """Of evenly spaced rows, if the table is large: reading every cell would slow a plain run down."""
    sample = table[:: len(table) * len(table.columns) // _CELLS_IN_CHECKSUM + 1].columns
    for column in [sample] if isinstance(sample, np.ndarray) else sample:
        if column.dtype.kind in NUMERIC:
            checksum = zlib.crc32(column.tobytes(), checksum)
    return checksum
