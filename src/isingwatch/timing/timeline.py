"""Each row's place among evenly spaced ones. A watcher is fed blank rows for the places that no row takes.

That one device keeps it from predicting across a gap, and keeps its cycles in step with the clock.
Rows that are excluded whole take no place, and so leave a gap too.
"""

from bisect import bisect_right
from dataclasses import asdict, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from isingwatch.core.arrays import EXCLUDED, Flags, Floats, Integers, Json, Values
from isingwatch.reading.stamps import INSTANT
from isingwatch.timing.pace import Pace
from isingwatch.timing.rows import Rows

LONGEST_GAP = 64
"""In blank rows. Nothing is predicted from further back, so more would only waste the baseline."""
_LONG_GAP = 30
_JUMPS_KEPT, _STEPS_KEPT = 20_000, 15
_SLACK, _SHARE_BEHIND, _SHARE_AHEAD = 0.75, 1 / 400, 1 / 50
"""How far a row may be from the clock: in places or, for uneven rows, as a share of the shortest cycle."""


class Timeline:
    def __init__(self, pace: Pace | None, first_row: int = 0) -> None:
        """Without a pace, rows are their own places, and it need not be shown them until one is left out."""
        self.pace = pace
        self.rows, self.stop = first_row, 0
        """The row and the place after the last that it has placed."""
        self.told_until = 0
        """Up to this row, the user has been told of rows that got no place."""
        self.longest_gaps = [0.0, 0.0]
        """The two longest so far, in steps, the longer last."""
        self.gaps: list[tuple[int, float]] = []
        """Among the rows that were last placed: those after an unusually long gap, with its microseconds."""
        self._owed = 0
        """The places that were not taken by the rows left out since the last that it placed."""
        self._instants = [np.nan] * (_STEPS_KEPT + 1)
        self._rows, self._places = [first_row], [0]
        """Of each row that does not simply follow the one before."""

    def take_up(self, pace: Pace | None, latest: Rows, rows: int) -> None:
        """Place the rows from here on. So many came before, and these were the `latest`."""
        if pace is not None and latest.stamps is not None:
            self.pass_over(rows - self.rows)
            self._instants, last = (
                latest.stamps[-_STEPS_KEPT - 1 :, INSTANT].tolist(),
                float(latest.stamps[-1, pace.hand]),
            )
            if last == last:
                self.pace = replace(pace, origin=last - (self._next - 1) * pace.turn / pace.slots)

    def pass_over(self, count: int) -> None:
        """So many rows that it was not shown have each taken the next place."""
        self.rows, self.stop = self.rows + count, self.stop + count

    def place_rows(self, rows: Rows, period: int | None) -> Integers:
        """As `place`, but those left out get none either. `period` is in rows, for want of a pace."""
        return self.place(len(rows), rows.stamps, None if rows.covers is None else rows.left_out, period)

    def place(
        self, count: int, stamps: Floats | None, left_out: Flags | None = None, period: int | None = None
    ) -> Integers:
        """A row that is ahead of the cycle's clock gets no place of its own, but that of the row before."""
        moves, self.gaps = np.ones(count, np.int64), []
        if self.pace is not None and stamps is not None and count:
            moves = self._moves(self.pace, stamps)
        if count and (left_out is not None or self._owed):
            moves = self._without(moves, left_out, self.pace.slots if self.pace else period or 1)
        places = self.stop - 1 + np.cumsum(moves)
        if (moves != 1).any() or not self._is_in_step:
            placed = np.flatnonzero(moves)
            offsets = np.append(self._places[-1] - self._rows[-1], places[placed] - placed - self.rows)
            jumps = placed[offsets[1:] != offsets[:-1]]
            self._rows += (self.rows + jumps).tolist()
            self._places += places[jumps].tolist()
            if len(self._rows) > 2 * _JUMPS_KEPT:
                del self._rows[:-_JUMPS_KEPT], self._places[:-_JUMPS_KEPT]
        self.rows, self.stop = self.rows + count, int(places[-1]) + 1 if count else self.stop
        return places

    def row_at(self, place: int) -> int:
        """The row in that place, or else the next."""
        if self._owed and place >= self.stop:
            return self.rows + max(place - self.stop - min(self._owed, LONGEST_GAP), 0)
        jump = max(bisect_right(self._places, place) - 1, 0)
        row = self._rows[jump] + place - self._places[jump]
        return max(row if jump + 1 == len(self._rows) else min(row, self._rows[jump + 1]), 0)

    def places_of(self, start: int, stop: int) -> Integers:
        """Of rows that have been placed."""
        rows, jump_rows = np.arange(start, stop), np.array(self._rows)
        jumps = np.maximum(np.searchsorted(jump_rows, rows, "right") - 1, 0)
        places = np.array([*self._places, self.stop])
        return np.asarray(np.minimum(places[jumps] + rows - jump_rows[jumps], places[jumps + 1] - 1))

    def state(self) -> Json:
        jumps = {name: np.array(getattr(self, name)) for name in ("_rows", "_places")}
        return vars(self) | jumps | {"gaps": [], "pace": self.pace and asdict(self.pace)}

    @classmethod
    def restored(cls, state: Json) -> "Timeline":
        pace, timeline = state["pace"], cls(None)
        vars(timeline).update(state, _rows=state["_rows"].tolist(), _places=state["_places"].tolist())
        timeline.pace = pace and Pace(**pace | {"cycles": tuple(pace["cycles"])})
        return timeline

    @property
    def _next(self) -> int:
        """A place at the same point of the cycle as the next row's, if that simply follows on."""
        return self.stop + self._owed

    @property
    def _is_in_step(self) -> bool:
        """Whether every row since the last jump has had a place of its own."""
        return self.stop - self._places[-1] == self.rows - self._rows[-1]

    def place_next(self, stamps: Floats | None) -> bool:
        """Place one row if it simply follows on, as almost all do, without the cost of arrays."""
        pace = self.pace
        if pace is None or stamps is None or len(stamps) != 1 or not self._is_in_step:
            return False
        stamp = stamps[0].tolist()
        if not 0 <= stamp[INSTANT] - self._instants[-1] <= pace.longest_step:
            return False
        if pace.turn:
            slots = pace.slots
            lag = (stamp[pace.hand] - pace.origin) % pace.turn / pace.turn * slots - self.stop
            if abs((lag + slots / 2) % slots - slots / 2) > _SLACK:
                return False
        self._instants = [*self._instants[1:], stamp[INSTANT]]
        self.rows, self.stop = self.rows + 1, self.stop + 1
        return True

    def _without(self, moves: Integers, left_out: Flags | None, period: int) -> Integers:
        """The moves of the rows that are left out go to the next that is not, less what a gap can spare."""
        kept = np.flatnonzero(moves if left_out is None else moves * ~left_out)
        ends = self._owed + np.cumsum(moves)
        self._owed = int(ends[-1] - ends[kept].max(initial=0))
        own = np.diff(ends[kept], prepend=0)
        spare = np.maximum(own - 1 - LONGEST_GAP, 0) // period * period * (own > moves[kept])
        moves = np.zeros_like(moves)
        moves[kept] = own - spare
        return moves

    def _moves(self, pace: Pace, stamps: Floats) -> Integers:
        """From each row's predecessor to its own place."""
        instants = np.concatenate([self._instants, stamps[:, INSTANT]])
        every_step, self._instants = instants[1:] - instants[:-1], instants[len(stamps) :].tolist()
        steps = every_step[_STEPS_KEPT:]
        is_gap, missing = np.abs(steps) > pace.longest_step, np.zeros(len(steps))
        if is_gap.any():
            # Where rows have come to be slower for good, gaps between them all would leave nothing to watch.
            earlier = sliding_window_view(np.nan_to_num(every_step[:-1]), _STEPS_KEPT)[is_gap]
            is_gap[is_gap] = np.abs(steps[is_gap]) > 1.5 * np.median(earlier, axis=1)
            missing[is_gap] = np.maximum(np.round(steps[is_gap] / pace.step) - 1, 1)
            missing[is_gap & (steps < 0)] = LONGEST_GAP
            for position in np.flatnonzero((missing >= _LONG_GAP) & (steps > 0)).tolist():
                if missing[position] > 2 * self.longest_gaps[0]:
                    self.gaps.append((self.rows + position, steps[position]))
                self.longest_gaps = sorted([*self.longest_gaps, missing[position]])[1:]
        blanks = np.minimum(missing, LONGEST_GAP)
        if pace.turn:
            is_far = (steps > pace.turn / 2 - pace.step) & is_gap | (steps < -pace.longest_step)
            is_far[0] |= not self._next
            return self._moves_by_clock(pace, stamps[:, pace.hand], blanks, is_far)
        if pace.cycles:
            blanks += (missing * pace.counts_gaps - blanks) % pace.slots
        return blanks.astype(np.int64) + 1

    def _moves_by_clock(self, pace: Pace, times: Floats, blanks: Floats, is_far: Values) -> Integers:
        slots, moves = pace.slots, np.ones(len(times), np.int64)
        slack, lead = _SLACK, _SLACK
        if not pace.is_even:
            slack, lead = max(pace.cycles[0] * _SHARE_BEHIND, _SLACK), max(pace.cycles[0] * _SHARE_AHEAD, 2)
        # How far behind the clock each row would be, if no place were skipped.
        lags = (times - pace.origin) % pace.turn / pace.turn * slots - np.arange(
            self._next, self._next + len(times)
        )
        astray = (np.abs((lags + slots / 2) % slots - slots / 2) > slack) | (blanks > 0)
        first, skipped = int(astray.argmax()) if astray.any() else len(times), 0
        rest = zip(lags[first:].tolist(), blanks[first:].tolist(), is_far[first:].tolist(), strict=True)
        for position, (lag, least, far) in enumerate(rest, first):
            behind = (lag - skipped + slots / 2) % slots - slots / 2
            if far and behind == behind:
                extra = int(least + (round(behind) - least) % slots)
            elif behind < -lead:
                extra = -1
            else:
                extra = max(round(behind), 1) if behind > slack or least else 0
            if extra:
                moves[position], skipped = 1 + extra, skipped + extra
        return moves


def spread(values: Values, places: Integers, start: int) -> Values:
    """The rows in their places from `start` on, with blank ones between."""
    is_placed = places > np.append(start - 1, places[:-1])
    if is_placed.all() and places[-1] - start < len(places):
        return values
    rows = np.full((places[-1] + 1 - start, values.shape[1]), np.nan)
    # The blank rows that lead up to an excluded cell are no silence either.
    if (is_excluded := values == EXCLUDED).any():
        rows[is_excluded[places.searchsorted(np.arange(start, places[-1] + 1))]] = EXCLUDED
    rows[places[is_placed] - start] = values[is_placed]
    return rows
