"""The families of features that have a value on every row.

Each owns its features and its share of false alarms.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial, reduce
from typing import ClassVar

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers
from isingwatch.core.compiling import kernel
from isingwatch.learned.findings import LEVEL_PER_CORRELATION, Aspect
from isingwatch.learned.values.features import robust
from isingwatch.learned.values.features.views import MEAN_ROOT, Predictor, View
from isingwatch.learned.values.features.windows import NODE_WINDOWS, Budget
from isingwatch.learned.values.laws import limits as laws
from isingwatch.learned.values.laws.rehearsal import Rehearsal
from isingwatch.stats.correlation import correlation

CLIP = 3.25
"""In spreads: the most that a cell counts for in a window."""
FEWEST_VALUES = 8
_WILD_CELLS = 2.2
"""A window needs more than this many cells at the clip."""
_LOG_SPREAD_PER_CORRELATION = 2.25
RUN = 3
_FARTHEST = 1e4
_FAR = 6.0
_LEAST_DRIFT_OF_INNOVATIONS, _DRIFT_OF_SLOW_VALUES = 0.6, 1.5
_SLOW, _ROWS_TO_SHOW_SLOWNESS = 1.4, 16
_CAUTION = 0.05
_SHARED = 0.2
_LEAST_JUMP = 12.0
"""In usual steps."""
_PEAK_OVER_NORMAL, _PEAK_OVER_SINGLE = 1.2, 1.5
_LEAST_SURGE, _LEAST_RARER = 4.0, 0.5
_TAIL_OF_SURGES = 4.0
"""The power by which their chance is taken to fall with their size."""
_FEWEST_IN_A_NETWORK = 4
_ENOUGH_PRESENT = 0.6
_MEAN_LOG_SIZE = 0.533
"""Of `log(1 + x**2)`, for a standard normal `x`."""


class Family(ABC):
    """Feature `k` is about `views[k]` of `columns[k]`, or of all columns if that is -1."""

    aspect: ClassVar[Aspect]
    share: ClassVar[float]
    spread = 1.0
    """A feature's standard deviation, if the cells are normal."""
    of_columns: ClassVar[bool] = True
    """Whether what it sees is best told column by column."""
    is_near_normal: ClassVar[bool] = False
    """Whether its slow swings are about normal, whatever the columns' law."""
    views: Integers
    columns: Integers
    means: Floats
    limits: Floats
    """Feature x (fall, rise) x length."""
    scores: Floats
    """For each length, the limit in standard errors."""

    def __len__(self) -> int:
        return len(self.views)

    @abstractmethod
    def of(self, views: Floats) -> Floats:
        """Row x feature, for the rows after the first `RUN`."""

    def where_sure(self, predictor: Predictor, views: Floats) -> Floats:
        """As `of`, but missing where a relation that bends may have left the part of it that was learned."""
        if self.aspect not in ("level", "size") or not predictor.bends:
            return self.of(views)
        unsure = predictor.off_the_curve(views[RUN:])[:, self.columns] & (self.views != View.VALUE)
        return np.where(unsure, np.nan, self.of(views))

    def _widened(self, limits: Floats, min_change: float, drift: Floats) -> Floats:
        """So that neither a change too small to matter nor a wild cell or two passes them."""
        return limits

    def calibrate(self, predictor: Predictor, budget: Budget, min_change: float, drift: Floats) -> None:
        features, lengths = self.of(predictor.baseline), NODE_WINDOWS.lengths
        self.scores = budget.scores(NODE_WINDOWS, self.share, len(self))
        self.means = robust.means(
            self.where_sure(predictor, predictor.baseline) if predictor.bends else features
        )
        limits = np.empty((len(self), 2, len(lengths)))
        unevenness = np.where(self.columns < 0, 1, predictor.unevenness[self.columns])
        for view in np.unique(self.views):
            own = self.views == view
            rehearsal = Rehearsal.of(features[:, own], lengths)
            reach = laws.Reach(budget.beyond, unevenness[own], self.is_near_normal)
            limits[own] = laws.skewed(rehearsal, lengths, self.scores, reach)
            limits[np.flatnonzero(own)[rehearsal.counts < FEWEST_VALUES]] = np.inf
        self.limits = np.maximum.accumulate(self._widened(limits, min_change, drift)[:, :, ::-1], axis=2)[
            :, :, ::-1
        ]


class Levels(Family):
    aspect: ClassVar[Aspect] = "level"
    share = 0.12

    def __init__(self, predictor: Predictor) -> None:
        self.views, self.columns = np.nonzero(predictor.is_new & predictor.roles.watched)
        self._remembers = (self.views >= View.INNOVATION) & predictor.past.remembers[self.columns]

    def of(self, views: Floats) -> Floats:
        return np.asarray(_cells_of(views[RUN:], self.views, self.columns).clip(-CLIP, CLIP))

    def _widened(self, limits: Floats, min_change: float, drift: Floats) -> Floats:
        least = np.maximum(LEVEL_PER_CORRELATION * min_change, drift)
        # Its own past predicts a column less well when that strays, which leaves small lasting offsets.
        least[self._remembers] = least[self._remembers].clip(_LEAST_DRIFT_OF_INNOVATIONS)
        # A view that drifts a little in the baseline may drift more later, and that is no news either.
        place = np.searchsorted(NODE_WINDOWS.lengths, _ROWS_TO_SHOW_SLOWNESS)
        slow = (limits[:, 1, place] * _ROWS_TO_SHOW_SLOWNESS**0.5 > _SLOW * self.scores[place]) & (
            self.views < View.INNOVATION
        )
        least[slow] = least[slow].clip(_DRIFT_OF_SLOW_VALUES * drift[slow])
        return np.asarray(
            np.maximum(np.hypot(limits, least[:, None, None]), _WILD_CELLS * CLIP / NODE_WINDOWS.lengths)
        )


class Peaks(Levels):
    """How far out the last `RUN` cells all were, on one side. It settles a large fault at once."""

    aspect, share = "peak", 0.025

    def __init__(self, predictor: Predictor) -> None:
        # Now and then a price seems to return to its mean, and later goes any distance from it.
        is_new = predictor.is_new & predictor.roles.watched
        is_new[View.VALUE] &= ~(predictor.past.roams & predictor.past.steps_alone)
        self.views, self.columns = np.nonzero(is_new)

    def _cells(self, views: Floats) -> list[Floats]:
        return _runs(_cells_of(views[1:], self.views, self.columns))

    def of(self, views: Floats) -> Floats:
        cells = self._cells(views)
        nearest = np.maximum(reduce(np.minimum, cells), np.minimum(reduce(np.maximum, cells), 0))
        return np.asarray(np.clip(nearest, -_FARTHEST, _FARTHEST))

    def calibrate(self, predictor: Predictor, budget: Budget, min_change: float, drift: Floats) -> None:
        self.scores = budget.scores(NODE_WINDOWS, self.share, len(self))
        self.means, self.limits = np.zeros(len(self)), np.full((len(self), 2, len(self.scores)), np.inf)
        self.limits[:, :, 0] = self._limits(predictor.baseline, min_change, budget.beyond)[:, None]

    def _limits(self, baseline: Floats, min_change: float, beyond: float) -> Floats:
        limits, lengths = np.empty(len(self)), np.array([RUN])
        for view in np.unique(self.views):
            cells = _cells_of(baseline, view, self.columns[self.views == view])
            rehearsal, reach = Rehearsal.of(cells.clip(-CLIP, CLIP), lengths), laws.Reach(beyond, np.ones(1))
            slow = laws.normal(rehearsal, lengths, self.scores[:1], reach)[:, 0]
            far = laws.far(reduce(np.minimum, _runs(np.abs(cells))), self.scores[0] ** 2 / 2)
            # Where most cells are zero, three far ones in a row come by chance.
            single = np.nan_to_num(robust.quantiles(np.abs(cells), [0.995])[0])
            limits[self.views == view] = np.max(
                [
                    _PEAK_OVER_NORMAL * slow,
                    np.maximum(far, _PEAK_OVER_SINGLE * single) * (1 + _CAUTION * beyond),
                ],
                axis=0,
            )
        return np.maximum(limits, LEVEL_PER_CORRELATION * min_change)


class Jumps(Peaks):
    """A slow column has no sure level: its last `RUN` cells are measured from the one before them."""

    share = 0.005

    def __init__(self, predictor: Predictor) -> None:
        self.columns = np.flatnonzero(predictor.past.is_slow & predictor.roles.watched)
        self.views = np.full(len(self.columns), View.VALUE)
        values, innovations = predictor.spreads[[View.VALUE, View.INNOVATION]]
        self._steps = (values / innovations / predictor.innovation_units)[self.columns]
        self.spread = float(np.median(self._steps)) if len(self._steps) else 1.0

    def _cells(self, views: Floats) -> list[Floats]:
        cells = views[:, View.VALUE, self.columns] * self._steps
        # The first must be as far from its prediction: one wild cell before them would look like a jump too.
        surprises = np.abs(views[1 : len(views) + 1 - RUN, View.INNOVATION, self.columns])
        return [np.clip(run - cells[:-RUN], -surprises, surprises) for run in _runs(cells[1:])]

    def _limits(self, baseline: Floats, min_change: float, beyond: float) -> Floats:
        moves = np.abs(np.diff(robust.without_spikes(baseline[:, View.VALUE, self.columns]), axis=0))
        steps = np.minimum(moves * self._steps, np.abs(baseline[1:, View.INNOVATION, self.columns]))
        return np.maximum(laws.far_steps(steps, self.scores[0] ** 2 / 2), _LEAST_JUMP) * (
            1 + _CAUTION * beyond
        )


def _cells_of(views: Floats, which: Integers | int, columns: Integers) -> Floats:
    """`views[:, which, columns]`, several times quicker and in the order of the rows."""
    flat = views.reshape(len(views), len(View) * views.shape[2])
    return np.asarray(flat.take(which * views.shape[2] + columns, axis=1, mode="wrap"))


def _runs(cells: Floats) -> list[Floats]:
    return [cells[start : len(cells) + start + 1 - RUN] for start in range(RUN)]


class Sizes(Family):
    aspect, share, spread = "size", 0.13, 2**0.5

    def __init__(self, predictor: Predictor) -> None:
        # The size of a slow view is mostly its level, and says little.
        is_new = np.zeros_like(predictor.is_new)
        is_new[View.INNOVATION], is_new[View.RESIDUAL] = True, predictor.residual.predicts
        self.views, self.columns = np.nonzero(is_new & predictor.roles.watched)

    def of(self, views: Floats) -> Floats:
        return np.asarray(np.minimum(_cells_of(views[RUN:], self.views, self.columns) ** 2, CLIP**2))

    def _widened(self, limits: Floats, min_change: float, drift: Floats) -> Floats:
        logs = np.maximum(_LOG_SPREAD_PER_CORRELATION * min_change, drift / 2)
        least = np.abs(np.expm1(np.outer(logs, [-2, 2])))[:, :, None]
        return np.asarray(np.maximum(np.maximum(limits, least), _WILD_CELLS * CLIP**2 / NODE_WINDOWS.lengths))


class RelativeSizes(Sizes):
    """Where all columns swell and calm together, one's size says more beside the others' than alone."""

    share = 0.04

    def __init__(self, predictor: Predictor) -> None:
        watched = np.flatnonzero(predictor.roles.watched)
        sizes = np.log1p(robust.sample(predictor.baseline[:, View.RESIDUAL])[:, watched] ** 2)
        halves = (robust.means(half.T) for half in np.array_split(sizes, 2, axis=1))
        is_shared = len(watched) > _FEWEST_IN_A_NETWORK + 1 and correlation(*halves)[0] > _SHARED
        self.columns = watched[: len(watched) * is_shared]
        self.views = np.full(len(self.columns), View.RESIDUAL)

    def of(self, views: Floats) -> Floats:
        sizes = np.abs(views[RUN:, View.RESIDUAL, self.columns])
        present, roots = sizes == sizes, np.nan_to_num(np.sqrt(sizes))
        # Whole numbers, so that a row's sum does not depend on how the rows are laid out in memory.
        roots = np.rint(np.minimum(roots, CLIP) * 2**12) / 2**12
        others = (roots.sum(axis=1, keepdims=True) - roots + MEAN_ROOT) / np.maximum(
            present.sum(axis=1, keepdims=True), 1
        )
        return np.asarray(np.minimum(sizes / (others / MEAN_ROOT) ** 2, CLIP) ** 2)


class _OfAll(Family):
    """In spreads of its own.

    A row counts only if it has most of the usual cells, and it matters not which.
    """

    aspect = "network"
    per_correlation: ClassVar[float]
    """The smallest change that counts, as a multiple of `min_change`."""

    def __init__(self, predictor: Predictor, members: Flags) -> None:
        """`members` is view x column."""
        self._members = members & predictor.roles.watched
        self.views = np.flatnonzero(self._members.sum(axis=1) >= _FEWEST_IN_A_NETWORK)
        self.columns = np.full(len(self.views), -1)
        counts = np.count_nonzero((predictor.baseline == predictor.baseline) & self._members, axis=2)
        self._fewest = np.maximum(_ENOUGH_PRESENT * np.quantile(counts, 0.75, axis=0), 2)
        usual = self._measure(predictor.baseline)
        self._centres = robust.means(usual)
        self.units = np.sqrt(robust.means((usual - self._centres) ** 2)) + 1e-9
        self._bounds = np.nan_to_num(robust.quantiles((usual - self._centres) / self.units, [0, 1]))
        self._bounds = np.array([np.minimum(self._bounds[0], -_FAR), np.maximum(self._bounds[1], _FAR)])

    @abstractmethod
    def _measure(self, views: Floats) -> Floats: ...

    def of(self, views: Floats) -> Floats:
        return np.asarray(np.clip((self._measure(views[RUN:]) - self._centres) / self.units, *self._bounds))

    def _widened(self, limits: Floats, min_change: float, drift: Floats) -> Floats:
        wild = _WILD_CELLS * np.abs(self._bounds.T[:, :, None]) / NODE_WINDOWS.lengths
        least = np.maximum(self.per_correlation * min_change / self.units, drift)
        return np.asarray(np.maximum(np.maximum(limits, least[:, None, None]), wild))


class Tightness(_OfAll):
    """The mean correlation of a row's innovations, along their leading factor."""

    share, of_columns, per_correlation = 0.12, False, 0.5

    def __init__(self, predictor: Predictor) -> None:
        loadings = predictor.residual.factors.loadings
        # With no factor yet, the likeliest to arise moves all columns the same way.
        self.weights: Floats = np.where(predictor.roles.watched, loadings[0] if len(loadings) else 1.0, 0.0)
        super().__init__(predictor, np.arange(len(View))[:, None] == View.INNOVATION)

    def _measure(self, views: Floats) -> Floats:
        return _mean_correlations(views, self.weights, self._fewest[View.INNOVATION])[:, : len(self)]


class Restlessness(_OfAll):
    """The size of a row's cells. The root of their mean logarithm rises evenly with each doubling of them."""

    share, per_correlation, is_near_normal = 0.12, 0.7, True

    def __init__(self, predictor: Predictor) -> None:
        self._usual = robust.means(np.log1p(np.minimum(robust.sample(predictor.baseline) ** 2, _FARTHEST**2)))
        members = np.zeros_like(predictor.is_new)
        members[View.INNOVATION], members[View.RESIDUAL] = True, predictor.residual.predicts
        super().__init__(predictor, members)

    def _measure(self, views: Floats) -> Floats:
        sizes = _mean_log_sizes(views, self.views, self._members, self._usual, self._fewest)
        return np.sqrt(np.maximum(sizes + _MEAN_LOG_SIZE, 0))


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
        self._kinds = [kind for kind in kinds if len(kind[0]) >= _FEWEST_IN_A_NETWORK]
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
        return np.minimum(sizes, _FARTHEST)

    def calibrate(self, predictor: Predictor, budget: Budget, min_change: float, drift: Floats) -> None:
        self.scores = budget.scores(NODE_WINDOWS, self.share, len(self))
        self.means, self.limits = np.zeros(len(self)), np.full((len(self), 2, len(self.scores)), np.inf)
        # Whatever the law, a row is worse than all of the baseline's once in as many rows as that has.
        rows = max(int((~np.isnan(predictor.baseline[:, View.INNOVATION]).all(axis=1)).sum()), 1)
        rarer = np.maximum(budget.surprise(self.share, len(self)) - np.log(rows), _LEAST_RARER)
        found = self.of(predictor.baseline).max(axis=0) * np.exp(rarer / _TAIL_OF_SURGES)
        self.limits[:, 1, 0] = np.maximum(found * (1 + 2 * _CAUTION * budget.beyond), _LEAST_SURGE)


def _nearest(view: View, columns: Integers, views: Floats) -> Floats:
    return np.asarray(reduce(np.minimum, _runs(np.abs(_cells_of(views[1:], view, columns)))))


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
                    product *= 1 + min(value * value, _FARTHEST**2)
                    total -= usual[view, column]
                    count += 1
                    if product > 1e250:
                        total, product = total + np.log(product), 1.0
            if count >= fewest[view]:
                features[row, feature] = (total + np.log(product)) / count
    return features
