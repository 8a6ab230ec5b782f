"""Following a change among two-valued columns, to see whether it is undone."""

from typing import Any, NamedTuple

import numpy as np

from isingwatch.core.alarm import Change, Network
from isingwatch.core.arrays import Floats, Integers, Spins
from isingwatch.core.watcher import Context
from isingwatch.detect.history import History
from isingwatch.detect.signs.features.signals import moves
from isingwatch.diagnose.signs.hypotheses import Hypothesis
from isingwatch.diagnose.signs.scene import Scene
from isingwatch.predict.columns.kernel import LOW, METHOD, EncoderState, encode_again
from isingwatch.predict.columns.nodes import Nodes
from isingwatch.predict.columns.splits import Method
from isingwatch.stats.correlation import network_change
from isingwatch.stats.naming import link_change
from isingwatch.stats.pair_tables import PairTables, is_rare

_MOST_NODES = 48
_ENOUGH_PRESENT = 0.75


class Signature(NamedTuple):
    """A weighted sum of some nodes, or of their products. Later splits may differ, so it keeps its own."""

    columns: Integers
    codes: Integers
    splits: EncoderState
    means: Floats
    weights: Floats
    centre: float = 0.0
    spread: float = 1.0
    is_of_rare_events: bool = False
    """A row in which none of them happens cannot show whether they still go together."""

    @classmethod
    def of(
        cls, story: Hypothesis, scene: Scene, start: int, nodes: Nodes, splits: EncoderState
    ) -> "Signature":
        size = len(scene.nodes)
        weights = (
            np.zeros(size if story.shifted else (size, size))
            if story.weights is None
            else story.weights.copy()
        )
        if story.weights is None:
            weights[story.nodes] = 1 if story.partners is None else story.partners
        if weights.ndim == 2:
            weights = (weights + weights.T) * ~np.eye(size, dtype=np.bool_)
        involvement = np.abs(weights.reshape(size, -1)).sum(axis=1)
        kept = np.argsort(-involvement, kind="stable")[: min(np.count_nonzero(involvement), _MOST_NODES)]
        before, columns = scene.spins[:start, kept], nodes.columns[scene.nodes[kept]]
        own = EncoderState(
            numbers=splits["numbers"][:, columns],
            counts=splits["counts"][:, columns],
            cycle=splits["cycle"][:, columns],
        )
        means = before.sum(axis=0) / np.maximum(np.count_nonzero(before, axis=0), 1) * scene.sought.shifts
        found = cls(
            columns, nodes.codes[scene.nodes[kept]], own, means, weights[np.ix_(*[kept] * weights.ndim)]
        )
        found = found._replace(is_of_rare_events=weights.ndim == 2 and bool(is_rare(means).all()))
        usual = found.series(before)
        usual = usual[usual == usual]
        return (
            found._replace(
                centre=float(usual.mean()), spread=max(float(usual.std()), 0.1 * float(np.abs(weights).max()))
            )
            if len(usual)
            else found
        )

    def series(self, spins: Spins) -> Floats:
        present = spins != 0
        share, centred = present.mean(axis=1), (spins - self.means) * present
        if self.is_of_rare_events:
            share *= (spins * self.means < 0).any(axis=1)
        sums = (
            centred @ self.weights
            if self.weights.ndim == 1
            else np.einsum("ij,ij->i", centred @ self.weights, centred)
        )
        return np.asarray(
            (sums / np.where(share >= _ENOUGH_PRESENT, share, np.nan) ** self.weights.ndim - self.centre)
            / self.spread
        )


class SignTracer:
    def __init__(self, history: History, context: Context, signature: list[Any]) -> None:
        self._history, self._context, self._signature = history, context, Signature(*signature)
        self.signature = signature

    def series(self, start: int, stop: int) -> Floats:
        spins = self._spins(start - 1, stop)
        return self._signature.series(spins if self._context.settings.shifts else moves(spins, start - 1))[1:]

    def retell(self, first: int, start: int, stop: int) -> tuple[tuple[Change, ...], Network | None]:
        signature, sides = self._signature, [self._spins(first, start), self._spins(start, stop)]
        tables, weights = [PairTables.of(side) for side in sides], signature.weights
        if weights.ndim == 1:
            rates = [round(float(1 + each.sums[0, 0] / max(each.rows[0, 0], 1)) / 2, 4) for each in tables]
            change = Change((0,), "shifted", rates[0], rates[1])
            if signature.splits["counts"][METHOD, 0] == Method.CONSTANT:
                level = np.nanmedian(self._history.raw.rows(start, stop)[:, signature.columns[0]])
                change = Change(
                    (0,), "shifted", float(signature.splits["numbers"][LOW, 0]), float(level), measure="level"
                )
        else:
            # The first node is the most involved.
            partners = weights[0] / np.abs(weights[0]).sum()
            partners *= np.sign(partners[np.abs(partners).argmax()]) if len(weights) == 2 else 1
            old, new = ((float(each.correlations()[0] @ partners), each.rows[0, 0]) for each in tables)
            ends = tuple(np.argsort(signature.columns, kind="stable").tolist()) if len(weights) == 2 else (0,)
            change = link_change(ends, old, new)
        is_wide = len(weights) > 2 and (weights.ndim == 1 or weights[1:, 1:].any())
        network = (
            network_change(*(np.where(side == 0, np.nan, side) for side in sides))[0] if is_wide else None
        )
        return Nodes(signature.columns, signature.codes).named_changes([change], self._context), network

    def _spins(self, start: int, stop: int) -> Spins:
        signature = self._signature
        raw = self._history.raw.rows(start, stop)[:, signature.columns]
        raw = np.vstack([np.full((stop - start - len(raw), raw.shape[1]), np.nan), raw])
        return Nodes(np.arange(raw.shape[1]), signature.codes).spins(
            encode_again(signature.splits, raw, start + self._history.phase)
        )
