"""How often each coin comes up heads while nothing changes: exactly, or between bounds that allow for a fit.

A bet that is fair at a coin's bound is unfair at every rate inside it. So the bounds are all that the
false-alarm promise rests on: not the fitted couplings, and not the fitted structure.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from isingwatch.core.arrays import Floats, Integers, Spins
from isingwatch.model.coins import ALONE, SUREST, toss_counts
from isingwatch.model.inference import is_tractable, node_probabilities, pair_probabilities
from isingwatch.model.ising import Ising
from isingwatch.model.sampling import SAMPLED_ROWS

_BLOCKS = 24
"""Memory shows in how much the rates of this many stretches of the rows differ."""
_CLEARLY_SLOWER = 2.0
"""Chance alone seldom makes the stretches of one coin differ this much more than is typical."""
_CLEAR_MEMORY = 3.5
"""In standard errors."""
_COINS_IN_SAMPLE = 300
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
    heads, tails = toss_counts(spins, pairs)
    inflation = _inflation(spins, pairs, heads, tails)
    sample = np.linspace(0, len(pairs) - 1, min(len(pairs), _COINS_IN_SAMPLE)).astype(np.int64)

    def speed(stride: int) -> float:
        room = np.maximum(_TYPICAL_MOVE - _wander(spins, pairs[sample], stride), 0)
        return float(np.mean(room**2 / np.maximum(inflation[sample], stride)))

    longest = max(least_stride, len(spins) // _BLOCKS)
    stride = max(np.unique(np.geomspace(least_stride, longest, 24).round().astype(int)).tolist(), key=speed)
    rates = rates_of_counts(heads / inflation, tails / inflation, len(pairs))
    wander = _wander(spins, pairs, stride) * np.sqrt(rates.centre * (1 - rates.centre))
    left = np.maximum(inflation / stride, 1)
    return Rates.of(rates.low - wander, rates.centre, rates.high + wander, left), stride


def _inflation(spins: Spins, pairs: Integers, heads: Floats, tails: Floats) -> Floats:
    """How many successive tosses are worth one independent toss."""
    rate = (heads + 0.5) / (heads + tails + 1)
    squares = np.zeros(len(pairs))
    for block in np.array_split(spins, _BLOCKS):
        block_heads, block_tails = toss_counts(block, pairs)
        squares += (block_heads - rate * (block_heads + block_tails)) ** 2
    own = squares / ((heads + tails + 1) * rate * (1 - rate)) * _BLOCKS / (_BLOCKS - 1)
    # One coin's figure is rough, so it stands only where it is clearly above the typical one.
    varies = np.minimum(heads, tails) > 0
    typical = max(float(np.median(own[varies])), 1.0) if varies.any() else 1.0
    return np.where(own > _CLEARLY_SLOWER * typical, own, typical)


def _wander(spins: Spins, pairs: Integers, stride: int) -> Floats:
    """How far a coin's rate strays, given the tosses a stride or more ago, in a toss's deviations."""
    # A cycle that one lag happens to miss shows at twice that lag.
    return np.sqrt(np.maximum(_memory(spins, pairs, stride), _memory(spins, pairs, 2 * stride)))


def _memory(spins: Spins, pairs: Integers, lag: int) -> Floats:
    """Each coin's absolute correlation with itself `lag` rows before, or 0 where chance could explain it."""
    now, before = spins[lag:], spins[:-lag]
    alike, unlike = toss_counts(now * before, pairs)
    rows = np.maximum(alike + unlike, 1)
    heads_now, heads_before = (
        toss_counts(a * np.abs(b), pairs)[0] for a, b in ((now, before), (before, now))
    )
    surplus = np.abs((heads_now + heads_before - unlike) / 2 - heads_now * heads_before / rows)
    most = np.sqrt(heads_now * (rows - heads_now) * heads_before * (rows - heads_before)) / rows
    # Two more tosses than that, as among rare ones a single coincidence is many standard errors.
    is_clear = surplus > _CLEAR_MEMORY * most / np.sqrt(rows) + 2
    return np.where(is_clear, surplus / np.maximum(most, 1e-9), 0.0)
