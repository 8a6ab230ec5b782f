"""How often each coin comes up heads while nothing changes: exactly, or between bounds that allow for a fit.

A bet that is fair at a coin's bound is unfair at every rate inside it. So the bounds are all that the
false-alarm promise rests on: not the fitted couplings, and not the fitted structure.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from isingwatch.budget.memory import Memory
from isingwatch.core.arrays import Floats, Integers, Spins
from isingwatch.model.coins import ALONE, SUREST, toss_counts
from isingwatch.model.inference import is_tractable, node_probabilities, pair_probabilities
from isingwatch.model.ising import Ising
from isingwatch.model.sampling import SAMPLED_ROWS

_COINS_IN_SAMPLE = 300
_FEWEST_STRIDES = 24
_TYPICAL_MOVE = 0.5
"""In standard deviations of a toss: the change that the stride is chosen for."""


@dataclass(frozen=True)
class Rates:
    low: Floats
    centre: Floats
    high: Floats
    inflation: Floats
    """How many of the tosses that are weighed are worth one independent toss."""

    @classmethod
    def of(cls, low: ArrayLike, centre: ArrayLike, high: ArrayLike, inflation: ArrayLike = 1.0) -> "Rates":
        bounded = [np.clip(np.asarray(rate, float), SUREST, 1 - SUREST) for rate in (low, centre, high)]
        return cls(bounded[0], bounded[1], bounded[2], inflation + np.zeros_like(bounded[0]))


def rates_of_model(model: Ising, pairs: Integers) -> Rates:
    if not is_tractable(model):
        heads, tails = toss_counts(model.sample(SAMPLED_ROWS, 0), pairs)
        return rates_of_counts(heads, tails, len(pairs))
    alone, exact = pairs[:, 1] == ALONE, np.empty(len(pairs))
    exact[alone] = node_probabilities(model, pairs[alone, 0])
    exact[~alone] = pair_probabilities(model, pairs[~alone])
    return Rates.of(exact, exact, exact)


def rates_of_counts(heads: Floats, tails: Floats, coins: int) -> Rates:
    """Wilson's bounds, wide enough that those of so many `coins` mostly all hold."""
    square = max(9.0, 2 * math.log(coins))
    tosses = heads + tails
    middle = (heads + square / 2) / (tosses + square)
    reach = np.sqrt(square * (heads * tails / np.maximum(tosses, 1e-9) + square / 4)) / (tosses + square)
    centre = np.clip((heads + 0.5) / (tosses + 1), middle - reach, middle + reach)
    return Rates.of(middle - reach, centre, middle + reach)


def rates_of_rows(spins: Spins, pairs: Integers, least_stride: int) -> tuple[Rates, int]:
    """From the rows of a fit, with the stride at which they hardly resemble each other.

    A reader stays while its coin looks odd, which would make evidence out of mere memory. So only one row in
    each stride is weighed. What memory is left then widens that coin's bounds, and shrinks its evidence.
    """
    some = pairs[np.linspace(0, len(pairs) - 1, min(len(pairs), _COINS_IN_SAMPLE)).astype(np.int64)]
    sample, memory = Memory(spins, some), Memory(spins, pairs)

    def speed(stride: int) -> float:
        room = np.maximum(_TYPICAL_MOVE - sample.wander(stride), 0)
        return float(np.mean(room**2 / sample.inflation(stride))) / stride

    longest = max(least_stride, len(spins) // _FEWEST_STRIDES)
    stride = max(np.unique(np.geomspace(least_stride, longest, 16).round().astype(int)).tolist(), key=speed)
    inflation = memory.inflation(1)
    rates = rates_of_counts(memory.heads / inflation, memory.tails / inflation, len(pairs))
    wander = memory.wander(stride) * np.sqrt(rates.centre * (1 - rates.centre))
    left = inflation if stride == 1 else memory.inflation(stride)
    return Rates.of(rates.low - wander, rates.centre, rates.high + wander, left), stride
