"""How well steady laws explain a feature, with and without steps in its mean.

A step is evidence only in so far as no such law can do without it.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers
from isingwatch.core.compiling import kernel
from isingwatch.hindsight import kalman
from isingwatch.hindsight.laws import Laws
from isingwatch.stats.series import filled

_LONGEST_EPISODE = 48
"""In blocks. The ends of a longer one show one by one."""


class Series:
    """One feature, in spreads."""

    def __init__(self, values: Floats, steps: Sequence[int] = ()) -> None:
        """Its moves at these `steps` are no part of its noise."""
        self.values, self.counts, self._sums, self._jitter, self.unit = _running_sums(
            np.ascontiguousarray(values)
        )
        """`counts` are of the values that are present before each row."""
        jumps = self.counts[list(steps)]
        jitter = self._jitter[self.counts[-1]] - (self._jitter[jumps + 1] - self._jitter[jumps]).sum()
        self.noise = max(jitter / max(self.counts[-1] - 1 - len(jumps), 1), 1e-9)
        """The variance from one row to the next, to which steps and slow parts add little."""

    def blocks(self, edges: Integers) -> tuple[Floats, Floats]:
        """Their means, and the variances of those if it is all noise."""
        ends = self.counts[edges]
        sums, counts = self._sums[ends], np.subtract(ends[1:], ends[:-1], dtype=float)
        counts[counts == 0] = np.nan
        return (sums[1:] - sums[:-1]) / counts, self.noise / counts

    def loudness(self, start: int, row: int, stop: int) -> float:
        """By how much a step at `row` is less sure for the noise in the stretches that it parts."""
        first, middle, last = self.counts[[start, row, stop]].tolist()
        if min(middle - first, last - middle) < 2:
            return np.inf
        sides = (first, middle), (middle, last)
        own = sum((self._jitter[b] - self._jitter[a + 1]) / (b - a - 1) / (b - a) for a, b in sides)
        return float(max(own / sum(self.noise / (b - a) for a, b in sides), 1))


class Fit(NamedTuple):
    nats: float
    """The log-likelihood over all laws."""
    law: int
    """The likeliest."""
    scale: float
    """Of its variances. It is above 1 where memory is shorter than a block."""
    of_noise: float
    """The log-likelihood of plain noise."""


class Blocks:
    """A series in blocks, where steps may come only between two. It has as many laws as `log_prior`."""

    def __init__(self, series: Series, laws: Laws, edges: Integers, log_prior: Floats) -> None:
        self.edges, self._log_prior = edges, log_prior
        self._means, self._noise = series.blocks(edges)
        self._row_noise = series.noise
        own = slice(len(log_prior))
        self._laws = (
            np.exp(-laws.block / laws.memories[own]),
            laws.variances[own] * series.noise,
            laws.drifts[own] * series.noise * laws.block,
        )
        self._seam = int(np.searchsorted(edges, laws.seam)) if laws.seam > 0 else -1
        self._free = max(int(np.count_nonzero(self._means == self._means)) - 1, 1)

    def likelihoods(self, steps: Sequence[int] = (), shock: int = 0) -> tuple[Floats, Floats]:
        """For each law, with the best sizes for steps at these rows; and each law's scale.

        A `shock` at a row moves the slow part, and so fades.
        """
        squares = (self._errors(steps, shock) if len(steps) or shock else self._steady)[0]
        # Rows are never taken to be steadier than independent ones.
        scales = np.maximum(squares / self._free, 1)
        return -(self._steady[1] + self._free * np.log(scales) + squares / scales) / 2, scales

    def fit(self, steps: Sequence[int] = (), shock: int = 0) -> Fit:
        likelihoods, scales = self.likelihoods(steps, shock)
        likelihoods += self._log_prior
        law = int(likelihoods.argmax())
        nats = likelihoods[law] + np.log(np.exp(likelihoods - likelihoods[law]).sum())
        return Fit(nats, law, scales[law], likelihoods[0])

    def further(self, steps: Sequence[int], fit: Fit) -> tuple[Floats, Floats]:
        """The score and the standard error of a further step at the start of each block."""
        keep, variance, drift = (own[fit.law] for own in self._laws)
        scores, errors = kalman.step_scores(
            self._means, self._noise, self._flags(steps), self._seam, keep, variance, drift
        )
        return scores / fit.scale**0.5, errors * fit.scale**0.5

    def episode(self, steps: Sequence[int], free: Flags, fewest: int) -> tuple[float, int, int]:
        """The evidence, start and stop of the window that stands out most from its regime, were it all noise.

        It has at least the `fewest` values, and its ends are edges that are `free`.
        """
        weights, regimes = filled(1 / self._noise), self._flags(steps).cumsum()
        sums = filled(self._means) * weights
        levels = np.bincount(regimes, sums) / np.maximum(np.bincount(regimes, weights), 1e-300)
        gain, start, stop = _best_episode(
            sums - levels[regimes] * weights, weights, regimes, free, (fewest - 0.5) / self._row_noise
        )
        return gain, int(self.edges[start]), int(self.edges[stop])

    def bursts(self, steps: Sequence[int]) -> tuple[float, float]:
        """The variance and the excess kurtosis of the moves from block to block, but for those at `steps`."""
        seen = self._means == self._means
        squares = np.diff(self._means[seen])[np.diff(self._flags(steps).cumsum()[seen]) == 0] ** 2
        if squares.sum() < 1e-100:
            return 0.0, 0.0
        return float(squares.mean()), float((squares**2).mean() / squares.mean() ** 2 - 3)

    @cached_property
    def _steady(self) -> tuple[Floats, Floats]:
        return self._errors((), 0)

    def _errors(self, steps: Sequence[int], shock: int) -> tuple[Floats, Floats]:
        place = int(self.edges.searchsorted(shock)) or -1
        return kalman.errors(self._means, self._noise, self._flags(steps), self._seam, place, *self._laws)

    def _flags(self, steps: Sequence[int]) -> Flags:
        flags = np.zeros(len(self._means), np.bool_)
        flags[self.edges.searchsorted(steps)] = True
        return flags


class Prior(NamedTuple):
    """What is expected of a feature before its own rows are seen."""

    laws: Floats
    """The logarithm of each one's chance."""
    kurtosis: float
    """Of its moves from block to block, over a normal law's."""
    burst: int
    """So many rows may stand far out together, though no others do."""


@kernel
def _running_sums(values: Floats) -> tuple[Floats, Integers, Floats, Floats, float]:
    """The values in spreads; how many are present before each row; the sums of the first so many, and of half
    their squared steps; and the spread."""
    counts, total, squares = np.zeros(len(values) + 1, np.int64), 0.0, 0.0
    for row in range(len(values)):
        value = values[row] if values[row] == values[row] else 0.0
        counts[row + 1] = counts[row] + (values[row] == values[row])
        total, squares = total + value, squares + value * value
    count = counts[len(values)]
    centre = total / max(count, 1)
    unit = math.sqrt(max(squares / max(count, 1) - centre * centre, 1e-12))
    standard, sums, jitter, last = np.zeros(len(values)), np.zeros(count + 1), np.zeros(count + 1), 0.0
    for row in range(len(values)):
        value = standard[row] = (values[row] - centre) / unit
        if value == value:
            place = counts[row]
            sums[place + 1] = sums[place] + value
            jitter[place + 1] = jitter[place] + (place > 0) * (value - last) ** 2 / 2
            last = value
    return standard, counts, sums, jitter, unit


@kernel
def _best_episode(
    sums: Floats, weights: Floats, regimes: Integers, free: Flags, least: float
) -> tuple[float, int, int]:
    best, first, last = 0.0, 0, 0
    for start in range(len(sums)):
        total = weight = 0.0
        for block in range(start, min(start + _LONGEST_EPISODE, len(sums) - 1) if free[start] else start):
            if regimes[block + 1] != regimes[start]:
                break
            total, weight = total + sums[block], weight + weights[block]
            if free[block + 1] and weight >= least and total * total > 2 * best * weight:
                best, first, last = total * total / weight / 2, start, block + 1
    return best, first, last
