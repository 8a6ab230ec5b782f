"""The families whose features are each about one column."""

from functools import partial, reduce
from typing import ClassVar

import numpy as np

from isingwatch.core.arrays import Floats, Values
from isingwatch.core.workers import HERE
from isingwatch.detect.crossing import LEVEL_PER_CORRELATION, Aspect
from isingwatch.detect.values.features.cells import (
    LEVEL,
    PEAK,
    SIZE,
    agreements,
    cellwise,
    jumps,
    relative_sizes,
)
from isingwatch.detect.values.features.family import (
    CLIP,
    FEWEST_IN_A_NETWORK,
    FEWEST_VALUES,
    RUN,
    WILD_CELLS,
    Family,
    cells_of,
    runs_by_view,
    runs_of,
)
from isingwatch.detect.values.features.windows import NODE_WINDOWS, Budget
from isingwatch.detect.values.laws import limits as laws
from isingwatch.detect.values.laws.null_statistics import null_statistics
from isingwatch.detect.values.laws.tails import far, far_steps, tails_of
from isingwatch.predict import robust
from isingwatch.predict.views import Predictor, View, log_sizes
from isingwatch.stats.correlation import correlation

_LOG_SPREAD_PER_CORRELATION = 2.25
_DRIFT_OF_SLOW_VALUES = 1.5
_SLOW, _ROWS_TO_SHOW_SLOWNESS = 1.4, 16
_SHARED = 0.2
_GONE, _PAST_THE_WORST = 0.7, 1.25
_SPELL_MARGIN, _SPELL_CAUTION = 1.2, 0.15
_TIED = 0.9
"""Of its innovations' spread: the most that the others may leave of a column that is tied to them."""
_PEAK_OVER_NORMAL = 1.2


class Levels(Family):
    aspect: ClassVar[Aspect] = "level"
    share = 0.12

    def __init__(self, predictor: Predictor) -> None:
        self.views, self.columns = np.array(np.nonzero(predictor.is_new & predictor.roles.watched))

    def of(self, views: Floats) -> Floats:
        return cellwise(LEVEL, views, self.views, self.columns)

    def _widened(self, limits: Floats, min_change: float, drift: Floats) -> Floats:
        least = np.maximum(LEVEL_PER_CORRELATION * min_change, drift)
        # A view that drifts a little in the baseline may drift more later, and that is no news either.
        place = np.searchsorted(NODE_WINDOWS.lengths, _ROWS_TO_SHOW_SLOWNESS)
        slow = (limits[:, 1, place] * _ROWS_TO_SHOW_SLOWNESS**0.5 > _SLOW * self.scores[place]) & (
            self.views < View.INNOVATION
        )
        least[slow] = least[slow].clip(_DRIFT_OF_SLOW_VALUES * drift[slow])
        return np.asarray(
            np.maximum(np.hypot(limits, least[:, None, None]), WILD_CELLS * CLIP / NODE_WINDOWS.lengths)
        )


class Peaks(Levels):
    """How far out the last `RUN` cells all were, on either side. It settles a large fault at once."""

    aspect, share = "peak", 0.025

    def of(self, views: Floats) -> Floats:
        return cellwise(PEAK, views, self.views, self.columns)

    def calibrate(self, predictor: Predictor, budget: Budget, min_change: float, drift: Floats) -> None:
        self.scores = budget.scores(NODE_WINDOWS, self.share, len(self))
        self.means, self.limits = np.zeros(len(self)), np.full((len(self), 2, len(self.scores)), np.inf)
        self.limits[:, :, 0] = self._limits(predictor.baseline, min_change, budget.beyond)[:, None]

    def _limits(self, baseline: Values, min_change: float, beyond: float) -> Floats:
        limits, lengths, surprise = np.empty(len(self)), np.array([RUN]), self.scores[0] ** 2 / 2
        for own in runs_by_view(self.views):
            cells = cells_of(baseline, self.views[own], self.columns[own])
            null = null_statistics(cells.clip(-CLIP, CLIP), lengths)
            slow = laws.normal(null, lengths, self.scores[:1], laws.Reach(beyond, np.ones(len(null))))[:, 0]
            tails, by_chance = HERE.across(partial(_far_cells, surprise), cells)
            limits[own] = np.maximum(_PEAK_OVER_NORMAL * np.maximum(slow, by_chance), far(tails, surprise))
        return np.maximum(limits, LEVEL_PER_CORRELATION * min_change)


def _far_cells(surprise: float, cells: Values) -> list[Floats]:
    """The tails of their runs; and the size of cell that is common enough to make a run by chance.

    A coarse reading that seldom moves has such cells, though its baseline may hold no run of them.
    """
    sizes = np.abs(robust.by_column(cells))
    [common] = np.nan_to_num(robust.quantiles(robust.sample(sizes), [1 - np.exp(-surprise / RUN)]))
    return [tails_of(reduce(np.minimum, runs_of(sizes))), common]


class Jumps(Peaks):
    """A slow column has no sure level: its last `RUN` cells are measured from the one before them."""

    share = 0.005

    def __init__(self, predictor: Predictor) -> None:
        self.columns = np.flatnonzero(predictor.past.is_slow & predictor.roles.watched)
        self.views = np.full(len(self.columns), View.VALUE)
        values, innovations = predictor.spreads[[View.VALUE, View.INNOVATION]]
        self._steps = (values / innovations / predictor.innovation_units)[self.columns]
        self.spread = float(np.median(self._steps)) if len(self._steps) else 1.0

    def of(self, views: Floats) -> Floats:
        return jumps(views, self.columns, self._steps)

    def _limits(self, baseline: Values, min_change: float, beyond: float) -> Floats:
        def steps(values: Values, innovations: Values, usual: Floats) -> list[Floats]:
            moves = np.abs(np.diff(robust.without_spikes(robust.by_column(values)), axis=0))
            moves *= usual.astype(np.float32)
            return [tails_of(np.minimum(moves, np.abs(robust.by_column(innovations[1:]))))]

        cells = (cells_of(baseline, view, self.columns) for view in (View.VALUE, View.INNOVATION))
        [tails] = HERE.across(steps, *cells, self._steps)
        return far_steps(tails, self.scores[0] ** 2 / 2)


class Sizes(Family):
    aspect, share, spread = "size", 0.13, 2**0.5

    def __init__(self, predictor: Predictor) -> None:
        # The size of a slow view is mostly its level, and says little.
        is_new = np.zeros_like(predictor.is_new)
        is_new[View.INNOVATION], is_new[View.RESIDUAL] = True, predictor.residual.predicts
        self.views, self.columns = np.array(np.nonzero(is_new & predictor.roles.watched))

    def of(self, views: Floats) -> Floats:
        return cellwise(SIZE, views, self.views, self.columns)

    def _widened(self, limits: Floats, min_change: float, drift: Floats) -> Floats:
        logs = np.maximum(_LOG_SPREAD_PER_CORRELATION * min_change, drift / 2)
        least = np.abs(np.expm1(np.outer(logs, [-2, 2])))[:, :, None]
        return np.asarray(np.maximum(np.maximum(limits, least), WILD_CELLS * CLIP**2 / NODE_WINDOWS.lengths))


class RelativeSizes(Sizes):
    """Where all columns swell and calm together, one's size says more beside the others' than alone."""

    share = 0.04

    def __init__(self, predictor: Predictor) -> None:
        watched = np.flatnonzero(predictor.roles.watched)
        sizes = log_sizes(robust.sample(predictor.baseline[:, View.RESIDUAL]).take(watched, axis=1))
        halves = (robust.means(half.T) for half in np.array_split(sizes, 2, axis=1))
        is_shared = len(watched) > FEWEST_IN_A_NETWORK + 1 and correlation(*halves)[0] > _SHARED
        self.columns = watched[: len(watched) * is_shared]
        self.views = np.full(len(self.columns), View.RESIDUAL)

    def of(self, views: Floats) -> Floats:
        return relative_sizes(views, self.columns)


class Agreement(Family):
    """Whether a column moves as the others predict, however far it moves.

    Bursts and heavy tails raise the limits of every other feature that a cut link would show in.
    """

    aspect, share, spread = "ties", 0.08, 0.6

    def __init__(self, predictor: Predictor) -> None:
        spreads = predictor.spreads[View.RESIDUAL] / predictor.spreads[View.INNOVATION]
        self.columns = np.flatnonzero(
            predictor.residual.predicts & predictor.roles.watched & (spreads < _TIED)
        )
        self.views, self._shares = np.full(len(self.columns), View.RESIDUAL), spreads[self.columns]

    def of(self, views: Floats) -> Floats:
        return agreements(views, self.columns, self._shares)

    def calibrate(self, predictor: Predictor, budget: Budget, min_change: float, drift: Floats) -> None:
        """It is bounded, so it has no tails to allow for: only its memory, and its worst spells."""
        lengths, self.scores = NODE_WINDOWS.lengths, budget.scores(NODE_WINDOWS, self.share, len(self))
        null = null_statistics(self._in_baseline(predictor), lengths)
        errors, worst = null["errors"], null["worst"][:, 0]
        plain = errors * self.scores
        expected = errors * np.sqrt(2 * np.log(np.maximum(4 * null["count"][:, None] / lengths, 2)))
        memory = np.maximum.accumulate(np.maximum(null["spreads"] / errors, worst / expected), axis=1)
        falls = plain * np.maximum(memory, 1)
        # No spell need be worse than one in which the tie is gone, if none so far came near that.
        gone = np.maximum(_GONE * null["mean"][:, None], _PAST_THE_WORST * worst)
        falls = np.minimum(falls, np.maximum(gone, _PAST_THE_WORST * plain))
        # A tie may slacken in spells, as a saturated sensor's does, and the baseline has not shown the worst.
        falls = np.maximum(falls * (_SPELL_MARGIN + _SPELL_CAUTION * budget.beyond), min_change)
        falls[null["count"] < FEWEST_VALUES] = np.inf
        self.means = self._sure_means(predictor, null)
        self.limits = np.full((len(self), 2, len(lengths)), np.inf)
        self.limits[:, 0] = np.maximum.accumulate(falls[:, ::-1], axis=1)[:, ::-1]
