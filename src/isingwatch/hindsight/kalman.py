"""The likelihood of a series that is a level that steps or drifts, plus a slow part, plus noise.

The state is the level and the slow part, an AR(1) series. Series are in spreads, and NaN is missing.
"""

import math

import numpy as np

from isingwatch.core.arrays import Flags, Floats
from isingwatch.core.compiling import inlined, kernel

_VAGUE = 1e3
"""The variance of the first level, and of a step: so large that the rows alone decide them."""
_FACTORS_PER_LOGARITHM = 16


@inlined
def _predicted(
    level: float, shared: float, slow: float, move: float, keeps: float, variance: float
) -> tuple[float, float, float]:
    """The state's covariance one place later, when the level may `move` with this variance."""
    return level + move, shared * keeps, variance + keeps * keeps * (slow - variance)


@inlined
def _updated(level: float, shared: float, slow: float, weight: float) -> tuple[float, float, float]:
    """The same after a value whose error has this precision."""
    first, second = level + shared, shared + slow
    return level - first * first * weight, shared - first * second * weight, slow - second * second * weight


@kernel
def errors(
    values: Floats,
    noise: Floats,
    steps: Flags,
    seam: int,
    shock: int,
    keeps: Floats,
    variances: Floats,
    drifts: Floats,
) -> tuple[Floats, Floats]:
    """For each law, the sum of squared standard errors, and the logarithm of their variances' product.

    At `seam` the slow part starts afresh, and the level has drifted for half the series' length.
    At `shock` the slow part may jump by any amount.
    """
    count = len(keeps)
    squares, logarithms, product = np.zeros(count), np.zeros(count), np.ones(count)
    levels, slows = np.zeros(count), np.zeros(count)
    firsts, shareds, seconds = np.full(count, _VAGUE), np.zeros(count), variances.copy()
    for place in range(len(values)):
        seen = values[place] == values[place]
        value, own = (values[place], noise[place]) if seen else (0.0, 1.0)
        goes_on, present, step = 1.0 * (place != seam), 1.0 * seen, _VAGUE * steps[place]
        elapsed, jump = 1.0 if place != seam else len(values) / 2, _VAGUE * (place == shock)
        for law in range(count):
            keep = keeps[law] * goes_on
            first, shared, second = _predicted(
                firsts[law], shareds[law], seconds[law], step + elapsed * drifts[law], keep, variances[law]
            )
            second += jump
            doubt = first + 2 * shared + second + own
            weight, error = present / doubt, value - levels[law] - keep * slows[law]
            levels[law] += (first + shared) * weight * error
            slows[law] = keep * slows[law] + (shared + second) * weight * error
            firsts[law], shareds[law], seconds[law] = _updated(first, shared, second, weight)
            squares[law] += weight * error * error
            product[law] *= present * doubt + (1 - present)
        if (len(values) - 1 - place) % _FACTORS_PER_LOGARITHM == 0:
            for law in range(count):
                logarithms[law] += math.log(product[law])
                product[law] = 1.0
    return squares, logarithms


@kernel
def step_scores(
    values: Floats, noise: Floats, steps: Flags, seam: int, keep: float, variance: float, drift: float
) -> tuple[Floats, Floats]:
    """For a further step before each place: its size in standard errors, and that standard error.

    It is de Jong and Penzer's backward pass (Diagnosing shocks in time series, JASA 93, 1998).
    """
    count = len(values)
    trail = np.zeros((count, 4))
    level = slow = shared = 0.0
    first, second = _VAGUE, variance
    for place in range(count):
        kept = keep * (place != seam)
        move = _VAGUE * steps[place] + drift * (1.0 if place != seam else count / 2)
        first, shared, second = _predicted(first, shared, second, move, kept, variance)
        slow *= kept
        if values[place] == values[place]:
            weight, error = 1 / (first + 2 * shared + second + noise[place]), values[place] - level - slow
            trail[place, 0], trail[place, 1] = weight * error, weight
            trail[place, 2], trail[place, 3] = (first + shared) * weight, (shared + second) * weight
            level += trail[place, 2] * error
            slow += trail[place, 3] * error
            first, shared, second = _updated(first, shared, second, weight)

    scores, spreads = np.zeros(count), np.zeros(count)
    level = slow = first = shared = second = 0.0
    for place in range(count - 1, -1, -1):
        gain, slow_gain = trail[place, 2], trail[place, 3]
        pull = trail[place, 0] - gain * level - slow_gain * slow
        level, slow = level + pull, slow + pull
        left, right = gain * first + slow_gain * shared, gain * shared + slow_gain * second
        own = trail[place, 1] + gain * left + slow_gain * right
        first, shared, second = first - 2 * left + own, shared - left - right + own, second - 2 * right + own
        spreads[place] = 1 / math.sqrt(max(first, 0.0) + 1 / _VAGUE)
        scores[place] = level * spreads[place]
        kept = keep * (place != seam)
        slow, shared, second = slow * kept, shared * kept, second * kept * kept
    return scores, spreads
