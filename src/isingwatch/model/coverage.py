"""How well a few fixed nodes see the rest of a model with known couplings and no fields."""

import math
from collections.abc import Sequence

import numpy as np

from isingwatch.model import graph
from isingwatch.model.inference import mean_products
from isingwatch.model.ising import Ising
from isingwatch.model.selection import path_strength


def spread_nodes(forest: Ising, count: int, required: Sequence[int] = ()) -> list[int] | None:
    """At most `count` nodes, placed so that the node least correlated with any is as much so as can be.

    They include `required`, and one of every tree. None if `count` is too few for that.
    """
    parents = graph.forest_parents(forest.neighbours)
    if count >= len(parents):
        return sorted(parents)
    lengths = {node: -math.log(strength) for node, strength in _strengths(forest, parents).items()}

    def cover(radius: float) -> set[int]:
        """From the leaves up, take a node only when something below it could not wait for its parent."""
        chosen = set(required)
        to_chosen, to_uncovered = [math.inf] * len(parents), [0.0] * len(parents)
        for node, parent in reversed(parents.items()):
            covered = to_uncovered[node] + to_chosen[node] <= radius
            if node in chosen or (not covered and to_uncovered[node] + lengths.get(node, math.inf) > radius):
                chosen.add(node)
                to_chosen[node], covered = 0.0, True
            if parent != graph.NO_PARENT:
                to_chosen[parent] = min(to_chosen[parent], to_chosen[node] + lengths[node])
                if not covered:
                    to_uncovered[parent] = max(to_uncovered[parent], to_uncovered[node] + lengths[node])
        return chosen

    low, high = 0.0, sum(lengths.values()) + 1
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (low, middle) if len(cover(middle)) <= count else (middle, high)
    chosen = cover(high)
    return sorted(chosen) if len(chosen) <= count else None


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
    seen = np.zeros(len(model.nodes))
    np.maximum.at(seen, pairs[:, 0], np.abs(mean_products(model, pairs)))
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
