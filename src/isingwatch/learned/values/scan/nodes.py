"""The search among features that have a value on every row."""

from typing import NamedTuple

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Values
from isingwatch.core.compiling import inlined, lean_kernel
from isingwatch.core.vectors import WIDTH, above, larger, load, singles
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
        rows = capacity + LONGEST_WINDOW + 1
        self._totals, self._counts = (
            RowBuffer(features, kind, rows, first_row - 1) for kind in (np.int32, np.int16)
        )
        self._totals.extend(1)[:] = self._counts.extend(1)[:] = 0

    def put(self, features: Floats, first_row: int) -> None:
        """These rows replace any from `first_row` on."""
        for sums in (self._totals, self._counts):
            sums.stop = first_row
            sums.extend(len(features))
        _accumulate(features, *self._sums(first_row, self._totals.stop))

    def _sums(self, start: int, stop: int) -> tuple[Values, Values]:
        return self._totals.rows(start - 1, stop), self._counts.rows(start - 1, stop)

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
        _search(
            *self._sums(start, until),
            start,
            since,
            NODE_WINDOWS.lengths,
            NODE_WINDOWS.strides,
            limits,
            bar,
            wants_all,
            found,
        )


@lean_kernel
def _accumulate(features: Floats, totals: Values, counts: Values) -> None:
    for row in range(len(features)):
        values, now, last, count, last_count = (
            features[row],
            totals[row + 1],
            totals[row],
            counts[row + 1],
            counts[row],
        )
        for feature in range(len(values)):
            value = values[feature]
            now[feature] = last[feature] + np.int32(np.rint(value * _UNIT) if value == value else 0.0)
        for feature in range(len(values)):
            count[feature] = last_count[feature] + (values[feature] == values[feature])


@inlined
def _flags(
    totals: Values, counts: Values, now: int, then: int, limits: Values, first: int, scale: float
) -> int:
    """A bit for each of sixteen features that may be beyond its limit."""
    total = singles(load(totals, (now, first)) - load(totals, (then, first)))
    allowed = singles((load(counts, (now, first)) - load(counts, (then, first))) & 0xFFFF) * scale
    return int(
        above(
            larger(
                total - allowed * load(limits, (1, first)), 0 - total - allowed * load(limits, (0, first))
            ),
            0,
        )
    )


@lean_kernel
def _search(
    totals: Values,
    counts: Values,
    start: int,
    since: int,
    lengths: Integers,
    strides: Integers,
    limits: Values,
    bar: float,
    wants_all: bool,
    each_found: Floats,
) -> None:
    features = totals.shape[1]
    for stop in range(max(since, start) + 1, start + len(totals)):
        now, found = stop - start, each_found[(stop - 1 - since) * wants_all]
        for place in range(len(lengths)):
            then, own = now - lengths[place], limits[place]
            if stop & (strides[place] - 1) or then < 0:
                break
            # A little lenient, for the rounding of single precision.
            scale = 0.999 * max(bar, found[1]) * _UNIT
            for group in range(0, features, WIDTH):
                first = max(min(group, features - WIDTH), 0)
                flags = _flags(totals, counts, now, then, own, first, scale) if features >= WIDTH else -1
                for feature in range(group, min(group + WIDTH, features) if flags else 0):
                    count = np.int16(counts[now, feature] - counts[then, feature])
                    if count == 0 or not flags >> (feature - first) & 1:
                        continue
                    # A window with gaps has the limit of a whole one with as many values.
                    whole, mean = (
                        place,
                        np.int32(totals[now, feature] - totals[then, feature]) / _UNIT / count,
                    )
                    while lengths[whole] > count:
                        whole -= 1
                    ratio = abs(mean) / limits[whole, int(mean > 0), feature]
                    if ratio > max(bar, found[1]):
                        found[0], found[1], found[2] = stop - 1, ratio, feature
                        found[3], found[4], found[5] = whole, lengths[place], mean
        if found[1] > 0 and not wants_all:
            return
