"""Exact answers for the coins that the screen could not clear.

Each walks back from the end of a window, and jumps over as many starts as its margins prove harmless.
"""

import math

from isingwatch.core.arrays import Floats, Integers
from isingwatch.core.compiling import kernel
from isingwatch.known.scan.kernels.packed import LONGEST_WINDOW, ShortWords, count_tosses
from isingwatch.known.scan.kernels.scores import LONGEST, SHORTEST, safe_tosses, score
from isingwatch.known.scan.kernels.screen import (
    BAND,
    BIAS,
    COUNTED,
    DUE,
    FIRST,
    KIND,
    SECOND,
    SPARE_DOWNS,
    SPARE_UPS,
    UNTIL,
)

NO_ROW = 2**62


@kernel
def settle(
    ups: ShortWords,
    valid: ShortWords,
    origin: int,
    stop: int,
    suspects: Floats,
    shape: Floats,
    levels: Floats,
    lines: Floats,
    chords: Floats,
    tops: Floats,
) -> tuple[int, int]:
    """Move each suspect's DUE past `stop`, or to the first alarm. Return its end and the next DUE."""
    earliest, next_due, reach, step = NO_ROW, 0, 0, 16
    # All move forward together, as work past the first alarm is wasted.
    while next_due <= stop and earliest == NO_ROW:
        next_due = NO_ROW
        for index in range(len(suspects)):
            end, until = int(suspects[index, DUE]), int(suspects[index, UNTIL])
            while end <= min(until, stop, reach, earliest):
                first, second = int(suspects[index, FIRST]), int(suspects[index, SECOND])
                up, down = count_tosses(ups, valid, first, second, int(suspects[index, COUNTED]), end)
                up, down = int(suspects[index, SPARE_UPS]) - up, int(suspects[index, SPARE_DOWNS]) - down
                if min(up, down) < 0:
                    up, down = _spare(
                        ups, valid, origin, end, suspects[index], shape, levels, lines, chords, tops
                    )
                suspects[index, COUNTED], suspects[index, SPARE_UPS], suspects[index, SPARE_DOWNS] = (
                    end,
                    up,
                    down,
                )
                if up < 0:
                    earliest = end
                    break
                end += min(up, down) + 1
            suspects[index, DUE] = end
            if end <= until:
                next_due = min(next_due, end)
        reach, step = next_due + step, step + step // 4
    return earliest, next_due


@kernel
def _spare(
    ups: ShortWords,
    valid: ShortWords,
    origin: int,
    end: int,
    suspect: Floats,
    shape: Floats,
    levels: Floats,
    lines: Floats,
    chords: Floats,
    tops: Floats,
) -> tuple[int, int]:
    """How many more ups, and downs, cannot make the coin alarm in its band; -1 if it alarms at `end`."""
    first, second = int(suspect[FIRST]), int(suspect[SECOND])
    kind, band, bias = int(suspect[KIND]), int(suspect[BAND]), suspect[BIAS]
    oldest, threshold = max(origin, end - LONGEST_WINDOW), levels[kind, band]
    shortest = int(max(shape[SHORTEST], tops[band - 1] + 1 if band else 1))
    chord_count, reach = chords.shape[1], tops[-1]
    while chord_count > 1 and reach >= 2 * tops[band]:
        chord_count, reach = chord_count - 1, reach / 2
    start, up, down, spare_ups, spare_downs = end, 0, 0, LONGEST_WINDOW, LONGEST_WINDOW
    while up + down <= tops[band]:
        rise, fall = 0, 0
        for side in range(2):
            along, against = (down, up) if side else (up, down)
            slack = lines[kind, band, 2 * side + 1] - along + lines[kind, band, 2 * side] * against
            if slack < 2 or slack * slack < 2 * (up + down):
                # The chords lie closer under the boundary, and every alarm is past one of them.
                fine = 1e9
                for chord in range(chord_count):
                    limit, slope = chords[kind, chord, 2 * side + 1], chords[kind, chord, 2 * side]
                    fine = min(fine, limit - along + slope * against)
                slack = max(slack, fine)
            if side:
                fall = math.ceil(min(slack, 1e9)) - 1
            else:
                rise = math.ceil(min(slack, 1e9)) - 1
        too_short = (shortest - up - down - 1) // 2
        if too_short > min(rise, fall) and too_short >= 0:
            rise, fall = too_short, too_short
        elif min(rise, fall) < 0 or 400 * min(rise, fall) ** 2 < up + down - 400:
            if score(shape, bias, float(up), float(down)) >= threshold:
                if up + down >= shortest:
                    return -1, -1
            else:
                safe = safe_tosses(shape, bias, up, down, threshold)
                rise, fall = max(rise, safe), max(fall, safe)

        # Half of each margin is spent on later ends, and the rest on earlier starts.
        spare_ups, spare_downs = min(spare_ups, rise // 2), min(spare_downs, fall // 2)
        if start == oldest:
            break
        rise, fall = rise - spare_ups, fall - spare_downs
        sure = min(rise, fall) + 1
        # A very biased coin has a small margin for its rare toss, but seldom uses it.
        jump = int(min(0.7 * (rise + 1) / bias, 0.7 * (fall + 1) / (1 - bias), start - oldest))
        while True:
            jump = jump if jump > 2 * sure else min(sure, start - oldest)
            more_up, more_down = count_tosses(ups, valid, first, second, start - jump, start)
            if jump <= sure or (more_up <= rise and more_down <= fall):
                break
            jump //= 4
        start, up, down = start - jump, up + more_up, down + more_down
    return spare_ups, spare_downs


@kernel
def best_window(
    ups: ShortWords, valid: ShortWords, origin: int, end: int, coins: Floats, shape: Floats, least: float
) -> tuple[float, int, int]:
    """The best score of at least `least`, its start (the latest of equals) and its coin (the first)."""
    best, best_start, best_index = least, -1, -1
    oldest = max(origin, end - LONGEST_WINDOW)
    for index in range(len(coins)):
        first, second, bias = int(coins[index, FIRST]), int(coins[index, SECOND]), coins[index, BIAS]
        start, up, down, jump = end, 0, 0, 1
        while start > oldest and up + down < shape[LONGEST]:
            jump = min(jump, start - oldest)
            more_up, more_down = count_tosses(ups, valid, first, second, start - jump, start)
            allowed = up + down + more_up + more_down >= shape[SHORTEST]
            # The windows jumped over score no more than some corner of the box that holds their counts.
            bound = -math.inf
            if allowed and more_up:
                bound = score(shape, bias, float(up + more_up), float(down))
            if allowed and more_down:
                bound = max(bound, score(shape, bias, float(up), float(down + more_down)))
            if jump > 1 and bound > -math.inf:
                if bound >= best or score(shape, bias, float(up), float(down)) >= best:
                    jump //= 2
                    continue
            elif bound > best or (bound == best > -math.inf and start - 1 > best_start):
                best, best_start, best_index = bound, start - 1, index
            start, up, down = start - jump, up + more_up, down + more_down
            jump = 1 if bound >= best > -math.inf else jump + 1 + jump // 2
    return best, best_start, best_index


@kernel
def windows_reaching(
    ups: ShortWords,
    valid: ShortWords,
    rows: tuple[int, int],
    coins: Floats,
    done: int,
    shape: Floats,
    levels: Floats,
    tops: Floats,
    found: Integers,
) -> tuple[int, int]:
    """List the windows that reach their band's level, as rows of coin, start, ups and tosses.

    Goes on from coin `done` while `found` has room. Returns the coins done, and the rows filled.
    """
    origin, end = rows
    oldest, count = max(origin, end - LONGEST_WINDOW), 0
    while done < len(coins) and count + end - oldest <= len(found):
        first, second, kind = int(coins[done, FIRST]), int(coins[done, SECOND]), int(coins[done, KIND])
        start, up, down, band, jump = end, 0, 0, 0, 1
        while start > oldest and up + down < tops[-1]:
            earlier = max(start - jump, oldest)
            more_up, more_down = count_tosses(ups, valid, first, second, earlier, start)
            start, up, down = earlier, up + more_up, down + more_down
            if more_up + more_down == 0:
                continue
            band += up + down > tops[band]
            if score(shape, coins[done, BIAS], float(up), float(down)) >= levels[kind, band]:
                found[count, 0], found[count, 1], found[count, 2], found[count, 3] = (
                    done,
                    start,
                    up,
                    up + down,
                )
                count, jump = count + 1, 1
            else:
                safe = safe_tosses(shape, coins[done, BIAS], up, down, levels[kind, band])
                jump = 1 + min(safe, int(tops[band]) - up - down)
        done += 1
    return done, count
