"""The rows around a crossing, with the evidence on every pair and node at the crossing's own start."""

import math
from functools import cached_property

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers, Spins
from isingwatch.detect.signs.features.coins import LearnedCoins
from isingwatch.stats.pair_tables import PairTables, is_rare
from isingwatch.stats.two_sample import coin_evidence

_MOST_NODES = 500
_FALSE_TIES = 0.03
_CERTAIN = 1e3
_LIKE_PRESENCE = 0.7


def nodes_of_interest(spins: Spins, start: int, clues: list[int]) -> Integers:
    """All nodes or, where there are too many for all pairs, those most involved with the `clues`."""
    if spins.shape[1] <= _MOST_NODES:
        return np.arange(spins.shape[1])
    before, after = (
        spins[max(0, start - 2048) : start].astype(np.float32),
        spins[start:][-2048:].astype(np.float32),
    )
    interest = np.abs(after.mean(axis=0) - before.mean(axis=0))
    for clue in clues:
        old, new = before[:, clue] @ before / len(before), after[:, clue] @ after / len(after)
        interest = np.maximum(interest, np.maximum(np.abs(old), np.abs(new - old)))
    interest[clues] = np.inf
    return np.sort(np.argsort(-interest, kind="stable")[:_MOST_NODES])


class Scene:
    """Positions count within `nodes`, and evidence is already divided by the variance ratios."""

    def __init__(
        self,
        spins: Spins,
        start: int,
        starts: Integers,
        nodes: Integers,
        coins: LearnedCoins,
        shared_ratio: float,
        clues: list[int],
        *,
        narrow: bool,
    ) -> None:
        """If the whole network is known to have changed, the scene is `narrow`: only the `clues` stand
        out."""
        self.clues, self.narrow = clues, clues * narrow
        self._apart = coins.sought.apart(nodes[:, None], nodes)
        self.spins, self.start, self.starts, self.nodes = spins, start, starts, nodes
        self.sought, self.node_count = coins.sought, coins.signals.node_count
        self.before, self.after = PairTables.of(spins[:start]), PairTables.of(spins[start:])
        self.means = spins.sum(axis=0) / np.maximum(np.count_nonzero(spins, axis=0), 1)
        self.typical_ratio = coins.signals.typical_ratio * shared_ratio
        left, right = np.meshgrid(nodes, nodes, indexing="ij")
        ratios = coins.signals.memory.pair_ratios(left.ravel(), right.ravel(), coins.signals.means)
        self.pair_ratios = shared_ratio * ratios.reshape(left.shape)
        self.node_ratios = coins.signals.memory.single_ratios(nodes)
        self.rare = is_rare(self.means) & self.sought.shifts

    @cached_property
    def watched(self) -> tuple[Flags, Flags]:
        """The pairs, and the nodes' rates, that an alarm may name."""
        size, pairs = len(self.nodes), self.sought.pairs
        # What is missing on either side has not been seen to change.
        seen = np.minimum(self.before.rows, self.after.rows) > 0
        if pairs is None:
            return seen & self._apart, seen.diagonal() & self.sought.shifts
        # The last position collects nodes outside the scene, and the one before it the -1 of a lone node.
        positions = np.full(self.node_count + 1, size + 1)
        positions[self.nodes], positions[-1] = np.arange(size), size
        listed = np.zeros((size + 2, size + 2), np.bool_)
        listed[positions[pairs[:, 0]], positions[pairs[:, 1]]] = True
        return (listed | listed.T)[:size, :size] & seen, listed[:size, size] & seen.diagonal()

    @cached_property
    def steady(self) -> Flags:
        """The nodes with a like share of values on both sides. A sum over others would move by their gaps."""
        shares = np.array(
            [side.rows.diagonal() / max(side.rows.max(), 1) for side in (self.before, self.after)]
        )
        return np.asarray(shares.min(axis=0) >= _LIKE_PRESENCE * shares.max(axis=0))

    @cached_property
    def shift_evidence(self) -> Floats:
        counts = [
            np.diag(part) for tables in (self.before, self.after) for part in (tables.cell(1, 1), tables.rows)
        ]
        return np.asarray(coin_evidence(*counts) / self.node_ratios * self.watched[1])

    @cached_property
    def link_evidence(self) -> Floats:
        before, after = self.before, self.after
        evidence = coin_evidence(before.agreements, before.rows, after.agreements, after.rows)
        if self.rare.any():
            firing = np.where(self.means > 0, -1.0, 1.0)
            left, right = firing[:, None], firing[None, :]
            counts = []
            for tables in before, after:
                both = tables.cell(left, right)
                alone = tables.cell(left, -right) * self.rare[:, None]
                counts += [both, both + alone + alone.T]
            either = self.rare[:, None] | self.rare[None, :]
            evidence = np.maximum(evidence, coin_evidence(*counts) * either)
        return np.asarray(np.maximum(evidence / self.pair_ratios - self.link_doubt, 0) * self.watched[0])

    @cached_property
    def link_doubt(self) -> Floats:
        """Nats held against a change that the nodes' own rates could explain, or of a kind not sought."""
        doubt = np.zeros_like(self.pair_ratios)
        if self.sought.shifts:
            (old, old_variance), (new, new_variance) = (
                self.before.log_odds_ratios(),
                self.after.log_odds_ratios(),
            )
            interaction = (new - old) ** 2 / (2 * (old_variance + new_variance) * self.pair_ratios)
            interaction *= self.before.both_vary & self.after.both_vary
            shifts = np.maximum.outer(self.shift_evidence, self.shift_evidence)
            doubt += 2 * np.maximum(np.clip(1.5 * shifts, 3, np.log(self.node_count) + 5) - interaction, 0)
            # A pair with a node that never moves tells only of the other node's rate.
            still = np.abs(self.means) == 1
            alone = np.outer(still, self.watched[1])
            doubt += _CERTAIN * (alone | alone.T)
        if self.sought.look_for != "any":
            old, new = self.before.correlations(), self.after.correlations()
            doubt += 6 * ((np.abs(new) > np.abs(old)) != (self.sought.look_for == "added"))
        return doubt

    @cached_property
    def ties(self) -> Floats:
        """The old correlations that stand clear of noise."""
        old = self.before.correlations()
        np.fill_diagonal(old, 0)
        scores = np.abs(old) * np.sqrt(self.before.rows / self.pair_ratios)
        # Chance coincidences of rare states have a longer tail than the normal law.
        scores -= np.add.outer(self.rare, self.rare, dtype=float)
        # Ties that are only noise would vanish in the new rows, and look like a change. Keep them few.
        bar = 3.0
        while bar < 6 and scores.size * math.erfc(bar / math.sqrt(2)) > _FALSE_TIES * np.sum(scores > bar):
            bar += 0.25
        return np.asarray(old * (scores > bar) * np.outer(self.steady, self.steady) * self._apart)

    @cached_property
    def centred(self) -> Floats:
        counted = (self.spins != 0) & self.steady
        return np.asarray((self.spins - self.means * self.sought.shifts) * counted)

    @cached_property
    def main_axis(self) -> Floats:
        """The first principal axis of all the rows. Blind to the start, it favours neither side of it."""
        return np.asarray(np.linalg.eigh(self.centred.T @ self.centred)[1][:, -1])
