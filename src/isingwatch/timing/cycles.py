"""Whether training rows show a strong daily or weekly cycle."""

import numpy as np
from scipy.special import fdtrc

from isingwatch.core.arrays import Flags, Floats
from isingwatch.core.durations import DAY, HOUR, WEEK

_PARTS = {DAY: (HOUR, 2 * HOUR, 3 * HOUR, 4 * HOUR, 6 * HOUR), WEEK: (6 * HOUR, 12 * HOUR, DAY)}
"""Each cycle is looked for in the means over the shortest of these that has a row."""
_LEAST_SHARE = 0.15
"""Of a column's variance."""
_CHANCE = 1e-4
"""That a table with no cycle is said to have one."""
_MOST_COLUMNS, _MOST_ROWS = 512, 50_000


def find_cycles(values: Floats, walls: Floats, step: float) -> dict[int, Flags]:
    """For each cycle that shows, the columns that show it."""
    found: dict[int, Flags] = {}
    span = np.ptp(walls) + 1.5 * step if len(walls) else 0
    widths = {
        cycle: next((width for width in parts if width > 0.99 * step), 0)
        for cycle, parts in _PARTS.items()
        if 2 * cycle <= span
    }
    if not any(widths.values()):
        return found
    rows, columns = len(walls) // _MOST_ROWS + 1, values.shape[1] // _MOST_COLUMNS + 1
    walls, rest = (
        walls[::rows] - walls.min(),
        _tamed(np.asarray(values[::rows, ::columns], float), walls[::rows]),
    )
    total = np.nansum(rest**2, axis=0)
    for cycle, width in widths.items():
        if width:
            shows, usual = _cycle_in(rest, walls, cycle, width)
            shows &= np.nansum((rest * 0 + usual) ** 2, axis=0) > _LEAST_SHARE * total
            if shows.any():
                found[cycle] = np.zeros(values.shape[1], np.bool_)
                found[cycle][::columns] = shows
            # What is left of the day's shape must not pass for the week's.
            rest = rest - usual
    return found


def _tamed(values: Floats, walls: Floats) -> Floats:
    """Without wild cells, about its trend, and in units whose squares a float can hold."""
    present = values == values
    counts = np.maximum(present.sum(axis=0), 1)
    ordered, columns = np.sort(values, axis=0), np.arange(values.shape[1])
    values = np.clip(values, ordered[counts // 100, columns], ordered[counts - 1 - counts // 100, columns])
    values = np.ldexp(values, -np.frexp(np.nan_to_num(np.abs(values)).max(axis=0))[1])
    times = np.where(present, (walls - walls[0])[:, None] / DAY, np.nan)
    centred, times = (each - np.nansum(each, axis=0) / counts for each in (values, times))
    rest = centred - times * np.nansum(centred * times, axis=0) / np.maximum(
        np.nansum(times**2, axis=0), 1e-300
    )
    # Rounding is all that is left of a constant or a counter.
    return np.asarray(rest * (np.nansum(rest**2, axis=0) > 1e-18 * np.nansum(values**2, axis=0)))


def _cycle_in(values: Floats, walls: Floats, cycle: int, width: int) -> tuple[Flags, Floats]:
    """Which columns differ from part to part of the cycle beyond chance, and each cell's usual value."""
    parts, places = cycle // width, (walls // width).astype(np.int64)
    sums = np.zeros((2, (places.max() // parts + 1) * parts, values.shape[1]))
    for side, cells in zip(sums, (np.nan_to_num(values), values == values), strict=True):
        np.add.at(side, places, cells)
    means = np.where(sums[1] > 0, sums[0] / np.maximum(sums[1], 1), np.nan)
    usual, left, _ = _by_part(means, parts)
    # Slow columns look alike from one cycle to the next by accident, unless their memory is taken out.
    # Few cycles make the memory look weaker than it is, so it is taken at the top of its likely range.
    pairs = np.maximum(np.count_nonzero(left == left, axis=0), 1)
    memory = np.nansum(left[1:] * left[:-1], axis=0) / np.maximum(np.nansum(left**2, axis=0), 1e-300)
    fresh = means - np.clip(memory + 2 / np.sqrt(pairs), 0, 1) * np.vstack([means[:1] * np.nan, means[:-1]])
    fresh_usual, fresh_left, counts = _by_part(fresh, parts)
    grand = (fresh_usual * counts).sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    between = np.maximum(np.count_nonzero(counts, axis=0) - 1, 1)
    within = counts.sum(axis=0) - between - 1
    ratio = (counts * (fresh_usual - grand) ** 2).sum(axis=0) / between * within
    ratio /= np.maximum(np.nansum(fresh_left**2, axis=0), 1e-12 * ratio + 1e-300)
    shows = (within >= between / 2) & (
        fdtrc(between, np.maximum(within, 1), ratio) < _CHANCE / values.shape[1]
    )
    return shows, usual[places % parts]


def _by_part(means: Floats, parts: int) -> tuple[Floats, Floats, Floats]:
    """Each part's mean over the cycles, what that leaves of `means`, and how many cycles each had."""
    folded = means.reshape(-1, parts, means.shape[1])
    counts = np.count_nonzero(folded == folded, axis=0)
    usual = np.nansum(folded, axis=0) / np.maximum(counts, 1)
    return usual, (folded - usual).reshape(means.shape), counts
