"""Scoring each row that the default monitor reads, by the model that it was read with."""

import numpy as np

from isingwatch.core.arrays import Floats, Json, Values
from isingwatch.core.watcher import Context
from isingwatch.detect.novelty.scorer import SAMPLED, THOROUGH, RowScorer, Viewed
from isingwatch.learned.baseline import Baseline
from isingwatch.predict.columns.layout import given_columns


class Scoring:
    def __init__(self, context: Context, baseline: Baseline) -> None:
        self._baseline, self._given = baseline, given_columns(context)
        self._is_asked_for = context.scores
        self.scorer = RowScorer(len(context.names), THOROUGH if context.scores else SAMPLED)
        self.latest: tuple[int, Floats, Floats] | None = None
        """The first row of the last step, and row x column of its contributions and expected values."""

    def read(self, values: Values, first_row: int) -> None:
        side, viewed = self._baseline.side, None
        if self._baseline.epoch and not (side or self._is_asked_for):
            # Without numbers the score shows little, and would cost more than the watching.
            self.latest = None
            return
        if side and self._baseline.epoch:
            views = side.recent.rows(first_row, first_row + len(values))
            viewed = Viewed(views, side.model.predictor, side.model.nodes)
        scores = self.scorer.score(np.where(self._given, np.nan, values), viewed)
        self.latest = (first_row, *scores) if self._baseline.epoch else None

    def learn(self, rows: Values, *, follows_on: bool) -> None:
        self.scorer.score(np.where(self._given, np.nan, rows))
        if not follows_on:
            self.scorer.part()


def renewed_scorer(state: Json, width: int, fresh: list[int]) -> Json:
    scorer = RowScorer(len(state["last"]))
    scorer.restore(state)
    scorer.renew(width, fresh)
    return scorer.state()
