"""What some features did in the baseline."""

from dataclasses import dataclass, fields
from functools import cached_property, lru_cache

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers, Values
from isingwatch.core.compiling import lean_kernel, part
from isingwatch.core.vectors import WIDTH, aligned, larger, load, magnitude, smaller, store
from isingwatch.detect.values.laws.memory import SCALES, Fit

_BLOCK = 8
"""The rows that give one measure of the local variance."""
_PARTS = 8


@dataclass(frozen=True)
class NullStatistics:
    """Each array has a row for each feature. Gaps are closed."""

    counts: Integers
    means: Floats
    variances: Floats
    skewness: Floats
    kurtosis: Floats
    """Beyond that of a normal law."""
    bursts: Floats
    """The variance of the local variance's logarithm."""
    burst_errors: Floats
    rises: Floats
    """From the first row to the last, along the straight line that fits best."""
    rise_errors: Floats
    contrasts: Floats
    """At each scale, a quarter of the mean squared difference between neighbouring windows' means."""
    worst: Floats
    """Feature x (fall, rise) x length: how far a window's mean strayed."""
    spreads: Floats
    """Feature x length: how far it usually did."""

    @classmethod
    def of(cls, features: Values, lengths: Integers) -> "NullStatistics":
        count, kinds = features.shape[1], _kinds_of_window(tuple(lengths.tolist()))
        (spans, leads, strides), width = kinds, -(-count // WIDTH) * WIDTH
        counts, means, edges = np.zeros(width, np.int64), np.zeros(width), np.zeros((_PARTS + 1, width))
        totals = np.zeros((2 + len(spans), 3, width), np.float32)
        _null_statistics(
            np.ascontiguousarray(features, np.float32),
            kinds,
            aligned(np.float32, len(features) + 2, WIDTH),
            (counts, means, edges, totals),
        )
        counts, found = counts[:count], totals[..., :count].astype(float)
        (powers, roughness), windows = found[:2], found[2:]
        looks = np.maximum((counts - (spans + leads)[:, None]) // strides[:, None] + 1, 1)
        windows[:, 2] = np.sqrt(windows[:, 2] / looks)
        strays = (windows / spans[:, None, None]).T
        plain, contrasts = strays[..., : len(lengths)], strays[..., len(lengths) :]
        second = powers[0] + 1e-30
        variances = second / np.maximum(counts, 1)
        return cls(
            counts,
            means[:count],
            variances,
            powers[1] / second / np.sqrt(variances),
            powers[2] / second / variances - 3,
            *_bursts(roughness, counts // _BLOCK),
            *_rises(edges[:, :count], counts // _PARTS),
            contrasts[:, 2] ** 2 / 4,
            plain[:, :2].copy(),
            plain[:, 2].copy(),
        )

    @cached_property
    def fit(self) -> Fit:
        return Fit(self.counts, self.contrasts)

    def only(self, features: Flags) -> "NullStatistics":
        return NullStatistics(*(getattr(self, field.name)[features] for field in fields(self)))

    def independent_errors(self, lengths: Integers) -> Floats:
        """Feature x length: of a window's mean less the baseline's, if rows had no memory."""
        return np.asarray(
            np.sqrt(self.variances[:, None] * (1 / lengths + 1 / np.maximum(self.counts[:, None], 1)))
        )


@lru_cache(maxsize=16)
def _kinds_of_window(lengths: tuple[int, ...]) -> Integers:
    """(Span, lead, stride) x kind: one for each length, and then a contrast for each scale."""
    scales = 2 ** np.arange(SCALES)
    spans, leads = np.append(lengths, scales), np.append([0] * len(lengths), scales)
    return np.stack([spans, leads, np.maximum(spans // 4, 1)])


def _bursts(roughness: Floats, blocks: Integers) -> tuple[Floats, Floats]:
    """From how alike the roughness of neighbouring blocks is."""
    (total, squares, products), is_enough, blocks = roughness, blocks > 2, np.maximum(blocks, 2)
    usual = ((total + 1e-30) / blocks) ** 2
    bursts = 4 * np.log(np.maximum(products / (blocks - 1) / usual, 0.1))
    return bursts * is_enough, 4 * (squares / blocks / usual - 1) / np.sqrt(blocks) * is_enough


def _rises(edges: Floats, spans: Integers) -> tuple[Floats, Floats]:
    """From the means of a few parts, whose scatter about the line allows for memory."""
    means, length = (edges[1:] - edges[:-1]) / np.maximum(spans, 1), (_PARTS - 1 / _PARTS) / 12
    along = ((np.arange(_PARTS) + 0.5) / _PARTS - 0.5) @ means
    scatter = np.maximum((means**2).sum(axis=0) - along**2 / length, 1e-30)
    return along / length, np.where(spans > 0, np.sqrt(scatter / (_PARTS - 2) / length), 1)


@lean_kernel
def _null_statistics(
    features: Values, windows: Integers, sums: Values, found: tuple[Integers, Floats, Floats, Values]
) -> None:
    """Sixteen features at a time. `sums` is room for their running sums, which are NaN after a feature's
    last.

    `found` gets their counts; their means; their running sums at the edges of the parts; and three totals
    each of powers, of roughness and of every kind of window.
    """
    counts, means, edges, totals = found
    for first in range(0, features.shape[1], WIDTH):
        _close_gaps(features, first, sums, counts[first:], means[first:])
        _sum_up(sums, first, totals)
        for lane in range(WIDTH):
            for edge in range(_PARTS + 1):
                edges[edge, first + lane] = sums[edge * (counts[first + lane] // _PARTS), lane]
        for place in range(windows.shape[1]):
            span, lead, stride = windows[0, place], windows[1, place], windows[2, place]
            # The sum over a span, less that over the span before if there is a lead.
            lowest = highest = squares = load(totals, (2 + place, 0, first))
            for row in range(0, len(features) + 1 - span - lead, stride):
                start = load(sums, (row + lead, 0))
                window = (load(sums, (row + lead + span, 0)) - start) - (start - load(sums, (row, 0)))
                lowest, highest = smaller(window, lowest), larger(window, highest)
                squares = squares + larger(window * window, 0.0)
            store(totals, (2 + place, 0, first), magnitude(lowest))
            store(totals, (2 + place, 1, first), highest)
            store(totals, (2 + place, 2, first), squares)


@part
def _close_gaps(features: Values, first: int, cells: Values, counts: Integers, means: Floats) -> None:
    """Put each feature's mean in the first row of `cells`, and its values after it."""
    lanes = min(WIDTH, features.shape[1] - first)
    for row in range(len(features)):
        for lane in range(np.uint64(lanes)):
            value, count = features[row, np.uint64(first) + lane], counts[lane]
            cells[np.uint64(count + 1), lane] = value
            counts[lane] = count + (value == value)
        for lane in range(np.uint64(lanes)):
            value = features[row, np.uint64(first) + lane]
            means[lane] += value if value == value else 0.0
    for lane in range(WIDTH):
        cells[0, lane] = means[lane] = means[lane] / max(counts[lane], 1)
        for row in range(counts[lane] + 1, len(cells)):
            cells[row, lane] = np.nan


@part
def _sum_up(cells: Values, first: int, totals: Values) -> None:
    """Turn the cells into running sums about their means, and add up their powers and their roughness."""
    mean, zero = load(cells, (0, 0)), load(totals, (0, 0, first))
    running = second = third = fourth = last = rough = before = total = squares = products = zero
    store(cells, (0, 0), zero)
    for row in range(len(cells) - 1):
        value = load(cells, (row + 1, 0)) - mean
        rough = rough + magnitude(value - last) if row % _BLOCK else zero
        running, last = running + value, value
        store(cells, (row + 1, 0), running)
        # Where the first of a pair is NaN, the second is chosen.
        value = larger(value, zero) + smaller(value, zero)
        square = value * value
        second, third, fourth = second + square, third + square * value, fourth + square * square
        if row % _BLOCK == _BLOCK - 1:
            rough = larger(rough, zero)
            total, squares, products = total + rough, squares + rough * rough, products + rough * before
            before = rough
    for place, sums in enumerate((second, third, fourth, total, squares, products)):
        store(totals, (place // 3, place % 3, first), sums)
