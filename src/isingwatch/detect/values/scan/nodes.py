"""The search among features that have a value on every row.

As for links, two CuSums on each side prove that almost no window can pass its limit. Only the rest are
tested.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Values
from isingwatch.core.compiling import inlined, lean_kernel
from isingwatch.core.vectors import (
    WIDTH,
    above,
    aligned,
    in_panels,
    larger,
    load,
    singles,
    smaller,
    store,
    wholes,
)
from isingwatch.detect.values.features.windows import LONGEST_WINDOW, NODE_WINDOWS

_UNIT = 512
"""Features are summed as whole multiples of one over this, so that no sum depends on where it began."""
_SHORT = NODE_WINDOWS.lengths <= 24
"""The windows that the steep CuSums stand for. The gentle ones stand for the rest."""
_SLOPE = 0.8
"""Of the least limit among a CuSum's windows: about that of the chord under a root."""
_HIGHEST, _ABSENT = 2**24, -(2**29)
_STEEP_FALL, _STEEP_RISE, _GENTLE_FALL, _GENTLE_RISE = range(4)
_GROUP_BITS = 5
"""The sums are held by groups of 32 rows, so that they are written in the order of their memory."""


class Excess(NamedTuple):
    row: int
    ratio: float
    feature: int
    place: int
    """Among the lengths: the one whose limit applied."""
    length: int
    mean: float


class NodeScan:
    """All limits are length x (fall, rise) x feature. A search is quick if none is below `least`."""

    def __init__(self, least: Values, means: Floats, first_row: int, capacity: int) -> None:
        """The `means` are taken from the features."""
        self._least, self._means = least, in_panels(means, np.float32)
        self._start = self._stop = first_row
        panels, groups = len(self._means), ((capacity + LONGEST_WINDOW) >> _GROUP_BITS) + 1
        self._rows = groups << _GROUP_BITS
        self._totals, self._counts = (
            aligned(kind, groups, panels, 2**_GROUP_BITS, WIDTH, cleared=False)
            for kind in (np.int32, np.int16)
        )
        """Running sums, which may wrap round: only their differences are used. The rows wrap round too."""
        self._flags = np.zeros((panels, self._rows), np.bool_)
        self._lines, self._bounds = _lines_under(least), aligned(np.int32, panels, 4, WIDTH)
        self._unsure = np.full(panels, first_row)
        """For each panel, the row before which its CuSums prove nothing."""
        self._quiet_from = first_row
        self._asked: tuple[Values | None, Values, bool] = None, least, False

    def put(self, families: Sequence[Floats], first_row: int) -> None:
        """Each is row x feature. These rows replace any from `first_row` on."""
        if not families:
            return
        if first_row < self._stop:
            self._unsure[:] = first_row + LONGEST_WINDOW
        features = np.zeros((len(families[0]), self._means.size), np.float32)
        np.concatenate(families, 1, features[:, : self._least.shape[2]])
        self._stop = first_row + len(features)
        self._start = max(self._start, self._stop + 1 - self._rows)
        self._quiet_from = _accumulate(
            features,
            self._means,
            first_row,
            self._totals,
            self._counts,
            self._lines,
            self._bounds,
            self._unsure,
            self._flags,
            self._quiet_from,
        )

    def first_excess(self, limits: Values, floor: int, since: int, until: int) -> Excess | None:
        """The first row that ends a window beyond its limit, and the farthest such window.

        No window starts before `floor`.
        """
        if self._prepared(limits, 1.0)[1] and since >= self._quiet_from:
            return None
        found = self._search(limits, floor, since, until, 1.0, wants_all=False)
        rows = np.flatnonzero(found[:, 0])
        if not len(rows):
            return None
        ratio, feature, place, length, mean = found[rows[0]].tolist()
        return Excess(since + int(rows[0]), ratio, int(feature), int(place), int(length), mean)

    def ratios(self, limits: Values, floor: int, since: int, until: int, bar: float) -> Floats:
        """For each row, the farthest window that ends with it, over its limit. 0 if none is beyond `bar`."""
        return self._search(limits, floor, since, until, bar, wants_all=True)[:, 0]

    def _prepared(self, limits: Values, bar: float) -> tuple[Values, bool]:
        """The limits with a vector to spare after them, and whether only a flagged row can pass them."""
        if limits is not self._asked[0]:
            spared = np.append(limits, np.ones(WIDTH, np.float32))[: limits.size].reshape(limits.shape)
            self._asked = limits, spared, bool((limits >= self._least).all())
        return self._asked[1], self._asked[2] and bar >= 1

    def _search(
        self, limits: Values, floor: int, since: int, until: int, bar: float, *, wants_all: bool
    ) -> Floats:
        found, (limits, is_screened) = np.zeros((max(until - since, 0), 5)), self._prepared(limits, bar)
        windows = NODE_WINDOWS.lengths, NODE_WINDOWS.strides
        _search(
            self._totals,
            self._counts,
            self._flags,
            is_screened,
            *windows,
            limits,
            max(floor, self._start),
            since,
            bar,
            wants_all,
            found,
        )
        return found


def _lines_under(limits: Values) -> Values:
    """Panel x (slope, height) x CuSum x lane. A window passes only if its sum is above one of these lines."""
    # A little lower, for the rounding of single precision.
    limits, lines = np.minimum(0.999 * _UNIT * limits.astype(float), _HIGHEST), []
    for own in _SHORT, ~_SHORT:
        slopes = np.floor(_SLOPE * limits[own].min(axis=0))
        lines.append([slopes, ((limits[own] - slopes) * NODE_WINDOWS.lengths[own, None, None]).min(axis=0)])
    return in_panels(np.minimum(np.hstack(lines), _HIGHEST), np.int32)


@inlined
def _at(row: int, panel: int, lane: int) -> tuple[int, int, int, int]:
    return row >> _GROUP_BITS, panel, row & (2**_GROUP_BITS - 1), lane


@lean_kernel
def _accumulate(
    features: Values,
    means: Values,
    first_row: int,
    totals: Values,
    counts: Values,
    lines: Values,
    bounds: Values,
    unsure: Integers,
    flags: Values,
    quiet_from: int,
) -> int:
    """Add the rows to the sums and the CuSums, and flag those that may end a window which passes.

    Return the row from which none is flagged.
    """
    for panel in range(len(means)):
        now = first_row % flags.shape[1]
        total, count = load(totals, _at(now, panel, 0)), load(counts, _at(now, panel, 0))
        steep_fall, steep_rise = load(bounds, (panel, _STEEP_FALL, 0)), load(bounds, (panel, _STEEP_RISE, 0))
        gentle_fall, gentle_rise = (
            load(bounds, (panel, _GENTLE_FALL, 0)),
            load(bounds, (panel, _GENTLE_RISE, 0)),
        )
        for row in range(len(features)):
            scaled = (load(features, (row, panel * WIDTH)) - load(means, (panel, 0))) * _UNIT
            # Of NaN and a number, `larger` takes the number.
            value = wholes(smaller(larger(scaled, _ABSENT), -_ABSENT))
            present = 0 - smaller(value - _ABSENT, 1)
            value, now = value & present, now + 1 if now + 1 < flags.shape[1] else 0
            total, count = total + value, count - present
            store(totals, _at(now, panel, 0), total)
            store(counts, _at(now, panel, 0), count)
            steep_fall = larger(steep_fall - (value + (load(lines, (panel, 0, _STEEP_FALL, 0)) & present)), 0)
            steep_rise = larger(steep_rise + (value - (load(lines, (panel, 0, _STEEP_RISE, 0)) & present)), 0)
            gentle_fall = larger(
                gentle_fall - (value + (load(lines, (panel, 0, _GENTLE_FALL, 0)) & present)), 0
            )
            gentle_rise = larger(
                gentle_rise + (value - (load(lines, (panel, 0, _GENTLE_RISE, 0)) & present)), 0
            )
            beyond = larger(
                larger(
                    steep_fall - load(lines, (panel, 1, _STEEP_FALL, 0)),
                    steep_rise - load(lines, (panel, 1, _STEEP_RISE, 0)),
                ),
                larger(
                    gentle_fall - load(lines, (panel, 1, _GENTLE_FALL, 0)),
                    gentle_rise - load(lines, (panel, 1, _GENTLE_RISE, 0)),
                ),
            )
            flags[panel, now] = is_flagged = above(beyond, 0) != 0 or first_row + row < unsure[panel]
            if is_flagged:
                quiet_from = max(quiet_from, first_row + row + 1)
                if above(beyond, _HIGHEST):
                    # They start again, and say nothing of the windows that began before.
                    steep_fall = steep_rise = gentle_fall = gentle_rise = value & 0
                    unsure[panel] = first_row + row + LONGEST_WINDOW
        store(bounds, (panel, _STEEP_FALL, 0), steep_fall)
        store(bounds, (panel, _STEEP_RISE, 0), steep_rise)
        store(bounds, (panel, _GENTLE_FALL, 0), gentle_fall)
        store(bounds, (panel, _GENTLE_RISE, 0), gentle_rise)
    return quiet_from


@lean_kernel
def _search(
    totals: Values,
    counts: Values,
    flags: Values,
    is_screened: bool,
    lengths: Integers,
    strides: Integers,
    limits: Values,
    floor: int,
    since: int,
    bar: float,
    wants_all: bool,
    found: Floats,
) -> None:
    """`found` has, for each row from `since` on, the fields of an `Excess` after its row."""
    rows, last = flags.shape[1], len(found) - 1
    for panel in range(len(flags)):
        now = since % rows
        for row in range(last + 1):
            now, stop = now + 1 if now + 1 < rows else 0, since + row + 1
            if is_screened and not flags[panel, now]:
                continue
            for place in range(len(lengths)):
                if stop & (strides[place] - 1) or stop - lengths[place] < floor:
                    break
                then = now - lengths[place] + rows * (now < lengths[place])
                sums = singles(load(totals, _at(now, panel, 0)) - load(totals, _at(then, panel, 0)))
                sizes = singles(
                    (load(counts, _at(now, panel, 0)) - load(counts, _at(then, panel, 0))) & 0xFFFF
                )
                # A little lenient, for the rounding of single precision.
                allowed = sizes * (0.999 * max(bar, found[row, 0]) * _UNIT)
                falls, rises = (
                    load(limits, (place, 0, panel * WIDTH)),
                    load(limits, (place, 1, panel * WIDTH)),
                )
                lanes = above(larger(sums - allowed * rises, 0 - sums - allowed * falls), 0)
                for lane in range(WIDTH if lanes else 0):
                    if not lanes >> lane & 1:
                        continue
                    count = np.int16(counts[_at(now, panel, lane)] - counts[_at(then, panel, lane)])
                    mean = (
                        np.int32(totals[_at(now, panel, lane)] - totals[_at(then, panel, lane)])
                        / _UNIT
                        / count
                    )
                    # A window with gaps has the limit of a whole one with as many values.
                    whole = place
                    while lengths[whole] > count:
                        whole -= 1
                    ratio = abs(mean) / limits[whole, int(mean > 0), panel * WIDTH + lane]
                    if ratio > max(bar, found[row, 0]):
                        found[row, 0], found[row, 1], found[row, 2] = ratio, panel * WIDTH + lane, whole
                        found[row, 3], found[row, 4] = lengths[place], mean
                        last = last if wants_all else row
            if row == last:
                break
