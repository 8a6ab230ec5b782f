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
                room = _room(ups, valid, origin, end, suspects[index], shape, threshold, lines, chords, tops)
                if room < 0:
                    earliest = end
                    break
                end += room + 1
            suspects[index, DUE] = end
            if end <= until:
                next_due = min(next_due, end)
        reach, step = next_due + step, step + step // 4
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
    chords: Floats,
    tops: Floats,
) -> int:
    """How many rows after `end` the coin cannot alarm in its band; -1 if it alarms at `end`."""
    kind, band, bias = int(suspect[KIND]), int(suspect[BAND]), suspect[BIAS]
    oldest = max(origin, end - LONGEST_WINDOW)
    shortest = int(max(shape[SHORTEST], tops[band - 1] + 1 if band else 1))
    chord_count, reach = chords.shape[1], tops[-1]
    while chord_count > 1 and reach >= 2 * tops[band]:
        chord_count, reach = chord_count - 1, reach / 2
    start, up, down, room = end, 0, 0, LONGEST_WINDOW
    while up + down <= tops[band]:
        slack = 1e9
        for side in range(2):
            along, against = (down, up) if side else (up, down)
            coarse = lines[kind, band, 2 * side + 1] - along + lines[kind, band, 2 * side] * against
            fine = coarse
            if coarse < 2 or coarse * coarse < 2 * (up + down):
                # The chords lie closer under the boundary, and every alarm is past one of them.
                fine = 1e9
                for chord in range(chord_count):
                    fine = min(
                        fine,
                        chords[kind, chord, 2 * side + 1] - along + chords[kind, chord, 2 * side] * against,
                    )
            slack = min(slack, max(coarse, fine))
        margin = max(math.ceil(slack) - 1, shortest - up - down - 1)
        if margin < 0 or 400 * margin * margin < up + down - 400:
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
    ups: Words, valid: Words, origin: int, end: int, coins: Floats, shape: Floats, least: float
) -> tuple[float, int, int]:
    """The best score of at least `least`, its start (the latest of equals) and its coin (the first)."""
    best, best_start, best_index = least, -1, -1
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
