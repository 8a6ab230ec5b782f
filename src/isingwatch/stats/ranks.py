"""Quantiles inside kernels, by counting: nothing is moved, so every pass is taken in vectors."""

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.core.compiling import part, popcount
from isingwatch.core.vectors import WIDTH, above, larger, largest, load, smaller, smallest, where

_MOST = float(np.finfo(float).max)


def room_for(rows: int) -> Floats:
    """For `fill`: whole vectors."""
    return np.full(-(-rows // WIDTH) * WIDTH, np.inf)


@part
def fill(series: Floats, cells: Floats) -> int:
    """Copy it with infinity for all that is not finite, and count the rest. The two may be one."""
    count = 0
    for row in range(len(series)):
        is_finite = abs(series[row]) < np.inf
        cells[row], count = series[row] if is_finite else np.inf, count + is_finite
    return count


@part
def quantile_of(cells: Floats, count: int, share: float) -> float:
    """The nearest of the `count` values that `fill` gave. NaN if there is none."""
    if not count:
        return np.nan
    rank = int(np.rint(share * (count - 1)))
    low, high = _around(cells, -np.inf)[2], _around(cells, _MOST)[1]
    fewer = passes = 0
    # `count` cells are at most `high`, and `fewer` are below `low`.
    while low < high and fewer < rank < count - 1:
        # A guess by proportion is mostly far better than a half, but may be no help at all.
        along = 0.5 if passes & 1 else (rank - fewer + 0.5) / (count - fewer)
        cut = low * (1 - along) + high * along
        up_to, below, beyond = _around(cells, cut if low <= cut < high else low)
        if up_to > rank:
            high, count = below, up_to
        else:
            low, fewer = beyond, up_to
        passes += 1
    return low if rank == fewer else high


@part
def _around(cells: Floats, cut: float) -> tuple[int, float, float]:
    """How many are at most `cut`; the highest of those; and the lowest of the rest."""
    zero, count = smaller(larger(load(cells, (0,)), 0.0), 0.0), len(cells)
    below, beyond = zero - np.inf, zero + np.inf
    for first in range(0, len(cells), WIDTH):
        some = load(cells, (first,))
        bits = above(some, cut)
        count -= popcount(bits)
        below, beyond = where(bits, below, larger(some, below)), where(bits, smaller(some, beyond), beyond)
    return count, largest(below), smallest(beyond)
