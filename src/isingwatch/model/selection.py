"""Which nodes to read when not all can be. Nodes are given by position; fields are not considered."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.core.errors import InputError
from isingwatch.model import graph
from isingwatch.model.inference import mean_products
from isingwatch.model.ising import Ising
from isingwatch.model.parameters import strongest_magnitude, weakest_magnitude
from isingwatch.model.parts import parts_of

Path: TypeAlias = tuple[int, ...]
"""The nodes from one end of a watched pair to the other, the lower position first."""

Length: TypeAlias = Callable[[int, int], float]

_TIE = 1e-12
_NEARLY_ONE = 1 - 1e-9


def centres(model: Ising) -> list[int]:
    """For each component, the node whose weakest correlation with the others is largest.

    Bounded couplings count at their weakest. Where the correlations cannot be had, every edge counts
    the same, which gives the middle of a longest path. Ties go to the lowest position.
    """
    worst = worst_correlations(model)
    chosen = []
    for component in model.component_positions:
        strengths = worst[list(component)]
        if strengths.max() > 0:
            chosen.append(component[int(np.argmax(strengths >= strengths.max() * (1 - _TIE)))])
        else:
            chosen.append(_middle(model.neighbours, component))
    return chosen


def worst_correlations(model: Ising) -> Floats:
    """Each node's least absolute correlation with any node of its component; 0 where none is assured."""
    worst = np.zeros(len(model.nodes))
    solvable = _solvable(model)
    for component in model.component_positions:
        members = np.array(component)
        if graph.is_tree(model.neighbours, component):
            worst[members] = np.exp(-eccentricities(model.neighbours, component, partial(_length, model)))
        elif component[0] in solvable:
            pairs = np.stack(np.meshgrid(members, members), axis=-1)
            worst[members] = np.abs(mean_products(model, pairs)).reshape(len(members), -1).min(axis=1)
    return worst


def best_correlations(model: Ising, read: Sequence[int]) -> Floats:
    """Each node's greatest absolute correlation with one that is read; 0 where none is assured."""
    best = np.zeros(len(model.nodes))
    solvable = _solvable(model)
    for source in read:
        parents = graph.breadth_first(model.neighbours, source)
        members = list(parents)
        found = {source: 1.0}
        if graph.is_tree(model.neighbours, members):
            for node in members[1:]:
                found[node] = found[parents[node]] * path_strength(model, (parents[node], node))
        elif min(members) in solvable:
            products = mean_products(model, [(source, node) for node in members])
            found = dict(zip(members, np.abs(products), strict=True))
        np.maximum.at(best, list(found), list(found.values()))
    return best


def _solvable(model: Ising) -> set[int]:
    """The first node of each component with cycles whose correlations can be had."""
    return {part.members[0] for part in parts_of(model) if part.is_known and part.is_tractable}


def eccentricities(
    neighbours: graph.Neighbours, component: Sequence[int], length: Length = lambda first, second: 1.0
) -> Floats:
    """Each node's distance to the farthest node of its component. `length` suits only a tree."""

    def distances(source: int) -> Floats:
        found: dict[int, float] = {}
        for node, parent in graph.breadth_first(neighbours, source).items():
            found[node] = 0.0 if parent == graph.NO_PARENT else found[parent] + length(parent, node)
        return np.array([found[node] for node in component])

    if not graph.is_tree(neighbours, component):
        return np.array([distances(node).max() for node in component])
    # In a tree, the farthest node from anywhere is an end of a longest path.
    from_one_end = distances(component[int(distances(component[0]).argmax())])
    return np.maximum(from_one_end, distances(component[int(from_one_end.argmax())]))


def centre_to_leaf_paths(model: Ising) -> list[Path]:
    """Paths that cover every bridge: from the middle of each tree of bridges to each of its leaves."""
    neighbours, trees = _bridge_forest(model)
    paths = []
    for tree in trees:
        centre = _middle(neighbours, tree)
        parents = graph.breadth_first(neighbours, centre)
        leaves = [node for node in tree if len(neighbours[node]) == 1 and node != centre]
        paths += [graph.path_between(parents, *graph.ordered(centre, leaf)) for leaf in leaves]
    return sorted(paths, key=ends)


def fewest_paths(model: Ising) -> list[Path]:
    """As few paths as can cover every bridge. They run from leaf to leaf, so they are longer and weaker."""
    neighbours, trees = _bridge_forest(model)
    paths = []
    for tree in trees:
        parents = graph.depth_first(neighbours, tree[0])
        leaves = [node for node in parents if len(neighbours[node]) == 1]
        for start, end in zip(leaves, leaves[len(leaves) // 2 :], strict=False):
            paths.append(graph.path_between(parents, *graph.ordered(start, end)))
    return sorted(paths, key=ends)


def covering_paths(model: Ising, method: str) -> list[Path]:
    methods = {"centre-to-leaf": centre_to_leaf_paths, "fewest": fewest_paths}
    if method not in methods:
        raise InputError(f"pairs that cover the edges are chosen by {' or '.join(methods)}, not {method!r}")
    return methods[method](model)


def path_strength(model: Ising, path: Sequence[int]) -> float:
    """The least absolute correlation that the ends of a path of bridges can have."""
    return math.prod(math.tanh(weakest_magnitude(model.edges[step])) for step in steps(path))


def strongest_coupling(model: Ising, path: Sequence[int]) -> float:
    """The greatest coupling that a path of bridges can act as. Infinite if no edge of it has a bound."""
    couplings = [strongest_magnitude(model.edges[step]) for step in steps(path)]
    strength = math.prod(map(math.tanh, couplings))
    # Where tanh rounds to 1 its inverse is lost, and no path is stronger than its weakest edge.
    return math.atanh(strength) if strength < _NEARLY_ONE else min(couplings)


def ends(path: Path) -> graph.Pair:
    return path[0], path[-1]


def steps(path: Sequence[int]) -> list[graph.Pair]:
    return [graph.ordered(*step) for step in pairwise(path)]


def bridge_neighbours(model: Ising) -> graph.Neighbours:
    return graph.neighbours_of(len(model.nodes), graph.bridges(model.neighbours))


def _length(model: Ising, first: int, second: int) -> float:
    """Lengths add along a path as correlations multiply."""
    strength = path_strength(model, (first, second))
    return -math.log(strength) if strength else math.inf


def _middle(neighbours: graph.Neighbours, component: Sequence[int]) -> int:
    return component[int(eccentricities(neighbours, component).argmin())]


def _bridge_forest(model: Ising) -> tuple[graph.Neighbours, list[tuple[int, ...]]]:
    """The model without its edges that lie on cycles, and the trees of two or more nodes that are left."""
    neighbours = bridge_neighbours(model)
    return neighbours, [tree for tree in graph.components(neighbours) if len(tree) > 1]
