"""Features come in groups of kin, each with its share of `alpha`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers, Values
from isingwatch.detect.values.features.links import UNIT, Links
from isingwatch.detect.values.scan.pair_series import influences
from isingwatch.diagnose.values.hypotheses import Hypothesis, link_hypothesis

_KIN = 16
_DAMPING, _DAMPED_SLOPE = 0.25, 0.53
"""Normal rows that are damped so much follow a correlation with this slope."""


@dataclass(frozen=True, eq=False)
class NodeGroup:
    """Features of single columns, or of the whole network."""

    stories: list[Hypothesis]
    values: Floats
    """Row x feature."""
    share: float
    least: float
    """The smallest step that counts, as a multiple of `min_change`."""

    def __len__(self) -> int:
        return len(self.stories)

    def story(self, feature: int) -> Hypothesis:
        return self.stories[feature]

    def series(self, features: Integers) -> Floats:
        return self.values[:, features]

    def sample(self) -> Integers:
        return np.unique(np.linspace(0, len(self) - 1, _KIN).astype(np.int64))


class LinkGroup:
    """Links of one kind. A feature's number is its place in target x source."""

    least = 1.0

    def __init__(self, links: Links, scores: Values, kind: int, share: float, usable: Flags) -> None:
        self.kind, self.share, self._links, self._scores = kind, share, links, scores
        self.sources = np.flatnonzero((links.kinds == kind) & usable)
        self.targets = np.arange(len(links.targets))
        columns = links.table_columns
        self.tested: Flags = links.watched(self.targets[:, None], self.sources) & (
            columns[links.targets, None] != columns[links.columns[self.sources]]
        )
        self._count = int(np.count_nonzero(self.tested))

    def __len__(self) -> int:
        return self._count

    def story(self, feature: int) -> Hypothesis:
        target, place = divmod(feature, len(self.sources))
        return link_hypothesis(self._links, target, self.sources[place])

    def series(self, features: Integers) -> Floats:
        targets, places = np.divmod(features, len(self.sources))
        return damped_influences(self._scores, targets, len(self.targets) + self.sources[places])

    def sample(self) -> Integers:
        tested = np.flatnonzero(self.tested)
        return np.random.default_rng(0).choice(tested, min(_KIN, len(tested)), replace=False)

    def factors(self) -> list[Values]:
        """The scores, row x target and row x source."""
        return [self._scores[:, places] for places in (self.targets, len(self.targets) + self.sources)]


Group: TypeAlias = NodeGroup | LinkGroup


def each_series(group: Group, features: Integers) -> Iterator[tuple[int, Floats]]:
    """A few at a time, to bound the memory."""
    for start in range(0, len(features), _KIN):
        some = features[start : start + _KIN]
        yield from zip(some.tolist(), np.ascontiguousarray(group.series(some).T), strict=True)


def damped_influences(scores: Values, lefts: Integers, rights: Integers) -> Floats:
    """On Fisher's scale. Loud rows count for less, so that a burst does not pass for a link."""
    series = scores.T[np.append(lefts, rights)]
    sizes = ((series / UNIT) ** 2).reshape(2, len(lefts), len(scores)).sum(axis=0).T
    moves = influences(series, np.arange(len(series)).reshape(2, -1).T)
    return np.asarray(moves / (_DAMPED_SLOPE * (1 + _DAMPING * sizes)))
