"""The views of the history's latest rows, worked out when they are asked for."""

from collections.abc import Iterator

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.core.row_buffer import RowBuffer
from isingwatch.detect.history import History
from isingwatch.detect.values.features.windows import LONGEST_WINDOW
from isingwatch.predict.columns.nodes import Nodes
from isingwatch.predict.past import REACH
from isingwatch.predict.viewer import Viewer
from isingwatch.predict.views import LEAD, Predictor, View

LOOK_BACK = LONGEST_WINDOW + 256
"""How far before the first row of a search its views reach."""
_ROWS_BETWEEN_MARKS, _ROWS_WORTH_A_MARK = 1024, 32


class RecentViews:
    """Holding many rows is slower than working them out, so older ones are held only while asked for."""

    def __init__(self, predictor: Predictor, nodes: Nodes, history: History) -> None:
        self._predictor, self._nodes, self._history = predictor, nodes, history
        history.followers.add(self)
        self._capacity = LOOK_BACK + history.rows_at_once + 2 * REACH
        self._views = RowBuffer(0, float, 0, 0)
        self._marks: list[tuple[int, Viewer]] = []
        """Copies of the viewer at earlier rows, from which it gives the same views again."""
        self._edition, self._begun, self._reached, self._held_until = -1, 0, 0, 0

    def rows(self, start: int, stop: int) -> Floats:
        """Row x view x column, not to be altered. Rows that the history lacks are missing."""
        self._held_until = self._history.stop + self._history.rows_at_once
        return self._rows(start, stop)

    def next_rows(self, start: int, stop: int) -> Floats:
        """As `rows`, for one who will not ask for earlier ones."""
        if stop > self._held_until and start <= self._views.stop:
            self._views.forget_before(start)
        return self._rows(start, stop)

    def passing(self, start: int, stop: int) -> Iterator[Floats]:
        """As `rows`, a few at a time. None is held, which would take much memory in a wide table."""
        viewer, step = (
            Viewer(self._predictor, start - LEAD + self._history.phase),
            self._history.rows_in_cache,
        )
        for done in range(start - LEAD, stop, step):
            views = viewer.views(self._raw(done, min(done + step, stop)))
            if done + len(views) > start:
                yield views[max(start - done, 0) :]

    def quantities(self, start: int, stop: int) -> Floats:
        """In the columns' own units."""
        return self._predictor.quantities(self._raw(start - REACH, stop))

    def forget_from(self, row: int) -> None:
        self._reached = min(self._reached, row)
        self._marks = [mark for mark in self._marks if mark[0] <= row]
        if not self._marks:
            self._edition = -1
        elif row < self._views.stop:
            self._go_back(row, may_keep=True)

    def _rows(self, start: int, stop: int) -> Floats:
        history = self._history
        if self._edition != history.edition or not self._begun <= start <= self._reached + LEAD:
            # Whoever explains these rows will ask for a few before them.
            self._edition, self._begun, self._reached = history.edition, start - REACH, start
            first = self._begun - LEAD
            self._marks = [(first, Viewer(self._predictor, first + history.phase))]
            self._go_back(start, may_keep=False)
        elif start < self._views.start:
            self._go_back(start, may_keep=False)
        views, settled = self._views, history.settled
        while (done := views.stop) < stop:
            # Rows are taken back to somewhere in the last batch, so its start is marked too.
            is_start = done == settled < history.stop - 1
            if done >= self._marks[-1][0] + (_ROWS_WORTH_A_MARK if is_start else _ROWS_BETWEEN_MARKS):
                if len(self._marks) > 1 and done < self._marks[-2][0] + _ROWS_BETWEEN_MARKS:
                    del self._marks[-1]
                self._marks.append((done, self._viewer.copy()))
                if self._marks[1][0] <= done - self._capacity:
                    del self._marks[0]
                    self._begun = max(self._begun, self._marks[0][0])
            until = min(stop, done + history.rows_in_cache, settled if done < settled else stop)
            self._viewer.views(self._raw(done, until), views.extend(until - done))
            self._reached = max(self._reached, until)
        return views.rows(start, stop)

    def _go_back(self, row: int, *, may_keep: bool) -> None:
        done, mark = next(mark for mark in reversed(self._marks) if mark[0] <= row)
        self._viewer = mark.copy()
        if may_keep and self._views.start <= done:
            self._views.stop = done
        else:
            self._views = RowBuffer((len(View), len(self._nodes)), float, self._capacity, done)

    def _raw(self, start: int, stop: int) -> Floats:
        held = self._nodes.values(self._history.raw.rows(start, stop))
        lacking = stop - start - len(held)
        return np.vstack([np.full((lacking, held.shape[1]), np.nan), held]) if lacking else held
