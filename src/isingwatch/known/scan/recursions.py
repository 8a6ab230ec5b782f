"""CuSum, the open-ended SPRT and Mei's procedure, each on a bank of coins."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TypedDict

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Spins
from isingwatch.core.workers import Workers
from isingwatch.known.features.coins import Coins
from isingwatch.known.scan.history import History
from isingwatch.known.scan.kernels.packed import LONGEST_WINDOW, SHORT_WORD
from isingwatch.known.scan.kernels.recursions import cusum_rows, mei_best, mei_rows
from isingwatch.known.scan.rule import Evidence

_STEEP = 20.0


@dataclass(frozen=True)
class CusumRule:
    """One CuSum for each listed coin, from its bias to its target. Without resets it is the SPRT."""

    coins: Coins
    targets: Floats
    resets: bool = True

    @cached_property
    def steps(self) -> Floats:
        biases = self.coins.biases
        return np.log(np.column_stack([self.targets / biases, (1 - self.targets) / (1 - biases)]))

    def start(self, history: History, threshold: float, workers: Workers) -> "CusumDetector":
        return CusumDetector(self, history, float(threshold))


class CusumState(TypedDict):
    sums: Floats
    starts: Integers


class CusumDetector:
    def __init__(self, rule: CusumRule, history: History, threshold: float) -> None:
        self._rule, self._history, self._threshold = rule, history, threshold
        self._sums = np.zeros(len(rule.targets))
        self._starts = np.full(len(rule.targets), history.rows)
        self._highest = np.empty(0)
        """After each row of the last scan."""

    def scan(self, spins: Spins) -> int | None:
        rule, first_row = self._rule, self._history.rows - len(spins)
        self._highest = np.empty(len(spins))
        row = cusum_rows(
            spins,
            first_row,
            rule.coins.pairs,
            rule.steps,
            rule.resets,
            self._threshold,
            self._sums,
            self._starts,
            self._highest,
        )
        return None if row < 0 else row

    def evidence(self) -> Evidence:
        coin = int(np.where(self._sums == self._sums.max(), self._starts, -1).argmax())
        first, second = self._rule.coins.pairs[coin].tolist()
        return Evidence(float(self._sums[coin]), int(self._starts[coin]), ((first, second),))

    def statistics(self, start: int, stop: int) -> Floats:
        return self._highest[start - self._history.rows :][: stop - start]

    def state(self) -> CusumState:
        return {"sums": self._sums.copy(), "starts": self._starts.copy()}

    def restore(self, state: CusumState) -> None:
        self._sums, self._starts = np.array(state["sums"], float), np.array(state["starts"], np.int64)


@dataclass(frozen=True)
class MeiRule:
    """Each coin's bias is the one at its `weakest` coupling, which is the worst case for false alarms."""

    coins: Coins
    strongest: Floats
    """Infinite where a coupling has no upper bound."""

    @cached_property
    def weakest(self) -> Floats:
        return np.arctanh(np.abs(2 * self.coins.biases - 1))

    @cached_property
    def signs(self) -> Integers:
        return np.where(self.coins.biases > 0.5, 1, -1)

    @cached_property
    def gains(self) -> Floats:
        couplings = np.column_stack([self.weakest, np.maximum(self.strongest, self.weakest)])
        # A gain falls towards 1. Past this, ln cosh is the coupling less ln 2, and would overflow.
        plain, steep = np.minimum(couplings, _STEEP), np.maximum(couplings, _STEEP)
        gains: Floats = np.where(couplings < _STEEP, plain / log_cosh(plain), 1 / (1 - math.log(2) / steep))
        return gains

    @property
    def targets(self) -> Floats:
        return np.full(len(self.strongest), 0.5)

    def start(self, history: History, threshold: float, workers: Workers) -> "MeiDetector":
        return MeiDetector(self, history, float(threshold))


class MeiState(TypedDict):
    origin: int
    counters: Integers
    totals: Integers
    queues: Integers


class MeiDetector:
    def __init__(self, rule: MeiRule, history: History, budget: float) -> None:
        self._rule, self._history, self._budget = rule, history, budget
        self._origin = self._end = history.rows
        self._counters = np.zeros((len(rule.signs), 6), np.int64)
        self._totals = np.zeros((len(rule.signs), min(math.ceil(budget), LONGEST_WINDOW + 1)), np.int64)
        self._queues = np.zeros_like(self._totals)
        self.recursion_value = -math.inf
        """Reaches the budget exactly when the statistic does, though the two can differ."""

    def scan(self, spins: Spins) -> int | None:
        rule = self._rule
        offset, self.recursion_value = mei_rows(
            spins,
            rule.coins.pairs,
            rule.signs,
            rule.gains,
            self._budget,
            self._counters,
            self._totals,
            self._queues,
        )
        self._end += len(spins) if offset < 0 else offset + 1
        return None if offset < 0 else self._end - 1

    def evidence(self) -> Evidence | None:
        [value], start, coin = self._best(self._end - 1, self._end)
        if coin < 0:
            return None
        if value < self._budget <= self.recursion_value:
            # The recursion remembers a segment that began before the oldest row held.
            value = self.recursion_value
        first, second = self._rule.coins.pairs[coin].tolist()
        return Evidence(float(value), start, ((first, second),))

    def statistics(self, start: int, stop: int) -> Floats:
        return self._best(start, stop)[0]

    def _best(self, start: int, stop: int) -> tuple[Floats, int, int]:
        """After each of these rows, with the start and the coin of the last."""
        rule, history, found = self._rule, self._history, np.empty(stop - start)
        base = history.first_word * SHORT_WORD
        origin = max(self._origin - base, 0)
        first, coin = mei_best(
            history.ups, history.valid, origin, rule.coins.pairs, rule.signs, rule.gains, stop - base, found
        )
        return found, base + first, coin

    def state(self) -> MeiState:
        return {
            "origin": self._origin,
            "counters": self._counters.copy(),
            "totals": self._totals.copy(),
            "queues": self._queues.copy(),
        }

    def restore(self, state: MeiState) -> None:
        self._origin = state["origin"]
        self._counters, self._totals, self._queues = (
            np.array(array, np.int64) for array in (state["counters"], state["totals"], state["queues"])
        )


def log_cosh(couplings: Floats) -> Floats:
    """In a form that keeps its digits for the weak couplings of long paths."""
    return np.asarray(np.log1p(2 * np.sinh(couplings / 2) ** 2))
