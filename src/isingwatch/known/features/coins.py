"""A set of coins whose bias is known, stored so that fair pairs cost no memory."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from isingwatch.core.arrays import Floats, Integers
from isingwatch.model.coins import SUREST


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
