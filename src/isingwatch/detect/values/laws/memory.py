"""How much memory a feature has.

The baseline shows how a feature varies at each scale of time. Each of many laws (noise, plus a slow part of
some strength and memory) is weighed by how well it fits that, and by how well it fits the feature's kin. A
limit must hold under each law, the less strictly the less likely that law is. So a feature that is plainly
noise gets the limit of noise, and one that has shown only a few slow swings gets room for larger ones.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers, Values
from isingwatch.core.compiling import lean_kernel, part
from isingwatch.detect.values.laws.null_statistics import SCALES, NullStatistics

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
USUAL, WIDEST = range(2)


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


class Fit:
    """How well each law fits each feature, from its count of values and its contrasts."""

    def __init__(self, null: NullStatistics) -> None:
        memories, self._null = _laws().memories, null
        self._noise, self._likelihoods = np.zeros((2, len(null), len(memories)), np.float32)
        _weigh(null, *_signs(), memories, self._noise, self._likelihoods)

    def log_prior(self) -> Floats:
        """For features like these: each may have the law that fits them all, or one of its own."""
        features, laws = self._likelihoods.shape
        vague = np.full(laws, (1 - _CHANCE_OF_NOISE) / (laws - 1))
        vague[0] = _CHANCE_OF_NOISE
        # No one feature may veto a law for all.
        total = self._likelihoods.clip(-50, 0).sum(axis=0)
        shared = vague * np.exp(total - total.max(), dtype=float) if features > 2 else np.eye(1, laws)[0]
        return np.asarray(np.log(vague + max(features, 10) * shared / shared.sum()))

    def deviations(self, log_prior: Floats, lengths: Integers, scores: Floats) -> Floats:
        """Feature x (`USUAL`, `WIDEST`) x length: the standard deviation of a window's mean by the likeliest
        law, and the one to allow for."""
        found = np.zeros((len(self._null), 2, len(lengths)))
        posterior = self._likelihoods + log_prior.astype(np.float32)
        _deviate(
            self._null, self._noise, posterior, posterior.argmax(axis=1), _laws(), lengths, scores, found
        )
        return np.sqrt(found, out=found)


@part
def _trust(count: int, scale: int) -> float:
    """The independent values behind a contrast."""
    return float(min(0.75 * (count / (1 << scale) - 1) * (count >= 2 << scale), _TRUST[scale]) + 1e-9)


@lean_kernel
def _weigh(
    null: NullStatistics,
    inverses: Values,
    logarithms: Values,
    has_shown: Flags,
    memories: Floats,
    noise: Values,
    likelihoods: Values,
) -> None:
    """Feature x law: the noise's variance that fits best, and the log-likelihood less the best law's."""
    for feature in range(len(null)):
        count, total, longest = null[feature].count, 0.0, 0
        for scale in range(SCALES):
            total, longest = total + _trust(count, scale), scale if count >= 4 << scale else longest
        for scale in range(SCALES):
            trust = _trust(count, scale)
            weight, half = (
                np.float32(trust * null[feature].contrasts[scale] / total + 1e-25),
                np.float32(trust / 2),
            )
            for law in range(len(memories)):
                noise[feature, law] += weight * inverses[scale, law]
                likelihoods[feature, law] -= half * logarithms[scale, law]
        best = -np.inf
        for law in range(len(memories)):
            is_possible = has_shown[longest, law] or memories[law] < count / 16
            likelihoods[feature, law] -= total / 2 * np.log(noise[feature, law]) if is_possible else np.inf
            best = max(best, likelihoods[feature, law])
        for law in range(len(memories)):
            likelihoods[feature, law] -= best


@lean_kernel
def _deviate(
    null: NullStatistics,
    noise: Values,
    posterior: Values,
    likeliest: Integers,
    laws: Laws,
    lengths: Integers,
    scores: Floats,
    variances: Floats,
) -> None:
    ruled_out = min(max(scores[-1] * scores[-1] / 4 - 1, _RULED_OUT[0]), _RULED_OUT[1])
    for feature in range(len(null)):
        count, best = min(max(null[feature].count, 1), _LONGEST_LAG // 2), likeliest[feature]
        for law in range(len(laws.shapes)):
            behind = posterior[feature, best] - posterior[feature, law]
            if behind > ruled_out:
                continue
            shape, doubt = laws.shapes[law], 2 * min(_AS_LIKELY - behind, 0.0)
            # The window is compared with the baseline's mean, and may come a baseline's length after its end.
            shared = (laws.summed[shape, count + count // 2] - laws.summed[shape, count // 2]) / count
            for place in range(len(lengths)):
                own = laws.variances[shape, lengths[place]]
                # A window that is far longer than the baseline shares no more with it than it has itself.
                slow = own + laws.variances[shape, count] - 2 * min(shared, own)
                variance = noise[feature, law] * (1 / lengths[place] + 1 / count + laws.strengths[law] * slow)
                allowed = variance * (1 + doubt / (scores[place] * scores[place]))
                variances[feature, WIDEST, place] = max(variances[feature, WIDEST, place], allowed)
                if law == best:
                    variances[feature, USUAL, place] = variance
