"""What each feature is weighed against: the steady laws, as common as they are among its kin."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.hindsight.evidence import BURST
from isingwatch.hindsight.groups import Group, LinkGroup, each_series
from isingwatch.hindsight.laws import Laws
from isingwatch.hindsight.steadiness import Blocks, Prior, Series
from isingwatch.hindsight.steps import StepSearch

_ROUNDS = 24
_FEWEST_KIN = 4
_COST_OF_A_STEP = 4.0
_BURST_OF_RANKS = BURST // 2
_TURNS_TO_SHOW = 10
"""A table must be so many times as long as a memory, or that could be imagined to do anything."""


class Weigher:
    """For series with the rows of `laws`. Any feature may well have these `steps`."""

    def __init__(self, laws: Laws, min_change: float, steps: Sequence[int] = ()) -> None:
        self.laws, self.min_change, self._steps = laws, min_change, steps
        self._of_nodes: dict[object, PooledPrior] = {}
        self._of_links: dict[object, PooledPrior] = {}

    def part(self, rows: int, split: int) -> "Weigher":
        """For so many of its rows, with a step among them. The kin of links stay the same."""
        part = Weigher(self.laws.part(rows), self.min_change, [split])
        part._of_links = self._of_links
        return part

    def search(self, group: Group, feature: int, values: Floats, *, may_wander: bool = True) -> StepSearch:
        known, key = (
            (self._of_links, group.kind)
            if isinstance(group, LinkGroup)
            else (self._of_nodes, cast(object, group))
        )
        story = group.story(feature)
        if key not in known:
            known[key] = PooledPrior(
                self.laws,
                group,
                self._steps,
                len(self.laws.vague) if story.aspect == "level" else self.laws.steady,
            )
        kin = known[key]
        prior = Prior(
            kin.log_prior(feature, may_wander=may_wander),
            kin.kurtosis,
            BURST if story.columns else _BURST_OF_RANKS,
        )
        return StepSearch(
            values, self.laws, prior, group.least * self.min_change, is_level=story.aspect == "level"
        )


class PooledPrior:
    """A sample of a group's features, under the first `count` laws. Each may have these `steps`."""

    def __init__(self, laws: Laws, group: Group, steps: Sequence[int], count: int) -> None:
        self._laws, self._features, vague = laws, group.sample(), laws.vague[:count]
        self._own = vague / len(group)
        self._shares, self.kurtosis = np.zeros((len(self._features), count)), 0.0
        if len(self._features) < _FEWEST_KIN:
            return
        edges = laws.edges(steps)
        sample = [
            Blocks(Series(values), laws, edges, vague) for _, values in each_series(group, self._features)
        ]
        self.kurtosis = float(np.median([blocks.bursts(steps)[1] for blocks in sample]))
        fits = np.array([blocks.likelihoods()[0] for blocks in sample])
        if steps:
            fits = np.logaddexp(fits, [blocks.likelihoods(steps)[0] - _COST_OF_A_STEP for blocks in sample])
        fits, weights = np.exp(fits - fits.max(axis=1, keepdims=True)), vague
        # Expectation and maximisation, for the share of the group that has each law.
        for _ in range(_ROUNDS):
            self._shares = fits * weights
            self._shares /= self._shares.sum(axis=1, keepdims=True)
            weights = self._shares.sum(axis=0) / len(fits) + self._own

    def log_prior(self, feature: int, *, may_wander: bool) -> Floats:
        """Of each law. One feature of the group may have a law of its own, if the rows could show it."""
        shared = self._shares[self._features != feature].sum(axis=0) / len(self._features)
        if may_wander:
            return np.asarray(np.log(shared + self._own))
        steady = slice(self._laws.steady)
        turns = self._laws.rows / self._laws.memories[steady]
        weights = shared[steady] + self._own[steady] * (turns >= _TURNS_TO_SHOW)
        return np.asarray(np.log(weights + 1e-300))
