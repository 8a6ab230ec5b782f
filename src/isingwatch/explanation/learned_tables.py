"""Every pair's 2 x 2 table over a stretch of rows, and what to call a change in its correlation."""

from dataclasses import dataclass

import numpy as np

from isingwatch.alarm import Kind
from isingwatch.arrays import Flags, Floats, Spins

_LARGEST_NOTHING = 0.35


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
        """Pearson's; zero where a node does not vary."""
        variances = self.rows**2 - self.sums**2
        scale = np.sqrt(variances * variances.T)
        return np.asarray(
            (self.rows * self.products - self.sums * self.sums.T) / np.where(scale > 0, scale, np.inf)
        )

    def log_odds_ratios(self) -> tuple[Floats, Floats]:
        """The part of each table that its margins leave free, and that estimate's variance."""
        agree, differ = ([self.cell(sign, sign * way) + 0.5 for sign in (1, -1)] for way in (1, -1))
        variances = 1 / agree[0] + 1 / agree[1] + 1 / differ[0] + 1 / differ[1]
        return np.log(agree[0] * agree[1] / (differ[0] * differ[1])), variances


def link_kind(before: float, after: float, error_before: float, error_after: float) -> Kind:
    """From two correlations and their standard errors. The word always fits the two figures."""
    # The alarm came because the new rows looked extreme, so they overstate the change.
    doubt_after = (3 if before * after < 0 else 2) * error_after
    if is_negligible(before, after) and abs(before) <= 3 * error_before:
        return "added"
    if is_negligible(after, before) and abs(after) <= doubt_after:
        return "removed"
    if before * after < 0:
        return "flipped"
    return "strengthened" if abs(after) > abs(before) else "weakened"


def is_negligible(correlation: float, beside: float) -> bool:
    """Whether a reader would accept it as the figure of no link at all."""
    return abs(correlation) <= min(abs(beside) / 2, _LARGEST_NOTHING)
