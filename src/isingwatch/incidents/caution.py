"""How far the tests have shown, out of sample, that their limits are too low for this table."""

from collections import Counter
from dataclasses import dataclass, field

from isingwatch.detect.crossing import Aspect

_PER_WARNING, _MOST = 0.15, 2.0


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
