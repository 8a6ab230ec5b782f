"""A search for one changed edge of a forest that chooses, row by row, which nodes to read."""

import heapq
import math
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from isingwatch.budget.candidates import NEW_CORRELATIONS, Forest, candidates, rooted_forest
from isingwatch.budget.kernels import Goal, Odds, end_products, search
from isingwatch.budget.readers import Readers, Stakes, place_readers
from isingwatch.core.arrays import Floats, Integers, Spins, Values
from isingwatch.core.errors import InputError
from isingwatch.model.ising import Ising

HIGHEST_THRESHOLD = 200.0
"""In nats. Odds are not kept as logarithms, and need room above the threshold."""

ROWS_HELD = 16_384

_LEAST_EVIDENCE = 4.0
"""Changes that nobody has looked at keep their odds this factor below the threshold."""


@dataclass(frozen=True)
class Suspect:
    """A candidate change, with its probability given that there is one."""

    ends: tuple[int, int]
    """For a removed edge, the child and then its parent."""
    added: bool
    share: float


def alarm_goal(threshold: float) -> Goal:
    level = math.exp(threshold)
    return Goal(cap=max(1.0, level / _LEAST_EVIDENCE), floor=0.0, level=level, share=0.0, ceiling=level)


def follow_up_goal(threshold: float, margin: float) -> Goal:
    """After an alarm: go on until one candidate stands alone, `margin` nats higher, or all have sunk."""
    level = math.exp(threshold)
    return Goal(
        cap=0.0,
        floor=level * math.exp(-7),
        level=level * math.exp(margin),
        share=0.999,
        ceiling=level * 1e100,
    )


class SearchState(TypedDict):
    rows: int
    first_row: int
    total: float
    pair_odds: Floats
    edge_odds: Floats
    readers: Integers
    answering: Values
    asked: Integers
    answers: Spins


class Search:
    """The sum that it stops on, less the rows read, is a supermartingale wherever the readers go."""

    def __init__(self, model: Ising, look_for: str, budget: int, walk: bool = False, seed: int = 0) -> None:
        nodes = len(model.nodes)
        budget = min(budget, nodes)
        tracks = rooted_forest(model)
        starts = _walkers(tracks, look_for, budget) if walk else np.arange(budget)
        tastes = 1 + 1e-6 * np.random.default_rng(seed).random(nodes)
        self.readers = Readers(starts, np.ones(nodes), tastes, walk, tracks)
        self.rows = 0
        self._look_for = look_for
        self._asked = np.zeros((ROWS_HELD, budget), np.int64)
        self._answers = np.zeros((ROWS_HELD, budget), np.int8)
        self.restart(model)

    def restart(self, model: Ising) -> None:
        """Forget all evidence, and search this model from the next row on."""
        nodes = len(model.nodes)
        self.forest = rooted_forest(model)
        self.candidates = candidates(self.forest, self._look_for)
        self.first_row = self.rows
        self.total = 0.0
        pairs = self.candidates.pairs
        self._odds = Odds(np.zeros((len(pairs), len(NEW_CORRELATIONS))), np.zeros(nodes))
        self._stakes = Stakes(
            np.zeros((nodes, nodes) if len(pairs) else (0, 0)), self.candidates.edge_priors.copy()
        )
        for first, second in pairs.T, pairs.T[::-1]:
            self._stakes.pairs[first, second] = self.candidates.pair_prior
        # Walkers have made this row's move already.
        if not (self.readers.walk and self.rows):
            place_readers(self.forest, self._stakes, self.readers)

    def advance(self, spins: Spins, goal: Goal) -> tuple[int, bool]:
        """Read rows until the goal is met: how many, and whether it was. Only cells asked for are touched."""
        count, self.total, met = search(
            np.require(spins, np.int8, ["C", "W"]),
            self.rows,
            self.forest,
            self.candidates,
            self._odds,
            self._stakes,
            self.readers,
            goal,
            self._asked,
            self._answers,
        )
        self.rows += count
        return count, met

    def suspects(self, count: int) -> list[Suspect]:
        """The likeliest changes, best first."""
        pairs = self.candidates.pairs
        masses = np.concatenate(
            [
                self._odds.pairs.mean(axis=1) * self.candidates.pair_prior,
                self._odds.edges * self.candidates.edge_priors,
            ]
        )
        found = []
        for index in np.argsort(-masses, kind="stable")[: min(count, self.candidates.size)]:
            child = index - len(pairs)
            first, second = pairs[index] if child < 0 else (child, self.forest.parents[child])
            found.append(
                Suspect((int(first), int(second)), bool(child < 0), float(masses[index] / self.total))
            )
        return found

    def end_products(self, suspect: Suspect, start: int) -> Floats:
        """For the rows held from `start` on, the expected product of the suspect's ends, were they apart."""
        slots = self._slots(start, self.rows)
        return end_products(self.forest, self._asked[slots], self._answers[slots], *suspect.ends)

    def readings(self, start: int, stop: int) -> tuple[Integers, Spins]:
        """The nodes asked for in the rows held of `start:stop`, and their answers."""
        slots = self._slots(start, stop)
        return self._asked[slots], self._answers[slots]

    def state(self) -> SearchState:
        asked, answers = self.readings(0, self.rows)
        return {
            "rows": self.rows,
            "first_row": self.first_row,
            "total": self.total,
            "pair_odds": self._odds.pairs.copy(),
            "edge_odds": self._odds.edges.copy(),
            "readers": self.readers.nodes.copy(),
            "answering": self.readers.answering.copy(),
            "asked": asked,
            "answers": answers,
        }

    def restore(self, state: SearchState, model: Ising) -> None:
        self.rows = state["rows"]
        self.restart(model)
        self.first_row, self.total = state["first_row"], state["total"]
        self._odds.pairs[:], self._odds.edges[:] = state["pair_odds"], state["edge_odds"]
        self.readers.nodes[:], self.readers.answering[:] = state["readers"], state["answering"]
        slots = self._slots(0, self.rows)
        self._asked[slots], self._answers[slots] = state["asked"], state["answers"]

    def _slots(self, start: int, stop: int) -> Integers:
        return np.arange(max(start, self.rows - ROWS_HELD, 0), min(stop, self.rows)) % ROWS_HELD


def _walkers(tracks: Forest, look_for: str, budget: int) -> Integers:
    """Where walking readers start. Each tree gets those it needs, and the rest go by size."""
    sizes = np.bincount(tracks.trees)
    for_added = np.full(len(sizes), int(look_for != "removed" and len(sizes) > 1))
    counts = np.maximum(for_added, 2 * ((sizes > 1) & (look_for != "added")))
    if counts.sum() > budget:
        hint = ", or look for added edges only" if 0 < for_added.sum() <= budget else ""
        raise InputError(
            "a reader that walks stays in its tree, and it takes one in each tree to see a new edge and two "
            f"to see one vanish: give a budget of at least {counts.sum()}{hint}"
        )
    crowding = [
        ((count + 1) / size, tree) for tree, (count, size) in enumerate(zip(counts, sizes, strict=True))
    ]
    heapq.heapify(crowding)
    for _ in range(budget - counts.sum()):
        tree = crowding[0][1]
        counts[tree] += 1
        heapq.heapreplace(crowding, ((counts[tree] + 1) / sizes[tree], tree))
    members = np.split(tracks.order, np.cumsum(sizes)[:-1])
    return np.concatenate(
        [
            nodes[(2 * np.arange(count) + 1) * len(nodes) // max(2 * count, 1)]
            for nodes, count in zip(members, counts, strict=True)
        ]
    )
