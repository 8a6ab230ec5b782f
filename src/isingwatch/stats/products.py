"""The sums of products of all pairs of columns of small whole numbers.

They are exact, and take half the time of a matrix product in single precision.
"""

import numpy as np

from isingwatch.core.arrays import Values
from isingwatch.core.compiling import lean_kernel
from isingwatch.core.vectors import WIDTH, aligned, load, paired, store

MOST_ROWS = 2**17
"""With more, a sum of products of bytes may not fit in 32 bits."""
_PANEL = np.dtype((np.void, 4 * WIDTH))


class Panels:
    """Row x column of numbers that fit in 16 bits, laid out to be multiplied."""

    def __init__(self, table: Values) -> None:
        (rows, self.columns), pairs = table.shape, -(-len(table) // 2)
        panels = -(-self.columns // WIDTH)
        halves = np.zeros((2, pairs, panels * WIDTH), np.uint16)
        halves[0, :, : self.columns], halves[1, : rows // 2, : self.columns] = table[::2], table[1::2]
        words = np.left_shift(halves[1], 16, dtype=np.uint32)
        words |= halves[0]
        self._words = aligned(np.int32, panels, pairs, WIDTH)
        self._words.view(_PANEL)[..., 0] = words.view(_PANEL).T

    def times(self, other: "Panels") -> Values:
        """Its column x the other's column."""
        sums = np.empty((len(self._words) * WIDTH, len(other._words) * WIDTH), np.int32)
        _multiply(self._words, other._words, sums)
        return sums[: self.columns, : other.columns]


@lean_kernel
def _multiply(lefts: Values, rights: Values, sums: Values) -> None:
    for right in range(len(rights)):
        for column in range(0, len(sums), 4):
            left, lane = np.uint64(column // WIDTH), column % WIDTH
            store(sums, (column, right * WIDTH), 0)
            first = second = third = fourth = load(sums, (column, right * WIDTH))
            for pair in range(rights.shape[1]):
                cells = load(rights, (right, pair, 0))
                first = first + paired(cells, lefts[left, pair, lane])
                second = second + paired(cells, lefts[left, pair, lane + 1])
                third = third + paired(cells, lefts[left, pair, lane + 2])
                fourth = fourth + paired(cells, lefts[left, pair, lane + 3])
            for place, total in enumerate((first, second, third, fourth)):
                store(sums, (column + place, right * WIDTH), total)
