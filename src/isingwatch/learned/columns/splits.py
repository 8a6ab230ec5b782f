"""Choosing, from a column's training values, how to turn it into +1 and -1."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Floats, Integers, Values
from isingwatch.core.errors import InputError

_FEWEST_LEVELS_TO_WANDER = 6
_MOST_CODES = 10
_MOST_PHASES = 96
_VALUES_PER_PHASE = 30


class Method(IntEnum):
    """The numbers are part of the saved formats."""

    WAITING = 0
    CONSTANT = 1
    TWO_VALUED = 2
    MEDIAN = 3
    STEP = 4
    INCREMENT = 5
    COUNTER = 6
    SIGN = 7
    CATEGORY = 8
    """Its spin is the number of its category, from 1."""


NUMERIC = (Method.MEDIAN, Method.STEP, Method.INCREMENT)
BY_NAME = {"median": Method.MEDIAN, "step": Method.STEP, "increment": Method.INCREMENT, "sign": Method.SIGN}

WORDS = {
    Method.TWO_VALUED: "two-valued, used as they are",
    Method.MEDIAN: "split at the training median",
    Method.STEP: "read by the sign of each step (a zero step is missing)",
    Method.INCREMENT: "running totals, read by the size of each step",
    Method.SIGN: "read as up where above zero",
    Method.CATEGORY: "categories",
    Method.CONSTANT: "constant in training, watched for any other value",
    Method.COUNTER: "row numbers or clocks, not watched",
    Method.WAITING: "too few values so far, trained once they arrive",
}


class Split(NamedTuple):
    """Up is above `cut`. `low` and `high` are the only values (or, for a counter, steps) expected.

    For a column that is read by its steps, `low` is the usual number of rows from one value to the next.
    """

    method: Method
    cut: float = 0.0
    low: float = 0.0
    high: float = 0.0
    cycle: Floats | None = None
    """What is taken off at each phase, before the cut."""


def choose_method(present: Floats, rows: Integers, readings: Floats) -> Method:
    """For the values, in order and with gaps closed, of a column that has more than two.

    `readings` are those values with no cycle taken off, on these `rows`.
    """
    if not has_many_levels(present):
        return Method.MEDIAN
    if keeps_its_direction(present):
        return Method.COUNTER if ticks_evenly(np.diff(readings) / np.diff(rows)) else Method.INCREMENT
    return Method.STEP if _wanders(present) else Method.MEDIAN


def ticks_evenly(steps: Floats) -> bool:
    typical = np.median(steps) if len(steps) else 0
    return bool(typical != 0 and np.mean(np.abs(steps - typical) <= 1e-3 * abs(typical)) >= 0.98)


def has_many_levels(present: Floats) -> bool:
    # The first few almost always settle it.
    few = _FEWEST_LEVELS_TO_WANDER
    return len(set(present[:16].tolist())) >= few or len(np.unique(present)) >= few


def keeps_its_direction(present: Floats) -> bool:
    """As a running total does, though it may be reset now and then."""
    later, earlier = present[1:], present[:-1]
    rises, falls = np.count_nonzero(later > earlier), np.count_nonzero(later < earlier)
    return bool(min(rises, falls) <= 0.02 * max(rises, falls))


def _centred_ranks(values: Floats) -> Floats:
    """Equal values share the mean of their ranks."""
    order, count = values.argsort(), len(values)
    ordered, ranks = values[order], np.empty(count)
    is_new = ordered[1:] != ordered[:-1]
    if is_new.all():
        ranks[order] = np.arange(1 - count, count, 2.0)
    else:
        edges = np.concatenate([[0], is_new.nonzero()[0] + 1, [count]])
        ranks[order] = np.repeat(edges[1:] + edges[:-1] - count, edges[1:] - edges[:-1])
    return ranks


def _wanders(present: Floats) -> bool:
    # Ranks, so that neither outliers nor a jump such as a stock split decide.
    ranks, count = _centred_ranks(present), len(present)
    variance = float(ranks.dot(ranks)) / count

    def likeness(lag: int) -> float:
        steps = ranks[lag:] - ranks[:-lag]
        return 1 - float(steps.dot(steps)) / len(steps) / (2 * variance)

    # A random walk has count * (1 - likeness) near 5, and under 25 all but once in a thousand.
    if likeness(1) > min(0.93, max(0.6, 1 - 25 / count)):
        return True
    # Drift under heavy noise: rows far apart are still alike.
    far = range(max(2, count // 20), max(3, count // 10), max(1, count // 100))
    return bool(sum(map(likeness, far)) / len(far) > max(0.12, 3 / count**0.5))


def most_even_cut(quantities: Floats) -> float:
    """The cut between two neighbouring values that leaves the two sides nearest in size."""
    ordered, count = np.sort(quantities), len(quantities)
    if count == 0 or ordered[0] == ordered[-1]:
        return float(ordered[0]) if count else 0.0
    middle = ordered[count // 2]
    below, through = ordered.searchsorted(middle), ordered.searchsorted(middle, "right")
    lower = below if count - 2 * below <= 2 * through - count else through
    return float(ordered[lower - 1] / 2 + ordered[lower] / 2)


def cycle_of(quantities: Floats, rows: Integers, period: int) -> Floats:
    """The typical value at each phase of the period, smoothed so that it does not learn the noise."""
    bins = max(1, min(period, _MOST_PHASES, len(quantities) // _VALUES_PER_PHASE))
    phases = rows % period
    groups, order = (phases * bins // period).astype(np.uint8), quantities.argsort()
    ordered = quantities[order[groups[order].argsort(kind="stable")]]
    sizes = np.bincount(groups)
    ends, sums, sizes = sizes.cumsum()[sizes > 0], np.bincount(groups, phases)[sizes > 0], sizes[sizes > 0]
    medians = (ordered[ends - 1 - sizes // 2] + ordered[ends - sizes + sizes // 2]) / 2
    return np.asarray(np.interp(np.arange(period), sums / sizes, medians, period=period))


def refuse_shared_codes(values: Values) -> None:
    """A table of a few whole numbers, such as 1 for yea and 6 for nay, holds codes and not quantities."""
    if np.any(values[:16] % 1 > 0):
        return
    present = values[values == values]
    if len(present) == 0 or np.ptp(present.astype(float)) > 1000 or np.any(present % 1 != 0):
        return
    codes, counts = np.unique(present, return_counts=True)
    if not 3 <= len(codes) <= _MOST_CODES:
        return
    levels = sum((values == code).any(axis=0) for code in codes)
    if 10 * np.count_nonzero(np.asarray(levels) > 2) < values.shape[1]:
        return
    counts_of_events = list(codes[:3]) == [0, 1, 2] and (3 in codes or counts[0] > 0.8 * len(present))
    if not counts_of_events:
        raise InputError(
            f"the columns share the codes {', '.join(f'{code:g}' for code in codes)}: say which mean up and "
            "which down (--up, --down), or, if they are quantities, ask for a median split (--encode median)"
        )


def refuse_roll_call(codes: Values, name: Node) -> None:
    """A column whose words take turns, line after line, says whose line it is. It is no signal."""
    count = len(np.unique(codes))
    if 2 < count <= len(codes) // 3 and np.mean(codes[count:] == codes[:-count]) > 0.9 > np.mean(
        codes[1:] == codes[:-1]
    ):
        raise InputError(
            f"the words of column {name!r} take turns, so it seems to name what each line is about: give "
            "--by to watch each unit, --long if there is a line for each value, or --ignore to leave it out"
        )
