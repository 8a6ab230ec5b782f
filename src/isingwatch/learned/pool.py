"""The rows of like machines as one baseline: each unit's less its own centre, end to end."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers
from isingwatch.core.settings import ROWS_TO_JOIN_A_POOL
from isingwatch.detect.guard.episodes import gross_episodes
from isingwatch.detect.history import SEAM
from isingwatch.predict import robust
from isingwatch.predict.columns.column_types import keeps_its_direction

_MOST_ROWS, _MOST_CELLS = 8192, 2**22
_ROWS_OF_A_MEMBER, _FEWEST_MEMBERS = 1024, 3
"""A few long members show more of slow columns than many short ones."""
_LEAST_MISFIT, _SURELY_MISFITS, _SPREAD_PER_DEVIATION = np.log(2.5), 4.5, 1.48


@dataclass(frozen=True)
class Habits:
    """What a few rows of a member are like, whatever their level. Each has an entry for every column."""

    density: Floats
    """The share of the rows in which it has a value."""
    log_steps: Floats
    """Of its mean step. NaN where that says little, as of a flag."""
    tolerance: Floats

    @classmethod
    def of(cls, members: Sequence[Floats], has_steps: Flags) -> "Habits":
        """By medians, so that a member that does not fit cannot hide."""
        stretches = [
            rows[start : start + ROWS_TO_JOIN_A_POOL]
            for rows in map(_without_gaps, members)
            for start in range(0, len(rows) - ROWS_TO_JOIN_A_POOL + 1, ROWS_TO_JOIN_A_POOL)
        ]
        densities = np.array([(rows == rows).mean(axis=0) for rows in stretches])
        logs = np.array([_log_steps(rows) for rows in stretches])
        [usual] = robust.quantiles(logs, [0.5])
        spread = _SPREAD_PER_DEVIATION * robust.quantiles(np.abs(logs - usual), [0.5])[0]
        tolerance = np.fmax(_SURELY_MISFITS * spread, _LEAST_MISFIT)
        return cls(np.median(densities, axis=0), np.where(has_steps, usual, np.nan), tolerance)

    def misfits(self, rows: Floats) -> dict[str, Flags]:
        """The columns in which these rows are unlike the members', by what is wrong with them."""
        rows = _without_gaps(rows)
        density, excess = robust.counts(rows) / max(len(rows), 1), _log_steps(rows) - self.log_steps
        found = {
            "too few values": density < self.density / 2,
            "values that the others lack": (density > 0.5) & (self.density == 0),
            "far larger steps": excess > self.tolerance,
            "far smaller steps": excess < -self.tolerance,
        }
        return {fault: columns for fault, columns in found.items() if columns.any()}


@dataclass(frozen=True, eq=False)
class Pool:
    centred: Floats
    """Row x column. A seam of blank rows parts the members, and row 0 starts a cycle."""
    members: Integers
    """The start and the stop of each."""
    centres: Floats
    """The members' usual ones."""
    cycle: Floats
    """Phase x column, so that part of a cycle is enough to give a centre."""
    has_offset: Flags
    is_tied: Flags
    """It mostly has one value. That is its centre, so that the ties stay exact."""
    habits: Habits
    is_reference: bool

    @classmethod
    def of(
        cls, members: Sequence[Floats], numeric: Flags, period: int, *, is_reference: bool
    ) -> tuple["Pool", dict[int, dict[str, Flags]]]:
        """And the misfits of the members that were left out. The first row of each starts a cycle."""
        most = min(_MOST_ROWS, _MOST_CELLS // len(numeric))
        members = _cut_down(members, most, period)
        has_offset, is_tied = _kinds(members, numeric)
        habits = Habits.of(members, has_offset & ~is_tied)
        misfits = {place: found for place, rows in enumerate(members) if (found := habits.misfits(rows))}
        misfits = misfits if len(misfits) < len(members) else {}
        members = [rows for place, rows in enumerate(members) if place not in misfits]

        cycle = np.zeros((period, len(numeric)))
        # A member's rows may cover the phases unevenly, so the cycle and the centres are fitted in turns.
        for _ in range(3 if period > 1 else 1):
            centres = np.array([_centres(rows, 0, cycle, is_tied) for rows in members])
            taken = np.nan_to_num(centres + _errors(members, cycle, is_tied)) * has_offset
            centred, bounds = _stacked(members, taken, period)
            cycle = _by_phase(centred, period) if period > 1 else cycle
        for column, start, stop in gross_episodes(centred):
            centred[start:stop, column] = np.where(has_offset[column], np.nan, centred[start:stop, column])
        usual = np.nan_to_num(robust.quantiles(centres, [0.5])[0]) * has_offset
        return cls(centred, bounds, usual, cycle, has_offset, is_tied, habits, is_reference), misfits

    def centres_of(self, rows: Floats, first_row: int) -> Floats:
        """Of a unit, which may have gained further columns. `centred` plus these is what it should show."""
        own = _centres(rows[:, : len(self.centres)], first_row, self.cycle, self.is_tied)
        return np.where(self.has_offset & (own == own), own, self.centres)


def _cut_down(members: Sequence[Floats], most: int, period: int) -> list[Floats]:
    """The latest rows of the first members, so many that about `most` are left in all."""
    longest = max(most // len(members), _ROWS_OF_A_MEMBER, 2 * period)
    kept, total = list[Floats](), 0
    for rows in members:
        if total >= most and len(kept) >= _FEWEST_MEMBERS:
            break
        latest = rows[max(len(rows) - longest, 0) // period * period :]
        kept.append(latest if len(_without_gaps(latest)) >= ROWS_TO_JOIN_A_POOL else rows)
        total += len(kept[-1]) + SEAM
    return kept


def _kinds(members: Sequence[Floats], numeric: Flags) -> tuple[Flags, Flags]:
    """The columns that have an offset, as flags and totals do not, and those that mostly have one value."""
    whole = np.vstack(members)
    has_many = ((whole > np.fmin.reduce(whole)) & (whole < np.fmax.reduce(whole))).any(axis=0)
    ties = np.sum([(rows == robust.quantiles(rows, [0.5])).sum(axis=0) for rows in members], axis=0)
    is_one_way = reduce(np.logical_and, (keeps_its_direction(rows.T.copy()) for rows in members))
    counts = robust.counts(whole)
    return numeric & ((has_many & ~is_one_way) | (ties == counts)), 2 * ties > counts


def _centres(rows: Floats, first_row: int, cycle: Floats, is_tied: Flags) -> Floats:
    """NaN for a column with no value."""
    levels = rows - cycle[np.arange(first_row, first_row + len(rows)) % len(cycle)]
    [medians] = robust.quantiles(rows, [0.5])
    return np.where(is_tied | np.isnan(medians), medians, robust.means(robust.without_spikes(levels)))


def _errors(members: Sequence[Floats], cycle: Floats, is_tied: Flags) -> Floats:
    """For each member, an error such as its centre has: half the gap between the halves of another.

    Rows less their very own mean add up to zero, and a fit would learn to predict the last from the first.
    With such an error put back, they are as if the true centre had been known.
    """
    gaps, lengths = [], np.array([[len(_without_gaps(rows))] for rows in members])
    for rows in members:
        middle = int(np.median(np.flatnonzero((rows == rows).any(axis=1)))) + 1
        gaps.append(
            _centres(rows[:middle], 0, cycle, is_tied) - _centres(rows[middle:], middle, cycle, is_tied)
        )
    others = np.roll(np.nan_to_num(gaps) * ~is_tied * np.sqrt(lengths), len(members) // 2, axis=0)
    return np.asarray(others / np.sqrt(lengths) / 2)


def _stacked(members: Sequence[Floats], centres: Floats, period: int) -> tuple[Floats, Integers]:
    lengths = np.array([len(rows) for rows in members])
    room = -(-(lengths + SEAM) // period) * period
    starts = room.cumsum() - room
    centred = np.full((starts[-1] + lengths[-1], centres.shape[1]), np.nan)
    for start, rows, own in zip(starts, members, centres, strict=True):
        centred[start : start + len(rows)] = rows - own
    return centred, np.column_stack([starts, starts + lengths])


def _by_phase(rows: Floats, period: int) -> Floats:
    whole = np.pad(rows, [(0, -len(rows) % period), (0, 0)], constant_values=np.nan)
    return robust.means(whole.reshape(-1, period, rows.shape[1]))


def _without_gaps(rows: Floats) -> Floats:
    return np.asarray(rows[(rows == rows).any(axis=1)])


def _log_steps(rows: Floats) -> Floats:
    """NaN for a column with no step to measure. One wild cell does not count."""
    steps = np.abs(np.diff(rows, axis=0))
    if len(steps) < 2:
        return np.full(rows.shape[1], np.nan)
    usual = robust.means(np.minimum(steps, robust.quantiles(steps, [0.85])))
    return np.where(robust.counts(steps) > 0, np.log(np.maximum(usual, np.finfo(float).tiny)), np.nan)
