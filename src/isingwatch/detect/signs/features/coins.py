"""Which coins are watched against a learned baseline."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers, Spins
from isingwatch.core.workers import HERE, Workers
from isingwatch.detect.signs.features.families import (
    Coincidences,
    FactorSizes,
    Family,
    Pairs,
    Predictions,
    Rates,
)
from isingwatch.detect.signs.features.memory import Memory
from isingwatch.detect.signs.features.runs import CoinList, CoinRuns, Runs, Toss
from isingwatch.detect.signs.features.signals import Signals

EITHER_WAY, UPWARD, DOWNWARD = 3, 1, 2

# Shares of the false alarms. A family with few coins needs little of them for a low threshold.
_SHARE_OF_PAIRS, _SMALL_SHARE = 0.85, 0.05
_SHARE_FOR_RARE = 0.85
"""How much of its share a pair with a rare node hands to the coin of their coincidences."""
# Standard errors by which a pair must be linked for only one direction to count as added, or as removed.
_SURELY_LINKED, _PROBABLY_LINKED = 3.5, 2.5


@dataclass(frozen=True)
class Sought:
    look_for: str
    shifts: bool
    pairs: Integers | None
    """Only these pairs of nodes; a second node of -1 stands for the first one's own rate."""
    groups: Integers
    """The categories of one column are one group."""
    slow: Flags
    """These nodes' own rates are not watched."""

    def apart(self, lefts: Integers, rights: Integers) -> Flags:
        """Whether these nodes make a coin: not if they are of one group, or are both too slow as yet."""
        return np.asarray(
            (self.groups[lefts] != self.groups[rights]) & ~(self.slow[lefts] & self.slow[rights])
        )


class LearnedCoins:
    """Chosen from the baseline's rows. `spins` here are `moves` where shifts are not wanted."""

    def __init__(
        self,
        spins: Spins,
        first_row: int,
        sought: Sought,
        memory: Memory,
        usable: Flags,
        workers: Workers = HERE,
    ) -> None:
        self.sought = sought
        every_pair = sought.pairs is None and sought.shifts
        anything = every_pair and sought.look_for == "any"
        signals = self.signals = Signals(
            spins, first_row, memory, usable & anything, workers.local, with_rare=every_pair
        )
        self.families = (
            _all_families(signals, anything) if sought.pairs is None else _listed(signals, sought.pairs)
        )
        """In the order of the coins. Each passes what it leaves of its share to those before it."""
        self.runs = CoinRuns.of(family.runs for family in self.families)

    def by_family(self, coins: CoinList) -> Iterator[tuple[Family, slice]]:
        """Each family that has some of these coins, and which."""
        edges = coins.family.searchsorted(np.arange(len(self.families) + 1)).tolist()
        for family, (first, stop) in zip(self.families, pairwise(edges), strict=True):
            if first < stop:
                yield family, slice(first, stop)

    def expected_ratios(self, coins: CoinList) -> Floats:
        ratios = np.ones(len(coins.left))
        for family, members in self.by_family(coins):
            ratios[members] = family.ratios(coins.left[members], coins.right[members])
        return ratios

    def sides(self, coins: CoinList, rates: Floats, weight: Floats) -> Spins:
        """The ways in which each coin may move. `weight` is the independent rows behind its rate."""
        sides, look_for = np.full(len(rates), EITHER_WAY, np.int8), self.sought.look_for
        for family, members in self.by_family(coins) if look_for != "any" else ():
            unlinked = family.unlinked_rates(coins.left[members], coins.right[members], coins.toss[members])
            if unlinked is None:
                continue
            strength = (rates[members] - unlinked) * np.sqrt(
                weight[members] / np.maximum(unlinked * (1 - unlinked), 1e-12)
            )
            if look_for == "added":
                doubt, ways, otherwise = _SURELY_LINKED, [UPWARD, DOWNWARD], EITHER_WAY
            else:
                # An edge that the user named is known to be there, however weak it looks.
                doubt, ways, otherwise = _PROBABLY_LINKED * (self.sought.pairs is None), [DOWNWARD, UPWARD], 0
            sides[members] = np.select([strength > doubt, strength < -doubt], ways, otherwise)
        lefts, rights = self.signals.nodes[coins.left], self.signals.nodes[coins.right]
        is_barred = np.where(lefts < 0, self.sought.slow[rights], ~self.sought.apart(lefts, rights))
        sides[is_barred & (rights >= 0)] = 0
        return sides


def _all_families(signals: Signals, with_rates: bool) -> list[Family]:
    nodes, always_up, rare = signals.node_count, signals.always_up, signals.rare_copies
    each, copies = np.arange(nodes), np.array(rare, np.int64)
    for_rare = _SHARE_FOR_RARE * (1 - (1 - len(rare) / nodes) ** 2) * _SHARE_OF_PAIRS
    coincidences = [
        Runs(copies, copies + 1, rare.stop - 1 - copies, Toss.IF_EITHER_UP),
        Runs(copies, rare.stop, nodes - len(rare), Toss.IF_LEFT_UP),
    ]
    return [
        Pairs(signals, [Runs(each, each + 1, nodes - 1 - each)], _SHARE_OF_PAIRS - for_rare),
        Rates(signals, [Runs(always_up, 0, nodes * with_rates)], _SMALL_SHARE),
        Predictions(
            signals, [Runs(always_up, signals.predictions.start, len(signals.predictions))], _SMALL_SHARE
        ),
        FactorSizes(signals, [Runs(always_up, signals.sizes.start, len(signals.sizes))], _SMALL_SHARE),
        Coincidences(signals, coincidences, for_rare),
    ]


def _listed(signals: Signals, pairs: Integers) -> list[Family]:
    first, second = np.asarray(pairs, np.int64).reshape(-1, 2).T
    alone = second < 0
    return [
        Pairs(signals, [Runs(first[~alone], second[~alone], 1)], _SHARE_OF_PAIRS),
        Rates(signals, [Runs(signals.always_up, first[alone], 1)], _SMALL_SHARE),
    ]
