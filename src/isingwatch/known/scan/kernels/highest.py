"""The best score of any window of any coin, after every row.

Each row has a floor, the best score known for it so far. Scores are convex and are 0 for no tosses, so
lines that were drawn under one level, once shrunk in proportion, lie under any lower floor. CuSums along
those lines clear sixteen coins at once. What they cannot clear is searched exactly.
"""

from typing import NamedTuple

import numpy as np

from isingwatch.core.arrays import Floats, Integers
from isingwatch.core.bits import sum_of_bytes
from isingwatch.core.compiling import inlined, lean_kernel, part, popcount
from isingwatch.core.vectors import WIDTH, Vector, above, larger, load, ones_by_byte, singles, store
from isingwatch.known.scan.kernels.hulls import (
    LIMIT,
    PEAK,
    SLOPE,
    Coin,
    Scratch,
    lowest_floor,
    search_stretch,
    shrinking_for,
)
from isingwatch.known.scan.kernels.packed import LANES, LONGEST_WINDOW, SHORT_WORD, ShortWords
from isingwatch.known.scan.kernels.screen import BIAS, FIRST, KIND, SECOND

_BRIDGE = 16
"""Flags up to so many squared blocks apart make one stretch, since each stretch must look back that far."""


class Lines(NamedTuple):
    level: float
    table: Floats
    """As `fill_lines` gives."""
    tops: Integers
    blocks: Integers
    """For each band, the rows that are screened at once: a power of two, up to a word."""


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
    rise_slope, fall_slope = load(scratch.lines, (0, SLOPE, 0)), load(scratch.lines, (1, SLOPE, 0))
    rise_limit, fall_limit = load(scratch.lines, (0, LIMIT, 0)), load(scratch.lines, (1, LIMIT, 0))
    used, tosses = (1 << len(coins)) - 1, rise_slope * 0
    rise = fall = rise_peak = fall_peak = tosses
    row, oldest = start, max(origin, start - LONGEST_WINDOW)
    while row > oldest and above(top, tosses) & used:
        earlier = max((row - 1) & -SHORT_WORD, oldest)
        row, tosses = earlier, tosses + _count(scratch, 0, earlier, row) + _count(scratch, 1, earlier, row)
    while row <= stop:
        end = min((row | ((block if row >= start else SHORT_WORD) - 1)) + 1, start if row < start else stop)
        floor = lowest_floor(floors, max(row - start, 0), end - start)
        ups, downs, shrinking = (
            _count(scratch, 0, row, end),
            _count(scratch, 1, row, end),
            shrinking_for(floor, lines.level),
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
                row == stop or row - pending[side, lane, 1] > _BRIDGE * block * block
            ):
                store(scratch.lines, (0, PEAK, 0), rise_peak)
                store(scratch.lines, (1, PEAK, 0), fall_peak)
                line = lines.table[int(coins[lane, KIND]), band]
                coin = Coin(lane, side, coins[lane, BIAS], line[2 * side + SLOPE], line[2 * side + LIMIT])
                search_stretch(scratch, coin, shape, lines.level, top, origin, start, floors)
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
