"""Turning the rows of a stream into what the scans search: sums of features, and scores of links."""

from functools import cached_property

import numpy as np

from isingwatch.core.arrays import Floats, Values
from isingwatch.core.row_buffer import RowBuffer
from isingwatch.core.turns import in_turns
from isingwatch.core.vectors import WIDTH
from isingwatch.detect.history import History
from isingwatch.detect.values.echoes import Echoes
from isingwatch.detect.values.features.family import RUN
from isingwatch.detect.values.features.windows import LONGEST_WINDOW
from isingwatch.detect.values.scan.nodes import NodeScan
from isingwatch.detect.values.side import ValueSide

_FEWEST_STEPS_FOR_THREADS = 4


class Feed:
    """No window starts before `floor`."""

    def __init__(self, side: ValueSide, history: History, floor: int) -> None:
        self.model, self.recent, self._history = side.model, side.recent, history
        self._floor, self._workers = floor, side.workers
        self._done = self._start = max(floor, history.stop - LONGEST_WINDOW)
        rows = LONGEST_WINDOW + history.rows_at_once + 128
        self._scores = RowBuffer(self.model.link_law.baseline.shape[1] + WIDTH, np.int8, rows, self._start)

    def measure_by(self, echoes: Echoes) -> None:
        """The features are summed afresh, when they are next needed. The links' scores stand."""
        self._measures = echoes.measures
        self._done = self._start = max(self._floor, self._history.stop - LONGEST_WINDOW)
        vars(self).pop("nodes", None)

    @cached_property
    def nodes(self) -> NodeScan:
        features = self.model.features
        return NodeScan(features.limits, features.means, self._start, self._history.rows_at_once)

    def forget_from(self, row: int) -> None:
        self._done = max(min(self._done, row), self._start)
        self._scores.stop = min(self._scores.stop, max(row, self._start))

    def catch_up(self, stop: int) -> None:
        step = self._history.rows_in_cache
        if self._workers.threads > 1 and stop - self._done >= _FEWEST_STEPS_FOR_THREADS * step:
            # In longer steps, the threads wait for each other less often.
            starts = range(self._done, stop, 2 * step)
            in_turns(
                self._workers,
                starts,
                lambda start: self._next_views(min(start + starts.step, stop)).copy(),
                self._features,
                self.nodes.put,
            )
        while (done := self._done) < stop:
            self.nodes.put(self._features(self._next_views(min(stop, done + step))), done)

    def _features(self, views: Floats) -> list[Floats]:
        return [measure(views) for measure in self._measures]

    def _next_views(self, until: int) -> Floats:
        """After `RUN` earlier rows."""
        links, done, scored = self.model.links, self._done, self._scores.stop
        first = min(done - RUN, scored - links.reach)
        views, self._done = self.recent.next_rows(first, until), until
        # Links are searched in whole blocks, so their scores wait for one.
        if until - until % self.model.link_law.block > scored:
            links.write_scores(views[scored - links.reach - first :], self._scores.extend(until - scored))
        return views[done - RUN - first :]

    def scores_for(self, since: int, until: int) -> tuple[int, Values]:
        """The whole blocks that windows which end with these rows can reach, after the first one's row."""
        block = self.model.link_law.block
        first = -(-max(self._floor, self._scores.start, since + 1 - LONGEST_WINDOW) // block) * block
        return first, self._scores.rows(first, until - until % block)
