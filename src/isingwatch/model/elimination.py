"""Exact inference and sampling on one component with cycles, by variable elimination."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Spins
from isingwatch.model import graph

MOST_TREEWIDTH = 16

Scopes: TypeAlias = dict[int, tuple[int, ...]]
"""For each node in the order of elimination: itself, then the later nodes that it is then tied to."""

_SPIN = np.array([-1.0, 1.0])


def elimination_scopes(neighbours: graph.Neighbours) -> Scopes | None:
    """The cheaper of two orders, or None if both are wider than `MOST_TREEWIDTH`.

    Fewest neighbours first suits sparse, irregular graphs. A sweep from one end suits grids.
    """
    far_end = next(reversed(graph.breadth_first(neighbours, 0)))
    sweep = list(reversed(graph.breadth_first(neighbours, far_end)))
    found = [scopes for order in (None, sweep) if (scopes := _eliminate(neighbours, order))]
    return min(found, key=lambda scopes: sum(2 ** len(scope) for scope in scopes.values()), default=None)


def _eliminate(neighbours: graph.Neighbours, order: Sequence[int] | None) -> Scopes | None:
    ties = [set(around) for around in neighbours]
    removed: dict[int, set[int]] = {}
    queue = sorted((len(around), node) for node, around in enumerate(ties))

    def least_tied() -> Iterator[int]:
        while queue:
            degree, node = heapq.heappop(queue)
            if node not in removed and degree == len(ties[node]):
                yield node

    for node in order or least_tied():
        around = removed[node] = ties[node]
        if len(around) > MOST_TREEWIDTH:
            return None
        for other in around:
            ties[other] |= around
            ties[other] -= {node, other}
            heapq.heappush(queue, (len(ties[other]), other))
    rank = {node: step for step, node in enumerate(removed)}
    return {node: (node, *sorted(around, key=rank.__getitem__)) for node, around in removed.items()}


class EliminatedLaw:
    """The law as each node's conditional given the rest of its scope. Tables have an axis for each node."""

    def __init__(self, scopes: Scopes, weights: Mapping[graph.Pair, float], fields: Floats) -> None:
        self._scopes = scopes
        self._conditionals: dict[int, Floats] = {}
        self._children: dict[int, list[int]] = {node: [] for node in scopes}
        messages: dict[int, Floats] = {}
        for node, scope in scopes.items():
            pull = np.full((1,) + (2,) * (len(scope) - 1), fields[node])
            for other in scope[1:]:
                pull += weights.get(graph.ordered(node, other), 0.0) * _spread(_SPIN, [other], scope)
            energy = pull * _spread(_SPIN, [node], scope)
            for child in self._children[node]:
                energy += _spread(messages.pop(child), scopes[child][1:], scope)
            messages[node] = np.logaddexp(energy[0], energy[1])
            self._conditionals[node] = np.exp(energy - messages[node])
            if len(scope) > 1:
                self._children[scope[1]].append(node)
        self.log_partition = float(sum(messages.values()))

    @cached_property
    def means(self) -> Floats:
        joints = self._joints
        return np.array([joints[node][1].sum() - joints[node][0].sum() for node in range(len(joints))])

    def mean_products(self, first: Integers, second: Integers) -> Floats:
        """E[x_first x_second].

        Each node passes up E[x_r | its scope] for the wanted nodes r below it. Given a scope, the
        branches that meet there are independent, so a pair's moment is settled where its nodes meet.
        """
        wanted = {int(node): slot for slot, node in enumerate(np.union1d(first, second))}
        moments = np.eye(len(wanted))
        passed: dict[int, tuple[list[int], Floats]] = {}
        for node, scope in self._scopes.items():
            branches = [([wanted[node]], _spread(_SPIN[:, None], [node], scope))] if node in wanted else []
            for child in self._children[node]:
                if child in passed:
                    below, expected = passed.pop(child)
                    branches.append((below, _spread(expected, self._scopes[child][1:], scope)))
            if not branches:
                continue
            joint = self._joints[node]
            table = np.concatenate(
                [np.broadcast_to(expected, (*joint.shape, len(below))) for below, expected in branches],
                axis=-1,
            )
            flat = table.reshape(joint.size, -1)
            slots = [slot for below, _ in branches for slot in below]
            done = len(branches[0][0])
            for below, _ in branches[1:]:
                block = (flat[:, :done] * joint.reshape(-1, 1)).T @ flat[:, done : done + len(below)]
                moments[np.ix_(slots[:done], below)] = block
                moments[np.ix_(below, slots[:done])] = block.T
                done += len(below)
            conditional = self._conditionals[node][..., None]
            passed[node] = slots, table[0] * conditional[0] + table[1] * conditional[1]
        nodes = np.array(list(wanted))
        return moments[np.searchsorted(nodes, first), np.searchsorted(nodes, second)]

    def sample(self, rows: int, rng: np.random.Generator) -> Spins:
        """Nodes x rows."""
        ups = np.zeros((len(self._scopes), rows), np.int8)
        for node, scope in reversed(self._scopes.items()):
            ups[node] = rng.random(rows) < self._conditionals[node][1][tuple(ups[list(scope[1:])])]
        return 2 * ups - 1

    @cached_property
    def _joints(self) -> dict[int, Floats]:
        """The joint law of each scope."""
        joints: dict[int, Floats] = {}
        for node, scope in reversed(self._scopes.items()):
            joints[node] = self._conditionals[node]
            if len(scope) > 1:
                above = self._scopes[scope[1]]
                spare = tuple(axis for axis, other in enumerate(above) if other not in scope)
                joints[node] = joints[node] * joints[scope[1]].sum(axis=spare)
        return joints


def _spread(table: Floats, nodes: Sequence[int], scope: Sequence[int]) -> Floats:
    """`table`, whose leading axes are `nodes`, shaped to broadcast over `scope`. Both are in one order."""
    return table.reshape([2 if node in nodes else 1 for node in scope] + list(table.shape[len(nodes) :]))
