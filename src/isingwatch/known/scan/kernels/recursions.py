"""The rules that update in constant time for each row: CuSum, the open-ended SPRT and Mei's."""

import math

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Spins
from isingwatch.core.compiling import kernel
from isingwatch.known.scan.kernels.packed import LONGEST_WINDOW, SHORT_WORD, ShortWords, count_tosses

# What Mei's recursion keeps for each coin. V is the running sum of tosses against the coin's sign.
TOSSES, TOTAL, QUEUE_HEAD, QUEUE_TAIL, LONG_START, LONG_TOTAL = range(6)


@kernel
def cusum_rows(
    spins: Spins,
    first_row: int,
    pairs: Integers,
    steps: Floats,
    resets: bool,
    threshold: float,
    sums: Floats,
    starts: Integers,
    highest: Floats,
) -> int:
    """Add `steps[coin, 0]` for +1 and `steps[coin, 1]` for -1. Return the row that alarms, or -1.

    `highest` gets the highest sum after each row.
    """
    for row in range(len(spins)):
        alarm, top = False, -math.inf
        for coin in range(len(pairs)):
            toss = spins[row, pairs[coin, 0]] * (spins[row, pairs[coin, 1]] if pairs[coin, 1] >= 0 else 1)
            if toss == 0:
                top = max(top, sums[coin])
                continue
            if resets and sums[coin] == 0:
                starts[coin] = first_row + row
            total = sums[coin] + steps[coin, int(toss < 0)]
            sums[coin] = max(total, 0.0) if resets else total
            alarm, top = alarm | (total >= threshold), max(top, sums[coin])
        highest[row] = top
        if alarm:
            return first_row + row
    return -1


@kernel
def cusum_increments(
    increments: Floats, first_row: int, resets: bool, threshold: float, total: float, start: int
) -> tuple[int, float, int]:
    """One CuSum, whose sums replace the increments. Return the row that alarms or -1, its sum and start."""
    for row in range(len(increments)):
        if resets and total == 0:
            start = first_row + row
        total = max(total + increments[row], 0.0) if resets else total + increments[row]
        increments[row] = total
        if total >= threshold:
            return first_row + row, total, start
    return -1, total, start


@kernel
def mei_rows(
    spins: Spins,
    pairs: Integers,
    signs: Integers,
    gains: Floats,
    budget: float,
    counters: Integers,
    totals: Integers,
    queues: Integers,
) -> tuple[int, float]:
    """Return the offset of the row that alarms or -1, and the recursion's value at the last row read.

    `gains` are 1/phi at the weakest and the strongest coupling. `totals` is a ring of the last values of
    V, and `queues` a ring of the starts that can still be best for a segment shorter than the budget.
    Lengths and sums stay whole numbers, so that the common tie of a length at the budget alarms.
    """
    size = totals.shape[1]
    best = -math.inf
    for row in range(len(spins)):
        best = -math.inf
        for coin in range(len(pairs)):
            against = -signs[coin] * spins[row, pairs[coin, 0]] * spins[row, pairs[coin, 1]]
            if against == 0:
                continue
            last, total = counters[coin, TOSSES], counters[coin, TOTAL]
            head, tail = counters[coin, QUEUE_HEAD], counters[coin, QUEUE_TAIL]
            totals[coin, last % size] = total
            while tail > head:
                older = queues[coin, (tail - 1) % size]
                if last - older + (total - totals[coin, older % size]) * gains[coin, 1] > 0:
                    break
                tail -= 1
            queues[coin, tail % size] = last
            tail += 1
            now, total = last + 1, total + against
            leaving = now - size
            if leaving >= 0:
                head += queues[coin, head % size] == leaving
            # A budget past the longest window leaves only the short segments.
            if leaving >= 0 and budget <= size:
                rise = totals[coin, leaving % size] - counters[coin, LONG_TOTAL]
                if leaving - counters[coin, LONG_START] + rise * gains[coin, 0] <= 0:
                    counters[coin, LONG_START], counters[coin, LONG_TOTAL] = (
                        leaving,
                        totals[coin, leaving % size],
                    )
                rise = total - counters[coin, LONG_TOTAL]
                best = max(best, now - counters[coin, LONG_START] + rise * gains[coin, 0])
            if tail > head:
                start = queues[coin, head % size]
                best = max(best, now - start + (total - totals[coin, start % size]) * gains[coin, 1])
            counters[coin, TOSSES], counters[coin, TOTAL] = now, total
            counters[coin, QUEUE_HEAD], counters[coin, QUEUE_TAIL] = head, tail
        if best >= budget:
            return row, best
    return -1, best


@kernel
def mei_best(
    ups: ShortWords,
    valid: ShortWords,
    origin: int,
    pairs: Integers,
    signs: Integers,
    gains: Floats,
    stop: int,
    found: Floats,
) -> tuple[int, int]:
    """Mei's statistic by its definition after each of the last rows before `stop`, or NaN.

    Return the start and the coin of the last.
    """
    first_end, peaks = stop - len(found) + 1, np.zeros(len(pairs))
    for coin in range(len(pairs)):
        # No segment gains more than this peak at the weakest coupling, so none can make up a larger loss.
        gained = 0.0
        for row in range(max(origin, first_end - LONGEST_WINDOW), stop, SHORT_WORD):
            up, down = count_tosses(
                ups, valid, pairs[coin, 0], pairs[coin, 1], row, min(row + SHORT_WORD, stop)
            )
            against, along = (down, up) if signs[coin] > 0 else (up, down)
            rise = against * (1 + gains[coin, 0])
            peaks[coin] = max(peaks[coin], gained + rise)
            gained = max(gained + rise - along * (gains[coin, 0] - 1), rise)
    best_start = best_coin = -1
    for end in range(first_end, stop + 1):
        best, best_start, best_coin = -math.inf, -1, -1
        oldest = max(origin, end - LONGEST_WINDOW)
        for coin in range(len(pairs)):
            start, length, total, jump = end, 0, 0, 1
            while start > oldest and length + total * gains[coin, 0] + peaks[coin] + 1 > best:
                earlier = max(oldest, start - jump)
                up, down = count_tosses(ups, valid, pairs[coin, 0], pairs[coin, 1], earlier, start)
                start, length, total, jump = earlier, length + up + down, total + signs[coin] * (down - up), 1
                if length == 0:
                    continue
                value = length + min(total * gains[coin, 0], total * gains[coin, 1])
                if value > best or (value == best and start > best_start):
                    best, best_start, best_coin = value, start, coin
                jump = max(int(np.floor((best - value) / (1 + gains[coin, 0]))), 1)
        found[end - first_end] = math.nan if best_coin < 0 else best
    return best_start, best_coin
