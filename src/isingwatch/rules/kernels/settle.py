"""Exact answers for the coins that the screen could not clear.

Each walks back from the end of a window, and jumps over as many starts as its margin proves harmless.
"""

import math

from isingwatch.arrays import Floats
from isingwatch.compiling import kernel
from isingwatch.rules.kernels.packed import LONGEST_WINDOW, Words, count_tosses
from isingwatch.rules.kernels.scores import LONGEST, SHORTEST, safe_tosses, score
from isingwatch.rules.kernels.screen import BAND, BIAS, DUE, FIRST, KIND, SECOND, UNTIL

NO_ROW = 2**62


@kernel
def settle(
    ups: Words,
    valid: Words,
    origin: int,
    stop: int,
    suspects: Floats,
    shape: Floats,
    threshold: float,
    lines: Floats,
    tops: Floats,
) -> tuple[int, int]:
    """Move each suspect's DUE past `stop`, or up to the first alarm. Return that alarm's end, and the next DUE."""
    earliest = next_due = NO_ROW
    for index in range(len(suspects)):
        end, until = int(suspects[index, DUE]), int(suspects[index, UNTIL])
        while end <= min(until, stop, earliest):
            room = _room(ups, valid, origin, end, suspects[index], shape, threshold, lines, tops)
            if room < 0:
                earliest = end
                break
            end += room + 1
        suspects[index, DUE] = end
        if end <= until:
            next_due = min(next_due, end)
    return earliest, next_due


@kernel
def _room(
    ups: Words,
    valid: Words,
    origin: int,
    end: int,
    suspect: Floats,
    shape: Floats,
    threshold: float,
    lines: Floats,
    tops: Floats,
) -> int:
    """How many rows after `end` the coin cannot alarm in its band; -1 if it alarms at `end`."""
    kind, band, bias = int(suspect[KIND]), int(suspect[BAND]), suspect[BIAS]
    oldest = max(origin, end - LONGEST_WINDOW)
    start, up, down, room = end, 0, 0, LONGEST_WINDOW
    while up + down <= tops[band]:
        rise = lines[kind, band, 1] - up + lines[kind, band, 0] * down
        fall = lines[kind, band, 3] - down + lines[kind, band, 2] * up
        margin = max(math.ceil(min(rise, fall, 1e9)) - 1, int(shape[SHORTEST]) - up - down - 1)
        if margin < 0 or 4 * margin * margin < up + down:
            if score(shape, bias, float(up), float(down)) < threshold:
                margin = max(margin, safe_tosses(shape, bias, up, down, threshold))
            elif up + down >= shape[SHORTEST]:
                return -1
        # Half of the margin is spent on later ends, and the rest on earlier starts.
        room = min(room, margin // 2)
        if start == oldest:
            break
        earlier = max(oldest, start - (margin - room + 1))
        more_up, more_down = count_tosses(
            ups, valid, int(suspect[FIRST]), int(suspect[SECOND]), earlier, start
        )
        start, up, down = earlier, up + more_up, down + more_down
    return room


@kernel
def best_window(
    ups: Words, valid: Words, origin: int, end: int, coins: Floats, shape: Floats
) -> tuple[float, int, int]:
    """The best score at `end`, its start and its coin: of equals, the latest start and then the first coin."""
    best, best_start, best_index = -math.inf, -1, -1
    oldest = max(origin, end - LONGEST_WINDOW)
    for index in range(len(coins)):
        first, second, bias = int(coins[index, FIRST]), int(coins[index, SECOND]), coins[index, BIAS]
        start, up, down, jump = end, 0, 0, int(shape[SHORTEST])
        while start > oldest:
            earlier = max(oldest, start - jump)
            more_up, more_down = count_tosses(ups, valid, first, second, earlier, start)
            start, up, down = earlier, up + more_up, down + more_down
            if up + down > shape[LONGEST]:
                break
            jump = max(int(shape[SHORTEST]) - up - down, 1)
            if up + down < shape[SHORTEST]:
                continue
            value = score(shape, bias, float(up), float(down))
            if value > best or (value == best and start > best_start):
                best, best_start, best_index = value, start, index
            elif value < best:
                jump += safe_tosses(shape, bias, up, down, best)
    return best, best_start, best_index
