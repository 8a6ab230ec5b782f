"""What some features did in the baseline."""

from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from isingwatch.core.arrays import Integers, Values
from isingwatch.core.compiling import inlined, lean_kernel, part
from isingwatch.core.vectors import WIDTH, Vector, aligned, larger, load, magnitude, smaller, store
from isingwatch.detect.values.features.windows import NODE_WINDOWS

SCALES = 14
_BLOCK = 8
"""The rows that give one measure of the local variance."""
_PARTS = 8
_ROWS_IN_CACHE = 128
_MOST_LENGTHS = len(NODE_WINDOWS.lengths)

_FIGURES = np.dtype(
    [
        ("count", np.int64),
        ("mean", float),
        ("variance", float),
        ("skewness", float),
        # Beyond that of a normal law.
        ("kurtosis", float),
        # The variance of the local variance's logarithm.
        ("bursts", float),
        ("burst_error", float),
        # From the first row to the last, along the straight line that fits best.
        ("rise", float),
        ("rise_error", float),
        # At each scale, a quarter of the mean squared difference between neighbouring windows' means.
        ("contrasts", float, SCALES),
        # (Fall, rise) x length: how far a window's mean strayed.
        ("worst", float, (2, _MOST_LENGTHS)),
        # For each length: how far it usually did.
        ("spreads", float, _MOST_LENGTHS),
        # For each length: of a window's mean less the baseline's, if rows had no memory.
        ("errors", float, _MOST_LENGTHS),
    ]
)

Figures: TypeAlias = Any
"""Of one feature, with its gaps closed."""
NullStatistics = np.ndarray
"""`Figures` for each feature."""


def null_statistics(features: Values, lengths: Integers) -> NullStatistics:
    null, kinds = np.zeros(features.shape[1], _FIGURES), _kinds_of_window(tuple(lengths.tolist()))
    by_row = not features.flags.f_contiguous
    cells = np.ascontiguousarray(features if by_row else features.T, np.float32)
    room = aligned(np.float32, len(features) + 2, WIDTH, cleared=False), np.empty((7, WIDTH), np.float32)
    _describe(cells, by_row, kinds, *room, null)
    return null


@lru_cache(maxsize=16)
def _kinds_of_window(lengths: tuple[int, ...]) -> Integers:
    """(Span, lead, stride) x kind: one for each length, and then a contrast for each scale."""
    scales = 2 ** np.arange(SCALES)
    spans, leads = np.append(lengths, scales), np.append([0] * len(lengths), scales)
    return np.stack([spans, leads, np.maximum(spans // 4, 1)])


@lean_kernel
def _describe(
    features: Values, by_row: bool, kinds: Integers, sums: Values, totals: Values, null: NullStatistics
) -> None:
    """Sixteen features at a time. They are row x feature if `by_row`, and otherwise turned.

    `sums` is room for their running sums, which are NaN after a feature's last.
    """
    for first in range(0, len(null), WIDTH):
        lanes, lengths = min(WIDTH, len(null) - first), kinds.shape[1] - SCALES
        _close_gaps(features, by_row, first, sums, null)
        _sum_up(sums, totals)
        for lane in range(lanes):
            own = null[first + lane]
            _note_totals(totals, lane, own)
            _note_rise(sums, lane, own)
        for kind in range(kinds.shape[1]):
            span, lead, stride = kinds[0, kind], kinds[1, kind], kinds[2, kind]
            _try_windows(sums, span, lead, stride, totals)
            for lane in range(lanes):
                own = null[first + lane]
                spread = (
                    np.sqrt(float(totals[2, lane]) / max((own.count - span - lead) // stride + 1, 1)) / span
                )
                if lead:
                    own.contrasts[kind - lengths] = spread * spread / 4
                else:
                    own.worst[0, kind], own.worst[1, kind] = totals[0, lane] / span, totals[1, lane] / span
                    own.spreads[kind] = spread
                    own.errors[kind] = np.sqrt(own.variance * (1 / span + 1 / max(own.count, 1)))


@part
def _try_windows(sums: Values, span: int, lead: int, stride: int, totals: Values) -> None:
    """The furthest fall and rise, and the squares: of the sum over a span, less that over the `lead`."""
    lowest = highest = squares = load(sums, (0, 0))
    for row in range(0, len(sums) - 1 - span - lead, stride):
        start = load(sums, (row + lead, 0))
        window = (load(sums, (row + lead + span, 0)) - start) - (start - load(sums, (row, 0)))
        lowest, highest = smaller(window, lowest), larger(window, highest)
        squares = squares + larger(window * window, 0.0)
    store(totals, (0, 0), magnitude(lowest))
    store(totals, (1, 0), highest)
    store(totals, (2, 0), squares)


@part
def _note_totals(totals: Values, lane: int, own: Figures) -> None:
    second, blocks = totals[0, lane] + 1e-30, own.count // _BLOCK
    own.mean, own.variance = totals[6, lane], second / max(own.count, 1)
    own.skewness = totals[1, lane] / second / np.sqrt(own.variance)
    own.kurtosis = totals[2, lane] / second / own.variance - 3
    if blocks > 2:
        # From how alike the roughness of neighbouring blocks is.
        usual = (totals[3, lane] + 1e-30) / blocks
        own.bursts = 4 * np.log(max(totals[5, lane] / (blocks - 1) / (usual * usual), 0.1))
        own.burst_error = 4 * (totals[4, lane] / blocks / (usual * usual) - 1) / np.sqrt(blocks)


@part
def _note_rise(sums: Values, lane: int, own: Figures) -> None:
    """From the means of a few parts, whose scatter about the line allows for memory."""
    span, length, along, squares = own.count // _PARTS, (_PARTS - 1 / _PARTS) / 12, 0.0, 0.0
    for place in range(_PARTS):
        mean = (sums[(place + 1) * span, lane] - sums[place * span, lane]) / max(span, 1)
        along, squares = along + ((place + 0.5) / _PARTS - 0.5) * mean, squares + mean * mean
    scatter = max(squares - along * along / length, 1e-30)
    own.rise, own.rise_error = along / length, np.sqrt(scatter / (_PARTS - 2) / length) if span else 1.0


@part
def _close_gaps(features: Values, by_row: bool, first: int, cells: Values, null: NullStatistics) -> None:
    """Put each feature's values after the first row of `cells`, and count them."""
    rows, lanes = len(cells) - 2, min(WIDTH, len(null) - first)
    for start in range(0, len(cells), _ROWS_IN_CACHE):
        stop = min(start + _ROWS_IN_CACHE, len(cells))
        for row in range(start, stop):
            store(cells, (row, 0), np.nan)
        for lane in range(np.uint64(lanes)):
            feature = np.uint64(first) + lane
            count = np.uint64(null[feature].count)
            for row in range(np.uint64(max(start - 1, 0)), np.uint64(min(stop - 1, rows))):
                value = features[row, feature] if by_row else features[feature, row]
                cells[count + np.uint64(1), lane] = value
                count += np.uint64(value == value)
            null[feature].count = count


@inlined
def _filled(values: Vector) -> Vector:
    """With zero for missing. Where the first of a pair is NaN, the second is chosen."""
    return larger(values, 0.0) + smaller(values, 0.0)


@inlined
def _means(cells: Values) -> Vector:
    """From the first value, so that they are exact where nothing varies."""
    origin = _filled(load(cells, (1, 0)))
    total = count = origin * 0
    for row in range(1, len(cells)):
        value = load(cells, (row, 0)) - origin
        total, count = total + _filled(value), count + larger(value * 0 + 1, 0.0)
    return origin + total / larger(count, 1.0)


@part
def _sum_up(cells: Values, totals: Values) -> None:
    """Turn the cells into running sums about their means, and add up their powers and their roughness.

    The means go in the last of the `totals`.
    """
    store(cells, (0, 0), 0)
    mean, zero = _means(cells), load(cells, (0, 0))
    running = second = third = fourth = last = rough = before = total = squares = products = zero
    for row in range(len(cells) - 1):
        value = load(cells, (row + 1, 0)) - mean
        rough = rough + magnitude(value - last) if row % _BLOCK else zero
        running, last = running + value, value
        store(cells, (row + 1, 0), running)
        value = _filled(value)
        square = value * value
        second, third, fourth = second + square, third + square * value, fourth + square * square
        if row % _BLOCK == _BLOCK - 1:
            rough = larger(rough, zero)
            total, squares, products = total + rough, squares + rough * rough, products + rough * before
            before = rough
    for place, sums in enumerate((second, third, fourth, total, squares, products, mean)):
        store(totals, (place, 0), sums)
