"""What all the units of one monitor share."""

import math
from bisect import bisect_right
from collections import deque
from dataclasses import dataclass, field

from isingwatch.core.alarm import Node, Note
from isingwatch.core.settings import Settings
from isingwatch.core.workers import Workers
from isingwatch.model.ising import Ising
from isingwatch.monitor.record_log import Log

_MOST_NOTES = 1000
_GROWTH = 1.25


@dataclass
class Kit:
    settings: Settings
    model: Ising | None
    after: Ising | None
    workers: Workers
    trace: bool
    log: Log | None
    """Only with `record`."""
    notes: deque[Note] = field(default_factory=lambda: deque(maxlen=_MOST_NOTES))

    def note(self, unit: Node | None, row: int, text: str) -> None:
        self.notes.append(Note(row, text if unit is None else f"Unit {unit}: {text}"))
        if self.log:
            self.log.notes.append(self.notes[-1])


@dataclass(frozen=True)
class Crowd:
    """How the false alarms are shared among units, whose final number nobody knows."""

    arrivals: tuple[int, ...] = ()
    """The input's row at which each unit first came."""

    def count_at(self, row: int) -> int:
        return max(bisect_right(self.arrivals, row), 1)

    def outgrows(self, count: int) -> float:
        """The row from which a share that was set for `count` units is too large."""
        more = int(_GROWTH * count)
        return self.arrivals[more] if more < len(self.arrivals) else math.inf

    @staticmethod
    def times_arl(count: int, *, is_alone: bool) -> float:
        """Units that come one after another never meet the later ones, so their shares must add up anyway."""
        return 2 * count * (1 + math.log(count)) ** 2 if is_alone else count
