"""What a model, and the alarms since, leave known of each coin's bias."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypedDict

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers, Json
from isingwatch.model import graph
from isingwatch.model.coins import ALONE
from isingwatch.model.inference import mean_products, node_probabilities
from isingwatch.model.ising import Ising
from isingwatch.model.parameters import Coupling
from isingwatch.model.parts import parts_of


def restricted(model: Ising, positions: Sequence[int]) -> Ising:
    """The model of some nodes alone, with the edges among them."""
    inside, names = set(positions), model.nodes
    couplings = {
        (names[node], names[other]): model.edges[node, other]
        for node in positions
        for other in model.neighbours[node]
        if node < other and other in inside
    }
    nodes = [names[node] for node in positions]
    return Ising(nodes, couplings, [model.fields.get(name, 0.0) for name in nodes])


class KnowledgeState(TypedDict):
    model: Json
    adrift: list[int]


@dataclass(frozen=True)
class Knowledge:
    """A model, less the fields of the nodes in `adrift`, whose rates were seen to move."""

    model: Ising
    adrift: frozenset[int] = frozenset()

    @cached_property
    def components(self) -> Integers:
        return _labels(self.model)

    @cached_property
    def symmetric(self) -> Flags:
        """Whether a node's component has no field. It is then fair, alone and against other components."""
        pulled = [*self.adrift, *map(self.model.index, self.model.fields)]
        return ~np.isin(self.components, self.components[pulled])

    @cached_property
    def fair_groups(self) -> Integers:
        """Two nodes in different groups make a fair coin, whatever the weights."""
        return np.where(self.symmetric, self.components, -1)

    @cached_property
    def free_bridges(self) -> frozenset[graph.Pair]:
        """The edges whose coin depends on their own coupling alone, and is fair once they vanish."""
        return frozenset(edge for edge in graph.bridges(self.model.neighbours) if self.symmetric[edge[0]])

    def biases(self, pairs: Integers) -> Floats:
        """P(+1) for each coin, or NaN where it cannot be had exactly."""
        first, second = pairs.T
        alone = second == ALONE
        other = np.where(alone, first, second)
        fair = np.where(alone, self.symmetric[first], self.fair_groups[first] != self.fair_groups[other])
        biases = np.where(fair, 0.5, np.nan)
        if fair.all():
            return biases
        solid, pieces, solved = self._solid
        solvable = ~fair & solved[first] & solved[other]
        single = solvable & alone
        biases[single] = node_probabilities(solid, first[single])
        joint = solvable & ~alone & (~self.symmetric[first] | (pieces[first] == pieces[other]))
        biases[joint] = np.clip((1 + mean_products(solid, pairs[joint])) / 2, 0, 1)
        # A known bridge is known even between two pieces that are not.
        for (low, high), coupling in self._cut.items():
            if isinstance(coupling, float):
                biases[(first == low) & (second == high)] = (1 + np.tanh(coupling)) / 2
        return biases

    def changed(self, edges: dict[graph.Pair, Coupling], adrift: Iterable[int] = ()) -> "Knowledge":
        names = self.model.nodes
        couplings = {(names[a], names[b]): value for (a, b), value in {**self.model.edges, **edges}.items()}
        return Knowledge(Ising(names, couplings, self.model.fields), self.adrift.union(adrift))

    def state(self) -> KnowledgeState:
        return {"model": self.model.to_dict(), "adrift": sorted(self.adrift)}

    @classmethod
    def from_state(cls, state: KnowledgeState) -> "Knowledge":
        return cls(Ising.from_dict(state["model"]), frozenset(state["adrift"]))

    @cached_property
    def _cut(self) -> dict[graph.Pair, Coupling]:
        """The free bridges that are unknown, or that touch a cycle which cannot be solved.

        With no field, the two sides of a bridge are independent, so what is unknown on one side does not
        matter on the other.
        """
        edges = self.model.edges
        loose = {edge: edges[edge] for edge in self.free_bridges if not isinstance(edges[edge], float)}
        if len(self.free_bridges) == len(edges):
            return loose
        solved = self._solved(self.changed(dict.fromkeys(self.free_bridges, 0.0)).model)
        return loose | {edge: edges[edge] for edge in self.free_bridges if not solved[list(edge)].all()}

    @cached_property
    def _solid(self) -> tuple[Ising, Integers, Flags]:
        """The model without the cut bridges, each node's piece of it, and whether that can be solved."""
        solid = self.changed(dict.fromkeys(self._cut, 0.0)).model if self._cut else self.model
        return solid, _labels(solid), self._solved(solid)

    def _solved(self, model: Ising) -> Flags:
        solved = np.zeros(len(model.nodes), bool)
        for part in parts_of(model):
            solved[part.members] = part.is_known and part.is_tractable
        return solved & ~np.isin(self.components, self.components[list(self.adrift)])


def _labels(model: Ising) -> Integers:
    labels = np.empty(len(model.nodes), np.int64)
    for number, members in enumerate(model.component_positions):
        labels[list(members)] = number
    return labels
