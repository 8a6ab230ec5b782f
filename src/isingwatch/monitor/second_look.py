"""A cycle that training was too short to show raises alarms every day, or every week, for ever.

So once alarms recur, the rows that follow are held, and a cycle is looked for in them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from isingwatch.core.arrays import Json
from isingwatch.core.durations import DAY, WEEK
from isingwatch.core.settings import Settings
from isingwatch.timing.pace import Pace
from isingwatch.timing.rows import Pile, Rows

_SPANS = {DAY: 3 * DAY, WEEK: 15 * DAY}
_FEWEST_ALARMS = 2
"""Before rows are held, and there must be another among them. One fault never puts a baseline in doubt."""
_MOST_ROWS, _MOST_CELLS = 131_072, 2**23


@dataclass
class SecondLook:
    alarms: int = 0
    lengths: list[int] = field(default_factory=list)
    """It looks when so many rows are held."""
    held: Pile | None = None

    @property
    def rows_left(self) -> float:
        return self.lengths[0] - (self.held.rows if self.held else 0) if self.lengths else math.inf

    def hear_alarm(self, pace: Pace, columns: int, training_rows: int) -> None:
        self.alarms += 1
        if self.alarms >= _FEWEST_ALARMS and not self.lengths:
            lengths = (round(span / pace.step) for cycle, span in _SPANS.items() if cycle > pace.turn)
            most = min(_MOST_ROWS, _MOST_CELLS // columns)
            self.alarms, self.lengths = 0, [length for length in lengths if training_rows < length <= most]

    def take(self, rows: Rows, old: Pace, note: Callable[[str], None]) -> tuple[Rows, Pace] | None:
        """At most `rows_left`. Once they show a longer cycle than the `old` pace has: all, and their pace."""
        self.held = held = Pile.on(self.held, rows)
        if self.rows_left:
            return None
        self.lengths = self.lengths[1:]
        self.held = held if self.lengths else None
        if not self.alarms:
            return None
        whole, found = held.joined(), list[str]()
        pace = Pace.of(whole, Settings(), found.append)
        if pace is None or pace.turn <= old.turn:
            return None
        note(
            f"{' '.join(found)} Training was too short to show this, so it may have caused earlier alarms. "
            f"The baseline is now the last {len(whole):,} rows."
        )
        self.alarms, self.lengths, self.held = 0, [], None
        return whole, pace

    def state(self) -> Json:
        return {"alarms": self.alarms, "lengths": self.lengths, "held": self.held and self.held.state()}

    @classmethod
    def restored(cls, state: Json) -> "SecondLook":
        return cls(state["alarms"], state["lengths"], Pile.restored(state["held"]))
