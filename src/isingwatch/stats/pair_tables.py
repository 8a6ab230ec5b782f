"""Every pair's 2 x 2 table over a stretch of rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from isingwatch.core.arrays import Flags, Floats, Spins

RARE = 0.15
"""A state is rare if it holds on less than this share of the rows."""


def is_rare(means: Floats) -> Flags:
    """Whether nodes with these mean spins have a rare state."""
    return np.abs(means) > 1 - 2 * RARE


def pearson(
    rows: ArrayLike,
    products: ArrayLike,
    sums: Sequence[ArrayLike],
    squares: Sequence[ArrayLike] | None = None,
) -> Floats:
    """From sums over the rows; zero where a column does not vary. Spins need no `squares`."""
    count, left, right = (np.asarray(part, float) for part in (rows, *sums))
    left_squares, right_squares = (count, count) if squares is None else squares
    # Without gaps, each side's figures are one for each column, and only the result is large.
    variances = count * left_squares - left**2, count * right_squares - right**2
    found = np.asarray(count * products - left * right)
    for variance in variances:
        found *= 1 / np.sqrt(np.where(variance > 0, variance, np.inf))
    return np.clip(found, -1, 1, out=found)


@dataclass(frozen=True)
class PairTables:
    """Node x node arrays, over the rows where both nodes are present."""

    rows: Floats
    products: Floats
    sums: Floats
    """`sums[a, b]` adds up node a."""

    @classmethod
    def of(cls, spins: Spins) -> "PairTables":
        # Single precision is exact for sums of this size, whatever their order.
        values = spins.astype(np.float32)
        present = np.abs(values)
        return cls(
            *(
                (left.T @ right).astype(float)
                for left, right in [(present, present), (values, values), (values, present)]
            )
        )

    @property
    def agreements(self) -> Floats:
        return (self.rows + self.products) / 2

    @property
    def both_vary(self) -> Flags:
        varies = np.abs(self.sums) < self.rows
        return np.asarray(varies & varies.T)

    def cell(self, left: Floats | int, right: Floats | int) -> Floats:
        """The number of rows with these two spins."""
        return (
            np.asarray(self.rows + left * self.sums + right * self.sums.T + left * right * self.products) / 4
        )

    def correlations(self) -> Floats:
        return pearson(self.rows, self.products, (self.sums, self.sums.T))

    def log_odds_ratios(self) -> tuple[Floats, Floats]:
        """The part of each table that its margins leave free, and that estimate's variance."""
        agree, differ = ([self.cell(sign, sign * way) + 0.5 for sign in (1, -1)] for way in (1, -1))
        variances = 1 / agree[0] + 1 / agree[1] + 1 / differ[0] + 1 / differ[1]
        return np.log(agree[0] * agree[1] / (differ[0] * differ[1])), variances
