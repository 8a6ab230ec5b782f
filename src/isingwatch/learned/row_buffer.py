"""The latest rows of a stream, by their row numbers."""

from typing import Any

import numpy as np

from isingwatch.core.arrays import Values

_SPARE_BYTES = 2**26


class RowBuffer:
    """Holds rows `start:stop`: at most `capacity` of them. Lowering `stop` forgets the latest."""

    def __init__(self, shape: int | tuple[int, ...], dtype: Any, capacity: int, start: int) -> None:
        self.start = self.stop = start
        self._capacity = capacity
        # Spare room makes moving the kept rows rare. Pages that are never written take no memory.
        row = np.empty(shape, dtype)
        spare = min(capacity, max(capacity // 8, _SPARE_BYTES // max(row.nbytes, 1)))
        self._cells: Values = np.empty((capacity + spare, *row.shape), dtype)
        self._row_of_first_cell = start

    def extend(self, count: int) -> Values:
        """A view of `count` more rows, to be written, less any leading ones that do not fit."""
        old_stop, self.stop = self.stop, self.stop + count
        self.start = max(self.start, self.stop - self._capacity)
        if self.stop - self._row_of_first_cell > len(self._cells):
            kept = self.rows(self.start, max(old_stop, self.start))
            self._cells[: len(kept)] = kept
            self._row_of_first_cell = self.start
        return self.rows(old_stop, self.stop)

    def append(self, rows: Values) -> None:
        room = self.extend(len(rows))
        room[:] = rows[len(rows) - len(room) :]

    def forget_before(self, row: int) -> None:
        self.start = max(self.start, row)

    def rows(self, start: int, stop: int) -> Values:
        """A view, less any leading rows that are no longer held."""
        first = max(start, self.start)
        return self._cells[first - self._row_of_first_cell : max(stop, first) - self._row_of_first_cell]
