"""The latest rows of a stream, by their row numbers."""

from typing import Any

import numpy as np

from isingwatch.arrays import Values


class RowBuffer:
    """Holds rows `start:stop`: at most `capacity` of them."""

    def __init__(self, columns: int, dtype: Any, capacity: int, start: int) -> None:
        self.start = self.stop = start
        self._capacity = capacity
        self._cells: Values = np.empty((0, columns), dtype)
        self._row_of_first_cell = start

    def append(self, rows: Values) -> None:
        old_stop, self.stop = self.stop, self.stop + len(rows)
        self.start = max(self.start, self.stop - self._capacity)
        if self.stop - self._row_of_first_cell > len(self._cells):
            # Spare room makes moving the kept rows rare.
            kept = self.rows(self.start, max(old_stop, self.start))
            held = self.stop - self.start
            if held + held // 8 > len(self._cells):
                size = min(2 * held + 64, self._capacity + self._capacity // 4)
                self._cells = np.empty((size, self._cells.shape[1]), self._cells.dtype)
            self._cells[: len(kept)] = kept
            self._row_of_first_cell = self.start
        first = max(old_stop, self.start)
        self.rows(first, self.stop)[:] = rows[first - old_stop :]

    def forget_before(self, row: int) -> None:
        self.start = max(self.start, row)

    def rows(self, start: int, stop: int) -> Values:
        """A view, less any leading rows that are no longer held."""
        first = max(start, self.start)
        return self._cells[first - self._row_of_first_cell : max(stop, first) - self._row_of_first_cell]
