"""Whether a row is new, has been seen before, or is out of order.

A time alone cannot tell: rows may share one, and a logger's seconds may start again. So the latest rows
are remembered by their time and a fingerprint of their cells.
"""

import copy
from collections import Counter
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from isingwatch.core.alarm import Note
from isingwatch.core.arrays import Flags, Floats, Json, Values
from isingwatch.core.durations import DAY, HOUR, MINUTE
from isingwatch.reading.cells import quoted
from isingwatch.reading.dates import label
from isingwatch.reading.stamps import INSTANT
from isingwatch.reading.table import Faults
from isingwatch.timing.rows import Rows

ROWS_REMEMBERED = 8192

_PIECES_KEPT_APART = 64
_ROWS_TO_KNOW_HABITS = 8
_LONGEST_REACH_BACK = 366 * DAY
"""Before the first row. A clock that is further back has been reset."""
_MONTHS_OF_CLOCK_CHANGES, _HOURS_OF_CLOCK_CHANGES = (3, 4, 9, 10, 11), (23, 0, 1, 2, 3)
_NEWEST_FIRST = (
    "so the rows seem to come newest first. Only a whole table or file can be turned round, "
    "not a pipe, a run with --state or a call to update: sort the rows oldest first"
)


class Succession:
    """Of one unit's rows. It never changes: `sift` returns its successor."""

    def __init__(self) -> None:
        self._recent: tuple[Floats, ...] = ()
        """The instant and the fingerprint of each remembered row."""
        self._first: list[float] | None = None
        self._floor = -np.inf
        """Rows up to this instant have been forgotten."""
        self._highest = self._latest = self._previous = -np.inf
        """Of the rows taken; of the last that was taken; and of the last that came."""
        self._sharing = 0
        """How many rows running have come with the previous instant."""
        self._opener = -1.0
        """The fingerprint of the first of them."""
        self._taken = 0
        self._has_advanced = self._has_ties = self._has_twins = self._is_repeating = False
        self._shift = 0.0
        """The hours that local clocks have gone back."""
        self.label: Any = None
        """The time of the last row taken."""

    @classmethod
    def reaching(cls, instant: float, time: Any, has_advanced: bool) -> "Succession":
        """Of rows up to this one, of which nothing else is known."""
        succession = cls()
        succession._floor = succession._highest = succession._latest = succession._previous = instant
        succession._first, succession._has_advanced, succession.label = [-np.inf, -1], has_advanced, time
        return succession

    def sift(
        self, rows: Rows, faults: Faults, clock: str, notes: list[Note], *, may_resume: bool
    ) -> tuple[Rows, "Succession"]:
        """The rows that are new. With `may_resume`, they may begin further back than it remembers."""
        if rows.stamps is None:
            return rows, self
        instants, successor = rows.stamps[:, INSTANT], copy.copy(self)
        timed = np.flatnonzero(instants == instants)
        if not len(timed):
            return rows[:0] if self._is_repeating else rows, self
        own = rows if len(timed) == len(rows) else rows[timed]
        if successor._take_all(own):
            shifts: Floats | float = self._shift
        else:
            new, shifts = successor._take_each(rows, faults, clock, notes, may_resume)
            rows, shifts = rows[new], shifts[new]
        if successor._shift:
            rows = rows.copy()
            assert rows.stamps is not None
            rows.stamps[:, INSTANT] += shifts
        return rows, successor

    def state(self) -> Json:
        recent = self._remembered()
        return vars(self) | {"_recent": recent}

    @classmethod
    def restored(cls, state: Json) -> "Succession":
        succession = cls()
        vars(succession).update(state, _recent=(state["_recent"],))
        return succession

    def _take_all(self, rows: Rows) -> bool:
        """The usual case, at array speed: time only goes on, and no row could be a repeat."""
        assert rows.stamps is not None and rows.labels is not None
        instants = rows.stamps[:, INSTANT]
        steps = instants - np.concatenate([[self._highest], instants[:-1]])
        least = steps.min()
        if least < 0 or self._latest < self._highest or (least == 0 and self._is_repeating):
            return False
        prints = _fingerprints(rows.values)
        before = np.concatenate([self._recent[-1][-1:, 1] if self._taken else [-1], prints[:-1]])
        starts = np.flatnonzero(steps)
        if least == 0:
            openers = np.append(self._opener, prints[starts])[np.cumsum(steps > 0)]
            if not (self._has_ties and self._has_twins) and ((steps == 0) & (prints == openers)).any():
                return False
        self._has_twins |= bool((prints == before).any())
        self._has_ties |= bool(least == 0)
        self._has_advanced |= len(starts) > (self._first is None)
        self._sharing = len(rows) - int(starts[-1]) if len(starts) else self._sharing + len(rows)
        self._opener = float(prints[starts[-1]]) if len(starts) else self._opener
        self._highest = self._latest = self._previous = float(instants[-1])
        self._is_repeating, self.label = False, label(rows.labels[-1])
        self._remember(np.array([instants, prints]).T)
        return True

    def _take_each(
        self, rows: Rows, faults: Faults, clock: str, notes: list[Note], may_resume: bool
    ) -> tuple[Flags, Floats]:
        """Which rows are new, and the shift of each."""
        assert rows.stamps is not None and rows.labels is not None and rows.naming.scale is not None
        pairs = np.array([rows.stamps[:, INSTANT], _fingerprints(rows.values)]).T
        held = self._remembered().tolist()
        seen, times = set(map(tuple, held)), Counter(instant for instant, _ in held)
        new, shifts = np.zeros(len(rows), np.bool_), np.zeros(len(rows))
        last_print, last_label, taken = held[-1][1] if held else -1, self.label, self._taken
        # The same date is the same row, though a later export may have revised its cells.
        is_trusted, kept = rows.naming.scale.is_dated and (faults.tolerated or may_resume), 0
        for position, (instant, mark) in enumerate(pairs.tolist()):
            if instant != instant:
                new[position] = not self._is_repeating
                continue
            is_tie = instant == self._previous
            self._sharing, self._opener = (self._sharing + 1, self._opener) if is_tie else (1, mark)
            may_start = instant < self._previous and (faults.tolerated or (may_resume and position == 0))
            is_autumn = rows.naming.scale.kind == "date" and _is_autumn_change(self._latest, instant)
            if is_tie and not self._is_repeating:
                repeats = mark == self._opener and self._can_tell_repeats(rows.values[position], taken)
                self._sharing = 1 if repeats else self._sharing
            elif instant in times and instant > self._floor:
                goes_on = self._is_repeating or (may_start and not is_autumn)
                repeats = ((instant, mark) in seen or (is_trusted and goes_on)) and self._sharing <= times[
                    instant
                ]
            else:
                repeats = self._is_forgotten(instant, mark, may_start=may_start, is_trusted=is_trusted)
            if repeats and not self._is_repeating:
                other = ", with other values" * (instant in times and (instant, mark) not in seen)
                time = label(rows.labels[position])
                notes.append(
                    Note(
                        kept, f"The times from {time} on were seen before{other}, so their rows are skipped."
                    )
                )
            self._is_repeating, self._previous = repeats, instant
            if repeats:
                continue
            if instant < self._latest:
                text = f"{clock} goes back from {label(last_label)} to {label(rows.labels[position])}"
                if is_autumn:
                    notes.append(
                        Note(
                            kept,
                            f"The time in {text}, as local clocks do in autumn: the rows are read in order.",
                        )
                    )
                    self._shift += HOUR
                elif not self._went_back(rows, position, text, faults):
                    break
            self._first = self._first or [instant, mark]
            self._has_advanced |= instant > self._latest > -np.inf
            self._has_ties |= instant == self._latest
            self._has_twins |= mark == last_print
            self._latest, self._highest = instant, max(instant, self._highest)
            seen.add((instant, mark))
            times[instant] += 1
            new[position], shifts[position], kept = True, self._shift, kept + 1
            last_print, last_label, taken = mark, rows.labels[position], taken + 1
        self.label = label(last_label)
        self._remember(pairs[new & (pairs[:, 0] == pairs[:, 0])])
        return new, shifts

    def _can_tell_repeats(self, cells: Values, taken: int) -> bool:
        """Whether two rows with one time and the same cells would be unheard of."""
        is_unique = not self._has_twins and bool((cells % 1 > 0).any())
        return taken >= _ROWS_TO_KNOW_HABITS and (not self._has_ties or is_unique)

    def _is_forgotten(self, instant: float, mark: float, *, may_start: bool, is_trusted: bool) -> bool:
        """Whether a row that it does not remember belongs among those that came long ago."""
        if self._first is None or not self._has_advanced:
            return False
        if instant < self._first[0]:
            is_near = is_trusted and self._first[0] - instant < _LONGEST_REACH_BACK
            return is_near and (self._is_repeating or may_start)
        if instant == self._first[0] and not (is_trusted and may_start):
            may_start = mark == self._first[1]
        return instant <= self._floor and (self._is_repeating or may_start)

    def _went_back(self, rows: Rows, position: int, text: str, faults: Faults) -> bool:
        row = int(rows.arrived[position]) - faults.first_row
        if not self._has_advanced:
            return faults.add(row, f"{text} at its first step, {_NEWEST_FIRST}", outcome=None)
        if faults.tolerated:
            return faults.add(row, text, outcome="the row is watched in the order in which it came")
        before = rows.values[max(position - _ROWS_TO_KNOW_HABITS, 0) : position]
        turns = (before == before[-1:]).all(axis=0) & (before != rows.values[position]).all(axis=0)
        names = [
            name for name, does in zip(rows.naming.names, turns, strict=True) if does and len(before) > 2
        ]
        stacked = (
            f"if {quoted(names[0])} says whose rows they are, give --by (or --long). Otherwise "
            if names
            else ""
        )
        return faults.add(
            row, f"{text}: {stacked}sort the rows by time, or give --time none to keep their order"
        )

    def _remember(self, pairs: Floats) -> None:
        if not len(pairs):
            return
        self._first, self._taken = self._first or pairs[0].tolist(), self._taken + len(pairs)
        self._recent = (*self._recent, pairs)
        if len(self._recent) > _PIECES_KEPT_APART or len(pairs) > _PIECES_KEPT_APART:
            self._recent = (self._remembered(),)

    def _remembered(self) -> Floats:
        pairs = np.concatenate([np.empty((0, 2)), *self._recent])
        if len(pairs) > ROWS_REMEMBERED:
            # The lower of two, as one stray time far ahead must not make all before it look old.
            self._floor = float(pairs[-ROWS_REMEMBERED - 1 :][:2, 0].min())
        return pairs[-ROWS_REMEMBERED:].copy()


def _fingerprints(values: Values) -> Floats:
    """Whole numbers, so that they are the same for any batch. Missing columns at the end change none."""
    with np.errstate(over="ignore"):
        cells = values.astype(np.float32)
    cells[cells != cells] = 0
    bits = cells.view(np.uint32)
    weights = (np.arange(1, values.shape[1] + 1, dtype=np.uint32) * np.uint32(2_654_435_761)) ** 2 | 1
    return np.asarray(((bits ^ (bits >> 15)) * weights).sum(axis=1, dtype=np.uint32), float)


def _is_autumn_change(before: float, now: float) -> bool:
    if not (before // HOUR == now // HOUR and before - now >= 20 * MINUTE):
        return False
    moment = datetime(1970, 1, 1) + timedelta(microseconds=now)
    return moment.month in _MONTHS_OF_CLOCK_CHANGES and moment.hour in _HOURS_OF_CLOCK_CHANGES
