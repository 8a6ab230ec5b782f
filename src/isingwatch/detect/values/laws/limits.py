"""From a feature's memory and tails to its limits.

A normal window of each length may reach its one of `scores`.

Theory gives a limit, and the baseline's own worst windows raise any that they show to be too low.
"""

from typing import NamedTuple

import numpy as np

from isingwatch.core.arrays import Floats, Integers
from isingwatch.core.compiling import lean_kernel, part
from isingwatch.detect.values.laws.memory import USUAL, WIDEST, Fit
from isingwatch.detect.values.laws.null_statistics import Figures, NullStatistics
from isingwatch.stats.series import quantile

_SLACK = 0.3
"""In standard errors: the worst of many normal windows seldom passes what is expected of it by more."""
_WILDER_SHARE = 0.8
MOST_BEYOND_EXCESS = 1.7
"""Tails that are too heavy as far out as the baseline reaches are heavier still as far out as a limit lies:
by the cube, or this many times."""
_POWER_OF_STRETCH = 0.67
"""How a limit grows with its surprise, at most. It would be 0.5 for normal tails, and 1 for exponential
ones."""
_MARGIN_OF_MEMORY, _MOST_FOR_MEMORY, _NO_MEMORY = 0.4, 0.15, 1.05
_MOST_FOR_UNEVENNESS = 0.2
_LEAST_PER_NAT, _MARGIN_PER_NAT = 0.04, 0.35
"""What each nat of reach adds: to any limit, and as a share of its margin."""
_FEWEST_LOOKS = 8
_ROWS_IN_A_BURST = 64
_SURELY_RISES, _BASELINES_AHEAD = 4.0, 1.5
"""A trend may go on. Watching lasts until this many baselines after the baseline's middle."""


class PooledPrior(NamedTuple):
    """What features of one kind have in common."""

    log_prior: Floats
    excess: Floats
    """Side x length: by how much the worst windows of the wilder ones pass what their laws expect."""
    bursts: float

    @classmethod
    def of(cls, null: NullStatistics, fit: Fit, lengths: Integers) -> "PooledPrior":
        log_prior = fit.log_prior()
        excess = _excess(null, lengths, _deviations(null, fit, log_prior, lengths, np.ones(len(lengths))))
        bursts, error = quantile(null["bursts"], 0.5), quantile(null["burst_error"], 0.5)
        return cls(log_prior, quantile(excess, _WILDER_SHARE), float(bursts - 1.5 * error / len(null) ** 0.5))


class Reach(NamedTuple):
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


def least_caution(beyond: float) -> float:
    """That of plain noise."""
    return 1 + _LEAST_PER_NAT * beyond


def normal(null: NullStatistics, lengths: Integers, scores: Floats, reach: Reach) -> Floats:
    """Feature x length, for memory alone."""
    fit = Fit(null)
    deviations = _deviations(null, fit, fit.log_prior(), lengths, scores)
    return np.asarray(deviations[:, WIDEST] * scores * _caution(null, deviations, reach))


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
    deviations = _deviations(null, Fit(null), pooled.log_prior, lengths, scores, least_memory)
    limits = _caution(null, deviations, reach)
    _scale_symmetric(null, pooled, lengths, scores, deviations, _excess(null, lengths, deviations), limits)
    return limits


def skewed(null: NullStatistics, lengths: Integers, scores: Floats, reach: Reach) -> Floats:
    """Feature x (fall, rise) x length, for features that share one pooled prior."""
    pooled = PooledPrior.of(null, fit := Fit(null), lengths)
    deviations = _deviations(null, fit, pooled.log_prior, lengths, scores)
    excess, caution = _excess(null, lengths, deviations), _caution(null, deviations, reach)
    limits = np.empty(excess.shape)
    _write_skewed(null, pooled, lengths, scores, deviations, excess, caution, limits)
    return limits


def _deviations(
    null: NullStatistics,
    fit: Fit,
    log_prior: Floats,
    lengths: Integers,
    scores: Floats,
    least_memory: Floats | None = None,
) -> Floats:
    """As the fit's, with what the windows themselves show."""
    deviations = fit.deviations(log_prior, lengths, scores)
    _lift(null, lengths, scores, np.ones(len(null)) if least_memory is None else least_memory, deviations)
    return deviations


def _excess(null: NullStatistics, lengths: Integers, deviations: Floats) -> Floats:
    """Feature x side x length: the worst window, over what was to be expected of the worst of so many."""
    excess = np.empty(deviations.shape)
    _write_excess(null, lengths, deviations, excess)
    return excess


def _caution(null: NullStatistics, deviations: Floats, reach: Reach) -> Floats:
    """Feature x length: a factor for the limits."""
    times, caution = (
        (not reach.is_near_normal) + _MARGIN_PER_NAT * reach.beyond,
        np.empty(deviations.shape[::2]),
    )
    _write_caution(null, deviations, reach.unevenness, least_caution(reach.beyond), times, caution)
    return caution


@lean_kernel
def _lift(
    null: NullStatistics, lengths: Integers, scores: Floats, least_memory: Floats, deviations: Floats
) -> None:
    for feature in range(len(null)):
        own, count = null[feature], max(null[feature].count, 1)
        for place in range(len(lengths)):
            usual, plain, score = deviations[feature, USUAL, place], own.errors[place], scores[place]
            # Where no law fits, the windows speak for themselves, less their sampling error.
            seen = own.spreads[place] / (1 + np.sqrt(max(lengths[place], own.kurtosis / 4 + 1) / count))
            lift = max(max(seen, plain) / usual, 1.0)
            # The variance itself is an estimate, as in Student's t. It is a poor one if large values are few
            # and lasting.
            lasting = min(max(usual * usual / (plain * plain), 1.0), 8.0)
            freedom = max(2 * count / (2 + min(max(own.kurtosis, 0.0), 6.0) * lasting), score * score)
            lift *= np.sqrt(np.expm1(score * score / freedom) * freedom) / score
            deviations[feature, USUAL, place] = max(usual * lift, plain * least_memory[feature])
            deviations[feature, WIDEST, place] *= lift


@lean_kernel
def _write_excess(null: NullStatistics, lengths: Integers, deviations: Floats, excess: Floats) -> None:
    for feature in range(len(null)):
        own, memory = null[feature], 0.0
        for place in range(len(lengths)):
            memory = max(memory, _rows_as_one(own, deviations[feature, USUAL, place], lengths[place]))
        for place in range(len(lengths)):
            looks = max(own.count * min(4 / max(lengths[place], memory), 1.0), 3.0)
            usual, score = deviations[feature, USUAL, place], np.sqrt(2 * np.log(looks)) + _SLACK
            for side in range(2):
                excess[feature, side, place] = own.worst[side, place] / (
                    usual * _far_out(own, side, usual, score)
                )


@lean_kernel
def _write_caution(
    null: NullStatistics,
    deviations: Floats,
    unevenness: Floats,
    least: float,
    times: float,
    caution: Floats,
) -> None:
    for feature in range(len(null)):
        for_spells = min(max(unevenness[feature] - 1, 0.0), _MOST_FOR_UNEVENNESS)
        for place in range(caution.shape[1]):
            memory = deviations[feature, USUAL, place] / null[feature].errors[place]
            for_memory = min(max(_MARGIN_OF_MEMORY * (memory - _NO_MEMORY), 0.0), _MOST_FOR_MEMORY)
            caution[feature, place] = least + times * (for_memory + for_spells)


@lean_kernel
def _scale_symmetric(
    null: NullStatistics,
    pooled: PooledPrior,
    lengths: Integers,
    scores: Floats,
    deviations: Floats,
    excess: Floats,
    limits: Floats,
) -> None:
    for feature in range(len(null)):
        for place in range(len(lengths)):
            tails = _swell(null[feature], pooled.bursts, lengths[place], scores[place])
            for side in range(2):
                tails = max(tails, _beyond(max(excess[feature, side, place], pooled.excess[side, place])))
            usual, widest = deviations[feature, USUAL, place], deviations[feature, WIDEST, place]
            limits[feature, place] *= scores[place] * max(widest, usual * tails)


@lean_kernel
def _write_skewed(
    null: NullStatistics,
    pooled: PooledPrior,
    lengths: Integers,
    scores: Floats,
    deviations: Floats,
    excess: Floats,
    caution: Floats,
    limits: Floats,
) -> None:
    for feature in range(len(null)):
        own = null[feature]
        trend = own.rise * (abs(own.rise) > _SURELY_RISES * own.rise_error)
        for place in range(len(lengths)):
            length, score = lengths[place], scores[place]
            usual, widest = deviations[feature, USUAL, place], deviations[feature, WIDEST, place]
            swell = _swell(own, pooled.bursts, length, score)
            looks = 2 * own.count / max(length, _rows_as_one(own, usual, length))
            stretch = (score * score / 2 / np.log(max(looks / 2, 1.001))) ** _POWER_OF_STRETCH
            for side in range(2):
                far_out, shown = _far_out(own, side, usual, score), excess[feature, side, place]
                tame, wildest = min(far_out, score), max(shown, pooled.excess[side, place])
                # Doubt about the law, and the tails under the likeliest law, are two ways to stray. They
                # seldom come together.
                limit = max(usual * max(far_out * _beyond(wildest), swell * tame), widest * tame)
                if looks >= _FEWEST_LOOKS:
                    # Where the baseline holds many windows, no limit need lie far beyond the worst of them.
                    worst = own.worst[side, place] * max(wildest / max(shown, 1e-9), 1.0)
                    limit = min(limit, max(worst * stretch, usual * tame))
                ahead = _BASELINES_AHEAD * max(trend * (2 * side - 1), 0.0)
                limits[feature, side, place] = limit * caution[feature, place] + ahead


@part
def _rows_as_one(own: Figures, deviation: float, length: int) -> float:
    return float(deviation * deviation * length / own.variance)


@part
def _far_out(own: Figures, side: int, deviation: float, score: float) -> float:
    """The `score` as a quantile of a gamma law of the windows' skewness (Wilson and Hilferty)."""
    # Tails that are heavier than the skewness implies count as skewness on both sides.
    heavy = np.sqrt(max(own.kurtosis - 1.5 * own.skewness * own.skewness - 0.5, 0.0)) / 3
    skew = own.skewness * (2 * side - 1) + heavy
    bend = skew * min(deviation / np.sqrt(own.variance), 1.0) * score / 6
    bend = max(bend, max(bend / 2, -0.5))
    return float(score * (1 + bend + min(bend * bend, abs(bend)) / 3))


@part
def _beyond(excess: float) -> float:
    return max(excess * min(excess * excess, MOST_BEYOND_EXCESS), 1.0)


@part
def _swell(own: Figures, pooled_bursts: float, length: int, score: float) -> float:
    """If the local variance is log-normal, the likeliest way to stray is to do so while it is high."""
    bursts = max(max(own.bursts - 2.5 * own.burst_error, pooled_bursts), 0.0)
    room = min(bursts / (1 + length / _ROWS_IN_A_BURST), 1.0) + 1e-9
    rise = np.sqrt(1 + room * score * score) - 1
    return float(np.sqrt(np.exp(rise - room / 2) * 2 * rise / room) / score)
