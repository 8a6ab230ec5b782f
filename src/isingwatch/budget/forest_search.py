"""The search of a known forest without fields, where every reading counts for the edges near it too."""

from typing import Any

import numpy as np

from isingwatch.budget.candidates import NEW_CORRELATIONS, candidates, rooted_forest
from isingwatch.budget.kernels import Goal, Odds, end_products, search
from isingwatch.budget.readers import Stakes, new_readers, place_readers
from isingwatch.budget.search import SURE, SURE_OF_SIZE, Search, SearchState, Suspect
from isingwatch.core.alarm import Kind
from isingwatch.core.arrays import Floats, Spins
from isingwatch.model.ising import Ising
from isingwatch.model.parameters import Coupling

_CORRELATIONS = np.linspace(-0.99, 0.99, 199)
_CONFIDENCE = 7.0
"""In nats below the best likelihood: each bound on a new coupling fails about once in 10,000 times."""


class ForestState(SearchState):
    pair_odds: Floats
    edge_odds: Floats


class ForestSearch(Search):
    def __init__(self, model: Ising, look_for: str, budget: int, walk: bool = False, seed: int = 0) -> None:
        super().__init__(new_readers(model, look_for, budget, walk, seed, adds_inside=False), look_for)
        self.restart(model)

    @property
    def sought(self) -> dict[str, int]:
        pairs = len(self._candidates.pairs)
        counts = {
            "a new edge between two trees": pairs,
            "an edge that vanishes": self._candidates.size - pairs,
        }
        return {kind: count for kind, count in counts.items() if count}

    @property
    def work_of_row(self) -> float:
        nodes, readers = len(self._forest.order), len(self.readers.nodes)
        return 6 * len(self._candidates.pairs) + 30 * nodes * (2 + readers * (readers < nodes))

    def suspects(self, count: int) -> list[Suspect]:
        pairs = self._candidates.pairs
        masses = np.concatenate(
            [
                self._odds.pairs.mean(axis=1) * self._candidates.pair_prior,
                self._odds.edges * self._candidates.edge_priors,
            ]
        )
        found = []
        for index in np.argsort(-masses, kind="stable")[: min(count, self._candidates.size)]:
            child = index - len(pairs)
            first, second = pairs[index] if child < 0 else (child, self._forest.parents[child])
            found.append(
                Suspect((int(first), int(second)), bool(child < 0), float(masses[index] / self.total))
            )
        return found

    def margin(self, suspect: Suspect) -> float:
        # A new edge that will be watched for vanishing needs a useful bound on its coupling.
        return SURE_OF_SIZE if suspect.added and self._look_for == "any" else SURE

    def log_ratios(self, suspect: Suspect) -> Floats:
        products = self._end_products(suspect, self.first_row)
        if suspect.added:
            return np.asarray(np.log1p(np.outer(products, NEW_CORRELATIONS)))
        return np.asarray(-np.log1p(products * self._forest.assured[suspect.ends[0]])[:, None])

    def estimate(self, suspect: Suspect, start: int) -> tuple[Kind, float, float]:
        if not suspect.added:
            # The few rows that raised the alarm were picked for disagreeing, and would suggest a flip.
            return "removed", float(self._forest.assured[suspect.ends[0]]), 0.0
        weights = np.exp(self._log_likelihoods(suspect, start))
        return "added", 0.0, float(np.average(_CORRELATIONS, weights=weights))

    def take_in(self, model: Ising, suspect: Suspect, start: int) -> Ising:
        coupling: Coupling = 0.0
        if suspect.added:
            plausible = _CORRELATIONS[self._log_likelihoods(suspect, start) > -_CONFIDENCE]
            low, high = np.arctanh(plausible[[0, -1]]).tolist()
            coupling = (low, high) if low * high > 1e-9 else None
        first, second = (model.nodes[node] for node in suspect.ends)
        return model.with_coupling(first, second, coupling)

    def state(self) -> ForestState:
        return {**super().state(), "pair_odds": self._odds.pairs.copy(), "edge_odds": self._odds.edges.copy()}

    def restore(self, state: Any, model: Ising) -> None:
        super().restore(state, model)
        self._odds.pairs[:], self._odds.edges[:] = state["pair_odds"], state["edge_odds"]

    def _lay_out(self, model: Ising) -> None:
        nodes = len(model.nodes)
        self._forest = rooted_forest(model)
        self._candidates = candidates(self._forest, self._look_for)
        pairs = self._candidates.pairs
        self._odds = Odds(np.zeros((len(pairs), len(NEW_CORRELATIONS))), np.zeros(nodes))
        self._stakes = Stakes(
            np.zeros((nodes, nodes) if len(pairs) else (0, 0)), self._candidates.edge_priors.copy()
        )
        for first, second in pairs.T, pairs.T[::-1]:
            self._stakes.pairs[first, second] = self._candidates.pair_prior

    def _place_readers(self) -> None:
        place_readers(self._forest, self._stakes, self.readers)

    def _read(self, spins: Spins, goal: Goal) -> tuple[int, float, bool]:
        return search(
            spins,
            self.rows,
            self._forest,
            self._candidates,
            self._odds,
            self._stakes,
            self.readers,
            goal,
            self._asked,
            self._answers,
        )

    def _end_products(self, suspect: Suspect, start: int) -> Floats:
        """For the rows held from `start` on, the expected product of the suspect's ends, were they apart."""
        return end_products(self._forest, *self.readings(start, self.rows), *suspect.ends)

    def _log_likelihoods(self, suspect: Suspect, start: int) -> Floats:
        """For each of `_CORRELATIONS` as that of a new edge, relative to the best."""
        values, counts = np.unique(self._end_products(suspect, start), return_counts=True)
        totals = counts @ np.log1p(np.outer(values, _CORRELATIONS))
        return np.asarray(totals - totals.max())
