"""What some features did in the baseline."""

from dataclasses import dataclass

import numpy as np

from isingwatch.core.arrays import Floats, Integers
from isingwatch.core.compiling import kernel, part, summing

SCALES = 14
_BLOCK = 8
"""The rows that give one measure of the local variance."""
_PARTS = 8


@dataclass(frozen=True)
class Rehearsal:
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
    def of(cls, features: Floats, lengths: Integers) -> "Rehearsal":
        counts, moments, contrasts, windows = _rehearse(np.ascontiguousarray(features.T, float), lengths)
        mean, variance, skewness, kurtosis, bursts, burst_errors, rises, rise_errors = moments.T
        return cls(
            counts,
            mean,
            variance,
            skewness,
            kurtosis,
            bursts,
            burst_errors,
            rises,
            rise_errors,
            contrasts,
            windows[:, :2],
            windows[:, 2],
        )

    def independent_errors(self, lengths: Integers) -> Floats:
        """Feature x length: of a window's mean less the baseline's, if rows had no memory."""
        return np.asarray(
            np.sqrt(self.variances[:, None] * (1 / lengths + 1 / np.maximum(self.counts[:, None], 1)))
        )


@kernel
def _rehearse(series: Floats, lengths: Integers) -> tuple[Integers, Floats, Floats, Floats]:
    counts, moments = np.zeros(len(series), np.int64), np.zeros((len(series), 8))
    contrasts, windows = np.zeros((len(series), SCALES)), np.zeros((len(series), 3, len(lengths)))
    space = np.zeros(series.shape[1] + 1)
    for feature in range(len(series)):
        count = counts[feature] = _centre(series[feature], space, moments[feature])
        sums = space[: count + 1]
        moments[feature, 4], moments[feature, 5] = _bursts(sums)
        moments[feature, 6], moments[feature, 7] = _rise(sums)
        for scale in range(SCALES):
            span = 1 << scale
            contrasts[feature, scale] = _windows(sums, span, True)[2] / (4 * span * span)
        for place in range(len(lengths)):
            span = lengths[place]
            fall, rise, square = _windows(sums, span, False)
            windows[feature, 0, place], windows[feature, 1, place] = fall / span, rise / span
            windows[feature, 2, place] = np.sqrt(square) / span
    return counts, moments, contrasts, windows


@summing
def _windows(sums: Floats, span: int, less_the_last: bool) -> tuple[float, float, float]:
    """Of the sums over a span, perhaps each less that over the span before: the lowest, negated, the highest
    and the mean square."""
    lead, stride = span * less_the_last, max(span // 4, 1)
    earlier, starts, stops = sums, sums[lead:], sums[lead + span :]
    fall, rise, total, looks = 0.0, 0.0, 0.0, (len(stops) + stride - 1) // stride
    for look in range(looks):
        at = np.uint64(look * stride)
        window = (stops[at] - starts[at]) - (starts[at] - earlier[at])
        fall, rise, total = max(fall, -window), max(rise, window), total + window * window
    return fall, rise, total / max(looks, 1)


@part
def _centre(values: Floats, sums: Floats, moments: Floats) -> int:
    """Fill in the running sums of the values less their mean, and their first four moments.

    Return their number.
    """
    count, total, second, third, fourth = 0, 0.0, 1e-30, 0.0, 0.0
    for value in values:
        count += value == value
        total += value if value == value else 0.0
    mean, count = total / max(count, 1), 0
    for value in values:
        if value == value:
            square = (value - mean) ** 2
            second, third, fourth = second + square, third + square * (value - mean), fourth + square * square
            sums[count + 1] = sums[count] + value - mean
            count += 1
    variance = second / max(count, 1)
    moments[0], moments[1] = mean, variance
    moments[2], moments[3] = third / second / variance**0.5, fourth / second / variance - 3
    return count


@part
def _bursts(sums: Floats) -> tuple[float, float]:
    """From how alike the roughness of neighbouring blocks is."""
    blocks, rough, total, square, product = max(len(sums) - 2, 0) // _BLOCK, 0.0, 1e-30, 0.0, 0.0
    if blocks <= 2:
        return 0.0, 0.0
    for block in range(blocks):
        last, rough = rough, 0.0
        for time in range(_BLOCK * block, _BLOCK * (block + 1) - 1):
            rough += abs(sums[time + 2] - 2 * sums[time + 1] + sums[time])
        total, square, product = total + rough, square + rough * rough, product + rough * last
    usual = (total / blocks) ** 2
    return 4 * np.log(max(product / (blocks - 1) / usual, 0.1)), 4 * (square / blocks / usual - 1) / np.sqrt(
        blocks
    )


@part
def _rise(sums: Floats) -> tuple[float, float]:
    """From the means of a few parts, whose scatter about the line allows for memory."""
    span, along, squares = (len(sums) - 1) // _PARTS, 0.0, 0.0
    if span == 0:
        return 0.0, 1.0
    for piece in range(_PARTS):
        mean = (sums[(piece + 1) * span] - sums[piece * span]) / span
        along, squares = along + mean * ((piece + 0.5) / _PARTS - 0.5), squares + mean * mean
    length = (_PARTS - 1 / _PARTS) / 12
    return along / length, np.sqrt(max(squares - along * along / length, 1e-30) / (_PARTS - 2) / length)
