"""A cheap proof that almost no link can pass its first test.

That test asks whether a window's products, less their usual value, sum to more than c * sqrt(rows). Between
two lengths the root lies above its chord, a + b * rows, and the highest of (sum - b * rows) over all windows
is a CuSum. So two chords on each side, four running figures, stand for every window.
"""

from typing import NamedTuple

import numpy as np

from isingwatch.core.arrays import Values
from isingwatch.core.compiling import inlined, lean_kernel, part
from isingwatch.core.vectors import WIDTH, Vector, above, aligned, larger, load, paired, smaller, store
from isingwatch.learned.values.features.links import MISSING
from isingwatch.learned.values.scan.pairs import FIRST, LANES_FLAGGED, LAST, Limits, Pairs, Rows, expect

BOUNDS = 5
"""For each pair: two chords on two sides, and the rows that it shared in the last block."""
ROWS_AT_ONCE = 512
"""So that sixteen sources stay in the nearest cache."""

_USUAL, _STEEP, _GENTLE, _STEEP_LIMIT, _GENTLE_LIMIT, _FIXED_PART, _PART_PER_ROW = range(7)
_HIGHEST = 2**24
"""No window's sum reaches it, so a bound can stop there."""
_SHARE_FIXED = 0.45
"""Where the last two blocks have gaps, a window may have few rows. Down to eight, this share of the steep
chord's limit and the rest in proportion to their rows still lie under the root."""


class Scratch(NamedTuple):
    sources: Values
    """(value, presence) x two rows x lane."""
    targets: Values
    """Target x (value, presence) x two rows."""
    target_gaps: Values
    lines: Values
    """Target x the figures named above x lane."""
    expected: Values


def scratch_for(targets: int, rows: int) -> Scratch:
    return Scratch(
        aligned(np.int32, 2, ROWS_AT_ONCE // 2, WIDTH),
        np.empty((targets, 2, rows // 2), np.int32),
        np.empty((targets, rows // ROWS_AT_ONCE + 1), np.bool_),
        aligned(np.int32, targets, 7, WIDTH),
        np.zeros((2, WIDTH), np.float32),
    )


@inlined
def _pack_targets(rows: Rows, first: int, start: int, scratch: Scratch) -> None:
    scratch.target_gaps[:] = False
    for offset in range(0, len(scratch.targets), WIDTH):
        for chunk in range(start, len(rows.scores), ROWS_AT_ONCE):
            stop = min(chunk + ROWS_AT_ONCE, len(rows.scores))
            gaps, done = (
                _pack(rows.scores, first + offset, chunk, stop, scratch.sources),
                (chunk - start) // 2,
            )
            for lane in range(min(WIDTH, len(scratch.targets) - offset)):
                scratch.target_gaps[offset + lane, (chunk - start) // ROWS_AT_ONCE] = gaps >> lane & 1
                for side in range(2):
                    own = scratch.targets[offset + lane, side, done:]
                    for place in range((stop - chunk) // 2):
                        own[place] = scratch.sources[side, place, lane]


@part
def _pack(scores: Values, first: int, start: int, stop: int, packed: Values) -> int:
    """Sixteen series, two rows to a lane. Return a bit for each that has a gap."""
    least = load(scores, (start, first))
    for place in range((stop - start) // 2):
        low, high = load(scores, (start + 2 * place, first)), load(scores, (start + 2 * place + 1, first))
        has_low, has_high = smaller(low - MISSING, 1), smaller(high - MISSING, 1)
        least = smaller(least, smaller(low, high))
        store(packed, (0, place, 0), ((low & (0 - has_low)) & 0xFFFF) | ((high & (0 - has_high)) << 16))
        store(packed, (1, place, 0), has_low | (has_high << 16))
    return int(above(MISSING + 1, least))


@inlined
def _draw_lines(limits: Limits, scale: float, expected: Values, lines: Values) -> None:
    """Rounding down keeps them under the root."""
    short, long = np.sqrt(limits.lengths[0]), np.sqrt(limits.lengths[-1])
    middle = np.sqrt(short * long)
    steep, gentle = np.float32(1 / (short + middle)), np.float32(1 / (middle + long))
    steep_limit, gentle_limit = np.float32(steep * short * middle), np.float32(gentle * middle * long)
    fixed, per_row = np.float32(_SHARE_FIXED), np.float32((1 - _SHARE_FIXED) / limits.lengths[0])
    for lane in range(WIDTH):
        height = min(expected[1, lane] * np.float32(scale), np.float32(_HIGHEST / 16))
        lines[_USUAL, lane], lines[_STEEP, lane], lines[_GENTLE, lane] = (
            expected[0, lane],
            height * steep,
            height * gentle,
        )
        lines[_STEEP_LIMIT, lane], lines[_GENTLE_LIMIT, lane] = height * steep_limit, height * gentle_limit
        lines[_FIXED_PART, lane], lines[_PART_PER_ROW, lane] = (
            height * steep_limit * fixed,
            height * steep_limit * per_row,
        )


@inlined
def _add_block(total: Vector, own: Values, sources: Values, side: int, start: int, stop: int) -> Vector:
    for place in range(start, stop, 4):
        at = np.uint64(place)
        first = paired(own[at], load(sources, (side, place, 0)))
        second = paired(own[at + np.uint64(1)], load(sources, (side, place + 1, 0)))
        third = paired(own[at + np.uint64(2)], load(sources, (side, place + 2, 0)))
        fourth = paired(own[at + np.uint64(3)], load(sources, (side, place + 3, 0)))
        total = total + ((first + second) + (third + fourth))
    return total


@inlined
def _follow(
    own: Values,
    sources: Values,
    lines: Values,
    bounds: Values,
    block: int,
    blocks: tuple[int, int, int],
    has_gaps: bool,
    flags: Values,
) -> None:
    """One target and sixteen sources. `blocks` is the first, their number, and the first that may be
    flagged."""
    steep_rise, steep_fall = load(bounds, (0, 0)), load(bounds, (1, 0))
    gentle_rise, gentle_fall, shared = load(bounds, (2, 0)), load(bounds, (3, 0)), load(bounds, (4, 0))
    usual, steep, gentle = load(lines, (_USUAL, 0)), load(lines, (_STEEP, 0)), load(lines, (_GENTLE, 0))
    start, steep_step, gentle_step = 0 - usual * block, steep * block, gentle * block
    steep_limit, gentle_limit = load(lines, (_STEEP_LIMIT, 0)), load(lines, (_GENTLE_LIMIT, 0))
    values, presence, half = own[0], own[1], block // 2
    for index in range(blocks[1]):
        if has_gaps:
            before, shared = (
                shared,
                _add_block(shared & 0, presence, sources, 1, index * half, (index + 1) * half),
            )
            start, steep_step, gentle_step = 0 - usual * shared, steep * shared, gentle * shared
            steep_limit = load(lines, (_FIXED_PART, 0)) + load(lines, (_PART_PER_ROW, 0)) * (before + shared)
        excess = _add_block(start, values, sources, 0, index * half, (index + 1) * half)
        steep_rise, steep_fall = (
            larger(steep_rise + (excess - steep_step), 0),
            larger(steep_fall - (excess + steep_step), 0),
        )
        gentle_rise, gentle_fall = (
            larger(gentle_rise + (excess - gentle_step), 0),
            larger(gentle_fall - (excess + gentle_step), 0),
        )
        beyond = larger(
            larger(steep_rise, steep_fall) - steep_limit, larger(gentle_rise, gentle_fall) - gentle_limit
        )
        lanes = above(beyond, 0)
        if lanes and blocks[0] + index >= blocks[2]:
            flags[FIRST] = flags[FIRST] if flags[LANES_FLAGGED] else blocks[0] + index
            flags[LANES_FLAGGED], flags[LAST] = flags[LANES_FLAGGED] | lanes, blocks[0] + index
    store(bounds, (0, 0), smaller(steep_rise, _HIGHEST))
    store(bounds, (1, 0), smaller(steep_fall, _HIGHEST))
    store(bounds, (2, 0), smaller(gentle_rise, _HIGHEST))
    store(bounds, (3, 0), smaller(gentle_fall, _HIGHEST))
    store(bounds, (4, 0), shared)


@lean_kernel
def screen(
    rows: Rows,
    pairs: Pairs,
    limits: Limits,
    start: int,
    since: int,
    bar: float,
    bounds: Values,
    scratch: Scratch,
    flags: Values,
) -> None:
    """Follow the rows from `start` on, and flag the pairs for which a window that ends from `since` on may
    pass.

    Both count within `rows`. `flags` is panel of sources x target x figure. `bounds` is the same by `BOUNDS`,
    and goes on from `start` unless that is 0; or it has one panel, which is used for each in turn.
    """
    block, scale, stop = rows.block, bar * limits.scores[0, 0], len(rows.scores)
    for score in limits.scores[0]:
        scale = min(scale, bar * score)
    _pack_targets(rows, pairs.first, start, scratch)
    for panel in range(len(flags)):
        kept = bounds[min(panel, len(bounds) - 1)]
        for own in range(len(pairs.entries)):
            is_watched = expect(rows, pairs, limits, own, panel * WIDTH, scratch.expected)
            flags[panel, own, LANES_FLAGGED], flags[panel, own, LAST] = 0, 0 if is_watched else -1
            _draw_lines(limits, scale, scratch.expected, scratch.lines[own])
            for figure in range(BOUNDS * (start == 0)):
                store(kept, (own, figure, 0), block * (figure == BOUNDS - 1))
        for chunk in range(start, stop, ROWS_AT_ONCE):
            end = min(chunk + ROWS_AT_ONCE, stop)
            gaps = _pack(rows.scores, rows.target_count + panel * WIDTH, chunk, end, scratch.sources)
            blocks = chunk // block, (end - chunk) // block, since // block
            for own in range(len(pairs.entries)):
                if flags[panel, own, LAST] < 0:
                    continue
                packed, lines, mine = (
                    scratch.targets[own, :, (chunk - start) // 2 :],
                    scratch.lines[own],
                    kept[own],
                )
                has_gaps = (
                    gaps
                    or scratch.target_gaps[own, (chunk - start) // ROWS_AT_ONCE]
                    or above(block, load(mine, (4, 0)))
                )
                _follow(
                    packed, scratch.sources, lines, mine, block, blocks, bool(has_gaps), flags[panel, own]
                )
