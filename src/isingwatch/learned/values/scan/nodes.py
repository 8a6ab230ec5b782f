"""The search among features that have a value on every row."""

from typing import NamedTuple

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Values
from isingwatch.core.compiling import lean_kernel
from isingwatch.learned.row_buffer import RowBuffer
from isingwatch.learned.values.features.windows import LONGEST_WINDOW, NODE_WINDOWS

_UNIT = 512
"""Features are summed as whole multiples of one over this, so that no sum depends on where it began."""


class Excess(NamedTuple):
    row: int
    ratio: float
    feature: int
    place: int
    """Among the lengths: the one whose limit applied."""
    length: int
    mean: float


class NodeScan:
    """Holds running sums, which may wrap round: only their differences are used."""

    def __init__(self, features: int, first_row: int, capacity: int) -> None:
        self._totals = RowBuffer((2, features), np.int32, capacity + LONGEST_WINDOW + 1, first_row - 1)
        self._totals.extend(1)[:] = 0

    def put(self, features: Floats, first_row: int) -> None:
        """These rows replace any from `first_row` on."""
        self._totals.stop = first_row
        self._totals.extend(len(features))
        _accumulate(features, self._totals.rows(first_row - 1, self._totals.stop))

    def first_excess(self, limits: Values, floor: int, since: int, until: int, bar: float) -> Excess | None:
        """The first row that ends a window beyond `bar` times its limit, and the farthest such window.

        `limits` is length x (fall, rise) x feature. No window starts before `floor`.
        """
        found = np.zeros((1, 6))
        self._search(limits, floor, since, until, bar, found, wants_all=False)
        row, ratio, feature, place, length, mean = found[0].tolist()
        return Excess(int(row), ratio, int(feature), int(place), int(length), mean) if ratio else None

    def ratios(self, limits: Values, floor: int, since: int, until: int, bar: float) -> Floats:
        """For each row, the farthest window that ends with it, over its limit. 0 if none is beyond `bar`."""
        found = np.zeros((until - since, 6))
        self._search(limits, floor, since, until, bar, found, wants_all=True)
        return found[:, 1]

    def _search(
        self,
        limits: Values,
        floor: int,
        since: int,
        until: int,
        bar: float,
        found: Floats,
        *,
        wants_all: bool,
    ) -> None:
        start = max(floor, since + 1 - LONGEST_WINDOW, self._totals.start + 1)
        totals, windows = self._totals.rows(start - 1, until), NODE_WINDOWS
        _search(totals, start, since, windows.lengths, windows.strides, limits, bar, wants_all, found)


@lean_kernel
def _accumulate(features: Floats, totals: Values) -> None:
    for row in range(len(features)):
        now, last = totals[row + 1], totals[row]
        for feature in range(features.shape[1]):
            value = features[row, feature]
            whole = np.rint(value * _UNIT) if value == value else 0.0
            now[0, feature] = last[0, feature] + np.int32(whole)
            now[1, feature] = last[1, feature] + np.int32(value == value)


@lean_kernel
def _search(
    totals: Values,
    start: int,
    since: int,
    lengths: Integers,
    strides: Integers,
    limits: Values,
    bar: float,
    wants_all: bool,
    each_found: Floats,
) -> None:
    for stop in range(max(since, start) + 1, start + len(totals)):
        now, found = totals[stop - start], each_found[(stop - 1 - since) * wants_all]
        for place in range(len(lengths)):
            if stop & (strides[place] - 1) or stop - lengths[place] < start:
                break
            # A little lenient, for the rounding of single precision.
            scale = np.float32(0.999 * max(bar, found[1]) * _UNIT)
            flagged, then, own = False, totals[stop - start - lengths[place]], limits[place]
            for feature in range(totals.shape[2]):
                total = np.float32(np.int32(now[0, feature] - then[0, feature]))
                allowed = np.float32(np.int32(now[1, feature] - then[1, feature])) * scale
                flagged |= (total > allowed * own[1, feature]) | (-total > allowed * own[0, feature])
            for feature in range(totals.shape[2] if flagged else 0):
                count = np.int32(now[1, feature] - then[1, feature])
                total = np.float32(np.int32(now[0, feature] - then[0, feature]))
                if abs(total) <= np.float32(count) * scale * own[int(total > 0), feature] or count == 0:
                    continue
                # A window with gaps has the limit of a whole one with as many values.
                whole, mean = place, np.int32(now[0, feature] - then[0, feature]) / _UNIT / count
                while lengths[whole] > count:
                    whole -= 1
                ratio = abs(mean) / limits[whole, int(mean > 0), feature]
                if ratio > max(bar, found[1]):
                    found[0], found[1], found[2] = stop - 1, ratio, feature
                    found[3], found[4], found[5] = whole, lengths[place], mean
        if found[1] > 0 and not wants_all:
            return
