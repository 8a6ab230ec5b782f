"""Decides, from the first row, which column is the time, which are signals and which are neither."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Integers
from isingwatch.core.errors import InputError
from isingwatch.core.patterns import chosen, is_pattern, matching, spelled_out
from isingwatch.core.settings import Settings
from isingwatch.reading.cells import identifier, is_missing, listed, quoted
from isingwatch.reading.dates import ZONED, is_moment, label
from isingwatch.reading.table import NUMERIC, Column, Table
from isingwatch.reading.time_parts import (
    CLOCK_PARTS,
    PARTS,
    TIME_OF_DAY,
    YEAR,
    find_parts,
    is_time_of_day,
    joined_times,
    may_name_part,
    packed_digits,
)

INDEX = -1
"""The position that stands for a table's index."""
NO_TIME = "none"
AN_INDEX = "an index"
_IGNORED, _ANOTHER = "ignored", "another time column"
_CELLS_ASKED = 20
_ABSENT_KEPT = 256

_UNIT = r"(?:[ _.]?[(\[]?(?:s|sec|secs|seconds|ms|us|ns|min|h|utc|unix|epoch)[)\]]?)?"
_TIME = re.compile(rf"(?:unix[ _]?|epoch[ _]?|@|_)?(?:time[ _]?stamp|date[ _]?time|time|date){_UNIT}", re.I)
# These are also the names of tickers and of quantities, so they count only in the first column.
_LEADING_TIME = re.compile(
    rf"t|ts|t_(?:s|ms)|[Ee]poch{_UNIT}|[Yy]ear|[Dd]ay|[Ss]econds|[Ee]lapsed{_UNIT}|X_Value"
)
_PACKED_DATE = re.compile(r"Unnamed: 0|month|period|year_?month|datum|y{4}mm(?:dd(?:hh)?)?", re.I)
_ROW_NUMBER = re.compile(
    r"Unnamed: 0(?:\.\d+)?|__index_level_\d+__|level_\d|(?i:row[ _.]?(?:number|num|no|id|names))"
)
_LEADING_ROW_NUMBER = re.compile(r"|#|[Ii]ndex|idx|[Rr]ow|id|ID|Id|No\.?")


@dataclass(frozen=True)
class Roles:
    columns: tuple[Node, ...]
    named: bool
    time: int | None
    names: tuple[Node, ...]
    sources: tuple[tuple[int, ...], ...]
    """For each of `names`, the columns that hold it: one, unless some were merged."""
    left_out: tuple[tuple[int, str], ...]
    """Positions, with the reason."""
    coded: tuple[int, ...] = ()
    """The positions whose numbers stand for categories."""
    unit: int | None = None
    """The position of the column that `by` names."""

    @cached_property
    def positions(self) -> Integers:
        """Of the columns that hold signals, in the order of `sources`."""
        return np.array([position for source in self.sources for position in source], np.int64)

    @cached_property
    def is_plain(self) -> bool:
        """Whether the columns are the signals, just as they stand."""
        return self.sources == tuple((position,) for position in range(len(self.columns)))

    @cached_property
    def time_parts(self) -> dict[str, int]:
        return {why: position for position, why in self.left_out if why in PARTS}


def assign_roles(
    table: Table, settings: Settings, needed: Sequence[Node] | None, all_nodes: Sequence[Node], owner: str
) -> Roles:
    """`owner` is what needs those nodes."""
    columns = table.labels
    time, reasons = find_time(table, settings, all_nodes)
    unit = None if settings.by is None else locate(settings.by, columns, "by")
    if unit is not None:
        reasons[unit] = "it names each row's unit"
    signals: dict[int, tuple[int, ...]] = {
        position: (position,) for position in range(len(columns)) if position not in reasons
    }
    for group in table.merge:
        positions = tuple(locate(name, columns, "merge") for name in group)
        if any(signals.pop(position, None) is None for position in positions[1:]) or (
            signals.get(positions[0]) != positions[:1]
        ):
            raise InputError(f"cannot merge {listed(group)}: each must be a signal, and be merged only once")
        signals[positions[0]] = positions
    if needed is None:
        names, read = tuple(columns[position] for position in signals), list(signals)
        if not names:
            raise InputError("the table has no column to watch")
    else:
        names, read = tuple(needed), _match(table, list(signals), needed, all_nodes, owner)
        reasons |= dict.fromkeys(sorted(signals.keys() - read), f"not needed by {owner}")
    left_out = tuple((position, why) for position, why in reasons.items() if position != time)
    sources = tuple(signals[position] for position in read)
    coded = {*table.categorical, *locate_all(settings.categorical, columns, "categorical")}
    return Roles(columns, table.names is not None, time, names, sources, left_out, tuple(sorted(coded)), unit)


def with_arrivals(
    roles: Roles, table: Table, arrivals: list[int], absent: list[int], settings: Settings
) -> Roles:
    """With the table's columns at the positions `arrivals`, which are new.

    Names may come and go for ever, so they take the places of `absent` ones once those are many.
    """
    columns, names, sources = list(roles.columns), list(roles.names), list(roles.sources)
    left_out, coded = list(roles.left_out), list(roles.coded)
    free = [
        position for position in absent[_ABSENT_KEPT:] if (position,) in sources and position not in coded
    ]
    is_coded = chosen(settings.categorical, table.labels)
    for arrival in arrivals:
        name = table.labels[arrival]
        is_label = name in table.labelling or is_row_number(name, leading=False)
        is_signal = not (is_label or _holds_moments(table.columns[arrival]))
        position = free.pop() if free and is_signal else len(columns)
        if position < len(columns):
            names[sources.index((position,))] = name
        elif is_signal:
            names.append(name)
            sources.append((position,))
        else:
            left_out.append((position, "a time or a row number"))
        columns[position : position + 1] = [name]
        coded += [position] * (arrival in table.categorical or bool(is_coded[arrival]))
    grown = replace(roles, columns=tuple(columns), named=True, names=tuple(names), sources=tuple(sources))
    return replace(grown, left_out=tuple(left_out), coded=tuple(coded))


def ignoring(roles: Roles, ignore: Sequence[Node], *, may_grow: bool) -> tuple[Roles, tuple[int, ...]]:
    """Saved roles under a list to ignore that may have changed, and the positions of the nodes on it."""
    ignored: set[int] = set()
    for name in spelled_out(ignore, roles.columns):
        with suppress(InputError):
            ignored.update(locate_all([name], roles.columns, "ignore"))
    back = [at for at, why in roles.left_out if may_grow and why == _IGNORED and at not in ignored]
    roles = replace(
        roles,
        names=(*roles.names, *(roles.columns[position] for position in back)),
        sources=(*roles.sources, *((position,) for position in back)),
        left_out=tuple(entry for entry in roles.left_out if entry[0] not in back),
    )
    return roles, tuple(position for source in roles.sources for position in source if position in ignored)


def find_time(
    table: Table, settings: Settings, nodes: Sequence[Node] = ()
) -> tuple[int | None, dict[int, str]]:
    """The position of the time column, and the columns that are not signals, with the reason."""
    columns = table.labels
    # Records may bring an ignored key later, so for them only a likely misspelling is refused.
    ignore = spelled_out(settings.ignore, columns)
    present = [
        name
        for name in ignore
        if name != table.index_name and (not table.sparse or is_pattern(name) or closest(name, columns))
    ]
    reasons = dict.fromkeys(locate_all(present, columns, "ignore"), _IGNORED)
    asked = spelled_out((*settings.given, *settings.categorical), columns)
    # A pattern that happens to match the time's name does not make a signal of it.
    protected = {str(node) for node in (*nodes, *asked)}
    dated, named = [], []
    if table.index is not None and table.index_name not in ignore:
        if table.index_is_time or _holds_moments(table.index):
            dated.append(INDEX)
        elif _names_time(table.index_name, leading=True) or _holds_packed_dates(
            table.index_name, table.index
        ):
            named.append(INDEX)
    numeric = isinstance(table.columns, np.ndarray) and table.columns.dtype.kind in NUMERIC
    leading, firsts, labelling = True, {}, {}
    for position, name in enumerate(() if table.index_is_time else columns):
        if position in reasons or (settings.by is not None and name == settings.by):
            continue
        if name in table.labelling:
            labelling[position] = AN_INDEX
        if not numeric and _holds_moments(table.columns[position]):
            dated.append(position)
        elif isinstance(name, str) and name not in protected:
            if may_name_part(name):
                firsts[position] = name, _first(table.columns[position])
            if _names_time(name, leading or position in labelling) or (
                leading and _holds_packed_dates(name, table.columns[position])
            ):
                named.append(position)
            elif is_row_number(name, leading):
                reasons[position] = "a row number" if name else "an index without a name"
                continue
        leading = False
    time, parts = _time_and_parts(table, dated, named, find_parts(firsts))
    named += [position for position in parts if position not in dated]
    reasons = labelling | reasons | {position: _ANOTHER for position in dated + named if position != INDEX}
    if settings.time is None:
        return time, reasons | parts
    if settings.time == table.index_name and (table.index_is_time or settings.time not in columns):
        return INDEX, reasons
    if settings.time == NO_TIME and NO_TIME not in columns:
        return None, {
            position: "a time column" if position in dated else why
            for position, why in reasons.items()
            if position not in named or position in labelling
        }
    told = locate(settings.time, columns, "time")
    return told, reasons | (parts if told == time else {}) | {told: "the time"}


def _time_and_parts(
    table: Table, dated: list[int], named: list[int], found: dict[str, int]
) -> tuple[int | None, dict[int, str]]:
    """The column that best gives the time, and those that complete it or only repeat a part of it."""

    def tells_hour(position: int, *, beside_date: bool = False) -> bool:
        name = table.index_name if position == INDEX else table.labels[position]
        return is_time_of_day(name, _first(_column(table, position)), beside_date=beside_date)

    # A time of day beside a date would seem to go back at every gap, so the date is preferred.
    candidates = [*dict.fromkeys([*dated, *([found[YEAR]] if YEAR in found else []), *named])]
    hours = [position for position in candidates if tells_hour(position, beside_date=len(candidates) > 1)]
    others = [position for position in candidates if position not in hours]
    first = _first(_column(table, others[0])) if others else None
    if not others or not (others[0] in dated or others[0] == found.get(YEAR) or _is_packed_day(first)):
        return next(iter(dated + named), None), {}
    time, parts = others[0], {position: part for part, position in found.items()}
    if time != found.get(YEAR):
        parts = {position: part if part in CLOCK_PARTS else _ANOTHER for position, part in parts.items()}
    if ":" in str(label(first)):
        parts = dict.fromkeys(parts, _ANOTHER)
    return time, parts | dict.fromkeys(hours[:1], TIME_OF_DAY)


def time_column(table: Table, time: int, parts: Mapping[str, int]) -> Column:
    """The time cells, joined with those parts of the time that have columns of their own."""
    if not parts:
        return _column(table, time)
    cells = {part: _column(table, position) for part, position in parts.items()}
    clock_name = table.labels[parts[TIME_OF_DAY]] if TIME_OF_DAY in parts else ""
    return joined_times(_column(table, time), cells, clock_name)


def _is_packed_day(cell: Any) -> bool:
    return isinstance(cell, Real) and packed_digits("", np.array([cell], float)) == len("yyyymmdd")


def _holds_packed_dates(name: Node | None, column: Column) -> bool:
    """A first column that nothing else claims, such as an index of 193001, 193002 and so on."""
    if name and not _PACKED_DATE.fullmatch(str(name)):
        return False
    cells = column[:_CELLS_ASKED].tolist()
    return all(isinstance(cell, Real) for cell in cells) and packed_digits("", np.array(cells, float)) > 0


def _column(table: Table, position: int) -> Column:
    column: Column | None = table.index if position == INDEX else table.columns[position]
    assert column is not None
    return column


def locate(name: Node, columns: Sequence[Node], option: str) -> int:
    """The column that a user means: by its name, in any letter case or by a pattern if that is clear, or by
    position."""
    if name in columns:
        return columns.index(name)
    wanted = identifier(name).casefold()
    alike = [position for position, column in enumerate(columns) if identifier(column).casefold() == wanted]
    if is_pattern(name) and len(alike := alike or np.flatnonzero(matching(name, columns)).tolist()) > 1:
        raise InputError(f"{option} takes one column, but {quoted(name)} matches {len(alike):,}")
    if len(alike) == 1:
        return alike[0]
    if not isinstance(name, str) and 0 <= name < len(columns):
        return name
    close = closest(name, columns)
    hint = f"did you mean {quoted(close[0])}?" if close else f"the columns are {listed(columns)}"
    raise InputError(f"{option} names {quoted(name)}, but there is no such column; {hint}")


def locate_all(entries: Sequence[Node], columns: Sequence[Node], option: str) -> list[int]:
    """For names, patterns and lists of them. A pattern may match nothing, but a name must be a column's."""
    return [
        position
        for entry in spelled_out(entries, columns)
        for position in (
            np.flatnonzero(matching(entry, columns)).tolist()
            if is_pattern(entry)
            else [locate(entry, columns, option)]
        )
    ]


def those_among(entries: Sequence[Node], table: Table) -> list[Node]:
    return [name for name in spelled_out(entries, table.labels) if is_pattern(name) or is_among(name, table)]


def is_among(name: Node, table: Table) -> bool:
    try:
        return name == table.index_name or locate(name, table.labels, "") >= 0
    except InputError:
        return False


def closest(name: Node, columns: Sequence[Node]) -> list[str]:
    return get_close_matches(str(name), [str(column) for column in columns], 1, cutoff=0.7)


def _first(column: Column) -> Any:
    return next((cell for cell in column[:_CELLS_ASKED] if not is_missing(cell)), None)


def _holds_moments(column: Column) -> bool:
    return (
        column.dtype.kind in "mM"
        or column.dtype == ZONED
        or (column.dtype.kind not in NUMERIC and is_moment(_first(column)))
    )


def is_row_number(name: Node, leading: bool) -> bool:
    return bool(_ROW_NUMBER.fullmatch(str(name)) or (leading and _LEADING_ROW_NUMBER.fullmatch(str(name))))


def _names_time(name: Node | None, leading: bool) -> bool:
    name = str(name).strip()
    return "hhmm" in name.casefold() or bool(
        _TIME.fullmatch(name) or (leading and _LEADING_TIME.fullmatch(name))
    )


def _match(
    table: Table, signals: list[int], needed: Sequence[Node], nodes: Sequence[Node], owner: str
) -> list[int]:
    """The column of each needed node."""
    columns = table.labels
    by_name = {str(columns[position]): position for position in signals}
    absent = [node for node in needed if str(node) not in by_name]
    numbered = list(nodes) == list(range(len(nodes)))
    if not absent and (table.names is not None or not numbered):
        return [by_name[str(node)] for node in needed]
    if table.names is None or numbered:
        for order in (nodes, needed):
            if len(order) == len(signals):
                by_position = dict(zip(order, signals, strict=True))
                return [by_position[node] for node in needed]
        raise InputError(f"{owner} has {len(nodes)} nodes, but the table has {len(signals)} signal columns")
    raise InputError(f"the table has no column for {owner}'s {listed(absent)}; it has {listed(by_name)}")
