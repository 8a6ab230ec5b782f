"""The coins watched against a learned baseline, and the signals that they are made of.

The signals are: the nodes, one that is always up, the common-factor coins, and, where some nodes fire
rarely, the nodes again with the rare ones first and their rare state as up.
"""

from dataclasses import dataclass

import numpy as np

from isingwatch.arrays import Flags, Floats, Integers, Spins
from isingwatch.coins.factors import fit_factors
from isingwatch.coins.learned_runs import CoinRuns, Family
from isingwatch.coins.memory import Memory
from isingwatch.encoding.bits import tally

EITHER_WAY, UPWARD, DOWNWARD = 3, 1, 2

_RARE = 0.15
_ROWS_FOR_MEANS = 8192


@dataclass(frozen=True)
class Question:
    look_for: str
    shifts: bool
    pairs: Integers | None
    """Only these pairs of nodes; a second node of -1 stands for the first one's own rate."""


def moves(spins: Spins, first_row: int, previous: Spins | None = None) -> Spins:
    """On each odd row, the way in which a node moved since the row before, if it did.

    Where two nodes both move, the odds that they move the same way are exactly the odds ratio of their
    2 x 2 table, whatever its margins. So these coins see links and are blind to the nodes' own rates.
    """
    before = np.vstack([np.zeros_like(spins[:1]) if previous is None else previous, spins[:-1]])
    odd = (first_row + np.arange(len(spins))) % 2 == 1
    return np.asarray(spins * ((spins * before < 0) & odd[:, None]), np.int8)


class LearnedCoins:
    """Chosen from the baseline's rows. `spins` here are `moves` where shifts are not wanted."""

    def __init__(self, spins: Spins, first_row: int, question: Question, memory: Memory, usable: Flags):
        nodes = self.node_count = spins.shape[1]
        self.question = question
        self.memory = memory
        recent = spins[-_ROWS_FOR_MEANS:]
        totals, counts = tally(recent)
        self.means = totals / np.maximum(counts, 1)
        self.typical_ratio = float(np.median(memory.squared_ratios))

        everything = question.pairs is None and question.shifts
        self._factors = None
        if everything and question.look_for == "any":
            self._factors = fit_factors(spins, first_row, usable, self.typical_ratio)
        predicted = np.empty(0, np.int64) if self._factors is None else self._factors.predicted
        sizes = 0 if self._factors is None else self._factors.size_count
        self._first_copy = nodes + 1 + len(predicted) + sizes

        rare = everything & (np.abs(self.means) > 1 - 2 * _RARE) & (np.abs(self.means) < 1)
        rare_count = int(rare.sum())
        self._copied = np.argsort(~rare, kind="stable")[: nodes if rare_count else 0]
        self._copy_signs = np.where(self.means[self._copied] > 0, -1, 1).astype(np.int8)
        self.rare_share = 1 - (1 - rare_count / nodes) ** 2
        self.signal_count = self._first_copy + len(self._copied)
        self.node_of_signal = np.concatenate([np.arange(nodes), [-1], predicted, [-1] * sizes, self._copied])
        self.node_of_signal = self.node_of_signal.astype(np.int64)

        if question.pairs is None:
            each, copies = np.arange(nodes), self._first_copy + np.arange(rare_count)
            first_common = self._first_copy + rare_count
            self.runs = CoinRuns.of(
                (each, each + 1, nodes - 1 - each, Family.PAIR),
                (nodes, 0, nodes * (everything and question.look_for == "any"), Family.RATE),
                (nodes, nodes + 1, len(predicted), Family.PREDICTION),
                (nodes, nodes + 1 + len(predicted), sizes, Family.SIZE),
                (copies, copies + 1, first_common - 1 - copies, Family.BOTH_RARE),
                (copies, first_common, nodes - rare_count, Family.ONE_RARE),
            )
        else:
            first, second = np.asarray(question.pairs, np.int64).reshape(-1, 2).T
            alone = second < 0
            families = np.where(alone, Family.RATE, Family.PAIR)
            self.runs = CoinRuns.of(
                (np.where(alone, nodes, first), np.where(alone, first, second), 1, families)
            )

        self._pooled_ratios = np.empty(0)
        if self._factors is not None:
            pooled = self._factors.signals(recent, first_row + len(spins) - len(recent))
            own = Memory.estimate(pooled, pooled != 0).single_ratios(np.arange(pooled.shape[1]))
            # A faint memory can hide in the noise of their own estimate, so that of their nodes is a floor.
            alike = memory.pair_ratios(np.arange(nodes), np.arange(nodes), self.means)
            pooled_alike = float(np.average(alike, weights=self._factors.leverages.sum(axis=0)))
            floors = np.concatenate([np.minimum(alike[predicted], pooled_alike), [pooled_alike] * sizes])
            self._pooled_ratios = np.maximum(own, floors)

    def signals(self, spins: Spins, first_row: int) -> list[Spins]:
        """Groups of columns that, side by side, are the signals on these rows."""
        groups = [spins, np.ones((len(spins), 1), np.int8)]
        if self._factors is not None:
            groups.append(self._factors.signals(spins, first_row))
        if len(self._copied):
            groups.append(np.take(spins, self._copied, axis=1) * self._copy_signs)
        return groups

    def expected_ratios(self, left: Integers, right: Integers, family: Integers) -> Floats:
        """The variance ratios that the nodes' memories imply."""
        ratios = np.ones(len(left))
        if self.memory.profiles.any():
            first, second = self.node_of_signal[left], self.node_of_signal[right]
            for which, means in (family == Family.PAIR, self.means), (family >= Family.BOTH_RARE, None):
                ratios[which] = self.memory.pair_ratios(first[which], second[which], means)
            ratios[family == Family.RATE] = self.memory.single_ratios(second[family == Family.RATE])
        pooled = (family == Family.PREDICTION) | (family == Family.SIZE)
        ratios[pooled] = self._pooled_ratios[right[pooled] - self.node_count - 1]
        return ratios

    def sides(
        self, left: Integers, right: Integers, family: Integers, rates: Floats, weight: Floats
    ) -> Spins:
        """The ways in which each coin may move. `weight` is the independent rows behind its rate."""
        if self.question.look_for == "any":
            return np.full(len(left), EITHER_WAY, np.int8)
        first, second = self.means[self.node_of_signal[left]], self.means[self.node_of_signal[right]]
        fires, follows = (1 - np.abs(first)) / 2, (1 - np.abs(second)) / 2
        unlinked = np.select(
            [family == Family.BOTH_RARE, family == Family.ONE_RARE],
            [fires * follows / np.maximum(fires + follows - fires * follows, 1e-12), follows],
            (1 + first * second) / 2,
        )
        strength = (rates - unlinked) * np.sqrt(weight / np.maximum(unlinked * (1 - unlinked), 1e-12))
        if self.question.look_for == "added":
            sides = np.select([strength > 3.5, strength < -3.5], [UPWARD, DOWNWARD], EITHER_WAY)
        else:
            # An edge that the user named is known to be there, however weak it looks.
            doubt = 2.5 if self.question.pairs is None else 0
            sides = np.select([strength > doubt, strength < -doubt], [DOWNWARD, UPWARD], 0)
        return np.where(family == Family.RATE, EITHER_WAY, sides).astype(np.int8)
