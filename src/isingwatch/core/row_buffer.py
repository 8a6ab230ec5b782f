"""The latest rows of a stream, by their row numbers."""

from typing import Any

import numpy as np

from isingwatch.core.arrays import Values
from isingwatch.core.workers import HERE, Workers

_SPARE_BYTES, _FEWEST_UNUSED = 2**26, 16
_BYTES_TO_SHARE = 2**22
_GROWTH, _BYTES_TO_GROW = 1.25, 2**22
"""Up to here it takes room as it needs it, for a fleet has thousands. Past it, the system gives fresh pages,
which take no memory until they are written."""


class RowBuffer:
    """Holds rows `start:stop`: at most `capacity` of them. Lowering `stop` forgets the latest."""

    def __init__(self, shape: int | tuple[int, ...], dtype: Any, capacity: int, start: int) -> None:
        self.start = self.stop = start
        self._capacity = capacity
        # Spare room makes moving the kept rows rare.
        row = np.empty(shape, dtype)
        spare = min(capacity, max(capacity // 8, _SPARE_BYTES // max(row.nbytes, 1)))
        self._most_cells, self._row_bytes = capacity + spare, row.nbytes
        self._cells: Values = np.empty((0, *row.shape), dtype)
        self._row_of_first_cell = start

    def extend(self, count: int) -> Values:
        """A view of `count` more rows, to be written, less any leading ones that do not fit."""
        first, stop = self.stop, self.stop + count
        if stop - self.start > self._capacity:
            self.start = stop - self._capacity
        if first < self.start:
            first = self.start
        unused, kept = self.start - self._row_of_first_cell, first - self.start
        # The fewer rows it holds, the less of the cache it takes.
        is_full = stop - self._row_of_first_cell > len(self._cells)
        if is_full and len(self._cells) < min(_GROWTH * (stop - self.start), self._most_cells):
            self._grow(stop - self.start, unused, kept)
        elif is_full or unused > kept + _FEWEST_UNUSED:
            self._move_up(unused, kept)
        self.stop = stop
        return self._cells[first - self._row_of_first_cell : stop - self._row_of_first_cell]

    def append(self, rows: Values, workers: Workers = HERE) -> None:
        room = self.extend(len(rows))
        rows = rows if len(room) == len(rows) else rows[len(rows) - len(room) :]
        if room.nbytes < _BYTES_TO_SHARE:
            room[:] = rows
        else:
            parts = zip(*(np.array_split(each, workers.threads) for each in (room, rows)), strict=True)
            workers.local.map(lambda _, part: np.copyto(part[0], part[1], "unsafe"), None, list(parts))

    def forget_before(self, row: int) -> None:
        self.start = row if row > self.start else self.start

    def rows(self, start: int, stop: int) -> Values:
        """A view, less any leading rows that are no longer held."""
        first, offset = start if start > self.start else self.start, self._row_of_first_cell
        return self._cells[first - offset : stop - offset] if stop > first else self._cells[:0]

    def _grow(self, needed: int, unused: int, kept: int) -> None:
        count = int(_GROWTH**2 * needed) + _FEWEST_UNUSED
        count = self._most_cells if count * self._row_bytes > _BYTES_TO_GROW else min(count, self._most_cells)
        old, self._cells = self._cells, np.empty((count, *self._cells.shape[1:]), self._cells.dtype)
        if kept:
            self._cells[:kept] = old[unused : unused + kept]
        self._row_of_first_cell = self.start

    def _move_up(self, unused: int, kept: int) -> None:
        """In pieces that do not overlap, of which NumPy would first make a copy."""
        for first in range(0, kept, unused):
            last = min(first + unused, kept)
            self._cells[first:last] = self._cells[first + unused : last + unused]
        self._row_of_first_cell = self.start
