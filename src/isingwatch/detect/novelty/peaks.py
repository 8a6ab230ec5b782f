"""How high a table's novelty has gone, block by block, and so how high it should go in `arl` rows."""

import math

import numpy as np

from isingwatch.core.arrays import Json

BLOCK_ROWS = 64
"""Twice the longer subsequence, so that a brief upset fills one or two."""
RANK = 8
"""The level is reckoned from the peak of this rank, which a few real faults do not move."""
_LEAST_SCALE, _SCALE_OF_PEAK = 0.5, 0.75
"""Of the tail. With less, queues and slow loads use up the promised false alarms by themselves."""
_FEWEST_ROWS, _MOST_ROWS = 2**12, 2**18
"""The past that counts is `arl` rows, within these."""


class Peaks:
    """The latest two blocks do not count, so that an upset is not held against itself."""

    def __init__(self) -> None:
        self._peaks: dict[int, float] = {}
        """By block, oldest first. Those without novelty are left out."""
        self._ranked: tuple[tuple[int, int], list[float]] = ((0, 0), [0.0] * RANK)

    def add(self, row: int, total: float) -> None:
        block = row // BLOCK_ROWS
        self._peaks[block] = max(self._peaks.get(block, 0.0), total)
        while (oldest := next(iter(self._peaks))) < block - 1 - _MOST_ROWS // BLOCK_ROWS:
            del self._peaks[oldest]

    def highest(self, row: int, arl: float, rank: int) -> float:
        """Counted from 1."""
        stop = row // BLOCK_ROWS - 1
        start = stop - _span(row, arl) // BLOCK_ROWS
        if self._ranked[0] != (start, stop):
            peaks = []
            for block in reversed(self._peaks):
                if block < start:
                    break
                if block < stop:
                    peaks.append(self._peaks[block])
            self._ranked = (start, stop), (sorted(peaks, reverse=True) + [0.0] * RANK)[:RANK]
        return self._ranked[1][rank - 1]

    def level(self, row: int, arl: float, times: float) -> float:
        """What about so many blocks in `arl` rows exceed, and at least the peak of rank `RANK`.

        Past that peak the tail is taken to be exponential, as that of a log of distances is. Its scale is not
        fitted to the higher peaks, which are where the real faults lie.
        """
        span = _span(row, arl)
        # In a short past that rank would lie among the quiet blocks, which say nothing of the tail.
        rank = min(max(span // (4 * BLOCK_ROWS), 1), RANK)
        peak = self.highest(row, arl, rank)
        return peak + (_LEAST_SCALE + _SCALE_OF_PEAK * peak) * math.log(max(rank * arl / (times * span), 1))

    def state(self) -> Json:
        return {
            "blocks": np.array(list(self._peaks), np.int64),
            "peaks": np.array(list(self._peaks.values())),
        }

    def restore(self, state: Json) -> None:
        self._peaks = dict(zip(state["blocks"].tolist(), state["peaks"].tolist(), strict=True))
        self._ranked = (0, 0), [0.0] * RANK


def _span(row: int, arl: float) -> int:
    return max(int(min(row, max(arl, _FEWEST_ROWS), _MOST_ROWS)), 1)
