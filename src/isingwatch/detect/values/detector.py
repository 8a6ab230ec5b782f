"""Watching the numeric columns against one model."""

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.detect.crossing import Allowance, Crossing
from isingwatch.detect.history import History
from isingwatch.detect.values.echoes import Echoes
from isingwatch.detect.values.features.drift import Moments
from isingwatch.detect.values.features.family import RUN
from isingwatch.detect.values.features.table import UNREACHABLE
from isingwatch.detect.values.features.windows import LONGEST_WINDOW
from isingwatch.detect.values.feed import Feed
from isingwatch.detect.values.side import ValueSide
from isingwatch.predict.views import View

_FAINTEST_NODE, _FAINTEST_LINK = 0.05, 0.75
"""Of its limit: a feature that is further from it is left out of the statistic, to save time."""
_CALM = 0.75


class ValueDetector:
    """No window starts before `floor`."""

    def __init__(self, side: ValueSide, history: History, floor: int) -> None:
        self._links, self.recent, self._history = side.links, side.recent, history
        self.side, self._edition = side, history.edition
        model = self.model = side.model
        history.followers.add(self)
        self.floor, self.threshold = floor, model.threshold
        self._feed = Feed(side, history, floor)
        self._links.start_afresh()
        self._columns = set(model.columns.tolist())
        self._know(set())
        self.allow({}, [])

    def is_as_new(self, side: ValueSide | None, floor: int) -> bool:
        """Whether one made now would only work the same sums out again."""
        is_same = (side, floor, self._history.edition) == (self.side, self.floor, self._edition)
        return is_same and not self.allowance and not self._known

    def _know(self, columns: set[int]) -> None:
        self._known = columns
        self.echoes = Echoes(self.model, np.array([each in columns for each in self.model.columns.tolist()]))
        self._feed.measure_by(self.echoes)
        self._plain = self._plain_limits()

    def allow(self, allowance: Allowance, known: list[int]) -> None:
        if (own := self._columns.intersection(known)) != self._known:
            self._know(own)
        self.allowance, self._limits = allowance, self.model.features.raised(self._plain, allowance)
        self._allowed_links = {
            columns: effect for (aspect, columns), effect in allowance.items() if aspect == "link"
        }

    def first_crossing(self, since: int, until: int) -> Crossing | None:
        self._feed.catch_up(until)
        node = self._node_crossing(self._limits, self.floor, since, until)
        link = self._link_crossing(since, until if node is None else node.row + 1)
        if node and link:
            return min(node, link, key=lambda found: (found.row, -found.statistic))
        return node or link

    def unusual_row(
        self, start: int, stop: int, allowance: Allowance, columns: list[int] | None
    ) -> int | None:
        """The first that ends a window inside these rows which passes its limit, with only so much allowed.

        It is about one of these `columns`, or about anything if they are None.
        """
        limits = self.model.features.raised(self._plain, allowance)
        if columns is not None:
            own = self.model.features.columns
            limits[:, :, (own < 0) | ~np.isin(self.model.columns[own], columns)] = UNREACHABLE
        self._feed.catch_up(stop)
        found = self._node_crossing(limits, max(start, self.floor), start, stop)
        return None if found is None else found.row

    def statistics(self, start: int, stop: int) -> Floats:
        self._feed.catch_up(stop)
        ratios, block = np.zeros(stop - start), self.model.link_law.block
        if self.model.families:
            ratios = self._feed.nodes.ratios(self._limits, self.floor, start, stop, _FAINTEST_NODE)
        since = (start + 1) // block * block - 1
        first, scores = self._feed.scores_for(since, stop)
        if len(scores):
            # A link's windows end with each block, and stand until the next ends.
            bar = max(ratios.min(), _FAINTEST_LINK)
            links = np.append(0, self._links.ratios(scores, first, since, bar, self._allowed_links))
            blocks = np.arange(start + 1, stop + 1) // block - stop // block
            ratios = np.maximum(ratios, links[np.maximum(blocks + len(links) - 1, 0)])
        return self.threshold * ratios**2

    def is_calm(self) -> bool:
        """Whether no change is known or near, and no view's level or size has drifted, however little."""
        stop = self._history.stop
        if self.allowance or self._known or stop - self.floor < LONGEST_WINDOW:
            return False
        if Moments(self.recent.passing(stop - LONGEST_WINDOW, stop)).differ_from(self.model.moments):
            return False
        return bool(self.statistics(stop - 1, stop)[0] < _CALM * self.threshold)

    def forget_from(self, row: int) -> None:
        self._feed.forget_from(row)

    def _plain_limits(self) -> Floats:
        """Length x side x feature, while nothing is allowed."""
        features = self.model.features
        is_hidden = features.is_echoed & self.echoes.hidden[features.views, features.columns]
        return np.where(is_hidden, np.float32(UNREACHABLE), features.limits)

    def _node_crossing(self, limits: Floats, floor: int, since: int, until: int) -> Crossing | None:
        found = self._feed.nodes.first_excess(limits, floor, since, until) if self.model.families else None
        if found is None:
            return None
        index, feature = self.model.features.owner(found.feature)
        family = self.model.families[index]
        column, limit = int(family.columns[feature]), family.limits[feature, int(found.mean > 0), found.place]
        return Crossing(
            row=found.row,
            start_row=max(found.row + 1 - max(found.length, RUN * (family.aspect == "peak")), floor),
            statistic=self.threshold * found.ratio**2,
            threshold=self.threshold,
            aspect=family.aspect,
            columns=() if column < 0 else (int(self.model.columns[column]),),
            effect=abs(found.mean) / family.spread,
            error=float(limit / family.scores[found.place] / family.spread),
            feature=(index, feature),
            name=family.name(feature) if family.aspect == "network" else "",
            remembers=bool(column >= 0 and self.model.predictor.past.remembers[column]),
            is_own=column >= 0 and family.views[feature] in (View.VALUE, View.INNOVATION),
            of_values=True,
        )

    def _link_crossing(self, since: int, until: int) -> Crossing | None:
        law, links = self.model.link_law, self.model.links
        if until // law.block == since // law.block:
            return None
        first, scores = self._feed.scores_for(since, until)
        found = self._links.first_excess(scores, first, since, self._allowed_links) if len(scores) else None
        if found is None:
            return None
        nodes = [links.targets[found.target], links.columns[found.source]]
        ends = self.model.columns[nodes]
        return Crossing(
            row=found.row,
            start_row=found.row + 1 - found.length,
            statistic=self.threshold * found.ratio**2,
            threshold=self.threshold,
            aspect="link",
            columns=tuple(sorted(ends.tolist())),
            effect=found.effect,
            error=found.error,
            feature=(found.target, found.source),
            of_values=True,
        )
