"""How much memory a feature has.

The baseline shows how a feature varies at each scale of time. Each of many laws (noise, plus a slow part of
some strength and memory) is weighed by how well it fits that, and by how well it fits the feature's kin. A
limit must hold under each law, the less strictly the less likely that law is. So a feature that is plainly
noise gets the limit of noise, and one that has shown only a few slow swings gets room for larger ones.
"""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers, Values
from isingwatch.core.compiling import lean_kernel

SCALES = 14
_LONGEST_LAG = 2**SCALES * 2
_MEMORIES = 2.0 ** np.arange(-1, 13)
_STRENGTHS = 2.0 ** np.arange(-2, 22)
_FLICKERS = [0, 4]
"""Flicker has the same variance at each of the memories, from one of these on."""
_TRUST = np.array([300, 100, *[50] * (SCALES - 2)])
"""No law fits exactly, so no scale counts as more independent values than this."""
_AS_LIKELY = 1.0
"""The nats by which a law may trail the best, and count in full."""
_RULED_OUT = 2.0, 4.5
"""Bounds on the nats that rule a law out: more, the rarer a false alarm must be."""
_SHOWS_IF_ROUGH, _SHOWS_IF_SMOOTH = 1.4, 100.0
"""A slow part too faint to have shown yet could be imagined to do anything. One whose memory is long counts
only if it multiplies the variance at some scale of the baseline by this much."""
_CHANCE_OF_NOISE = 0.8


class Laws(NamedTuple):
    """The noise's variance is 1, and the first law has nothing else."""

    summed: Floats
    """Shape x lag: the running sum of the correlations."""
    variances: Floats
    """Shape x length: of a mean."""
    shapes: Integers
    strengths: Floats
    """For each law, the variance of its slow part."""
    memories: Floats


@cache
def _laws() -> Laws:
    spans = np.arange(_LONGEST_LAG + 1) / _MEMORIES[:, None]
    rough = np.exp(-spans)
    flicker = [rough[first:].mean(axis=0) for first in _FLICKERS]
    summed = np.cumsum(np.vstack([rough, *flicker, rough[2:] * (1 + spans[2:])]), axis=1)
    sums = np.cumsum(2 * summed - 1, axis=1)
    variances = np.hstack([np.ones((len(sums), 1)), sums[:, :-1] / np.arange(1, _LONGEST_LAG + 1) ** 2])
    memories = np.concatenate([_MEMORIES + 1, [_MEMORIES[-1]] * len(flicker), 2 * _MEMORIES[2:]])
    shapes = np.append(0, np.repeat(np.arange(len(memories)), len(_STRENGTHS)))
    return Laws(summed, variances, shapes, np.append(0, np.outer(1 / memories, _STRENGTHS)), memories[shapes])


class _Signs(NamedTuple):
    """What each law would show in a baseline. All are scale x law."""

    inverses: Values
    """Of the contrasts that it expects."""
    logarithms: Values
    has_shown: Flags
    """At this scale or a shorter one."""


@cache
def _signs() -> _Signs:
    laws, scales = _laws(), 2 ** np.arange(SCALES)
    slow = (laws.variances[:, scales] - laws.variances[:, 2 * scales])[laws.shapes]
    expected = (1 / (2 * scales) + laws.strengths[:, None] * slow).T
    shown = np.maximum.accumulate(2 * scales[:, None] * expected)
    bars = np.where(laws.shapes < len(_MEMORIES) + len(_FLICKERS), _SHOWS_IF_ROUGH, _SHOWS_IF_SMOOTH)
    inverses, logarithms = (
        np.array(table, np.float32, order="C") for table in (1 / expected, np.log(expected))
    )
    return _Signs(inverses, logarithms, (shown > bars) | (laws.strengths == 0))


@lru_cache(maxsize=1024)
def _vetoes(count: int) -> Values:
    """For each law: minus infinity if so many values are too few to have shown it, and otherwise zero."""
    longest = min(max(count // 4, 1).bit_length(), SCALES) - 1
    is_possible = _signs().has_shown[longest] | (_laws().memories < count / 16)
    return np.where(is_possible, np.float32(0), np.float32(-np.inf))


class Fit:
    """How well each law fits each feature, from its count of values and its contrasts."""

    def __init__(self, counts: Integers, contrasts: Floats) -> None:
        signs, scales, column = _signs(), 2 ** np.arange(SCALES), counts[:, None]
        trust = np.minimum(0.75 * (column / scales - 1) * (column >= 2 * scales), _TRUST) + 1e-9
        total = trust.sum(axis=1, keepdims=True)
        weighed = trust * contrasts / total + 1e-25
        self._counts, self._noise = counts, weighed.astype(np.float32) @ signs.inverses
        likelihoods = np.log(self._noise)
        likelihoods *= -total.astype(np.float32) / 2
        likelihoods -= (trust / 2).astype(np.float32) @ signs.logarithms
        for own, count in zip(likelihoods, counts.tolist(), strict=True):
            own += _vetoes(count)
        self._likelihoods = np.subtract(likelihoods, likelihoods.max(axis=1, keepdims=True), out=likelihoods)

    def log_prior(self) -> Floats:
        """For features like these: each may have the law that fits them all, or one of its own."""
        features, laws = self._likelihoods.shape
        vague = np.full(laws, (1 - _CHANCE_OF_NOISE) / (laws - 1))
        vague[0] = _CHANCE_OF_NOISE
        # No one feature may veto a law for all.
        total = self._likelihoods.clip(-50, 0).sum(axis=0)
        shared = vague * np.exp(total - total.max(), dtype=float) if features > 2 else np.eye(1, laws)[0]
        return np.asarray(np.log(vague + max(features, 10) * shared / shared.sum()))

    def usual(self, log_prior: Floats, lengths: Integers) -> Floats:
        """Feature x length: the standard deviation of a window's mean, by the likeliest law."""
        best = (self._likelihoods + log_prior.astype(np.float32)).argmax(axis=1)
        cases = np.arange(len(best)), best, np.zeros(len(best), np.float32)
        return self._widest(cases, lengths, np.ones(len(lengths)))

    def widest(self, log_prior: Floats, lengths: Integers, scores: Floats) -> Floats:
        """As `usual`, but the one to allow for."""
        posterior = self._likelihoods + log_prior.astype(np.float32)
        highest = posterior.max(axis=1)
        ruled_out = min(max(scores[-1] ** 2 / 4 - 1, _RULED_OUT[0]), _RULED_OUT[1])
        lowest = (highest - ruled_out).astype(np.float32)
        features, likely = np.divmod(np.flatnonzero(posterior >= lowest[:, None]), len(log_prior))
        doubts = 2 * np.minimum(posterior[features, likely] - highest[features] + _AS_LIKELY, 0)
        return self._widest((features, likely, doubts), lengths, scores)

    def _widest(self, cases: tuple[Integers, Integers, Values], lengths: Integers, scores: Floats) -> Floats:
        laws, found = _laws(), np.zeros((len(self._counts), len(lengths)))
        windows = laws.variances.take(lengths, axis=1), 1 / lengths, 1 / scores**2
        _widen(cases, self._noise, self._counts, laws, windows, found)
        return np.sqrt(found)


@lean_kernel
def _widen(
    cases: tuple[Integers, Integers, Values],
    noise: Values,
    counts: Integers,
    laws: Laws,
    windows: tuple[Floats, Floats, Floats],
    widest: Floats,
) -> None:
    """Raise feature x length to the variance of a window's mean in each case: a feature, a law and its
    doubt."""
    by_length, inverse_lengths, inverse_scores = windows
    for case in range(len(cases[0])):
        feature, law, doubt = cases[0][case], cases[1][case], cases[2][case]
        count, shape = min(max(counts[feature], 1), _LONGEST_LAG // 2), laws.shapes[law]
        # The window is compared with the baseline's mean, and may come a baseline's length after its end.
        shared = (laws.summed[shape, count + count // 2] - laws.summed[shape, count // 2]) / count
        scale, strength = noise[feature, law], laws.strengths[law]
        of_the_mean, of_windows = laws.variances[shape, count], by_length[shape]
        each, own = 1 / count, widest[feature]
        for place in range(len(own)):
            # A window that is far longer than the baseline shares no more with it than it has itself.
            slow = of_windows[place] + of_the_mean - 2 * min(shared, of_windows[place])
            variance = scale * (inverse_lengths[place] + each + strength * slow)
            own[place] = max(own[place], variance * (1 + doubt * inverse_scores[place]))
