"""From a feature's memory and tails to its limits.

A normal window of each length may reach its one of `scores`.

Theory gives a limit, and the baseline's own worst windows raise any that they show to be too low.
"""

from dataclasses import dataclass

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Values
from isingwatch.detect.values.laws.null_statistics import NullStatistics
from isingwatch.predict import robust
from isingwatch.stats.series import quantile

_SLACK = 0.3
"""In standard errors: the worst of many normal windows seldom passes what is expected of it by more."""
_WILDER_SHARE = 0.8
_POWER_OF_EXCESS, _MOST_BEYOND_EXCESS = 3.0, 1.7
"""Tails that are too heavy as far out as the baseline reaches are heavier still as far out as a limit
lies."""
_POWER_OF_STRETCH = 0.67
"""How a limit grows with its surprise, at most. It would be 0.5 for normal tails, and 1 for exponential
ones."""
_MARGIN_OF_MEMORY, _MOST_FOR_MEMORY, _NO_MEMORY = 0.4, 0.15, 1.05
_MOST_FOR_UNEVENNESS = 0.2
_LEAST_PER_NAT, _MARGIN_PER_NAT = 0.04, 0.35
"""What each nat of reach adds: to any limit, and as a share of its margin."""
_FEWEST_LOOKS = 8
_ROWS_IN_A_BURST = 64
_STEEPEST_TAIL, _SLOPE_OF_NORMAL = 0.33, 0.17
_SURELY_RISES, _BASELINES_AHEAD = 4.0, 1.5
"""A trend may go on. Watching lasts until this many baselines after the baseline's middle."""


@dataclass(frozen=True)
class PooledPrior:
    """What features of one kind have in common."""

    log_prior: Floats
    excess: Floats
    """Side x length: by how much the worst windows of the wilder ones pass what their laws expect."""
    bursts: float

    @classmethod
    def of(cls, null: NullStatistics, lengths: Integers) -> "PooledPrior":
        log_prior = null.fit.log_prior()
        usual = null.fit.usual(log_prior, lengths)
        excess = _excess(null, lengths, usual * _lift(null, usual, lengths, np.ones(len(lengths))))
        bursts, error = quantile(np.column_stack([null.bursts, null.burst_errors]), 0.5)
        return cls(
            log_prior, quantile(excess, _WILDER_SHARE), float(bursts - 1.5 * error / np.sqrt(len(excess)))
        )


@dataclass(frozen=True)
class Reach:
    """How far the promise reaches beyond what the baseline has shown.

    Plain noise shows its whole law in a few rows. Rows that have memory, or whose size comes in spells, can
    do much that no baseline has shown, and every fitted law errs on the rash side for them.
    """

    beyond: float
    """The logarithm of how many times more rows are promised than the baseline can vouch for."""
    unevenness: Floats
    """For each feature: how much its columns' size varies from one spell to the next, over that of noise."""
    is_near_normal: bool = False
    """If so, the fitted law needs no margin within the baseline's own reach."""

    def caution(self, memory: Floats) -> Floats:
        """Feature x length: a factor for the limits. `memory` is that by which it widens a window's mean."""
        margin = np.clip(_MARGIN_OF_MEMORY * (memory - _NO_MEMORY), 0, _MOST_FOR_MEMORY)
        margin += np.clip(self.unevenness - 1, 0, _MOST_FOR_UNEVENNESS)[:, None]
        times = (not self.is_near_normal) + _MARGIN_PER_NAT * self.beyond
        return np.asarray(least_caution(self.beyond) + times * margin)


def least_caution(beyond: float) -> float:
    """That of plain noise."""
    return 1 + _LEAST_PER_NAT * beyond


def normal(null: NullStatistics, lengths: Integers, scores: Floats, reach: Reach) -> Floats:
    """Feature x length, for memory alone."""
    usual, widest = _deviations(null, null.fit.log_prior(), lengths, scores)
    return np.asarray(widest * scores * reach.caution(usual / null.independent_errors(lengths)))


def symmetric(
    null: NullStatistics,
    pooled: PooledPrior,
    lengths: Integers,
    scores: Floats,
    reach: Reach,
    least_memory: Floats,
) -> Floats:
    """Feature x length, for features whose skewness is allowed for in another way.

    `least_memory` is a factor by which each one's windows are known by other means to be wider than noise's.
    """
    usual, widest = _deviations(null, pooled.log_prior, lengths, scores)
    plain = null.independent_errors(lengths)
    usual = np.maximum(usual, plain * least_memory[:, None])
    excess = np.maximum(_excess(null, lengths, usual), pooled.excess).max(axis=1)
    tails = usual * np.maximum(_beyond(excess), _swell(null, pooled, lengths, scores))
    return np.asarray(scores * np.maximum(widest, tails) * reach.caution(usual / plain))


def skewed(null: NullStatistics, lengths: Integers, scores: Floats, reach: Reach) -> Floats:
    """Feature x (fall, rise) x length, for features that share one pooled prior."""
    pooled = PooledPrior.of(null, lengths)
    usual, widest = _deviations(null, pooled.log_prior, lengths, scores)
    own, far_out = _excess(null, lengths, usual), _quantiles(null, usual, scores)
    tame = np.minimum(far_out, scores)
    tails = np.maximum(
        far_out * _beyond(np.maximum(own, pooled.excess)),
        _swell(null, pooled, lengths, scores)[:, None] * tame,
    )
    # Doubt about the law, and the tails under the likeliest law, are two ways to stray. They seldom come
    # together.
    allowed = np.maximum(usual[:, None] * tails, widest[:, None] * tame)

    # Where the baseline holds many windows, no limit need lie far beyond the worst of them.
    looks = 2 * null.counts[:, None] / np.maximum(lengths, usual**2 * lengths / null.variances[:, None])
    stretch = (scores**2 / 2 / np.log(np.maximum(looks / 2, 1.001))) ** _POWER_OF_STRETCH
    worst = null.worst * np.maximum(pooled.excess / np.maximum(own, 1e-9), 1)
    enough = np.maximum(
        worst * stretch[:, None], np.maximum(null.independent_errors(lengths), usual)[:, None] * tame
    )
    allowed = np.where(looks[:, None] < _FEWEST_LOOKS, allowed, np.minimum(allowed, enough))
    allowed *= reach.caution(usual / null.independent_errors(lengths))[:, None]

    trend = null.rises * (np.abs(null.rises) > _SURELY_RISES * null.rise_errors)
    return np.asarray(allowed + _BASELINES_AHEAD * np.maximum(np.outer(trend, [-1, 1]), 0)[:, :, None])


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
    return np.asarray(_MOST_BEYOND_EXCESS * worst * np.sqrt(np.maximum(surprise / seen, 1)) * heavy)


def _tails(tails: Floats) -> tuple[Floats, Floats, Floats]:
    """For each column: its worst, the slope of its tail (Hill) or of its kin's, and its worst's surprise."""
    counts, (high, worst) = np.maximum(tails[0], 100), tails[1:]
    slopes = np.log(np.maximum(worst / np.maximum(high, 1), 1)) / np.log(0.02 * counts)
    return np.maximum(worst, 1.5), np.maximum(slopes, np.median(slopes)), np.log(counts)


def _deviations(
    null: NullStatistics, log_prior: Floats, lengths: Integers, scores: Floats
) -> tuple[Floats, Floats]:
    """Feature x length: of a window's mean by the likeliest law, and the one to allow for."""
    usual = null.fit.usual(log_prior, lengths)
    lift = _lift(null, usual, lengths, scores)
    return usual * lift, null.fit.widest(log_prior, lengths, scores) * lift


def _lift(null: NullStatistics, usual: Floats, lengths: Integers, scores: Floats) -> Floats:
    plain = null.independent_errors(lengths)
    counts, kurtosis = np.maximum(null.counts[:, None], 1), null.kurtosis[:, None]
    # Where no law fits, the windows speak for themselves, less their sampling error.
    seen = null.spreads / (1 + np.sqrt(np.maximum(lengths, kurtosis / 4 + 1) / counts))
    lift = np.maximum(np.maximum(seen, plain) / usual, 1)
    # The variance itself is an estimate, as in Student's t. It is a poor one if large values are few and
    # lasting.
    lasting = np.clip((usual / plain) ** 2, 1, 8)
    freedom = np.maximum(2 * counts / (2 + np.clip(kurtosis, 0, 6) * lasting), scores**2)
    return np.asarray(lift * np.sqrt(np.expm1(scores**2 / freedom) * freedom) / scores)


def _quantiles(null: NullStatistics, deviations: Floats, scores: Floats) -> Floats:
    """Feature x side x length: `scores` as quantiles of a gamma law of the windows' skewness (Wilson and
    Hilferty)."""
    # Tails that are heavier than the skewness implies count as skewness on both sides.
    heavy = np.sqrt(np.maximum(null.kurtosis - 1.5 * null.skewness**2 - 0.5, 0)) / 3
    skew = np.outer(null.skewness, [-1, 1]) + heavy[:, None]
    shrink = np.minimum(deviations / np.sqrt(null.variances[:, None]), 1)
    bend = skew[:, :, None] * (shrink * scores)[:, None] / 6
    bend = np.maximum(bend, np.maximum(bend / 2, -0.5))
    return np.asarray(np.atleast_2d(scores)[:, None] * (1 + bend + np.minimum(bend**2, np.abs(bend)) / 3))


def _excess(null: NullStatistics, lengths: Integers, deviations: Floats) -> Floats:
    """Feature x side x length: the worst window, over what was to be expected of the worst of so many."""
    memory = (deviations**2 * lengths / null.variances[:, None]).max(axis=1, keepdims=True)
    looks = np.maximum(null.counts[:, None] * np.minimum(4 / np.maximum(lengths, memory), 1), 3)
    return np.asarray(
        null.worst / deviations[:, None] / _quantiles(null, deviations, np.sqrt(2 * np.log(looks)) + _SLACK)
    )


def _beyond(excess: Floats) -> Floats:
    return np.asarray(np.maximum(np.minimum(excess**_POWER_OF_EXCESS, excess * _MOST_BEYOND_EXCESS), 1))


def _swell(null: NullStatistics, pooled: PooledPrior, lengths: Integers, scores: Floats) -> Floats:
    """Feature x length.

    If the local variance is log-normal, the likeliest way to stray is to do so while it is high.
    """
    bursts = np.maximum(np.maximum(null.bursts - 2.5 * null.burst_errors, pooled.bursts), 0)
    room = np.minimum(bursts[:, None] / (1 + lengths / _ROWS_IN_A_BURST), 1) + 1e-9
    rise = np.sqrt(1 + room * scores**2) - 1
    return np.asarray(np.sqrt(np.exp(rise - room / 2) * 2 * rise / room) / scores)
