"""The families whose features are each about all columns at once."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers
from isingwatch.detect.values.features.cells import PEAK, cellwise
from isingwatch.detect.values.features.column_families import Jumps, Peaks
from isingwatch.detect.values.features.family import (
    CLIP,
    FEWEST_IN_A_NETWORK,
    RUN,
    WILD_CELLS,
    Family,
)
from isingwatch.detect.values.features.network_sums import standardise, write_mean_correlations, write_sizes
from isingwatch.detect.values.features.windows import NODE_WINDOWS, Budget
from isingwatch.predict import robust
from isingwatch.predict.views import Predictor, View
from isingwatch.stats.series import quantile

_FAR = 6.0
_LEAST_RARER = 0.5
_TAIL_OF_SURGES = 4.0
"""The power by which their chance is taken to fall with their size."""
_STRAY = 0.13
_ENOUGH_PRESENT, _MOSTLY_A_MEAN = 0.6, 0.6


class OfAll(Family):
    """In spreads of its own.

    A row counts only if it has most of the usual cells, and it matters not which.
    """

    aspect = "network"
    per_correlation: ClassVar[float]
    """The smallest change that counts, as a multiple of `min_change`."""

    def __init__(self, predictor: Predictor, members: Flags) -> None:
        """`members` is view x column."""
        members = members & predictor.roles.watched & ~predictor.lacks_cycle
        self.views = np.flatnonzero(members.sum(axis=1) >= FEWEST_IN_A_NETWORK)
        self.columns = np.full(len(self.views), -1)
        if len(self):
            self._learn(predictor, members, np.full(len(self.views), 1e-9))

    def without(self, hidden: Flags, predictor: Predictor) -> Family:
        """Fewer columns make a noisier feature, which is scaled back to fit the same limits."""
        if not (self._members & hidden).any():
            return self
        family, left = copy.copy(self), self._members & ~hidden
        is_enough = left.sum(axis=1, keepdims=True) >= FEWEST_IN_A_NETWORK
        family._learn(predictor, np.where(is_enough, left, self._members), self.units)
        family._fewest[~is_enough[:, 0]] = np.inf
        return family

    def _learn(self, predictor: Predictor, members: Flags, least_units: Floats) -> None:
        self._members = members
        self._fewest = np.maximum(_ENOUGH_PRESENT * quantile(predictor.counts(members), 0.75), 2)
        usual = predictor.through(self._measure)
        self._centres = robust.means(usual)
        self.units = np.maximum(np.sqrt(robust.means((usual - self._centres) ** 2)), least_units)
        self._seen = (usual - self._centres) / self.units
        self._bounds = np.array(
            [np.fmin.reduce(self._seen, initial=-_FAR), np.fmax.reduce(self._seen, initial=_FAR)]
        )

    def _in_baseline(self, predictor: Predictor) -> Floats:
        return np.asarray(self._seen[RUN:])

    @abstractmethod
    def _measure(self, views: Floats) -> Floats:
        """Row x feature, as a new array."""

    def of(self, views: Floats) -> Floats:
        features = self._measure(views[RUN:])
        standardise(features, self._centres, self.units, self._bounds)
        return features

    def _widened(self, limits: Floats, min_change: float, drift: Floats) -> Floats:
        wild = WILD_CELLS * np.abs(self._bounds.T[:, :, None]) / NODE_WINDOWS.lengths
        least = np.maximum(self.per_correlation * min_change / self.units, drift)
        return np.asarray(np.maximum(np.maximum(limits, least[:, None, None]), wild))


class FactorCorrelation(OfAll):
    """The mean correlation of a row's innovations, along their leading factor."""

    share, of_columns, per_correlation = 0.12, False, 0.5

    def __init__(self, predictor: Predictor) -> None:
        self.weights: Floats = np.where(predictor.roles.watched, self._direction(predictor), 0.0)
        members = np.outer(np.arange(len(View)) == View.INNOVATION, self.weights != 0)
        super().__init__(predictor, members)

    def _direction(self, predictor: Predictor) -> Floats | float:
        loadings = predictor.residual.factors.loadings
        # With no factor yet, the likeliest to arise moves all columns the same way.
        return loadings[0] if len(loadings) else 1.0

    def _measure(self, views: Floats) -> Floats:
        features = np.empty((len(views), len(self.views)))
        write_mean_correlations(views, self.weights, self._members, self._fewest, features)
        return features


class MeanCorrelation(FactorCorrelation):
    """The plain mean correlation, where the leading factor is no such mean."""

    share = 0.04

    def _direction(self, predictor: Predictor) -> float:
        loadings = predictor.residual.factors.loadings[:1, predictor.roles.watched]
        return float(len(loadings) and loadings.sum() ** 2 < _MOSTLY_A_MEAN * loadings.size)


class _MeanSize(OfAll):
    """The size of a row's cells. The root of their mean logarithm rises evenly with each doubling of them."""

    per_correlation = 0.7

    def __init__(self, predictor: Predictor, members: Flags) -> None:
        self._usual = predictor.log_sizes
        super().__init__(predictor, members)

    def _measure(self, views: Floats) -> Floats:
        features = np.empty((len(views), len(self.views)))
        write_sizes(views, self.views, self._members, self._usual, self._fewest, features)
        return features


class MeanLogVariance(_MeanSize):
    """Of the innovations, and of the residuals."""

    share, is_near_normal = 0.12, True

    def __init__(self, predictor: Predictor) -> None:
        members = np.zeros_like(predictor.is_new)
        members[View.INNOVATION], members[View.RESIDUAL] = True, predictor.residual.predicts
        super().__init__(predictor, members)


class MeanLogDistance(_MeanSize):
    """Of the values of the columns with memory. Many small shifts add up in it."""

    share = 0.02

    def __init__(self, predictor: Predictor) -> None:
        returning = predictor.past.remembers & ~predictor.past.roams
        super().__init__(predictor, np.outer(np.arange(len(View)) == View.VALUE, returning))

    def _widened(self, limits: Floats, min_change: float, drift: Floats) -> Floats:
        """Slow columns always stray further from a baseline's means than its own rows did."""
        return super()._widened(limits + np.array([[np.inf], [_STRAY / self.units[0]]]), min_change, drift)


class Surges(Family):
    """How far out most columns are at once, for `RUN` rows: from their usual values, from the last ones
    before those rows, and from what their own past predicts.

    One such feature stands for all columns, so its limit can lie close to the worst that the baseline did.
    """

    aspect, share = "peak", 0.9

    def __init__(self, predictor: Predictor) -> None:
        peaks, jumps = Peaks(predictor), Jumps(predictor)
        level = peaks.columns[peaks.views == View.VALUE]
        remembering = np.flatnonzero(predictor.past.remembers & predictor.roles.watched)
        kinds: list[tuple[Integers, Callable[[Floats], Floats]]] = [
            (level, _nearest(View.VALUE, level)),
            (jumps.columns, lambda views: np.fmax(np.abs(jumps.of(views)), 0)),
            (remembering, _nearest(View.INNOVATION, remembering)),
        ]
        self._kinds = [kind for kind in kinds if len(kind[0]) >= FEWEST_IN_A_NETWORK]
        self.views, self.columns = np.full(len(self._kinds), View.VALUE), np.full(len(self._kinds), -1)

    def parts(self, views: Floats, feature: int) -> tuple[Integers, Floats]:
        """Its columns, and row x column: how far out each is. A missing cell counts as a calm one."""
        columns, measure = self._kinds[feature]
        return columns, measure(views)

    def of(self, views: Floats) -> Floats:
        sizes = np.empty((len(views) - RUN, len(self)))
        for feature, (_, measure) in enumerate(self._kinds):
            sizes[:, feature] = _middles(measure(views))
        return sizes

    def calibrate(self, predictor: Predictor, budget: Budget, min_change: float, drift: Floats) -> None:
        self.scores = budget.scores(NODE_WINDOWS, self.share, len(self))
        self.means, self.limits = np.zeros(len(self)), np.full((len(self), 2, len(self.scores)), np.inf)
        # Whatever the law, a row is worse than all of the baseline's once in as many rows as that has.
        rows = max(int(np.count_nonzero(predictor.counts()[:, View.INNOVATION])), 1)
        rarer = np.maximum(budget.surprise(self.share, len(self)) - np.log(rows), _LEAST_RARER)
        together, alone = np.array([_worst(predictor, measure) for _, measure in self._kinds]).T
        # Columns that seldom leave their usual value show alone, sooner than together, how far they can go.
        found = np.sqrt(together * np.maximum(alone, together))
        self.limits[:, 1, 0] = np.maximum(found * np.exp(rarer / _TAIL_OF_SURGES), CLIP)


def _middles(parts: Floats) -> Floats:
    """Of each row. Alters `parts`."""
    middle = (parts.shape[1] - 1) // 2
    parts.partition(middle)
    return parts[:, middle]


def _worst(predictor: Predictor, measure: Callable[[Floats], Floats]) -> tuple[float, float]:
    """In the baseline: of most columns at once, and of the usual column alone."""
    alone, together = np.zeros(1), 0.0
    for rows in predictor.stretches(RUN):
        parts = measure(predictor.baseline[rows].astype(float))
        alone = np.maximum(alone, parts.max(axis=0, initial=0))
        together = max(together, _middles(parts).max(initial=0))
    return together, float(np.median(alone))


def _nearest(view: View, columns: Integers) -> Callable[[Floats], Floats]:
    which = np.full(len(columns), view)
    return lambda views: cellwise(PEAK, views, which, columns)
