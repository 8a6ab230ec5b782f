"""What past incidents teach: that the limits are too low for this table, or that a fault comes back."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from isingwatch.detect.crossing import Aspect

_PER_WARNING, _MOST = 0.15, 2.0
_SOON = 64


@dataclass
class Warnings:
    """Each is a crossing that the table's own past made look ordinary. On a steady table there are none."""

    lapsing: list[tuple[int, Aspect]] = field(default_factory=list)
    """The row at which each is forgotten, and what it was about."""

    def add(self, row: int, aspect: Aspect, arl: float) -> None:
        self.lapsing = [
            *(each for each in self.lapsing if each[0] > row),
            (row + int(min(arl, 2**60)), aspect),
        ]

    def caution(self, row: int) -> dict[Aspect, float]:
        """The factor for the limits of each aspect."""
        counts = Counter(aspect for until, aspect in self.lapsing if until > row)
        return {aspect: min(1 + _PER_WARNING * count, _MOST) for aspect, count in counts.items()}


@dataclass
class Relapses:
    """A fault that comes back soon after its end is flapping, and would raise an alarm each time."""

    ends: list[tuple[int, list[int]]] = field(default_factory=list)
    """The first normal row of each of the latest, and its columns."""

    def add(self, row: int, columns: list[int]) -> None:
        self.ends = [*(each for each in self.ends if row - each[0] <= _SOON), (row, columns)]

    def pause(self, start: int, columns: Sequence[int]) -> int:
        """The normal rows before this start, if it is a relapse. No columns stands for the whole network."""
        pauses = (start - row for row, own in self.ends if {*own} & {*columns} or not (own or columns))
        return max((pause for pause in pauses if 0 < pause <= _SOON), default=0)
