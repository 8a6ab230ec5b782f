"""Questions about a crossing among the numeric columns, and the following of a change that was found."""

from typing import Any

import numpy as np

from isingwatch.core.alarm import Change, Network
from isingwatch.core.arrays import Floats
from isingwatch.core.watcher import Context
from isingwatch.detect.crossing import Crossing
from isingwatch.detect.values.detector import ValueDetector
from isingwatch.detect.values.side import ValueSide
from isingwatch.diagnose.findings import Finding, PeerScore
from isingwatch.diagnose.values.comparison import Comparison
from isingwatch.diagnose.values.hypotheses import (
    Hypothesis,
    Teller,
    feature_of,
    link_hypothesis,
)
from isingwatch.diagnose.values.telling import Explainer
from isingwatch.stats.correlation import network_change


class ValueDiagnosis:
    def __init__(self, detector: ValueDetector, context: Context) -> None:
        self._detector, self._context = detector, context
        self.model, self.recent = detector.model, detector.recent

    def explain(self, crossing: Crossing) -> Finding:
        detector, clue = self._detector, self._clue(crossing)
        earliest = int(max(detector.floor, crossing.earliest_start(detector.allowance)))
        if detector.echoes.known[list(clue.columns)].any():
            # The start of the change that is known cannot date a further one.
            earliest = max(earliest, crossing.start_row)
        explainer = Explainer(detector.echoes, self.recent, crossing, earliest)
        alarm, columns, signature = explainer.explain(clue, detector.allowance)
        tracer = ValueTracer(detector.side, self._context, signature)
        return Finding.among(self.model.nodes, self._context, alarm, columns, tracer)

    def among_others(self, crossing: Crossing) -> PeerScore:
        return self._comparison(crossing).among_others()

    def step(self, crossing: Crossing, since: int, *, may_swing: bool) -> float:
        return self._comparison(crossing).step(since, may_swing=may_swing)

    def affinities(self, column: int) -> Floats:
        own = map(self.model.affinities.of, np.flatnonzero(self.model.columns == column).tolist())
        return self.model.nodes.by_column(
            np.max([np.zeros(len(self.model.nodes)), *own], axis=0), len(self._context.names)
        )

    def _comparison(self, crossing: Crossing) -> Comparison:
        return Comparison(self._detector.echoes, self.recent, crossing, self._clue(crossing))

    def _clue(self, crossing: Crossing) -> Hypothesis:
        if crossing.aspect == "link":
            return link_hypothesis(self.model.links, *crossing.feature)
        index, feature = crossing.feature
        family = self.model.families[index]
        return Hypothesis(
            "level" if crossing.aspect == "peak" else crossing.aspect,
            int(family.views[feature]),
            int(family.columns[feature]),
            family=index,
        )


class ValueTracer:
    def __init__(self, side: ValueSide, context: Context, signature: list[Any]) -> None:
        self.side, self.model, self.recent, self._context = side, side.model, side.recent, context
        self._centre, self._spread, *fields = self.signature = signature
        self.hypothesis = Hypothesis(*fields)

    def series(self, start: int, stop: int) -> Floats:
        lead = self.hypothesis.lag
        feature = feature_of(self.hypothesis, self.model, self.recent.rows(start - lead, stop))[lead:]
        return np.asarray((feature - self._centre) / self._spread)

    def retell(self, first: int, start: int, stop: int) -> tuple[tuple[Change, ...], Network | None]:
        views = self.recent.rows(first, stop)
        sides = views[: start - first], views[start - first :]
        teller = Teller(self.model.predictor, *sides, self.recent.quantities(start, stop))
        if self.hypothesis.aspect != "network":
            return self.model.nodes.named_changes(
                [teller.tell(self.hypothesis, self._centre * (not self.hypothesis.far))], self._context
            ), None
        watched = self.model.links.targets
        network, moved = network_change(*(teller.comparable(side, watched.tolist()) for side in sides))
        return self.model.nodes.named_changes(
            [teller.link(*watched[np.argsort(-moved, kind="stable")[:2]].tolist())], self._context
        ), network
