"""A sparse model with cycles, fitted by predicting each node from the others.

Each node picks its neighbours by stepwise logistic regression. The couplings are then fitted together,
as each belongs to two nodes. A node's prediction uses the rows in which all its neighbours are present.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from isingwatch.core.arrays import Flags, Floats, Spins, Values
from isingwatch.model import graph
from isingwatch.model.pruning import Parameters, edge_penalty, memory_ratios, tilted_nodes

MOST_NEIGHBOURS = 30
_RIDGE = 0.25
"""The precision of a weak normal prior on every parameter, which keeps a perfect predictor finite."""


def fit_loopy(spins: Spins) -> Parameters:
    columns = np.ascontiguousarray(spins.T, np.float32)
    penalties = edge_penalty(*spins.shape) * memory_ratios(spins)
    edges = {
        graph.ordered(node, other)
        for node in range(len(columns))
        for other in _neighbourhood(columns, node, penalties[node])
    }
    neighbours = graph.neighbours_of(len(columns), edges)
    return _fit_jointly(columns, sorted(edges), neighbours, tilted_nodes(spins, neighbours))


def _neighbourhood(columns: Values, node: int, penalties: Floats) -> list[int]:
    chosen: list[int] = []
    tried = [node]
    while len(chosen) < MOST_NEIGHBOURS and len(tried) < len(columns):
        promise = _score_gains(columns, node, chosen) / penalties
        promise[tried] = -np.inf
        best = int(promise.argmax())
        if _gain(columns, node, [*chosen, best], best) <= penalties[best]:
            break
        chosen.append(best)
        tried.append(best)
    # An early pick may only have stood in for neighbours that were found later.
    while chosen:
        gains = [_gain(columns, node, chosen, other) / penalties[other] for other in chosen]
        if min(gains) > 1:
            break
        del chosen[int(np.argmin(gains))]
    return chosen


def _design(columns: Values, node: int, others: Sequence[int]) -> tuple[Flags, Floats, Floats]:
    """The usable rows, the node's values in them, and a constant followed by the others' values."""
    usable = np.asarray(columns[[node, *others]].all(axis=0))
    inputs = np.vstack([np.ones(usable.sum()), columns[list(others)][:, usable]])
    return usable, columns[node, usable], inputs


def _log_likelihood(targets: Floats, pulls: Floats) -> float:
    return -float(np.logaddexp(0, -2 * targets * pulls).sum())


def _curvature(inputs: Floats, means: Floats) -> Floats:
    return np.asarray((inputs * (1 - means**2)) @ inputs.T + _RIDGE * np.eye(len(inputs)))


def _regress(targets: Floats, inputs: Floats) -> tuple[Floats, float]:
    """The predicted means and the penalised log-likelihood, by Newton's method with halved steps."""
    weights = np.zeros(len(inputs))
    value = _log_likelihood(targets, weights @ inputs)
    for _ in range(50):
        means = np.tanh(weights @ inputs)
        slope = inputs @ (targets - means) - _RIDGE * weights
        step = np.linalg.solve(_curvature(inputs, means), slope)
        while slope @ step > 1e-4:
            trial = weights + step
            reached = _log_likelihood(targets, trial @ inputs) - _RIDGE * float(trial @ trial) / 2
            if reached > value:
                weights, value = trial, reached
                break
            step /= 2
        else:
            break
    return means, value


def _gain(columns: Values, node: int, others: Sequence[int], other: int) -> float:
    """The log-likelihood that the node's prediction from `others` owes to `other`."""
    _, targets, inputs = _design(columns, node, others)
    return _regress(targets, inputs)[1] - _regress(targets, np.delete(inputs, 1 + others.index(other), 0))[1]


def _score_gains(columns: Values, node: int, chosen: Sequence[int]) -> Floats:
    """For every column at once, the score test's estimate of the gain from adding it."""
    usable, targets, inputs = _design(columns, node, chosen)
    means, _ = _regress(targets, inputs)
    spread = np.zeros((2 + len(inputs), len(usable)), np.float32)
    spread[:, usable] = np.vstack([targets - means, 1 - means**2, inputs * (1 - means**2)])
    sums = spread @ columns.T
    explained = np.sum(sums[2:] * np.linalg.solve(_curvature(inputs, means), sums[2:]), axis=0)
    information = np.maximum(np.abs(columns) @ spread[1] - explained, 0) + _RIDGE
    return np.asarray(sums[0] ** 2 / (2 * information))


def _fit_jointly(
    columns: Values, edges: list[graph.Pair], neighbours: graph.Neighbours, tilted: Flags
) -> Parameters:
    nodes = len(columns)
    slots = {edge: nodes + number for number, edge in enumerate(edges)}
    terms = []
    for node, others in enumerate(neighbours):
        _, targets, inputs = _design(columns, node, others)
        inputs[0] = tilted[node]
        own = [node, *(slots[graph.ordered(node, other)] for other in others)]
        terms.append((own, targets, inputs.astype(np.int8)))

    def loss(parameters: Floats) -> tuple[float, Floats]:
        value, slope = _RIDGE * float(parameters @ parameters) / 2, _RIDGE * parameters
        for own, targets, inputs in terms:
            pulls = parameters[own] @ inputs
            value -= _log_likelihood(targets, pulls)
            slope[own] -= inputs @ (targets - np.tanh(pulls))
        return value, slope

    found = minimize(loss, np.zeros(nodes + len(edges)), jac=True, method="L-BFGS-B").x
    return {edge: float(found[slot]) for edge, slot in slots.items()}, found[:nodes] * tilted
