"""How often one coin raises a false alarm under each rule, and the weights for importance sampling."""

import math

import numpy as np

from isingwatch.core.arrays import Floats, Spins
from isingwatch.core.compiling import kernel
from isingwatch.known.scan.kernels.scores import LONGEST, SHORTEST, boundary, sided_score

STEPS_PER_OCTAVE = 4
"""False alarms are counted by the length of their window, in bins this fine."""

_EVERY_COUNT_UP_TO = 24
_BEND = 0.42
"""The tangent overcounts by about this over the threshold's root, as simulated from 6 to 33 nats."""


@kernel
def window_rates(shape: Floats, bias: float, threshold: float, rates: Floats) -> None:
    """Add the coin's false alarms per row, by the length of their window.

    False alarms come in clumps of overlapping windows. Each clump is counted once, at a window that
    lies exactly on the boundary: its binomial probability is exact, and the chance that it is the
    clump's first (or last) is that of a random walk against the boundary's tangent.
    """
    longest = shape[LONGEST]
    for side in range(2):
        rising = side == 0
        chance = bias if rising else 1 - bias
        if sided_score(shape, bias, rising, longest, 0.0) < threshold:
            continue
        along = float(math.floor(boundary(shape, bias, rising, threshold, longest)))
        while sided_score(shape, bias, rising, along, longest - along) < threshold:
            along += 1
        # Windows of the greatest length cannot grow, so they make clumps of their own.
        edge = _probability(chance, along, longest - along) * (along / longest - chance)
        rates[int(STEPS_PER_OCTAVE * math.log2(longest) + 0.5)] += edge
        if shape[SHORTEST] > 1:
            continue

        # Step along whichever count the boundary crosses one at a time.
        against, along, steep = 0.0, 0.0, True
        while True:
            count = against if steep else along
            stride = 1.0 if count < _EVERY_COUNT_UP_TO else math.floor(0.15 * count)
            middle = count + (stride - 1) / 2
            other = _crossing(shape, bias, rising, threshold, steep, middle)
            if other < 0:
                break
            along, against = (other, middle) if steep else (middle, other)
            here = sided_score(shape, bias, rising, along, against)
            gain = sided_score(shape, bias, rising, along + 0.01, against) - here
            slope = (here - sided_score(shape, bias, rising, along, against + 0.01)) / gain
            if steep and slope < 1 and chance < 0.5:
                along, steep = float(math.ceil(along)), False
                continue
            if stride == 1:
                along, against = float(math.ceil(along)), float(math.floor(against))
            length = along + against
            if steep:
                escape = 1 - _ruin(chance, max(slope, 1e-9))
                weight = max(along - slope * against, 0.0) ** 2 / length**2 * escape
                weight *= 1 - _BEND / math.sqrt(max(threshold, 2.0))
            else:
                escape = 1 - _ruin(against / length, 1 / max(slope, 1e-9))
                weight = max(1 - chance - chance / max(slope, 1e-9), 0.0) ** 2 * escape
            if stride > 1 and 0 < escape < 1:
                # A whole count overshoots the real boundary by a uniform fraction.
                weight *= stride * escape / -math.log(1 - escape)
            rates[int(STEPS_PER_OCTAVE * math.log2(max(length, 1.0)) + 0.5)] += weight * _probability(
                chance, along, against
            )
            along, against = (along, count + stride) if steep else (count + stride, against)


@kernel
def _probability(chance: float, along: float, against: float) -> float:
    ways = math.lgamma(along + against + 1) - math.lgamma(along + 1) - math.lgamma(against + 1)
    return math.exp(ways + along * math.log(chance) + against * math.log(1 - chance))


@kernel
def _crossing(shape: Floats, bias: float, rising: bool, threshold: float, steep: bool, count: float) -> float:
    """The other count on the boundary, or -1, given `against` if it is steep and `along` if not."""
    chance = bias if rising else 1 - bias
    most = shape[LONGEST] - count
    quiet = min(count * (chance / (1 - chance) if steep else (1 - chance) / chance), most)
    loud = most if steep else 0.0
    if most < 0:
        return -1.0
    for attempt in range(40):
        other = loud if attempt == 0 else quiet if attempt == 1 else (quiet + loud) / 2
        along, against = (other, count) if steep else (count, other)
        alarms = sided_score(shape, bias, rising, along, against) >= threshold
        if attempt < 2 and alarms != (attempt == 0):
            return -1.0
        quiet, loud = (quiet, other) if alarms else (other, loud)
        if abs(loud - quiet) < 1e-3 and attempt > 1:
            break
    return quiet if steep else quiet - 1e-9 if quiet > 1e-9 else 0.0


@kernel
def _ruin(chance: float, drop: float) -> float:
    """The chance ever to gain 1, for a walk that gains 1 with `chance` and otherwise loses `drop`."""
    ruin = 0.0
    for _ in range(12):
        power = ruin**drop
        step = (chance + (1 - chance) * power * ruin - ruin) / (1 - (1 - chance) * (drop + 1) * power)
        ruin = min(ruin + step, 1.0)
        if not step > 1e-7:
            break
    return ruin


@kernel
def cusum_run_length(
    up_step: float, down_step: float, chance: float, threshold: float
) -> tuple[float, float]:
    """The exact mean and standard deviation of a CuSum's run length, where `up_step` > 0 has `chance`.

    Carries the chance of each count forward through one cycle, from a sum of 0 to an alarm or back to 0.
    """
    span = up_step - down_step
    alive, following = np.zeros(int(threshold / span) + 4), np.zeros(int(threshold / span) + 4)
    alive[0] = mass = 1.0
    lowest = length = 0
    alarm = alarm_length = total_length = total_square = 0.0
    while mass > 1e-14 * alarm:
        total_length += mass
        total_square += (2 * length + 1) * mass
        length += 1
        # `alive[0]` is the fewest ups that leave the sum above 0.
        shift = int(lowest * span + length * down_step <= 1e-12)
        mass = 0.0
        for index in range(len(alive) - 2):
            old = index + shift
            arriving = alive[old] * (1 - chance) + (alive[old - 1] * chance if old else 0.0)
            if (lowest + old) * span + length * down_step >= threshold:
                alarm += arriving
                alarm_length += arriving * length
                arriving = 0.0
            following[index] = arriving
            mass += arriving
        alive, following, lowest = following, alive, lowest + shift
    mean = total_length / alarm
    square = (total_square + 2 * (total_length - alarm_length) * mean) / alarm
    return mean, math.sqrt(max(square - mean * mean, 0.0))


@kernel
def summed_ratios(tosses: Spins, bias: float, targets: Floats, weights: Floats) -> float:
    """The sum, over every start, of the likelihood ratio of a proposal to the unchanged coins.

    The proposal picks a row of `targets` by `weights`, and then a bias from that row for each coin.
    """
    coins, choices = tosses.shape[1], targets.shape[1]
    ratios = np.ones((coins, choices))
    total = 0.0
    for scale in range(len(targets)):
        ratios.fill(1.0)
        for row in range(len(tosses) - 1, -1, -1):
            product = weights[scale]
            for coin in range(coins):
                mean = 0.0
                for choice in range(choices):
                    target = targets[scale, choice]
                    step = target / bias if tosses[row, coin] > 0 else (1 - target) / (1 - bias)
                    # The floor keeps clear of subnormal numbers, which are slow.
                    ratios[coin, choice] = max(ratios[coin, choice] * step, 1e-200)
                    mean += ratios[coin, choice]
                product *= mean / choices
            total += product
    return total
