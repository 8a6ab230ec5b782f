"""How well steady laws explain a feature, with and without steps in its mean.

A steady law is noise plus a slow part of some strength and memory. A step is evidence only in so far as no
such law can do without it, and laws count by how common they are among the feature's kin.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers
from isingwatch.hindsight import kalman

_BLOCKS, _MOST_BLOCKS, _USUAL_BLOCK = 192, 4096, 16
_MEMORY, _TURNS = 100, 32
"""A steady feature forgets within so many rows or, in a longer table, so many times."""
_STRENGTHS = 3.2 ** np.arange(-1, 9)
"""What the slow part adds to the variance of a long mean, as a multiple of the noise's."""
_CHANCE_OF_NOISE = 0.5
_ROUNDS = 8
_FEWEST_KIN = 4
_SPARED = 2
"""The kin's largest moves may be the very change that is sought."""


class Laws:
    """For the features of a table with this many rows. The first law is plain noise."""

    def __init__(self, rows: int, seam: int = -1) -> None:
        """The rows from `seam` on are another recording."""
        self.rows, self.seam = rows, seam
        self.block = max(min(rows // _BLOCKS, _USUAL_BLOCK), rows // _MOST_BLOCKS, 1)
        longest = max(_MEMORY, rows / _TURNS)
        memories = longest / 2.5 ** np.arange(int(np.log(1.5 * longest / self.block) / np.log(2.5)) + 1)
        memories = np.append(memories, [4 * longest, 32 * longest])
        self.memories = np.append(1.0, np.repeat(memories, len(_STRENGTHS)))
        strengths = np.outer(np.maximum(memories / longest, 1), _STRENGTHS)
        self.variances = np.append(0, strengths) / (2 * self.memories)
        """Of the slow part, as a multiple of the noise's."""
        self.wander: Flags = self.memories > longest
        self.vague = np.full(len(self.memories), (1 - _CHANCE_OF_NOISE) / (len(self.memories) - 1))
        self.vague[0] = _CHANCE_OF_NOISE
        self.keeps = np.exp(-self.block / self.memories)

    def edges(self, cuts: Sequence[int] = ()) -> Integers:
        """Of blocks that fill each stretch between the cuts evenly."""
        bounds = sorted({0, self.rows, *cuts, max(self.seam, 0)})
        parts = []
        for start, stop in pairwise(bounds):
            count = max(round((stop - start) / self.block), 1)
            parts.append(start + np.arange(count) * (stop - start) // count)
        return np.concatenate([*parts, [self.rows]])


class Series:
    """One feature, in spreads."""

    def __init__(self, values: Floats) -> None:
        self.present = values == values
        self.counts = _running(self.present)
        seen = values[self.present]
        centre, self.unit = (seen.mean(), float(seen.std()) or 1.0) if len(seen) else (0.0, 1.0)
        self.values = (values - centre) / self.unit
        seen = self.values[self.present]
        self._sums = _running(seen)
        self._jitter = _running(np.diff(seen) ** 2 / 2)
        self.noise = max(self._jitter[-1] / max(len(seen) - 1, 1), 1e-6)
        """The variance from one row to the next, to which steps and slow parts add little."""

    def blocks(self, edges: Integers) -> tuple[Floats, Floats]:
        """Their means, and the variances of those if it is all noise."""
        ends = self.counts[edges].astype(np.int64)
        counts = np.diff(ends).astype(float)
        counts[counts == 0] = np.nan
        return np.diff(self._sums[ends]) / counts, self.noise / counts

    def loudness(self, start: int, row: int, stop: int) -> float:
        """By how much a step at `row` is less sure for the noise in the stretches that it parts."""
        first, middle, last = self.counts[[start, row, stop]].astype(np.int64).tolist()
        if min(middle - first, last - middle) < 2:
            return np.inf
        sides = (first, middle), (middle, last)
        own = sum((self._jitter[b - 1] - self._jitter[a]) / (b - a - 1) / (b - a) for a, b in sides)
        return float(max(own / sum(self.noise / (b - a) for a, b in sides), 1))


class Fit(NamedTuple):
    nats: float
    """The log-likelihood over all laws."""
    law: int
    """The likeliest."""
    scale: float
    """Of its variances. It is above 1 where memory is shorter than a block."""


class Blocks:
    """A series in blocks, where steps may come only between two."""

    def __init__(self, series: Series, laws: Laws, edges: Integers, log_prior: Floats) -> None:
        self.edges, self._laws, self._log_prior = edges, laws, log_prior
        self._means, self._noise = series.blocks(edges)
        self._usual_noise = series.noise * laws.rows / laws.block / max(series.counts[-1], 1)
        self._variances = laws.variances * series.noise
        self._seam = int(np.searchsorted(edges, laws.seam)) if laws.seam > 0 else -1
        self._free = max(int(np.count_nonzero(self._means == self._means)) - 1, 1)

    def likelihoods(self, steps: Sequence[int] = ()) -> tuple[Floats, Floats]:
        """For each law, with the best sizes for steps at these rows; and each law's scale."""
        squares = (self._errors(steps) if len(steps) else self._steady)[0]
        # Rows are never taken to be steadier than independent ones.
        scales = np.maximum(squares / self._free, 1)
        return -(self._steady[1] + self._free * np.log(scales) + squares / scales) / 2, scales

    def fit(self, steps: Sequence[int] = ()) -> Fit:
        likelihoods, scales = self.likelihoods(steps)
        likelihoods += self._log_prior
        law = int(likelihoods.argmax())
        return Fit(likelihoods[law] + np.log(np.exp(likelihoods - likelihoods[law]).sum()), law, scales[law])

    def further(self, steps: Sequence[int], fit: Fit) -> tuple[Floats, Floats]:
        """The score and the standard error of a further step at the start of each block."""
        keep, variance = self._laws.keeps[fit.law], self._variances[fit.law]
        scores, errors = kalman.step_scores(
            self._means, self._noise, self._flags(steps), self._seam, keep, variance
        )
        return scores / fit.scale**0.5, errors * fit.scale**0.5

    def bursts(self, steps: Sequence[int], spared: int = 0) -> tuple[float, float]:
        """The variance and the excess kurtosis of the moves from block to block.

        Those at `steps` are left out, and so are the `spared` largest.
        """
        seen = self._means == self._means
        moves = np.diff(self._means[seen]) ** 2
        # A block with few rows is noisier, and that is no burst.
        moves /= np.maximum((self._noise[seen][1:] + self._noise[seen][:-1]) / (2 * self._usual_noise), 1)
        moves = np.sort(moves[np.diff(self._flags(steps).cumsum()[seen]) == 0])
        moves = moves[: len(moves) - spared]
        variance = moves.mean() if len(moves) else 0.0
        return (variance, (moves**2).mean() / variance**2 - 3) if variance > 0 else (0.0, 0.0)

    @cached_property
    def _steady(self) -> tuple[Floats, Floats]:
        return self._errors(())

    def _errors(self, steps: Sequence[int]) -> tuple[Floats, Floats]:
        return kalman.errors(
            self._means, self._noise, self._flags(steps), self._seam, self._laws.keeps, self._variances
        )

    def _flags(self, steps: Sequence[int]) -> Flags:
        flags = np.zeros(len(self._means), np.bool_)
        flags[self.edges.searchsorted(steps)] = True
        return flags


class Prior(NamedTuple):
    """What is expected of a feature before its own rows are seen."""

    laws: Floats
    """The logarithm of each one's chance."""
    kurtosis: float


class Kin:
    """A sample of like features, out of `count`. They may all have `steps` at these rows."""

    def __init__(
        self, laws: Laws, features: Integers, values: Floats, count: int, steps: Sequence[int] = ()
    ) -> None:
        self._laws, self._features, self._count = laws, features, count
        self._shares, self._kurtosis = np.zeros((len(features), len(laws.vague))), 0.0
        if len(features) < _FEWEST_KIN:
            return
        edges = laws.edges(steps)
        sample = [Blocks(Series(own), laws, edges, laws.vague) for own in values.T]
        self._kurtosis = float(np.median([blocks.bursts(steps, _SPARED)[1] for blocks in sample]))
        fits = np.array([blocks.likelihoods(steps)[0] for blocks in sample])
        fits, weights = np.exp(fits - fits.max(axis=1, keepdims=True)), laws.vague
        for _ in range(_ROUNDS):
            self._shares = fits * weights
            self._shares /= self._shares.sum(axis=1, keepdims=True)
            weights = self._shares.mean(axis=0) + laws.vague / count

    def prior(self, feature: int, *, may_wander: bool) -> Prior:
        """One feature of the group may always have a law of its own."""
        weights = self._shares[self._features != feature].sum(axis=0) / len(self._features)
        weights += self._laws.vague / self._count
        return Prior(np.where(self._laws.wander & (not may_wander), -np.inf, np.log(weights)), self._kurtosis)


def _running(values: Floats | Flags) -> Floats:
    sums = np.zeros(len(values) + 1)
    np.cumsum(values, out=sums[1:])
    return sums
