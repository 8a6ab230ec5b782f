"""The families whose features are each about all columns at once."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from functools import partial, reduce
from typing import ClassVar

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers
from isingwatch.core.compiling import kernel
from isingwatch.learned.values.features import robust
from isingwatch.learned.values.features.column_families import Jumps, Peaks
from isingwatch.learned.values.features.family import (
    CAUTION,
    CLIP,
    FEWEST_IN_A_NETWORK,
    RUN,
    WILD_CELLS,
    Family,
    cells_of,
    runs_of,
)
from isingwatch.learned.values.features.views import FARTHEST, Predictor, View
from isingwatch.learned.values.features.windows import NODE_WINDOWS, Budget
from isingwatch.learned.values.laws import limits as laws
from isingwatch.learned.values.laws.rehearsal import Rehearsal

_FAR = 6.0
_LEAST_SURGE, _LEAST_RARER = 4.0, 0.5
_TAIL_OF_SURGES = 4.0
"""The power by which their chance is taken to fall with their size."""
_ROWS_OF_A_CRASH = 16
_LEAST_CRASH = 0.27
"""The rise in restlessness when normal cells grow by three quarters."""
_ENOUGH_PRESENT, _MOSTLY_A_MEAN = 0.6, 0.6
_MEAN_LOG_SIZE = 0.533
"""Of `log(1 + x**2)`, for a standard normal `x`."""


class OfAll(Family):
    """In spreads of its own.

    A row counts only if it has most of the usual cells, and it matters not which.
    """

    aspect = "network"
    per_correlation: ClassVar[float]
    """The smallest change that counts, as a multiple of `min_change`."""

    def __init__(self, predictor: Predictor, members: Flags) -> None:
        """`members` is view x column."""
        members = members & predictor.roles.watched
        self.views = np.flatnonzero(members.sum(axis=1) >= FEWEST_IN_A_NETWORK)
        self.columns = np.full(len(self.views), -1)
        self._learn(predictor, members, np.full(len(self.views), 1e-9))

    def without(self, hidden: Flags, predictor: Predictor) -> Family:
        """Fewer columns make a noisier feature, which is scaled back to fit the same limits."""
        family, left = copy.copy(self), self._members & ~hidden
        is_enough = left.sum(axis=1, keepdims=True) > 1
        family._learn(predictor, np.where(is_enough, left, self._members), self.units)
        return family

    def _learn(self, predictor: Predictor, members: Flags, least_units: Floats) -> None:
        self._members = members
        self._fewest = np.maximum(_ENOUGH_PRESENT * np.quantile(predictor.counts(members), 0.75, axis=0), 2)
        usual = predictor.through(self._measure)
        self._centres = robust.means(usual)
        self.units = np.maximum(np.sqrt(robust.means((usual - self._centres) ** 2)), least_units)
        self._bounds = np.nan_to_num(robust.quantiles((usual - self._centres) / self.units, [0, 1]))
        self._bounds = np.array([np.minimum(self._bounds[0], -_FAR), np.maximum(self._bounds[1], _FAR)])

    @abstractmethod
    def _measure(self, views: Floats) -> Floats: ...

    def of(self, views: Floats) -> Floats:
        return np.asarray(np.clip((self._measure(views[RUN:]) - self._centres) / self.units, *self._bounds))

    def _widened(self, limits: Floats, min_change: float, drift: Floats) -> Floats:
        wild = WILD_CELLS * np.abs(self._bounds.T[:, :, None]) / NODE_WINDOWS.lengths
        least = np.maximum(self.per_correlation * min_change / self.units, drift)
        return np.asarray(np.maximum(np.maximum(limits, least[:, None, None]), wild))


class Tightness(OfAll):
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
        weights = self.weights * self._members[View.INNOVATION]
        return _mean_correlations(views, weights, self._fewest[View.INNOVATION])[:, : len(self)]


class Unison(Tightness):
    """The plain mean correlation, where the leading factor is no such mean."""

    share = 0.04

    def _direction(self, predictor: Predictor) -> float:
        loadings = predictor.residual.factors.loadings[:1, predictor.roles.watched]
        return float(len(loadings) and loadings.sum() ** 2 < _MOSTLY_A_MEAN * loadings.size)


class Restlessness(OfAll):
    """The size of a row's cells. The root of their mean logarithm rises evenly with each doubling of them."""

    share, per_correlation, is_near_normal = 0.12, 0.7, True
    share_of_crashes = 0.35
    """On top of the others."""

    def __init__(self, predictor: Predictor) -> None:
        self._usual = predictor.log_sizes
        super().__init__(predictor, self._choose(predictor))

    def _choose(self, predictor: Predictor) -> Flags:
        members = np.zeros_like(predictor.is_new)
        members[View.INNOVATION], members[View.RESIDUAL] = True, predictor.residual.predicts
        return members

    def _measure(self, views: Floats) -> Floats:
        sizes = _mean_log_sizes(views, self.views, self._members, self._usual, self._fewest)
        return np.sqrt(np.maximum(sizes + _MEAN_LOG_SIZE, 0))

    def calibrate(self, predictor: Predictor, budget: Budget, min_change: float, drift: Floats) -> None:
        """Where sizes come in spells, margins keep every limit far beyond the baseline's worst, and most
        false alarms go unspent. One window gets them, so that a crash is told while it happens."""
        super().calibrate(predictor, budget, min_change, drift)
        window = np.searchsorted(NODE_WINDOWS.lengths, _ROWS_OF_A_CRASH)
        seen = Rehearsal.of(predictor.through(self.of, RUN)[:, :1], NODE_WINDOWS.lengths[[window]])
        far = laws.past_the_worst(seen, _ROWS_OF_A_CRASH, budget.surprise(self.share_of_crashes, 1))
        limits = np.full(self.limits.shape, max(far, _LEAST_CRASH / self.units[0]))
        place = 0, 1, window
        self.limits[place] = min(self.limits[place], self._widened(limits, min_change, drift)[place])


class Remoteness(Restlessness):
    """How far the columns with memory are from their usual values. Many small shifts add up in it."""

    share, share_of_crashes, is_near_normal = 0.03, 0.2, False

    def _choose(self, predictor: Predictor) -> Flags:
        return np.outer(np.arange(len(View)) == View.VALUE, predictor.past.remembers & ~predictor.past.roams)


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
            (level, partial(_nearest, View.VALUE, level)),
            (jumps.columns, jumps.of),
            (remembering, partial(_nearest, View.INNOVATION, remembering)),
        ]
        self._kinds = [kind for kind in kinds if len(kind[0]) >= FEWEST_IN_A_NETWORK]
        self.views, self.columns = np.full(len(self._kinds), View.VALUE), np.full(len(self._kinds), -1)

    def parts(self, views: Floats, feature: int) -> tuple[Integers, Floats]:
        """Its columns, and row x column: how far out each is. A missing cell counts as a calm one."""
        columns, measure = self._kinds[feature]
        return columns, np.fmax(np.abs(measure(views)), 0)

    def of(self, views: Floats) -> Floats:
        sizes = np.empty((len(views) - RUN, len(self)))
        for feature in range(len(self)):
            columns, parts = self.parts(views, feature)
            sizes[:, feature] = np.sort(parts, axis=1)[:, (len(columns) - 1) // 2]
        return np.minimum(sizes, FARTHEST)

    def calibrate(self, predictor: Predictor, budget: Budget, min_change: float, drift: Floats) -> None:
        self.scores = budget.scores(NODE_WINDOWS, self.share, len(self))
        self.means, self.limits = np.zeros(len(self)), np.full((len(self), 2, len(self.scores)), np.inf)
        # Whatever the law, a row is worse than all of the baseline's once in as many rows as that has.
        rows = max(int(np.count_nonzero(predictor.counts()[:, View.INNOVATION])), 1)
        rarer = np.maximum(budget.surprise(self.share, len(self)) - np.log(rows), _LEAST_RARER)
        found = predictor.through(self.of, RUN).max(axis=0) * np.exp(rarer / _TAIL_OF_SURGES)
        self.limits[:, 1, 0] = np.maximum(found * (1 + 2 * CAUTION * budget.beyond), _LEAST_SURGE)


def _nearest(view: View, columns: Integers, views: Floats) -> Floats:
    return np.asarray(reduce(np.minimum, runs_of(np.abs(cells_of(views[1:], view, columns)))))


@kernel
def _mean_correlations(views: Floats, weights: Floats, fewest: float) -> Floats:
    features = np.full((len(views), 1), np.nan)
    for row in range(len(views)):
        total = diagonal = weight_sum = weight_squares = squares = count = 0.0
        for column in range(len(weights)):
            value, weight = views[row, View.INNOVATION.value, column], weights[column]
            if value == value and weight:
                value = min(max(value, -2 * CLIP), 2 * CLIP)
                total += weight * value
                diagonal += (weight * value) ** 2
                weight_sum += abs(weight)
                weight_squares += weight * weight
                squares += value * value
                count += 1
        if count >= fewest and weight_sum**2 > 1.5 * weight_squares and squares > 0:
            features[row, 0] = (total**2 - diagonal) / (weight_sum**2 - weight_squares) / (squares / count)
    return features


@kernel
def _mean_log_sizes(views: Floats, which: Integers, members: Flags, usual: Floats, fewest: Floats) -> Floats:
    features = np.full((len(views), len(which)), np.nan)
    for row in range(len(views)):
        for feature in range(len(which)):
            view, total, product, count = which[feature], 0.0, 1.0, 0
            for column in range(members.shape[1]):
                value = views[row, view, column]
                if value == value and members[view, column]:
                    # One logarithm serves many cells.
                    product *= 1 + min(value * value, FARTHEST**2)
                    total -= usual[view, column]
                    count += 1
                    if product > 1e250:
                        total, product = total + np.log(product), 1.0
            if count >= fewest[view]:
                features[row, feature] = (total + np.log(product)) / count
    return features
