"""What a report needs to know of a run, gathered as it goes. Its size is bounded, however long the run."""

import math
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from isingwatch.alarm import Alarm
from isingwatch.monitor.record_excerpt import Excerpt, short_label

if TYPE_CHECKING:
    from isingwatch.monitor.monitor import Monitor

MOST_LOOKS = 2000
MOST_LABELS = 2048
MOST_EXCERPTS = 200
MOST_EXCERPT_BYTES = 2**25

_SHORTEST_GAP, _LONGEST_GAP = 8, 4096
_NEAR_THRESHOLD = 0.85


class Look(NamedTuple):
    row: int
    statistic: float
    threshold: float


class Record:
    def __init__(self, first_row: int) -> None:
        self.first_row = first_row
        self.next_look = first_row + 1
        """The monitor calls `look` when it has read exactly this many rows."""
        self.looks: list[Look] = []
        self.pauses: list[list[int]] = []
        """The latest stretches `start:stop` in which the monitor was learning, to within a few rows."""
        self.paused_rows = 0
        self.labels: dict[int, Any] = {}
        """The time labels of evenly spaced rows."""
        self.first_label: Any = None
        self.excerpts: dict[int, Excerpt] = {}
        """The rows around each of the latest alarms, by the alarm's row."""
        self.description: list[str] = []
        """What the monitor said of itself when it began to watch."""
        self._looked_at = self._next_label = first_row
        self._label_step = 1

    def look(self, monitor: "Monitor", alarm: Alarm | None) -> None:
        """Called at `next_look`, and straight after each alarm."""
        evidence = monitor.evidence() if alarm is None else (alarm.statistic, alarm.threshold)
        self._keep_rows(monitor, alarm)
        if evidence is None:
            gap = self._pause(monitor)
        else:
            self.description = self.description or monitor.describe()
            self._keep_look(Look(monitor.rows - 1, *evidence))
            gap = 1 if alarm is not None else self._gap(monitor, *evidence)
        self._looked_at = monitor.rows
        self.next_look = monitor.rows + min(gap, _LONGEST_GAP)

    def catch_up(self, monitor: "Monitor") -> None:
        """Take in the rows since the last look. The run may go on afterwards."""
        if monitor.rows > self._looked_at:
            self.look(monitor, None)

    def _gap(self, monitor: "Monitor", statistic: float, threshold: float) -> int:
        """Rows until the next look, which costs as much as scanning a thousand rows or more.

        The length of the run is not known, so the gaps grow with it. Small networks can afford more looks.
        The clock is not consulted, so that the same input always gives the same page.
        """
        watched = monitor.rows - self.first_row - self.paused_rows
        closeness = min(max(1600 // len(monitor.names or "?"), 8), 64)
        gap = min(watched // closeness, _LONGEST_GAP)
        if statistic > _NEAR_THRESHOLD * threshold:
            gap //= 3
        return max(gap, _SHORTEST_GAP if closeness > 8 else 2 * _SHORTEST_GAP)

    def _pause(self, monitor: "Monitor") -> int:
        if not self.pauses or self.pauses[-1][1] < self._looked_at:
            self.pauses = [*self.pauses[1 - MOST_LOOKS :], [self._looked_at, self._looked_at]]
        self.pauses[-1][1] = monitor.rows
        self.paused_rows += monitor.rows - self._looked_at
        if monitor.rows < monitor.training_rows:
            return max(monitor.training_rows - 1 - monitor.rows, 1)
        return max((monitor.rows - self.pauses[-1][0]) // 8, _SHORTEST_GAP)

    def _keep_look(self, look: Look) -> None:
        if self.pauses and self.pauses[-1][1] == self._looked_at == look.row:
            self.pauses[-1][1] += 1
            self.paused_rows += 1
        if math.isfinite(look.statistic):
            self.looks.append(look)
        if len(self.looks) > MOST_LOOKS:
            # Keep the peaks, so that thinning never hides how near an alarm came.
            width = 2 * (look.row - self.first_row) // MOST_LOOKS + 1
            self.looks = [
                max(near, key=lambda each: each.statistic - each.threshold)
                for _, near in groupby(self.looks, lambda each: each.row // width)
            ]

    def _keep_rows(self, monitor: "Monitor", alarm: Alarm | None) -> None:
        self._keep_labels(monitor)
        if self.excerpts:
            next(reversed(self.excerpts.values())).follow(monitor, alarm)
        if alarm is None:
            return
        latest = next(reversed(self.excerpts.values()), None)
        self.excerpts[alarm.row] = Excerpt(monitor, alarm, 0 if latest is None else latest.alarm.change_row)
        size = sum(excerpt.size for excerpt in self.excerpts.values())
        while len(self.excerpts) > (MOST_EXCERPTS if size <= MOST_EXCERPT_BYTES else 1):
            size -= self.excerpts.pop(next(iter(self.excerpts))).size

    def _keep_labels(self, monitor: "Monitor") -> None:
        if self._next_label == self.first_row:
            self.first_label = monitor.time_at(self.first_row)
        if monitor.time_at(monitor.rows - 1) is None and not self.labels:
            self._next_label = monitor.rows
            return
        while monitor.rows - self.first_row > MOST_LABELS * self._label_step:
            self._label_step *= 2
            self.labels = {row: time for row, time in self.labels.items() if row % self._label_step == 0}
        first = self._next_label + -self._next_label % self._label_step
        for row in range(first, monitor.rows, self._label_step):
            self.labels[row] = short_label(monitor.time_at(row))
        self._next_label = monitor.rows
