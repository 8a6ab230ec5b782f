"""The search among links: a window's correlation against the baseline's.

A window must pass three tests, each dearer than the last, and almost all fail the first: its sum of products,
then its correlation, then that with what its own rows say of its error. Only the pairs that `screen` flags
get here.
"""

from typing import NamedTuple

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Values
from isingwatch.core.compiling import inlined, kernel, lean_kernel, part
from isingwatch.core.vectors import WIDTH, load, smaller, store
from isingwatch.learned.findings import SURE
from isingwatch.learned.values.features.links import MISSING

LANES_FLAGGED, FIRST, LAST = range(3)
"""What the screen says of a target and sixteen sources: a bit for each, and the blocks in which it flagged
any."""
CORRELATION_UNIT = 1 / 32_767
UNWATCHED, UNMEASURED = 0, 1
"""Rows of the table of limits. A pair has the second, which is the lowest, until it is first flagged."""
_FIRST_TEST = 0.8
"""Of the limit: the first test is lenient, as the columns may be quieter than in the baseline."""
_SECOND_TEST = 0.999
_HIGHEST = 0.995
_FEWEST_ROWS = 8
_PER_WITNESS = 3.5
"""Twice the most evidence that one row may give, so that a few wild rows prove nothing."""
_USUAL_KURTOSIS = 1.3
"""A window's own products may vary this much more than normal ones do before that counts against it."""


class Rows(NamedTuple):
    """Whole blocks of scores, with `WIDTH` spare columns, from a row that is a multiple of `block`."""

    scores: Values
    first_row: int
    block: int
    target_count: int


class Pairs(NamedTuple):
    """Consecutive targets, from `first` on, with every source."""

    first: int
    correlations: Values
    """Target x source, in multiples of `CORRELATION_UNIT`."""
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


class Search(NamedTuple):
    wants_all: bool
    """Otherwise only the first block with a window that passes is sure to be right."""
    found: Floats
    """For each block, the highest window that ends with it and passes: the fields of an `Excess` after its
    row."""
    unmeasured: Integers
    totals: Values
    expected: Values


@inlined
def _fisher(correlation: float) -> float:
    return float(np.arctanh(min(max(correlation, -_HIGHEST), _HIGHEST)))


@part
def shared_rows(
    scores: Values, left: int, right: int, start: int, stop: int, usual: float, least: float
) -> tuple[float, float, float, float]:
    """Their number, their correlation, its variance over what normal values would give, and how many bear
    it out. No rows at all if it is within `least` / sqrt(rows) of the usual one, on Fisher's scale."""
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
    if abs(_fisher(correlation) - _fisher(usual)) * np.sqrt(count) < least:
        return 0.0, 0.0, 1.0, 0.0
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


@part
def _measure(
    rows: Rows, pairs: Pairs, limits: Limits, window: _Window, bar: float
) -> tuple[float, float, float]:
    """The later tests: the window's score over its limit, and its effect with that effect's error."""
    target, source, place, stop = window
    entry, end = pairs.entries[target - pairs.first, source], stop * rows.block
    usual = _fisher(pairs.correlations[target - pairs.first, source] * CORRELATION_UNIT)
    least = _SECOND_TEST * bar * limits.scores[limits.kinds[source], place] * limits.inflations[entry, place]
    count, correlation, kurtosis, witnesses = shared_rows(
        rows.scores,
        target,
        rows.target_count + source,
        end - limits.lengths[place],
        end,
        np.tanh(usual),
        least,
    )
    change = _fisher(correlation) - usual
    variance = max(limits.inflations[entry, place] ** 2, kurtosis / _USUAL_KURTOSIS)
    error = np.sqrt(variance / max(count, 1))
    if count == 0 or abs(change) - SURE * error < limits.least[entry, int(change > 0)]:
        return 0.0, 0.0, 0.0
    squared = min(2 * max(count / variance - 2, 0) * np.log(np.cosh(change)), _PER_WITNESS * witnesses)
    return np.sqrt(squared) / limits.scores[limits.kinds[source], place], abs(change), error


@part
def expect(rows: Rows, pairs: Pairs, limits: Limits, own: int, offset: int, expected: Values) -> bool:
    """Each lane's usual product, and its first test. Say whether any lane is watched."""
    target, watched = pairs.first + own, False
    entries, correlations = pairs.entries[own, offset:], pairs.correlations[own, offset:]
    sizes, means = pairs.sizes[rows.target_count + offset :], pairs.means[rows.target_count + offset :]
    first_tests = pairs.first_tests[offset:]
    for lane in range(WIDTH):
        expected[0, lane], expected[1, lane] = 0, np.inf
        if lane < len(entries) and entries[lane] != UNWATCHED:
            size, watched = pairs.sizes[target] * sizes[lane], True
            expected[0, lane] = np.rint(
                correlations[lane] * CORRELATION_UNIT * size + pairs.means[target] * means[lane]
            )
            expected[1, lane] = (
                _FIRST_TEST * size * first_tests[lane] * limits.least_inflations[np.uint32(entries[lane])]
            )
    return watched


@inlined
def _add_up(rows: Rows, target: int, offset: int, start: int, stop: int, totals: Values) -> None:
    """For sixteen sources, up to the start of each of these blocks: the products, and the rows shared."""
    products = shared = load(totals, (0, 0, 0)) & 0
    for block in range(start, stop + 1):
        store(totals, (block, 0, 0), products)
        store(totals, (block, 1, 0), shared)
        for row in range(block * rows.block, min(block + 1, stop) * rows.block):
            own, others = rows.scores[row, target], load(rows.scores, (row, rows.target_count + offset))
            present = smaller(others - MISSING, np.int32(own != MISSING))
            products, shared = products + (others & (0 - present)) * own, shared + present


@inlined
def _square(totals: Values, start: int, stop: int, expected: Values, lane: int) -> np.float32:
    """The first test's statistic."""
    shared = np.float32(np.int32(totals[stop, 1, lane] - totals[start, 1, lane]))
    excess = np.float32(np.int32(totals[stop, 0, lane] - totals[start, 0, lane])) - expected[0, lane] * shared
    return np.float32(excess * excess / max(shared, np.float32(1)))


@lean_kernel
def examine(rows: Rows, pairs: Pairs, limits: Limits, flags: Values, bar: float, search: Search) -> int:
    """Fill in `search.found`. A pair that passes but is still unmeasured is only listed. Return how many
    are."""
    block, last, listed = rows.block, len(search.found) - 1, 0
    totals, expected, found = search.totals, search.expected, search.found
    for panel in range(len(flags)):
        for own in range(len(pairs.entries)):
            lanes, first, offset = flags[panel, own, LANES_FLAGGED], flags[panel, own, FIRST], panel * WIDTH
            if not lanes or first > last:
                continue
            final = min(flags[panel, own, LAST], last) + 1
            expect(rows, pairs, limits, own, offset, expected)
            _add_up(
                rows,
                pairs.first + own,
                offset,
                max(first + 1 - limits.lengths[-1] // block, 0),
                final,
                totals,
            )
            for stop in range(first + 1, final + 1):
                for place in range(len(limits.lengths) * (stop <= last + 1)):
                    start = stop - limits.lengths[place] // block
                    if (rows.first_row + stop * block) & (limits.strides[place] - 1) or start < 0:
                        break
                    score, passes = np.float32(bar * limits.scores[0, place]), False
                    for lane in range(WIDTH):
                        passes |= (
                            _square(totals, start, stop, expected, lane) > (score * expected[1, lane]) ** 2
                        )
                    for lane in range(WIDTH * passes):
                        if _square(totals, start, stop, expected, lane) <= (score * expected[1, lane]) ** 2:
                            continue
                        window, best = _Window(pairs.first + own, offset + lane, place, stop), found[stop - 1]
                        ratio, effect, error = _measure(rows, pairs, limits, window, max(bar, best[0]))
                        if ratio > bar and pairs.entries[own, offset + lane] == UNMEASURED:
                            expected[1, lane] = np.inf
                            if listed < len(search.unmeasured):
                                search.unmeasured[listed, 0], search.unmeasured[listed, 1] = window[:2]
                                listed += 1
                        elif ratio > max(bar, best[0]):
                            best[0], best[1], best[2] = ratio, window.target, window.source
                            best[3], best[4], best[5] = limits.lengths[place], effect, error
                            last = last if search.wants_all else stop - 1
    return listed
