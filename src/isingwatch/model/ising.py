"""What is known of a network: its nodes, its edges, and as much of their weights as there is."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from os import PathLike
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Floats, Json, Spins
from isingwatch.core.errors import InputError
from isingwatch.model import graph, storage
from isingwatch.model.baseline import Baseline
from isingwatch.model.parameters import Coupling, checked_coupling, checked_nodes, checked_number


class Ising:
    """The law of +1/-1 nodes with `P(x)` proportional to `exp(sum b_i x_i + sum theta_rs x_r x_s)`.

    `nodes` is a list of names, or a count for the names 0, 1, ... A coupling is a number (known), a
    `(low, high)` pair (bounds known; None or infinity leaves an end open) or None (only the edge is
    known); a coupling of 0 is no edge.
    A model never changes: `with_coupling` and its kin return a new one.

    >>> model = Ising(["a", "b", "c"], {("b", "a"): 0.8})
    >>> model.components()
    [('a', 'b'), ('c',)]
    >>> round(model.pair_probability("a", "b"), 3)
    0.832
    """

    def __init__(
        self,
        nodes: int | Iterable[Node],
        couplings: Mapping[Any, Coupling] | None = None,
        fields: Mapping[Any, float] | Iterable[float] | None = None,
        *,
        baseline: Baseline | None = None,
    ) -> None:
        self._nodes = checked_nodes(nodes)
        self._positions = {node: position for position, node in enumerate(self._nodes)}
        self._edges = self._checked_edges({} if couplings is None else couplings)
        self._fields = self._checked_fields({} if fields is None else fields)
        if baseline is not None and baseline.spins.shape[1:] != (len(self._nodes),):
            raise InputError("the model's baseline does not have one column for each node")
        self._baseline = baseline

    # What it holds.

    @property
    def nodes(self) -> tuple[Node, ...]:
        return self._nodes

    @property
    def couplings(self) -> Mapping[tuple[Node, Node], Coupling]:
        """Each edge's coupling, by its two names in the order of `nodes`."""
        return MappingProxyType(self._named_edges)

    @property
    def edges(self) -> Mapping[graph.Pair, Coupling]:
        """The same as `couplings`, by position."""
        return MappingProxyType(self._edges)

    @property
    def fields(self) -> Mapping[Node, float]:
        """The fields that are not zero."""
        return MappingProxyType(self._fields)

    @property
    def baseline(self) -> Baseline | None:
        """The rows behind a fitted model. None for any other, and for one derived from a fitted model."""
        return self._baseline

    def index(self, name: Node) -> int:
        try:
            return self._positions[name]
        except (KeyError, TypeError):
            raise InputError(f"the model has no node {name!r}") from None

    def coupling(self, first: Node, second: Node) -> Coupling:
        """The coupling of two nodes in either order: 0.0 where there is no edge."""
        return self._edges.get(self._pair(first, second), 0.0)

    # Its structure.

    @cached_property
    def neighbours(self) -> tuple[tuple[int, ...], ...]:
        """For each position, the positions of its neighbours in rising order."""
        return graph.neighbours_of(len(self._nodes), self._edges)

    @cached_property
    def component_positions(self) -> tuple[tuple[int, ...], ...]:
        return tuple(graph.components(self.neighbours))

    def components(self) -> list[tuple[Node, ...]]:
        return [tuple(self._nodes[node] for node in component) for component in self.component_positions]

    def bridges(self) -> list[tuple[Node, Node]]:
        """The edges that lie on no cycle."""
        return [(self._nodes[first], self._nodes[second]) for first, second in graph.bridges(self.neighbours)]

    @property
    def is_forest(self) -> bool:
        return len(self._edges) == len(self._nodes) - len(self.component_positions)

    @property
    def is_known(self) -> bool:
        """Whether every coupling is a number."""
        return all(isinstance(coupling, float) for coupling in self._edges.values())

    @property
    def has_fields(self) -> bool:
        return bool(self._fields)

    def require_known(self, purpose: str) -> None:
        for (first, second), coupling in self._named_edges.items():
            if not isinstance(coupling, float):
                raise InputError(
                    f"{purpose} needs a number for every coupling, and that of {first!r} and {second!r} "
                    f"is {'unknown' if coupling is None else 'only bounded'}"
                )

    # Models derived from it.

    def with_coupling(self, first: Node, second: Node, value: Coupling) -> "Ising":
        low, high = self._pair(first, second)
        couplings = {**self._named_edges, (self._nodes[low], self._nodes[high]): value}
        return Ising(self._nodes, couplings, self._fields)

    def without_edge(self, first: Node, second: Node) -> "Ising":
        if self._pair(first, second) not in self._edges:
            raise InputError(f"the model has no edge between {first!r} and {second!r}")
        return self.with_coupling(first, second, 0.0)

    def with_field(self, node: Node, value: float) -> "Ising":
        return Ising(self._nodes, self._named_edges, {**self._fields, node: value})

    # Its law. These modules build on this one, so they are imported on use.

    def sample(self, rows: int, seed: int | np.random.Generator | None = None) -> Spins:
        """Independent rows of +1/-1, with one column for each node."""
        from isingwatch.model.sampling import sample

        return sample(self, rows, seed)

    def pair_probability(self, first: Node, second: Node) -> float:
        """The exact probability that two nodes agree."""
        from isingwatch.model.inference import pair_probabilities

        return float(pair_probabilities(self, [(self.index(first), self.index(second))])[0])

    def node_probability(self, node: Node) -> float:
        """The exact probability that a node is +1."""
        from isingwatch.model.inference import node_probabilities

        return float(node_probabilities(self, [self.index(node)])[0])

    def plot(self) -> Any:
        """Draw the network, and return the Matplotlib figure."""
        from isingwatch.report.figures import plot_model

        return plot_model(self)

    # Other forms.

    def to_dict(self) -> Json:
        return storage.encode(self._nodes, self._named_edges, self._fields, self._baseline)

    @classmethod
    def from_dict(cls, content: Any) -> "Ising":
        plain = cls(*storage.decode_parameters(content))
        baseline = storage.decode_baseline(content, plain.to_dict())
        return cls(plain.nodes, plain.couplings, plain.fields, baseline=baseline) if baseline else plain

    def save(self, path: str | PathLike[str]) -> None:
        storage.write(self.to_dict(), path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Ising":
        content = storage.read(path)
        try:
            return cls.from_dict(content)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def to_matrix(self) -> Floats:
        """The symmetric matrix of couplings, with a diagonal of zeros. Fields are not in it."""
        self.require_known("a coupling matrix")
        matrix = np.zeros((len(self._nodes),) * 2)
        for (first, second), coupling in self._edges.items():
            matrix[first, second] = matrix[second, first] = coupling
        return matrix

    @classmethod
    def from_matrix(
        cls,
        matrix: ArrayLike,
        nodes: Iterable[Node] | None = None,
        fields: Mapping[Any, float] | Iterable[float] | None = None,
    ) -> "Ising":
        """From a symmetric or triangular matrix whose entry (r, s) is the coupling of r and s."""
        from isingwatch.model.conversion import matrix_parameters

        return cls(*matrix_parameters(matrix, nodes), fields)

    def to_networkx(self) -> Any:
        """A graph whose edges have a `weight`, `bounds` or neither, and whose nodes may have a `field`."""
        from isingwatch.model.conversion import to_graph

        return to_graph(self._nodes, self._named_edges, self._fields)

    @classmethod
    def from_networkx(cls, network: Any, weight: str = "weight") -> "Ising":
        from isingwatch.model.conversion import graph_parameters

        return cls(*graph_parameters(network, weight))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Ising) and (self._key, self._baseline) == (other._key, other._baseline)

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        parts = [f"{len(self._nodes)} nodes", f"{len(self._edges)} edges"]
        if self._fields:
            parts.append(f"{len(self._fields)} fields")
        if self._baseline:
            parts.append(f"fitted to {self._baseline.rows:,} rows")
        return f"<Ising: {', '.join(parts)}>"

    @cached_property
    def _key(self) -> tuple[Any, ...]:
        return self._nodes, frozenset(self._edges.items()), frozenset(self._fields.items())

    @cached_property
    def _named_edges(self) -> dict[tuple[Node, Node], Coupling]:
        names = self._nodes
        return {(names[first], names[second]): value for (first, second), value in self._edges.items()}

    def _pair(self, first: Node, second: Node) -> graph.Pair:
        if self.index(first) == self.index(second):
            raise InputError(f"node {first!r} cannot be coupled to itself")
        return graph.ordered(self.index(first), self.index(second))

    def _checked_edges(self, couplings: Any) -> dict[graph.Pair, Coupling]:
        if not isinstance(couplings, Mapping):
            raise InputError("couplings must map pairs of nodes to couplings, as in {('a', 'b'): 0.8}")
        edges: dict[graph.Pair, Coupling] = {}
        for names, value in couplings.items():
            if not (isinstance(names, tuple) and len(names) == 2):
                raise InputError(f"a coupling belongs to a pair of nodes, not to {names!r}")
            coupling = checked_coupling(value, *names)
            if edges.setdefault(self._pair(*names), coupling) != coupling:
                raise InputError(f"the coupling of {names[0]!r} and {names[1]!r} is given twice, differently")
        return {pair: edges[pair] for pair in sorted(edges) if edges[pair] not in (0.0, (0.0, 0.0))}

    def _checked_fields(self, fields: Any) -> dict[Node, float]:
        if not hasattr(fields, "items"):
            values = list(fields) if isinstance(fields, Iterable) else []
            if len(values) != len(self._nodes):
                raise InputError("fields must map nodes to numbers, or list one number for each node")
            fields = dict(zip(self._nodes, values, strict=True))
        found = {self.index(node): checked_number(b, f"the field of {node!r}") for node, b in fields.items()}
        return {self._nodes[position]: found[position] for position in sorted(found) if found[position]}


ModelSource: TypeAlias = Ising | str | PathLike[str]


def as_model(given: ModelSource) -> Ising:
    if isinstance(given, str | PathLike):
        return Ising.load(given)
    if not isinstance(given, Ising):
        raise InputError(f"a model is an Ising or the path of a model file, not {type(given).__name__}")
    return given
