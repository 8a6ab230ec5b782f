"""A family of features that have a value on every row.

Each owns its features and its share of false alarms.
"""

from abc import ABC, abstractmethod
from functools import partial
from itertools import pairwise
from typing import ClassVar

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Values
from isingwatch.detect.crossing import Aspect
from isingwatch.detect.values.features.windows import NODE_WINDOWS, Budget
from isingwatch.detect.values.laws import limits as laws
from isingwatch.detect.values.laws.null_statistics import NullStatistics, null_statistics
from isingwatch.predict import robust
from isingwatch.predict.views import Predictor, View

CLIP = 3.25
"""In spreads: the most that a cell counts for in a window."""
FEWEST_VALUES = 8
WILD_CELLS = 2.2
"""A window needs more than this many cells at the clip."""
RUN = 3
FEWEST_IN_A_NETWORK = 4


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

    def name(self, feature: int) -> str:
        """It outlasts a refit, which may leave out some families."""
        return f"{type(self).__name__} {self.views[feature]}"

    @abstractmethod
    def of(self, views: Floats) -> Floats:
        """Row x feature, for the rows after the first `RUN`, as a new array."""

    def where_sure(self, predictor: Predictor, views: Floats) -> Floats:
        """As `of`, but missing where a relation that bends may have left the part of it that was learned."""
        if self.aspect not in ("level", "size", "ties") or not predictor.bends:
            return self.of(views)
        features = self.of(views)
        predictor.blank_off_the_curve(views[RUN:], self.views, self.columns, features)
        return features

    def _widened(self, limits: Floats, min_change: float, drift: Floats) -> Floats:
        """So that neither a change too small to matter nor a wild cell or two passes them."""
        return limits

    def _in_baseline(self, predictor: Predictor) -> Values:
        return predictor.through(self.of, RUN)

    def _sure_means(self, predictor: Predictor, whole: NullStatistics) -> Floats:
        if not predictor.bends:
            return whole["mean"].copy()
        return robust.means(predictor.through(partial(self.where_sure, predictor), RUN))

    def calibrate(self, predictor: Predictor, budget: Budget, min_change: float, drift: Floats) -> None:
        lengths, self.scores = NODE_WINDOWS.lengths, budget.scores(NODE_WINDOWS, self.share, len(self))
        whole = null_statistics(self._in_baseline(predictor), lengths)
        self.means = self._sure_means(predictor, whole)
        limits = np.empty((len(self), 2, len(lengths)))
        unevenness = np.where(self.columns < 0, 1, predictor.unevenness[self.columns])
        for own in runs_by_view(self.views):
            reach = laws.Reach(budget.beyond, unevenness[own], self.is_near_normal)
            limits[own] = laws.skewed(whole[own], lengths, self.scores, reach)
        limits[whole["count"] < FEWEST_VALUES] = np.inf
        self.limits = np.maximum.accumulate(self._widened(limits, min_change, drift)[:, :, ::-1], axis=2)[
            :, :, ::-1
        ]


def runs_by_view(views: Integers) -> list[slice]:
    """A family's features are in the order of their views."""
    edges = views.searchsorted(np.arange(len(View) + 1)).tolist()
    return [slice(start, stop) for start, stop in pairwise(edges) if start < stop]


def cells_of(views: Floats, which: Integers | int, columns: Integers) -> Floats:
    """`views[:, which, columns]`, several times quicker and in the order of the rows."""
    flat = views.reshape(len(views), len(View) * views.shape[2])
    return np.asarray(flat.take(which * views.shape[2] + columns, axis=1, mode="wrap"))


def runs_of(cells: Floats) -> list[Floats]:
    return [cells[start : len(cells) + start + 1 - RUN] for start in range(RUN)]
