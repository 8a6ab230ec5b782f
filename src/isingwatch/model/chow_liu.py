"""The forest that fits a table of spins best, less the edges that chance could explain."""

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.special import xlogy

from isingwatch.core.arrays import Floats, Spins
from isingwatch.model import graph
from isingwatch.model.pruning import Parameters, edge_penalty, memory_ratios, tilted_nodes

_ROWS_AT_ONCE = 8192
_PRIOR_COUNT = 0.5
"""Added to every cell of a table of counts, so that an empty cell gives a finite coupling."""


def fit_forest(spins: Spins) -> Parameters:
    nodes = spins.shape[1]
    counts = _pair_counts(spins)
    evidence = _dependence(counts) / memory_ratios(spins)
    surplus = np.triu(np.maximum(evidence - edge_penalty(*spins.shape), 0), 1)
    edges = [
        graph.ordered(*pair) for pair in np.transpose(minimum_spanning_tree(-surplus).nonzero()).tolist()
    ]
    neighbours = graph.neighbours_of(nodes, edges)
    tilted = tilted_nodes(spins, neighbours)

    couplings, fields = {}, np.zeros(nodes)
    for component in graph.components(neighbours):
        for node, parent in graph.breadth_first(neighbours, component[0]).items():
            if parent == graph.NO_PARENT:
                down, up = counts[:, :, node, node].diagonal() + _PRIOR_COUNT
                fields[node] += np.log(up / down) / 2
                continue
            table = counts[:, :, parent, node]
            table = (table if tilted[node] else table + table[::-1, ::-1]) + _PRIOR_COUNT
            # The node given its parent, written as a coupling and a field on each of the two.
            given_down, given_up = np.log(table[:, 1] / table[:, 0]) / 2
            couplings[graph.ordered(parent, node)] = float(given_up - given_down) / 2
            fields[node] += (given_up + given_down) / 2
            fields[parent] -= np.log(np.cosh(given_up) / np.cosh(given_down)) / 2
    return couplings, fields * tilted


def _pair_counts(spins: Spins) -> Floats:
    """Entry (a, b, r, s) counts the rows in which r is a and s is b, with 0 for down and 1 for up."""
    nodes = spins.shape[1]
    counts = np.zeros((2 * nodes, 2 * nodes))
    for start in range(0, len(spins), _ROWS_AT_ONCE):
        rows = spins[start : start + _ROWS_AT_ONCE]
        states = np.hstack([rows < 0, rows > 0]).astype(np.float32)
        counts += states.T @ states
    return counts.reshape(2, nodes, 2, nodes).transpose(0, 2, 1, 3)


def _dependence(counts: Floats) -> Floats:
    """The log-likelihood that each pair gains by being linked: its rows times its mutual information."""

    def plenty(table: Floats) -> Floats:
        return np.asarray(xlogy(table, table).reshape(-1, *counts.shape[2:]).sum(axis=0))

    margins = plenty(counts.sum(axis=0)) + plenty(counts.sum(axis=1))
    return plenty(counts) + plenty(counts.sum(axis=(0, 1))) - margins
