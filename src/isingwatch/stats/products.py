"""The sums of products of all pairs of columns of small whole numbers.

They are exact, and take half the time of a matrix product in single precision.
"""

import numpy as np

from isingwatch.core.arrays import Values
from isingwatch.core.compiling import inlined, lean_kernel, popcount
from isingwatch.core.vectors import WIDTH, above, aligned, load, paired, smaller, store

MOST_ROWS = 2**17
"""With more, a sum of products of bytes may not fit in 32 bits."""
MISSING = -128


class Panels:
    """Row x column of bytes, laid out to be multiplied. A `MISSING` one counts as zero."""

    def __init__(self, table: Values) -> None:
        rows, self.columns = table.shape
        self._words = aligned(np.int32, -(-self.columns // WIDTH), -(-rows // 2), WIDTH)
        by_row = not table.flags.f_contiguous
        _pack(np.ascontiguousarray(table if by_row else table.T), by_row, self._words.view(np.int16))

    def times(self, other: "Panels") -> Values:
        """Its column x the other's column."""
        sums = np.empty((len(self._words) * WIDTH, len(other._words) * WIDTH), np.int32)
        _multiply(self._words, other._words, sums)
        return sums[: self.columns, : other.columns]


def sums_beside(table: Values, other: Values) -> Values:
    """(Count, sum, sum of squares) x column of `other` x column of `table`, over the rows that both have.

    Both are of bytes. If `other` has no `MISSING` cell, one row of sums stands for all.
    """
    groups = other.shape[1] if other.min(initial=0) == MISSING else 0
    cells, gappy = _padded(table), _padded(other[:, :groups])
    sums = np.zeros((3, 1 + gappy.shape[1], cells.shape[1]), np.int32)
    _add_up(cells, gappy, np.empty((WIDTH, len(cells)), np.int32), np.empty(WIDTH, np.int32), sums)
    return sums[:, bool(groups) : 1 + groups, : table.shape[1]]


def _padded(table: Values) -> Values:
    padded = np.zeros((len(table), -(-table.shape[1] // WIDTH) * WIDTH), np.int8)
    padded[:, : table.shape[1]] = table
    return padded


@lean_kernel
def _pack(cells: Values, by_row: bool, halves: Values) -> None:
    """Two rows to a word. `cells` is row x column if `by_row`, and otherwise turned."""
    for line in range(np.uint64(len(cells))):
        for place in range(np.uint64(cells.shape[1])):
            row, column = (line, place) if by_row else (place, line)
            half = column % np.uint64(WIDTH) * np.uint64(2) + row % np.uint64(2)
            cell = cells[line, place]
            halves[column // np.uint64(WIDTH), row // np.uint64(2), half] = 0 if cell == MISSING else cell


@lean_kernel
def _add_up(table: Values, other: Values, lists: Values, sizes: Values, sums: Values) -> None:
    """Over all rows, and then over those that each column of `other` has."""
    for row in range(len(table)):
        lists[0, row] = row
    _add_rows(table, lists[0], 0, False, sums)
    for first in range(0, other.shape[1], WIDTH):
        store(sizes, (0,), 0)
        present = load(sizes, (0,))
        for row in range(len(other)):
            present = present + smaller(load(other, (row, first)) - MISSING, 1)
        # The work is in the rows that are listed: a column's gaps, or the rest if those are fewer.
        is_sparse = above(len(other) // 2, present)
        for row in range(len(other)):
            lanes = above(MISSING + 1, load(other, (row, first))) ^ is_sparse
            while lanes:
                lane, lanes = popcount(~lanes & (lanes - 1)), lanes & (lanes - 1)
                lists[lane, sizes[lane]] = row
                sizes[lane] += 1
        for lane in range(WIDTH):
            _add_rows(table, lists[lane, : sizes[lane]], 1 + first + lane, not is_sparse >> lane & 1, sums)


@inlined
def _add_rows(table: Values, rows: Values, group: int, are_gaps: bool, sums: Values) -> None:
    for first in range(0, table.shape[1], WIDTH):
        counts = totals = squares = zero = load(sums, (0, group, first))
        for place in range(len(rows)):
            cells = load(table, (rows[place], first))
            present = smaller(cells - MISSING, 1)
            cells = cells & (zero - present)
            counts, totals, squares = counts + present, totals + cells, squares + cells * cells
        for kind, own in enumerate((counts, totals, squares)):
            store(sums, (kind, group, first), load(sums, (kind, 0, first)) - own if are_gaps else own)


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
