"""What each unit's rows pass through first: repeats are dropped, and `when` and `every` are applied."""

from typing import NamedTuple

import numpy as np

from isingwatch.core.alarm import Note
from isingwatch.core.arrays import Floats, Integers, Json
from isingwatch.core.durations import HOUR, microseconds
from isingwatch.core.errors import InputError
from isingwatch.core.settings import Settings
from isingwatch.reading.intake import Batch
from isingwatch.reading.stamps import INSTANT, WALL
from isingwatch.reading.table import Faults
from isingwatch.timing.covers import IDLE
from isingwatch.timing.holding import Holding
from isingwatch.timing.rows import Pile, Rows, joined
from isingwatch.timing.succession import Succession

_STEPS_LATE = 2


class Gate(NamedTuple):
    succession: Succession
    waiting: Pile | None = None
    """The rows of the step of `every` that has not ended."""
    step: float = -np.inf
    """The instant at which that one began."""
    holding: Holding = Holding()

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
            rows, holding = self._where_it_holds(rows, batch, settings)
            return rows, self if holding is self.holding else self._replace(holding=holding)
        width = None if batch.table and batch.table.on_clock else microseconds(settings.every)
        rows, succession = self.succession.sift(rows, faults, clock.name, notes, may_resume=may_resume)
        rows, holding = self._where_it_holds(rows, batch, settings)
        if width is None or not len(rows):
            return rows, Gate(succession, self.waiting, self.step, holding)
        steps = _steps(rows, width, self.step)
        starts = np.flatnonzero(steps != np.append(self.step if self.waiting else steps[0], steps[:-1]))
        notes[:] = [Note(int(starts.searchsorted(note.row, "right")), note.text) for note in notes]
        if not len(starts):
            return rows[:0], Gate(succession, Pile.on(self.waiting, rows), float(steps[0]), holding)
        gate, ended = (
            Gate(succession, Pile.on(None, rows[starts[-1] :]), float(steps[-1]), holding),
            rows[: starts[-1]],
        )
        held = self.waiting.rows if self.waiting else 0
        whole = joined([self.waiting.joined(), ended]) if self.waiting else ended
        began = np.append(self.step if held else steps[0], steps[starts[:-1]])
        # A step arrives with the row that ends it, which keeps the order of units the same in any batch.
        return _averaged(whole, np.append(0, held + starts[:-1]), began, rows.arrived[starts]), gate

    def _where_it_holds(self, rows: Rows, batch: Batch, settings: Settings) -> tuple[Rows, Holding]:
        if batch.truths is None or not len(rows):
            return rows, self.holding
        truths = batch.truths[rows.arrived - (batch.intake.rows - len(batch.values))]
        holds, holding = self.holding.after(truths, rows.stamps, settings)
        return rows if holds.all() else rows.covered(~holds, IDLE), holding

    def flush(self, settings: Settings) -> tuple[Rows | None, "Gate"]:
        """The last step, now that the input has ended. Any more of its rows will go with the next."""
        width = microseconds(settings.every)
        if self.waiting is None or width is None:
            return None, self
        rows = self.waiting.joined()
        last = _averaged(rows, np.zeros(1, np.int64), np.array([self.step]), rows.arrived[-1:])
        return last, self._replace(waiting=None, step=self.step + width)

    def state(self) -> Json:
        waiting = self.waiting and self.waiting.state()
        return {
            "succession": self.succession.state(),
            "waiting": waiting,
            "step": self.step,
            "holding": list(self.holding),
        }

    @classmethod
    def restored(cls, state: Json) -> "Gate":
        when, truths, rows, since = state.get("holding", Holding())
        holding = Holding(when, tuple(truths), rows, since)
        return cls(
            Succession.restored(state["succession"]), Pile.restored(state["waiting"]), state["step"], holding
        )


def _steps(rows: Rows, width: int, current: float) -> Floats:
    """The instant at which each row's step begins. Steps go by the wall, so a day runs from local midnight.

    A row with no time, or one that is a little late, goes with the step that is under way.
    """
    assert rows.stamps is not None
    steps = np.append(current, rows.stamps[:, INSTANT] - rows.stamps[:, WALL] % width)
    # A long step stays one when the clocks change in it, and so its start seems to move.
    moves, least = steps[1:] - steps[:-1], min(width / 2, 2 * HOUR)
    if not ((moves == 0) | (moves > least)).all():
        for position, step in enumerate(steps.tolist()):
            if step > current + least or step < current - _STEPS_LATE * width:
                current = step
            steps[position] = current
    return steps[1:]


def _averaged(rows: Rows, starts: Integers, began: Floats, arrived: Integers) -> Rows:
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
    # The zone is that of the step's first row that has a time.
    is_timed = np.isfinite(rows.stamps[:, INSTANT])
    first = np.minimum.reduceat(np.where(is_timed, np.arange(len(rows)), len(rows)), starts)
    offsets = np.append(rows.stamps[:, WALL] - rows.stamps[:, INSTANT], np.nan)[first]
    stamps = np.array([np.where(offsets == offsets, began, np.nan), began + offsets]).T
    labels = rows.naming.scale.labels(stamps) if rows.naming.scale else stamps[:, INSTANT]
    steps = Rows(values, rows.naming, arrived, labels, stamps)
    if rows.covers is None:
        return steps
    # The mean of a few rows is so much noisier than the others that it would look like a fault.
    is_idle = 2 * np.bincount(owners, rows.covers.astype(bool)) > np.bincount(owners)
    return steps.covered(is_idle, IDLE) if is_idle.any() else steps
