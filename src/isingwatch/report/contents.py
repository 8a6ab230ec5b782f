"""What the page and the figure show, worked out once from a recorded run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from isingwatch.core.alarm import Alarm
from isingwatch.core.errors import InputError
from isingwatch.monitor.choice import learns_baseline
from isingwatch.monitor.monitor import Monitor
from isingwatch.monitor.record import Record
from isingwatch.report.network import Network, measured_network, modelled_network
from isingwatch.report.stretches import Stretches


@dataclass(frozen=True)
class Picture:
    stretches: Stretches
    network: Network
    labels: dict[int, Any]
    modelled: bool


class Contents:
    def __init__(self, monitor: Monitor, alarms: Sequence[Alarm]) -> None:
        if monitor.record is None:
            raise InputError("a report needs a monitor that was made with record=True")
        if monitor.rows == monitor.record.first_row:
            raise InputError("there is nothing to report: the monitor has read no rows")
        monitor.record.catch_up(monitor.leader)
        self.monitor, self.alarms = monitor, alarms
        self.record: Record = monitor.record

    @property
    def watched_rows(self) -> int:
        return self.monitor.rows - self.record.first_row - self.record.paused_rows

    def evidence(self) -> Iterator[list[tuple[int, float, float]]]:
        """The looks, as unbroken runs between the pauses."""
        looks = {look.row: (look.statistic, look.threshold) for look in self.record.looks}
        starts = [start for start, _ in reversed(self.record.pauses)]
        run: list[tuple[int, float, float]] = []
        for row, (statistic, threshold) in looks.items():
            while starts and starts[-1] <= row:
                starts.pop()
                if run:
                    yield run
                run = []
            run.append((row, round(max(statistic, 0), 2), round(threshold, 2)))
        if run:
            yield run

    def scene(self, index: int) -> Picture | None:
        """None for an alarm so old that its rows have been let go."""
        alarm, monitor = self.alarms[index], self.monitor
        excerpt = self.record.excerpts.get(alarm.row)
        if excerpt is None:
            return None
        stretches = Stretches(excerpt, monitor.names or ())
        if monitor.model is None or learns_baseline(monitor.model, monitor.settings, monitor.after):
            return Picture(stretches, measured_network(alarm, stretches), excerpt.labels, False)
        network = modelled_network(alarm, monitor.model, self.alarms[:index])
        return Picture(stretches, network, excerpt.labels, True)
