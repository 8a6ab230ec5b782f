"""What a report needs to know of a run, gathered as it goes."""

from typing import TYPE_CHECKING

from isingwatch.alarm import Alarm

if TYPE_CHECKING:
    from isingwatch.monitor.monitor import Monitor


class Record:
    def __init__(self, first_row: int) -> None:
        self.next_look = first_row + 1
        """The monitor calls `look` when it has read exactly this many rows."""
        self.looks: list[tuple[int, tuple[float, float] | None]] = []

    def look(self, monitor: "Monitor", alarm: Alarm | None) -> None:
        """Called at `next_look`, and straight after each alarm."""
        self.looks.append((monitor.rows - 1, monitor.evidence()))
        self.next_look = monitor.rows + max(16, monitor.rows // 64)
