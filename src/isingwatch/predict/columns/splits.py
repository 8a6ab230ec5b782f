"""Choosing, from a column's training values, how to turn it into +1 and -1."""

from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Flags, Floats, Integers, Values
from isingwatch.core.errors import InputError
from isingwatch.predict.columns import column_types

_MOST_CODES = 10
_LARGEST = 1e32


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


def is_one_of(methods: Integers, wanted: tuple[Method, ...]) -> Flags:
    """As `np.isin`, whose overhead is a fortieth of a small fit."""
    return np.asarray(_table_of(wanted)[methods])


@cache
def _table_of(wanted: tuple[Method, ...]) -> Flags:
    return np.isin(np.arange(max(Method) + 1), wanted)


def choose_methods(levels: Floats, raw: Floats) -> Integers:
    """For column x row of more than two values each. `levels` is `raw` less any cycle."""
    varied = column_types.has_many_levels(levels)
    methods = np.where(varied & column_types.wanders(levels), Method.STEP, Method.MEDIAN)
    for column in np.flatnonzero(varied & column_types.keeps_its_direction(levels)).tolist():
        is_clock = column_types.ticks_evenly(raw[column], np.arange(raw.shape[1]))
        methods[column] = Method.COUNTER if is_clock else Method.INCREMENT
    return methods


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
    # Lists of codes begin near zero. Other runs of whole numbers are readings that were rounded.
    is_rounded = np.ptp(codes) == len(codes) - 1 and abs(codes[0]) > 1
    if not (counts_of_events or is_rounded):
        raise InputError(
            f"the columns share the codes {', '.join(f'{code:g}' for code in codes)}: say which mean up and "
            "which down (--up, --down), or, if they are quantities, ask for a median split (--encode median)"
        )


def refuse_huge_units(values: Values, names: Sequence[Node]) -> None:
    """Some sums are in single precision. A few huge cells are only wild, and are no reason to refuse."""
    if values.dtype.kind != "f":
        return
    farthest = np.fmax(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0)).astype(float)
    for column in np.flatnonzero(farthest > _LARGEST).tolist():
        own = values[:, column].astype(float)
        huge = own[np.abs(own) > _LARGEST]
        # One or two such values are codes.
        if 2 * len(huge) > np.count_nonzero(own == own) and len(np.unique(huge)) > 2:
            raise InputError(
                f"most values of column {names[column]!r} are beyond {_LARGEST:g}: give it in larger units"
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
