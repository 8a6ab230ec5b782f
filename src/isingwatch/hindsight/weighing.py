"""What each feature is weighed against: the steady laws, as common as they are among its kin."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from isingwatch.core.arrays import Floats, Integers
from isingwatch.hindsight.features import Group, LinkGroup
from isingwatch.hindsight.steadiness import Blocks, Laws, Prior, Series
from isingwatch.hindsight.steps import StepSearch

_ROUNDS = 24
_FEWEST_KIN = 4
_TURNS_TO_SHOW, _BRIEF = 10, 20
_SPARED = 2
"""The kin's largest moves may be the very change that is sought."""


class Weigher:
    """For series with the rows of `laws`. All columns may well have these `steps`, but few links."""

    def __init__(self, laws: Laws, min_change: float, steps: Sequence[int] = ()) -> None:
        self.laws, self._min_change, self._steps = laws, min_change, steps
        self._of_nodes: dict[object, Kin] = {}
        self._of_links: dict[object, Kin] = {}

    def part(self, rows: int, split: int) -> "Weigher":
        """For so many of its rows, with a step among them. The kin of links stay the same."""
        part = Weigher(self.laws.part(rows), self._min_change, [split])
        part._of_links = self._of_links
        return part

    def search(self, group: Group, feature: int, values: Floats, *, may_wander: bool) -> StepSearch:
        known, key, steps = self._of_nodes, cast(object, group), self._steps
        if isinstance(group, LinkGroup):
            known, key, steps = self._of_links, group.kind, ()
        if key not in known:
            sample = group.sample()
            known[key] = Kin(self.laws, sample, group.series(sample), len(group), steps)
        kin = known[key]
        prior = Prior(
            kin.log_prior(feature, may_wander=may_wander), kin.kurtosis, bool(group.story(feature).columns)
        )
        return StepSearch(values, self.laws, prior, group.least * self._min_change)


class Kin:
    """A sample of like features, out of `count`. They may all have `steps` at these rows."""

    def __init__(
        self, laws: Laws, features: Integers, values: Floats, count: int, steps: Sequence[int] = ()
    ) -> None:
        self._laws, self._features, self._count = laws, features, count
        self._shares, self.kurtosis = np.zeros((len(features), len(laws.vague))), 0.0
        if len(features) < _FEWEST_KIN:
            return
        edges = laws.edges(steps)
        sample = [Blocks(Series(own), laws, edges, laws.vague) for own in values.T]
        self.kurtosis = float(np.median([blocks.bursts(steps, _SPARED)[1] for blocks in sample]))
        fits = np.array([blocks.likelihoods(steps)[0] for blocks in sample])
        fits, weights = np.exp(fits - fits.max(axis=1, keepdims=True)), laws.vague
        for _ in range(_ROUNDS):
            self._shares = fits * weights
            self._shares /= self._shares.sum(axis=1, keepdims=True)
            weights = self._shares.mean(axis=0) + laws.vague / count

    def log_prior(self, feature: int, *, may_wander: bool) -> Floats:
        """Of each law. One feature of the group may have a law of its own, if the rows could show it."""
        laws = self._laws
        weights = self._shares[self._features != feature].sum(axis=0) / len(self._features)
        weights += (
            laws.vague
            / self._count
            * (may_wander or laws.memories <= max(laws.rows / _TURNS_TO_SHOW, _BRIEF))
        )
        with np.errstate(divide="ignore"):
            return np.log(weights * (may_wander or ~laws.wander))
