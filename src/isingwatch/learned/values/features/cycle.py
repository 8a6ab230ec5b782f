"""The usual value of each column at each phase of a period."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from isingwatch.core.arrays import Floats, Integers

_NOISE_MULTIPLE = 3.0
"""A harmonic is kept in so far as its power passes this many times that of its noise."""
_HARMONICS_POOLED = 5


def fit_cycle(values: Floats, rows: Integers, period: int) -> tuple[Floats, Floats]:
    """Phase x column; and for each cell of `values`, which are centred, what the other cycles make of it."""
    turns, phases = np.unique(rows // period, return_inverse=True)[1], rows % period
    grid = np.full((turns.max() + 1, period, values.shape[1]), np.nan)
    grid[turns, phases] = values
    present = grid == grid
    counts, sums = present.sum(axis=0), np.nansum(grid, axis=0)
    usual = sums / np.maximum(counts, 1)
    for column in np.flatnonzero(~counts.all(axis=0) & counts.any(axis=0)):
        seen = np.flatnonzero(counts[:, column])
        usual[:, column] = np.interp(np.arange(period), seen, usual[seen, column], period=period)
    # How far leaving each cell out moves the mean of its phase. These give the jackknife's variance.
    pulls = np.fft.rfft(np.where(present, grid - usual, 0) / np.maximum(counts - 1, 1), axis=1)
    noise = uniform_filter1d((np.abs(pulls) ** 2).sum(axis=0), _HARMONICS_POOLED, axis=0)
    harmonics = np.fft.rfft(usual, axis=0)
    kept = np.maximum(
        1 - (_NOISE_MULTIPLE * noise / np.maximum(np.abs(harmonics) ** 2, 1e-300)).clip(0, 1) ** 2, 0
    )
    held_out = np.fft.irfft(kept * (harmonics - pulls), period, axis=1)
    return np.fft.irfft(kept * harmonics, period, axis=0), held_out[turns, phases]
