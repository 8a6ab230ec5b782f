"""The laws that a steady feature may have: noise, plus a slow part of some strength and memory."""

from collections.abc import Sequence
from copy import copy
from itertools import pairwise, product

import numpy as np

from isingwatch.core.arrays import Floats, Integers

_BLOCKS, _MOST_BLOCKS, _USUAL_BLOCK = 192, 4096, 16
_MEMORY, _TURNS = 100, 32
"""A steady feature forgets within so many rows or, in a longer table, so many times."""
_RATIO, _RARITY = 2.5, 0.4
"""From each memory to the next. One more than those is allowed for, as a rarer case."""
_STRENGTHS = 3.2 ** np.arange(-1, 9)
"""What the slow part adds to the variance of a long mean, as a multiple of the noise's."""
_DRIFTS = (50, 400, 3000)
"""The variance of a drift over the whole table, as a multiple of that of the table's mean without it."""
_CHANCE_OF_NOISE, _ROWS_TO_TELL = 0.5, 100
"""In fewer rows a walk often passes for noise with a step, so noise is favoured less."""
_SHORTEST_REGIME, _ROWS_PER_SHORTEST = (3, 8), 16


def shortest_regime(rows: int) -> int:
    return int(np.clip(rows // _ROWS_PER_SHORTEST, *_SHORTEST_REGIME))


class Laws:
    """For the features of a table with this many rows. The first law is plain noise."""

    def __init__(self, rows: int, seam: int = -1) -> None:
        """The rows from `seam` on are another recording."""
        self.seam = seam
        self._lay_blocks(rows)
        longest = max(_MEMORY, rows / _TURNS)
        usual = longest / _RATIO ** np.arange(int(np.log(1.5 * longest / self.block) / np.log(_RATIO)) + 1)
        rare = [_RATIO * _MEMORY] * (longest < 2 * _MEMORY)
        # Each is a memory, a strength and a drift.
        steady = [(1, 0, 0), *product([*usual, *rare], _STRENGTHS, [0])]
        walks = product([32 * longest], 32 * np.append(_STRENGTHS, 3 * _STRENGTHS[-1]), [0])
        drifting = product(usual, _STRENGTHS[1::2], _DRIFTS)
        self.memories, strengths, drifts = np.array([*steady, *walks, *drifting]).T
        self.variances, self.drifts = strengths / (2 * self.memories), drifts * (1 + strengths) / rows**2
        """Of the slow part, and of the level's move in a row, as multiples of the noise's."""
        self.steady = len(steady)
        """The laws after so many wander without bound, as only a level may."""
        self.vague = np.where(np.isin(self.memories, rare) | (drifts > 0), _RARITY, 1.0)
        noise = _CHANCE_OF_NOISE * min(rows / _ROWS_TO_TELL, 1) ** 2
        self.vague *= (1 - noise) / self.vague[1 : self.steady].sum()
        self.vague[0] = noise

    def part(self, rows: int) -> "Laws":
        """The same laws, for so many of the rows."""
        part = copy(self)
        part.seam = -1
        part._lay_blocks(rows)
        return part

    def between_means(self, first: int, second: int) -> Floats:
        """For each law, the variance of the difference between the means of two stretches of so many rows."""
        turns = np.array([[first], [second]]) / self.memories
        slow = self.variances * (2 * (turns + np.expm1(-turns)) / turns**2).sum(axis=0)
        drift = self.drifts * (first + second) * (1 / 3 + (self.seam > 0) / 2)
        return np.asarray(1 / first + 1 / second + slow + drift)

    def _lay_blocks(self, rows: int) -> None:
        self.shortest = shortest_regime(rows)
        self.rows, self.block = rows, max(min(rows // _BLOCKS, _USUAL_BLOCK), rows // _MOST_BLOCKS, 1)
        self.places = 2 * rows / self.block
        """As many independent tries as a search over all rows amounts to."""

    def edges(self, cuts: Sequence[int] = ()) -> Integers:
        """Of blocks that fill each stretch between the cuts evenly."""
        bounds = sorted({0, self.rows, *cuts, max(self.seam, 0)})
        parts = []
        for start, stop in pairwise(bounds):
            count = max(round((stop - start) / self.block), 1)
            parts.append(start + np.arange(count) * (stop - start) // count)
        return np.concatenate([*parts, [self.rows]])
