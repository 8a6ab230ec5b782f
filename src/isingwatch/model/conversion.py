"""A model's parameters, to and from NetworkX graphs and coupling matrices."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.errors import InputError
from isingwatch.model.parameters import Coupling, checked_nodes

Couplings = dict[tuple[Node, Node], Coupling]


def matrix_parameters(matrix: Any, nodes: Iterable[Node] | None) -> tuple[tuple[Node, ...], Couplings]:
    try:
        weights = np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError("a coupling matrix must hold only numbers") from error
    if weights.ndim != 2 or weights.shape[0] != weights.shape[1]:
        raise InputError(f"a coupling matrix must be square, not of shape {weights.shape}")
    names = checked_nodes(getattr(matrix, "columns", len(weights)) if nodes is None else nodes)
    if len(names) != len(weights):
        raise InputError(f"the coupling matrix has {len(weights)} rows, for {len(names)} nodes")
    if not np.isfinite(weights).all():
        raise InputError("a coupling matrix must hold only finite numbers")
    if weights.diagonal().any():
        raise InputError("a coupling matrix must have a diagonal of zeros: give fields with `fields`")
    upper, lower = np.triu(weights), np.tril(weights).T
    if upper.any() and lower.any() and not np.allclose(upper, lower, rtol=1e-9, atol=1e-12):
        raise InputError("a coupling matrix must be symmetric or triangular")
    half = upper if upper.any() else lower
    return names, {(names[first], names[second]): half[first, second] for first, second in np.argwhere(half)}


def to_graph(nodes: Sequence[Node], couplings: Couplings, fields: Mapping[Node, float]) -> Any:
    import networkx

    network = networkx.Graph()
    network.add_nodes_from(nodes)
    networkx.set_node_attributes(network, dict(fields), "field")
    for pair, coupling in couplings.items():
        name = "bounds" if isinstance(coupling, tuple) else "weight"
        network.add_edge(*pair, **({} if coupling is None else {name: coupling}))
    return network


def graph_parameters(network: Any, weight: str) -> tuple[list[Node], Couplings, dict[Node, float]]:
    if network.is_directed() or network.is_multigraph():
        raise InputError("a model needs an undirected graph without parallel edges")
    # NetworkX names the nodes of its grids by tuples, which no column can be named by.
    names = {node: ",".join(map(str, node)) if isinstance(node, tuple) else node for node in network}
    couplings = {
        (names[first], names[second]): attributes.get(weight, attributes.get("bounds"))
        for first, second, attributes in network.edges(data=True)
    }
    fields = {names[node]: field for node, field in network.nodes(data="field", default=0.0)}
    return list(names.values()), couplings, fields
