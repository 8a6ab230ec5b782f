"""The views of the history's latest rows, worked out when they are asked for."""

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.learned.columns.nodes import Nodes
from isingwatch.learned.history import History
from isingwatch.learned.row_buffer import RowBuffer
from isingwatch.learned.values.features.past import REACH
from isingwatch.learned.values.features.viewer import Viewer
from isingwatch.learned.values.features.views import LEAD, Predictor, View
from isingwatch.learned.values.features.windows import LONGEST_WINDOW

LOOK_BACK = LONGEST_WINDOW + 256
"""How far before the first row of a search its views reach."""


class RecentViews:
    def __init__(self, predictor: Predictor, nodes: Nodes, history: History) -> None:
        self._predictor, self._nodes, self._history = predictor, nodes, history
        self._edition, self._begun = -1, 0
        history.followers.add(self)
        self._views = RowBuffer(0, float, 0, 0)

    def rows(self, start: int, stop: int) -> Floats:
        """Row x view x column, not to be altered. Rows that the history lacks are missing."""
        history = self._history
        if (
            self._edition != history.edition
            or not max(self._views.start, self._begun) <= start <= self._views.stop + LEAD
        ):
            self._begin(start)
        while (done := self._views.stop) < stop:
            until = min(stop, done + history.rows_in_cache)
            self._views.append(self._viewer.views(self._raw(done, until), done, done + history.phase))
        return self._views.rows(start, stop)

    def quantities(self, start: int, stop: int) -> Floats:
        """In the columns' own units."""
        return self._predictor.quantities(self._raw(start - REACH, stop))

    def forget_from(self, row: int) -> None:
        self._views.stop = max(min(self._views.stop, row), self._views.start)

    def _begin(self, start: int) -> None:
        history = self._history
        self._edition, first = history.edition, start - LEAD
        self._viewer = Viewer(self._predictor, first, history.rows_at_once)
        self._views = RowBuffer(
            (len(View), len(self._nodes)), float, LOOK_BACK + history.rows_at_once + 2 * REACH, first
        )
        self._begun = start

    def _raw(self, start: int, stop: int) -> Floats:
        held = self._nodes.values(self._history.raw.rows(start, stop))
        lacking = stop - start - len(held)
        return np.vstack([np.full((lacking, held.shape[1]), np.nan), held]) if lacking else held
