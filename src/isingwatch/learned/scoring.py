"""Scoring each row that the default monitor reads, by the model that it was read with."""

from weakref import ref

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Json, Values
from isingwatch.core.one_thread import one_thread
from isingwatch.core.watcher import Context
from isingwatch.detect.novelty.scorer import SAMPLED, THOROUGH, RowScorer, Viewed
from isingwatch.detect.novelty.walks import Walks
from isingwatch.detect.signs.detector import SignDetector
from isingwatch.detect.signs.residuals import SignResiduals
from isingwatch.detect.values.side import ValueSide
from isingwatch.learned.baseline import Baseline
from isingwatch.predict.columns.layout import given_columns


class Scoring:
    def __init__(self, context: Context, baseline: Baseline) -> None:
        self._baseline, self._given = baseline, given_columns(context)
        self._is_asked_for = context.scores
        self.scorer = RowScorer(len(context.names), THOROUGH if context.scores else SAMPLED)
        self._residuals: tuple[ref[SignDetector], SignResiduals] | None = None
        self._prices: tuple[ref[ValueSide], Integers] | None = None
        self.latest: tuple[int, Floats, Floats] | None = None
        """The first row of the last step, and row x column of its contributions and expected values."""

    def read(self, values: Values, first_row: int, at_fault: list[int]) -> None:
        """`at_fault` are the columns of open incidents. A price among them is scored by its level too."""
        side, viewed = self._baseline.side, None
        if self._baseline.epoch and not (side or self._is_asked_for):
            # Without numbers the score shows little, and would cost more than the watching.
            self.latest = None
            return
        if side and self._baseline.epoch:
            views = side.recent.rows(first_row, first_row + len(values))
            prices, nodes = self._prices_of(side), side.model.nodes
            if len(prices):
                prices = prices[~np.isin(nodes.columns[prices], at_fault)]
            viewed = Viewed(views, side.model.predictor, nodes, prices)
        signs = self._signs(first_row, first_row + len(values)) if self._is_asked_for else None
        scores = self.scorer.score(np.where(self._given, np.nan, values), viewed, signs)
        self.latest = (first_row, *scores) if self._baseline.epoch else None

    def _prices_of(self, side: ValueSide) -> Integers:
        if self._prices is None or self._prices[0]() is not side:
            paced = side.model.predictor.paced
            self._prices = ref(side), paced[Walks.of(side.model.saved["raw"][:, paced]).columns]
        return self._prices[1]

    def _signs(self, start: int, stop: int) -> tuple[Floats, Integers] | None:
        detector = self._baseline.epoch and self._baseline.epoch.signs
        if not detector:
            return None
        if self._residuals is None or self._residuals[0]() is not detector:
            with one_thread():
                self._residuals = ref(detector), SignResiduals(detector)
        return self._residuals[1].views(start, stop), self._residuals[1].columns

    def learn(self, rows: Values, *, follows_on: bool) -> None:
        self.scorer.score(np.where(self._given, np.nan, rows))
        if not follows_on:
            self.scorer.part()


def renewed_scorer(state: Json, width: int, fresh: list[int]) -> Json:
    scorer = RowScorer(len(state["last"]))
    scorer.restore(state)
    scorer.renew(width, fresh)
    return scorer.state()
