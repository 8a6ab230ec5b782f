"""How columns of numbers behave. Each function takes column x row, with NaN for missing."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from isingwatch.core.arrays import Flags, Floats, Integers, Values
from isingwatch.core.compiling import lean_kernel
from isingwatch.stats.series import closed, count_along, order_statistics

_FEWEST_LEVELS_TO_WANDER = 6
_MOST_PHASES = 96
_VALUES_PER_PHASE = 30
_CLASSES, _VALUES_FOR_CLASSES = 16, 256
_FAR_LAGS = np.arange(5, 10) / 100
"""As shares of a column's values."""


def ticks_evenly(series: Floats, times: Integers) -> bool:
    """Whether one column keeps step with these times."""
    present = series == series
    steps = np.diff(series[present]) / np.diff(times[present]).clip(1)
    typical = np.median(steps) if len(steps) else 0
    return bool(typical != 0 and np.mean(np.abs(steps - typical) <= 1e-3 * abs(typical)) >= 0.98)


def has_many_levels(series: Floats) -> Flags:
    found = np.zeros(len(series), np.bool_)
    # The first few rows almost always settle it.
    for some in series[:, :16], series:
        ordered = np.sort(some[~found])
        found[~found] = count_along(ordered[:, 1:] > ordered[:, :-1]) + 1 >= _FEWEST_LEVELS_TO_WANDER
    return found


def keeps_its_direction(series: Floats) -> Flags:
    """As a running total does, though it may be reset now and then."""
    series = closed(series)
    rises, falls = count_along(series[:, 1:] > series[:, :-1]), count_along(series[:, 1:] < series[:, :-1])
    return np.asarray(np.minimum(rises, falls) <= 0.02 * np.maximum(rises, falls))


def wanders(series: Floats) -> Flags:
    """By ranks, so that neither outliers nor a jump such as a stock split decide."""
    series = closed(series)
    counts, rows = np.maximum(count_along(series == series), 1), series.shape[1]
    padded = np.zeros((len(series), rows + rows // 10 + 2), np.float32)
    ranks = padded[:, :rows]
    ranks[:] = _rough_ranks(series, counts)
    ranks -= (ranks.sum(axis=1) / counts.astype(np.float32))[:, None]
    ranks[series != series] = 0
    variances = np.maximum(np.vecdot(ranks, ranks) / counts, 1e-9)
    lags = np.vstack([np.ones_like(counts), np.outer(_FAR_LAGS, counts).astype(np.int64).clip(2)])
    columns = np.arange(len(series))
    # Of the steps over a lag, the first values are only ever the earlier side, and the last the later.
    unpaired = sliding_window_view(padded, lags.max(), axis=1)[columns, np.maximum(counts - lags, 0)]
    shifted = sliding_window_view(padded, rows, axis=1)
    rest = [np.vecdot(later := shifted[columns, own], later) - 2 * np.vecdot(ranks, later) for own in lags]
    steps = (variances * counts - np.vecdot(unpaired, unpaired) + rest) / np.maximum(counts - lags, 1)
    likeness = 1 - steps / (2 * variances)
    # A random walk has count * (1 - likeness) near 5, and under 25 all but once in a thousand.
    is_smooth = likeness[0] > np.clip(1 - 25 / counts, 0.6, 0.93)
    # Drift under heavy noise: rows far apart are still alike.
    return np.asarray(is_smooth | (likeness[1:].mean(axis=0) > np.maximum(0.12, 3 / np.sqrt(counts))))


def _rough_ranks(series: Values, counts: Integers) -> Values:
    """How many of a few quantiles each value passes, which is far quicker than sorting. Gaps are closed."""
    places = np.outer(counts, np.arange(_VALUES_FOR_CLASSES)) // _VALUES_FOR_CLASSES
    each = _VALUES_FOR_CLASSES // _CLASSES
    cuts = np.sort(np.take_along_axis(series, places, axis=1))[:, each // 2 :: each]
    ranks = np.zeros(series.shape, np.int8)
    _count_passed(np.ascontiguousarray(series, float), np.ascontiguousarray(cuts, float), ranks)
    return ranks


@lean_kernel
def _count_passed(series: Floats, cuts: Floats, ranks: Values) -> None:
    for column in range(len(series)):
        for place in range(0, _CLASSES, 2):
            low, high = cuts[column, place], cuts[column, place + 1]
            for row in range(series.shape[1]):
                # A value that many share passes half of the quantiles that it equals.
                ranks[column, row] += np.int8(series[column, row] >= low) + np.int8(
                    series[column, row] > high
                )


def most_even_cuts(series: Floats) -> Floats:
    """The cut between two neighbouring values that leaves the two sides nearest in size."""
    counts = count_along(series == series)
    middle = order_statistics(series, np.maximum(counts - 1, 0)[None] // 2)[0]
    below, up_to = count_along(series < middle[:, None]), count_along(series <= middle[:, None])
    is_lower = (below > 0) & ((up_to == counts) | (counts - 2 * below <= 2 * up_to - counts))
    other = order_statistics(series, np.where(is_lower, below - 1, up_to.clip(max=counts - 1))[None].clip(0))[
        0
    ]
    return np.where(counts > 0, middle / 2 + other / 2, 0)


def cycles_of(series: Floats, phases: Integers, period: int) -> Floats:
    """Column x phase: the typical value, smoothed so that it does not learn the noise."""
    cycles = np.zeros((len(series), period))
    bins = np.clip(count_along(series == series) // _VALUES_PER_PHASE, 1, min(period, _MOST_PHASES))
    for count in np.unique(bins).tolist():
        columns, groups = np.flatnonzero(bins == count), phases * count // period
        order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups, minlength=count)
        is_member = np.arange(sizes.max()) < sizes[:, None]
        members = np.zeros(is_member.shape, np.int64)
        members[is_member] = order
        cells = series[columns].take(members, axis=1)
        cells[:, ~is_member] = np.nan
        seen = count_along(cells == cells)
        centres = np.vecdot(cells == cells, phases[members].astype(float)) / np.maximum(seen, 1)
        cells.sort()
        middles = np.take_along_axis(cells, np.stack([(seen - 1).clip(0) // 2, seen // 2], axis=2), axis=2)
        for column, own, at, medians in zip(columns, seen > 0, centres, middles.mean(axis=2), strict=True):
            if own.any():
                cycles[column] = np.interp(np.arange(period), at[own], medians[own], period=period)
    return cycles


def usual_steps(series: Floats, spacings: Integers) -> Floats:
    """From each value's predecessor, where that is the usual number of rows before it."""
    rows, steps = np.arange(series.shape[1]), np.full(series.shape, np.nan)
    for spacing in np.unique(spacings).tolist():
        own = spacings == spacing
        steps[own, spacing:] = series[own, spacing:] - series[own, :-spacing]
        if spacing > 1:
            latest = np.maximum.accumulate(np.where(np.isnan(series[own]), -1, rows), axis=1)
            steps[own, 1:] = np.where(rows[1:] - latest[:, :-1] == spacing, steps[own, 1:], np.nan)
    return steps
