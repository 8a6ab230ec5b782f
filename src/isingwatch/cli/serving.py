"""`--metrics`: tells the server of metrics how the monitor is doing."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from statistics import fmean, median
from typing import Any

from isingwatch.cli.feeds import Feed
from isingwatch.cli.narration import Narrator
from isingwatch.cli.pacing import Pace
from isingwatch.core.alarm import Alarm
from isingwatch.core.arrays import Json
from isingwatch.live.metrics import Metrics, MetricsServer, Status
from isingwatch.monitor.monitor import Monitor
from isingwatch.reading.series import labels_of
from isingwatch.report.alarm_words import describe_alarm

_SECONDS_BETWEEN_UPDATES = 0.1
_ROWS_FOR_SPACING = 16
_SECONDS_TO_BE_HISTORY = 600
"""An alarm whose row is so much later than expected was found in catching up."""
_UNIX_SECONDS = (1e9, 4e9)


class Serving:
    def __init__(
        self, address: str, hold: float, monitor: Monitor, feed: Feed, narrator: Narrator, saved: Json
    ) -> None:
        self._monitor, self._feed, self._narrator = monitor, feed, narrator
        self._metrics = Metrics(hold=hold, more_labels=self._more_labels)
        self._metrics.restore(saved.get("unseen_alarms", []))
        self._pace = Pace(_SECONDS_BETWEEN_UPDATES)
        self._rows, self._read_at = -1, time.time()
        self._gauges: dict[str, float | None] = {}
        # Before the first scrape, which must not see a restart as the end of an alarm.
        self._publish([], saved.get("alarms", 0))
        self._server = MetricsServer(address, self._metrics)
        narrator.tell(f"Metrics are at {self._server.url}.")

    def close(self) -> None:
        self._server.close()

    def state(self) -> Json:
        return {"unseen_alarms": self._metrics.state()}

    def update(self, new_alarms: Sequence[Alarm], alarms_ever: int) -> None:
        self._monitor.forget_scores()
        if new_alarms or self._pace.is_due():
            with self._pace.turn():
                self._publish(new_alarms, alarms_ever)

    def _publish(self, new_alarms: Sequence[Alarm], alarms_ever: int) -> None:
        monitor = self._monitor
        if monitor.rows != self._rows:
            self._rows, self._gauges = monitor.rows, self._measured()
        counters = {"rows": monitor.rows, "alarms": alarms_ever, "warnings": self._narrator.faults}
        # A fleet lists them by unit, and only the last are shown by name. Each unit counts its own rows.
        alarms = sorted(monitor.open_alarms, key=lambda alarm: (_unix_seconds(alarm.time) or 0, alarm.row))
        # An incident that began as a warning may have become critical since.
        worst = {(each.unit, each.row): each.severity for each in monitor.incidents}
        alarms = [replace(alarm, severity=worst[alarm.unit, alarm.row]) for alarm in alarms]
        adopted = [replace(alarm, severity=worst[alarm.unit, alarm.row]) for alarm in monitor.adopted_alarms]
        accepted = {(unit, row) for unit, track in monitor.tracks.items() for row in track.accepted}
        gauges = self._gauges | self._feed.gauges()
        oldest = time.time() - _SECONDS_TO_BE_HISTORY - (gauges["expected_lag_seconds"] or 0)
        current = [alarm for alarm in new_alarms if (_unix_seconds(alarm.time) or oldest) >= oldest]
        self._metrics.publish(Status(alarms, gauges, counters, adopted, accepted), new_alarms, current)

    def _more_labels(self, alarm: Alarm) -> tuple[dict[str, str], dict[str, str]]:
        """What the log says of it, and the labels by which its page can be routed."""
        summary, *details = describe_alarm(alarm)
        # With `group`, the suspects are no series.
        blamed = [*alarm.suspects[:1], *(node for change in alarm.changes[:1] for node in change.nodes[:1])]
        own = next(filter(None, map(labels_of, blamed)), {})
        if (by := self._monitor.settings.by) is not None:
            own[str(by)] = str(alarm.unit)
        return {"summary": summary, "began": details[0].strip()}, own

    def _measured(self) -> dict[str, float | None]:
        monitor, now = self._monitor, time.time()
        evidence = monitor.evidence()
        last = monitor.leader.rows if monitor.rows else 0
        labels = [monitor.time_at(row) for row in range(max(last - _ROWS_FOR_SPACING, 0), last)]
        # Rows without dates are as old as their reading.
        times = [when for when in map(_unix_seconds, labels) if when] or [self._read_at, now]
        self._read_at = now
        steps = [later - earlier for earlier, later in pairwise(sorted(set(times)))]
        return {
            "evidence_ratio": evidence[0] / evidence[1] if evidence and evidence[1] > 0 else None,
            "score": monitor.latest_score,
            "watched_ratio": monitor.watched_share,
            "excluded_ratio": fmean([track.excluded_share for track in monitor.tracks.values()] or [0]),
            "training": not monitor.trained,
            "last_row_timestamp_seconds": _unix_seconds(monitor.latest_time) or now,
            # A row of a long table, or on a clock, is complete only when the next begins.
            "expected_lag_seconds": 2 * median(steps or [0]),
        }


def _unix_seconds(label: Any) -> float | None:
    """A date without a zone is in this machine's, as a log that is written here would be."""
    if isinstance(label, str):
        with suppress(ValueError, OverflowError):
            return datetime.fromisoformat(label).timestamp()
    elif isinstance(label, int | float):
        for per_second in (1, 1e3, 1e6, 1e9):
            if _UNIX_SECONDS[0] <= label / per_second < _UNIX_SECONDS[1]:
                return label / per_second
    return None
