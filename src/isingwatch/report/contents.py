"""What the page and the figure show, worked out once from a recorded run."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from isingwatch.core.alarm import Alarm, Incident
from isingwatch.core.errors import InputError
from isingwatch.monitor.choice import learns_baseline
from isingwatch.monitor.ledger import Ledger
from isingwatch.monitor.monitor import Monitor
from isingwatch.monitor.record import MOST_LOOKS, Record, peaks
from isingwatch.monitor.record_excerpt import badness
from isingwatch.report.network import Network, measured_network, modelled_network
from isingwatch.report.stretches import Stretches


class Contents:
    def __init__(self, monitor: Monitor) -> None:
        if monitor.log is None:
            raise InputError("a report needs a monitor that was made with record=True")
        self.monitor, self.log = monitor, monitor.log
        self.records: dict[Any, Record] = {}
        """Of each unit that has read a row."""
        for unit, track in monitor.tracks.items():
            if track.record is not None and track.rows > track.record.first_row:
                track.record.catch_up(track)
                self.records[unit] = track.record
        if not self.records:
            raise InputError("there is nothing to report: the monitor has read no rows")
        self.alarms_of: dict[Any, list[Alarm]] = defaultdict(list)
        for alarm in self.log.alarms:
            self.alarms_of[alarm.unit].append(alarm)
        self.watched = {
            unit: record.watched_rows(monitor.tracks[unit]) for unit, record in self.records.items()
        }

    @cached_property
    def incidents(self) -> list[Incident]:
        """The open ones first, and then the worst."""
        found = self.monitor.incidents
        if self.monitor.stopped and self.log.alarms:
            # Other units may have got as far as an alarm in the same call, but only the first was raised.
            found = [incident for incident in found if incident.alarms[0] in self.log.alarms]
        # A unit that has been forgotten took its ledger with it.
        for unit in [unit for unit in self.alarms_of if unit not in self.monitor.tracks]:
            ledger = Ledger(lambda row: None)
            for alarm in self.alarms_of[unit]:
                ledger.enter(alarm)
            lost: dict[str, Any] = {"state": "forgotten"}
            found += [
                replace(each, **lost) if each.state == "open" else each for each in ledger.incidents.values()
            ]
        return sorted(
            found, key=lambda each: (each.state != "open", each.state == "withdrawn", -badness(each))
        )

    def evidence(self, unit: Any, most: int = MOST_LOOKS) -> Iterator[list[tuple[int, float, float]]]:
        """About so many looks, as unbroken runs between the pauses."""
        record = self.records[unit]
        looks = {look.row: (look.statistic, look.threshold) for look in peaks(record.looks, most)}
        starts = [start for start, _ in reversed(record.pauses)]
        run: list[tuple[int, float, float]] = []
        for row, (statistic, threshold) in looks.items():
            while starts and starts[-1] <= row:
                starts.pop()
                if run:
                    yield run
                run = []
            run.append((row, round(min(max(statistic, 0), 1e9), 2), round(threshold, 2)))
        if run:
            yield run

    def scene(self, alarm: Alarm) -> tuple[Stretches, Network] | None:
        """None for an alarm so old that its rows have been let go."""
        monitor, others = self.monitor, self.alarms_of[alarm.unit]
        excerpt = self.log.excerpts.get((alarm.unit, alarm.row))
        if excerpt is None:
            return None
        stretches = Stretches(
            excerpt, alarm, [other.change_row for other in others if other.row != alarm.row]
        )
        if monitor.model is None or learns_baseline(monitor.model, monitor.settings, monitor.after):
            return stretches, measured_network(alarm, stretches.names, stretches.before, stretches.after)
        return stretches, modelled_network(
            alarm, monitor.model, [each for each in others if each.row < alarm.row]
        )
