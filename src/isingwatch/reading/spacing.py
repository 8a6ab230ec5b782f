"""Which lines of a long table make one row, when its nodes are not stamped at quite the same times.

A poller reads its tags one after another. If a round takes less than half of the period, a row is whatever
comes soon after its first line, which follows a period that drifts. Otherwise the period is cut where the
tags leave the longest pause.
"""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from isingwatch.core.arrays import Floats, Integers
from isingwatch.core.compiling import kernel
from isingwatch.reading.table import Column

_REACH = 0.45
"""In periods. Under a half, so that a round's last line is never within reach of the next round's first."""
_STEADY = 0.7
"""The length of the mean phase, as a point on a circle, of a node that keeps to a period."""
_FEWEST_MERGED = 0.02
_NODES_JUDGED = 300


@dataclass(frozen=True)
class Spacing:
    period: float
    reach: float = 0
    """How far from its first line's key a row extends."""
    edge: float | None = None
    """The phase at which a step of the clock begins, if rows are labelled by steps."""

    @property
    def aligns(self) -> bool:
        return bool(self.reach) or self.edge is not None

    def keys(self, times: Floats) -> Floats:
        """What the lines of a row have in common, to within `reach`."""
        return times if self.reach else self.labels(times)

    def labels(self, times: Floats) -> Floats:
        if self.edge is None:
            return times
        with np.errstate(over="ignore", invalid="ignore"):
            steps = (times - self.edge) / self.period
            # 0.3 / 0.1 falls just short of 3.
            steps = np.floor(steps + 2 * np.abs(np.spacing(steps)))
            return np.asarray(np.round(steps * self.period, 9) if self.period % 1 else steps * self.period)

    def row_ends(self, entries: Column) -> Integers:
        """For each entry, the place of the one that begins its unit's next row.

        A unit's last row is still open, and has a place of its own past the end.
        """
        keys, units = np.array(self.keys(entries["time"])), entries["unit"]
        if self.reach or units.any():
            return _row_ends(keys, np.unique(units, return_inverse=True)[1], float(self.reach))
        ends = np.append(np.flatnonzero(keys[1:] != keys[:-1]) + 1, len(keys))
        return np.repeat(ends, np.diff(ends, prepend=0))


@kernel
def _row_ends(keys: Floats, units: Integers, reach: float) -> Integers:
    count = len(keys)
    opened, firsts, ends = np.full(count, -1), np.full(count, -1), np.full(count, -1)
    for place in range(count):
        first = opened[units[place]]
        if first < 0 or abs(keys[place] - keys[first]) > reach:
            if first >= 0:
                ends[first] = place
            opened[units[place]] = first = place
            ends[first] = count + place
        firsts[place] = first
    for place in range(count):
        firsts[place] = ends[firsts[place]]
    return firsts


def series_of(entries: Column) -> Integers:
    """A number for each node of each unit."""
    return np.asarray(entries["unit"].astype(np.int64) << 32 | entries["node"])


def turns_of(cells: Integers) -> Integers:
    """For each, how many equal ones come before it."""
    turns = np.zeros(len(cells), np.int64)
    if not (cells[1:] > cells[:-1]).all():
        order = np.argsort(cells, kind="stable")
        places = np.arange(len(cells))
        turns[order] = places - np.maximum.accumulate(places * (np.diff(cells[order], prepend=-1) != 0))
    return turns


def find_spacing(opening: Column) -> Spacing:
    """From the first lines. Times are left as they are, unless aligning them plainly fills the rows."""
    opening = opening.take(np.argsort(opening["time"], kind="stable"))
    order = np.argsort(series_of(opening), kind="stable")
    series, times = series_of(opening)[order], opening["time"][order]
    is_new = np.append(True, (series[1:] != series[:-1]) | (times[1:] != times[:-1]))
    readings = np.split(times[is_new], np.flatnonzero(np.diff(series[is_new])) + 1)
    # A node that is seldom read says little of the period.
    fewest = max(np.median([len(own) for own in readings]) / 2, 3)
    readings = [own for own in readings if len(own) >= fewest][:_NODES_JUDGED]
    if not readings:
        return Spacing(np.inf)
    intervals = np.array([np.median(np.diff(own)) for own in readings])
    exact = Spacing(float(np.median(intervals[intervals < 1.5 * intervals.min()])))
    opening = opening.take(np.sort(order[is_new]))
    if len(np.unique(exact.row_ends(opening))) <= max(map(len, readings)):
        return exact
    stepped = _on_steps(exact.period, readings)
    followed = replace(stepped or exact, reach=_REACH * exact.period)
    stepped = stepped or replace(exact, edge=0)
    (stamps, _, _), close, cut = (_outcome(spacing, opening) for spacing in (exact, followed, stepped))
    best, (groups, _, clashes) = (stepped, cut) if cut[1] < 0.95 * close[1] else (followed, close)
    return best if stamps - groups > max(_FEWEST_MERGED * stamps, 2 * clashes) else exact


def _outcome(spacing: Spacing, entries: Column) -> tuple[int, int, int]:
    """How many groups the lines make, how many rows, and how many lines find their node's cell taken."""
    ends = spacing.row_ends(entries)
    turns = turns_of(ends << 32 | entries["node"])
    return len(np.unique(ends)), len(np.unique(ends << 32 | turns)), int(np.count_nonzero(turns))


def _on_steps(rough: float, readings: list[Floats]) -> Spacing | None:
    """The round period that the nodes keep to, cut in the longest pause between them."""

    def steadiness(period: float) -> Floats:
        return np.array([abs(np.exp(2j * np.pi * (own % period) / period).mean()) for own in readings])

    # Minutes, hours and days are round too, in seconds or any decimal part of one.
    scale = 10.0 ** np.floor(np.log10(rough))
    sizes = sorted(
        (scale * size / 10**tenths for size in (1, 3.6, 6, 8.64, 10) for tenths in range(4)), reverse=True
    )
    periods = [float(f"{round(rough / size) * size:.9g}") for size in sizes]
    periods = [period for period in dict.fromkeys(periods) if abs(period - rough) < 0.15 * rough]
    scores = np.array([steadiness(period).mean() for period in periods])
    period = periods[int(np.argmax(scores > scores.max() - 0.05))]
    steady = [own % period for own in compress(readings, steadiness(period) > _STEADY)]
    if scores.max() < _STEADY or not steady:
        return None
    phases = np.unique(np.concatenate(steady))
    pauses = np.diff(phases, prepend=phases[-1] - period)
    # A round that starts a little early belongs to the step that is about to begin.
    start = (phases[pauses.argmax()] + period / 4) % period - period / 4
    return Spacing(period, edge=float(start - pauses.max() / 2))
