"""A set of coins whose bias is known, stored so that fair pairs cost no memory."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from isingwatch.core.arrays import Floats, Integers, Spins

ALONE = -1
"""The second member of a coin that is a single node."""

SUREST = 1e-12
"""No bias is nearer than this to 0 or 1, so that every score is finite."""


@dataclass(frozen=True)
class Coins:
    """Any two columns in different `groups` make a fair coin. The other coins are listed."""

    groups: Integers
    pairs: Integers
    biases: Floats
    """For each listed pair, the probability that its product is +1."""

    @classmethod
    def of(cls, groups: ArrayLike, pairs: ArrayLike = (), biases: ArrayLike = ()) -> "Coins":
        return cls(
            np.unique(np.asarray(groups), return_inverse=True)[1].astype(np.int64),
            np.asarray(pairs, np.int64).reshape(-1, 2),
            np.clip(np.asarray(biases, np.float64), SUREST, 1 - SUREST),
        )

    @classmethod
    def listed(cls, columns: int, pairs: ArrayLike, biases: ArrayLike) -> "Coins":
        return cls.of(np.zeros(columns), pairs, biases)

    @property
    def columns(self) -> int:
        return len(self.groups)

    @cached_property
    def across(self) -> int:
        """How many pairs have their ends in different groups."""
        return (self.columns**2 - int((np.bincount(self.groups) ** 2).sum())) // 2

    def __len__(self) -> int:
        return self.across + len(self.pairs)

    def spelled_out(self) -> "Coins":
        """The same coins, all of them listed."""
        if not self.across:
            return self
        fair = np.argwhere(np.triu(self.groups[:, None] != self.groups))
        biases = np.concatenate([np.full(len(fair), 0.5), self.biases])
        return Coins.listed(self.columns, np.concatenate([fair, self.pairs]), biases)


def pairs_within(groups: Integers) -> Integers:
    """Every pair of columns in one group, the lower column first."""
    order = np.argsort(groups, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    found = [group[np.column_stack(np.triu_indices(len(group), 1))] for group in members if len(group) > 1]
    return np.concatenate(found) if found else np.empty((0, 2), np.int64)


def tosses(spins: Spins, pairs: Integers) -> Spins:
    """Rows x coins of +1, -1, or 0 where a member is missing."""
    return spins[:, pairs[:, 0]] * np.where(pairs[:, 1] == ALONE, np.int8(1), spins[:, pairs[:, 1]])


def toss_counts(spins: Spins, pairs: Integers) -> tuple[Floats, Floats]:
    """How often each coin came up +1, and how often -1."""
    if len(pairs) <= 2 * spins.shape[1]:
        values = tosses(spins, pairs)
        return (values > 0).sum(axis=0, dtype=float), (values < 0).sum(axis=0, dtype=float)
    # With a last column of ones, ALONE indexes a partner that leaves the node as it is.
    padded = np.ones((len(spins), spins.shape[1] + 1), np.float32)
    padded[:, :-1] = spins
    seen = np.abs(padded)
    sums, lengths = ((matrix.T @ matrix)[pairs[:, 0], pairs[:, 1]].astype(float) for matrix in (padded, seen))
    return (lengths + sums) / 2, (lengths - sums) / 2


def tilted(biases: ArrayLike, change: ArrayLike) -> Floats:
    """A coin's bias after its coupling has moved by `change`."""
    before = np.asarray(biases, np.float64)
    odds = before * np.exp(2 * np.clip(np.asarray(change, np.float64), -100, 100))
    return np.clip(odds / (odds + 1 - before), SUREST, 1 - SUREST)


def divergence(after: ArrayLike, before: ArrayLike) -> Floats:
    """KL(after, before) of two coins, in nats."""
    new, old = (np.clip(np.asarray(bias, np.float64), SUREST, 1 - SUREST) for bias in (after, before))
    return np.asarray(new * np.log(new / old) + (1 - new) * np.log((1 - new) / (1 - old)))
