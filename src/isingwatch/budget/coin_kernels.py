"""The statistic of a search by coins: the wealth of bets that are at best fair, and where to read next.

Each row of the table adds at most 1 to the wealth. A bet on a coin is settled when both its ends are read.
"""

import numpy as np

from isingwatch.budget.bets import Bets
from isingwatch.budget.kernels import Goal, aged, take_readings
from isingwatch.budget.readers import Readers, room_in_trees, step_towards
from isingwatch.core.arrays import Flags, Floats, Integers, Spins
from isingwatch.core.compiling import kernel

COUNTED, GUIDING = 0, 1
"""Two copies of the wealth. The one that counts has a cap on what it gains by waiting. The readers follow one
that has none, or coins that tell little in a toss would never get their turn."""

_HANDED_ON = 0.1
"""A changed edge moves the coins near it too, and one of those is often found first. So a bet hands this
share of what it expects to win to its heirs, which leads the readers up to the edge. No wealth is made."""


@kernel
def search_coins(
    spins: Spins,
    first_row: int,
    stride: int,
    bets: Bets,
    wealth: Floats,
    readers: Readers,
    goal: Goal,
    total: float,
    asked: Integers,
    answers: Spins,
) -> tuple[int, float, bool]:
    """Read rows until the goal is met. Return their number, the wealth, and whether it was met."""
    stakes, values = np.zeros(len(bets.pairs)), np.zeros(spins.shape[1] + 1, np.int8)
    sizes = wealth.shape[2]
    for row in range(len(spins)):
        slot = (first_row + row) % len(asked)
        if (first_row + row + 1) % stride:
            asked[slot], answers[slot] = readers.nodes, 0
            continue
        take_readings(spins[row], readers, asked[slot], answers[slot])
        for coin in range(len(stakes) if goal.cap else 0):
            prior = bets.priors[coin] / sizes
            for bet in range(sizes):
                wealth[COUNTED, coin, bet] = aged(
                    wealth[COUNTED, coin, bet], stride * prior, goal.cap * prior
                )
                wealth[GUIDING, coin, bet] += stride * prior
        for copy in wealth:
            _settle(bets, copy, asked[slot], answers[slot], values)
        total, most, leader = 0.0, 0.0, 0
        for coin in range(len(stakes)):
            mass = stake = 0.0
            for bet in range(sizes):
                mass += wealth[COUNTED, coin, bet]
                stake += wealth[GUIDING, coin, bet] * bets.gains[coin, bet]
            total, stakes[coin] = total + mass, stake
            if mass > most:
                most, leader = mass, coin
        is_crowded = len(readers.nodes) == 2 and bets.pairs[leader, 1] >= 0
        if goal.share > 0 and is_crowded and (first_row + row) // stride % 2:
            # After an alarm, the leader must leave its rivals a turn if it would take every reader.
            stakes[leader] = 0.0
        place_on_coins(bets, stakes, readers)
        if most < goal.floor or total >= goal.level:
            return row + 1, total, True
    return len(spins), total, False


@kernel
def _settle(bets: Bets, wealth: Floats, asked: Integers, answers: Spins, values: Spins) -> None:
    """`values` is scratch, and its last entry the partner of a node alone."""
    values[-1] = 1
    for reader, node in enumerate(asked):
        values[node] = answers[reader]
    # All bets are paid before any is handed on, or an heir would be given a stake that knows its toss.
    for is_paid in (False, True):
        for node in asked:
            for coin in bets.coins.items[bets.coins.starts[node] : bets.coins.starts[node + 1]]:
                toss = values[node] * values[bets.pairs[coin, 1]] if bets.pairs[coin, 0] == node else 0
                if toss and is_paid:
                    _hand_on(bets, wealth, coin)
                elif toss:
                    for bet in range(wealth.shape[1]):
                        wealth[coin, bet] *= bets.payoffs[coin, bet, int(toss < 0)]
    for node in asked:
        values[node] = 0


@kernel
def _hand_on(bets: Bets, wealth: Floats, coin: int) -> None:
    sizes, heirs = wealth.shape[1], bets.heirs
    first, last = heirs.starts[coin], heirs.starts[coin + 1]
    for bet in range(sizes if last > first else 0):
        gift = wealth[coin, bet] * _HANDED_ON * min(bets.gains[coin, bet], 1.0)
        wealth[coin, bet] -= gift
        for place in range(first, last):
            wealth[heirs.items[place], sizes - 1 - bet if bets.mirrored[place] else bet] += gift / (
                last - first
            )


@kernel
def place_on_coins(bets: Bets, stakes: Floats, readers: Readers) -> None:
    """Take the node, or the two ends of a coin, that adds most stake for each reader. Alters `stakes`."""
    nodes, left = len(readers.answering), len(readers.nodes)
    if left == nodes:
        return
    trees, room = readers.tracks.trees, room_in_trees(readers)
    chosen, gains = np.zeros(nodes, np.int64), np.zeros(nodes)
    for coin in range(len(stakes)):
        first, second = bets.pairs[coin, 0], bets.pairs[coin, 1]
        stakes[coin] *= readers.answering[first] * readers.tastes[first]
        if second < 0:
            gains[first], stakes[coin] = stakes[coin], 0.0
        else:
            stakes[coin] *= readers.answering[second] * readers.tastes[second]
    free, richest = np.ones(nodes, np.bool_), np.inf
    while left:
        best = -1
        for node in range(nodes):
            free[node] = not chosen[node] and room[trees[node]] > 0
            if free[node] and (best < 0 or gains[node] > gains[best]):
                best = node
        first, second = best, -1
        # No coin is worth a look once the richest that is left falls short of one node's gain.
        if left > 1 and richest > gains[best]:
            coin, worth, richest = _best_coin(bets, stakes, gains, free, trees, room)
            if worth > 2 * gains[best]:
                first, second = bets.pairs[coin, 0], bets.pairs[coin, 1]
        for node in (first, second):
            if node >= 0:
                left -= 1
                chosen[node] = 1
                room[trees[node]] -= 1
                for coin in bets.coins.items[bets.coins.starts[node] : bets.coins.starts[node + 1]]:
                    if bets.pairs[coin, 1] >= 0:
                        gains[bets.pairs[coin, 0] + bets.pairs[coin, 1] - node] += stakes[coin]
    if readers.walk:
        step_towards(readers.tracks, chosen, readers.nodes)
    else:
        readers.nodes[:] = np.flatnonzero(chosen)


@kernel
def _best_coin(
    bets: Bets, stakes: Floats, gains: Floats, free: Flags, trees: Integers, room: Integers
) -> tuple[int, float, float]:
    """The coin whose two free ends add most, what they add, and the largest stake of any such coin."""
    best, worth, richest = -1, -1.0, 0.0
    for coin in range(len(stakes)):
        first, second = bets.pairs[coin, 0], bets.pairs[coin, 1]
        if (
            second >= 0
            and free[first]
            and free[second]
            and room[trees[first]] > (trees[first] == trees[second])
        ):
            richest = max(richest, stakes[coin])
            both = stakes[coin] + gains[first] + gains[second]
            if both > worth:
                best, worth = coin, both
    return best, worth, richest
