"""A model cut into independent parts, each with the method that suits it."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from isingwatch.core.arrays import Integers
from isingwatch.core.errors import InputError
from isingwatch.model import graph
from isingwatch.model.elimination import MOST_TREEWIDTH, EliminatedLaw, Scopes, elimination_scopes
from isingwatch.model.ising import Ising
from isingwatch.model.trees import ForestLaw


class Part:
    """All the trees whose couplings are known, or one other component. Its nodes are numbered from 0."""

    def __init__(self, model: Ising, members: Sequence[int], is_forest: bool) -> None:
        self.members: Integers = np.array(members)
        local = {node: position for position, node in enumerate(members)}
        couplings = {
            (local[node], local[other]): model.edges[node, other]
            for node in members
            for other in model.neighbours[node]
            if node < other
        }
        self.neighbours = [[local[other] for other in model.neighbours[node]] for node in members]
        self.weights = {pair: value for pair, value in couplings.items() if isinstance(value, float)}
        self.fields = np.array([model.fields.get(model.nodes[node], 0.0) for node in members])
        self.is_known = len(self.weights) == len(couplings)
        self._is_forest = is_forest
        self._name = f"the component of {model.nodes[members[0]]!r}"

    @property
    def is_tractable(self) -> bool:
        return self._is_forest or self._scopes is not None

    @cached_property
    def law(self) -> ForestLaw | EliminatedLaw:
        if not self.is_known:
            raise InputError(f"exact probabilities need a number for every coupling in {self._name}")
        if self._is_forest:
            return ForestLaw(self.neighbours, self.weights, self.fields)
        if self._scopes is None:
            raise InputError(
                f"{self._name} is too densely linked for exact probabilities (no elimination order of "
                f"width {MOST_TREEWIDTH} or less was found): estimate them from the model's samples"
            )
        return EliminatedLaw(self._scopes, self.weights, self.fields)

    @cached_property
    def _scopes(self) -> Scopes | None:
        return elimination_scopes(self.neighbours)


@lru_cache(maxsize=8)
def parts_of(model: Ising) -> list[Part]:
    unknown = {pair[0] for pair, coupling in model.edges.items() if not isinstance(coupling, float)}
    in_trees: list[int] = []
    parts = []
    for component in model.component_positions:
        if graph.is_tree(model.neighbours, component) and unknown.isdisjoint(component):
            in_trees.extend(component)
        else:
            parts.append(Part(model, component, is_forest=False))
    return [Part(model, sorted(in_trees), is_forest=True), *parts] if in_trees else parts
