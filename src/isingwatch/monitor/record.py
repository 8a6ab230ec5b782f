"""What a report needs to know of a run, gathered as it goes. Its size is bounded, however long the run."""

import math
from itertools import groupby
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

from isingwatch.core.alarm import Alarm
from isingwatch.monitor.record_excerpt import Excerpt, short_label

if TYPE_CHECKING:
    from isingwatch.monitor.track import Track

MOST_LOOKS = 2000
MOST_LABELS = 2048
MOST_EXCERPTS = 200
MOST_EXCERPT_BYTES = 2**25

_SHORTEST_GAP = 4
_LONGEST_GAP = 65_536
"""Within the rows whose time labels the monitor holds."""
_FINEST, _COARSEST = 128, 2
"""A gap between looks is the rows watched so far, divided by something between these."""
_FREE_SECONDS, _SHARE_OF_RUN = 0.3, 0.6
_SAVING = 5
_NEAR_THRESHOLD = 0.85


class Look(NamedTuple):
    row: int
    statistic: float
    threshold: float


class _Pace:
    """Spaces the looks so that they take at most a share of the run's time.

    A look costs as much as scanning anything from ten rows to thirty thousand, depending on the rule,
    so the cost is measured. The length of the run is not known, so the gaps grow with it.
    """

    def __init__(self) -> None:
        self._credit = _FREE_SECONDS
        self._costs: list[float] = []
        self._idle_since: float | None = perf_counter()

    def evidence(self, monitor: "Track") -> tuple[float, float] | None:
        began = perf_counter()
        evidence = monitor.evidence()
        ended = perf_counter()
        if self._idle_since is not None:
            self._credit += _SHARE_OF_RUN * (began - self._idle_since)
        self._idle_since = ended
        if evidence is not None:
            # The first looks load compiled code, and the least of a few costs is proof against a hiccup.
            self._costs = [*self._costs[-2:], ended - began]
            self._credit -= min(self._costs) if len(self._costs) > 1 else 0
        return evidence

    def gap(self, watched: int, urgent: bool) -> int:
        affordable = self._credit / max(min(self._costs, default=0), 1e-9)
        divisor = min(max(affordable / _SAVING, _COARSEST), _FINEST)
        return max(int(watched / divisor / (2 if urgent else 1)), _SHORTEST_GAP)

    def __getstate__(self) -> dict[str, Any]:
        """Another process has another clock."""
        return vars(self) | {"_idle_since": None}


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
        self._pace = _Pace()

    def look(self, monitor: "Track", alarm: Alarm | None) -> None:
        """Called at `next_look`, and straight after each alarm."""
        evidence = self._pace.evidence(monitor) if alarm is None else (alarm.statistic, alarm.threshold)
        self._keep_rows(monitor, alarm)
        if evidence is None:
            gap = self._pause(monitor)
        else:
            self.description = self.description or monitor.describe()
            self._keep_look(Look(monitor.rows - 1, *evidence))
            watched = monitor.rows - self.first_row - self.paused_rows
            # Looking more often near the threshold shows the run-up to an alarm.
            gap = 1 if alarm else self._pace.gap(watched, evidence[0] > _NEAR_THRESHOLD * evidence[1])
        if self.excerpts and (wanted := next(reversed(self.excerpts.values())).wanted_until) > monitor.rows:
            gap = min(gap, wanted - monitor.rows)
        self._looked_at = monitor.rows
        self.next_look = monitor.rows + min(gap, _LONGEST_GAP)

    def catch_up(self, monitor: "Track") -> None:
        """Take in the rows since the last look. The run may go on afterwards."""
        if monitor.rows > self._looked_at:
            self.look(monitor, None)

    def _pause(self, monitor: "Track") -> int:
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

    def _keep_rows(self, monitor: "Track", alarm: Alarm | None) -> None:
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

    def _keep_labels(self, monitor: "Track") -> None:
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
