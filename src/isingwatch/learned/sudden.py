"""Whether a window stands out even from the rows of a change that was under way."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from isingwatch.core.arrays import Floats

_FEWEST_ROWS = 16
_STANDARD_ERRORS = 4.5
_TIMES_ITS_SWINGS = 2.5
_ERRORS_ALONE = 2.5


def has_stepped(series: Floats, length: int, inflation: float) -> bool:
    """For a link: the last `length` rows against those before. Memory multiplies variances by `inflation`."""
    early, late = (part[part == part] for part in (series[:-length], series[-length:]))
    if min(len(early), len(late)) < _FEWEST_ROWS:
        return False
    variance = inflation * np.var(np.append(early, late)) * (1 / len(early) + 1 / len(late))
    return bool((late.mean() - early.mean()) ** 2 > _STANDARD_ERRORS**2 * variance)


def has_leapt(series: Floats, length: int) -> bool:
    """For a column, in spreads, which a fault may swing about: its last rows against its own earlier
    swings."""
    series = series[series == series]
    if len(series) < length + max(_FEWEST_ROWS, 3 * length):
        return False
    levels = np.median(sliding_window_view(series, length), axis=1)
    calm = levels[: -length - 3]
    middle = np.median(calm)
    return bool(
        abs(levels[-1] - middle) > _TIMES_ITS_SWINGS * max(np.quantile(np.abs(calm - middle), 0.98), 0.5)
    )


def has_moved_alone(series: Floats, sources: Floats, length: int) -> bool:
    """For a column with no memory, in spreads. An echo would have come with a like step in a source."""
    table = np.column_stack([series, sources])
    early, late = (part[~np.isnan(part).any(axis=1)] for part in (table[:-length], table[-length:]))
    if len(early) < _FEWEST_ROWS // 2 or not len(late):
        return False
    steps = np.abs(late.mean(axis=0) - early.mean(axis=0))
    error = max(early[:, 0].std(), 1) * np.sqrt(1 / len(early) + 1 / len(late))
    return bool(steps[0] - steps[1:].max(initial=0) > _ERRORS_ALONE * error)
