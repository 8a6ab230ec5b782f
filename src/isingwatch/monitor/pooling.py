"""Which rows of a fleet become its pool, and when a unit has shown enough to join that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from isingwatch.core.alarm import Node, Note
from isingwatch.core.arrays import Flags, Floats, Json
from isingwatch.core.errors import InputError
from isingwatch.core.patterns import by_name
from isingwatch.core.settings import ROWS_TO_JOIN_A_POOL, Settings
from isingwatch.core.words import list_names
from isingwatch.learned.pool import Pool
from isingwatch.monitor.training import Training
from isingwatch.reading.stamps import INSTANT
from isingwatch.timing.pace import Pace
from isingwatch.timing.recording import Recording
from isingwatch.timing.rows import Rows
from isingwatch.timing.timeline import Timeline, spread

_FEWEST_ROWS, _FEWEST_UNITS = 1000, 2
_OTHER_PACE = 1.5


@dataclass(frozen=True)
class FleetPool:
    pool: Pool
    names: tuple[Node, ...]
    pace: Pace | None
    since: int
    """The row of the input with which it was complete."""
    train: int | None
    """In places: how long a change must last to become a unit's own baseline."""

    @classmethod
    def of(
        cls,
        members: Mapping[Node | None, Rows],
        pace: Pace | None,
        settings: Settings,
        since: int,
        notes: list[Note],
    ) -> "FleetPool":
        period = pace.slots if pace else settings.period_rows or 1
        if period > 1 and not (pace and pace.turn):
            raise InputError(
                "a pool needs the clock to line up its units' cycles: give period as a span of time"
            )
        names = tuple(dict.fromkeys(name for rows in members.values() for name in _with_values(rows)))
        placed = {unit: _placed(rows, names, pace, period) for unit, rows in members.items()}
        fewest = max(ROWS_TO_JOIN_A_POOL, period // 2)
        units = [unit for unit, rows in placed.items() if (rows == rows).any(axis=1).sum() >= fewest]
        if not units:
            cycle = ", or half a cycle" * (period > 1)
            raise InputError(f"a pool needs a unit with at least {fewest:,} rows to learn from{cycle}")
        coded = {name for rows in members.values() for name in rows.naming.categories}
        ways = settings.encode
        ways = dict.fromkeys(names, ways) if isinstance(ways, str) else by_name(ways, names)
        numeric = np.array([name not in coded and ways.get(name, "auto") == "auto" for name in names])
        pool, misfits = Pool.of([placed[unit] for unit in units], numeric, period, is_reference=since < 0)
        notes += [
            Note(0, f"Unit {units[place]} is left out of the pool: it has {_in_words(found, names)}.")
            for place, found in misfits.items()
        ]
        train = None if since < 0 else max(len(placed[unit]) for unit in units)
        return cls(pool, names, pace, since, train if "train" in settings.spans else None)

    def misfit(self, rows: Rows) -> str:
        """In words, what sets a unit with these first rows apart. Empty if it fits."""
        pace = None if rows.stamps is None else Pace.of_instants(rows.stamps[:, INSTANT])
        if pace and self.pace and not 1 / _OTHER_PACE < pace.step / self.pace.step < _OTHER_PACE:
            return "rows that come at another rate"
        if others := [name for name in _with_values(rows) if name not in self.names]:
            return f"values that the others lack in {list_names(others)}"
        return _in_words(self.pool.habits.misfits(np.asarray(rows.values_of(self.names), float)), self.names)

    def describe(self) -> str:
        rows = int((self.pool.centred == self.pool.centred).any(axis=1).sum())
        count = len(self.pool.members)
        return f"Like units share a baseline of {rows:,} rows from {count:,}, each with its own offsets"


def pool_of_reference(
    recordings: Mapping[Node | None, Recording], settings: Settings, notes: list[Note]
) -> FleetPool | None:
    """Unless it was asked for, it is only for the units that the reference lacks, and these can train."""
    pace = max(recordings.values(), key=lambda recording: len(recording.rows)).pace
    members = {unit: recording.rows for unit, recording in recordings.items()}
    try:
        return FleetPool.of(members, pace, settings, -1, notes if settings.pool else [])
    except InputError as error:
        if settings.pool:
            raise InputError(f"in the reference, {error}") from None
        return None


class Gathering(NamedTuple):
    """The units that have finished training while all had too few rows for a pool. It never changes."""

    done: tuple[tuple[Node | None, Rows], ...] = ()

    def after(
        self,
        trainings: Mapping[Node | None, Training],
        coming: Mapping[Node | None, Rows],
        settings: Settings,
        notes: list[Note],
    ) -> "Gathering | FleetPool":
        """As if the `coming` rows came one at a time: each unit that finishes asks if all now have enough."""
        found = {
            unit: trainings[unit].with_rows(rows, settings, has_model=False)[1]
            for unit, rows in coming.items()
        }
        ends = [(enough.shown_at, enough.rows, unit) for unit, enough in found.items() if enough]
        if not ends:
            return self
        whole = {
            unit: each.held.joined() for unit, each in trainings.items() if each.held and unit not in coming
        }
        whole |= {unit: trainings[unit].and_then(rows) for unit, rows in coming.items()}
        whole = dict(sorted(whole.items(), key=lambda item: int(item[1].arrived[0])))
        done = dict(self.done)
        for row, count, unit in sorted(ends, key=lambda end: end[0]):
            own = whole.pop(unit)[:count].copy()
            done = _enough_to_join(done | {unit: own})
            so_far = {other: rows[: rows.arrived.searchsorted(row, "right")] for other, rows in whole.items()}
            members = done | _enough_to_join(so_far)
            if len(members) >= _FEWEST_UNITS and sum(map(_counted, members.values())) >= _FEWEST_ROWS:
                pace = Pace.of(own, settings, lambda text: notes.append(Note(0, text)))
                return FleetPool.of(members, pace, settings, row, notes)
        return Gathering(tuple(done.items()))

    def state(self) -> list[Json]:
        return [{"unit": unit, "rows": rows.state()} for unit, rows in self.done]

    @classmethod
    def restored(cls, state: list[Json]) -> "Gathering":
        return cls(tuple((each["unit"], Rows.restored(each["rows"])) for each in state))


def _enough_to_join(members: Mapping[Node | None, Rows]) -> dict[Node | None, Rows]:
    return {unit: rows for unit, rows in members.items() if _counted(rows) >= ROWS_TO_JOIN_A_POOL}


def _counted(rows: Rows) -> int:
    return int((~rows.left_out).sum())


def _with_values(rows: Rows) -> list[Node]:
    return list(compress(rows.naming.names, (rows.values == rows.values).any(axis=0)))


def _placed(rows: Rows, names: Sequence[Node], pace: Pace | None, period: int) -> Floats:
    """From the start of a cycle."""
    places = Timeline(pace).place_rows(rows, period)
    return np.asarray(spread(rows.values_of(names), places, 0), float)


def _in_words(misfits: Mapping[str, Flags], names: Sequence[Node]) -> str:
    return ", and ".join(
        f"{fault} in {list_names(list(compress(names, columns)))}" for fault, columns in misfits.items()
    )
