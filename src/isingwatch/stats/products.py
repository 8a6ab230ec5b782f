"""The sums of products of all pairs of columns of small whole numbers.

They are exact, and take half the time of a matrix product in single precision.
"""

import numpy as np

from isingwatch.core.arrays import Flags, Integers, Values
from isingwatch.core.compiling import lean_kernel
from isingwatch.core.vectors import WIDTH, aligned, load, paired, smaller, store
from isingwatch.stats.series import count_along

MOST_ROWS = 2**17
"""With more, a sum of products of bytes may not fit in 32 bits."""
MISSING = -128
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


def sums_beside(table: Values, gaps: Flags) -> Values:
    """(Count, sum, sum of squares) x column of `gaps` x column of `table`, over the rows that are no gap
    there.

    The table is of bytes, and may have `MISSING` cells. Without any gap, one row of sums stands for all.
    """
    padded = np.zeros((len(table), -(-table.shape[1] // WIDTH) * WIDTH), np.int8)
    padded[:, : table.shape[1]] = table
    gaps = gaps if gaps.any() else gaps[:, :1]
    # The work is in the rows that are listed: a column's gaps, or the rest if those are fewer.
    is_sparse = 2 * count_along(gaps.T) > len(gaps)
    rows, columns = np.divmod(np.flatnonzero(gaps ^ is_sparse), gaps.shape[1])
    # Small whole numbers are sorted by their digits, which is far quicker.
    rows = rows[np.argsort(columns.astype(np.min_scalar_type(gaps.shape[1])), kind="stable")]
    edges = np.cumsum(np.append([0, len(table)], np.bincount(columns, minlength=gaps.shape[1])))
    sums = np.zeros((3, 1 + gaps.shape[1], padded.shape[1]), np.int32)
    _add_up(padded, np.append(np.arange(len(table)), rows), edges, np.append(True, is_sparse), sums)
    return sums[:, 1:, : table.shape[1]]


@lean_kernel
def _add_up(table: Values, rows: Integers, edges: Integers, is_kept: Flags, sums: Values) -> None:
    """Over each group of `rows`, if it is kept. If not, over the first group's other rows."""
    for first in range(0, table.shape[1], WIDTH):
        for group in range(len(is_kept)):
            counts = totals = squares = zero = load(sums, (0, group, first))
            for place in range(edges[group], edges[group + 1]):
                cells = load(table, (rows[np.uint64(place)], first))
                present = smaller(cells - MISSING, 1)
                cells = cells & (zero - present)
                counts, totals, squares = counts + present, totals + cells, squares + cells * cells
            for kind, own in enumerate((counts, totals, squares)):
                store(
                    sums, (kind, group, first), own if is_kept[group] else load(sums, (kind, 0, first)) - own
                )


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
