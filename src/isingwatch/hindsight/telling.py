"""From the features that differ to changes with names and figures, in the monitor's own terms."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from isingwatch.core.alarm import Change, Network, Node
from isingwatch.core.arrays import Floats
from isingwatch.diagnose.ranking import MOST_CHANGES
from isingwatch.diagnose.values.hypotheses import Hypothesis, Teller
from isingwatch.diagnose.values.scene import fisher
from isingwatch.diagnose.values.weighing import dominant
from isingwatch.hindsight.contrast import Contrast
from isingwatch.hindsight.echoes import is_resized
from isingwatch.hindsight.features import SIZE_PER_CORRELATION, is_tightness, tied_to
from isingwatch.hindsight.figures import Figures, plain_correlations
from isingwatch.predict import robust
from isingwatch.predict.views import View
from isingwatch.stats.correlation import correlation
from isingwatch.stats.naming import link_change

_PLAINLY = 2.0
"""In standard errors."""
_MOST_IN_A_MEAN = 500
_FARTHEST = 8.0
_NETWORK_PER_CORRELATION = 0.5


class Account:
    """Of the two sides of a contrast."""

    def __init__(self, contrast: Contrast) -> None:
        self._contrast, self._viewed = contrast, contrast.viewed
        self._predictor = contrast.viewed.predictor
        self._sides = np.split(contrast.views, [contrast.split])
        self._observed = contrast.viewed.quantities[contrast.rows[contrast.split :]]
        self._teller = Teller(self._predictor, self._sides[0], self._sides[1], self._observed)
        before, after = np.split(contrast.rows, [contrast.split])
        self._figures, self._calm = (
            Figures(self._viewed, before, after, is_calm=own) for own in (False, True)
        )
        self._watched: list[int] = np.flatnonzero(self._predictor.roles.watched).tolist()
        self._some = np.unique(np.linspace(0, len(self._watched) - 1, _MOST_IN_A_MEAN).astype(np.int64))

    def told(self, stories: list[Hypothesis]) -> dict[int, Change]:
        """By their places in the list, if their own figures pass `min_change`.

        Of those that say the same thing, the first stands for all.
        """
        changes: dict[object, tuple[int, Change]] = {}
        named = {column for story in stories for column in story.columns}
        for index, (story, change) in enumerate(zip(stories, map(self.tell, stories), strict=True)):
            # Among few columns, one link moves the mean of all. The rest must have moved too.
            if self.is_large(change) and not (is_tightness(story) and self._is_only_about(named)):
                topic = frozenset(change.nodes), change.kind == "shifted", change.measure == "spread"
                changes.setdefault(topic, (index, change))
        return dict(changes.values())

    def tell(self, story: Hypothesis) -> Change:
        """A change of the whole network has no nodes."""
        if story.aspect == "network":
            return self._overall(story)
        return self._named(self._measured(self._retold(story)))

    def bend(self, node: int) -> Change:
        return self._named(self._figures.slope(node))

    def is_large(self, change: Change) -> bool:
        """By the scales of docs/learning.md. A level's is its noise, which the test has allowed for."""
        least = self._viewed.settings.smallest_change
        if change.kind == "shifted":
            return change.before != change.after
        if change.measure == "spread":
            low, high = sorted((change.before, change.after))
            return high > low * math.exp(SIZE_PER_CORRELATION * least * (1 if change.nodes else 0.5))
        if not change.nodes:
            return abs(change.after - change.before) > _NETWORK_PER_CORRELATION * least
        return _moved(change) > least

    @cached_property
    def network(self) -> Network:
        before, after = (round(float(robust.means(side.ravel())), 4) for side in self._correlations)
        return Network("tightened" if after > before else "loosened", before, after)

    def most_moved(self, story: Hypothesis) -> tuple[list[Change], list[Node]]:
        """For the whole network: the links or spreads that show its change best, and their nodes."""
        by_size = not is_tightness(story)
        moved = self._louder if by_size else robust.means((self._correlations[1] - self._correlations[0]).T)
        nodes = [self._watched[place] for place in np.argsort(-np.abs(moved), kind="stable")[:MOST_CHANGES]]
        if by_size:
            changes = [self._figures.spread(node) for node in nodes]
        else:
            old, new = (plain_correlations(side, side)[0] for side in self._figures.series(nodes))
            order = np.argsort(-np.triu(np.nan_to_num(np.abs(new - old)), 1), axis=None, kind="stable")
            pairs = (divmod(index, len(nodes)) for index in order[: len(nodes) // 2].tolist())
            changes = [self._figures.link(nodes[first], nodes[second]) for first, second in pairs]
        changes = [change for change in changes if self.is_large(change)] or [self._figures.spread(nodes[0])]
        return [self._named(change) for change in changes], self.names(nodes)

    def names(self, nodes: list[int]) -> list[Node]:
        return [self._viewed.context.names[column] for column in self._viewed.nodes.columns[nodes].tolist()]

    def _is_only_about(self, nodes: set[int]) -> bool:
        others = ~np.isin(self._watched, list(nodes))
        moves = (self._correlations[1] - self._correlations[0])[others][:, others[self._some]]
        least = _NETWORK_PER_CORRELATION * self._viewed.settings.smallest_change
        return others.sum() > 1 and abs(float(robust.means(moves.ravel()))) <= least

    def _retold(self, story: Hypothesis) -> Hypothesis:
        """A residual that grew or shrank while its column did not is about links, most simply about one."""
        if story.aspect == "size" and is_resized(self._contrast, story.column):
            return story
        if (
            (story.aspect == "size" or (story.aspect == "ties" and story.family < 0))
            and story.view == View.RESIDUAL
            and self._predictor.residual.predicts[story.column]
        ):
            story = story._replace(loose=True)
            return dominant(self._predictor.residual, story.column, story) or story
        return story

    def _measured(self, story: Hypothesis) -> Change:
        figures, node = self._figures, story.column
        if story.aspect == "level":
            return self._level(story)
        # A column that holds one value has no links. Its residual would only mirror its neighbours.
        if (flat := next(filter(figures.is_flat, story.columns), None)) is not None:
            return figures.level(flat) if self._viewed.two_valued[flat] else figures.spread(flat)
        if story.other >= 0:
            return self._link(story)
        if not story.loose:
            return self._plainest(figures.spread(node), self._calm.spread(node))
        factor = story.family if story.aspect == "ties" else -1
        sides = (tied_to(self._predictor, side, np.array([node]), factor) for side in self._sides)
        return link_change((node,), *(correlation(*side.clip(-_FARTHEST, _FARTHEST).T) for side in sides))

    def _level(self, story: Hypothesis) -> Change:
        node = story.column
        is_own = story.view in (View.VALUE, View.INNOVATION) and self._predictor.given is None
        if is_own or self._viewed.two_valued[node]:
            return self._figures.level(node)
        return self._teller.level(story, float(robust.means(self._sides[0][:, story.view, node])))

    def _link(self, story: Hypothesis) -> Change:
        """By its plain correlation, unless wild cells or what the two share with others hide the change."""
        plain, calm = (
            own.link(story.column, story.other, story.lag, curved=story.curved)
            for own in (self._figures, self._calm)
        )
        if story.curved:
            return self._plainest(plain, calm)
        if (
            self.is_large(plain)
            and _moved(plain) > _PLAINLY * sum(1 / len(side) for side in self._sides) ** 0.5
        ):
            return plain
        sides = []
        for side in self._sides:
            own, other = side[:, View.RESIDUAL, story.columns].clip(-_FARTHEST, _FARTHEST).T
            sides.append(correlation(own[story.lag :], other[: max(len(other) - story.lag, 0)]))
        left = link_change(tuple(map(int, plain.nodes)), *sides)
        return plain if _moved(plain) >= _moved(left) else replace(left, lag=story.lag, measure="unexplained")

    def _plainest(self, plain: Change, calm: Change) -> Change:
        """That of all rows, unless a few wild cells hide the change or turn it round."""
        agree = (plain.after - plain.before) * (calm.after - calm.before) > 0
        return calm if self.is_large(calm) and not (agree and self.is_large(plain)) else plain

    def _named(self, change: Change) -> Change:
        return self._viewed.nodes.named_changes([change], self._viewed.context)[0]

    def _overall(self, story: Hypothesis) -> Change:
        if not is_tightness(story):
            ratio = round(float(np.exp(np.median(self._louder))), 4)
            return Change((), "noisier" if ratio > 1 else "quieter", 1.0, ratio, measure="spread")
        network = self.network
        return Change(
            (), "strengthened" if network.kind == "tightened" else "weakened", network.before, network.after
        )

    @cached_property
    def _louder(self) -> Floats:
        """For each node, the logarithm of the factor by which its spread grew."""
        old, new = self._figures.spreads(self._watched)
        least = 1e-9 * np.maximum(old, new) + 1e-300
        return np.asarray(np.log((new + least) / (old + least)))

    @cached_property
    def _correlations(self) -> list[Floats]:
        """For each side, node x node, with NaN for a pair left out. Of many, only some columns."""
        count, some = len(self._watched), self._some
        (old, old_rows), (new, new_rows) = (
            plain_correlations(side, side[:, some]) for side in self._figures.series(self._watched)
        )
        counts = np.where((np.arange(count)[:, None] != some) & ~np.isnan(old + new), 1, np.nan)
        # A column that goes plainly against the rest is turned over, or it would cancel them.
        both, signs = np.nan_to_num((old * old_rows**0.5 + new * new_rows**0.5) * counts), np.ones(count)
        for _ in range(3):
            signs = np.where(both @ signs[some] < -2 * np.sqrt(2 * len(some)), -1.0, 1.0)
        return [side * counts * np.outer(signs, signs[some]) for side in (old, new)]


def _moved(change: Change) -> float:
    """On Fisher's scale."""
    return float(np.abs(np.diff(fisher(np.array([change.before, change.after])))).item())
