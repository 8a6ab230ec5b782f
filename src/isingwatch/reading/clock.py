"""Reads a time column, and checks that it never goes back."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date, time, timedelta
from typing import Any, TypeAlias

import numpy as np

from isingwatch.reading.cells import is_missing, meaning, quoted
from isingwatch.reading.dates import DAY, instant, label, readings
from isingwatch.reading.table import NUMERIC, Column, Faults

Key: TypeAlias = float | int | None
DAY_FIRST, MONTH_FIRST = 0, 1

_NEWEST_FIRST = (
    "so the rows seem to come newest first. Only a whole table or file can be turned round, "
    "not a pipe, a run with --state or a call to update: sort the rows oldest first"
)


@dataclass(frozen=True)
class Clock:
    """The time column so far.

    01/02/2024 has two readings. Both are followed until one of them meets an impossible date or goes
    back in time. Until then such a date labels its row as it was written, so nothing is guessed.
    """

    name: str
    """How messages speak of the column."""
    orders: tuple[int, ...] = (DAY_FIRST, MONTH_FIRST)
    keys: tuple[Key, Key] = (None, None)
    """The latest time in each reading."""
    latest: Any = None
    """Its label."""
    advanced: bool = False
    """Whether time has ever moved on."""

    def read(self, column: Column, faults: Faults) -> tuple[Column, "Clock"]:
        """The rows' labels, and the clock after them."""
        if column.dtype.kind in "mM":
            column = column.astype(f"{column.dtype.kind}8[us]")
            return column, self._follow(column, column.view(np.int64), ~np.isnat(column), faults)
        if column.dtype.kind in NUMERIC:
            known = np.isfinite(column)
            labels = column.copy() if known.all() else np.where(known, column, np.nan)
            return labels, self._follow(column, column, known, faults)
        return self._read_cells(column, faults)

    def _follow(self, column: Column, keys: Column, known: Column, faults: Faults) -> "Clock":
        positions = np.flatnonzero(known)
        if not len(positions):
            return self
        keys = keys[positions]
        start = keys[0] if self.keys[self.orders[0]] is None else self.keys[self.orders[0]]
        before = np.concatenate([np.array([start]), keys[:-1]])
        rises = keys > before
        first_rise = -1 if self.advanced else int(rises.argmax()) if rises.any() else len(keys)
        for step in np.flatnonzero(keys < before):
            earlier = label(column[positions[step - 1]]) if step else self.latest
            position = int(positions[step])
            if not self._went_back(position, column[position], earlier, step > first_rise, faults):
                break
        key = keys[-1].item()
        latest = label(column[positions[-1]])
        return replace(self, keys=(key, key), latest=latest, advanced=first_rise < len(keys))

    def _read_cells(self, column: Column, faults: Faults) -> tuple[Column, "Clock"]:
        labels = np.full(len(column), None, object)
        orders, last, latest, advanced = self.orders, self.keys, self.latest, self.advanced
        for position, cell in enumerate(column.tolist()):
            values, keys = interpret(cell)
            possible = orders if None not in keys else tuple(o for o in orders if keys[o] is not None)
            if not possible:
                # A label such as "trial 7" has no order to check, but among dates it is a mistake.
                if latest is None or is_missing(cell):
                    labels[position] = None if is_missing(cell) else str(cell).strip()
                elif not faults.add(
                    position, f"{quoted(cell)} in {self.name} is not a time like {label(latest)}"
                ):
                    break
                continue
            steps = {order: step_between(last[order], keys[order], values[order]) for order in possible}
            orders = tuple(order for order in possible if steps[order] >= 0) or possible
            value = values[orders[0]] if values[orders[0]] == values[orders[-1]] else cell.strip()
            labels[position] = value
            if steps[orders[0]] < 0 and not self._went_back(position, value, latest, advanced, faults):
                break
            last, latest, advanced = keys, value, advanced or steps[orders[0]] > 0
        return labels, replace(self, orders=orders, keys=last, latest=label(latest), advanced=advanced)

    def _went_back(self, position: int, now: Any, before: Any, advanced: Any, faults: Faults) -> bool:
        text = f"{self.name} goes back from {label(before)} to {label(now)}"
        if not advanced:
            return faults.add(position, f"{text} at its first step, {_NEWEST_FIRST}", outcome=None)
        if faults.tolerated:
            return faults.add(position, text, outcome="the row is watched in the order in which it came")
        return faults.add(position, f"{text}: sort the rows by time, or give --time none to keep their order")


def date_orders(day_first: bool | None) -> tuple[int, ...]:
    return (DAY_FIRST, MONTH_FIRST) if day_first is None else (DAY_FIRST if day_first else MONTH_FIRST,)


def interpret(cell: Any) -> tuple[tuple[Any, Any], tuple[Key, Key]]:
    """A cell's value and its place in time, with the day first and with the month first."""
    if isinstance(cell, np.datetime64 | np.timedelta64):
        cell = cell.astype(f"{cell.dtype.kind}8[us]").item()
    if isinstance(cell, str):
        first, second = readings(cell)
        if first is not None or second is not None:
            key = None if first is None else instant(first)
            other = key if second is first else None if second is None else instant(second)
            return (first, second), (key, other)
    elif isinstance(cell, date | time | timedelta) and cell == cell:
        return (cell, cell), (instant(cell),) * 2
    number = meaning(cell)
    if isinstance(number, str) or not math.isfinite(number):
        return (None, None), (None, None)
    return (number, number), (number, number)


def step_between(before: Key, now: Key, value: Any) -> float:
    if before is None or now is None:
        return 0
    if isinstance(value, time):
        # A time of day passes midnight.
        return (now - before + DAY // 2) % DAY - DAY // 2
    return now - before


def proven_day_first(cells: Iterable[Any]) -> bool | None:
    """What the first date that can be read in only one way, such as 13/02/2024, shows."""
    for cell in cells:
        keys = interpret(cell)[1]
        if keys.count(None) == 1:
            return keys[MONTH_FIRST] is None
    return None


def runs_backwards(column: Column) -> bool:
    """Whether these first rows are better explained as newest first than as oldest first."""
    if column.dtype.kind in NUMERIC + "mM":
        column = column[column == column]
        return bool((column[1:] < column[:-1]).sum() > (column[1:] > column[:-1]).sum())
    cells = [cell for cell in map(interpret, column.tolist()) if cell[1] != (None, None)]
    against_forwards, against_backwards = [], []
    for order in (DAY_FIRST, MONTH_FIRST):
        known = [(keys[order], values[order]) for values, keys in cells if keys[order] is not None]
        steps = [step_between(known[i - 1][0], *known[i]) for i in range(1, len(known))]
        impossible = len(cells) - len(known)
        against_forwards.append(impossible + sum(step < 0 for step in steps))
        against_backwards.append(impossible + sum(step > 0 for step in steps))
    return min(against_backwards) < min(against_forwards)
