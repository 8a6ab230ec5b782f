"""How well a few fixed nodes see the rest of a model with known couplings and no fields."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from isingwatch.model import graph
from isingwatch.model.inference import mean_products
from isingwatch.model.ising import Ising
from isingwatch.model.selection import path_strength


def spread_nodes(forest: Ising, count: int, look_for: str) -> list[int] | None:
    """The best `count` nodes, or fewer, for the worst case of "added" or "removed". None if none will do.

    For a new edge, the worst case is the node least correlated with any that is read. For one that
    vanishes, it is the edge whose best pair of read nodes, one on either side, is least correlated.
    """
    parents = graph.forest_parents(forest.neighbours)
    if count >= len(parents):
        return sorted(parents)
    lengths = {node: -math.log(strength) for node, strength in _strengths(forest, parents).items()}
    cover = partial(_near_every_node if look_for == "added" else _across_every_edge, parents, lengths)
    low, high = 0.0, sum(lengths.values()) + 1
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (low, middle) if len(cover(middle)) <= count else (middle, high)
    chosen = cover(high)
    return sorted(chosen) if len(chosen) <= count else None


def _near_every_node(parents: dict[int, int], lengths: dict[int, float], reach: float) -> list[int]:
    """From the leaves up, take a node only when something below it could not wait for its parent."""
    chosen = []
    to_chosen, to_uncovered = [math.inf] * len(parents), [0.0] * len(parents)
    for node, parent in reversed(parents.items()):
        covered = to_uncovered[node] + to_chosen[node] <= reach
        if not covered and to_uncovered[node] + lengths.get(node, math.inf) > reach:
            chosen.append(node)
            to_chosen[node], covered = 0.0, True
        if parent != graph.NO_PARENT:
            to_chosen[parent] = min(to_chosen[parent], to_chosen[node] + lengths[node])
            if not covered:
                to_uncovered[parent] = max(to_uncovered[parent], to_uncovered[node] + lengths[node])
    return chosen


def _across_every_edge(parents: dict[int, int], lengths: dict[int, float], reach: float) -> list[int]:
    """The same, so that every edge lies between two chosen nodes within `reach` of each other."""
    chosen = []
    # For each branch below a node: how far its nearest chosen node is, and its farthest without a partner.
    branches: list[list[tuple[float, float]]] = [[] for _ in parents]
    for node, parent in reversed(parents.items()):
        below = sorted(branches[node])
        nearest, second = [*(near for near, _ in below[:2]), math.inf, math.inf][:2]
        waiting = [far for rank, (_, far) in enumerate(below) if far + (nearest if rank else second) > reach]
        farthest = max([nearest, *waiting])
        if waiting if parent == graph.NO_PARENT else farthest + lengths[node] > reach:
            chosen.append(node)
            nearest = farthest = 0.0
        if parent != graph.NO_PARENT:
            branches[parent].append((nearest + lengths[node], farthest + lengths[node]))
    return chosen


def least_seen_pair(model: Ising, read: Sequence[int]) -> graph.Pair:
    """The two nodes, in different components, that are least correlated with any node that is read."""
    chosen = set(read)
    pairs = np.array(
        [
            (node, source)
            for component in model.component_positions
            for source in chosen.intersection(component)
            for node in component
        ]
    )
    strengths = np.abs(mean_products(model, pairs))
    best = np.zeros(len(model.nodes))
    np.maximum.at(best, pairs[:, 0], strengths)
    # Of two nodes that are equally far from a read one, that with fewer others near is the dimmer.
    seen = best * (1 + 1e-6 * np.bincount(pairs[:, 0], strengths, len(best)))
    dimmest = [min(component, key=seen.__getitem__) for component in model.component_positions]
    return graph.ordered(*sorted(dimmest, key=seen.__getitem__)[:2])


def least_seen_edge(forest: Ising, read: Sequence[int]) -> graph.Pair:
    """The edge for which the best pair of read nodes, one on either side, is least correlated."""
    parents = graph.forest_parents(forest.neighbours)
    strengths = _strengths(forest, parents)
    # Each node's best correlation with a read node in its subtree, and its parent's with one outside that.
    below, beyond = [0.0] * len(parents), [0.0] * len(parents)
    for node in read:
        below[node] = 1.0
    for node in reversed(strengths):
        beyond[node] = below[parents[node]]
        below[parents[node]] = max(beyond[node], strengths[node] * below[node])
    earlier = [0.0] * len(parents)
    for node, strength in strengths.items():
        beyond[node] = max(beyond[node], earlier[parents[node]])
        earlier[parents[node]] = max(earlier[parents[node]], strength * below[node])
        earlier[node] = strength * beyond[node]
    child = min(strengths, key=lambda node: below[node] * strengths[node] * beyond[node])
    return graph.ordered(child, parents[child])


def _strengths(forest: Ising, parents: dict[int, int]) -> dict[int, float]:
    return {node: path_strength(forest, (node, up)) for node, up in parents.items() if up != graph.NO_PARENT}
