"""Centres and spreads that a few wild cells cannot move. Columns are series, and NaN is missing."""

import numpy as np

from isingwatch.core.arrays import Floats, Integers

FOLDS = 5
_USUAL = 0.98
_WILD = 3.0
"""A wild cell is this many times as far out as all but 2% of the cells: 7 spreads, if they are normal."""
_HUBER_CLIP, _HUBER_VARIANCE = 3.0, 0.995
_LEAST_SHARE_OF_RMS = 0.3


def quantiles(values: Floats, shares: list[float]) -> Floats:
    """Shares x columns, and NaN for an empty column. Much quicker than `nanquantile`."""
    ordered = np.sort(values.T, axis=1)
    last = np.maximum(np.count_nonzero(ordered == ordered, axis=1) - 1, 0)
    return np.asarray(ordered[np.arange(len(ordered)), np.rint(np.outer(shares, last)).astype(np.int64)])


def means(values: Floats) -> Floats:
    """Zero for an empty column."""
    present = values == values
    return np.asarray(np.where(present, values, 0).sum(axis=0) / np.maximum(present.sum(axis=0), 1))


def wild_limits(deviations: Floats) -> Floats:
    """Infinite for a column that so seldom moves that every move would count as wild."""
    usual = quantiles(np.abs(deviations), [_USUAL])[0]
    return np.where(usual > 0, _WILD * usual, np.inf)


def without_spikes(values: Floats) -> Floats:
    """Cells that stand far from both of their neighbours, and on the same side, become missing."""
    if len(values) < 3:
        return values
    centre = quantiles(values, [0.5])
    steps = np.diff(values, axis=0, prepend=np.nan, append=np.nan)
    rise, fall = steps[:-1], -steps[1:]
    # Beside a gap, the one neighbour and the centre have to do.
    rise, fall = (np.where(side == side, side, values - centre) for side in (rise, fall))
    spike = np.where(rise * fall > 0, np.minimum(np.abs(rise), np.abs(fall)), 0)
    return np.where(spike > wild_limits(steps), np.nan, values)


def tamed(values: Floats) -> Floats:
    """For series with no memory, centred near zero: wild cells become missing."""
    return np.where(np.abs(values) > wild_limits(values), np.nan, values)


def centres(values: Floats) -> Floats:
    """Means, with the cells far from the median drawn in."""
    medians = np.nan_to_num(quantiles(values, [0.5])[0])
    # A column that hardly ever leaves its median is centred there.
    reach = _HUBER_CLIP * spreads(values - medians) * np.isfinite(wild_limits(values - medians))
    return np.asarray(medians + means(np.clip(values - medians, -reach, reach)))


def spreads(residuals: Floats) -> Floats:
    """Huber's scale about zero: the standard deviation of normal values, whatever lies in the tails."""
    sizes = np.abs(residuals)
    most, usual = np.nan_to_num(quantiles(sizes, [0.8, _USUAL]))
    squares = np.square(np.minimum(sizes, np.where(usual > 0, _WILD * usual, np.inf)))
    least = _LEAST_SHARE_OF_RMS**2 * means(squares)
    variances = np.maximum((most / 1.28) ** 2, least)
    for _ in range(3):
        variances = np.maximum(
            means(np.minimum(squares, _HUBER_CLIP**2 * variances)) / _HUBER_VARIANCE, least
        )
    return np.asarray(np.sqrt(variances))


def fold_edges(rows: int) -> Integers:
    """The baseline is cut into blocks, so that each can be predicted by a fit to the others."""
    return np.arange(FOLDS + 1) * rows // FOLDS
