"""What the guard knows of each column. The layouts are part of the saved state."""

from typing import NamedTuple

import numpy as np

from isingwatch.core.arrays import Floats, Values

RUN = 3
"""The readings that make a fault. Fewer are wild cells."""
DELAY = 8
"""The rows before a new reading counts as shown, so that a steep ramp cannot vouch for itself."""
HOURS = 24
_MOST_MODES = 6

NOTHING, LEVEL, HOUR, JUMP, FROZEN, SILENT = range(6)
"""What a column can be found to do."""

# The rows of `Tables.running`, which change with every reading.
LAST, BEFORE, EARLIER, STEP, MEDIAN, HELD, MOVES, STAY = range(8)
LOW, HIGH, OTHER, LONGEST_HELD, BUSY, FLAGGED = range(8, 14)

RECORD = np.dtype([("usual", float), ("once", float)])
"""The largest of something that was no alarm or came twice, and the largest that was an alarm."""
STREAK = np.dtype([("length", np.int64), ("size", float), ("limit", float), ("first_row", np.int64)])
"""Of readings that are all far out: the least of their distances, and the limit for that."""
MODE = np.dtype([("low", float), ("high", float), ("readings", float), ("alarms", np.int64)])
"""A range of values that a column has shown."""
COLUMN = np.dtype(
    [
        ("has_levels", np.bool_),
        ("has_many_values", np.bool_),
        ("found", np.int64),
        ("first_row", np.int64),
        ("last_row", np.int64),
        ("first_day", float),
        ("readings_by_then", float),
        ("readings", float),
        ("modes", np.int64),
        ("home", np.int64),
        ("learns_until", np.int64),
        ("anchor", float),
        ("older_anchor", float),
        ("left", float),
        ("origin", float),
        ("leap", float),
        *((name, STREAK) for name in ("level", "hour", "jump", "frozen", "silent")),
        *((name, RECORD) for name in ("hour_record", "jump_record", "frozen_record", "silent_record")),
    ]
)
"""`home` is the mode of the latest reading, and the anchors are the two readings before a large step. The
last fault began with a `leap` from an `origin`."""


class Tables(NamedTuple):
    """The last axis of each is the columns."""

    running: Floats
    columns: Values
    modes: Values
    hours: Floats
    """Hour of the day x (lowest, highest)."""
    unlearned: Floats
    """The readings of the last `DELAY` rows that were outside their mode or hour. The rows wrap round."""

    def copy(self) -> "Tables":
        # Records are copied field by field unless they are taken as bytes.
        return Tables(*(np.array(each.view(np.uint8), order="C").view(each.dtype) for each in self))

    @classmethod
    def empty(cls, count: int) -> "Tables":
        running, columns = np.zeros((FLAGGED + 1, count)), np.zeros(count, COLUMN)
        running[[LAST, BEFORE, EARLIER, OTHER]], running[BUSY], columns["first_day"] = np.nan, 1, np.inf
        hours = np.empty((HOURS, 2, count))
        hours[:, 0], hours[:, 1] = np.inf, -np.inf
        modes = np.zeros((_MOST_MODES + 1, count), MODE)
        return cls(running, columns, modes, hours, np.full((DELAY, count), np.nan))
