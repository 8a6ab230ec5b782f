"""The search among links: a window's correlation against the baseline's.

A window must pass three tests, each dearer than the last, and almost all fail the first: its sum of products,
then its correlation, then that with what its own rows say of its error. Only the pairs that `screen` flags
get here.
"""

from typing import NamedTuple

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Values
from isingwatch.core.compiling import inlined, lean_kernel, part, popcount
from isingwatch.core.vectors import (
    WIDTH,
    Vector,
    above,
    gather,
    larger,
    load,
    root,
    shorts,
    singles,
    smaller,
    store,
    wholes,
)
from isingwatch.detect.crossing import SURE
from isingwatch.detect.values.features.links import MISSING

SHORT, LONG = range(2)
"""The screen's flags are panel of sources x target x word x these: a bit for each block that may end a short
window which passes, and one for each that may end any."""
BLOCKS_PER_WORD = 64
_COUNT, _XY, _X, _Y, _XX, _YY = range(SUMS := 6)
"""Over the rows that a target `x` shares with a source `y`."""
CORRELATION_UNIT = 1 / 32_767
UNWATCHED, UNMEASURED = 0, 1
"""Rows of the table of limits. A pair has the second, which is the lowest, until it is first flagged."""
_FIRST_TEST = 0.8
"""Of the limit: the first test is lenient, as the columns may be quieter than in the baseline."""
_HIGHEST = 0.995
_FEWEST_ROWS = 8
_LONGEST_IN_WHOLES = 768
"""A count times a sum of squares fits in 32 bits up to here."""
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
    """Panel of sources x target x lane, in multiples of `CORRELATION_UNIT`."""
    entries: Values
    """The same: its row in the table of limits."""
    usual: Values
    """(Standard deviation in the baseline, mean, share of the first test) x series, with `WIDTH` to spare."""


class Limits(NamedTuple):
    lengths: Integers
    strides: Integers
    scores: Floats
    """Kind of source x length."""
    kinds: Integers
    inflations: Floats
    """Entry x length: the standard deviation of a window's correlation, over that for independent normal
    rows."""
    lowest: Floats
    """For each entry, what its first test is multiplied by."""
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
    """Block x `SUMS` x lane: running sums, of which only the differences are used."""


@inlined
def bounded(correlation: float) -> float:
    return min(max(correlation, -_HIGHEST), _HIGHEST)


@inlined
def expect(pairs: Pairs, lowest: Floats, target_count: int, panel: int, own: int) -> tuple[Vector, Vector]:
    """Each lane's usual product, and its first test. One that is not watched has a test out of reach."""
    target, first, entries = (
        pairs.first + own,
        target_count + panel * WIDTH,
        load(pairs.entries, (panel, own, 0)),
    )
    size = load(pairs.usual, (0, first)) * pairs.usual[0, target]
    usual = singles(load(pairs.correlations, (panel, own, 0))) * CORRELATION_UNIT * size
    test = size * load(pairs.usual, (2, first)) * _FIRST_TEST
    if above(entries, UNMEASURED):
        test = test * gather(lowest, entries)
    return (
        singles(wholes(usual + load(pairs.usual, (1, first)) * pairs.usual[1, target])),
        larger(test, singles(UNMEASURED - entries) * 1e9),
    )


@part
def _add_blocks(
    scores: Values, target: int, first: int, block: int, done: int, until: int, totals: Values
) -> None:
    """From the running sums at the start of block `done`, those of each block up or down to `until`."""
    way = 1 if until > done else -1
    counts, xys, x_sums = (
        load(totals, (done, _COUNT, 0)),
        load(totals, (done, _XY, 0)),
        load(totals, (done, _X, 0)),
    )
    y_sums, xxs, yys = load(totals, (done, _Y, 0)), load(totals, (done, _XX, 0)), load(totals, (done, _YY, 0))
    for beside in range(done + way, until + way, way):
        start = min(beside - way, beside) * block
        # The sums of eight rows fit in shorts.
        for eight in range(start, start + block, 8):
            count = xy = x_sum = y_sum = xx = yy = shorts(counts) & 0
            for place in range(8):
                row = np.uint64(eight + place)
                own, y = scores[row, np.uint64(target)], shorts(load(scores, (row, first)))
                shared = 0 - smaller(y - MISSING, np.int16(own != MISSING))
                x, y = shared & own, shared & y
                count, x_sum, y_sum = count - shared, x_sum + x, y_sum + y
                xy, xx, yy = xy + x * y, xx + x * x, yy + y * y
            counts, xys, x_sums = (
                counts + wholes(count * way),
                xys + wholes(xy * way),
                x_sums + wholes(x_sum * way),
            )
            y_sums, xxs, yys = y_sums + wholes(y_sum * way), xxs + wholes(xx * way), yys + wholes(yy * way)
        store(totals, (beside, _COUNT, 0), counts)
        store(totals, (beside, _XY, 0), xys)
        store(totals, (beside, _X, 0), x_sums)
        store(totals, (beside, _Y, 0), y_sums)
        store(totals, (beside, _XX, 0), xxs)
        store(totals, (beside, _YY, 0), yys)


@inlined
def _sum(totals: Values, start: int, stop: int, figure: int, lane: int) -> float:
    return float(np.int32(totals[stop, figure, lane] - totals[start, figure, lane]))


@inlined
def _sums(totals: Values, start: int, stop: int, figure: int) -> Vector:
    return load(totals, (stop, figure, 0)) - load(totals, (start, figure, 0))


class _Window(NamedTuple):
    own: int
    source: int
    place: int
    """Among the lengths."""
    start: int
    """In blocks."""
    stop: int


@inlined
def _may_pass(rows: Rows, pairs: Pairs, limits: Limits, totals: Values, window: _Window, bar: float) -> int:
    """A bit for each source of a panel whose window may pass the second test.

    Once levels or sizes have moved, every pair passes the first, so this one is taken in vectors too.
    """
    own, source, place, start, stop = window
    if limits.lengths[place] > _LONGEST_IN_WHOLES:
        return -1
    count, x_sum, y_sum = (
        _sums(totals, start, stop, _COUNT),
        _sums(totals, start, stop, _X),
        _sums(totals, start, stop, _Y),
    )
    x_variance = singles(count * _sums(totals, start, stop, _XX) - x_sum * x_sum)
    y_variance = singles(count * _sums(totals, start, stop, _YY) - y_sum * y_sum)
    now = singles(count * _sums(totals, start, stop, _XY) - x_sum * y_sum) / root(x_variance * y_variance)
    usual = singles(load(pairs.correlations, (source // WIDTH, own, 0))) * CORRELATION_UNIT
    now, usual = larger(-_HIGHEST, smaller(_HIGHEST, now)), larger(-_HIGHEST, smaller(_HIGHEST, usual))
    entries = load(pairs.entries, (source // WIDTH, own, 0))
    inflations = gather(limits.inflations, entries * len(limits.lengths) + place)
    # A little lenient, for the rounding of single precision.
    score = load(pairs.usual, (2, rows.target_count + source)) * (0.99 * bar * limits.scores[0, place])
    worth = singles(count) / (inflations * inflations) - 2
    return int(
        above(worth * (now - usual) * (now - usual), score * score * (1 - now * now) * (1 - usual * usual))
    )


@inlined
def _measure(
    rows: Rows, pairs: Pairs, limits: Limits, totals: Values, window: _Window, bar: float
) -> tuple[float, float, float]:
    """The later tests: the window's score over its limit, and its effect with that effect's error.

    All are 0 for one that cannot pass `bar`.
    """
    own, source, place, start, stop = window
    panel, lane = source // WIDTH, source % WIDTH
    count, x_sum, y_sum = (
        _sum(totals, start, stop, _COUNT, lane),
        _sum(totals, start, stop, _X, lane),
        _sum(totals, start, stop, _Y, lane),
    )
    x_variance = count * _sum(totals, start, stop, _XX, lane) - x_sum * x_sum
    y_variance = count * _sum(totals, start, stop, _YY, lane) - y_sum * y_sum
    if count < _FEWEST_ROWS or x_variance <= 0 or y_variance <= 0:
        return 0.0, 0.0, 0.0
    correlation = (count * _sum(totals, start, stop, _XY, lane) - x_sum * y_sum) / np.sqrt(
        x_variance * y_variance
    )
    entry, score = pairs.entries[panel, own, lane], limits.scores[limits.kinds[source], place]
    now, usual = bounded(correlation), bounded(pairs.correlations[panel, own, lane] * CORRELATION_UNIT)
    # The square of the cosh of the change on Fisher's scale. Its logarithm is below it less one.
    stretch = (1 - now * usual) * (1 - now * usual) / ((1 - now * now) * (1 - usual * usual))
    variance = limits.inflations[entry, place] * limits.inflations[entry, place]
    worth, needed = count / variance - 2, bar * score * bar * score
    if worth * (stretch - 1) <= needed or worth * np.log(stretch) <= needed:
        return 0.0, 0.0, 0.0

    change = np.arctanh(now) - np.arctanh(usual)
    beyond_least = abs(change) - limits.least[entry, int(change > 0)]
    if beyond_least < SURE * np.sqrt(variance / count):
        return 0.0, 0.0, 0.0

    spread, moves, x_scale, y_scale = 0.0, 1e-9, 1 / np.sqrt(x_variance), 1 / np.sqrt(y_variance)
    for row in range(start * rows.block, stop * rows.block):
        x, y = float(rows.scores[row, pairs.first + own]), float(rows.scores[row, rows.target_count + source])
        if x != MISSING and y != MISSING:
            x, y = (count * x - x_sum) * x_scale, (count * y - y_sum) * y_scale
            product, size = x * y, (x * x + y * y) / 2
            spread += (product - correlation * size) * (product - correlation * size)
            moves += (product - usual * size) * (product - usual * size)
    variance = max(variance, spread / count / ((1 - now * now) * (1 - now * now)) / _USUAL_KURTOSIS)
    error = np.sqrt(variance / count)
    if beyond_least < SURE * error:
        return 0.0, 0.0, 0.0
    witnesses = count * (correlation - usual) * count * (correlation - usual) / moves
    squared = min(max(count / variance - 2, 0.0) * np.log(stretch), _PER_WITNESS * witnesses)
    return np.sqrt(squared) / score, abs(change), error


@lean_kernel
def examine(
    rows: Rows,
    pairs: Pairs,
    limits: Limits,
    flags: Values,
    first: int,
    since: int,
    bar: float,
    search: Search,
) -> int:
    """Fill in `search.found` from block `since` on. The flags start with block `first`.

    A pair that passes but is still unmeasured is only listed. Return how many are. Only the flags of those
    that pass are left, since the search is made again once they have been measured.
    """
    block, totals, found, lengths = rows.block, search.totals, search.found, limits.lengths
    last, listed, longest_short = len(found) - 1, 0, np.float32(np.sqrt(lengths[0] * lengths[-1]))
    # A block is a power of two, and a division would cost as much as a window's test.
    shift = popcount(block - 1)
    for panel in range(len(flags)):
        for own in range(flags.shape[1]):
            # The totals are worked out only as far as they are needed: from block `low` to `high`.
            low, high, set_aside, stop, has_passed = 0, -1, 0, since, False
            target, offset = pairs.first + own, rows.target_count + panel * WIDTH
            usual = test = load(pairs.usual, (0, 0))
            while stop <= last:
                word, bit = np.uint64((stop - first) // BLOCKS_PER_WORD), (stop - first) % BLOCKS_PER_WORD
                later = np.uint64(flags[panel, own, word, SHORT]) >> np.uint64(bit)
                stop += 1 if later else BLOCKS_PER_WORD - bit
                if not later & np.uint64(1):
                    continue
                if high < 0:
                    usual, test = expect(pairs, limits.lowest, rows.target_count, panel, own)
                if high < 0 or (stop - high) * block > longest_short:
                    low = high = stop
                _add_blocks(rows.scores, target, offset, block, high, stop, totals)
                high, wants_long = stop, flags[panel, own, word, LONG] >> bit & 1
                for place in range(len(lengths)):
                    start = stop - (lengths[place] >> shift)
                    if (rows.first_row + stop * block) & (limits.strides[place] - 1) or start < 0:
                        break
                    if start < low:
                        _add_blocks(rows.scores, target, offset, block, low, start, totals)
                        low = start
                    shared = singles(_sums(totals, start, stop, _COUNT))
                    excess = singles(_sums(totals, start, stop, _XY)) - usual * shared
                    height = test * (bar * limits.scores[0, place])
                    lanes = above(excess * excess, height * height * shared)
                    if lanes:
                        whole_panel = _Window(own, panel * WIDTH, place, start, stop)
                        lanes &= _may_pass(rows, pairs, limits, totals, whole_panel, bar)
                    for lane in range(WIDTH if lanes else 0):
                        if not (lanes & ~set_aside) >> lane & 1:
                            continue
                        source, least = panel * WIDTH + lane, max(bar, found[stop - 1, 0])
                        ratio, effect, error = _measure(
                            rows, pairs, limits, totals, _Window(own, source, place, start, stop), least
                        )
                        has_passed |= ratio > least
                        if ratio > least and pairs.entries[panel, own, lane] == UNMEASURED:
                            set_aside |= 1 << lane
                            if listed < len(search.unmeasured):
                                search.unmeasured[listed, 0], search.unmeasured[listed, 1] = target, source
                                listed += 1
                        elif ratio > least:
                            best = found[stop - 1]
                            best[0], best[1], best[2] = ratio, target, source
                            best[3], best[4], best[5] = lengths[place], effect, error
                            last = last if search.wants_all else stop - 1
                    if not (wants_long or above(longest_short, shared)):
                        break
            for cleared in range(0 if has_passed else flags.shape[2]):
                flags[panel, own, cleared, SHORT] = 0
    return listed
