"""Proves, a block of rows at a time, that nearly every coin is far from its threshold.

For one band of window lengths, `best` bounds `along - slope * against` over all windows that end with
the last block. No window that ends inside the next block can exceed `best` plus that block's `along`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from isingwatch.core.arrays import Floats, Integers
from isingwatch.core.compiling import kernel, popcount
from isingwatch.known.scan.kernels.packed import (
    CACHE_LINE,
    LANES,
    LONGEST_WINDOW,
    SHORT_WORD,
    VECTOR,
    ShortWords,
    row_mask,
)
from isingwatch.known.scan.kernels.scores import NEVER

# A suspect is a row of these. It must be settled for the windows that end at rows DUE to UNTIL, where
# a window "ends at n" if its last row is n - 1. Listed coins have the first four columns.
# After row COUNTED it can take SPARE_UPS and SPARE_DOWNS without alarming.
FIRST, SECOND, KIND, BIAS, BAND, SPARE_UPS, SPARE_DOWNS, COUNTED, DUE, UNTIL = range(10)

FAIR_KIND = 0

_SPAN = 4
"""Blocks between looks at the flags."""

# All that is kept per lane lies in one array at fixed offsets, so the compiler knows that nothing overlaps.
_DOWNS, _ABSENT, _EXCESS, _RISE, _FALL, _RISE_SLOPE, _RISE_LIMIT, _FALL_SLOPE, _FALL_LIMIT = (
    np.uint64(part * LANES) for part in range(9)
)
_ZERO, _ONE, _NEVER = np.float32(0), np.float32(1), np.float32(NEVER)


@kernel
def screen(
    ups: ShortWords,
    valid: ShortWords,
    rows: tuple[int, int, int, int],
    groups: Integers,
    tile: tuple[int, int, int],
    listed: Floats,
    lines: Floats,
    plan: tuple[int, int, int, int],
    suspects: Floats,
) -> int:
    """Fill `suspects` with the coins of a tile that may alarm in rows `start:stop`, or `horizon` later."""
    origin, complete_from, start, stop = rows
    chunk, lowest_first, highest_first = tile
    band, top, block, horizon = plan
    left, width = chunk * LANES, ups.shape[2]
    # A vector that straddles two cache lines costs double.
    spare = np.zeros(10 * LANES, np.float32)
    lanes = spare[(CACHE_LINE - np.int64(spare.ctypes.data) % CACHE_LINE) // 4 :]
    flagged = np.zeros((2, LANES), np.int64)
    entries = np.empty(LANES, np.int64)
    found = entry = 0
    for first in range(lowest_first, highest_first):
        next_entry = entry
        while next_entry < len(listed) and listed[next_entry, FIRST] == first:
            next_entry += 1
        low, high = _load_lines(lanes, groups, first, left, lines, band)
        for index in range(entry, next_entry):
            lane, kind = int(listed[index, SECOND]) - left, int(listed[index, KIND])
            for part in range(4):
                lanes[int(_RISE_SLOPE) + part * LANES + lane] = lines[kind, band, part]
            low, high = min(low, lane), max(high, lane + 1)
        if low >= high:
            continue
        low, high = low // VECTOR * VECTOR, min(-(-high // VECTOR) * VECTOR, width)

        oldest = max(origin, start - top)
        gaps = oldest < complete_from
        if gaps:
            oldest = _look_back(lanes, valid, first, chunk, low, high, origin, start, top)
        any_flag = _sweep(
            lanes, flagged, ups, valid, first, chunk, low, high, oldest, start, stop, block, gaps
        )
        if not any_flag and not _any_near(lanes, low, high, np.float32(horizon)):
            entry = next_entry
            continue

        for lane in range(low, high):
            entries[lane] = -1
        for index in range(entry, next_entry):
            entries[int(listed[index, SECOND]) - left] = index
        entry = next_entry
        for lane in range(low, high):
            rise = lanes[int(_RISE_LIMIT) + lane] - lanes[int(_RISE) + lane]
            fall = lanes[int(_FALL_LIMIT) + lane] - lanes[int(_FALL) + lane]
            room = min(rise, fall)
            for later in range(2):
                if (room > horizon or horizon == 0) if later else flagged[1, lane] == 0:
                    continue
                index = entries[lane]
                suspects[found, FIRST], suspects[found, SECOND] = first, left + lane
                suspects[found, KIND] = FAIR_KIND if index < 0 else listed[index, KIND]
                suspects[found, BIAS] = 0.5 if index < 0 else listed[index, BIAS]
                suspects[found, BAND] = band
                suspects[found, DUE] = stop + max(math.ceil(room), 1) if later else flagged[0, lane]
                suspects[found, UNTIL] = stop + horizon if later else flagged[1, lane]
                suspects[found, COUNTED] = stop if later else flagged[0, lane]
                suspects[found, SPARE_UPS] = math.ceil(min(rise, 1e9)) - 1 if later else -1
                suspects[found, SPARE_DOWNS] = math.ceil(min(fall, 1e9)) - 1 if later else -1
                found += 1
            flagged[1, lane] = 0
    return found


@kernel
def _load_lines(
    lanes: NDArray[np.float32], groups: Integers, first: int, left: int, lines: Floats, band: int
) -> tuple[int, int]:
    """Give the fair pairs of `first` their line, and the other lanes none. Return a range that has them."""
    slope, limit = np.float32(lines[FAIR_KIND, band, 0]), np.float32(lines[FAIR_KIND, band, 1])
    for lane in range(np.uint64(LANES)):
        at = np.uint64(lane)
        lanes[_RISE_SLOPE + at] = lanes[_FALL_SLOPE + at] = slope
        lanes[_RISE_LIMIT + at] = lanes[_FALL_LIMIT + at] = _NEVER
    low, high = max(first + 1 - left, 0), min(len(groups) - left, LANES)
    group, pairs = groups[first], 0
    for lane in range(np.uint64(low), np.uint64(max(low, high))):
        at = np.uint64(lane)
        apart = groups[np.uint64(left) + at] != group
        lanes[_RISE_LIMIT + at] = lanes[_FALL_LIMIT + at] = limit if apart else _NEVER
        pairs += apart
    return (low, high) if pairs else (LANES, 0)


@kernel
def _look_back(
    lanes: NDArray[np.float32],
    valid: ShortWords,
    first: int,
    chunk: int,
    low: int,
    high: int,
    origin: int,
    start: int,
    top: int,
) -> int:
    """A row early enough that every coin has `top` tosses between it and `start`, if there is one."""
    for lane in range(np.uint64(low), np.uint64(high)):
        watched = min(lanes[_RISE_LIMIT + np.uint64(lane)], lanes[_FALL_LIMIT + np.uint64(lane)]) < _NEVER
        lanes[_EXCESS + np.uint64(lane)] = np.float32(top) if watched else _ZERO
    oldest = max(origin, start - LONGEST_WINDOW)
    for word in range(start // SHORT_WORD - 1, oldest // SHORT_WORD, -1):
        mine = valid[first // LANES, word, first % LANES]
        wanting = False
        for lane in range(np.uint64(low), np.uint64(high)):
            at = _EXCESS + np.uint64(lane)
            lanes[at] -= np.float32(np.int32(popcount(np.uint32(mine & valid[chunk, word, lane]))))
            wanting |= lanes[at] > _ZERO
        if not wanting:
            return word * SHORT_WORD
    return oldest


@kernel
def _sweep(
    lanes: NDArray[np.float32],
    flagged: Integers,
    ups: ShortWords,
    valid: ShortWords,
    first: int,
    chunk: int,
    low: int,
    high: int,
    oldest: int,
    start: int,
    stop: int,
    block: int,
    gaps: bool,
) -> bool:
    """The hot loop. Records in `flagged` the first and last end at which each lane may have alarmed."""
    begin, end = np.uint64(low), np.uint64(high)
    for lane in range(begin, end):
        at = np.uint64(lane)
        lanes[_ABSENT + at] = lanes[_RISE + at] = lanes[_FALL + at] = _ZERO
        lanes[_EXCESS + at] = _ZERO
    my_chunk, my_lane = first // LANES, first % LANES
    any_flag = False
    row = span_start = oldest
    while row < stop:
        # The rows before `start` end with a block of their own, so that they raise no flag.
        block_end = min((row | (block - 1)) + 1, start if row < start else stop)
        kept = _ZERO
        word = row // SHORT_WORD
        # Long blocks go four words at a time, which saves most of the loads and stores.
        while not gaps and word * SHORT_WORD >= row and (word + 4) * SHORT_WORD <= block_end:
            mine_0, mine_1 = ups[my_chunk, word, my_lane], ups[my_chunk, word + 1, my_lane]
            mine_2, mine_3 = ups[my_chunk, word + 2, my_lane], ups[my_chunk, word + 3, my_lane]
            for lane in range(begin, end):
                at = np.uint64(lane)
                differ = np.int32(
                    popcount(np.uint32(mine_0 ^ ups[chunk, word, lane]))
                    + popcount(np.uint32(mine_1 ^ ups[chunk, word + 1, lane]))
                    + popcount(np.uint32(mine_2 ^ ups[chunk, word + 2, lane]))
                    + popcount(np.uint32(mine_3 ^ ups[chunk, word + 3, lane]))
                )
                lanes[_DOWNS + at] = lanes[_DOWNS + at] * kept + np.float32(differ)
            kept, word = _ONE, word + 4
        while word * SHORT_WORD < block_end:
            mask, mine = row_mask(word, row, block_end), ups[my_chunk, word, my_lane]
            if gaps:
                present = valid[my_chunk, word, my_lane] & mask
                for lane in range(begin, end):
                    at = np.uint64(lane)
                    seen = np.uint32(present & valid[chunk, word, lane])
                    differ = np.int32(popcount(np.uint32((mine ^ ups[chunk, word, lane]) & seen)))
                    absent = np.int32(popcount(np.uint32(seen ^ mask)))
                    lanes[_DOWNS + at] = lanes[_DOWNS + at] * kept + np.float32(differ)
                    lanes[_ABSENT + at] = lanes[_ABSENT + at] * kept + np.float32(absent)
            else:
                for lane in range(begin, end):
                    at = np.uint64(lane)
                    differ = np.int32(popcount(np.uint32((mine ^ ups[chunk, word, lane]) & mask)))
                    lanes[_DOWNS + at] = lanes[_DOWNS + at] * kept + np.float32(differ)
            kept, word = _ONE, word + 1
        length = np.float32(block_end - row)
        for lane in range(begin, end):
            at = np.uint64(lane)
            down = lanes[_DOWNS + at]
            up = length - lanes[_ABSENT + at] - down
            rise, fall = lanes[_RISE + at] + up, lanes[_FALL + at] + down
            over, under = rise - lanes[_RISE_LIMIT + at], fall - lanes[_FALL_LIMIT + at]
            over = over if over > under else under
            lanes[_EXCESS + at] += over if over > _ZERO else _ZERO
            rise -= lanes[_RISE_SLOPE + at] * down
            fall -= lanes[_FALL_SLOPE + at] * up
            lanes[_RISE + at] = rise if rise > up else up
            lanes[_FALL + at] = fall if fall > down else down
        row = block_end
        if row in (start, stop) or (row > start and row - span_start >= min(_SPAN * block, 256)):
            raised = False
            for lane in range(begin, end):
                raised |= lanes[_EXCESS + np.uint64(lane)] > _ZERO
            if raised:
                for lane in range(begin, end):
                    if lanes[_EXCESS + np.uint64(lane)] > _ZERO and row > start:
                        if flagged[1, lane] == 0:
                            flagged[0, lane] = span_start + 1
                        flagged[1, lane] = row
                        any_flag = True
                    lanes[_EXCESS + np.uint64(lane)] = _ZERO
            span_start = row
    return any_flag


@kernel
def _any_near(lanes: NDArray[np.float32], low: int, high: int, horizon: np.float32) -> bool:
    near = False
    for lane in range(np.uint64(low), np.uint64(high)):
        at = np.uint64(lane)
        near |= lanes[_RISE_LIMIT + at] - lanes[_RISE + at] <= horizon
        near |= lanes[_FALL_LIMIT + at] - lanes[_FALL + at] <= horizon
    return near
