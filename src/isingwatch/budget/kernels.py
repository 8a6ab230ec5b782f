"""The statistic of a search in a forest: a Shiryaev-Roberts sum over candidate changes.

With an edge of correlation t, the values that were read are `1 + t m n` times as likely as without it,
where m and n are the means of its two ends, each given only what was read on its own side.
"""

from typing import NamedTuple

import numpy as np

from isingwatch.budget.candidates import NEW_CORRELATIONS, Candidates, Forest
from isingwatch.budget.readers import Readers, Stakes, place_readers
from isingwatch.core.arrays import Floats, Integers, Spins
from isingwatch.core.compiling import kernel

OWN, BELOW, BEYOND = 0, 1, 2
"""Rows of `means`: a node's given all readings; given its subtree's; and its parent's given the rest."""

_RETRY = 2 ** (1 / 64)
"""Each unanswered request halves a node's chance of answering. This undoes that in 64 rows."""
_LEAST_ANSWERING = 1e-30
_PAIR_FAVOUR = 1.25
"""Leans the readers towards new edges, which take several times longer to find than vanished ones."""


class Odds(NamedTuple):
    """For each candidate, the sum over starting rows of the likelihood ratio since then."""

    pairs: Floats
    """Pairs x sizes."""
    edges: Floats


class Goal(NamedTuple):
    """When to stop, by the prior-weighted sum of the odds."""

    cap: float
    """Odds grow up to this by the mere passing of rows, and beyond it only by evidence."""
    floor: float
    """Give up once even the leading candidate's term is below this."""
    level: float
    share: float
    """At `level`, the leading candidate must also hold this share of the sum."""
    ceiling: float


@kernel
def search(
    spins: Spins,
    first_row: int,
    forest: Forest,
    candidates: Candidates,
    odds: Odds,
    stakes: Stakes,
    readers: Readers,
    goal: Goal,
    asked: Integers,
    answers: Spins,
) -> tuple[int, float, bool]:
    """Read rows until the goal is met. Return their number, the sum, and whether it was met.

    `asked` and `answers` are rings that record what was read.
    """
    means = np.zeros((4, len(forest.order)))
    total = 0.0
    for row in range(len(spins)):
        slot = (first_row + row) % len(asked)
        take_readings(spins[row], readers, asked[slot], answers[slot])
        infer_means(forest, asked[slot], answers[slot], means)
        total, most, first, second = weigh(forest, candidates, means, goal.cap, odds, stakes)
        clear = most >= goal.share * total
        if not clear and (first_row + row) % 2:
            # Only reading a rival's ends can tell it from the leader.
            if forest.parents[first] == second:
                stakes.edges[first] = 0.0
            else:
                stakes.pairs[first, second] = stakes.pairs[second, first] = 0.0
        place_readers(forest, stakes, readers)
        if most < goal.floor or total >= (goal.level if clear else goal.ceiling):
            return row + 1, total, True
    return len(spins), total, False


@kernel
def take_readings(row: Spins, readers: Readers, asked: Integers, answers: Spins) -> None:
    for node in range(len(row)):
        readers.answering[node] = min(1.0, max(_LEAST_ANSWERING, readers.answering[node] * _RETRY))
    for reader, node in enumerate(readers.nodes):
        asked[reader], answers[reader] = node, row[node]
        readers.answering[node] = (readers.answering[node] + abs(row[node])) / 2


@kernel
def weigh(
    forest: Forest, candidates: Candidates, means: Floats, cap: float, odds: Odds, stakes: Stakes
) -> tuple[float, float, int, int]:
    """Take one row into the odds. Return their weighted sum, its largest term, and that term's nodes."""
    total, most, leader = 0.0, 0.0, (0, 0)
    prior = candidates.pair_prior / len(NEW_CORRELATIONS)
    for pair in range(len(candidates.pairs)):
        first, second = candidates.pairs[pair, 0], candidates.pairs[pair, 1]
        product = means[OWN, first] * means[OWN, second]
        mass = stake = 0.0
        for size in range(len(NEW_CORRELATIONS)):
            correlation = NEW_CORRELATIONS[size]
            value = aged(odds.pairs[pair, size], 1.0, cap) * (1 + correlation * product)
            odds.pairs[pair, size] = value
            mass += value
            stake += value * correlation**2
        stakes.pairs[first, second] = stakes.pairs[second, first] = _PAIR_FAVOUR * prior * stake
        total += prior * mass
        if prior * mass > most:
            most, leader = prior * mass, (first, second)
    for node in range(len(forest.order)):
        if candidates.edge_priors[node] > 0:
            correlation = forest.assured[node]
            product = means[BELOW, node] * means[BEYOND, node]
            odds.edges[node] = aged(odds.edges[node], 1.0, cap) / (1 + correlation * product)
            mass = candidates.edge_priors[node] * odds.edges[node]
            stakes.edges[node] = mass * correlation**2
            total += mass
            if mass > most:
                most, leader = mass, (node, forest.parents[node])
    return total, most, leader[0], leader[1]


@kernel
def infer_means(forest: Forest, asked: Integers, answers: Spins, means: Floats) -> None:
    """Belief propagation. The last row of `means` is scratch."""
    own, below, beyond, earlier = means[OWN], means[BELOW], means[BEYOND], means[3]
    for node in forest.order:
        below[node] = beyond[node] = 0.0
    for reader, node in enumerate(asked):
        below[node] = answers[reader]
    for node in forest.order[::-1]:
        parent = forest.parents[node]
        if parent >= 0:
            # So far, the parent has heard only its own reading and this node's later siblings.
            beyond[node] = below[parent]
            below[parent] = _pooled(below[parent], forest.passes[node] * below[node])
    for node in forest.order:
        parent = forest.parents[node]
        if parent >= 0:
            beyond[node] = _pooled(beyond[node], earlier[parent])
            earlier[parent] = _pooled(earlier[parent], forest.passes[node] * below[node])
        earlier[node] = forest.passes[node] * beyond[node]
        own[node] = _pooled(below[node], earlier[node])


@kernel
def end_products(forest: Forest, asked: Integers, answers: Spins, first: int, second: int) -> Floats:
    """For each recorded row, the `m n` of one candidate: a child and its parent, or two nodes apart."""
    means = np.zeros((4, len(forest.order)))
    products = np.zeros(len(asked))
    for row in range(len(asked)):
        infer_means(forest, asked[row], answers[row], means)
        if forest.parents[first] == second:
            products[row] = means[BELOW, first] * means[BEYOND, first]
        else:
            products[row] = means[OWN, first] * means[OWN, second]
    return products


@kernel
def aged(odds: float, step: float, cap: float) -> float:
    return max(odds, min(odds + step, cap))


@kernel
def _pooled(mean: float, other: float) -> float:
    """The mean of a fair spin given two independent views of it. A certain first view stands."""
    return mean if other == 0 or abs(mean) >= 1 else (mean + other) / (1 + mean * other)
