"""The search for the first window whose score reaches its threshold.

Time counts rows since the first possible start. Windows come in levels. Level 0 ends a window every
LOOK rows, and starts it at any of the last 8 multiples of 16. Level s ends one every half of its stride,
16 * 2**s, and starts it at the 4 multiples of that stride that lie between 4 and 8 strides back.

With P the share of heads so far and R one over the tosses so far, Pearson's chi-square for the window
from k to n is (P[n] - P[k])**2 / (P[n] (1 - P[n]) (R[k] - R[n])), and it is never below the
log-likelihood ratio. That bound is checked for a whole tile at once, and for all looks in a block of 16
rows at once. Only the few coins that it flags are scored exactly.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from isingwatch.arrays import Floats, Integers, Spins
from isingwatch.coins.learned_runs import Family
from isingwatch.compiling import kernel, popcount
from isingwatch.encoding.bits import Words
from isingwatch.rules.kernels.learned_score import window_score
from isingwatch.rules.kernels.learned_tiles import (
    BLOCK,
    HEADS,
    LANES,
    PIECE_FAMILY,
    PIECE_LANE,
    PIECE_LEFT,
    PIECE_RIGHT,
    TOSSES,
    Halves,
    Singles,
    add_block,
    add_word,
    find_pieces,
    load_word,
    masked_count,
)

LOOK = 4
LEVELS = 9
STARTS = 8
LONGEST_WINDOW = STARTS * BLOCK << (LEVELS - 1)

# Entries of `best`, the crossing to beat.
TIME, STATISTIC, COIN, START = range(4)
# Rows of a tile's `work`.
_LIMIT, _MIDDLE, _SPREAD, _INVERSE, _SLOPE, _EXCESS = range(6)
# Room for the rounding of single precision.
_MARGIN = 0.96
_UNREACHABLE = 1e12


@kernel
def look_stride(level: int) -> int:
    return LOOK if level == 0 else BLOCK << (level - 1)


@kernel
def _record(totals: Singles, time: int, level: int, points: Singles) -> None:
    """Keep P and R at a start. Each level has a ring of its last STARTS."""
    slot = np.uint64(level * STARTS + ((time >> (4 + level)) & (STARTS - 1)))
    for lane in range(LANES):
        inverse = np.float32(1) / max(totals[1, lane], np.float32(0.5))
        points[slot, 0, lane] = totals[0, lane] * inverse
        points[slot, 1, lane] = inverse


@kernel
def _bound_block(bits: Halves, block: int, points: Singles, slot: Any, damping: Any, work: Singles) -> None:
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
        work[_SLOPE, lane] = work[_LIMIT, lane] * rarer * (one - rarer)


@kernel
def _bound_look(totals: Singles, work: Singles) -> None:
    for lane in range(LANES):
        inverse = np.float32(1) / max(totals[1, lane], np.float32(0.5))
        share = totals[0, lane] * inverse
        work[_MIDDLE, lane], work[_SPREAD, lane], work[_INVERSE, lane] = share, np.float32(0), inverse
        work[_SLOPE, lane] = work[_LIMIT, lane] * (totals[1, lane] - totals[0, lane]) * inverse * share


@kernel
def _excess(points: Singles, slot: Any, work: Singles, lane: int) -> Any:
    gap = abs(work[_MIDDLE, lane] - points[slot, 0, lane]) + work[_SPREAD, lane]
    return gap * gap - work[_SLOPE, lane] * (points[slot, 1, lane] - work[_INVERSE, lane])


@kernel
def _screen(points: Singles, level: int, oldest: int, work: Singles, flags: Halves, flag: Any) -> int:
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


@kernel
def _count_rows(
    ups: Words, valid: Words, left: int, right: int, family: int, start: int, stop: int
) -> tuple[int, int]:
    heads, tosses, everything = 0, 0, ~np.uint64(0)
    for word in range(start // 64, (stop + 63) // 64):
        tossed = valid[word, left] & valid[word, right]
        tossed &= everything << np.uint64(max(start - 64 * word, 0))
        tossed &= everything >> np.uint64(max(64 * word + 64 - stop, 0))
        if family >= Family.BOTH_RARE:
            tossed &= ups[word, left] | (ups[word, right] if family == Family.BOTH_RARE else np.uint64(0))
        heads += np.int64(popcount(tossed & ~(ups[word, left] ^ ups[word, right])))
        tosses += np.int64(popcount(tossed))
    return heads, tosses


@kernel
def _same_phase_counts(
    ups: Words, valid: Words, left: int, right: int, family: int, start: int, stop: int, period: int
) -> tuple[int, int]:
    """The heads and tosses in the same stretch of all earlier periods."""
    shift = -((start - stop) // period) * period
    heads, tosses = 0, 0
    for back in range(shift, start + 1, shift):
        more_heads, more_tosses = _count_rows(ups, valid, left, right, family, start - back, stop - back)
        heads, tosses = heads + more_heads, tosses + more_tosses
    return heads, tosses


@kernel
def scan_coins(
    ups: Words,
    valid: Words,
    runs: Integers,
    first_coin: int,
    ratios: Singles,
    sides: Spins,
    counted: Singles,
    times: Integers,
    rule: Floats,
    bonuses: Floats,
    best: NDArray[np.float64],
) -> None:
    """Improve on `best`: the earliest look after time `since` to reach the threshold, and its top coin.

    `counted` holds each coin's heads and tosses in the first `counted_words` words. It is moved on
    to the word that holds time `since`.
    """
    lead_words, counted_words, since, wanted_levels, period = times[0], times[1], times[2], times[3], times[4]
    threshold, damping = rule[0], rule[1]
    pieces, bits = np.empty((4, LANES + 1), np.int64), np.empty((4, LANES), np.uint32)
    totals, earlier = np.empty((2, LANES), np.float32), np.empty((2, LANES), np.float32)
    work, flags = np.empty((5, LANES), np.float32), np.empty((2, LANES), np.uint32)
    points = np.empty((LEVELS * STARTS, 2, LANES), np.float32)
    run, one, anchor = np.int64(0), np.float32(1), since // 64 * 64

    for offset in range(0, len(ratios), LANES):
        lanes = min(LANES, len(ratios) - offset)
        count, run = find_pieces(runs, run, first_coin + offset, first_coin + offset + lanes, pieces)
        until = np.int64(best[TIME])
        # With one look only, nothing below the best so far can matter.
        bar = max(threshold, best[STATISTIC]) if until - since == 1 else threshold
        for lane in range(LANES):
            totals[0, lane] = totals[1, lane] = work[_LIMIT, lane] = 0
        for piece in range(count):
            needed = np.float32(_MARGIN * max(bar - bonuses[pieces[PIECE_FAMILY, piece]], 0.0))
            for lane in range(np.uint64(pieces[PIECE_LANE, piece]), np.uint64(pieces[PIECE_LANE, piece + 1])):
                coin = np.uint64(offset) + lane
                totals[0, lane], totals[1, lane] = counted[0, coin], counted[1, coin]
                work[_LIMIT, lane] = needed * ratios[coin] if sides[coin] else np.float32(_UNREACHABLE)

        anchor_word = lead_words + anchor // 64
        for word in range(min(counted_words, anchor_word), max(counted_words, anchor_word)):
            load_word(ups, valid, word, pieces, count, bits)
            add_word(bits, one if counted_words < anchor_word else -one, totals)
        for lane in range(np.uint64(lanes)):
            counted[0, np.uint64(offset) + lane] = totals[0, lane]
            counted[1, np.uint64(offset) + lane] = totals[1, lane]

        # Walk back to fill the rings of the levels that have a look due.
        levels, time = 0, anchor
        for level in range(LEVELS):
            if wanted_levels >> level & 1 and until // look_stride(level) > since // look_stride(level):
                levels |= 1 << level
        for lane in range(LANES):
            earlier[0, lane], earlier[1, lane] = totals[0, lane], totals[1, lane]
        while True:
            reach = anchor
            for level in range(LEVELS):
                if levels >> level & 1:
                    oldest = max(((since >> (4 + level)) - STARTS + 1) << (4 + level), 0)
                    reach = min(reach, oldest)
                    if time >= oldest and time & ((BLOCK << level) - 1) == 0:
                        _record(earlier, time, level, points)
            if time <= reach:
                break
            if time % 64 == 0:
                load_word(ups, valid, lead_words + time // 64 - 1, pieces, count, bits)
            if time % 64 == 0 and anchor - time >= 2 * STARTS * BLOCK:
                add_word(bits, -one, earlier)
                time -= 64
            else:
                time -= BLOCK
                add_block(bits, time // BLOCK % 4, -one, earlier)
        for level in range(LEVELS):
            # Starts before time 0 do not exist.
            for start in range(min((anchor >> (4 + level)) + 1, STARTS), STARTS * (levels >> level & 1)):
                for lane in range(LANES):
                    points[level * STARTS + start, 0, lane] = 0.5
                    points[level * STARTS + start, 1, lane] = _UNREACHABLE

        for time in range(anchor, until, BLOCK):
            if time >= best[TIME]:
                break
            block, end = time // BLOCK % 4, time + BLOCK
            if block == 0:
                load_word(ups, valid, lead_words + time // 64, pieces, count, bits)
            add_block(bits, block, one, totals)
            for level in range(LEVELS if end > since else 0):
                if level > 0 and (end > until or end & (look_stride(level) - 1)):
                    break
                if not levels >> level & 1:
                    continue
                newest = time >> (4 + level)
                if level == 0:
                    _bound_block(bits, block, points, np.uint64(newest % STARTS), np.float32(damping), work)
                elif level == 1 or not levels & 2:
                    _bound_look(totals, work)
                raised = 0
                for group in range(2 if level == 0 else 1):
                    raised |= _screen(points, level, newest + 1 + 4 * group, work, flags, np.uint64(group))
                if not raised:
                    continue

                piece = 0
                for lane in range(lanes):
                    if not (flags[0, lane] or (level == 0 and flags[1, lane])) or not sides[offset + lane]:
                        continue
                    while pieces[PIECE_LANE, piece + 1] <= lane:
                        piece += 1
                    family, ratio = pieces[PIECE_FAMILY, piece], np.float64(ratios[offset + lane])
                    needed_score = bar - bonuses[family]
                    for look in range(time + LOOK if level == 0 else end, end + 1, LOOK):
                        if look <= since or look > best[TIME]:
                            continue
                        later = np.uint32((0xFFFF << (look - time) & 0xFFFF) << (BLOCK * (block & 1)))
                        heads = np.float64(
                            totals[0, lane] - masked_count(bits[HEADS + block // 2, lane], later)
                        )
                        tosses = np.float64(
                            totals[1, lane] - masked_count(bits[TOSSES + block // 2, lane], later)
                        )
                        for index in range(max(newest - STARTS + 1, 0), newest + (1 if level == 0 else -3)):
                            slot, start = level * STARTS + index % STARTS, index << (4 + level)
                            if points[slot, 1, lane] > 1.5:
                                continue
                            old_tosses = np.floor(1 / np.float64(points[slot, 1, lane]) + 0.5)
                            old_heads = np.floor(points[slot, 0, lane] * old_tosses + 0.5)
                            new_heads, new_tosses = heads - old_heads, tosses - old_tosses
                            lean = new_heads * old_tosses - old_heads * new_tosses
                            if lean == 0 or not sides[offset + lane] & (1 if lean > 0 else 2):
                                continue
                            scatter = heads * (tosses - heads) * old_tosses * (new_tosses + damping)
                            if lean * lean * tosses < _MARGIN * needed_score * ratio * scatter:
                                continue
                            score = window_score(old_heads, old_tosses, new_heads, new_tosses, ratio, damping)
                            if period and score >= needed_score:
                                left = pieces[PIECE_LEFT, piece]
                                right = pieces[PIECE_RIGHT, piece] + lane - pieces[PIECE_LANE, piece]
                                like_heads, like_tosses = _same_phase_counts(
                                    ups,
                                    valid,
                                    left,
                                    right,
                                    family,
                                    64 * lead_words + start,
                                    64 * lead_words + look,
                                    period,
                                )
                                like = window_score(
                                    float(like_heads),
                                    float(like_tosses),
                                    new_heads,
                                    new_tosses,
                                    ratio,
                                    damping,
                                )
                                score = min(score, like)
                            statistic = score + bonuses[family]
                            if statistic >= threshold and (look < best[TIME] or statistic > best[STATISTIC]):
                                best[TIME], best[STATISTIC] = look, statistic
                                best[COIN], best[START] = first_coin + offset + lane, start
            for level in range(LEVELS):
                if end & ((BLOCK << level) - 1):
                    break
                if levels >> level & 1:
                    _record(totals, end, level, points)
