"""A compact list of coins. Each coin is the agreement of two columns of packed signals."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from isingwatch.arrays import Integers


class Family(IntEnum):
    PAIR = 0
    """Whether two nodes agree."""
    RATE = 1
    """A node itself: its agreement with a signal that is always up."""
    PREDICTION = 2
    SIZE = 3
    BOTH_RARE = 4
    """Whether two rarely firing nodes both fire, on the rows where either does."""
    ONE_RARE = 5
    """A node, on the rows where a rarely firing one fires."""


# Columns of `CoinRuns.table`.
LEFT, RIGHT, FAMILY, FIRST_COIN = range(4)


@dataclass(frozen=True)
class CoinRuns:
    """Each run pairs one signal with consecutive others. A last row marks the end of the coins."""

    table: Integers

    @classmethod
    def of(cls, *groups: tuple[Integers | int, Integers | int, Integers | int, Integers | int]) -> "CoinRuns":
        """From groups of (left signals, first right signals, lengths, families)."""
        runs = np.vstack([np.column_stack(np.broadcast_arrays(*group)) for group in groups])
        left, right, lengths, family = runs[runs[:, 2] > 0].T
        table = np.zeros((len(left) + 1, 4), np.int64)
        table[:-1, LEFT], table[:-1, RIGHT], table[:-1, FAMILY] = left, right, family
        table[1:, FIRST_COIN] = np.cumsum(lengths)
        return cls(table)

    def __len__(self) -> int:
        return int(self.table[-1, FIRST_COIN])

    def look_up(self, coins: Integers) -> tuple[Integers, Integers, Integers]:
        """The left signal, right signal and family of these coins."""
        table = self.table
        runs = np.searchsorted(table[:, FIRST_COIN], coins, "right") - 1
        return table[runs, LEFT], table[runs, RIGHT] + coins - table[runs, FIRST_COIN], table[runs, FAMILY]

    def sample(self, most: int) -> tuple["CoinRuns", Integers]:
        """Up to `most` coins of each family, evenly spread, and the size of each family."""
        lengths = np.diff(self.table[:, FIRST_COIN])
        sizes = np.bincount(self.table[:-1, FAMILY], lengths, len(Family)).astype(np.int64)
        chosen = [np.empty(0, np.int64)]
        for family in np.flatnonzero(sizes):
            runs = np.flatnonzero(self.table[:-1, FAMILY] == family)
            ends = np.cumsum(lengths[runs])
            ranks = np.linspace(0, ends[-1] - 1, min(most, ends[-1])).round().astype(np.int64)
            holders = np.searchsorted(ends, ranks, "right")
            chosen.append(self.table[runs[holders] + 1, FIRST_COIN] - (ends[holders] - ranks))
        left, right, families = self.look_up(np.concatenate(chosen))
        return CoinRuns.of((left, right, 1, families)), sizes
