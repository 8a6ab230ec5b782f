"""A cheap proof that a tile of coins cannot have crossed.

With P the share of heads so far and R one over the tosses so far, Pearson's chi-square for the window
from k to n is (P[n] - P[k])**2 / (P[n] (1 - P[n]) (R[k] - R[n])), and it is never below the
log-likelihood ratio. That bound is checked for a whole tile at once, and for all looks in a block of 16
rows at once.
"""

from typing import Any

import numpy as np

from isingwatch.core.compiling import inlined
from isingwatch.learned.signs.scan.tiles import BLOCK, LANES, TOSSES, Halves, Singles, masked_count

STARTS = 8

# Rows of a tile's `work`. LIMIT is the chi-square that a lane would need.
LIMIT, _MIDDLE, _SPREAD, _INVERSE, _SLOPE = range(5)


@inlined
def record(totals: Singles, time: int, level: int, points: Singles) -> None:
    """Keep P and R at a start. Each level has a ring of its last STARTS."""
    slot = np.uint64(level * STARTS + ((time >> (4 + level)) & (STARTS - 1)))
    for lane in range(LANES):
        inverse = np.float32(1) / max(totals[1, lane], np.float32(0.5))
        points[slot, 0, lane] = totals[0, lane] * inverse
        points[slot, 1, lane] = inverse


@inlined
def bound_block(bits: Halves, block: int, points: Singles, slot: Any, damping: Any, work: Singles) -> None:
    """Bound P and R over the four looks in a block, from their values at its start."""
    half, shift = np.uint64(block >> 1), BLOCK * (block & 1)
    masks = (
        np.uint32(0xF << shift),
        np.uint32(0xFF << shift),
        np.uint32(0xFFF << shift),
        np.uint32(0xFFFF << shift),
    )
    one, halve = np.float32(1), np.float32(0.5)
    for lane in range(LANES):
        heads, tosses = bits[half, lane], bits[half + np.uint64(TOSSES), lane]
        share, inverse = points[slot, 0, lane], points[slot, 1, lane]
        fewest = masked_count(tosses, masks[0])
        first = masked_count(heads, masks[0]) - share * fewest
        second = masked_count(heads, masks[1]) - share * masked_count(tosses, masks[1])
        third = masked_count(heads, masks[2]) - share * masked_count(tosses, masks[2])
        fourth = masked_count(heads, masks[3]) - share * masked_count(tosses, masks[3])
        high = max(max(max(first, second), max(third, fourth)), np.float32(0)) * inverse
        low = min(min(min(first, second), min(third, fourth)), np.float32(0)) * inverse
        middle, spread = share + halve * (high + low), halve * (high - low)
        rarer = max(halve - abs(middle - halve) - spread, np.float32(0))
        least_inverse = inverse * max(one - np.float32(BLOCK) * inverse, np.float32(0))
        work[_MIDDLE, lane], work[_SPREAD, lane] = middle, spread
        work[_INVERSE, lane] = inverse - (fewest + damping) * least_inverse * least_inverse
        work[_SLOPE, lane] = work[LIMIT, lane] * rarer * (one - rarer)


@inlined
def bound_look(totals: Singles, work: Singles) -> None:
    for lane in range(LANES):
        inverse = np.float32(1) / max(totals[1, lane], np.float32(0.5))
        share = totals[0, lane] * inverse
        work[_MIDDLE, lane], work[_SPREAD, lane], work[_INVERSE, lane] = share, np.float32(0), inverse
        work[_SLOPE, lane] = work[LIMIT, lane] * (totals[1, lane] - totals[0, lane]) * inverse * share


@inlined
def _excess(points: Singles, slot: Any, work: Singles, lane: int) -> Any:
    gap = abs(work[_MIDDLE, lane] - points[slot, 0, lane]) + work[_SPREAD, lane]
    return gap * gap - work[_SLOPE, lane] * (points[slot, 1, lane] - work[_INVERSE, lane])


@inlined
def screen(points: Singles, level: int, oldest: int, work: Singles, flags: Halves, flag: Any) -> int:
    """Flag the lanes in which one of four starts, from the `oldest` on, might give a crossing."""
    ring, last = level * STARTS, STARTS - 1
    first, second = np.uint64(ring + (oldest & last)), np.uint64(ring + ((oldest + 1) & last))
    third, fourth = np.uint64(ring + ((oldest + 2) & last)), np.uint64(ring + ((oldest + 3) & last))
    raised = np.uint32(0)
    for lane in range(LANES):
        older = max(_excess(points, first, work, lane), _excess(points, second, work, lane))
        newer = max(_excess(points, third, work, lane), _excess(points, fourth, work, lane))
        flags[flag, lane] = np.uint32(max(older, newer) > 0)
        raised = np.uint32(raised | flags[flag, lane])
    return int(raised)
