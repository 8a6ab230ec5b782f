"""The evidence that a coin's bias in a window differs from its bias before, both being unknown."""

import math

import numpy as np
from numpy.typing import ArrayLike

from isingwatch.core.arrays import Floats
from isingwatch.core.compiling import kernel


@kernel
def _entropy(heads: float, tosses: float) -> float:
    """The least negative log-likelihood that any bias gives these tosses."""
    if heads <= 0 or heads >= tosses:
        return 0.0
    return -heads * math.log(heads / tosses) - (tosses - heads) * math.log1p(-heads / tosses)


@kernel
def window_score(
    heads_before: float, tosses_before: float, heads: float, tosses: float, ratio: float, damping: float
) -> float:
    """The two-sample log-likelihood ratio, corrected for memory and shrunk for short windows."""
    if tosses_before <= 0 or tosses <= 0:
        return 0.0
    apart = _entropy(heads_before, tosses_before) + _entropy(heads, tosses)
    score = (_entropy(heads_before + heads, tosses_before + tosses) - apart) / ratio
    if ratio > 1:
        # Dividing by the ratio overrates one long burst of a rare state. This is the large-deviation
        # rate of a two-state Markov chain with that ratio, which does not.
        before, after = heads_before / tosses_before, heads / tosses
        gap = math.sqrt(after * (1 - before)) - math.sqrt(before * (1 - after))
        cost_of_staying = math.log((ratio + 1) / (ratio - 1))
        score = min(score, cost_of_staying * gap * gap * tosses * tosses_before / (tosses + tosses_before))
    return score * tosses / (tosses + damping)


@kernel
def standard_effect(
    heads_before: float, tosses_before: float, heads: float, tosses: float, ratio: float
) -> tuple[float, float]:
    """How far the bias moved, in spreads of one toss, and the standard error of that."""
    share = (heads_before + heads) / (tosses_before + tosses)
    effect = abs(heads / tosses - heads_before / tosses_before) / math.sqrt(share * (1 - share))
    return effect, math.sqrt(ratio * (1 / tosses + 1 / tosses_before))


def coin_evidence(
    heads_before: ArrayLike,
    tosses_before: ArrayLike,
    heads: ArrayLike,
    tosses: ArrayLike,
    *,
    damping: float = 0.0,
) -> Floats:
    """`window_score` for arrays of counts, with no memory."""
    counts = np.array(np.broadcast_arrays(heads_before, tosses_before, heads, tosses), float, order="C")
    return _window_scores(counts.reshape(4, -1), damping).reshape(counts.shape[1:])


@kernel
def _window_scores(counts: Floats, damping: float) -> Floats:
    scores = np.empty(counts.shape[1])
    for coin in range(len(scores)):
        heads_before, tosses_before, heads, tosses = (
            counts[0, coin],
            counts[1, coin],
            counts[2, coin],
            counts[3, coin],
        )
        scores[coin] = max(window_score(heads_before, tosses_before, heads, tosses, 1.0, damping), 0.0)
    return scores
