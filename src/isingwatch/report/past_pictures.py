"""Pictures of a finished table, which is all at hand and needs no record."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from isingwatch.core.alarm import Alarm
from isingwatch.core.arrays import Floats, Integers
from isingwatch.hindsight.record import Record
from isingwatch.hindsight.regimes import Regime
from isingwatch.monitor.expected_values import ExpectedValues
from isingwatch.monitor.record_excerpt import MOST_NODES, Excerpt, Rows
from isingwatch.predict.columns.nodes import Nodes
from isingwatch.predict.past import REACH
from isingwatch.predict.views import Predictor, Roles
from isingwatch.report.hindsight_words import describe_difference
from isingwatch.report.network import linked_network, measured_network
from isingwatch.report.pictures import Painter
from isingwatch.report.signals import is_a_total
from isingwatch.report.stretches import Pairs, Stretches, is_two_valued

_MOST_EITHER_SIDE = 1500
_FEWEST_TO_FIT = 100


class Contrast:
    """Two sets of rows of a table. In the pictures the second follows the first, from row `seam` on."""

    def __init__(
        self, record: Record, before: Integers, after: Integers, seam: int, *, is_joined: bool
    ) -> None:
        """`is_joined` says that the second really does follow."""
        self._record, self._seam = record, seam
        self._before, self._after = before[-_MOST_EITHER_SIDE:], after[:_MOST_EITHER_SIDE]
        self._gap = 0 if is_joined else int(self._before[-1] - self._after[0]) + 2 * REACH
        self._expected: ExpectedValues | None = None

    def paint(self, alarm: Alarm, titles: Sequence[str], painter: Painter) -> dict[str, Any]:
        record, taken = self._record, np.concatenate([self._before, self._after])
        start, places = (
            self._seam - len(self._before),
            np.concatenate([self._before, self._after + self._gap]),
        )

        def time_at(row: int) -> Any:
            return None if self._gap else record.time_at(int(taken[row - start]))

        rows = Rows(record.values[taken], start, record.names, record.categories, time_at, places)
        alarm = replace(alarm, row=start + len(taken) - 1)
        self._expected = self._expected or _fitted(record.values[self._before], list(record.categories))
        stretches = Stretches(Excerpt.of(rows, alarm, self._expected), alarm, ())
        network = measured_network(alarm, stretches.names, stretches.before, stretches.after)
        pictures = painter.change(stretches, network, len(record.names))
        for picture, change in zip(pictures["changes"], alarm.changes + alarm.runners_up, strict=True):
            picture["text"] = describe_difference(change)
        return pictures | {
            "sides": [[title, *side[1:]] for title, side in zip(titles, pictures["sides"], strict=True)]
        }


def _fitted(values: Floats, categorical: list[int]) -> ExpectedValues | None:
    """What the monitor would expect, had it learned from these rows."""
    usable = (np.isfinite(values).sum(axis=0) >= _FEWEST_TO_FIT) & (
        np.fmax.reduce(values) > np.fmin.reduce(values)
    )
    usable[categorical] = False
    values = values[:, usable]
    watched = ~is_two_valued(values)
    if not watched.any() or len(watched) > MOST_NODES:
        return None
    roles = Roles(watched, np.zeros_like(watched), np.array([is_a_total(column) for column in values.T]))
    nodes = Nodes.of(usable, np.zeros(len(usable), np.int64))
    return ExpectedValues(Predictor(values, np.arange(len(values)), roles, 0, ()), nodes)


def paint_regime(regime: Regime, title: str, painter: Painter) -> dict[str, Any]:
    names = regime.nodes
    place, links = {name: index for index, name in enumerate(names)}, np.zeros(regime.matrix.shape)
    for link in regime.edges:
        first, second = place[link.first], place[link.second]
        links[first, second] = links[second, first] = link.weight
    kept = np.unique(np.linspace(0, len(names) - 1, MOST_NODES).astype(int))
    matrix = regime.matrix[np.ix_(kept, kept)]
    pairs = Pairs(
        np.nan_to_num(matrix) * ~np.eye(len(kept), dtype=bool),
        np.isfinite(matrix) * float(regime.stop - regime.start),
    )
    return {
        "sides": [[title, regime.start, regime.stop]],
        "columns": len(names),
        "isWide": True,
        "network": painter.network(linked_network(names, links)),
        "matrix": painter.matrix([names[node] for node in kept.tolist()], (pairs, pairs)),
    }
