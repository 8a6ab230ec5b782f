"""The score of a window of one coin, from its counts of +1 (ups) and -1 (downs).

Every score is convex in (ups, downs) and at most 0 where the counts match the bias. The screen, the
settling of its flags and the calibration rest on those two facts alone.
"""

import math

from isingwatch.core.arrays import Floats
from isingwatch.core.compiling import kernel
from isingwatch.known.scan.kernels.packed import LONGEST_WINDOW

# A `shape` is an array of these. Lengths count the coin's observed tosses.
FAMILY, CLAMP, PRIOR_FLOOR, PRIOR_WEIGHT, SHORTEST, LONGEST = range(6)
GLR, MIXTURE, RUN, BENT = range(4)
"""BENT is the GLR less an amount that depends on the length. Its shape goes on with three lists of one size:
logarithms of lengths, and the amounts for a rise and for a fall. It is for the false-alarm formula only."""

PRIOR_STEPS = 64
"""The prior is centred on the bias rounded to this grid, so that coins of like bias can share a screen."""

NEVER = 1e30


@kernel
def score(shape: Floats, bias: float, ups: float, downs: float) -> float:
    if shape[FAMILY] == RUN:
        return max(ups - LONGEST_WINDOW * downs, downs - LONGEST_WINDOW * ups)
    null = ups * math.log(bias) + downs * math.log(1 - bias)
    if shape[FAMILY] == MIXTURE:
        centre = math.floor(bias * PRIOR_STEPS + 0.5) / PRIOR_STEPS
        alpha = shape[PRIOR_FLOOR] + shape[PRIOR_WEIGHT] * centre
        beta = shape[PRIOR_FLOOR] + shape[PRIOR_WEIGHT] * (1 - centre)
        prior = math.lgamma(alpha) + math.lgamma(beta) - math.lgamma(alpha + beta)
        both = math.lgamma(alpha + ups) + math.lgamma(beta + downs)
        return both - math.lgamma(alpha + beta + (ups + downs)) - prior - null
    length = ups + downs
    if shape[CLAMP] > 0:
        odds = math.exp(2 * shape[CLAMP])
        if downs * bias * odds > ups * (1 - bias) and ups * (1 - bias) * odds > downs * bias:
            rise = 2 * shape[CLAMP] * ups - length * math.log(bias * odds + (1 - bias))
            fall = 2 * shape[CLAMP] * downs - length * math.log((1 - bias) * odds + bias)
            return float(max(rise, fall))
    best = ups * math.log(ups / length) if ups > 0 else 0.0
    best += downs * math.log(downs / length) if downs > 0 else 0.0
    if shape[FAMILY] == BENT:
        best -= _bend(shape[LONGEST + 1 :], ups < bias * length, math.log(max(length, 1.0)))
    return best - null


@kernel
def _bend(table: Floats, falling: bool, log_length: float) -> float:
    size = len(table) // 3
    low, high = 0, size - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if table[middle] <= log_length else (low, middle)
    share = min((log_length - table[low]) / max(table[high] - table[low], 1e-9), 1.0)
    amounts = size * (1 + falling)
    return float((1 - share) * table[amounts + low] + share * table[amounts + high])


@kernel
def sided_score(shape: Floats, bias: float, rising: bool, along: float, against: float) -> float:
    """The score of `along` tosses in the direction of a change, and `against` in the other."""
    return score(shape, bias, along, against) if rising else score(shape, bias, against, along)


@kernel
def safe_tosses(shape: Floats, bias: float, ups: int, downs: int, level: float) -> int:
    """A number of further tosses, of any kind, that cannot lift a score from under `level` to it."""
    safe, trial = 0, 1
    while trial <= LONGEST_WINDOW:
        if score(shape, bias, float(ups + trial), float(downs)) >= level:
            break
        if score(shape, bias, float(ups), float(downs + trial)) >= level:
            break
        safe, trial = trial, 3 * trial
    return safe


@kernel
def shortest_alarm(shape: Floats, bias: float, rising: bool, threshold: float, longest: float) -> float:
    """Just under the least length, as a real number, at which equal tosses alarm. At most `longest`."""
    low, high = 0.0, longest
    if sided_score(shape, bias, rising, high, 0.0) < threshold:
        return high
    while high - low > 1e-3:
        middle = (low + high) / 2
        if sided_score(shape, bias, rising, middle, 0.0) < threshold:
            low = middle
        else:
            high = middle
    return low


@kernel
def boundary(shape: Floats, bias: float, rising: bool, threshold: float, length: float) -> float:
    """Just under the least real count, in the direction of the change, that alarms in `length` tosses."""
    low, high = length * (bias if rising else 1 - bias), length
    while high - low > 1e-3 + 1e-6 * length:
        middle = (low + high) / 2
        if sided_score(shape, bias, rising, middle, length - middle) < threshold:
            low = middle
        else:
            high = middle
    return low


@kernel
def fill_lines(shape: Floats, extremes: Floats, levels: Floats, tops: Floats, lines: Floats) -> None:
    """For each kind of coin, band of lengths and direction: a slope and a limit, for `levels[kind, band]`.

    Every alarm in the band has `along - slope * against >= limit`, as a chord lies inside a convex set.
    A rise is easiest for the kind's lowest bias, `extremes[kind, 0]`, and a fall for its highest.
    """
    for kind in range(len(extremes)):
        for side in range(2):
            bias, rising = extremes[kind, side], side == 0
            short = short_count = 0.0
            for band in range(len(tops)):
                long, threshold = tops[band], levels[kind, band]
                if band == 0 or threshold != levels[kind, band - 1]:
                    short = short_count = shortest_alarm(shape, bias, rising, threshold, tops[-1] + 1)
                    if band and tops[band - 1] > short:
                        short = tops[band - 1]
                        short_count = boundary(shape, bias, rising, threshold, short)
                slope, limit = 1.0, NEVER
                if long > short:
                    count = boundary(shape, bias, rising, threshold, long)
                    against, short_against = long - count, short - short_count
                    slope = min(max(count - short_count, 0.0) / max(against - short_against, 1e-6), 1e6)
                    limit = min(count - slope * against, short_count - slope * short_against)
                    # The screen adds in single precision, so leave room for its worst rounding.
                    limit = 0.998 * limit - 0.01
                    short, short_count = long, count
                lines[kind, band, 2 * side] = slope
                lines[kind, band, 2 * side + 1] = limit if threshold > 0 else -1.0
