"""Hands a table to a monitor in steps short enough for progress, saving and signals to get their turn."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from isingwatch.core.alarm import Alarm
from isingwatch.core.errors import InputError
from isingwatch.monitor.monitor import Monitor
from isingwatch.reading.table import Table

_STEP_SECONDS = 0.25
_LONGEST_STEP_SECONDS = 10.0
"""Each step has a cost for each pair and each worker, so a cluster or a wide table has few."""
_SHORTEST_STEP = 64
_MANY_COLUMNS, _MANY_UNITS, _MOST_PATIENCE = 500, 25, 20


class Feeder:
    def __init__(self, monitor: Monitor, report: Callable[[str], None] | None, remote: bool) -> None:
        """With `report`, the stream is live: a bad cell is reported and counted as missing."""
        self._monitor = monitor
        self._report = report
        self._step = _SHORTEST_STEP
        self._step_seconds = _LONGEST_STEP_SECONDS if remote else _STEP_SECONDS

    def feed(self, table: Table) -> Iterator[list[Alarm]]:
        """The alarms of each step."""
        start, breadth = 0, max(len(table.columns) // _MANY_COLUMNS, 1)
        aim = min(self._step_seconds * breadth**2, _LONGEST_STEP_SECONDS)
        while start < len(table) and not self._monitor.stopped:
            # A step ends with the training, so that the monitor can be described before any alarm changes it.
            monitor, units = self._monitor, len(self._monitor.tracks)
            untrained = 0 if monitor.trained else monitor.training_rows - monitor.rows
            # Each unit costs something in each step, however few rows it has there.
            step = max(self._step, _SHORTEST_STEP * units)
            step = min(step, untrained) if untrained > 0 else step
            began, part = time.monotonic(), table[start : start + step]
            yield from self._update(part)
            start += len(part)
            seconds = (time.monotonic() - began) / min(max(units / _MANY_UNITS, 1), _MOST_PATIENCE)
            if seconds > 2 * aim:
                self._step = max(self._step // 2, _SHORTEST_STEP)
            elif seconds < aim and len(part) >= self._step:
                self._step = 2 * len(part)

    def _update(self, table: Table) -> Iterator[list[Alarm]]:
        """A refused call changes nothing, so halving finds the bad row and keeps the alarms before it."""
        try:
            yield self._attempt(table)
        except InputError as error:
            if len(table) > 1:
                yield from self._update(table[: len(table) // 2])
                if not self._monitor.stopped:
                    yield from self._update(table[len(table) // 2 :])
            else:
                yield self._as_missing(table, error)

    def _attempt(self, table: Table) -> list[Alarm]:
        if self._report is None:
            return self._monitor.update(table)
        faults: list[tuple[int, str]] = []
        first_row = self._monitor.rows
        alarms = self._monitor.update(replace(table, faults=faults))
        for position, text in faults:
            if not self._monitor.stopped or first_row + position < self._monitor.rows:
                self._report(text)
        return alarms

    def _as_missing(self, row: Table, error: InputError) -> list[Alarm]:
        # Before watching starts, or on the first row, a refusal is of the table and not of one line.
        if self._report is None or not self._monitor.trained or not self._monitor.rows:
            raise error
        try:
            alarms = self._attempt(replace(row, columns=np.full((len(row.columns), 1), np.nan)))
        except InputError:
            raise error from None
        line = "" if row.lines is None else f"line {row.lines[0]}: "
        self._report(f"{line}{error}; the row is counted as missing")
        return alarms
