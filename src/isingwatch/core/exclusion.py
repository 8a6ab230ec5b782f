"""What the user has said not to look at, and what was then left out."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, time, timedelta
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, TypeAlias

from isingwatch.core.alarm import Node
from isingwatch.core.durations import microseconds, spelled
from isingwatch.core.errors import InputError

Bound: TypeAlias = int | float | str | None
"""A row, a time that is a number, the text of any other time, or no bound at all."""
Cause: TypeAlias = Literal["exclude", "when"]

_AS_TEXT = re.compile(r"(?:([^=]*)@)?([^=]*?)\.\.(?!\.)([^=]*)(?:=(.+))?", re.DOTALL)
_FORMS = "(start, stop), (start, stop, columns) or START..STOP[=COLUMNS]"


class Exclusion(NamedTuple):
    """From `start` up to `stop`, which is watched again. After a time, `stop` may be a length such as 2h."""

    start: Bound = None
    stop: Bound = None
    columns: tuple[Node, ...] = ()
    """Names and patterns. With none, it is of all columns."""
    unit: str | None = None
    """With none, it is of all units."""

    @classmethod
    def of(cls, given: Any) -> "Exclusion":
        """From a tuple, a mapping, or text as `str` gives it."""
        if isinstance(given, str) and (parts := _AS_TEXT.fullmatch(given.strip())):
            given = parts[2], parts[3], parts[4], parts[1]
        if isinstance(given, Mapping) and given.keys() <= set(cls._fields):
            given = cls(**given)
        is_list = isinstance(given, Collection) and not isinstance(given, str | Mapping)
        if not is_list or not 2 <= len(given) <= len(cls._fields):
            raise InputError(f"each span to exclude is {_FORMS}, not {given!r}")
        start, stop, columns, unit = cls(*given)
        first, last = _bound(start), _bound(stop)
        if first is not None and last is not None:
            if isinstance(first, int) != isinstance(last, int):
                raise InputError(
                    f"exclude from a row to a row, or from a time to a time, not {first}..{last}"
                )
            if not isinstance(first, str) and not isinstance(last, str) and first >= last:
                raise InputError(f"the span to exclude, {first}..{last}, must stop after it starts")
        if first is None and isinstance(last, int) and last > 0:
            # The rows before the first are a reference's.
            first = 0
        return cls(first, last, _columns(columns), None if unit is None else str(unit).strip())

    def __str__(self) -> str:
        span = "..".join("" if bound is None else str(bound) for bound in (self.start, self.stop))
        columns = f"={','.join(map(str, self.columns))}" * bool(self.columns)
        return f"{self.unit}@" * (self.unit is not None) + span + columns


@dataclass(frozen=True, kw_only=True)
class ExcludedRows:
    """`table[start_row:stop_row]` was neither learned from nor watched."""

    start_row: int
    stop_row: int
    start_time: Any = None
    last_time: Any = None
    """That of the last of these rows."""
    columns: tuple[Node, ...] | None = None
    """None for all."""
    cause: Cause = "exclude"
    unit: Node | None = None


def exclusions_of(given: Any) -> tuple[Exclusion, ...]:
    if given is None:
        return ()
    is_one = isinstance(given, str | Mapping | Exclusion) or not isinstance(given, Iterable)
    return tuple(map(Exclusion.of, [given] if is_one else given))


def _bound(given: Any) -> Bound:
    if given is None or (isinstance(given, str) and not given.strip()):
        return None
    if type(given).__name__ == "timedelta64":
        # NumPy's counts as a whole number.
        given = given.astype("m8[us]").item()
    if isinstance(given, date | time):
        return given.isoformat()
    if isinstance(given, timedelta) and (length := microseconds(given)):
        return spelled(length)
    if isinstance(given, Real) and not isinstance(given, bool):
        return int(given) if isinstance(given, Integral) else float(given)
    for number in (int, float):
        with suppress(ValueError):
            return number(str(given))
    return str(given).strip()


def _columns(given: Any) -> tuple[Node, ...]:
    is_list = isinstance(given, Iterable) and not isinstance(given, str)
    entries = () if given is None else given if is_list else [given]
    return tuple(int(entry) if isinstance(entry, Integral) else str(entry) for entry in entries)
