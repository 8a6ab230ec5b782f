"""A finished table, read whole: a reference, or a history to look back on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from isingwatch.core.alarm import Node, Note
from isingwatch.core.arrays import Floats, Integers, Json
from isingwatch.core.errors import InputError
from isingwatch.core.settings import Settings
from isingwatch.reading.files import pieces
from isingwatch.reading.intake import Intake
from isingwatch.reading.signals import MOST_CATEGORIES
from isingwatch.reading.table import Faults, Table
from isingwatch.timing.gate import Gate
from isingwatch.timing.pace import Pace, refuse_stacked_units
from isingwatch.timing.rows import Rows, check_unit_count, joined, rows_of_units
from isingwatch.timing.succession import Succession
from isingwatch.timing.timeline import Timeline, spread

_ROWS_TO_SEE_UNITS = 2000


@dataclass(frozen=True)
class Recording:
    """One unit's rows."""

    rows: Rows
    values: Floats
    """Those rows in their places, with blank ones for the gaps in time. Cycles start at its first."""
    places: Integers
    """Of each of `rows`, in `values`."""
    pace: Pace | None
    settings: Settings
    """With every span of time, and every cycle that was found, in rows."""
    notes: list[Note]

    @classmethod
    def of(cls, rows: Rows, settings: Settings, notes: list[Note]) -> "Recording":
        notes = list(notes)
        refuse_stacked_units(rows[:_ROWS_TO_SEE_UNITS])
        pace = Pace.of(rows, settings, lambda text: notes.append(Note(0, text)))
        places = Timeline(pace).place(len(rows), rows.stamps)
        values = np.asarray(spread(rows.values, places, 0), float)
        return cls(rows, values, places, pace, settings if pace is None else pace.in_rows(settings), notes)

    def state(self) -> Json:
        return {"rows": self.rows.state()}

    @classmethod
    def restored(cls, state: Json, settings: Settings) -> "Recording":
        return cls.of(Rows.restored(state["rows"]), settings, [])


def read_whole(
    table: Any, settings: Settings, *, most_rows: int | None = None
) -> tuple[dict[Node | None, Recording], Intake]:
    """Anything that `watch` takes, by unit (None without `by`). With `most_rows`, the latest of each unit."""
    intake = Intake(settings, most_categories=MOST_CATEGORIES)
    readers: dict[Node | None, _Reader] = {}
    shared: list[Note] = []
    for piece in pieces(table, settings):
        batch = intake.read(piece)
        shared += [Note(0, text) for text in (batch.table.notes if batch.table else ())]
        faults, intake = Faults(batch.table or Table([]), intake.rows), batch.intake
        for unit, rows in rows_of_units(batch, faults) if len(batch.values) else ():
            reader = readers.setdefault(unit, _Reader(most_rows))
            rows, reader.gate = reader.gate.admit(
                rows, batch, settings, faults, reader.note, may_resume=False
            )
            reader.keep(rows)
        faults.settle()
        check_unit_count(len(readers))
    if not readers:
        raise InputError("the table has no rows")
    recordings = {}
    for unit, reader in readers.items():
        reader.keep(reader.gate.flush(settings)[0])
        rows = joined(reader.parts)[-(most_rows or 0) :]
        recordings[unit] = Recording.of(rows, replace(settings, train=None), shared + reader.notes)
    return recordings, intake


class _Reader:
    def __init__(self, most_rows: int | None) -> None:
        self.gate, self._most_rows, self._held = Gate(Succession()), most_rows, 0
        self.parts: list[Rows] = []
        self.notes: list[Note] = []

    def note(self, row: int, text: str) -> None:
        self.notes.append(Note(self._held + row, text))

    def keep(self, rows: Rows | None) -> None:
        if rows:
            self.parts.append(rows.copy())
            self._held += len(rows)
        while self._most_rows and self.parts and self._held - len(self.parts[0]) >= self._most_rows:
            self._held -= len(self.parts.pop(0))
