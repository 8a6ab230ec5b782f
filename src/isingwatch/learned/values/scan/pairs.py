"""The search among links: a window's correlation against the baseline's.

A window must pass three tests, each dearer than the last, and almost all fail the first: its sum of products,
then (if it has no gaps) its correlation from the columns' own sums, then that over the shared rows.
"""

from typing import NamedTuple

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Values
from isingwatch.core.compiling import inlined, kernel, lean_kernel
from isingwatch.learned.findings import SURE
from isingwatch.learned.values.features.links import MISSING

LANES = 128
UNWATCHED, UNMEASURED = 0, 1
"""Rows of the table of limits. A pair has the second, which is the lowest, until it is first flagged."""
_FIRST_TEST = 0.8
"""Of the limit: the first test is lenient, as the columns may be quieter than in the baseline."""
_SECOND_TEST = 0.85
_HIGHEST = 0.995
_FEWEST_ROWS = 8
_PER_WITNESS = 3.5
"""Twice the most evidence that one row may give, so that a few wild rows prove nothing."""
_USUAL_KURTOSIS = 1.3
"""A window's own products may vary this much more than normal ones do before that counts against it."""


class Rows(NamedTuple):
    """Scores from a row that is a multiple of `block`."""

    scores: Values
    first_row: int
    block: int
    target_count: int


class Pairs(NamedTuple):
    """Consecutive targets, from `first` on, with every source."""

    first: int
    correlations: Values
    entries: Values
    """Target x source: its row in the table of limits."""
    sizes: Floats
    """For each series, its standard deviation in the baseline."""
    means: Floats
    first_tests: Floats
    """For each source, its share of the first test."""


class Limits(NamedTuple):
    lengths: Integers
    strides: Integers
    scores: Floats
    """Kind of source x length."""
    kinds: Integers
    inflations: Floats
    """Entry x length: the standard deviation of a window's correlation, over that for independent normal
    rows."""
    least_inflations: Floats
    least: Floats
    """Entry x (fall, rise): the smallest change that counts, on Fisher's scale."""


@kernel
def running_sums(scores: Values, block: int) -> Floats:
    """Block x (sum, sum of squares) x series."""
    sums = np.zeros((len(scores) // block + 1, 2, scores.shape[1]))
    for index in range(len(sums) - 1):
        for series in range(scores.shape[1]):
            sums[index + 1, 0, series], sums[index + 1, 1, series] = (
                sums[index, 0, series],
                sums[index, 1, series],
            )
        for row in range(index * block, (index + 1) * block):
            for series in range(scores.shape[1]):
                value = 0.0 if scores[row, series] == MISSING else float(scores[row, series])
                sums[index + 1, 0, series] += value
                sums[index + 1, 1, series] += value * value
    return sums


@inlined
def _fisher(correlation: float) -> float:
    return float(np.arctanh(min(max(correlation, -_HIGHEST), _HIGHEST)))


@lean_kernel
def shared_rows(
    scores: Values, left: int, right: int, start: int, stop: int, usual: float
) -> tuple[float, float, float, float]:
    """Their number, their correlation, its variance over what normal values would give, and how many bear
    it out."""
    count = x_sum = y_sum = xx = yy = xy = 0.0
    for row in range(start, stop):
        x, y = float(scores[row, left]), float(scores[row, right])
        if x != MISSING and y != MISSING:
            count, x_sum, y_sum, xx, yy, xy = (
                count + 1,
                x_sum + x,
                y_sum + y,
                xx + x * x,
                yy + y * y,
                xy + x * y,
            )
    x_variance, y_variance = count * xx - x_sum**2, count * yy - y_sum**2
    if count < _FEWEST_ROWS or x_variance <= 0 or y_variance <= 0:
        return 0.0, 0.0, 1.0, 0.0
    correlation, spread = (count * xy - x_sum * y_sum) / np.sqrt(x_variance * y_variance), 0.0
    moves = 1e-9
    for row in range(start, stop):
        x, y = float(scores[row, left]), float(scores[row, right])
        if x != MISSING and y != MISSING:
            x, y = (count * x - x_sum) / np.sqrt(x_variance), (count * y - y_sum) / np.sqrt(y_variance)
            spread += (x * y - correlation * (x * x + y * y) / 2) ** 2
            moves += (x * y - usual * (x * x + y * y) / 2) ** 2
    return (
        count,
        correlation,
        spread / count / (1 - min(correlation**2, _HIGHEST**2)) ** 2,
        (count * (correlation - usual)) ** 2 / moves,
    )


@kernel
def influences(lefts: Values, rights: Values) -> Floats:
    """All are pair x row."""
    moves = np.empty(lefts.shape)
    for pair in range(len(lefts)):
        left, right = lefts[pair], rights[pair]
        count = x_sum = y_sum = xx = yy = xy = np.int64(0)
        for row in range(len(left)):
            shared = np.int64((left[row] != MISSING) & (right[row] != MISSING))
            x, y = left[row] * shared, right[row] * shared
            count, x_sum, y_sum = count + shared, x_sum + x, y_sum + y
            xx, yy, xy = xx + x * x, yy + y * y, xy + x * y
        count += count == 0
        x_mean, y_mean = x_sum / count, y_sum / count
        x_scale = 1 / np.sqrt(max(xx / count - x_mean**2, 1e-9))
        y_scale = 1 / np.sqrt(max(yy / count - y_mean**2, 1e-9))
        usual = min(max((xy / count - x_mean * y_mean) * x_scale * y_scale, -_HIGHEST), _HIGHEST)
        stretch = 1 / (1 - usual**2)
        for row in range(len(left)):
            u, v = (left[row] - x_mean) * x_scale, (right[row] - y_mean) * y_scale
            move = (u * v - usual * (u * u + v * v) / 2) * stretch
            moves[pair, row] = move if (left[row] != MISSING) & (right[row] != MISSING) else np.nan
    return moves


class _Window(NamedTuple):
    target: int
    source: int
    place: int
    """Among the lengths."""
    stop: int
    """In blocks."""


@lean_kernel
def _may_pass(
    rows: Rows, sums: Floats, pairs: Pairs, limits: Limits, window: _Window, products: float, bar: float
) -> bool:
    """The second test."""
    target, source, place, stop = window
    entry, length = pairs.entries[target - pairs.first, source], limits.lengths[place]
    now, then, right = sums[stop], sums[stop - length // rows.block], rows.target_count + source
    x_sum, y_sum = now[0, target] - then[0, target], now[0, right] - then[0, right]
    x_variance = now[1, target] - then[1, target] - x_sum**2 / length
    y_variance = now[1, right] - then[1, right] - y_sum**2 / length
    if x_variance <= 0 or y_variance <= 0:
        return False
    change = _fisher((products - x_sum * y_sum / length) / np.sqrt(x_variance * y_variance))
    change -= _fisher(pairs.correlations[target - pairs.first, source])
    limit = (
        bar * limits.scores[limits.kinds[source], place] * limits.inflations[entry, place] / np.sqrt(length)
    )
    return bool(abs(change) >= _SECOND_TEST * max(limit, limits.least[entry, int(change > 0)]))


@lean_kernel
def _measure(rows: Rows, pairs: Pairs, limits: Limits, window: _Window) -> tuple[float, float, float]:
    """The third test: the window's score over its limit, and its effect with that effect's error."""
    target, source, place, stop = window
    entry, end = pairs.entries[target - pairs.first, source], stop * rows.block
    usual = _fisher(pairs.correlations[target - pairs.first, source])
    count, correlation, kurtosis, witnesses = shared_rows(
        rows.scores, target, rows.target_count + source, end - limits.lengths[place], end, np.tanh(usual)
    )
    change = _fisher(correlation) - usual
    variance = max(limits.inflations[entry, place] ** 2, kurtosis / _USUAL_KURTOSIS)
    error = np.sqrt(variance / max(count, 1))
    if count == 0 or abs(change) - SURE * error < limits.least[entry, int(change > 0)]:
        return 0.0, 0.0, 0.0
    squared = min(2 * max(count / variance - 2, 0) * np.log(np.cosh(change)), _PER_WITNESS * witnesses)
    return np.sqrt(squared) / limits.scores[limits.kinds[source], place], abs(change), error


@inlined
def _unpack(scores: Values, first: int, lanes: int, cells: Values) -> bool:
    """Fill `cells` (value, presence) x row x lane, and say whether any is missing."""
    missing = 0
    for row in range(cells.shape[1]):
        own, values, presence = scores[row, first:], cells[0, row], cells[1, row]
        for lane in range(lanes):
            values[lane], presence[lane] = 0 if own[lane] == MISSING else own[lane], own[lane] != MISSING
            missing |= own[lane] == MISSING
    return missing > 0


@inlined
def _add_products(now: Values, left: Values, right: Values, start: int, stop: int) -> None:
    for row in range(start, stop, 4):
        a, b, c, d = left[row, 0], left[row + 1, 0], left[row + 2, 0], left[row + 3, 0]
        first, second, third, fourth = right[row], right[row + 1], right[row + 2], right[row + 3]
        for lane in range(LANES):
            now[lane] += a * first[lane] + b * second[lane] + c * third[lane] + d * fourth[lane]


@inlined
def _expect(
    rows: Rows, pairs: Pairs, limits: Limits, own: int, offset: int, usual: Values, allowed: Values
) -> bool:
    """Each lane's usual product, and its first test. Say whether any lane is watched."""
    target, watched = pairs.first + own, False
    for lane in range(LANES):
        source, allowed[lane] = offset + lane, np.inf
        if source < pairs.entries.shape[1] and pairs.entries[own, source] != UNWATCHED:
            size = pairs.sizes[target] * pairs.sizes[rows.target_count + source]
            means = pairs.means[target] * pairs.means[rows.target_count + source]
            usual[lane] = np.rint(pairs.correlations[own, source] * size + means)
            allowed[lane] = (
                _FIRST_TEST
                * size
                * pairs.first_tests[source]
                * limits.least_inflations[pairs.entries[own, source]]
            )
            watched = True
    return watched


@kernel
def first_excess(
    rows: Rows,
    sums: Floats,
    pairs: Pairs,
    limits: Limits,
    since: int,
    bar: float,
    found: Floats,
    unmeasured: Integers,
) -> int:
    """Improve on `found`, the first window from `since` to pass `bar`, as the fields of an `Excess`.

    A pair that passes but is still unmeasured is only listed. Return how many are.
    """
    block, blocks, listed = rows.block, len(sums) - 1, 0
    first_look = max((since - rows.first_row) // block + 1, 1)
    right, left = (
        np.zeros((2, blocks * block, LANES), np.float32),
        np.empty((2, blocks * block, 1), np.float32),
    )
    # Running sums, by block, of the products less their usual value; and of the rows that a pair shares.
    totals, counts = np.zeros((blocks + 1, LANES), np.float32), np.zeros((blocks + 1, LANES), np.float32)
    usual, allowed, worst = (
        np.zeros(LANES, np.float32),
        np.empty(LANES, np.float32),
        np.empty(LANES, np.float32),
    )
    for offset in range(0, pairs.entries.shape[1], LANES):
        lanes = min(LANES, pairs.entries.shape[1] - offset)
        right_has_gaps = _unpack(rows.scores, rows.target_count + offset, lanes, right)
        for own in range(len(pairs.entries)):
            if not _expect(rows, pairs, limits, own, offset, usual, allowed):
                continue
            has_gaps = _unpack(rows.scores, pairs.first + own, 1, left) | right_has_gaps
            for stop in range(1, blocks + 1):
                end = rows.first_row + stop * block
                if end - 1 > found[0]:
                    break
                now, last, count, last_count = totals[stop], totals[stop - 1], counts[stop], counts[stop - 1]
                if has_gaps:
                    for lane in range(LANES):
                        count[lane] = last_count[lane]
                    _add_products(count, left[1], right[1], (stop - 1) * block, stop * block)
                    for lane in range(LANES):
                        now[lane], worst[lane] = (
                            last[lane] - usual[lane] * (count[lane] - last_count[lane]),
                            0,
                        )
                else:
                    for lane in range(LANES):
                        now[lane], worst[lane] = last[lane] - usual[lane] * np.float32(block), 0
                _add_products(now, left[0], right[0], (stop - 1) * block, stop * block)
                due = 0
                while stop >= first_look and due < len(limits.lengths):
                    start = stop - limits.lengths[due] // block
                    if end & (limits.strides[due] - 1) or start < 0:
                        break
                    # A little lenient, for the rounding of single precision.
                    then, weight = totals[start], np.float32(1.001 / (bar * limits.scores[0, due]) ** 2)
                    if has_gaps:
                        count_then = counts[start]
                        for lane in range(LANES):
                            shared = max(count[lane] - count_then[lane], np.float32(1))
                            worst[lane] = max(worst[lane], (now[lane] - then[lane]) ** 2 * weight / shared)
                    else:
                        weight /= np.float32(limits.lengths[due])
                        for lane in range(LANES):
                            worst[lane] = max(worst[lane], (now[lane] - then[lane]) ** 2 * weight)
                    due += 1
                flagged = 0
                for lane in range(LANES):
                    flagged |= worst[lane] > allowed[lane] ** 2
                for lane in range(lanes if flagged else 0):
                    for place in range(due if worst[lane] > allowed[lane] ** 2 else 0):
                        length, window = (
                            limits.lengths[place],
                            _Window(pairs.first + own, offset + lane, place, stop),
                        )
                        excess = float(now[lane] - totals[stop - length // block, lane])
                        rows_shared = (
                            float(count[lane] - counts[stop - length // block, lane])
                            if has_gaps
                            else float(length)
                        )
                        if abs(excess) <= allowed[lane] * bar * limits.scores[0, place] * np.sqrt(
                            rows_shared
                        ):
                            continue
                        if rows_shared == length and not _may_pass(
                            rows, sums, pairs, limits, window, excess + length * usual[lane], bar
                        ):
                            continue
                        ratio, effect, error = _measure(rows, pairs, limits, window)
                        if ratio > bar and pairs.entries[own, offset + lane] == UNMEASURED:
                            allowed[lane] = np.inf
                            if listed < len(unmeasured):
                                unmeasured[listed, 0], unmeasured[listed, 1] = window.target, window.source
                                listed += 1
                        elif ratio > bar and (end - 1 < found[0] or ratio > found[1]):
                            found[0], found[1], found[2], found[3] = (
                                end - 1,
                                ratio,
                                window.target,
                                window.source,
                            )
                            found[4], found[5], found[6] = length, effect, error
    return listed
