"""A model of the numeric columns, with what is worked out from it as rows come. It may outlive its epoch."""

from collections.abc import Iterable
from functools import cached_property, reduce

import numpy as np

from isingwatch.core.arrays import Values
from isingwatch.core.watcher import Context
from isingwatch.detect.history import History
from isingwatch.detect.values.model import ValueBaseline, ValueModel
from isingwatch.detect.values.recent import RecentViews
from isingwatch.detect.values.scan.link_search import LinkScan


class ValueSide:
    def __init__(self, baseline: ValueBaseline, context: Context, history: History) -> None:
        self.baseline, self._context, self.history = baseline, context, history
        self.workers = context.workers

    @cached_property
    def model(self) -> ValueModel:
        return ValueModel(self.baseline, self._context.settings, self.workers)

    @cached_property
    def recent(self) -> RecentViews:
        return RecentViews(self.model.predictor, self.model.nodes, self.history)

    @cached_property
    def links(self) -> LinkScan:
        return LinkScan(self.model.link_law, self.workers)

    def strays(self, start: int, stop: int) -> list[int]:
        """The columns that went further out in these rows, in some view, than in all of the baseline."""
        is_further = _farthest(self.recent.passing(start, stop)) > self._farthest_in_baseline
        return list(map(int, self.model.columns[is_further.any(axis=0)]))

    @cached_property
    def _farthest_in_baseline(self) -> Values:
        predictor = self.model.predictor
        return _farthest(predictor.baseline[rows] for rows in predictor.stretches())

    def retire(self) -> None:
        """It is now kept only to see a change undone, which needs nothing for each pair."""
        vars(self).pop("links", None)


def _farthest(stretches: Iterable[Values]) -> Values:
    """View x column."""
    return reduce(np.fmax, (np.fmax.reduce(np.abs(each)) for each in stretches), np.zeros(1))
