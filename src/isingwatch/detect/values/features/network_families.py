"""The families whose features are each about all columns at once."""

import copy
from abc import abstractmethod
from typing import ClassVar

import numpy as np

from isingwatch.core.arrays import Flags, Floats
from isingwatch.detect.values.features.family import (
    FEWEST_IN_A_NETWORK,
    RUN,
    WILD_CELLS,
    Family,
)
from isingwatch.detect.values.features.network_sums import standardise, write_mean_correlations, write_sizes
from isingwatch.detect.values.features.windows import NODE_WINDOWS
from isingwatch.predict import robust
from isingwatch.predict.views import Predictor, View

_FAR = 6.0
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
        self._fewest = np.maximum(_ENOUGH_PRESENT * robust.quantiles(predictor.counts(members), [0.75])[0], 2)
        seen = robust.by_column(predictor.through(self._measure), float)
        self._centres = robust.means(seen)
        seen -= self._centres
        self.units = np.maximum(np.sqrt(robust.means(seen * seen)), least_units)
        seen /= self.units
        self._seen = seen.astype(np.float32)
        self._bounds = np.array([np.fmin.reduce(seen, initial=-_FAR), np.fmax.reduce(seen, initial=_FAR)])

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
