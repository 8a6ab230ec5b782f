"""What each unit's rows pass through before they are watched: repeats are dropped, and `every` is applied."""

from typing import NamedTuple

import numpy as np

from isingwatch.core.alarm import Note
from isingwatch.core.arrays import Floats, Integers, Json
from isingwatch.core.durations import microseconds
from isingwatch.core.errors import InputError
from isingwatch.core.settings import Settings
from isingwatch.reading.intake import Batch
from isingwatch.reading.stamps import INSTANT, WALL
from isingwatch.reading.table import Faults
from isingwatch.timing.rows import Pile, Rows, joined
from isingwatch.timing.succession import Succession


class Gate(NamedTuple):
    succession: Succession
    waiting: Pile | None = None
    """The rows of the step of `every` that has not ended."""

    def admit(
        self,
        rows: Rows,
        batch: Batch,
        settings: Settings,
        faults: Faults,
        notes: list[Note],
        *,
        may_resume: bool,
    ) -> tuple[Rows, "Gate"]:
        """Those of `rows` that can be watched now, and the gate after them. `notes` count from the first."""
        clock = batch.intake.clock
        if clock is None or rows.stamps is None:
            if spans := settings.spans:
                raise InputError(
                    f"{spans[0]} is a span of time, but the rows have no times: name their column with --time"
                    + ", or give a number of rows" * (spans[0] != "every")
                )
            return rows, self
        width = None if batch.table and batch.table.on_clock else microseconds(settings.every)
        rows, succession = self.succession.sift(rows, faults, clock.name, notes, may_resume=may_resume)
        if width is not None:
            notes[:] = [Note(0, note.text) for note in notes]
        if width is None or not len(rows):
            return rows, Gate(succession, self.waiting)
        steps = _steps(rows if self.waiting is None else joined([self.waiting.top[-1:], rows]), width)
        if (steps == steps[0]).all():
            return rows[:0], Gate(succession, Pile.on(self.waiting, rows))
        rows = rows if self.waiting is None else joined([self.waiting.joined(), rows])
        steps = _steps(rows, width)
        starts = np.flatnonzero(np.append(True, steps[1:] != steps[:-1]))
        return _averaged(rows[: starts[-1]], starts[:-1], width), Gate(
            succession, Pile.on(None, rows[starts[-1] :])
        )

    def flush(self, settings: Settings) -> tuple[Rows | None, "Gate"]:
        """The last step, now that the input has ended."""
        width = microseconds(settings.every)
        if self.waiting is None or width is None:
            return None, self
        return _averaged(self.waiting.joined(), np.zeros(1, np.int64), width), Gate(self.succession)

    def state(self) -> Json:
        return {"succession": self.succession.state(), "waiting": self.waiting and self.waiting.state()}

    @classmethod
    def restored(cls, state: Json) -> "Gate":
        return cls(Succession.restored(state["succession"]), Pile.restored(state["waiting"]))


def _steps(rows: Rows, width: int) -> Floats:
    """By the wall, so that a day runs from local midnight. A row with no time goes with the one before."""
    assert rows.stamps is not None
    steps = rows.stamps[:, WALL] // width
    return np.nan_to_num(steps[np.maximum.accumulate(np.arange(len(steps)) * (steps == steps))], nan=-np.inf)


def _averaged(rows: Rows, starts: Integers, width: int) -> Rows:
    """A row for each step, labelled by its start: the mean of each column, or the last of its categories."""
    assert rows.stamps is not None
    present = rows.values == rows.values
    latest = np.maximum.reduceat(present * np.arange(1, len(rows) + 1)[:, None], starts) - 1
    last = np.where(latest < 0, np.nan, np.take_along_axis(rows.values, latest, axis=0))
    # About the last value, so that the mean of equal values is exactly that value.
    owners = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(rows)))
    apart = np.add.reduceat(np.where(present, rows.values - last[owners], 0), starts)
    is_numeric = [name not in rows.naming.categories for name in rows.naming.names]
    values = last + apart / np.maximum(np.add.reduceat(present, starts, dtype=np.int64), 1) * is_numeric
    stamps = rows.stamps[starts]
    stamps = stamps - stamps[:, [WALL]] % width
    labels = rows.naming.scale.labels(stamps) if rows.naming.scale else stamps[:, INSTANT]
    return Rows(values, rows.naming, rows.arrived[starts], labels, stamps)
