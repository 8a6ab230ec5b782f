"""Centres and spreads that a few wild cells cannot move. Columns are series, and NaN is missing."""

import math
from functools import lru_cache

import numpy as np

from isingwatch.core.arrays import Floats, Integers
from isingwatch.core.compiling import kernel

FOLDS, _MOST_LEFT_OUT = 5, 0.55
_ROWS_IN_SAMPLE = 2048
_USUAL = 0.98
_WILD = 3.0
"""A wild cell is this many times as far out as all but 2% of the cells: 7 spreads, if they are normal."""
_HUBER_CLIP, _HUBER_VARIANCE = 3.0, 0.995
_LEAST_SHARE_OF_RMS = 0.3
_SPELL, _LARGEST_SQUARE = 16, 12.0


def quantiles(values: Floats, shares: list[float]) -> Floats:
    """Shares x columns, and NaN for an empty column. Much quicker than `nanquantile`."""
    ordered = np.array(values.T, order="C")
    ordered.sort(axis=1)
    last = np.full(len(ordered), ordered.shape[1] - 1)
    gapped = np.isnan(ordered[:, -1])
    last[gapped] = np.maximum(last[gapped] - np.isnan(ordered[gapped]).sum(axis=1), 0)
    return np.asarray(ordered[np.arange(len(ordered)), np.rint(np.outer(shares, last)).astype(np.int64)])


def sample(values: Floats) -> Floats:
    """Enough rows for a scale or a middle quantile, whose small errors the limits allow for."""
    if len(values) <= _ROWS_IN_SAMPLE:
        return values
    some = values[_scattered(len(values))]
    return some if 2 * np.count_nonzero(some == some, axis=0).min(initial=len(some)) > len(some) else values


@lru_cache(maxsize=8)
def _scattered(rows: int) -> Integers:
    """Evenly spaced rows could keep step with a cycle."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:_ROWS_IN_SAMPLE])


def means(values: Floats) -> Floats:
    """Zero for an empty column."""
    table = np.ascontiguousarray(values, float).reshape(len(values), math.prod(values.shape[1:]))
    return _means(table).reshape(values.shape[1:])


@kernel
def _means(table: Floats) -> Floats:
    totals, counts = np.zeros(table.shape[1]), np.zeros(table.shape[1])
    for row in range(len(table)):
        for column in range(table.shape[1]):
            value = table[row, column]
            totals[column] += value if value == value else 0.0
            counts[column] += value == value
    for column in range(len(totals)):
        totals[column] /= max(counts[column], 1.0)
    return totals


def wild_limits(deviations: Floats) -> Floats:
    """Infinite for a column that so seldom moves that every move would count as wild."""
    usual = quantiles(np.abs(sample(deviations)), [_USUAL])[0]
    return np.where(usual > 0, _WILD * usual, np.inf)


def without_spikes(values: Floats) -> Floats:
    """Cells that stand far from both of their neighbours, and on the same side, become missing."""
    if len(values) < 3:
        return values
    steps = np.diff(values, axis=0, prepend=np.nan, append=np.nan)
    centres, limits = quantiles(sample(values), [0.5])[0], wild_limits(steps)
    is_calm = np.abs(steps, out=steps) <= limits
    rows, columns = np.nonzero(~(is_calm[:-1] | is_calm[1:] | np.isnan(values)))
    cells, last = values[rows, columns], len(values) - 1
    before = np.where(rows > 0, values[rows - 1, columns], np.nan)
    after = np.where(rows < last, values[np.minimum(rows + 1, last), columns], np.nan)
    # Beside a gap, the one neighbour and the centre have to do.
    rise, fall = (cells - np.where(side == side, side, centres[columns]) for side in (before, after))
    is_spike = (rise * fall > 0) & (np.minimum(np.abs(rise), np.abs(fall)) > limits[columns])
    clean = np.array(values)
    clean[rows[is_spike], columns[is_spike]] = np.nan
    return clean


def tamed(values: Floats) -> Floats:
    """For series with no memory, centred near zero: wild cells become missing."""
    return np.where(np.abs(values) > wild_limits(values), np.nan, values)


def centres(values: Floats) -> Floats:
    """Means, with the cells far from the median drawn in."""
    values = sample(values)
    medians = np.nan_to_num(quantiles(values, [0.5])[0])
    spread, usual = _spreads(values - medians)
    # A column that hardly ever leaves its median is centred there.
    reach = _HUBER_CLIP * spread * (usual > 0)
    return np.asarray(medians + means(np.clip(values - medians, -reach, reach)))


def spreads(residuals: Floats) -> Floats:
    """Huber's scale about zero: the standard deviation of normal values, whatever lies in the tails."""
    return _spreads(sample(residuals))[0]


def _spreads(residuals: Floats) -> tuple[Floats, Floats]:
    """And the size that few cells pass."""
    squares = np.square(residuals)
    most, usual = np.nan_to_num(quantiles(squares, [0.8, _USUAL]))
    np.minimum(squares, np.where(usual > 0, _WILD**2 * usual, np.inf), out=squares)
    least = _LEAST_SHARE_OF_RMS**2 * means(squares)
    variances = np.maximum(most / 1.28**2, least)
    for _ in range(3):
        variances = np.maximum(
            means(np.minimum(squares, _HUBER_CLIP**2 * variances)) / _HUBER_VARIANCE, least
        )
    return np.sqrt(variances), np.sqrt(usual)


def unevenness(scores: Floats) -> Floats:
    """For columns in spreads: how much the mean squares of spells of rows surely vary, over normal ones'."""
    squares = np.minimum(scores**2, _LARGEST_SQUARE)
    squares = np.nan_to_num(squares / np.maximum(means(squares), 1e-9) - 1)
    spells = squares[len(squares) % _SPELL :].reshape(-1, _SPELL, squares.shape[1]).sum(axis=1)
    counts = np.maximum(np.count_nonzero(scores == scores, axis=0), 1)
    found, error = np.sqrt((spells**2).sum(axis=0) / counts / 2), np.sqrt(_SPELL / counts)
    # One column's figure is rough, and that of them all is less so.
    shared = np.median(found) - 1.5 * error / np.sqrt(len(found))
    return np.asarray(np.maximum(found - 2.5 * error, shared).clip(1))


def fold_edges(rows: int) -> Integers:
    """The baseline is cut into blocks, so that each can be predicted by a fit to the others."""
    return np.arange(FOLDS + 1) * rows // FOLDS


def without_each_fold(grams: Floats) -> Floats:
    """Job x fold x term x term: the products over the other folds. The first term is a constant.

    A column that came late or left early may have most of its rows in one fold. The few others would predict
    those far worse than its whole fit will predict later rows, so that fold stays in.
    """
    total = grams.sum(axis=1, keepdims=True)
    return np.asarray(total - grams * (grams[:, :, :1, :1] <= _MOST_LEFT_OUT * total[:, :, :1, :1]))
