"""The neighbourhood of a change, before and after, in one layout."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from isingwatch.core.alarm import Alarm, Change, Node
from isingwatch.core.arrays import Floats
from isingwatch.model.ising import Ising
from isingwatch.model.parameters import Coupling
from isingwatch.report.stretches import Pairs

MOST_NODES = 24
_CLEAR = 3.5
"""Standard errors from zero at which a correlation is drawn as a link."""
_HUBS = 6
"""Where no node is named, so many of the best linked ones are drawn with their partners."""
_UNKNOWN_STRENGTH = 0.4
_ABSENT = {"added": "before", "removed": "after"}


@dataclass(frozen=True)
class Link:
    ends: tuple[int, int]
    before: float
    after: float
    role: Literal["changed", "rival", "context"]
    """Named by the alarm, named among its runners-up, or drawn to show the network around them."""
    absent: str | None = None
    """The side on which a link that came or went is not drawn: its figure there is only noise."""


@dataclass(frozen=True)
class Network:
    names: list[Node]
    places: list[tuple[float, float]]
    """On a ring, from -1 to 1 either way, and evenly spaced in height so that names never collide."""
    marked: list[int]
    links: list[Link]
    modelled: bool
    """Whether these are all the direct links, and not a forest of correlations."""


def measured_network(alarm: Alarm | None, names: Sequence[Node], before: Pairs, after: Pairs) -> Network:
    """Correlations link almost everything, so only a forest of the strongest is drawn around the change."""
    weights = np.where(
        before.scores > _CLEAR,
        1 + np.abs(before.correlations),
        np.where(after.scores > _CLEAR, np.abs(after.correlations), 0),
    )
    # A signal that went silent has not lost its links.
    weights *= before.known & after.known
    return _network(alarm, names, before.correlations, after.correlations, weights, modelled=False)


def modelled_network(alarm: Alarm, model: Ising, earlier: Sequence[Alarm]) -> Network:
    """The model's own edges, as the `earlier` alarms left them. Nodes that are never read have them too."""
    strengths = {frozenset(pair): strength(coupling) for pair, coupling in model.couplings.items()}
    for change in (change for past in earlier for change in past.changes):
        if len(change.nodes) == 2 and not change.components and len(change.path or ()) <= 2:
            strengths[frozenset(change.nodes)] = 0 if change.kind == "removed" else _figure(change.after)
    names = _named(alarm)
    for name in names:  # It grows as it is read, breadth first.
        if len(names) >= MOST_NODES:
            break
        names += [n for p in model.neighbours[model.index(name)] if (n := model.nodes[p]) not in names]
    names = list(model.nodes) if len(model.nodes) <= MOST_NODES else names[:MOST_NODES]
    matrix = np.array([[strengths.get(frozenset((a, b)), 0.0) for b in names] for a in names])
    return _network(alarm, names, matrix, matrix, np.abs(matrix) + (matrix != 0), modelled=True)


def linked_network(names: Sequence[Node], links: Floats) -> Network:
    """Of a stretch with no change in it. `links` is node x node, and zero where there is none."""
    return _network(None, names, links, links, np.abs(links), modelled=True)


def strength(coupling: Coupling) -> float:
    """The correlation that a coupling gives two nodes on their own."""
    return _UNKNOWN_STRENGTH if coupling is None else math.tanh(float(np.mean(coupling)))


def _named(alarm: Alarm) -> list[Node]:
    nodes = [node for change in alarm.changes for node in change.nodes]
    nodes += [node for change in alarm.changes for node in _suspects(change)]
    nodes += [node for change in alarm.runners_up for node in change.nodes]
    return list(dict.fromkeys(nodes))


def _suspects(change: Change) -> list[Node]:
    """Where only representatives are read, the nodes that the changed edge may touch."""
    groups = [group[: MOST_NODES // 2 - 1] for group in change.components or ()]
    return [*(change.path or ()), *(node for group in groups for node in group)]


def _network(
    alarm: Alarm | None,
    names: Sequence[Node],
    before: Floats,
    after: Floats,
    weights: Floats,
    *,
    modelled: bool,
) -> Network:
    position = {name: index for index, name in enumerate(names)}
    changes, rivals = (alarm.changes, alarm.runners_up) if alarm else ((), ())
    named = [position[name] for name in (_named(alarm) if alarm else ()) if name in position]
    shown = _neighbourhood(named or np.argsort(-weights.sum(axis=1))[:_HUBS].tolist(), weights)
    before, after, weights = (matrix[np.ix_(shown, shown)] for matrix in (before, after, weights))
    place = {names[node]: index for index, node in enumerate(shown)}
    told: dict[tuple[int, int], tuple[Change, Literal["changed", "rival"]]] = {}
    for change in (*changes, *rivals):
        if (
            len(change.nodes) == 2
            and change.kind != "shifted"
            and all(node in place for node in change.nodes)
        ):
            low, high = sorted(place[node] for node in change.nodes)
            told.setdefault((low, high), (change, "changed" if change in changes else "rival"))
    for (low, high), (_, role) in told.items():
        if role == "changed":
            # Ahead of its own echoes among the new links, and behind every old link.
            weights[low, high] = weights[high, low] = max(weights[low, high], 1)
    order, tree = _spanning_forest(weights)
    pairs = [(int(a), int(b)) for a, b in np.argwhere(np.triu(weights, 1))] if modelled else tree

    seat = {node: index for index, node in enumerate(order)}
    links = [
        Link((seat[a], seat[b]), _figure(before[a, b]), _figure(after[a, b]), "context")
        for a, b in pairs
        if (a, b) not in told
    ]
    links += [
        Link(
            (seat[a], seat[b]), _figure(change.before), _figure(change.after), role, _ABSENT.get(change.kind)
        )
        for (a, b), (change, role) in reversed(told.items())
    ]
    # When one node changed, its partners did not.
    is_of_a_node = alarm is not None and alarm.scope == "node"
    leading = [each for each in changes if not is_of_a_node or len(each.nodes) == 1 or each.kind == "shifted"]
    marked = {node for change in leading for node in (*change.nodes, *(change.path or ()))}
    seated = [names[shown[node]] for node in order]
    return Network(
        seated, _ring(len(order)), [i for i, name in enumerate(seated) if name in marked], links, modelled
    )


def _neighbourhood(named: list[int], weights: Floats) -> list[int]:
    if len(weights) <= MOST_NODES:
        return list(range(len(weights)))
    shown = named[:MOST_NODES]
    # The named nodes take turns to bring in their closest partner, so that one cluster cannot fill the ring.
    for turn in range(MOST_NODES * MOST_NODES):
        if not shown or len(shown) == MOST_NODES:
            break
        ties = weights[shown[turn % len(shown)]].copy()
        ties[shown] = 0
        if ties.max() > 0:
            shown.append(int(ties.argmax()))
    return sorted(shown)


def _spanning_forest(weights: Floats) -> tuple[list[int], list[tuple[int, int]]]:
    """Prim's heaviest forest, and its nodes depth first. NetworkX would take longer to load than to run."""
    count = len(weights)
    outside, best, parents = np.ones(count, bool), np.zeros(count), np.full(count, -1)
    children: dict[int, list[int]] = {node: [] for node in range(-1, count)}
    for _ in range(count):
        node = int(np.where(outside, best, -1).argmax())
        outside[node] = False
        children[int(parents[node])].append(node)
        closer = outside & (weights[node] > best)
        best[closer], parents[closer] = weights[node, closer], node

    def family(node: int) -> list[int]:
        # A node sits between its branches, which keeps the links short.
        branches = sorted((family(child) for child in children[node]), key=len)
        first = branches.pop(0)[::-1] if len(branches) > 1 else []
        return [*first, node, *(member for branch in branches for member in branch)]

    order = [node for root in children[-1] for node in family(root)]
    return order, [(min(a, b), max(a, b)) for a, b in enumerate(parents.tolist()) if b >= 0]


def _ring(count: int) -> list[tuple[float, float]]:
    """Down the left side and up the right."""
    places = []
    for side, size in (-1, (count + 1) // 2), (1, count // 2):
        heights = np.linspace(side, -side, size) if size > 1 else np.zeros(size)
        places += [(round(side * math.sqrt(1 - 0.9 * y * y), 3), round(y, 3)) for y in heights.tolist()]
    return places


def _figure(value: float) -> float:
    return round(float(value), 2) if math.isfinite(value) else 0.0
