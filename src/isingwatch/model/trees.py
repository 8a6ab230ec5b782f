"""Exact inference and sampling on a forest, in time linear in its size."""

from collections.abc import Mapping

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Spins
from isingwatch.model import graph


class ForestLaw:
    """A forest as a chain of conditionals: each node given its parent. Nodes are 0 .. len(fields) - 1."""

    def __init__(self, neighbours: graph.Neighbours, weights: Mapping[graph.Pair, float], fields: Floats):
        parents = graph.forest_parents(neighbours)
        self._order = list(parents)
        # A root is its own parent, with a coupling of zero.
        self._parents = np.arange(len(fields))
        self._depths = np.zeros(len(fields), np.int64)
        couplings = np.zeros(len(fields))
        for node, parent in parents.items():
            if parent != graph.NO_PARENT:
                self._parents[node] = parent
                self._depths[node] = self._depths[parent] + 1
                couplings[node] = weights[graph.ordered(node, parent)]

        # Summing a subtree out leaves a constant, and a field on its parent.
        felt = fields.copy()
        if fields.any():
            for node in reversed(self._order):
                up, down = felt[node] + couplings[node], felt[node] - couplings[node]
                felt[self._parents[node]] += (_log_two_cosh(up) - _log_two_cosh(down)) / 2
        self.log_partition = float(
            np.sum(_log_two_cosh(felt + couplings) + _log_two_cosh(felt - couplings)) / 2
        )

        # E[node | parent] = offset + slope * parent.
        given_up, given_down = np.tanh(felt + couplings), np.tanh(felt - couplings)
        self._offsets, self._slopes = (given_up + given_down) / 2, (given_up - given_down) / 2
        self.means: Floats = np.zeros(len(fields))
        if fields.any():
            for node in self._order:
                self.means[node] = self._offsets[node] + self._slopes[node] * self.means[self._parents[node]]

    def mean_products(self, first: Integers, second: Integers) -> Floats:
        """E[x_first x_second]: the covariance is the common ancestor's variance times the path's slopes."""
        swap = self._depths[first] < self._depths[second]
        deep, shallow = np.where(swap, second, first), np.where(swap, first, second)
        jumps = self._jumps()
        product = np.ones(len(deep))
        gap = self._depths[deep] - self._depths[shallow]
        for level, (ancestors, slopes) in enumerate(jumps):
            climbing = np.flatnonzero(gap >> level & 1)
            product[climbing] *= slopes[deep[climbing]]
            deep[climbing] = ancestors[deep[climbing]]
        # Climb to just below the common ancestor, then take the last step. A root's slope is zero.
        for level, (ancestors, slopes) in [*reversed(list(enumerate(jumps))), (-1, jumps[0])]:
            climbing = np.flatnonzero(deep != shallow if level < 0 else ancestors[deep] != ancestors[shallow])
            product[climbing] *= slopes[deep[climbing]] * slopes[shallow[climbing]]
            deep[climbing], shallow[climbing] = ancestors[deep[climbing]], ancestors[shallow[climbing]]
        moments: Floats = product * (1 - self.means[deep] ** 2) + self.means[first] * self.means[second]
        return moments

    def sample(self, rows: int, rng: np.random.Generator) -> Spins:
        """Nodes x rows."""
        spins = np.zeros((len(self._order), rows), np.int8)
        for node in self._order:
            mean = self._offsets[node] + self._slopes[node] * spins[self._parents[node]]
            spins[node] = 2 * (rng.uniform(-1, 1, rows) < mean).view(np.int8) - 1
        return spins

    def _jumps(self) -> list[tuple[Integers, Floats]]:
        """For 1, 2, 4, ... steps up from each node: where they end, and the product of their slopes."""
        jumps = [(self._parents, self._slopes)]
        while 2 ** len(jumps) <= self._depths.max():
            ancestors, slopes = jumps[-1]
            jumps.append((ancestors[ancestors], slopes * slopes[ancestors]))
        return jumps


def _log_two_cosh(value: Floats) -> Floats:
    return np.logaddexp(value, -value)
