"""Which parameters a fit keeps: those that gain more likelihood than the best of so many would by chance."""

import math
from typing import TypeAlias

import numpy as np
from scipy.special import xlogy

from isingwatch.core.arrays import Flags, Floats, Spins
from isingwatch.model import graph

Parameters: TypeAlias = tuple[dict[graph.Pair, float], Floats]
"""Couplings and fields, by position."""


def edge_penalty(rows: int, nodes: int) -> float:
    return _penalty(rows, nodes * (nodes - 1) // 2)


def memory_ratios(spins: Spins) -> Floats:
    """For each two unlinked columns, how many rows are worth one independent row, taking memory as AR(1)."""
    memory = _memory(spins)
    shared = np.maximum(np.outer(memory, memory), 0)
    return np.asarray((1 + shared) / (1 - shared))


def tilted_nodes(spins: Spins, neighbours: graph.Neighbours) -> Flags:
    """The nodes that get a field: all those of a component in which any node is clearly not a fair coin."""
    ups, downs = (spins > 0).sum(axis=0), (spins < 0).sum(axis=0)
    evidence = xlogy(ups, ups) + xlogy(downs, downs) - xlogy(ups + downs, (ups + downs) / 2)
    memory = np.maximum(_memory(spins), 0)
    tilted: Flags = evidence * (1 - memory) / (1 + memory) > _penalty(*spins.shape)
    for component in graph.components(neighbours):
        tilted[list(component)] = tilted[list(component)].any()
    return tilted


def _penalty(rows: int, choices: int) -> float:
    """The extended Bayesian information criterion, in nats."""
    return math.log(rows) / 2 + math.log(choices)


def _memory(spins: Spins) -> Floats:
    """Each column's correlation with its own previous row."""
    present = np.maximum(np.count_nonzero(spins, axis=0), 1)
    means = spins.sum(axis=0) / present
    repeats = spins[1:] * spins[:-1]
    lagged = repeats.sum(axis=0) / np.maximum(np.count_nonzero(repeats, axis=0), 1)
    return np.asarray(np.clip((lagged - means**2) / np.maximum(1 - means**2, 1 / present), -0.99, 0.99))
