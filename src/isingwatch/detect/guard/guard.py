"""Watching each column's own readings for what it has never come near."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from isingwatch.core.arrays import EXCLUDED, Flags, Floats, Values
from isingwatch.detect.guard import kernel
from isingwatch.detect.guard import tables as layout
from isingwatch.detect.guard.modes import WELL_KNOWN
from isingwatch.detect.guard.tables import Tables

Breach: TypeAlias = Literal["shifted", "frozen", "silent"]

_CELLS_AT_ONCE = 2**15
_STREAKS = {
    layout.LEVEL: "level",
    layout.HOUR: "hour",
    layout.JUMP: "jump",
    layout.FROZEN: "frozen",
    layout.SILENT: "silent",
}
_SILENCES_TO_HAND_OVER = 8
"""A column that takes another's place may begin this many of the shortest silences before that one ends."""
_NO_TIMES: Floats = np.zeros(0)


@dataclass(frozen=True)
class Sighting:
    """One column did something gross in the rows `start_row : row + 1`."""

    kind: Breach
    column: int
    row: int
    start_row: int
    size: float
    """A distance in the column's units, or the length of a spell."""
    limit: float
    usual: float
    """Its longest earlier spell; or the level that it should have, or NaN if that is the one that it left."""
    normal: list[tuple[float, float]]
    """For a level: the ranges in which it would be back."""
    is_repeat: bool = False
    """Whether it tells no more than an incident of that column would have: a fault again, or a flag's run."""
    is_jump: bool = False
    """Whether only its step is new, and not its level."""
    origin: float = np.nan
    """The reading that it left, for want of earlier rows."""


class Guard:
    """`stop` is the row after the last that it has read. Without `may_skip`, it judges every reading."""

    def __init__(self, tables: Tables, stop: int, arl: float, *, may_skip: bool = True) -> None:
        self.tables, self.stop, self._may_skip = tables, stop, may_skip
        self._chances = float(arl * len(tables.columns))
        self._unseen: Flags | None = None
        self._has_found = False

    def watch(self, columns: Flags, levels: Flags) -> None:
        """Of the `columns`, those without `levels` can only be frozen or silent."""
        self._unseen = None if columns.all() else ~columns
        self.tables.columns["has_levels"] = levels

    def learn(self, rows: Values, stop: int, *, follows_on: bool = True) -> None:
        """Take these rows as normal. The next is row `stop`."""
        self.stop = stop - len(rows)
        self._read(rows, _NO_TIMES, np.inf)
        running, columns = self.tables.running, self.tables.columns
        # A spell that is under way has yet to be given its limit.
        columns["frozen"]["length"] = columns["silent"]["length"] = columns["jump"]["length"] = 0
        running[layout.HELD] = np.minimum(running[layout.HELD], 1)
        if not follows_on:
            running[[layout.LAST, layout.BEFORE]] = np.nan

    def read(self, rows: Values, days: Floats | None) -> list[Sighting]:
        """From row `stop` on, up to the first with sightings. `days` are the rows' times by the wall."""
        self._read(rows, _NO_TIMES if days is None else days, self._chances)
        return self._sightings() if self._has_found else []

    @property
    def alerts(self) -> Flags:
        """The columns whose last reading or two are far out, so that the next may be an alarm."""
        level, jump = (
            (each["length"] > 0) & (each["size"] > each["limit"])
            for each in (self.tables.columns["level"], self.tables.columns["jump"])
        )
        return np.asarray(level | jump)

    def holding(self, column: int) -> Sighting | None:
        """If it has held one value for longer than ever, though not yet for long enough to be an alarm."""
        own = self.tables.columns[column]
        length, _, limit, start = own["frozen"].tolist()
        usual = float(own["frozen_record"]["usual"])
        is_held = length > max(layout.RUN, usual + 1) and limit < np.inf and own["has_many_values"]
        return Sighting("frozen", column, self.stop - 1, start, length, limit, usual, []) if is_held else None

    def _read(self, rows: Values, days: Floats, chances: float) -> None:
        stride, self._has_found = max(_CELLS_AT_ONCE // rows.shape[1], 1), False
        for start in range(0, len(rows), stride):
            cells = np.array(rows[start : start + stride], float, order="C")
            if self._unseen is not None:
                cells[:, self._unseen] = EXCLUDED
            done = kernel.read(cells, days[start:], self.stop, chances, self._may_skip, *self.tables)
            self.stop += abs(done)
            if done < 0:
                self._has_found = True
                return

    def _sightings(self) -> list[Sighting]:
        found = self.tables.columns["found"]
        columns = [column for column in np.flatnonzero(found).tolist() if not self._has_an_heir(column)]
        sightings = [self._sighting(column) for column in columns]
        found[:] = layout.NOTHING
        return sightings

    def _has_an_heir(self, column: int) -> bool:
        """Whether it fell silent about when another column began. Each can take only one's place."""
        columns = self.tables.columns
        if columns["found"][column] != layout.SILENT:
            return False
        since = columns["silent"]["first_row"][column] - _SILENCES_TO_HAND_OVER * kernel.SHORTEST_SILENCE
        first_rows = columns["first_row"]
        heirs = (columns["readings"] > 0) & (first_rows > max(since, first_rows[column]))
        if heirs.any():
            first_rows[heirs.argmax()] = first_rows[column]
        return bool(heirs.any())

    def _sighting(self, column: int) -> Sighting:
        own, row = self.tables.columns[column], self.stop - 1
        name = _STREAKS[own["found"]]
        _, size, limit, start = own[name].tolist()
        if name in ("frozen", "silent"):
            kind: Breach = "frozen" if name == "frozen" else "silent"
            is_flag = kind == "frozen" and not own["has_many_values"]
            return Sighting(
                kind, column, row, start, size, limit, float(own[f"{name}_record"]["usual"]), [], is_flag
            )
        last, origin = self.tables.running[layout.LAST, column], float(own["origin"])
        origin = origin if origin == origin else self.tables.running[layout.MEDIAN, column]
        middle = (last + origin) / 2
        behind = (-np.inf, middle) if last > origin else (middle, np.inf)
        if name != "level":
            usual = origin if name == "hour" else np.nan
            return Sighting(
                "shifted", column, row, start, size, limit, usual, [behind], False, name == "jump", origin
            )
        modes = self.tables.modes[: own["modes"], column]
        is_near = np.abs(np.clip(last, modes["low"], modes["high"]) - last) < size / 2
        is_repeat = bool((is_near & (modes["alarms"] == 1)).any())
        modes = modes[~is_near & (modes["alarms"] != 1)]
        normal = sorted((low - size / 50, high + size / 50) for low, high in modes[["low", "high"]].tolist())
        if normal and last > normal[-1][1]:
            normal[0] = -np.inf, normal[0][1]
        elif normal and last < normal[0][0]:
            normal[-1] = normal[-1][0], np.inf
        # A machine that starts up passes its running level on the way out.
        known = modes[modes["readings"] >= WELL_KNOWN]
        passed = known[(known["low"] > min(origin, last)) & (known["high"] < max(origin, last))]
        middles = (passed["low"] + passed["high"]) / 2
        usual = float(middles[np.abs(middles - last).argmin()]) if len(middles) else np.nan
        return Sighting(
            "shifted", column, row, start, size, limit, usual, normal or [behind], is_repeat, origin=origin
        )
