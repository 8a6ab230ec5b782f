"""Whether a window stands out even from the rows of a change that was under way."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from isingwatch.core.arrays import Floats
from isingwatch.stats.series import quantile

_FEWEST_ROWS = 4
_MEMORY = 0.25
"""The power of its length by which a longer window's error falls. It would be 0.5 without memory."""
_ROWS_OF_SWINGS = 16
_TIMES_ITS_SWINGS, _LEAST_SWING = 2.5, 0.5
_DOUBT_OF_EARLY_ROWS = 0.75
"""Their own error counts in part: the window is known to differ from the baseline, and they are only asked
whether they did too."""


def step_of(series: Floats, length: int, error: float, *, may_swing: bool) -> float:
    """The last `length` rows against those before, in standard errors: negative if they are nearer to zero.

    Before the change, the series had mean 0 and variance 1, and the mean of such a window had this `error`.
    """
    count, series = int(np.count_nonzero(series[-length:] == series[-length:])), series[series == series]
    if len(series) - count < max(_FEWEST_ROWS, 3 * count * may_swing) or not count:
        return 0.0
    # The window that crossed may hold only the end of what is new.
    lengths = np.arange(count, len(series) - _FEWEST_ROWS + 1)
    sums = np.cumsum((series - series.mean())[::-1])[lengths - 1] * np.sign(series[-count:].mean())
    length = int(lengths[(sums / np.sqrt(lengths * (len(series) - lengths))).argmax()])
    early, late = series[:-length], series[-length:]
    error *= (count / length) ** _MEMORY
    # The late rows' own noise counts only in so far as the early ones are too few to show theirs.
    weight = min(len(late) - 1, _ROWS_OF_SWINGS**2 / len(early))
    noise = (np.var(early) * len(early) + np.var(late, ddof=len(late) > 1) * weight) / (
        len(early) - 1 + weight
    )
    error *= np.sqrt(max(noise, 1))
    doubt = max(_DOUBT_OF_EARLY_ROWS * np.sqrt(1 + len(late) / len(early)), 1)
    return float((late.mean() - early.mean()) * np.sign(late.mean()) / error / doubt)


def has_leapt(series: Floats, length: int) -> bool:
    """For a column, in spreads, which a fault may swing about: its last rows against its own earlier
    swings."""
    series = series[series == series]
    if len(series) < length + max(_ROWS_OF_SWINGS, 3 * length):
        return False
    levels = quantile(sliding_window_view(series, length).T, 0.5)
    calm = levels[: -length - 3]
    middle, noise = quantile(calm, 0.5), quantile(np.abs(np.diff(series[:-length])), 0.5) / np.sqrt(length)
    swing = max(float(quantile(np.abs(calm - middle), 0.98)), _LEAST_SWING, 3 * noise)
    return bool((levels[-1] - middle) * np.sign(levels[-1]) > _TIMES_ITS_SWINGS * swing)
