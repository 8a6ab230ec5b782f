"""Walks over a graph whose nodes are positions, given as each node's list of neighbours."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

Neighbours: TypeAlias = Sequence[Sequence[int]]
Pair: TypeAlias = tuple[int, int]

NO_PARENT = -1


def ordered(first: int, second: int) -> Pair:
    return (first, second) if first < second else (second, first)


def neighbours_of(nodes: int, edges: Iterable[Pair]) -> tuple[tuple[int, ...], ...]:
    """Each node's neighbours in rising order."""
    found: list[list[int]] = [[] for _ in range(nodes)]
    for first, second in sorted(edges):
        found[first].append(second)
        found[second].append(first)
    return tuple(map(tuple, found))


def breadth_first(neighbours: Neighbours, root: int) -> dict[int, int]:
    """The parent of every node that `root` reaches, nearest nodes first."""
    parents = {root: NO_PARENT}
    queue = [root]
    for node in queue:
        for neighbour in neighbours[node]:
            if neighbour not in parents:
                parents[neighbour] = node
                queue.append(neighbour)
    return parents


def forest_parents(neighbours: Neighbours) -> dict[int, int]:
    """`breadth_first` from the first node of each component in turn."""
    parents: dict[int, int] = {}
    for node in range(len(neighbours)):
        if node not in parents:
            parents.update(breadth_first(neighbours, node))
    return parents


def depth_first(neighbours: Neighbours, root: int) -> dict[int, int]:
    """The parent of every node that `root` reaches, in the order of a depth-first visit."""
    parents: dict[int, int] = {}
    stack = [(root, NO_PARENT)]
    while stack:
        node, parent = stack.pop()
        if node not in parents:
            parents[node] = parent
            stack.extend((neighbour, node) for neighbour in reversed(neighbours[node]))
    return parents


def components(neighbours: Neighbours) -> list[tuple[int, ...]]:
    """Each component's nodes in rising order, and the components by their first node."""
    found: list[tuple[int, ...]] = []
    seen: set[int] = set()
    for node in range(len(neighbours)):
        if node not in seen:
            found.append(tuple(sorted(breadth_first(neighbours, node))))
            seen.update(found[-1])
    return found


def is_tree(neighbours: Neighbours, component: Sequence[int]) -> bool:
    return sum(len(neighbours[node]) for node in component) == 2 * (len(component) - 1)


def bridges(neighbours: Neighbours) -> list[Pair]:
    """The edges that lie on no cycle."""
    found = []
    for component in components(neighbours):
        parents = depth_first(neighbours, component[0])
        visit = {node: step for step, node in enumerate(parents)}
        # The earliest visit that a node's subtree reaches other than through the edge to its parent.
        earliest = dict(visit)
        for node, parent in reversed(parents.items()):
            for neighbour in neighbours[node]:
                if neighbour != parent:
                    earliest[node] = min(earliest[node], earliest[neighbour])
            if parent != NO_PARENT and earliest[node] == visit[node]:
                found.append(ordered(parent, node))
    return sorted(found)


def path_between(parents: dict[int, int], start: int, end: int) -> tuple[int, ...]:
    """The nodes from `start` to `end`, in the tree that `parents` describes."""
    rising: dict[int, int] = {}
    node = start
    while node != NO_PARENT:
        rising[node] = len(rising)
        node = parents[node]
    falling = []
    node = end
    while node not in rising:
        falling.append(node)
        node = parents[node]
    return (*list(rising)[: rising[node] + 1], *reversed(falling))
