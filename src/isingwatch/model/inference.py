"""Exact probabilities under a model. Nodes are given by position.

Only the components that a question touches need known couplings and a small treewidth. A component
without fields needs neither for its nodes' rates, nor for their agreement with other components.
"""

import numpy as np
from numpy.typing import ArrayLike

from isingwatch.core.arrays import Floats, Integers
from isingwatch.model.ising import Ising
from isingwatch.model.parts import parts_of


def is_tractable(model: Ising) -> bool:
    """Whether the structure allows exact inference: see `elimination.MOST_TREEWIDTH`."""
    return all(part.is_tractable for part in parts_of(model))


def log_partition(model: Ising) -> float:
    return sum(part.law.log_partition for part in parts_of(model))


def node_probabilities(model: Ising, nodes: ArrayLike | None = None) -> Floats:
    """P(x = +1) for the given nodes, or for all."""
    wanted = np.arange(len(model.nodes)) if nodes is None else np.asarray(nodes, np.int64)
    return _probabilities(_means(model, wanted))


def pair_probabilities(model: Ising, pairs: ArrayLike) -> Floats:
    """P(x_r x_s = +1) for each row (r, s) of `pairs`."""
    return _probabilities(mean_products(model, pairs))


def mean_products(model: Ising, pairs: ArrayLike) -> Floats:
    """E[x_r x_s] for each row (r, s) of `pairs`: their correlation, if there are no fields."""
    first, second = np.asarray(pairs, np.int64).reshape(-1, 2).T
    parts = parts_of(model)
    owner, local = np.empty((2, len(model.nodes)), np.int64)
    for number, part in enumerate(parts):
        owner[part.members], local[part.members] = number, np.arange(len(part.members))
    products = np.zeros(len(first))
    together = owner[first] == owner[second]
    tilted = np.array([part.fields.any() for part in parts])[owner]
    apart = ~together & tilted[first] & tilted[second]
    products[apart] = _means(model, first[apart]) * _means(model, second[apart])
    inside = np.flatnonzero(together)
    owners = owner[first[inside]]
    for number in np.flatnonzero(np.bincount(owners)).tolist():
        chosen = inside[owners == number]
        products[chosen] = parts[number].law.mean_products(local[first[chosen]], local[second[chosen]])
    return products


def _means(model: Ising, nodes: Integers) -> Floats:
    means = np.zeros(len(model.nodes))
    asked = np.bincount(nodes, minlength=len(means)) > 0
    for part in parts_of(model):
        if part.fields.any() and asked[part.members].any():
            means[part.members] = part.law.means
    return means[nodes]


def _probabilities(means: Floats) -> Floats:
    return np.clip((1 + means) / 2, 0, 1)
