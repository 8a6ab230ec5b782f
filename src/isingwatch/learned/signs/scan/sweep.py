"""The search for the first window whose score reaches its threshold.

Time counts rows since the first possible start. Windows come in levels. Level 0 ends a window every
LOOK rows, and starts it at any of the last 8 multiples of 16. Level s ends one every half of its stride,
16 * 2**s, and starts it at the 4 multiples of that stride that lie between 4 and 8 strides back.

A bound clears almost every coin a block at a time; only the few that it flags are scored exactly.
"""

from typing import Any, NamedTuple

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Spins
from isingwatch.core.bits import Words
from isingwatch.core.compiling import inlined, lean_kernel, part
from isingwatch.core.vectors import WIDTH, aligned
from isingwatch.learned.findings import SURE
from isingwatch.learned.signs.scan.screen import LIMIT, STARTS, add_block, record, record_look, screen
from isingwatch.learned.signs.scan.tiles import (
    BLOCK,
    HEADS,
    LANES,
    PIECE_FAMILY,
    PIECE_LANE,
    PIECE_LEFT,
    PIECE_RIGHT,
    PIECE_TOSS,
    SPARE_LANES,
    TOSSES,
    Halves,
    Singles,
    add_rows,
    add_words,
    find_pieces,
    load_word,
    masked_count,
    same_phase_counts,
)
from isingwatch.stats.two_sample import standard_effect, window_score

LOOK = 4
LEVELS = 9
LONGEST_BASELINE = STARTS * BLOCK << (LEVELS - 1)
"""As long as the longest window. Older rows are dropped each time the history has grown to twice this."""

# Entries of `best`, the crossing to beat.
TIME, STATISTIC, COIN, START, EFFECT, ERROR = range(6)
# Room for the rounding of single precision.
_MARGIN = 0.96
_UNREACHABLE = 1e12


class Least(NamedTuple):
    """The effects, in spreads of a coin, that a change must surely pass."""

    by_signal: Floats
    """Family x signal. A coin has the higher of its two."""
    nodes: Integers
    """Of each signal."""
    pairs: Floats
    """Rows of two nodes, the lower first, and an effect."""


class Sweep(NamedTuple):
    ups: Words
    valid: Words
    runs: Integers
    lead_words: int
    """The words of history before time 0."""
    since: int
    levels: int
    """A bit for each level that is to be looked at."""
    period: int
    threshold: float
    damping: float
    bonuses: Floats
    least: Least


class CoinRange(NamedTuple):
    """Consecutive coins, from `first` on."""

    first: int
    ratios: Singles
    sides: Spins
    counted: Singles
    """Heads and tosses in the first `counted_words` words. A scan moves them to the word of time `since`."""
    counted_words: int
    highest: Floats
    """Level x look after `since`, for the highest statistic of each. With no levels, the first is sought."""


class Scratch(NamedTuple):
    """Scratch space, small enough to stay in the processor's cache."""

    pieces: Integers
    bits: Halves
    totals: Singles
    earlier: Singles
    work: Singles
    flags: Halves
    points: Singles


def new_scratch() -> Scratch:
    totals, earlier, work = (aligned(np.float32, rows, LANES) for rows in (2, 2, 4))
    pieces, points = np.zeros((5, LANES + 1), np.int64), aligned(np.float32, LEVELS * STARTS, 2, LANES)
    bits, flags = aligned(np.uint32, 4, LANES + SPARE_LANES), np.zeros(LANES // WIDTH, np.uint32)
    return Scratch(pieces, bits, totals, earlier, work, flags, points)


@lean_kernel
def look_stride(level: int) -> int:
    return LOOK if level == 0 else BLOCK << (level - 1)


@inlined
def _start_tile(search: Sweep, coins: CoinRange, tile: Scratch, offset: int, count: int, bar: float) -> None:
    """Set each lane's limit, and bring its counts to the start of the word that holds time `since`."""
    pieces, totals, limits = tile.pieces, tile.totals, tile.work[LIMIT]
    ratios, sides = coins.ratios[offset:], coins.sides[offset:]
    heads, tosses = coins.counted[0, offset:], coins.counted[1, offset:]
    lanes = pieces[PIECE_LANE, count]
    for lane in range(LANES):
        totals[0, lane] = totals[1, lane] = limits[lane] = 0
    for piece in range(count):
        needed = np.float32(_MARGIN * max(bar - search.bonuses[pieces[PIECE_FAMILY, piece]], 0.0))
        for lane in range(np.uint64(pieces[PIECE_LANE, piece]), np.uint64(pieces[PIECE_LANE, piece + 1])):
            limits[lane] = needed * ratios[lane] if sides[lane] else np.float32(_UNREACHABLE)
    for lane in range(lanes):
        totals[0, lane], totals[1, lane] = heads[lane], tosses[lane]
    wanted = search.lead_words + search.since // 64
    if wanted != coins.counted_words:
        add_words(search.ups, search.valid, coins.counted_words, wanted, pieces, count, totals)
        for lane in range(lanes):
            heads[lane], tosses[lane] = totals[0, lane], totals[1, lane]


@part
def _move_earlier(search: Sweep, tile: Scratch, count: int, time: int, goal: int, loaded: int) -> int:
    """Move the tile's `earlier` counts from `time` to `goal`. Takes and returns the word in its `bits`."""
    while time != goal and (time | goal) & 63:
        rows = BLOCK if (time | goal) & BLOCK else 2 * BLOCK
        sign = 1 if time < goal else -1
        first = min(time, time + sign * rows)
        if loaded != first // 64:
            loaded = first // 64
            load_word(search.ups, search.valid, search.lead_words + loaded, tile.pieces, count, tile.bits)
        add_rows(tile.bits, first, rows, np.float32(sign), tile.earlier)
        time += sign * rows
    if time != goal:
        first, last = search.lead_words + time // 64, search.lead_words + goal // 64
        add_words(search.ups, search.valid, first, last, tile.pieces, count, tile.earlier)
    return loaded


@inlined
def _fill_rings(search: Sweep, tile: Scratch, count: int, levels: int, until: int) -> None:
    """Walk back through the history, to every start that these levels will need before `until`."""
    earlier, points = tile.earlier, tile.points
    time = anchor = search.since // 64 * 64
    loaded: Any = np.int64(-1)
    for lane in range(LANES):
        earlier[0, lane], earlier[1, lane] = tile.totals[0, lane], tile.totals[1, lane]
    for level in range(LEVELS):
        if not levels >> level & 1:
            continue
        stride = BLOCK << level
        newest = min(anchor // stride, (until - 1) // stride - (STARTS // 2 if level else 0))
        for index in range(newest, max(search.since // stride - STARTS, -1), -1):
            loaded = _move_earlier(search, tile, count, time, index * stride, loaded)
            time = index * stride
            record(earlier, time, level, points)
    for level in range(LEVELS):
        # Starts before time 0 do not exist.
        for start in range(min((anchor >> (4 + level)) + 1, STARTS), STARTS * (levels >> level & 1)):
            for lane in range(LANES):
                points[level * STARTS + start, 0, lane] = 0.5
                points[level * STARTS + start, 1, lane] = _UNREACHABLE


@part
def _settle(
    search: Sweep,
    coins: CoinRange,
    tile: Scratch,
    offset: int,
    lane: int,
    level: int,
    time: int,
    best: Floats,
) -> None:
    """Score exactly the windows of one coin and level that end in the block that begins at `time`."""
    pieces, points, piece = tile.pieces, tile.points, 0
    while pieces[PIECE_LANE, piece + 1] <= lane:
        piece += 1
    left, toss, family = pieces[PIECE_LEFT, piece], pieces[PIECE_TOSS, piece], pieces[PIECE_FAMILY, piece]
    right = pieces[PIECE_RIGHT, piece] + lane - pieces[PIECE_LANE, piece]
    ratio, sides = np.float64(coins.ratios[offset + lane]), coins.sides[offset + lane]
    least = max(search.least.by_signal[family, left], search.least.by_signal[family, right])
    first, second = search.least.nodes[left], search.least.nodes[right]
    for pair in range(len(search.least.pairs)):
        if search.least.pairs[pair, 0] == min(first, second) and search.least.pairs[pair, 1] == max(
            first, second
        ):
            least = max(least, search.least.pairs[pair, 2])
    needed, newest, half = search.threshold - search.bonuses[family], time >> (4 + level), time // 32 % 2
    for look in range(time + (LOOK if level == 0 else BLOCK), time + BLOCK + 1, LOOK):
        if look <= search.since or look > best[TIME]:
            continue
        later = np.uint32((0xFFFF << (look - time) & 0xFFFF) << (time % 32))
        heads = np.float64(tile.totals[0, lane] - masked_count(tile.bits[HEADS + half, lane], later))
        tosses = np.float64(tile.totals[1, lane] - masked_count(tile.bits[TOSSES + half, lane], later))
        for index in range(max(newest - STARTS + 1, 0), newest + (1 if level == 0 else -3)):
            slot, start = level * STARTS + index % STARTS, index << (4 + level)
            # No tosses at all are stored as half a toss, which this rounds down.
            old_tosses = np.floor(1 / np.float64(points[slot, 1, lane]) + 0.4)
            old_heads = np.floor(points[slot, 0, lane] * old_tosses + 0.5)
            new_heads, new_tosses = heads - old_heads, tosses - old_tosses
            lean = new_heads * old_tosses - old_heads * new_tosses
            scatter = heads * (tosses - heads) * old_tosses * (new_tosses + search.damping)
            if lean * lean * tosses <= max(_MARGIN * needed * ratio * scatter, 0) or not sides & (
                1 if lean > 0 else 2
            ):
                continue
            effect, error = standard_effect(old_heads, old_tosses, new_heads, new_tosses, ratio)
            if least > 0 and effect - SURE * error < least:
                continue
            score = window_score(old_heads, old_tosses, new_heads, new_tosses, ratio, search.damping)
            if search.period and score >= needed:
                lead = 64 * search.lead_words
                like_heads, like_tosses = same_phase_counts(
                    search.ups, search.valid, left, right, toss, lead + start, lead + look, search.period
                )
                score = min(
                    score, window_score(like_heads, like_tosses, new_heads, new_tosses, ratio, search.damping)
                )
            statistic = score + search.bonuses[family]
            if len(coins.highest):
                place = (look - search.since - 1) // LOOK
                coins.highest[level, place] = max(coins.highest[level, place], statistic)
            elif statistic >= search.threshold and (look < best[TIME] or statistic > best[STATISTIC]):
                best[TIME], best[STATISTIC] = look, statistic
                best[COIN], best[START] = coins.first + offset + lane, start
                best[EFFECT], best[ERROR] = effect, error


@inlined
def _scan_tile(
    search: Sweep, coins: CoinRange, tile: Scratch, offset: int, count: int, levels: int, best: Floats
) -> None:
    bits, totals, points, work, flags = tile.bits, tile.totals, tile.points, tile.work, tile.flags
    time = search.since // 64 * 64
    while time < best[TIME]:
        block, end = time // BLOCK % 4, time + BLOCK
        if block == 0:
            load_word(search.ups, search.valid, search.lead_words + time // 64, tile.pieces, count, bits)
        raised = add_block(bits, time, totals, points, np.float32(search.damping), work, flags)
        for level in range(LEVELS if end > search.since else 0):
            if level > 0 and (end > best[TIME] or end & (look_stride(level) - 1)):
                break
            if not levels >> level & 1:
                continue
            if level > 0:
                raised = screen(points, level, (time >> (4 + level)) + 1, work, flags)
            for group in range(len(flags) if raised else 0):
                for lane in range(
                    group * WIDTH,
                    min((group + 1) * WIDTH, tile.pieces[PIECE_LANE, count]) if flags[group] else 0,
                ):
                    if flags[group] >> (lane % WIDTH) & 1:
                        _settle(search, coins, tile, offset, lane, level, time, best)
        for level in range(LEVELS):
            if end & ((BLOCK << level) - 1):
                break
            if levels >> level & 1:
                record_look(work, end, level, points)
        time = end


@lean_kernel
def scan_coins(search: Sweep, coins: CoinRange, tile: Scratch, best: Floats) -> None:
    """Improve on `best`: the earliest look after time `since` to reach the threshold, and its top coin."""
    run: Any = np.int64(0)  # A plain number would have every callee compiled once more, for that number.
    levels: Any
    for offset in range(0, len(coins.ratios), LANES):
        stop = coins.first + min(offset + LANES, len(coins.ratios))
        count, run = find_pieces(search.runs, run, coins.first + offset, stop, tile.pieces)
        until, levels = int(best[TIME]), np.int64(0)
        for level in range(LEVELS):
            if search.levels >> level & 1 and until // look_stride(level) > search.since // look_stride(
                level
            ):
                levels |= 1 << level
        # With one look only, nothing below the best so far can matter.
        bar = max(search.threshold, best[STATISTIC]) if until - search.since == 1 else search.threshold
        _start_tile(search, coins, tile, offset, count, bar)
        _fill_rings(search, tile, count, levels, until)
        _scan_tile(search, coins, tile, offset, count, levels, best)
