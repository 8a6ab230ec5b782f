"""The usual value of each column at each phase of its cycles."""

import math

import numpy as np
from scipy.ndimage import uniform_filter1d

from isingwatch.core.arrays import Floats, Integers, Values

_NOISE_MULTIPLE = 3.0
"""A harmonic is kept in so far as its power passes this many times that of its noise."""
_HARMONICS_POOLED = 5
_CLEAR_EDGE = 4.2
"""In standard errors."""
_SHARE_OF_AN_EDGE = 1 / 16
_MOST_FOLDS = 8


def fit_cycle(values: Floats, rows: Integers, periods: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Phase x column, up to where all periods repeat; and for each cell, what the other turns make of it.

    `values` are centred. The shortest period comes first, since it has the most turns to learn from, and each
    longer one learns only what is left.
    """
    phases = np.arange(math.lcm(*periods))
    cycle, held_out = np.zeros((len(phases), values.shape[1])), np.zeros(values.shape)
    for period in sorted(periods):
        turns = np.unique(rows // period, return_inverse=True)[1]
        folds = turns % _MOST_FOLDS
        for column in range(values.shape[1]):
            shapes = _denoised(_means(values[:, column] - held_out[:, column], folds, rows % period, period))
            cycle[:, column] += shapes[0, phases % period]
            held_out[:, column] += shapes[1 + folds, rows % period]
    return cycle, held_out


def _means(series: Floats, folds: Integers, phases: Integers, period: int) -> Floats:
    """At each phase: of all folds, and then without each in turn. An empty phase is like its neighbours."""
    present, size = series == series, (folds.max() + 2) * period
    cells = ((folds + 1) * period + phases)[present]
    sums, counts = (np.bincount(cells, each, size).reshape(-1, period) for each in (series[present], None))
    sums, counts = sums.sum(axis=0) - sums, counts.sum(axis=0) - counts
    means = sums / np.maximum(counts, 1)
    for place in np.flatnonzero(~counts.all(axis=1) & counts.any(axis=1)):
        seen = np.flatnonzero(counts[place])
        means[place] = np.interp(np.arange(period), seen, means[place, seen], period=period)
    return np.asarray(means)


def _noise(estimates: Values) -> Floats:
    """The jackknife's variance of the first, from the others, which each leave a fold out."""
    return np.asarray((np.abs(estimates[1:] - estimates[0]) ** 2).sum(axis=0))


def _denoised(means: Floats) -> Floats:
    """Harmonics carry the smooth part of a cycle, and would smear its sharp edges, which are added after."""
    harmonics = np.fft.rfft(means)
    noise = _NOISE_MULTIPLE * uniform_filter1d(_noise(harmonics), _HARMONICS_POOLED)
    kept = 1 - (noise / np.maximum(np.abs(harmonics[0]) ** 2, 1e-300)).clip(0, 1) ** 2
    smooth = np.fft.irfft(kept * harmonics, means.shape[1])
    return np.asarray(smooth + _edges(means - smooth, 1))


def _edges(shapes: Floats, span: int) -> Floats:
    """The clear ones among the Haar wavelets of this span and longer, at every phase (Coifman and Donoho)."""
    if span > _SHARE_OF_AN_EDGE * shapes.shape[1]:
        return np.zeros(shapes.shape)
    later = np.roll(shapes, -span, axis=1)
    steps, coarse = (shapes - later) / 2, _edges((shapes + later) / 2, 2 * span)
    noise = _noise(steps)
    steps *= steps[0] ** 2 > _CLEAR_EDGE**2 * np.maximum(noise, noise.mean())
    return np.asarray((coarse + steps + np.roll(coarse - steps, span, axis=1)) / 2)
