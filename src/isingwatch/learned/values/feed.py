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

    def catch_up(self, stop: int) -> None:
        links = self.model.links
        lead = max(links.reach, RUN)
        while (done := self._done) < stop:
            self._done = min(stop, done + self._history.rows_in_cache)
            views = self.recent.next_rows(done - lead, self._done)
            if self._measures:
                own = views[lead - RUN :]
                self.nodes.put([measure(own) for measure in self._measures], done)
            self._scores.stop = done
            links.write_scores(views[lead - links.reach :], self._scores.extend(self._done - done))

    def scores_for(self, since: int, until: int) -> tuple[int, Values]:
        """The whole blocks that windows which end with these rows can reach, after the first one's row."""
        block = self.model.link_law.block
        first = -(-max(self._floor, self._scores.start, since + 1 - LONGEST_WINDOW) // block) * block
        return first, self._scores.rows(first, until - until % block)
