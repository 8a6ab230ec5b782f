"""The few nodes that are read in place of all: chosen by a method, or named by the user."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from isingwatch.core.errors import InputError
from isingwatch.core.settings import Representatives
from isingwatch.model import graph, selection
from isingwatch.model.ising import Ising
from isingwatch.model.selection import Path


@dataclass(frozen=True)
class Reading:
    """Nodes are positions."""

    nodes: list[int]
    paths: list[Path] | None = None
    """Where pairs are watched for an edge that vanishes: the path between the two nodes of each."""

    @classmethod
    def of_paths(cls, paths: list[Path]) -> "Reading":
        return cls(sorted({node for path in paths for node in selection.ends(path)}), paths)

    @property
    def sees(self) -> str:
        return "added" if self.paths is None else "removed"

    def unseen_components(self, model: Ising) -> list[tuple[int, ...]]:
        read = set(self.nodes)
        return [component for component in model.component_positions if read.isdisjoint(component)]

    def unseen_bridges(self, model: Ising) -> list[graph.Pair]:
        covered = {step for path in self.paths or () for step in selection.steps(path)}
        return [bridge for bridge in graph.bridges(model.neighbours) if bridge not in covered]


def reading_of(model: Ising, given: Representatives) -> Reading:
    if isinstance(given, str):
        if given == "centres":
            return Reading(sorted(selection.centres(model)))
        return Reading.of_paths(selection.covering_paths(model, given))
    by_text = {str(node): position for position, node in enumerate(model.nodes)}
    items = [_positions(by_text, item) for item in given]
    if {len(item) for item in items} not in ({1}, {2}):
        raise InputError(
            "representatives must list nodes, to see a new edge, or pairs of nodes, to see one vanish"
        )
    repeated, count = Counter(items).most_common(1)[0]
    if count > 1:
        raise InputError(f"representatives lists {_in_words(model, repeated)} more than once")
    if len(items[0]) == 2:
        return Reading.of_paths(_paths(model, sorted(items)))
    return Reading(sorted(node for (node,) in items))


def _positions(by_text: dict[str, int], item: Any) -> tuple[int, ...]:
    """Of a node or a pair. Names match as text, and "a:b" is a pair, as the command line has only text."""
    names = item if isinstance(item, tuple) else (item,)
    if isinstance(item, str) and item not in by_text:
        # A name may itself hold a colon.
        cuts = [(item[:at], item[at + 1 :]) for at, letter in enumerate(item) if letter == ":"]
        names = max(cuts, key=lambda cut: sum(name in by_text for name in cut), default=names)
    for name in names:
        if str(name) not in by_text:
            raise InputError(f"representatives names {name!r}, and the model has no such node")
    return tuple(sorted(by_text[str(name)] for name in names))


def _paths(model: Ising, pairs: Sequence[tuple[int, ...]]) -> list[Path]:
    parents = graph.forest_parents(selection.bridge_neighbours(model))
    roots: dict[int, int] = {}
    for node, parent in parents.items():
        roots[node] = roots.get(parent, node)
    for first, second in pairs:
        if first == second or roots[first] != roots[second]:
            raise InputError(
                "a pair of representatives must be two nodes joined by a path of edges that lie on no "
                f"cycle, and {_in_words(model, (first, second))} are not"
            )
    return [graph.path_between(parents, first, second) for first, second in pairs]


def _in_words(model: Ising, nodes: Sequence[int]) -> str:
    return " and ".join(repr(model.nodes[node]) for node in nodes)
