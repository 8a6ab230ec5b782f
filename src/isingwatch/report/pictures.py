"""The figures behind one entry's pictures. assets/ draws them."""

import math
from collections.abc import Sequence
from typing import Any

from isingwatch.core.alarm import Node
from isingwatch.core.exclusion import ExcludedRows
from isingwatch.monitor.record_excerpt import MOST_PLOTTED, named_nodes
from isingwatch.report.alarm_words import describe_change, node_name
from isingwatch.report.matrix import clustered_matrix
from isingwatch.report.network import MOST_NODES, Network
from isingwatch.report.packing import abridged
from isingwatch.report.pairs import pair
from isingwatch.report.signals import signal, window
from isingwatch.report.stretches import Pairs, Stretches
from isingwatch.report.summary import moment

_MATRIX_CELLS, _LARGEST_MATRIX = 2_000_000, 160
_MOST_PAIRS, _MOST_LABELS = 6, 240
_SIGNALS_AT_FIRST = 3


class Painter:
    """For one page, of so many `entries`. It numbers the names, so that each is written once."""

    def __init__(self, entries: int) -> None:
        self._matrix_size = min(int(math.sqrt(_MATRIX_CELLS / max(entries, 1))), _LARGEST_MATRIX)
        self.numbers: dict[Node, int] = {}

    def change(
        self,
        stretches: Stretches,
        network: Network,
        signals: int,
        allowances: str = "",
        other_end: int | None = None,
        excluded: Sequence[ExcludedRows] = (),
    ) -> dict[str, Any]:
        """`signals` is how many the table has. See signals.py for `allowances` and `other_end`."""
        alarm, (start, stop) = stretches.alarm, window(stretches, other_end)
        plotted = [node for node in named_nodes(alarm) if node in stretches.names][:MOST_PLOTTED]
        opened = plotted[: 2 if alarm.scope == "edge" else _SIGNALS_AT_FIRST]
        changes = [
            {
                "text": describe_change(change),
                "rival": place >= len(alarm.changes),
                "pair": pair(stretches, change, allowances) if place < _MOST_PAIRS else None,
                "nodes": self._numbered(change.nodes),
                "figures": None
                if change.kind in ("shifted", "frozen", "silent")
                else f"{change.before:z.2f} to {change.after:z.2f}",
            }
            for place, change in enumerate((*alarm.changes, *alarm.runners_up))
        ]
        has_matrix = len(stretches.names) > MOST_NODES or alarm.scope == "network"
        sides, marked = (stretches.before, stretches.after), [change.nodes for change in alarm.changes]
        excluded = [span for span in excluded if span.start_row < stop and span.stop_row > start]
        labels = stretches.excerpt.labels
        times = [moment(row, labels[row]) if row in labels else "" for row in range(start, stop)]
        return {
            "window": [start, stop],
            "interval": alarm.change_interval,
            "labels": list(labels.items())[:: len(labels) // _MOST_LABELS + 1],
            "times": abridged(times) if labels else None,
            "sides": [
                ["Before", stretches.since, stretches.change],
                ["After", stretches.change, stretches.until],
            ],
            "signals": [
                signal(stretches, node, start, stop, allowances)
                | {
                    "name": node_name(node),
                    "rank": alarm.suspects.index(node) + 1 if node in alarm.suspects else None,
                    "open": node in opened,
                    "excluded": [
                        [max(span.start_row, start), min(span.stop_row, stop)]
                        for span in excluded
                        if span.columns is None or node in span.columns
                    ],
                }
                for node in sorted(plotted, key=[*alarm.suspects, *plotted].index)
            ],
            # With `group`, the suspects are not columns.
            "unplotted": [
                {"name": node_name(node), "rank": rank}
                for rank, node in enumerate(alarm.suspects[:MOST_PLOTTED], 1)
                if node not in plotted
            ],
            "changes": changes,
            "indirect": any(change.components or len(change.path or ()) > 2 for change in alarm.changes),
            "bySteps": stretches.by_steps,
            "isWide": alarm.scope == "network",
            "columns": signals,
            "network": self.network(network),
            "matrix": self.matrix(stretches.names, sides, marked) if has_matrix else None,
        }

    def network(self, network: Network) -> dict[str, Any]:
        return vars(network) | {
            "names": self._numbered(network.names),
            "links": list(map(vars, network.links)),
        }

    def matrix(
        self, names: Sequence[Node], sides: tuple[Pairs, Pairs], marked: Sequence[Sequence[Node]] = ()
    ) -> dict[str, Any] | None:
        matrix = clustered_matrix(names, sides, marked, self._matrix_size)
        return matrix and matrix | {"order": self._numbered(matrix["order"])}

    def _numbered(self, names: Sequence[Node]) -> list[int]:
        return [self.numbers.setdefault(name, len(self.numbers)) for name in names]
