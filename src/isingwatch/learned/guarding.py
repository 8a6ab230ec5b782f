"""What needs no model: the guard, and the novelty by which alarms are ranked."""

from collections.abc import Callable
from typing import TypedDict

import numpy as np

from isingwatch.core.arrays import EXCLUDED, Flags, Floats, Json, Values
from isingwatch.core.codec import decoded, encoded
from isingwatch.core.watcher import Context
from isingwatch.core.words import list_names
from isingwatch.detect.guard.episodes import gross_episodes
from isingwatch.detect.guard.guard import Guard, Sighting
from isingwatch.detect.guard.tables import Tables
from isingwatch.detect.novelty.severity import Discord, Severity
from isingwatch.detect.novelty.walks import Walks
from isingwatch.predict.columns.layout import given_columns, ignored_columns


class GuardingState(TypedDict):
    guard: list[Values]
    severity: Json
    walks: Json


class Guarding:
    def __init__(self, context: Context) -> None:
        self._context, settings, count = context, context.settings, len(context.names)
        self.guard = Guard(Tables.empty(count), 0, settings.target_arl)
        self.severity = Severity(count, settings.target_arl)
        self._walks = Walks(np.zeros(0, np.int64), np.zeros(0))
        self.is_armed = False
        self._seen = ~given_columns(context) & ~ignored_columns(context)
        ways = settings.encode
        by_name = {} if isinstance(ways, str) else {str(name): way for name, way in ways.items()}
        # The user has said that a move in the level of these is no change.
        is_stepped = [by_name.get(str(name), ways) == "step" for name in context.names]
        self._levels = self._seen & ~np.array(is_stepped) & settings.shifts
        self._categories = -1
        self._numeric: Flags | None = None
        self._shaped, self._shapes = self._levels, 0
        """The columns whose stretches are compared, and how many they are."""

    def learn(self, raw: Floats, stop: int, shown: Callable[[int], int], *, follows_on: bool) -> None:
        """From rows that are meant to be normal. Excluded cells and gross episodes are blanked, in place.

        `shown` gives the number by which the user knows each, and the next row is `stop`.
        """
        self._mind_categories()
        rows, told = raw.copy(), dict[tuple[int, int], list[int]]()
        raw[raw == EXCLUDED] = np.nan
        episodes = [each for each in gross_episodes(raw) if self._levels[each[0]]]
        for column, start, end in episodes:
            rows[start:end, column], raw[start:end, column] = EXCLUDED, np.nan
            told.setdefault((shown(start), shown(end - 1)), []).append(column)
        for (first, last), columns in sorted(told.items()):
            names = list_names([self._context.names[column] for column in columns])
            where = f"rows {first:,} to {last:,}{'' if follows_on else ' of the reference'}"
            self._context.note(
                max(stop - 1, 0), f"{names}: {where} are far from all the others, and are not learned from."
            )
        self.guard.learn(rows, stop, follows_on=follows_on)
        lows, highs = np.fmin.reduce(raw), np.fmax.reduce(raw)
        self.follow_shapes(((raw > lows) & (raw < highs)).any(axis=0))
        self._walks = Walks.of(raw)
        self._read_shapes(raw, watching=False)
        if not follows_on:
            self.severity.pass_over()
            self._walks.last[:] = np.nan
        self.is_armed = True

    def learn_of_others(self, rows: Floats, stop: int) -> None:
        """Before `learn`. Only the guard does: what is novel is for a unit's own past to say."""
        self._mind_categories()
        is_seam = np.isnan(rows).all(axis=1, keepdims=True)
        self.guard.learn(np.where(is_seam, EXCLUDED, rows), stop, follows_on=False)

    def read(
        self, marked: Values, values: Values, days: Floats | None
    ) -> tuple[int, list[Sighting], Discord | None]:
        """Up to the first row on which either sees something. Return how many were read, and what.

        The `marked` rows tell excluded cells from missing ones.
        """
        if not self.is_armed:
            return len(values), [], None
        self._mind_categories()
        guard, first = self.guard, self.guard.stop
        before = guard.tables.copy() if len(values) > 1 and self._shapes else guard.tables
        sightings = guard.read(marked, days)
        count, discord = self._read_shapes(values[: guard.stop - first], watching=True)
        if first + count < guard.stop:
            guard.tables, guard.stop = before, first
            sightings = guard.read(marked[:count], days)
        return count, sightings, discord

    def follow_shapes(self, numeric: Flags) -> None:
        """A run of two values has no shape, and is the tests' business."""
        if numeric is not self._numeric:
            self._numeric, self._shaped = numeric, numeric & self._levels
            self._shapes = int(self._shaped.sum())

    def state(self) -> GuardingState | None:
        if not self.is_armed:
            return None
        return {
            "guard": list(self.guard.tables.copy()),
            "severity": self.severity.state(),
            "walks": encoded(self._walks),
        }

    def restore(self, state: GuardingState, stop: int) -> None:
        self.guard.tables, self.guard.stop = Tables(*state["guard"]).copy(), stop
        self.severity.restore(state["severity"])
        self._walks = decoded(Walks, state["walks"])
        self.is_armed, self._categories = True, -1

    def _read_shapes(self, values: Values, *, watching: bool) -> tuple[int, Discord | None]:
        if not self._shapes:
            self.severity.count(len(values))
            return len(values), None
        cells = values if self._shapes == len(self._shaped) else np.where(self._shaped, values, np.nan)
        count, discord = self.severity.advance(self._walks.returns(cells), watching=watching)
        self._walks.move_to(cells[count - 1])
        return count, discord

    def _mind_categories(self) -> None:
        """Their codes are no levels."""
        coded = self._context.categories()
        if len(coded) != self._categories:
            self._categories, self._levels[list(coded)] = len(coded), False
            self.guard.watch(self._seen, self._levels)


def renewed_guarding(state: GuardingState, width: int, fresh: list[int]) -> GuardingState:
    """With so many columns, and nothing known of the `fresh` ones."""
    old, tables = Tables(*state["guard"]), Tables.empty(width)
    kept = np.setdiff1d(np.arange(len(old.columns)), fresh)
    for table, saved in zip(tables, old, strict=True):
        table[..., kept] = saved[..., kept]
    severity = Severity(len(old.columns), 1)
    severity.restore(state["severity"])
    severity.renew(width, fresh)
    is_kept = np.isin(state["walks"]["columns"], kept)
    walks = {name: array[is_kept] for name, array in state["walks"].items()}
    return {"guard": list(tables), "severity": severity.state(), "walks": walks}
