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
        cells = _padded(table, rows + rows % 2)
        self._words = aligned(np.int32, cells.shape[1] // WIDTH, len(cells) // 2, WIDTH, cleared=False)
        _pack(cells, self._words)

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
    cells, gappy = _padded(table, len(table)), _padded(other[:, :groups], len(table))
    sums = np.zeros((3, 1 + gappy.shape[1], cells.shape[1]), np.int32)
    _add_up(cells, gappy, np.empty((WIDTH, len(cells)), np.int32), np.empty(WIDTH, np.int32), sums)
    return sums[:, bool(groups) : 1 + groups, : table.shape[1]]


def _padded(table: Values, rows: int) -> Values:
    """With zeros, to so many rows and to whole panels."""
    padded = np.zeros((rows, -(-table.shape[1] // WIDTH) * WIDTH), np.int8)
    padded[: len(table), : table.shape[1]] = table
    return padded


@lean_kernel
def _pack(cells: Values, words: Values) -> None:
    """Two rows to a word."""
    for panel in range(len(words)):
        for pair in range(words.shape[1]):
            low, high = load(cells, (2 * pair, panel * WIDTH)), load(cells, (2 * pair + 1, panel * WIDTH))
            low, high = low * smaller(low - MISSING, 1), high * smaller(high - MISSING, 1)
            store(words, (panel, pair, 0), low & 0xFFFF | high << 16)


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
        # Eight sums at a time, so that none waits for its last addition.
        for column in range(0, len(sums), 8):
            left, lane = np.uint64(column // WIDTH), np.uint64(column % WIDTH)
            store(sums, (column, right * WIDTH), 0)
            a = b = c = d = e = f = g = h = load(sums, (column, right * WIDTH))
            for pair in range(rights.shape[1]):
                cells, own = load(rights, (right, pair, 0)), lefts[left, pair, lane:]
                a, b = a + paired(cells, own[0]), b + paired(cells, own[1])
                c, d = c + paired(cells, own[2]), d + paired(cells, own[3])
                e, f = e + paired(cells, own[4]), f + paired(cells, own[5])
                g, h = g + paired(cells, own[6]), h + paired(cells, own[7])
            for place, total in enumerate((a, b, c, d, e, f, g, h)):
                store(sums, (column + place, right * WIDTH), total)
