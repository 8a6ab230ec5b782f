"""What each feature is weighed against: the steady laws, as common as they are among its kin."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from isingwatch.core.arrays import Floats, Integers
from isingwatch.hindsight.features import Group, LinkGroup
from isingwatch.hindsight.steadiness import Blocks, Laws, Prior, Series
from isingwatch.hindsight.steps import StepSearch

_ROUNDS = 8
_FEWEST_KIN = 4
_SPARED = 2
"""The kin's largest moves may be the very change that is sought."""


class Weigher:
    """For series with the rows of `laws`. Any feature may well have `steps` at these rows."""

    def __init__(self, laws: Laws, min_change: float, steps: Sequence[int] = ()) -> None:
        self.laws, self._min_change, self._steps = laws, min_change, steps
        self._of_nodes: dict[Any, Kin] = {}
        self._of_links: dict[Any, Kin] = {}

    def part(self, rows: int, split: int) -> "Weigher":
        """For so many of its rows, with a step among them. Few links change, so their kin stay the same."""
        part = Weigher(self.laws.part(rows), self._min_change, [split])
        part._of_links = self._of_links
        return part

    def search(self, group: Group, feature: int, values: Floats, *, may_wander: bool) -> StepSearch:
        known, key = (self._of_links, group.kind) if isinstance(group, LinkGroup) else (self._of_nodes, group)
        if key not in known:
            sample = group.sample()
            known[key] = Kin(self.laws, sample, group.series(sample), len(group), self._steps)
        prior = known[key].prior(feature, may_wander=may_wander)
        return StepSearch(values, self.laws, prior, group.least * self._min_change)


class Kin:
    """A sample of like features, out of `count`. They may all have `steps` at these rows."""

    def __init__(
        self, laws: Laws, features: Integers, values: Floats, count: int, steps: Sequence[int] = ()
    ) -> None:
        self._laws, self._features, self._count = laws, features, count
        self._shares, self._kurtosis = np.zeros((len(features), len(laws.vague))), 0.0
        if len(features) < _FEWEST_KIN:
            return
        edges = laws.edges(steps)
        sample = [Blocks(Series(own), laws, edges, laws.vague) for own in values.T]
        self._kurtosis = float(np.median([blocks.bursts(steps, _SPARED)[1] for blocks in sample]))
        fits = np.array([blocks.likelihoods(steps)[0] for blocks in sample])
        fits, weights = np.exp(fits - fits.max(axis=1, keepdims=True)), laws.vague
        for _ in range(_ROUNDS):
            self._shares = fits * weights
            self._shares /= self._shares.sum(axis=1, keepdims=True)
            weights = self._shares.mean(axis=0) + laws.vague / count

    def prior(self, feature: int, *, may_wander: bool) -> Prior:
        """One feature of the group may always have a law of its own."""
        weights = self._shares[self._features != feature].sum(axis=0) / len(self._features)
        weights += self._laws.vague / self._count
        return Prior(np.where(self._laws.wander & (not may_wander), -np.inf, np.log(weights)), self._kurtosis)
