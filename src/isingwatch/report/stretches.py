"""The rows before and after a change, and what they say of each pair."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from isingwatch.core.alarm import Change, Node
from isingwatch.core.arrays import Flags, Floats, Spins
from isingwatch.monitor.record_excerpt import Excerpt
from isingwatch.stats.pair_tables import PairTables

_MOST_ROWS = 1500
_FEWEST_ROWS = 8
_PARTNERS = 5
_BINS, _SHORTEST_BIN = 48, 10


@dataclass(frozen=True)
class Pairs:
    """Node x node arrays."""

    correlations: Floats
    measured: Floats
    """The number of rows behind each."""

    @classmethod
    def of(cls, spins: Spins) -> "Pairs":
        tables = PairTables.of(spins[:: len(spins) // _MOST_ROWS + 1])
        correlations = np.where(tables.rows >= _FEWEST_ROWS, tables.correlations(), 0)
        np.fill_diagonal(correlations, 0)
        return cls(correlations, tables.rows)

    @cached_property
    def known(self) -> Flags:
        return np.asarray((self.measured >= _FEWEST_ROWS) & ~np.eye(len(self.measured), dtype=bool))

    @cached_property
    def scores(self) -> Floats:
        return np.asarray(np.abs(self.correlations) * np.sqrt(self.measured))


@dataclass(frozen=True)
class Trace:
    """The share of rows in which something held. None is a stretch with no values."""

    of: str
    shares: list[float | None]
    """One for each bin."""
    levels: list[float | None]
    """Before the change, from it to the alarm, and afterwards."""
    later: float | None
    """The correlation of a pair in the rows after the alarm, which played no part in raising it."""


class Stretches:
    def __init__(self, excerpt: Excerpt, names: Sequence[Node]) -> None:
        self.names = [names[node] for node in excerpt.nodes]
        self.start, self.stop = excerpt.start, excerpt.stop
        self._spins = excerpt.spins()
        self._change = max(excerpt.alarm.change_row - excerpt.start, 0)
        self._alarm = excerpt.alarm.row + 1 - excerpt.start
        rows = len(self._spins)
        self.bin_rows = max(rows // _BINS, _SHORTEST_BIN)
        # No bin straddles the change, and none is so short that it is all noise.
        self._edges = np.unique(
            np.concatenate(
                [
                    np.linspace(low, high, max((high - low) // self.bin_rows, 1) + 1).astype(int)
                    for low, high in ((0, self._change), (self._change, rows))
                ]
            )
        )

    @cached_property
    def before(self) -> Pairs:
        return Pairs.of(self._spins[: self._change])

    @cached_property
    def after(self) -> Pairs:
        return Pairs.of(self._spins[self._change :])

    @property
    def bin_middles(self) -> list[int]:
        return list((self.start + (self._edges[1:] + self._edges[:-1]) // 2).tolist())

    def trace(self, change: Change) -> Trace | None:
        if not len(self._spins) or not set(change.nodes) <= set(self.names):
            return None
        nodes = [self.names.index(node) for node in change.nodes]
        own, later = self._spins[:, nodes[:1]], None
        if change.kind == "shifted":
            of, products = "rate", own
        elif len(nodes) == 2:
            of, products = "pair", own * self._spins[:, nodes[1:]]
            later = _correlation(self._spins[self._alarm :, nodes])
        else:
            side = (
                self.before
                if abs(change.before) > abs(change.after) or change.kind == "flipped"
                else self.after
            )
            partners = np.argsort(-side.scores[nodes[0]], kind="stable")[:_PARTNERS]
            partners = partners[side.scores[nodes[0], partners] >= side.scores[nodes[0]].max() / 2]
            signs = np.sign(side.correlations[nodes[0], partners]).astype(np.int8)
            of, products = "partners", own * self._spins[:, partners] * signs
        totals = np.zeros((2, len(products) + 1))
        totals[:, 1:] = np.cumsum([(products > 0).sum(axis=1), (products != 0).sum(axis=1)], axis=1)

        def shares(edges: Sequence[int]) -> list[float | None]:
            ups, counts = np.diff(totals[:, edges]).tolist()
            return [round(up / count, 3) if count else None for up, count in zip(ups, counts, strict=True)]

        return Trace(of, shares(self._edges.tolist()), shares([0, self._change, self._alarm, -1]), later)


def _correlation(pair: Spins) -> float | None:
    tables = PairTables.of(pair)
    if tables.rows[0, 1] < 3 * _FEWEST_ROWS or not tables.both_vary[0, 1]:
        return None
    return round(float(tables.correlations()[0, 1]), 2)
