"""A fault that comes back soon after its end is flapping, and would raise an alarm each time."""

from collections.abc import Sequence
from dataclasses import dataclass, field

_SOON = 64


@dataclass
class Relapses:
    """No columns stands for the whole network."""

    ends: list[tuple[int, list[int]]] = field(default_factory=list)
    """The first normal row of each of the latest, and its columns."""

    def add(self, row: int, columns: list[int]) -> None:
        self.ends = [*(each for each in self.ends if row - each[0] <= _SOON), (row, columns)]

    def pause(self, start: int, columns: Sequence[int]) -> int:
        """The normal rows before this start if it is a relapse, and otherwise 0."""
        pauses = (start - row for row, own in self.ends if {*own} & {*columns} or not (own or columns))
        return max((pause for pause in pauses if 0 < pause <= _SOON), default=0)
