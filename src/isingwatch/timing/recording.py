"""A finished table, read whole: a reference, or a history to look back on."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from isingwatch.core.alarm import Node, Note
from isingwatch.core.arrays import Floats, Integers, Json
from isingwatch.core.durations import microseconds
from isingwatch.core.errors import InputError
from isingwatch.core.settings import Settings
from isingwatch.reading.files import pieces
from isingwatch.reading.intake import Batch, Intake
from isingwatch.reading.signals import MOST_CATEGORIES
from isingwatch.reading.stamps import INSTANT
from isingwatch.reading.table import Faults, Table
from isingwatch.timing.excluding import check_exclusions, check_fit, is_timed, with_exclusions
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
    def of(cls, rows: Rows, settings: Settings, notes: list[Note], *, is_reference: bool) -> "Recording":
        """In a reference, as in a watched table, rows that are excluded whole are a gap."""
        notes = list(notes)
        refuse_stacked_units(rows[:_ROWS_TO_SEE_UNITS])
        pace = Pace.of(rows, settings, lambda text: notes.append(Note(0, text)))
        left_out = rows.left_out if is_reference else None
        places = Timeline(pace).place(len(rows), rows.stamps, left_out, settings.period_rows)
        values = np.asarray(spread(rows.values, places, 0), float)
        return cls(rows, values, places, pace, settings if pace is None else pace.in_rows(settings), notes)

    @property
    def marked_values(self) -> Floats:
        """As `values`, but with `EXCLUDED` where that is why a cell is blank."""
        if self.rows.covers is None:
            return self.values
        return spread(self.rows.marked_values(self.rows.naming.names), self.places, 0)

    def row_at(self, place: int) -> int:
        return int(self.places.searchsorted(place))

    def state(self) -> Json:
        return {"rows": self.rows.state()}

    @classmethod
    def restored(cls, state: Json, settings: Settings) -> "Recording":
        return cls.of(Rows.restored(state["rows"]), settings, [], is_reference=True)


class WholeReader:
    """Reads anything that `watch` takes, as it would."""

    def __init__(
        self, settings: Settings, most_categories: int = MOST_CATEGORIES, *, is_stacked: bool = False
    ) -> None:
        """If it `is_stacked`, no column names the units: the next begins wherever time goes back."""
        self._settings, self._is_stacked = settings, is_stacked
        self._run, self._instant = 1, -np.inf
        self.intake = Intake(settings, most_categories=most_categories)
        self.notes: defaultdict[Node | None, list[Note]] = defaultdict(list)
        """By unit. Those under None are for all."""

    def rows(self, table: Any) -> Iterator[tuple[Node | None, Rows]]:
        """Each unit's next rows, piece by piece. They may be the caller's own array."""
        settings, counts = self._settings, Counter[Node | None]()
        gates: defaultdict[Node | None, Gate] = defaultdict(lambda: Gate(Succession()))
        for piece in pieces(table, settings):
            batch = self.intake.read(piece)
            if self._is_stacked:
                batch = batch._replace(units=self._runs(batch))
            self.notes[None] += batch.notes
            faults, self.intake = Faults(batch.table or Table([]), self.intake.rows), batch.intake
            admitted = []
            for unit, rows in rows_of_units(batch, faults) if len(batch.values) else ():
                notes: list[Note] = []
                rows, gates[unit] = gates[unit].admit(rows, batch, settings, faults, notes, may_resume=False)
                self.notes[unit] += [Note(counts[unit] + note.row, note.text) for note in notes]
                counts[unit] += len(rows)
                admitted += [(unit, rows)] * bool(len(rows))
            faults.settle()
            check_unit_count(len(gates))
            yield from admitted
        self.notes[None] += [Note(self.intake.rows, text) for text in self.intake.closing_notes()]
        for unit, gate in gates.items():
            if last := gate.flush(settings)[0]:
                yield unit, last

    def _runs(self, batch: Batch) -> Integers:
        runs = np.full(len(batch.values), self._run)
        if batch.stamps is not None and len(timed := np.flatnonzero(np.isfinite(batch.stamps[:, INSTANT]))):
            instants, goes_back = batch.stamps[timed, INSTANT], np.zeros(len(runs), np.bool_)
            goes_back[timed] = np.diff(instants, prepend=self._instant) < 0
            runs += goes_back.cumsum()
            self._run, self._instant = int(runs[-1]), instants[-1]
        return runs


def read_whole(
    table: Any,
    settings: Settings,
    *,
    most_rows: int | None = None,
    is_reference: bool = False,
    is_stacked: bool = False,
) -> tuple[dict[Node | None, Recording], Intake]:
    """By unit, which is None without `by`. With `most_rows`, only the latest of each.

    The rows of a reference come before row 0, which is how `exclude` knows them.
    """
    check_exclusions(settings.exclude, has_units=is_reference or settings.by is not None)
    reader, held = WholeReader(settings, is_stacked=is_stacked), Counter[Node | None]()
    parts: defaultdict[Node | None, deque[Rows]] = defaultdict(deque)
    for unit, rows in reader.rows(table):
        own = parts[unit]
        own.append(rows.copy())
        held[unit] += len(rows)
        while most_rows and held[unit] - len(own[0]) >= most_rows:
            held[unit] -= len(own.popleft())
    if not parts:
        raise InputError("the table has no rows")
    scale, exclusions = reader.intake.scale, settings.exclude
    if is_reference and not (scale and scale.is_dated):
        # Times that only count from a table's own start are those of the watched table.
        exclusions = [each for each in exclusions if not is_timed(each)]
    check_fit(exclusions, scale, has_reference=is_reference)
    settings, recordings, width = replace(settings, train=None), {}, microseconds(settings.every) or 0
    for unit, own in parts.items():
        notes = [note for key in dict.fromkeys([None, unit]) for note in reader.notes[key]]
        rows = joined(list(own))[-(most_rows or 0) :]
        rows = with_exclusions(rows, exclusions, unit, -len(rows) * is_reference, width)
        recordings[unit] = Recording.of(rows, settings, notes, is_reference=is_reference)
    return recordings, reader.intake
