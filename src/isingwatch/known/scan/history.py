"""The recent rows as packed bits: all that the rules with windows remember."""

from typing import TypedDict

import numpy as np

from isingwatch.core.arrays import Flags, Spins
from isingwatch.known.scan.kernels.packed import (
    CACHE_LINE,
    LANES,
    LONGEST_WINDOW,
    SHORT_WORD,
    VECTOR,
    ShortWords,
    append_rows,
)

MOST_ROWS_AT_ONCE = 16_384

_MOST_WORDS = (LONGEST_WINDOW + 2 * MOST_ROWS_AT_ONCE) // SHORT_WORD


class HistoryState(TypedDict):
    positions: list[int]
    ups: ShortWords
    valid: ShortWords


class History:
    """Holds the last `LONGEST_WINDOW` rows at least, in two bits a cell.

    `ups` and `valid` are indexed by (column // LANES, row // SHORT_WORD - first_word, column % LANES), so
    that a loop over the second node of a pair reads contiguous memory. One more column, always +1, is the
    partner of the coins that are a single node.
    """

    def __init__(self, columns: int, first_row: int = 0) -> None:
        self.columns = columns
        self.oldest = self.rows = first_row
        self.first_word = first_row // SHORT_WORD
        self.complete_from = first_row
        """No cell is missing from this row on."""
        lanes = min(LANES, -(-(columns + 1) // VECTOR) * VECTOR)
        self.ups: ShortWords = _aligned(np.zeros((columns // LANES + 1, 0, lanes), np.uint32), 32)
        self.valid: ShortWords = _aligned(self.ups, 32)

    @staticmethod
    def bytes_needed(columns: int) -> int:
        # Both arrays, and their copies while they grow.
        return 4 * (columns + LANES) * _MOST_WORDS * 4

    def append(self, spins: Spins) -> None:
        """Add at most `MOST_ROWS_AT_ONCE` rows."""
        end = self.rows + len(spins)
        if end // SHORT_WORD - self.first_word >= self.ups.shape[1]:
            self._make_room(end)
        if append_rows(self.ups, self.valid, self.rows - self.first_word * SHORT_WORD, spins):
            self.complete_from = end
        self.rows = end

    def truncate(self, rows: int) -> None:
        """Forget the rows from `rows` on."""
        self.rows = rows

    def spins(self, start: int, stop: int) -> Spins:
        """Rows `start:stop`, less any leading ones older than the longest window."""
        stop = min(stop, self.rows)
        start = min(max(start, self.oldest, self.rows - LONGEST_WINDOW), stop)
        result = np.empty((stop - start, self.columns), np.int8)
        for bit in range(min(SHORT_WORD, stop - start)):
            target = result[bit::SHORT_WORD]
            word, shift = divmod(start + bit - self.first_word * SHORT_WORD, SHORT_WORD)
            ups, valid = (
                (np.hstack(list(bits[:, word : word + len(target)])) >> shift & 1).astype(np.int8)
                for bits in (self.ups, self.valid)
            )
            target[:] = (2 * ups - valid)[:, : self.columns]
        return result

    def silent(self, start: int, stop: int) -> Flags:
        """The columns with no value in rows `start:stop`, which are multiples of `SHORT_WORD`."""
        words = self.valid[:, start // SHORT_WORD - self.first_word : stop // SHORT_WORD - self.first_word]
        return np.asarray(~words.any(axis=1)).ravel()[: self.columns]

    def state(self) -> HistoryState:
        words = self.rows // SHORT_WORD - self.first_word + 1
        return {
            "positions": [self.oldest, self.rows, self.first_word, self.complete_from],
            "ups": self.ups[:, :words].copy(),
            "valid": self.valid[:, :words].copy(),
        }

    def restore(self, state: HistoryState) -> None:
        self.oldest, self.rows, self.first_word, self.complete_from = state["positions"]
        self.ups, self.valid = (_aligned(bits, bits.shape[1]) for bits in (state["ups"], state["valid"]))

    def _make_room(self, end: int) -> None:
        self.oldest = max(self.oldest, self.rows - LONGEST_WINDOW)
        first_word = self.oldest // SHORT_WORD
        needed = end // SHORT_WORD - first_word + 1
        words = max(needed, min(2 * needed, _MOST_WORDS))
        self.ups, self.valid = (
            _aligned(bits[:, first_word - self.first_word :][:, :words], words)
            for bits in (self.ups, self.valid)
        )
        self.first_word = first_word


def _aligned(bits: ShortWords, words: int) -> ShortWords:
    """A copy with room for `words` words, which starts on a cache line so that no vector straddles two."""
    size = len(bits) * words * bits.shape[2]
    spare = np.zeros(size + CACHE_LINE, np.uint32)
    skip = -spare.ctypes.data % CACHE_LINE // spare.itemsize
    result = spare[skip : skip + size].reshape(len(bits), words, bits.shape[2])
    result[:, : bits.shape[1]] = bits
    return result
