"""Brief gross faults in rows that are meant to be normal."""

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.detect.guard.tables import RUN
from isingwatch.stats.series import quantile

_FEWEST_READINGS = 64
_BRIEF = 1 / 16
"""Of a column's readings."""
_GROSS = 2.0
"""In widths of all the other readings."""
_MOST_IN_A_COLUMN = 4


def gross_episodes(rows: Floats) -> list[tuple[int, int, int]]:
    """The column, start and stop of each brief stretch that is far from all the column's other readings.

    What comes twice is its own neighbour, and so is normal.
    """
    if len(rows) < _FEWEST_READINGS:
        return []
    # Some part is free of episodes, and its range clears almost every column.
    parts = np.array_split(rows, 6)
    highs, lows = (np.array([most.reduce(part) for part in parts]) for most in (np.fmax, np.fmin))
    inner = np.fmin.reduce(highs - lows)
    whole = np.fmax.reduce(highs) - np.fmin.reduce(lows)
    found = []
    for column in np.flatnonzero(whole > _GROSS * inner).tolist():
        series = rows[:, column].copy()
        for _ in range(_MOST_IN_A_COLUMN):
            if not (episode := _worst(series) or _worst(-series)):
                break
            series[slice(*episode)] = np.nan
            found.append((column, *episode))
    return found


def _worst(series: Floats) -> tuple[int, int] | None:
    """The episode around the highest readings, if it is gross."""
    rows = np.flatnonzero(series == series)
    if len(rows) < _FEWEST_READINGS:
        return None
    values = series[rows]
    earlier, own, later = np.lib.stride_tricks.sliding_window_view(values, RUN).T
    lower = np.minimum(earlier, later)
    lowest, medians = np.minimum(lower, own), own.clip(lower, np.maximum(earlier, later))
    peak, reach = int(lowest.argmax()), int(_BRIEF * len(values)) + RUN
    first, last = max(peak - reach, 0), peak + reach
    # Wild cells elsewhere do not vouch for it.
    rest = np.delete(medians, slice(max(first - 1, 0), last))
    high, middle = rest.max(), quantile(rest, 0.5)
    # A whole number cannot move by less than one.
    width = max(high - quantile(rest, 0.1), 2 * (high - middle), float(not (values % 1).any()))
    if lowest[peak] - high <= _GROSS * width:
        return None
    is_back = values <= high + width / 2
    start = peak - int(np.append(is_back[:peak][::-1], True).argmax())
    stop = peak + int(np.append(is_back[peak:], True).argmax())
    return int(rows[start]), int(rows[stop - 1]) + 1
