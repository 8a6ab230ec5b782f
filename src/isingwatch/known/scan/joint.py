"""The CuSum on the joint likelihood ratio of two models that are both known in full."""

from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import TypedDict

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Spins
from isingwatch.core.workers import Workers
from isingwatch.known.features.coins import Coins
from isingwatch.known.features.knowledge import Knowledge, restricted
from isingwatch.known.scan.history import History
from isingwatch.known.scan.kernels.recursions import cusum_increments
from isingwatch.known.scan.rule import Evidence
from isingwatch.model.coins import ALONE, tosses
from isingwatch.model.inference import log_partition
from isingwatch.model.ising import Ising


class JointRule:
    """`coins` are the parameters that differ, and `changes` says by how much each."""

    def __init__(self, before: Ising, after: Ising, coins: Coins, changes: Floats, resets: bool) -> None:
        self.coins, self.changes, self.resets = coins, changes, resets
        self.before, self.after = before, after
        self._neighbours = [
            {*old, *new} for old, new in zip(before.neighbours, after.neighbours, strict=True)
        ]
        self._involved = np.setdiff1d(coins.pairs, ALONE)
        touched = sorted(self._reach(self._involved.tolist(), np.ones(coins.columns, bool)))
        self._offset = log_partition(restricted(after, touched)) - log_partition(restricted(before, touched))

    def start(self, history: History, threshold: float, workers: Workers) -> "JointDetector":
        return JointDetector(self, history, float(threshold))

    @cached_property
    def drift(self) -> float:
        """KL(after, before)."""
        return float(self.changes @ (2 * Knowledge(self.after).biases(self.coins.pairs) - 1) - self._offset)

    def log_ratios(self, spins: Spins) -> Floats:
        """ln f1/f0 of what is observed in each row: missing nodes are summed out of both laws."""
        ratios = np.full(len(spins), -self._offset)
        # One parameter at a time, so that rounding does not depend on how the rows are cut into calls.
        for column, change in zip(tosses(spins, self.coins.pairs).T, self.changes, strict=True):
            ratios += change * column
        for row in np.flatnonzero((spins[:, self._involved] == 0).any(axis=1)):
            missing = spins[row] == 0
            hidden = sorted(self._reach(self._involved[missing[self._involved]].tolist(), missing))
            border = sorted(set().union(*(self._neighbours[node] for node in hidden)) - set(hidden))
            given = tuple(hidden), tuple(border), tuple(spins[row, border].tolist())
            ratios[row] += _log_sum_over(self.after, *given) - _log_sum_over(self.before, *given)
        return ratios

    def _reach(self, sources: Iterable[int], allowed: Flags) -> set[int]:
        found, frontier = set(sources), list(sources)
        while frontier:
            fresh = [node for node in self._neighbours[frontier.pop()] if allowed[node] and node not in found]
            found.update(fresh)
            frontier += fresh
        return found


@lru_cache(maxsize=4096)
def _log_sum_over(
    model: Ising, hidden: tuple[int, ...], border: tuple[int, ...], spins: tuple[int, ...]
) -> float:
    """The log of the total weight of all values of `hidden`, whose observed neighbours act as fields."""
    inner = restricted(model, hidden)
    values = dict(zip(border, spins, strict=True))
    fields = []
    for node in hidden:
        field = model.fields.get(model.nodes[node], 0.0)
        for other in model.neighbours[node]:
            if isinstance(coupling := model.edges[min(node, other), max(node, other)], float):
                field += coupling * values.get(other, 0)
        fields.append(field)
    return log_partition(Ising(inner.nodes, inner.couplings, fields))


class JointState(TypedDict):
    sum: float
    start: int


class JointDetector:
    def __init__(self, rule: JointRule, history: History, threshold: float) -> None:
        self._rule, self._history, self._threshold = rule, history, threshold
        self._sum, self._start = 0.0, history.rows
        self._sums = np.empty(0)
        """After each row of the last scan."""

    def scan(self, spins: Spins) -> int | None:
        first_row, rule = self._history.rows - len(spins), self._rule
        self._sums = rule.log_ratios(spins)
        row, self._sum, self._start = cusum_increments(
            self._sums, first_row, rule.resets, self._threshold, self._sum, self._start
        )
        return None if row < 0 else row

    def evidence(self) -> Evidence:
        return Evidence(self._sum, self._start, tuple(map(tuple, self._rule.coins.pairs.tolist())))

    def statistics(self, start: int, stop: int) -> Floats:
        return self._sums[start - self._history.rows :][: stop - start]

    def state(self) -> JointState:
        return {"sum": self._sum, "start": self._start}

    def restore(self, state: JointState) -> None:
        self._sum, self._start = float(state["sum"]), state["start"]
