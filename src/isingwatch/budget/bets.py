"""The bets on each coin of a model: what they pay, and where winnings go."""

import math
from typing import NamedTuple

import numpy as np

from isingwatch.budget.candidates import NEW_CORRELATIONS, check_pair_count
from isingwatch.budget.rates import Rates
from isingwatch.core.arrays import Flags, Floats, Integers
from isingwatch.model.coins import ALONE, divergence, tilted
from isingwatch.model.graph import ordered
from isingwatch.model.ising import Ising

_REMOVAL_SHARES = (1.0, 1.0, 1.0, 1.0, 0.6, 0.3)
"""Of an edge's coupling. The smaller ones allow for a fit that overrates it."""
_OTHER_CHANGES = (-0.9, -0.35, 0.35, 0.9)
_LEAST_SHARE_PAST_BOUND = 0.25
_HEIRS_OF_AN_END = 3
_LEAST_LEANING = 0.1


class Lists(NamedTuple):
    """List `n` is `items[starts[n] : starts[n + 1]]`."""

    starts: Integers
    items: Integers


class Bets(NamedTuple):
    """Each coin has a bet on each of six changes, from the largest fall to the largest rise."""

    pairs: Integers
    priors: Floats
    """They add up to 1 over the coins. Zero for a coin that is not looked at."""
    payoffs: Floats
    """Coins x bets x (heads, tails): what the stake is multiplied by. Its mean is at most 1."""
    gains: Floats
    """Coins x bets: the nats that a toss brings if that is the change."""
    coins: Lists
    """For each node, its coins that are looked at."""
    heirs: Lists
    """For each coin, those whose change would move it too."""
    mirrored: Flags
    """For each of `heirs.items`, whether it would move the other way."""


def coins_of(model: Ising, look_for: str) -> Integers:
    """Sorted. Each node alone is among them, if only to tell correlations from rates."""
    nodes = len(model.nodes)
    pairs = np.array(list(model.edges), np.int64).reshape(-1, 2)
    if look_for != "removed":
        check_pair_count(nodes * (nodes - 1) // 2)
        pairs = np.column_stack(np.triu_indices(nodes, 1))
    pairs = np.vstack([pairs, np.column_stack([np.arange(nodes), np.full(nodes, ALONE)])])
    return pairs[np.argsort(_keys(pairs), kind="stable")]


def find_coins(pairs: Integers, wanted: Integers) -> Integers:
    """The index of each of `wanted`, whose ends may be in either order, or -1."""
    wanted = np.sort(wanted, axis=1)
    keys, wanted_keys = _keys(pairs), _keys(np.where(wanted[:, :1] == ALONE, wanted[:, ::-1], wanted))
    found = np.minimum(np.searchsorted(keys, wanted_keys), len(keys) - 1)
    return np.where(keys[found] == wanted_keys, found, -1)


def couplings_of(model: Ising, pairs: Integers) -> Floats:
    couplings = np.zeros(len(pairs))
    found = find_coins(pairs, np.array(list(model.edges), np.int64).reshape(-1, 2))
    couplings[found[found >= 0]] = np.array(list(model.edges.values()), float)[found >= 0]
    return couplings


def kinds_sought(pairs: Integers, couplings: Floats, look_for: str) -> dict[str, Flags]:
    alone = pairs[:, 1] == ALONE
    kinds = {
        "a new edge": ~alone & (couplings == 0) & (look_for != "removed"),
        f"an edge that {'changes' if look_for == 'any' else 'vanishes'}": (couplings != 0)
        & (look_for != "added"),
        "a node whose rate moves": alone & (look_for == "any"),
    }
    return {kind: members for kind, members in kinds.items() if members.any()}


def changes_of(couplings: Floats, look_for: str) -> Floats:
    """Coins x bets: how far the coupling, or the field, moves."""
    changes = np.tile(np.arctanh(NEW_CORRELATIONS), (len(couplings), 1))
    edges = couplings != 0
    changes[edges] = -np.outer(couplings[edges], _REMOVAL_SHARES)
    if look_for == "any":
        changes[edges, -len(_OTHER_CHANGES) :] = _OTHER_CHANGES
    return np.sort(changes, axis=1)


def bets_on(model: Ising, pairs: Integers, rates: Rates, look_for: str) -> Bets:
    couplings = couplings_of(model, pairs)
    # As in a forest, the kinds of change share the prior by the square roots of their numbers.
    kinds = kinds_sought(pairs, couplings, look_for).values()
    priors = np.zeros(len(pairs))
    for members in kinds:
        priors[members] = 1 / math.sqrt(members.sum()) / sum(math.sqrt(each.sum()) for each in kinds)

    changes = changes_of(couplings, look_for)
    bounds = np.where(changes > 0, rates.high[:, None], rates.low[:, None])
    # A change that would end inside the bounds cannot be told, so that bet is on one just outside them.
    inner, outer = tilted(rates.centre[:, None], changes), tilted(bounds, _LEAST_SHARE_PAST_BOUND * changes)
    targets = np.where(changes > 0, np.maximum(inner, outer), np.minimum(inner, outer))
    powers = 1 / rates.inflation[:, None]
    payoffs = np.stack([(targets / bounds) ** powers, ((1 - targets) / (1 - bounds)) ** powers], axis=2)

    gains = divergence(targets, bounds) * powers

    coins, sides = np.nonzero((pairs != ALONE) & (priors > 0)[:, None])
    by_node, _ = _lists(pairs[coins, sides], coins, len(model.nodes))
    givers, heirs, mirrored = _heirs(model, pairs, rates)
    kept = (heirs >= 0) & (heirs != givers) & (priors[heirs] > 0)
    by_giver, order = _lists(givers[kept], heirs[kept], len(pairs))
    return Bets(pairs, priors, payoffs, gains, by_node, by_giver, mirrored[kept][order])


def _heirs(model: Ising, pairs: Integers, rates: Rates) -> tuple[Integers, Integers, Flags]:
    """Coins, their heirs or -1, and whether the two move opposite ways."""
    # The last row is that of ALONE. A node is its own padding, which makes the coin itself.
    nearest = np.tile(np.append(np.arange(len(model.nodes)), ALONE)[:, None], _HEIRS_OF_AN_END)
    opposed = np.zeros(nearest.shape, np.bool_)
    for node, around in enumerate(model.neighbours):
        ties = np.array([model.edges[ordered(node, other)] for other in around], float)
        strongest = np.argsort(-np.abs(ties), kind="stable")[:_HEIRS_OF_AN_END]
        nearest[node, : len(strongest)] = np.array(around, np.int64)[strongest]
        opposed[node, : len(strongest)] = ties[strongest] < 0
    coins, alone = np.arange(len(pairs)), np.flatnonzero(pairs[:, 1] == ALONE)
    leanings = np.append(rates.centre[alone] - 0.5, 0)
    found = []
    for end, other in pairs.T, pairs.T[::-1]:
        # A neighbour in place of one end.
        for place in range(_HEIRS_OF_AN_END):
            heirs = find_coins(pairs, np.column_stack([nearest[end, place], other]))
            found.append((coins, heirs, opposed[end, place]))
        # A node's rate, and its tie to a node that leans to one side, move together.
        leans = (end != ALONE) & (np.abs(leanings[other]) > _LEAST_LEANING)
        node, tie, is_opposed = alone[end[leans]], coins[leans], leanings[other[leans]] < 0
        found += [(node, tie, is_opposed), (tie, node, is_opposed)]
    givers, heirs, mirrored = map(np.concatenate, zip(*found, strict=True))
    return givers, heirs, mirrored


def _lists(owners: Integers, items: Integers, count: int) -> tuple[Lists, Integers]:
    """With the order into which `items` were put."""
    order = np.argsort(owners, kind="stable")
    return Lists(np.searchsorted(owners[order], np.arange(count + 1)), items[order]), order


def _keys(pairs: Integers) -> Integers:
    return np.asarray((pairs[:, 0] << 32) + pairs[:, 1])
