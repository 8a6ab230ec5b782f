"""How far out a single value may lie, from the farthest that the baseline has."""

import numpy as np

from isingwatch.core.arrays import Floats, Values
from isingwatch.detect.values.laws.limits import MOST_BEYOND_EXCESS
from isingwatch.predict import robust
from isingwatch.stats.series import quantile

_STEEPEST_TAIL, _SLOPE_OF_NORMAL = 0.33, 0.17


def tails_of(sizes: Values) -> Floats:
    """For each column: its count of values, a high one and its worst."""
    return np.vstack([robust.counts(sizes), np.nan_to_num(robust.quantiles(sizes, [0.98, 1]))])


def far(tails: Floats, surprise: float) -> Floats:
    """For each column, the size that is passed with a chance of `exp(-surprise)` a row, by a power law."""
    worst, slopes, seen = _tails(tails)
    return np.asarray(worst * np.exp(np.minimum(slopes, _STEEPEST_TAIL) * np.maximum(surprise - seen, 1)))


def far_steps(tails: Floats, surprise: float) -> Floats:
    """As `far`, for single values with no memory: a normal tail, and a power law for what it leaves."""
    worst, slopes, seen = _tails(tails)
    heavy = np.exp(np.clip(slopes - _SLOPE_OF_NORMAL, 0, _STEEPEST_TAIL) * np.maximum(surprise - seen, 1))
    return np.asarray(MOST_BEYOND_EXCESS * worst * np.sqrt(np.maximum(surprise / seen, 1)) * heavy)


def _tails(tails: Floats) -> tuple[Floats, Floats, Floats]:
    """For each column: its worst, the slope of its tail (Hill) or of its kin's, and its worst's surprise."""
    counts, (high, worst) = np.maximum(tails[0], 100), tails[1:]
    slopes = np.log(np.maximum(worst / np.maximum(high, 1), 1)) / np.log(0.02 * counts)
    return np.maximum(worst, 1.5), np.maximum(slopes, quantile(slopes, 0.5)), np.log(counts)
