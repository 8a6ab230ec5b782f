"""Centres and spreads that a few wild cells cannot move.

Columns are series, and NaN is missing. Tables may be in single precision, and are quickest with each column
contiguous. Figures come back in double precision.
"""

import math
from functools import lru_cache

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers, Values
from isingwatch.core.compiling import lean_kernel, part, summing, summing_kernel
from isingwatch.core.workers import HERE
from isingwatch.stats.ranks import fill, quantile_of, room_for
from isingwatch.stats.series import count_along, filled, quantile, total_and_count

_ROWS_IN_SAMPLE = 2048
LARGEST = 1e9
"""Of a cell in single precision, so that sums of squares stay within range."""
_ROUNDING = 1e-5
_USUAL = 0.98
_WILD = 3.0
"""A wild cell is this many times as far out as all but 2% of the cells: 7 spreads, if they are normal."""
_HUBER_CLIP, _HUBER_VARIANCE = 3.0, 0.995
_LEAST_SHARE_OF_RMS = 0.3
_SPELL, _LARGEST_IN_A_SPELL = 16, 12**0.5


def by_column(values: Values, dtype: type | None = None) -> Values:
    """The same table, with each column contiguous."""
    return np.asarray(values, dtype, "F")


def single(values: Values) -> Values:
    """For columns whose usual size is about 1."""
    return np.asarray(values.clip(-LARGEST, LARGEST), np.float32)


def loosened(ranges: Values) -> Floats:
    """Lows and highs of a table in single precision, so that the same values lie inside in double.

    Many cells of a column that is often off, or at its most, lie just on such an edge.
    """
    slack = _ROUNDING * (1 + np.abs(ranges, dtype=float))
    return np.array([ranges[0] - slack[0], ranges[1] + slack[1]])


def counts(values: Values) -> Integers:
    return count_along((values == values).T)


def quantiles(values: Values, shares: list[float]) -> Floats:
    """Shares x columns, and NaN for an empty column. Much quicker than `nanquantile`."""

    def of(block: Values) -> list[Floats]:
        found = np.empty((len(shares), block.shape[1]))
        _write_quantiles(_series(block), np.array(shares, float), room_for(len(block)), found)
        return [found]

    return HERE.across(of, values)[0]


def _series(values: Values) -> Floats:
    """As the kernels take a table."""
    return np.array(values.T, float, order="C")


@lean_kernel
def _write_quantiles(series: Floats, shares: Floats, room: Floats, found: Floats) -> None:
    for column in range(len(series)):
        count = fill(series[column], room)
        for place in range(len(shares)):
            found[place, column] = quantile_of(room, count, shares[place])


def sample(values: Values) -> Values:
    """Enough rows for a scale or a middle quantile, whose small errors the limits allow for."""
    if len(values) <= _ROWS_IN_SAMPLE:
        return values
    some = rows_of(values, _scattered(len(values)))
    return some if 2 * counts(some).min(initial=len(some)) > len(some) else values


def rows_of(values: Values, rows: Integers) -> Values:
    """`values[rows]`, in the same order in memory."""
    return values.T.take(rows, axis=-1, mode="wrap").T if values.flags.f_contiguous else values[rows]


@lru_cache(maxsize=8)
def _scattered(rows: int) -> Integers:
    """Evenly spaced rows could keep step with a cycle."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:_ROWS_IN_SAMPLE])


def means(values: Values) -> Floats:
    """Zero for an empty column."""
    table = values.reshape(len(values), math.prod(values.shape[1:]))
    table = table if table.flags.forc and table.dtype.kind == "f" else np.array(table, float, order="K")
    by_row, totals = table.flags.c_contiguous and table.shape[1] > 1, np.zeros((2, table.shape[1]))
    _add_up(table if by_row else table.T, by_row, totals)
    return np.asarray(totals[0]).reshape(values.shape[1:])


@summing_kernel
def _add_up(cells: Values, by_row: bool, totals: Floats) -> None:
    """`cells` is row x column if `by_row`, and otherwise turned. The first of `totals` become the means."""
    if by_row:
        for row in range(len(cells)):
            for column in range(cells.shape[1]):
                value = cells[row, column]
                totals[0, column] += value if value == value else 0.0
                totals[1, column] += 1.0 if value == value else 0.0
    else:
        for column in range(len(cells)):
            totals[0, column], totals[1, column] = total_and_count(cells[column])
    for column in range(totals.shape[1]):
        totals[0, column] /= max(totals[1, column], 1.0)


def without(values: Values, cells: Flags) -> Values:
    """These cells become missing. The table is copied only if there are any."""
    if cells.any():
        values = values.copy("K")
        np.copyto(values, np.nan, where=cells)
    return values


def wild_limits(deviations: Values) -> Floats:
    """Infinite for a column that so seldom moves that every move would count as wild."""
    usual = quantiles(np.abs(sample(deviations)), [_USUAL])[0]
    return np.where(usual > 0, _WILD * usual, np.inf)


def spikes(values: Values) -> Flags:
    """The cells that stand far from both of their neighbours, and on the same side."""
    found = np.zeros(values.shape, np.bool_, "F")
    if len(values) > 2:
        series, steps = _series(values), np.full((values.shape[1], len(values) + 1), np.nan)
        np.subtract(series[:, 1:], series[:, :-1], out=steps[:, 1:-1])
        _mark_spikes(series, steps, wild_limits(steps.T), room_for(len(values)), found.T)
    return found


@lean_kernel
def _mark_spikes(series: Floats, steps: Floats, limits: Floats, room: Floats, found: Flags) -> None:
    for column in range(len(series)):
        cells, limit, median = series[column], limits[column], np.nan
        for row in range(len(cells) if limit < np.inf else 0):
            rise, fall = steps[column, row], -steps[column, row + 1]
            if abs(rise) <= limit or abs(fall) <= limit or cells[row] != cells[row]:
                continue
            if rise != rise or fall != fall:
                # Beside a gap, the one neighbour and the centre have to do.
                median = median if median == median else quantile_of(room, fill(cells, room), 0.5)
                rise, fall = (
                    rise if rise == rise else cells[row] - median,
                    fall if fall == fall else cells[row] - median,
                )
            found[column, row] = (rise > 0) == (fall > 0) and min(abs(rise), abs(fall)) > limit


def without_spikes(values: Values) -> Values:
    return without(values, spikes(values))


def wild_cells(values: Values) -> Flags:
    """For series with no memory, centred near zero."""
    return np.asarray(np.abs(values) > wild_limits(values).astype(values.dtype))


def tamed(values: Values) -> Values:
    return np.where(wild_cells(values), np.nan, values)


def centres(values: Values) -> Floats:
    """Means, with the cells far from the median drawn in."""
    found = np.empty(values.shape[1])
    _write_centres(_series(values), room_for(len(values)), found)
    return found


def spreads(residuals: Values) -> Floats:
    """Huber's scale about zero: the standard deviation of normal values, whatever lies in the tails."""
    series, found = _series(sample(residuals)), np.empty(residuals.shape[1])
    _write_spreads(series, room_for(series.shape[1]), found)
    return found


@summing_kernel
def _write_centres(series: Floats, room: Floats, found: Floats) -> None:
    for column in range(len(series)):
        cells = series[column]
        count = fill(cells, room)
        median = quantile_of(room, count, 0.5) if count else 0.0
        spread, usual = _spread_about(median, cells, room)
        # A column that hardly ever leaves its median is centred there.
        reach, total = _HUBER_CLIP * spread * (usual > 0), 0.0
        for row in range(len(cells)):
            off = cells[row] - median
            total += reach if off > reach else -reach if off < -reach else off if off == off else 0.0
        found[column] = median + total / max(count, 1)


@lean_kernel
def _write_spreads(series: Floats, room: Floats, found: Floats) -> None:
    for column in range(len(series)):
        found[column] = _spread_about(0.0, series[column], room)[0]


@part
def _spread_about(centre: float, cells: Floats, sizes: Floats) -> tuple[float, float]:
    """And the size that few cells pass."""
    for row in range(len(cells)):
        sizes[row] = abs(cells[row] - centre)
    count = fill(sizes, sizes)
    if not count:
        return 0.0, 0.0
    most, usual = quantile_of(sizes, count, 0.8), quantile_of(sizes, count, _USUAL)
    wild = _WILD * usual if usual > 0 else np.inf
    least = _LEAST_SHARE_OF_RMS * np.sqrt(_squares_up_to(sizes, wild) / count)
    spread = max(most / 1.28, least)
    for _ in range(3):
        squares = _squares_up_to(sizes, min(_HUBER_CLIP * spread, wild))
        spread = max(np.sqrt(squares / count / _HUBER_VARIANCE), least)
    return spread, usual


@summing
def _squares_up_to(sizes: Floats, cap: float) -> float:
    total = 0.0
    for row in range(len(sizes)):
        size = 0.0 if sizes[row] == np.inf else cap if sizes[row] > cap else sizes[row]
        total += size * size
    return total


def spells(scores: Values) -> Floats:
    """For columns in spreads: how much the mean squares of spells of rows vary, over normal ones'; and that
    figure's error.

    It is worked out from how alike the squares within a spell are, so that heavy tails alone leave it at 1.
    """
    squares = np.square(scores.clip(-_LARGEST_IN_A_SPELL, _LARGEST_IN_A_SPELL))
    seen = np.maximum(counts(scores), 1)
    series = filled(squares / np.maximum(means(squares), 1e-9).astype(scores.dtype) - 1).T
    series = series[:, len(scores) % _SPELL :]
    sums = series.reshape(len(series), -1, _SPELL) @ np.ones(_SPELL, scores.dtype)
    whole, alone = (np.vecdot(each, each) / seen / 2 for each in (sums, series))
    # A size that varies also spreads each square by itself, as much as three more rows of the spell would.
    found = np.sqrt(np.maximum(1 + (whole - alone) * (_SPELL + 2) / (_SPELL - 1), 0))
    return np.array([found, np.sqrt(_SPELL / seen) * np.maximum(alone / np.maximum(found, 1), 1)])


def unevenness(spells: Floats) -> Floats:
    """How much they surely vary. One column's figure is rough, and that of them all is less so."""
    found, error = spells
    shared = quantile(found, 0.5) - 1.5 * error / np.sqrt(len(found))
    return np.asarray(np.maximum(found - 2.5 * error, shared).clip(1))
