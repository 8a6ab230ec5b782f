"""A coin is the product of two nodes, or one node alone. A change of one parameter tilts its coin."""

import numpy as np
from numpy.typing import ArrayLike

from isingwatch.core.arrays import Floats, Integers, Spins

ALONE = -1
"""The second member of a coin that is a single node."""

SUREST = 1e-12
"""No bias is nearer than this to 0 or 1, so that every score is finite."""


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
