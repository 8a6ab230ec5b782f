"""The time labels of recent rows, from which alarms take theirs."""

from collections import deque
from datetime import datetime
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np

from isingwatch.reading.dates import label, offset_of, zoned
from isingwatch.reading.table import Column

KEPT_ROWS = 70_000
_LOOSE_RUNS = 256

Run: TypeAlias = tuple[int, Column]
"""A first row, and the labels from there on."""


class TimeLabels:
    """Labels are spelled out only when asked for, since almost none ever is."""

    def __init__(self) -> None:
        self._runs: deque[Run] = deque()
        self._loose: list[Run] = []
        """The latest, as they came."""
        self._stop = self._packed_until = 0

    def extend(self, first_row: int, times: Column) -> None:
        self._loose.append((first_row, times.copy()))
        self._stop = first_row + len(times)
        if len(self._loose) >= _LOOSE_RUNS or self._stop - self._packed_until > KEPT_ROWS // 8:
            self._pack()

    def at(self, row: int) -> str | int | float | None:
        for runs in (self._loose, self._runs) if row >= self._stop - KEPT_ROWS else ():
            for start, run in reversed(runs):
                if start <= row < start + len(run):
                    return label(run[row - start])
        return None

    def state(self) -> list[list[Any]]:
        self._pack()
        first = self._stop - KEPT_ROWS
        runs = ((max(start, first), run[max(first - start, 0) :]) for start, run in _joined(list(self._runs)))
        return [[start, list(map(label, run)) if run.dtype == object else run] for start, run in runs]

    def restore(self, state: list[list[Any]]) -> None:
        for start, run in state:
            self.extend(start, run if isinstance(run, np.ndarray) else np.array(run, object))

    def _pack(self) -> None:
        self._runs += [(start, compact(run)) for start, run in _joined(self._loose)]
        self._loose, self._packed_until = [], self._stop
        while self._runs and self._runs[0][0] + len(self._runs[0][1]) <= self._stop - KEPT_ROWS:
            self._runs.popleft()


def _joined(runs: list[Run]) -> list[Run]:
    """As one wherever they are of one type, with no row between."""
    before = np.cumsum([0, *(len(run) for _, run in runs)]).tolist()
    groups = groupby(zip(runs, before, strict=False), lambda each: (each[0][0] - each[1], each[0][1].dtype))
    alike = ([run for run, _ in group] for _, group in groups)
    return [
        (own[0][0], np.concatenate([run for _, run in own])) for own in alike if any(len(r) for _, r in own)
    ]


def compact(run: Column) -> Column:
    """Python's dates as NumPy's, which take a sixth of the memory and are saved as they are."""
    if run.dtype != object or set(map(type, run)) != {datetime}:
        return run
    if len(naive := {moment.tzinfo is None for moment in run}) > 1:
        return run
    walls = np.array([moment.replace(tzinfo=None) for moment in run], "M8[us]")
    return walls if naive.pop() else zoned(walls, list(map(offset_of, run)))
