"""Watching a whole table in one call."""

from collections.abc import Iterable
from os import PathLike
from typing import Any

from isingwatch.alarm import Alarm
from isingwatch.arrays import Floats
from isingwatch.model.ising import Ising
from isingwatch.monitor.monitor import Monitor
from isingwatch.reading.files import pieces


class Alarms(list[Alarm]):
    """The alarms of one run, oldest first."""

    def __init__(self, alarms: Iterable[Alarm], monitor: Monitor) -> None:
        super().__init__(alarms)
        self.monitor = monitor
        self.notes = monitor.take_notes()

    @property
    def statistics(self) -> Floats:
        return self.monitor.statistics


def watch(table: Any, model: Ising | str | PathLike[str] | None = None, **options: Any) -> Alarms:
    """Watch a whole table. `options` are those of `Monitor`."""
    monitor, alarms = Monitor(model, **options), []
    for piece in pieces(table, monitor.settings):
        alarms += monitor.update(piece)
        if monitor.stopped:
            break
    monitor.finish()
    return Alarms(alarms, monitor)
