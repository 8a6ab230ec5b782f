"""Reading a tile of coins from the packed signals, and counting their heads.

A tile is LANES consecutive coins. Every inner loop runs over its lanes, so that it vectorises.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from isingwatch.core.arrays import Integers
from isingwatch.core.bits import Words
from isingwatch.core.compiling import inlined, kernel, part, popcount
from isingwatch.learned.signs.features.runs import FAMILY, FIRST_COIN, LEFT, RIGHT, TOSS, Toss

Singles: TypeAlias = NDArray[np.float32]
Halves: TypeAlias = NDArray[np.uint32]

LANES = 256
BLOCK = 16
SPARE_LANES = 32
"""Pieces are loaded in whole multiples of this, as a loop's odd end is slow. Arrays leave room for it."""

# Rows of a tile's `pieces`: a piece is the part of one run that lies in the tile.
PIECE_LEFT, PIECE_RIGHT, PIECE_TOSS, PIECE_FAMILY, PIECE_LANE = range(5)
# Rows of a tile's `bits`: the two halves of a word of heads, then of tosses.
HEADS, TOSSES = 0, 2


@part
def find_pieces(
    runs: Integers, run: int, first_coin: int, stop_coin: int, pieces: Integers
) -> tuple[int, int]:
    """Return the number of pieces, and the run from which to search for the next tile."""
    while runs[run + 1, FIRST_COIN] <= first_coin:
        run += 1
    count, coin, holder = 0, first_coin, run
    while coin < stop_coin:
        pieces[PIECE_LEFT, count] = runs[holder, LEFT]
        pieces[PIECE_RIGHT, count] = runs[holder, RIGHT] + coin - runs[holder, FIRST_COIN]
        pieces[PIECE_TOSS, count] = runs[holder, TOSS]
        pieces[PIECE_FAMILY, count] = runs[holder, FAMILY]
        pieces[PIECE_LANE, count] = coin - first_coin
        holder += 1
        count += 1
        coin = runs[holder, FIRST_COIN]
    pieces[PIECE_LANE, count] = stop_coin - first_coin
    return count, run


@inlined
def _toss(left_ups: Any, left_valid: Any, right_ups: Any, right_valid: Any, toss: int) -> tuple[Any, Any]:
    """A coin's heads and tosses, from a word of each of its signals. Rare coins wait for a rare state."""
    everything = ~np.uint64(0)
    tossed_anyway = left_ups if toss != Toss.ALWAYS else everything
    tossed_by_right = everything if toss == Toss.IF_EITHER_UP else np.uint64(0)
    tosses = left_valid & right_valid & (tossed_anyway | (right_ups & tossed_by_right))
    return ~(left_ups ^ right_ups) & tosses, tosses


@kernel
def coin_words(
    ups: Words, valid: Words, lefts: Integers, rights: Integers, toss_rules: Integers
) -> tuple[Words, Words]:
    """The heads and the tosses of a few coins, each as words x coins."""
    shape = len(ups), len(lefts)
    heads, tosses = np.empty(shape, np.uint64), np.empty(shape, np.uint64)
    for word in range(len(ups)):
        for coin in range(len(lefts)):
            left, right = lefts[coin], rights[coin]
            heads[word, coin], tosses[word, coin] = _toss(
                ups[word, left], valid[word, left], ups[word, right], valid[word, right], toss_rules[coin]
            )
    return heads, tosses


@part
def load_word(ups: Words, valid: Words, word: int, pieces: Integers, count: int, bits: Halves) -> None:
    row = np.uint64(word)
    for piece in range(count):
        left, right = np.uint64(pieces[PIECE_LEFT, piece]), np.uint64(pieces[PIECE_RIGHT, piece])
        toss, lane = pieces[PIECE_TOSS, piece], np.uint64(pieces[PIECE_LANE, piece])
        left_ups, left_valid = ups[row, left], valid[row, left]
        length = pieces[PIECE_LANE, piece + 1] - pieces[PIECE_LANE, piece]
        for place in range(np.uint64(length if length < 8 else (length + SPARE_LANES - 1) & -SPARE_LANES)):
            right_ups, right_valid = ups[row, right + place], valid[row, right + place]
            heads, tosses = _toss(left_ups, left_valid, right_ups, right_valid, toss)
            bits[HEADS, lane + place] = np.uint32(heads)
            bits[HEADS + 1, lane + place] = np.uint32(heads >> np.uint64(32))
            bits[TOSSES, lane + place] = np.uint32(tosses)
            bits[TOSSES + 1, lane + place] = np.uint32(tosses >> np.uint64(32))
    for spare in range(np.uint64(pieces[PIECE_LANE, count]), np.uint64(LANES)):
        bits[0, spare] = bits[1, spare] = bits[2, spare] = bits[3, spare] = 0


@inlined
def masked_count(half: Any, mask: Any) -> Any:
    return np.float32(np.int32(popcount(np.uint32(half & mask))))


@part
def add_words(
    ups: Words, valid: Words, start: int, stop: int, pieces: Integers, count: int, totals: Singles
) -> None:
    """Move `totals`, each lane's heads and tosses, from word `start` to word `stop`, forwards or back.

    Single precision counts them exactly.
    """
    sign = np.float32(1 if start < stop else -1)
    for piece in range(count):
        left, right = np.uint64(pieces[PIECE_LEFT, piece]), np.uint64(pieces[PIECE_RIGHT, piece])
        toss, lane = pieces[PIECE_TOSS, piece], np.uint64(pieces[PIECE_LANE, piece])
        for row in range(np.uint64(min(start, stop)), np.uint64(max(start, stop))):
            left_ups, left_valid = ups[row, left], valid[row, left]
            for place in range(np.uint64(pieces[PIECE_LANE, piece + 1]) - lane):
                right_ups, right_valid = ups[row, right + place], valid[row, right + place]
                heads, tosses = _toss(left_ups, left_valid, right_ups, right_valid, toss)
                totals[0, lane + place] += sign * np.float32(np.int32(popcount(heads)))
                totals[1, lane + place] += sign * np.float32(np.int32(popcount(tosses)))


@inlined
def add_rows(bits: Halves, first: int, rows: int, sign: Any, totals: Singles) -> None:
    """The rows must lie in one half of the loaded word."""
    half, mask = np.uint64(first >> 5 & 1), np.uint32(((1 << rows) - 1) << (first & 31))
    for lane in range(LANES):
        totals[0, lane] += sign * masked_count(bits[half, lane], mask)
        totals[1, lane] += sign * masked_count(bits[half + np.uint64(TOSSES), lane], mask)


@inlined
def _add_echo(heads: Halves, tosses: Halves, previous: Halves, rates: Singles, echoes: Singles) -> None:
    """For half a word. `previous` carries the heads and tosses of the half before."""
    one, last = np.uint32(1), np.uint32(31)
    for lane in range(LANES):
        old_heads = np.uint32(heads[lane] << one | previous[0, lane] >> last)
        old_tosses = np.uint32(tosses[lane] << one | previous[1, lane] >> last)
        previous[0, lane], previous[1, lane] = heads[lane], tosses[lane]
        mixed = masked_count(tosses[lane], old_heads) + masked_count(heads[lane], old_tosses)
        neighbours, rate = masked_count(tosses[lane], old_tosses), rates[lane]
        echoes[lane] += masked_count(heads[lane], old_heads) - rate * (mixed - rate * neighbours)


@kernel
def profile_coins(
    ups: Words, valid: Words, runs: Integers, first_coin: int, first_word: int, stop_row: int, found: Singles
) -> None:
    """For each coin, from `first_word` on: its heads, its tosses, two spreads of its counts, and its echo.

    The spreads are sums of squared differences between neighbouring blocks, and between neighbouring
    words. Unlike variances, they barely notice a change in the coin that has not yet been found.
    The echo sums the products of each toss with the one in the row before, both less the coin's rate.
    """
    pieces, bits = np.empty((5, LANES + 1), np.int64), np.empty((4, LANES + SPARE_LANES), np.uint32)
    totals, work = np.empty((2, LANES), np.float32), np.empty((7, LANES), np.float32)
    previous = np.empty((2, LANES), np.uint32)
    rate, last_block, last_word, this_word, block_spread, word_spread, echo = 0, 1, 2, 3, 4, 5, 6
    zero, one = np.float32(0), np.float32(1)
    run: Any = np.int64(0)
    for offset in range(0, found.shape[1], LANES):
        lanes = min(LANES, found.shape[1] - offset)
        count, run = find_pieces(runs, run, first_coin + offset, first_coin + offset + lanes, pieces)
        for lane in range(LANES):
            totals[0, lane] = totals[1, lane] = zero
        add_words(ups, valid, first_word, stop_row // 64, pieces, count, totals)
        for lane in range(LANES):
            for figure in range(7):
                work[figure, lane] = zero
            previous[0, lane] = previous[1, lane] = 0
            work[rate, lane] = totals[0, lane] / max(totals[1, lane], one)
        for word in range(first_word, stop_row // 64):
            load_word(ups, valid, word, pieces, count, bits)
            for side in range(2):
                _add_echo(bits[HEADS + side], bits[TOSSES + side], previous, work[rate], work[echo])
            for block in range(4):
                half, mask = np.uint64(block >> 1), np.uint32(0xFFFF << (BLOCK * (block & 1)))
                for lane in range(LANES):
                    tosses = masked_count(bits[half + np.uint64(TOSSES), lane], mask)
                    excess = masked_count(bits[half, lane], mask) - work[rate, lane] * tosses
                    jump = excess - work[last_block, lane]
                    work[block_spread, lane] += jump * jump
                    work[last_block, lane] = excess
                    work[this_word, lane] += excess
            for lane in range(LANES):
                jump = work[this_word, lane] - work[last_word, lane]
                work[word_spread, lane] += jump * jump
                work[last_word, lane], work[this_word, lane] = work[this_word, lane], zero
        for lane in range(lanes):
            found[0, offset + lane], found[1, offset + lane] = totals[0, lane], totals[1, lane]
            found[2, offset + lane] = work[block_spread, lane]
            found[3, offset + lane], found[4, offset + lane] = work[word_spread, lane], work[echo, lane]


@part
def same_phase_counts(
    ups: Words, valid: Words, left: int, right: int, toss: int, start: int, stop: int, period: int
) -> tuple[float, float]:
    """One coin's heads and tosses in the same stretch of all earlier periods."""
    shift, everything = -((start - stop) // period) * period, ~np.uint64(0)
    heads, tosses = 0.0, 0.0
    for back in range(shift, start + 1, shift):
        for word in range((start - back) // 64, (stop - back + 63) // 64):
            inside = everything << np.uint64(max(start - back - 64 * word, 0))
            inside &= everything >> np.uint64(max(64 * word + 64 - stop + back, 0))
            agreed, tossed = _toss(
                ups[word, left], valid[word, left] & inside, ups[word, right], valid[word, right], toss
            )
            heads += popcount(agreed)
            tosses += popcount(tossed)
    return heads, tosses
