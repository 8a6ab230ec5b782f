"""The best window of one coin at each of a stretch of ends.

Scores are convex, so the best start is a corner of the convex hull of the coin's running counts.
"""

from typing import NamedTuple

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Values
from isingwatch.core.compiling import inlined, part, popcount
from isingwatch.core.vectors import WIDTH, aligned
from isingwatch.known.scan.kernels.packed import LONGEST_WINDOW, SHORT_WORD
from isingwatch.known.scan.kernels.scores import LONGEST, NEVER, SHORTEST, sided_score

LEAST_SHRINKING = 0.25
"""Lines hold down to this share of their level. Shrunk ones end sooner, so all are drawn further."""

SLOPE, LIMIT, PEAK = range(3)


class Scratch(NamedTuple):
    tosses: Values
    """Word x (ups, downs) x lane."""
    lines: Values
    """Side x (slope, limit, the highest that the CuSum has been) x lane."""
    pending: Integers
    """Side x lane x the first and last end of a stretch that was not cleared."""
    path: Values
    """For each toss of one coin: its row, the count of one side before it, and room for the hull."""

    @classmethod
    def for_rows(cls, rows: int) -> "Scratch":
        tosses, lines = aligned(np.int32, rows // SHORT_WORD + 1, 2, WIDTH), aligned(np.float32, 2, 3, WIDTH)
        return cls(tosses, lines, np.zeros((2, WIDTH, 2), np.int64), np.empty((3, rows + 2), np.int64))


class Coin(NamedTuple):
    lane: int
    side: int
    bias: float
    slope: float
    limit: float


@inlined
def shrinking_for(floor: float, level: float) -> float:
    """What the lines are scaled by for this floor. An infinite one asks for nothing."""
    if floor < LEAST_SHRINKING * level:
        return -NEVER
    return floor if floor == np.inf else min(floor / level, 1.0)


@inlined
def _bar(coin: Coin, floor: float, level: float) -> float:
    return coin.limit * shrinking_for(floor, level) if coin.limit > 0 else -NEVER


@inlined
def lowest_floor(floors: Floats, start: int, stop: int) -> float:
    least = np.inf
    for place in range(start, stop):
        least = min(least, floors[np.uint64(place)])
    return least


@part
def search_stretch(
    scratch: Scratch,
    coin: Coin,
    shape: Floats,
    level: float,
    top: int,
    origin: int,
    start: int,
    floors: Floats,
) -> None:
    """Raise the floors of a coin's pending stretch by its windows of up to `top` tosses, and perhaps more."""
    bits, lane, side = scratch.tosses, coin.lane, coin.side
    rows, alongs, hull = scratch.path[0], scratch.path[1], scratch.path[2]
    first_end, last_end = scratch.pending[side, lane, 0], scratch.pending[side, lane, 1]
    share, oldest = 1 - coin.bias if side else coin.bias, max(origin, first_end - LONGEST_WINDOW)
    # A window that began before `first` gains no more than a peak before it, and another in the stretch.
    first, count, lead = first_end - 1, 0, 2.0 * scratch.lines[side, PEAK, lane]
    lowest = _bar(coin, lowest_floor(floors, first - start, last_end - start), level)
    while first > oldest and count < top and lead >= lowest:
        word, inside = (first - 1) // SHORT_WORD, (2 << (first - 1) % SHORT_WORD) - 1
        gains, losses = (
            popcount(bits[word, side, lane] & inside),
            popcount(bits[word, 1 - side, lane] & inside),
        )
        first, count, lead = word * SHORT_WORD, count + gains + losses, lead + gains - coin.slope * losses
    count = along = earliest = pushed = corners = alongs[0] = 0
    excess = 0.0
    for row in range(max(first, oldest), last_end):
        word, bit = np.uint64(row // SHORT_WORD), row % SHORT_WORD
        gain, loss = (
            bits[word, np.uint64(side), np.uint64(lane)] >> bit & 1,
            bits[word, np.uint64(1 - side), np.uint64(lane)] >> bit & 1,
        )
        rows[np.uint64(count)] = row
        count, along = count + gain + loss, along + gain
        alongs[np.uint64(count)] = along
        excess = max(excess + (gain - coin.slope * loss), 0.0)
        if row + 1 < first_end:
            continue
        bar = _bar(coin, floors[row - start], level)
        if excess < bar:
            continue
        while earliest < count and (
            count - earliest > shape[LONGEST] or rows[earliest] <= row - LONGEST_WINDOW
        ):
            earliest += 1
        if corners == 0 or hull[0] < earliest:
            corners, pushed = 0, earliest
        while pushed <= count - shape[SHORTEST]:
            corners = _push(hull, corners, alongs, pushed, share)
            pushed += 1
        for corner in range(corners):
            gains = along - alongs[hull[corner]]
            losses = count - hull[corner] - gains
            if gains - coin.slope * losses >= bar:
                found = sided_score(shape, coin.bias, side == 0, float(gains), float(losses))
                floors[row - start] = max(floors[row - start], found)


@inlined
def _push(hull: Integers, corners: int, alongs: Integers, toss: int, share: float) -> int:
    """Add a start to the lower hull, and return its size.

    A start after which the side has come no more often than usual is of no use for any score above 0.
    """
    along = alongs[np.uint64(toss)]
    while corners:
        last = np.uint64(hull[np.uint64(corners - 1)])
        rise, run = along - alongs[last], toss - np.int64(last)
        if corners == 1:
            is_corner = rise > share * run
        else:
            before = np.uint64(hull[np.uint64(corners - 2)])
            is_corner = rise * np.int64(last - before) > (alongs[last] - alongs[before]) * run
        if is_corner:
            break
        corners -= 1
    hull[np.uint64(corners)] = toss
    return corners + 1
