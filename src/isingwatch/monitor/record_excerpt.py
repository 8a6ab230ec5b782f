"""The rows around one alarm, kept for its pictures."""

from typing import TYPE_CHECKING, Any

import numpy as np

from isingwatch.core.alarm import Alarm
from isingwatch.core.arrays import Integers, Spins
from isingwatch.core.bits import PackedSpins, spins_from_state, spins_to_state

if TYPE_CHECKING:
    from isingwatch.monitor.track import Track

MOST_NODES = 500

_FEWEST_BEFORE, _FEWEST_AFTER, _MOST_EITHER_SIDE = 600, 300, 4096
_LABELS = 120
_LONGEST_LABEL = 40
_PARTNERS = 8
_ROWS_TO_FIND_PARTNERS = 1024


class Excerpt:
    """Rows `start:stop` of the columns `nodes`. It runs on past the alarm, to show if the change lasted."""

    def __init__(self, monitor: "Track", alarm: Alarm, earliest: int) -> None:
        length = alarm.row + 1 - alarm.change_row
        before, after = (
            min(max(length, least), _MOST_EITHER_SIDE) for least in (_FEWEST_BEFORE, _FEWEST_AFTER)
        )
        start = max(alarm.change_row - before, min(earliest, alarm.change_row), 0)
        spins = monitor.recent_spins(start, monitor.rows)
        self.alarm = alarm
        self.nodes = _nodes_to_keep(monitor, alarm, spins)
        self.start = self.stop = monitor.rows - len(spins)
        self.labels: dict[int, Any] = {}
        self.size = 0
        """In bytes."""
        # A column whose level moved is split anew after the alarm, which would look like a return to normal.
        shifted = any(change.kind == "shifted" for change in alarm.changes[:1])
        self.wanted_until = monitor.rows + (0 if shifted else after)
        self._label_step = (self.wanted_until - self.start) // _LABELS + 1
        self._pieces: list[PackedSpins] = []
        self._append(monitor, spins)

    def follow(self, monitor: "Track", next_alarm: Alarm | None) -> None:
        """Take the rows that have come since, up to the start of the next change."""
        if next_alarm is not None:
            self.wanted_until = min(self.wanted_until, max(next_alarm.change_row, self.alarm.row + 1))
            self.stop = min(self.stop, self.wanted_until)
        stop = min(monitor.rows, self.wanted_until)
        if stop > self.stop:
            spins = monitor.recent_spins(self.stop, stop)
            lost = stop - self.stop - len(spins)
            self._append(monitor, np.pad(spins, ((lost, 0), (0, 0))) if lost else spins)

    def spins(self) -> Spins:
        return np.vstack([spins_from_state(piece) for piece in self._pieces])[: self.stop - self.start]

    def _append(self, monitor: "Track", spins: Spins) -> None:
        self._pieces.append(spins_to_state(spins[:, self.nodes]))
        self.size += 2 * self._pieces[-1]["ups"].nbytes
        first, self.stop = self.stop + -self.stop % self._label_step, self.stop + len(spins)
        for row in range(first, self.stop, self._label_step):
            if (time := monitor.time_at(row)) is not None:
                self.labels[row] = short_label(time)


def short_label(time: Any) -> Any:
    return time[:_LONGEST_LABEL] if isinstance(time, str) else time


def _nodes_to_keep(monitor: "Track", alarm: Alarm, spins: Spins) -> Integers:
    """Of a large network: the nodes that are named, their closest partners, and an even sample."""
    names = monitor.names or ()
    if len(names) <= MOST_NODES:
        return np.arange(len(names), dtype=np.int64)
    wanted = {node for change in (*alarm.changes, *alarm.runners_up) for node in change.nodes}
    named = [position for position, name in enumerate(names) if name in wanted]
    rows = spins[:: len(spins) // _ROWS_TO_FIND_PARTNERS + 1].astype(np.float32)
    rows -= rows.mean(axis=0)
    partners = np.argsort(-np.abs(rows[:, named].T @ rows), axis=1, kind="stable")[:, :_PARTNERS]
    sample = np.linspace(0, len(names) - 1, MOST_NODES).astype(int)
    kept = list(dict.fromkeys([*named, *partners.T.ravel().tolist(), *sample.tolist()]))
    return np.sort(np.array(kept[:MOST_NODES], np.int64))
