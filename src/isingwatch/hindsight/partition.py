"""The steps that stand clear of the noise inside their own regimes.

One of many such steps explains little until the others are there, so they cannot be sought one at a time.
"""

from itertools import pairwise

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers
from isingwatch.core.compiling import lean_kernel
from isingwatch.core.vectors import WIDTH, larger, largest, load

_LONGEST_PIECE = 256
"""It keeps the search linear in the rows. The pieces of a longer regime are joined afterwards."""
_AT_ONCE, _IN_DOUBT = 4.0, 0.5


def clear_steps(values: Floats, shortest: int, needed: float) -> dict[int, bool]:
    """The rows of those that have the `needed` nats, and whether the two regimes of each lie apart."""
    rows = np.flatnonzero(values == values)
    if len(rows) < 2 * shortest:
        return {}
    cells = values[rows] - values[rows].mean()
    moves = np.diff(cells, prepend=cells[0])
    sums = np.zeros((3, len(cells) + 1))
    np.cumsum([cells, cells**2, moves**2 / 2], axis=1, out=sums[:, 1:])
    # The largest moves may be the steps themselves, which are no part of the noise.
    noise = np.sort(moves**2 / 2)[: len(cells) - len(cells) // (4 * shortest)].mean()
    bounds = optimal_partition(sums[0], shortest, _LONGEST_PIECE, max(needed * noise, 1e-12 * sums[1, -1]))
    levels = np.unique(cells)
    # A coarse sensor flickers between neighbouring readings. One that only moves at the bounds has no noise.
    tick = float(np.diff(levels).min()) if np.delete(moves, bounds[:-1]).any() else 0.0
    while len(bounds) > 2:
        evidence, gains = _evidence(sums, bounds, tick)
        if evidence.min() >= needed * _IN_DOUBT:
            is_apart = _lie_apart(sums[0], bounds, shortest)
            is_clear = is_apart & (evidence >= needed)
            # Joining two regimes blurs the steps at their other ends. So if most steps are clear, those in
            # doubt stay, unless they are much smaller.
            sizes = np.abs(np.diff(np.diff(sums[0, bounds]) / np.diff(bounds)))
            kept = is_clear | (is_clear.mean() > 0.5) & (sizes > _IN_DOUBT * np.median(sizes))
            # The swings that are not kept are now a part of their regimes, and may bridge the gap.
            bounds = bounds[np.pad(kept, 1, constant_values=True)]
            is_apart = _lie_apart(sums[0], bounds, shortest)
            return dict(zip(rows[bounds[1:-1]].tolist(), is_apart.tolist(), strict=True))
        # The smallest go first, so that a large step is judged between whole regimes.
        gains = np.pad(np.where(evidence < needed * _IN_DOUBT, gains, np.inf), 1, constant_values=np.inf)
        goes = (
            (gains[1:-1] <= _AT_ONCE * max(gains.min(), noise))
            & (gains[1:-1] < gains[:-2])
            & (gains[1:-1] <= gains[2:])
        )
        bounds = np.delete(bounds, 1 + np.flatnonzero(goes))
    return {}


def _evidence(sums: Floats, bounds: Integers, tick: float) -> tuple[Floats, Floats]:
    """For each step, by Welch's test with each regime's own memory; and the squared error that it saves."""
    counts = np.diff(bounds).astype(float)
    totals, squares, _ = np.diff(sums[:, bounds])
    means = totals / counts
    variances = np.maximum(squares - totals * means, 1e-12 * sums[1, -1] + 1e-50) / (counts - 1)
    jitters = (sums[2, bounds[1:]] - sums[2, bounds[:-1] + 1]) / (counts - 1)
    # This is (1 + r) / (1 - r), for an autocorrelation of r.
    doubts = (
        variances / counts * np.maximum(2 * variances / np.maximum(jitters, 2 * variances / counts) - 1, 1)
    )
    sizes, both = np.diff(means), counts[1:] + counts[:-1]
    doubt = doubts[1:] + doubts[:-1]
    shares = doubts**2 / (counts - 1)
    freedom = doubt**2 / (shares[1:] + shares[:-1])
    evidence = freedom / 2 * np.log1p(sizes**2 / doubt / freedom)
    # The next reading of a coarse sensor is no step.
    return evidence * (np.abs(sizes) > 1.5 * tick), sizes**2 * counts[1:] * counts[:-1] / both


def _lie_apart(sums: Floats, bounds: Integers, shortest: int) -> Flags:
    """For each step: whether no stretch of either regime strays halfway to the other's level.

    A queue has high plateaus too, but also lower ones of every height.
    """
    means, stretches = (
        np.diff(sums[bounds]) / np.diff(bounds),
        (sums[shortest:] - sums[:-shortest]) / shortest,
    )
    own = [stretches[start : stop - shortest + 1] for start, stop in pairwise(bounds)]
    lows, highs = np.array([(each.min(), each.max()) for each in own]).T
    middles = (means[1:] + means[:-1]) / 2
    rises = (highs[:-1] < middles) & (lows[1:] > middles)
    return np.asarray(rises | (lows[:-1] > middles) & (highs[1:] < middles))


def optimal_partition(sums: Floats, shortest: int, longest: int, penalty: float) -> Integers:
    """The bounds of the flat pieces with the least sum of squared errors and of a `penalty` for each.

    `sums` are those of the first so many values (Jackson and others, 2005).
    """
    # The lengths that a piece may have, longest first, in whole vectors.
    lengths = np.arange(shortest, shortest + -(-(longest + 1 - shortest) // WIDTH) * WIDTH, dtype=float)[
        ::-1
    ].copy()
    costs, lead = np.where(lengths <= longest, penalty, np.inf), int(lengths[0])
    sums, gains = np.append(np.zeros(lead), sums), np.full(lead + len(sums), -np.inf)
    gains[lead] = 0
    bounds = np.empty(len(sums), np.int64)
    return bounds[_partition(sums, lengths, costs, gains, bounds) :] - lead


@lean_kernel
def _partition(sums: Floats, lengths: Floats, costs: Floats, gains: Floats, bounds: Integers) -> int:
    """The bounds are written from the end. Return the place of the first."""
    lead = int(lengths[0])
    for stop in range(lead + 1, len(sums)):
        best = load(lengths, (0,)) * -np.inf
        for first in range(0, len(lengths), WIDTH):
            start = stop - lead + first
            totals = sums[stop] - load(sums, (start,))
            gain = load(gains, (start,)) + totals * totals / load(lengths, (first,)) - load(costs, (first,))
            best = larger(gain, best)
        gains[stop] = largest(best)
    # Only the pieces of the best partition need their starts.
    place = len(bounds) - 1
    bounds[place] = len(sums) - 1
    while bounds[place] > lead:
        stop, highest, bounds[place - 1] = bounds[place], -np.inf, lead
        for index in range(len(lengths)):
            start = stop - lead + index
            own = gains[start] + (sums[stop] - sums[start]) ** 2 / lengths[index] - costs[index]
            if own > highest:
                highest, bounds[place - 1] = own, start
        place -= 1
    return place
