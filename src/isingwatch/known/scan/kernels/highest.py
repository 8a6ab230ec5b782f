"""The best score of any window of any coin, after every row.

Each row has a floor, the best score known for it so far. Scores are convex and are 0 for no tosses, so
lines that were drawn under one level, once shrunk in proportion, lie under any lower floor. CuSums along
those lines clear sixteen coins at once. Where they cannot, the best start is among the corners of the
convex hull of the coin's running counts.
"""

from typing import NamedTuple

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Values
from isingwatch.core.bits import sum_of_bytes
from isingwatch.core.compiling import inlined, lean_kernel, part, popcount
from isingwatch.core.vectors import WIDTH, Vector, above, aligned, larger, load, ones_by_byte, singles, store
from isingwatch.known.scan.kernels.packed import LANES, LONGEST_WINDOW, SHORT_WORD, ShortWords
from isingwatch.known.scan.kernels.scores import LONGEST, NEVER, SHORTEST, sided_score
from isingwatch.known.scan.kernels.screen import BIAS, FIRST, KIND, SECOND

LEAST_SHRINKING = 0.25
"""Lines hold down to this share of their level. Shrunk ones end sooner, so all are drawn further."""

_BLOCKS_TO_BRIDGE = 16
_SLOPE, _LIMIT, _PEAK = range(3)


class Lines(NamedTuple):
    level: float
    table: Floats
    """As `fill_lines` gives."""
    tops: Integers
    blocks: Integers
    """For each band, the rows that are screened at once: a power of two, up to a word."""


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


class _Coin(NamedTuple):
    lane: int
    side: int
    bias: float
    slope: float
    limit: float


@inlined
def _shrinking(floor: float, level: float) -> float:
    """An infinite floor asks for nothing."""
    return (
        floor if floor == np.inf else min(floor / level, 1.0) if floor >= LEAST_SHRINKING * level else -NEVER
    )


@inlined
def _bar(coin: _Coin, floor: float, level: float) -> float:
    return coin.limit * _shrinking(floor, level) if coin.limit > 0 else -NEVER


@inlined
def _least(floors: Floats, start: int, stop: int) -> float:
    least = np.inf
    for place in range(start, stop):
        least = min(least, floors[np.uint64(place)])
    return least


@part
def _search_stretch(
    scratch: Scratch,
    coin: _Coin,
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
    first, count, lead = first_end - 1, 0, 2.0 * scratch.lines[side, _PEAK, lane]
    lowest = _bar(coin, _least(floors, first - start, last_end - start), level)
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


@inlined
def _count(scratch: Scratch, side: int, start: int, stop: int) -> Vector:
    """The rows lie in one word."""
    inside = ((1 << (stop - start)) - 1) << start % SHORT_WORD
    return singles(sum_of_bytes(ones_by_byte(load(scratch.tosses, (start // SHORT_WORD, side, 0)) & inside)))


@part
def _search_band(
    scratch: Scratch,
    coins: Floats,
    shape: Floats,
    lines: Lines,
    band: int,
    origin: int,
    start: int,
    floors: Floats,
) -> None:
    top, block, stop, pending = lines.tops[band], lines.blocks[band], start + len(floors), scratch.pending
    for lane in range(len(coins)):
        for entry in range(4):
            scratch.lines[entry // 2, entry % 2, lane] = lines.table[int(coins[lane, KIND]), band, entry]
    rise_slope, fall_slope = load(scratch.lines, (0, _SLOPE, 0)), load(scratch.lines, (1, _SLOPE, 0))
    rise_limit, fall_limit = load(scratch.lines, (0, _LIMIT, 0)), load(scratch.lines, (1, _LIMIT, 0))
    used, tosses = (1 << len(coins)) - 1, rise_slope * 0
    rise = fall = rise_peak = fall_peak = tosses
    row, oldest = start, max(origin, start - LONGEST_WINDOW)
    while row > oldest and above(top, tosses) & used:
        earlier = max((row - 1) & -SHORT_WORD, oldest)
        row, tosses = earlier, tosses + _count(scratch, 0, earlier, row) + _count(scratch, 1, earlier, row)
    while row <= stop:
        end = min((row | ((block if row >= start else SHORT_WORD) - 1)) + 1, start if row < start else stop)
        floor = _least(floors, max(row - start, 0), end - start)
        ups, downs, shrinking = (
            _count(scratch, 0, row, end),
            _count(scratch, 1, row, end),
            _shrinking(floor, lines.level),
        )
        rise, fall = rise + ups, fall + downs
        rise_peak, fall_peak = larger(rise_peak, rise), larger(fall_peak, fall)
        rises, falls = (
            ~above(rise_limit * shrinking, rise) & used,
            ~above(fall_limit * shrinking, fall) & used,
        )
        rise, fall = larger(rise - rise_slope * downs, ups), larger(fall - fall_slope * ups, downs)
        # After the last row, all that is pending is searched.
        flags = used | used << WIDTH if row == stop else (rises | falls << WIDTH) * (row >= start)
        while flags:
            flag, flags = popcount((flags & -flags) - 1), flags & (flags - 1)
            side, lane = flag // WIDTH, flag % WIDTH
            if pending[side, lane, 1] and (
                row == stop or row - pending[side, lane, 1] > _BLOCKS_TO_BRIDGE * block * block
            ):
                store(scratch.lines, (0, _PEAK, 0), rise_peak)
                store(scratch.lines, (1, _PEAK, 0), fall_peak)
                line = lines.table[int(coins[lane, KIND]), band]
                coin = _Coin(lane, side, coins[lane, BIAS], line[2 * side + _SLOPE], line[2 * side + _LIMIT])
                _search_stretch(scratch, coin, shape, lines.level, top, origin, start, floors)
                pending[side, lane, 1] = 0
            if row < stop:
                pending[side, lane, 0] = pending[side, lane, 0] if pending[side, lane, 1] else row + 1
                pending[side, lane, 1] = end
        row = max(end, row + 1)


@lean_kernel
def raise_floors(
    ups: ShortWords,
    valid: ShortWords,
    origin: int,
    start: int,
    coins: Floats,
    shape: Floats,
    lines: Lines,
    scratch: Scratch,
    floors: Floats,
) -> None:
    """Raise the floor of each row from `start` on to these coins' best score, unless that is below 0."""
    stop, oldest = start + len(floors), max(origin, start - LONGEST_WINDOW)
    for offset in range(0, len(coins), WIDTH):
        own = coins[offset : offset + WIDTH]
        for lane in range(len(own)):
            first, second = np.uint64(own[lane, FIRST]), np.uint64(own[lane, SECOND])
            left, right = divmod(first, np.uint64(LANES)), divmod(second, np.uint64(LANES))
            for word in range(np.uint64(oldest // SHORT_WORD), np.uint64((stop - 1) // SHORT_WORD + 1)):
                seen = valid[left[0], word, left[1]] & valid[right[0], word, right[1]]
                differ = ups[left[0], word, left[1]] ^ ups[right[0], word, right[1]]
                scratch.tosses[word, 0, lane], scratch.tosses[word, 1, lane] = seen & ~differ, seen & differ
        for band in range(len(lines.tops)):
            _search_band(scratch, own, shape, lines, band, origin, start, floors)
