"""How much memory a feature has.

The baseline shows how a feature varies at each scale of time. Each of many laws (noise, plus a slow part of
some strength and memory) is weighed by how well it fits that, and by how well it fits the feature's kin. A
limit must hold under each law, the less strictly the less likely that law is. So a feature that is plainly
noise gets the limit of noise, and one that has shown only a few slow swings gets room for larger ones.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from isingwatch.core.arrays import Floats, Integers
from isingwatch.core.compiling import kernel
from isingwatch.learned.values.laws.rehearsal import SCALES, Rehearsal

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
_LONG_MEMORY = 16
"""Where a feature surely has one, the baseline holds few swings, and twice as many nats are needed."""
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


class Fit:
    """How well each law fits each feature."""

    def __init__(self, rehearsal: Rehearsal) -> None:
        laws, scales, counts = _laws(), 2 ** np.arange(SCALES), rehearsal.counts[:, None]
        slow = (laws.variances[:, scales] - laws.variances[:, 2 * scales])[laws.shapes]
        expected = 1 / (2 * scales) + laws.strengths[:, None] * slow
        trust = np.minimum(0.75 * (counts / scales - 1) * (counts >= 2 * scales), _TRUST) + 1e-9
        total = trust.sum(axis=1, keepdims=True)
        self._counts, self._noise = (
            rehearsal.counts,
            np.maximum((trust * rehearsal.contrasts) @ (1 / expected.T) / total, 1e-30),
        )
        likelihoods = -(trust @ np.log(expected.T) + total * np.log(self._noise)) / 2
        longest = np.log2(np.maximum(rehearsal.counts / 4, 1)).astype(np.int64).clip(max=SCALES - 1)
        shown = np.maximum.accumulate(2 * scales * expected, axis=1)[:, longest].T
        shows = shown > np.where(
            laws.shapes < len(_MEMORIES) + len(_FLICKERS), _SHOWS_IF_ROUGH, _SHOWS_IF_SMOOTH
        )
        self._likelihoods = np.where(
            shows | (laws.strengths == 0) | (laws.memories < counts / 16), likelihoods, -np.inf
        )

    def log_prior(self) -> Floats:
        """For features like these: each may have the law that fits them all, or one of its own."""
        features, laws = self._likelihoods.shape
        vague = np.append(_CHANCE_OF_NOISE, np.full(laws - 1, (1 - _CHANCE_OF_NOISE) / (laws - 1)))
        # No one feature may veto a law for all.
        total = np.maximum(self._likelihoods, self._likelihoods.max(axis=1, keepdims=True) - 50).sum(axis=0)
        shared = softmax(total + np.log(vague)) if features > 2 else np.eye(1, laws)[0]
        return np.asarray(np.log(vague + max(features, 10) * shared))

    def deviations(self, log_prior: Floats, lengths: Integers, scores: Floats) -> tuple[Floats, Floats]:
        """Feature x length: the standard deviation of a window's mean by the likeliest law, and the one to
        allow for."""
        posterior = self._likelihoods + log_prior
        posterior -= posterior.max(axis=1, keepdims=True)
        ruled_out = np.clip(scores[-1] ** 2 / 4 - 1, *_RULED_OUT)
        is_long = (_laws().memories[posterior.argmax(axis=1)] >= _LONG_MEMORY) & (
            posterior[:, 0] < -ruled_out
        )
        return _deviations(
            posterior,
            ruled_out * (1 + is_long),
            self._noise,
            self._counts,
            lengths,
            scores,
            _laws(),
        )


@kernel
def _deviations(
    posterior: Floats,
    ruled_out: Floats,
    noise: Floats,
    counts: Integers,
    lengths: Integers,
    scores: Floats,
    laws: Laws,
) -> tuple[Floats, Floats]:
    usual, widest = np.zeros((len(counts), len(lengths))), np.zeros((len(counts), len(lengths)))
    for feature in range(len(counts)):
        count = min(max(counts[feature], 1), _LONGEST_LAG // 2)
        for law in range(len(laws.shapes)):
            if posterior[feature, law] < -ruled_out[feature]:
                continue
            doubt, shape = 2 * min(posterior[feature, law] + _AS_LIKELY, 0), laws.shapes[law]
            # The window is compared with the baseline's mean, and may come a baseline's length after its end.
            shared = (laws.summed[shape, count + count // 2] - laws.summed[shape, count // 2]) / count
            for place in range(len(lengths)):
                slow = laws.variances[shape, lengths[place]] + laws.variances[shape, count] - 2 * shared
                variance = noise[feature, law] * (1 / lengths[place] + 1 / count + laws.strengths[law] * slow)
                widest[feature, place] = max(
                    widest[feature, place], variance * (1 + doubt / scores[place] ** 2)
                )
                if posterior[feature, law] == 0:
                    usual[feature, place] = variance
    return np.sqrt(usual), np.sqrt(widest)
