"""The evidence, in nats, on every column and link in the rows since a change."""

from functools import cached_property

import numpy as np

from isingwatch.core.arrays import Floats, Integers
from isingwatch.detect.crossing import Allowance, allowed_effects
from isingwatch.detect.values.echoes import Echoes
from isingwatch.detect.values.features.family import CLIP, RUN, Family
from isingwatch.detect.values.features.windows import NODE_WINDOWS
from isingwatch.detect.values.scan.link_scan import score_correlations
from isingwatch.diagnose.values.hypotheses import Hypothesis, predictions
from isingwatch.predict import robust
from isingwatch.predict.views import View

_HIGHEST = 0.995
QUIETEST = 0.1
"""Is added to variances, so that a few rows of one value do not prove a column dead."""


def fisher(correlation: Floats) -> Floats:
    return np.asarray(np.arctanh(np.clip(correlation, -_HIGHEST, _HIGHEST)))


def link_evidence(changes: Floats, rows: Floats) -> Floats:
    return np.asarray(np.maximum(rows - 2, 0) * np.log(np.cosh(changes)))


def size_evidence(ratios: Floats) -> Floats:
    """For each row."""
    ratios = np.maximum(ratios, 1e-3)
    return np.asarray((ratios - 1 - np.log(ratios)) / 2)


class Scene:
    """`views` are the `length` rows since the change, after enough earlier ones for any lag."""

    def __init__(self, echoes: Echoes, views: Floats, length: int, allowance: Allowance) -> None:
        self.echoes, self.model = echoes, echoes.model
        self._views, self._allowance, self.length = views, allowance, length
        self.is_upset = ("network", ()) in allowance
        """Whether the whole network is known to have changed."""
        window = views[-length:]
        flat = window.reshape(length, -1)
        self._centres = np.nan_to_num(robust.quantiles(flat, [0.5])[0]).reshape(window.shape[1:])
        # A wild cell or two must not decide, but a fault may be of any size.
        [usual] = np.nan_to_num(robust.quantiles(np.abs(flat - self._centres.ravel()), [0.67]))
        self._scales = np.maximum(usual, 1).reshape(window.shape[1:])
        cells = np.clip(window, self._centres - CLIP * self._scales, self._centres + CLIP * self._scales)
        self.counts = np.count_nonzero(cells == cells, axis=0)
        self.means = robust.means(cells)
        self.variances = (
            robust.means((cells - self.means) ** 2) * self.counts / np.maximum(self.counts - 1, 1)
        )
        self._places = np.maximum(np.searchsorted(NODE_WINDOWS.lengths, self.counts, "right") - 1, 0)

    def _family(self, aspect: str) -> Family | None:
        return next((family for family in self.model.families if family.aspect == aspect), None)

    def allowed(self, aspect: str) -> Floats:
        """For each column."""
        return allowed_effects(self._allowance, aspect, self.model.columns)

    def allowed_link(self, story: Hypothesis) -> float:
        return self._allowance.get(
            ("link", tuple(sorted(self.model.columns[list(story.columns)].tolist()))), 0.0
        )

    @cached_property
    def level_errors(self) -> Floats:
        """View x column: the standard error of its mean, or infinity if that is not watched."""
        errors, family = np.full(self.means.shape, np.inf), self._family("level")
        if family is not None:
            cells = family.views, family.columns
            places = np.maximum(self._places[cells], RUN - 1)
            limits = family.limits[np.arange(len(family)), (self.means[cells] > 0).astype(int), places]
            errors[cells] = np.where(self.counts[cells] > 1, limits / family.scores[places], np.inf)
        return errors

    @cached_property
    def levels(self) -> Floats:
        """View x column."""
        return np.asarray((self.means / self.level_errors) ** 2 / 2 * ~self.echoes.hidden)

    @cached_property
    def sizes(self) -> Floats:
        """View x column: of the spread about the window's own mean."""
        evidence, family = np.zeros(self.means.shape), self._family("size")
        if family is not None:
            cells, every = (family.views, family.columns), np.arange(len(family))
            usual, places = family.means + QUIETEST, np.maximum(self._places[cells], 5)
            ratios = (self.variances[cells] + QUIETEST) / usual
            # As many rows count as would give a rise to the limit the evidence of its threshold.
            rows = (
                family.scores[places] ** 2
                / 2
                / size_evidence(1 + np.minimum(family.limits[every, 1, places], 1e9) / usual)
            )
            evidence[cells] = np.minimum(rows, self.counts[cells] - 1).clip(0) * size_evidence(ratios)
        return np.asarray(evidence * ~self.echoes.hidden)

    @cached_property
    def ties(self) -> Floats:
        """For each column: that its residual has come to depend on its prediction."""
        window = self._views[-self.length :]
        sides = [
            self._tamed(window)[:, View.RESIDUAL],
            predictions(self.model.predictor, window).clip(-2 * CLIP, 2 * CLIP),
        ]
        shared = ~np.isnan(sides[0] + sides[1])
        left, right = (
            np.where(shared, side - robust.means(np.where(shared, side, np.nan)), 0) for side in sides
        )
        found = (left * right).sum(axis=0) / np.sqrt((left**2).sum(axis=0) * (right**2).sum(axis=0) + 1e-12)
        evidence = link_evidence(fisher(found), shared.sum(axis=0)) / self.model.link_law.floor[0] ** 2
        is_news = (self.allowed("link") == 0) & ~self.echoes.hidden[View.RESIDUAL]
        return np.asarray(evidence * (self.model.predictor.residual.predicts & is_news))

    @cached_property
    def blame(self) -> Floats:
        """For each column. What the others cannot explain counts, and what it shows alone breaks ties."""
        both = self.levels + self.sizes
        alone, given_others = (
            both[views].max(axis=0)
            for views in ([View.VALUE, View.INNOVATION], [View.BALANCE, View.RESIDUAL])
        )
        return np.asarray(np.maximum(alone, given_others) + np.minimum(alone, given_others) / 4)

    def links(self, targets: Integers) -> tuple[Floats, Floats]:
        """Target x source: how far each correlation moved on Fisher's scale, and the rows behind it."""
        links, baseline = self.model.links, self.model.link_law.baseline
        scores, count = links.scores(self._tamed(self._views))[-self.length :], len(links.targets)
        (old, old_rows), (new, rows) = (
            score_correlations(side[:, targets], side[:, count:]) for side in (baseline[-2048:], scores)
        )
        distinct = links.targets[targets, None] != links.columns
        return (fisher(new) - fisher(old)) * (distinct & (old_rows > 2) & (rows > 2)), rows

    def network(self) -> list[tuple[float, Hypothesis]]:
        found = []
        window = self._views[-self.length - RUN :]
        place = max(int(np.searchsorted(NODE_WINDOWS.lengths, self.length, "right")) - 1, RUN - 1)
        for index, family in enumerate(self.model.families):
            if family.aspect != "network":
                continue
            for feature, mean in enumerate(robust.means(self.echoes.features(index, window)).tolist()):
                error = family.limits[feature, int(mean > 0), place] / family.scores[place]
                story = Hypothesis("network", int(family.views[feature]), -1, family=index)
                allowed = self._allowance.get((family.name(feature), ()), 0)
                found.append(((mean / error) ** 2 / 2 * (abs(mean) > allowed), story))
        return found

    def _tamed(self, views: Floats) -> Floats:
        """On the window's own scale, so that a large fault is not clipped flat."""
        return np.asarray(
            np.clip((views - self._centres * (np.abs(self._centres) > 1)) / self._scales, -CLIP, CLIP)
        )
