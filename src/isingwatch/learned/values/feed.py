"""Turning the rows of a stream into what the scans search: sums of features, and scores of links."""

from functools import partial

import numpy as np

from isingwatch.core.arrays import Flags, Values
from isingwatch.core.vectors import WIDTH
from isingwatch.learned.history import History
from isingwatch.learned.row_buffer import RowBuffer
from isingwatch.learned.values.features.family import RUN
from isingwatch.learned.values.features.windows import LONGEST_WINDOW, NODE_WINDOWS
from isingwatch.learned.values.scan.nodes import NodeScan
from isingwatch.learned.values.side import ValueSide


class Feed:
    """No window starts before `floor`. The `known` columns are those that are known to have changed."""

    def __init__(self, side: ValueSide, history: History, floor: int, known: Flags) -> None:
        self.model, self.recent, self._history = side.model, side.recent, history
        self._floor = floor
        self._done = self._start = max(floor, history.stop - LONGEST_WINDOW)
        model, families = self.model, self.model.families
        limits = np.concatenate(
            [np.empty((0, 2, len(NODE_WINDOWS.lengths))), *(family.limits for family in families)]
        )
        means = np.concatenate([[], *(family.means for family in families)])
        self._measures = [partial(family.where_sure, model.predictor) for family in families]
        if known.any():
            # These come with their means taken out.
            self._measures, means = (
                [partial(model.features, family, known=known) for family in families],
                0 * means,
            )
        self.nodes = NodeScan(
            np.minimum(limits.T, 1e30).astype(np.float32), means, self._start, history.rows_at_once
        )
        rows = LONGEST_WINDOW + history.rows_at_once + 128
        self._scores = RowBuffer(self.model.link_law.baseline.shape[1] + WIDTH, np.int8, rows, self._start)

    def forget_from(self, row: int) -> None:
        self._done = max(min(self._done, row), self._start)
        self._scores.stop = min(self._scores.stop, self._done)

    def catch_up(self, stop: int) -> None:
        links, scores, block = self.model.links, self._scores, self.model.link_law.block
        while (done := self._done) < stop:
            until = self._done = min(stop, done + self._history.rows_in_cache)
            # Links are searched in whole blocks, so their scores wait for one.
            scored, first = scores.stop, min(done - RUN, scores.stop - links.reach)
            views = self.recent.next_rows(first, until)
            if self._measures:
                own = views[done - RUN - first :]
                self.nodes.put([measure(own) for measure in self._measures], done)
            if until - until % block > scored:
                links.write_scores(views[scored - links.reach - first :], scores.extend(until - scored))

    def scores_for(self, since: int, until: int) -> tuple[int, Values]:
        """The whole blocks that windows which end with these rows can reach, after the first one's row."""
        block = self.model.link_law.block
        first = -(-max(self._floor, self._scores.start, since + 1 - LONGEST_WINDOW) // block) * block
        return first, self._scores.rows(first, until - until % block)
