"""A cheap proof that a tile of coins cannot have crossed.

With P the share of heads so far and R one over the tosses so far, Pearson's chi-square for the window
from k to n is (P[n] - P[k])**2 / (P[n] (1 - P[n]) (R[k] - R[n])), and it is never below the
log-likelihood ratio. That bound is checked for a whole tile at once, and for all looks in a block of 16
rows at once.
"""

from typing import Any

from isingwatch.core.compiling import inlined
from isingwatch.core.vectors import WIDTH, Vector, above, larger, load, magnitude, singles, smaller, store
from isingwatch.learned.signs.scan.tiles import BLOCK, LANES, TOSSES, Halves, Singles

STARTS = 8

# Rows of a tile's `work`. LIMIT is the chi-square that a lane would need. The rest are about the latest look.
LIMIT, _SHARE, _INVERSE, _SLOPE = range(4)
_EACH_HALF = 0x000F000F


@inlined
def _slot(level: int, index: int) -> int:
    """Each level has a ring of its last STARTS."""
    return level * STARTS + (index & (STARTS - 1))


@inlined
def record(totals: Singles, time: int, level: int, points: Singles) -> None:
    """Keep P and R at a start."""
    slot = _slot(level, time >> (4 + level))
    for lane in range(0, LANES, WIDTH):
        inverse = 1 / larger(load(totals, (1, lane)), 0.5)
        store(points, (slot, 0, lane), load(totals, (0, lane)) * inverse)
        store(points, (slot, 1, lane), inverse)


@inlined
def record_look(work: Singles, time: int, level: int, points: Singles) -> None:
    slot = _slot(level, time >> (4 + level))
    for lane in range(0, LANES, WIDTH):
        store(points, (slot, 0, lane), load(work, (_SHARE, lane)))
        store(points, (slot, 1, lane), load(work, (_INVERSE, lane)))


@inlined
def _excess(points: Singles, slot: int, lane: int, middle: Vector, spread: Vector, slope: Vector) -> Vector:
    gap = magnitude(middle - load(points, (slot, 0, lane))) + spread
    return gap * gap - slope * load(points, (slot, 1, lane))


@inlined
def _count_block(bits: Halves, block: int, lane: int) -> tuple[Vector, Vector, Vector, Vector]:
    """Up to each of its four looks: the heads in the low half of a lane, and the tosses in the high."""
    half, shift = block >> 1, BLOCK * (block & 1)
    both = (load(bits, (half, lane)) >> shift) & 0xFFFF | (load(bits, (half + TOSSES, lane)) >> shift) << 16
    both = both - ((both >> 1) & 0x55555555)
    fours = (both & 0x33333333) + ((both >> 2) & 0x33333333)
    first = fours & _EACH_HALF
    second = first + ((fours >> 4) & _EACH_HALF)
    third = second + ((fours >> 8) & _EACH_HALF)
    return first, second, third, third + ((fours >> 12) & _EACH_HALF)


@inlined
def _lead(counts: Vector, share: Vector) -> Vector:
    return singles(counts & 0xFFFF) - share * singles(counts >> 16)


@inlined
def add_block(
    bits: Halves, time: int, totals: Singles, points: Singles, damping: Any, work: Singles, flags: Halves
) -> int:
    """Count a block, and flag the lanes in which a window of level 0 might cross at one of its four looks.

    P and R over those looks are bounded from their values at the block's start.
    """
    newest, raised = _slot(0, time >> 4), 0
    for lane in range(0, LANES, WIDTH):
        share, inverse = load(points, (newest, 0, lane)), load(points, (newest, 1, lane))
        first, second, third, fourth = _count_block(bits, time // BLOCK % 4, lane)
        heads = load(totals, (0, lane)) + singles(fourth & 0xFFFF)
        tosses = load(totals, (1, lane)) + singles(fourth >> 16)
        limit, new_inverse = load(work, (LIMIT, lane)), 1 / larger(tosses, 0.5)
        new_share = heads * new_inverse
        store(totals, (0, lane), heads)
        store(totals, (1, lane), tosses)
        store(work, (_SHARE, lane), new_share)
        store(work, (_INVERSE, lane), new_inverse)
        store(work, (_SLOPE, lane), limit * (tosses - heads) * new_inverse * new_share)

        a, b, c, d = _lead(first, share), _lead(second, share), _lead(third, share), _lead(fourth, share)
        high = larger(larger(larger(a, b), larger(c, d)), 0)
        low = smaller(smaller(smaller(a, b), smaller(c, d)), 0)
        middle, spread = share + (high + low) * (0.5 * inverse), (high - low) * (0.5 * inverse)
        rarer = larger(0.5 - magnitude(middle - 0.5) - spread, 0)
        least = inverse * larger(1 - BLOCK * inverse, 0)
        slope = limit * rarer * (1 - rarer)
        worst = _excess(points, 0, lane, middle, spread, slope)
        for slot in range(1, STARTS):
            worst = larger(worst, _excess(points, slot, lane, middle, spread, slope))
        flags[lane // WIDTH] = above(
            worst, slope * ((singles(first >> 16) + damping) * least * least - inverse)
        )
        raised |= flags[lane // WIDTH]
    return raised


@inlined
def screen(points: Singles, level: int, oldest: int, work: Singles, flags: Halves) -> int:
    """Flag the lanes in which one of four starts, from the `oldest` on, might cross at the latest look."""
    raised = 0
    for lane in range(0, LANES, WIDTH):
        share, slope = load(work, (_SHARE, lane)), load(work, (_SLOPE, lane))
        worst = bar = 0 - slope * load(work, (_INVERSE, lane))
        for index in range(STARTS // 2):
            slot = _slot(level, oldest + index)
            gap = share - load(points, (slot, 0, lane))
            worst = larger(worst, gap * gap - slope * load(points, (slot, 1, lane)))
        flags[lane // WIDTH] = above(worst, bar)
        raised |= flags[lane // WIDTH]
    return raised
