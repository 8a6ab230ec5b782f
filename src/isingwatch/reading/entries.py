"""The lines of a long table or an event list, as numbers."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Floats
from isingwatch.core.durations import SECOND
from isingwatch.core.errors import InputError
from isingwatch.core.patterns import chosen
from isingwatch.reading.arrow import CodedTable
from isingwatch.reading.cells import identifier, is_missing, meaning, quoted
from isingwatch.reading.clock import interpret
from isingwatch.reading.dates import label, offset_of
from isingwatch.reading.limits import MOST_WORDS, check_width
from isingwatch.reading.moments import read_moments
from isingwatch.reading.orders import TWO_WAYS, find_orders, keys_of
from isingwatch.reading.roles import is_among, locate
from isingwatch.reading.stamps import Scale, stamps_of
from isingwatch.reading.table import NUMERIC, Column, Table
from isingwatch.reading.time_parts import TIME_OF_DAY, joined_times
from isingwatch.reading.visit import Visit

ENTRY = np.dtype(
    [
        ("time", "f8"),
        ("line", "i8"),
        ("value", "f8"),
        ("node", "i4"),
        ("unit", "i4"),
        ("word", "i4"),
        ("offset", "i4"),
    ],
    align=True,
)
"""`time` is in microseconds for dates. `word` is 0 where the value is a number.
`offset` is in seconds east of Greenwich."""


class Names:
    """Numbers names in the order in which they come. A number is never given twice."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._codes: dict[str, int] = {}
        self._given = 0
        self.known: dict[int, str] = {}

    def code(self, name: str) -> int:
        """-1 for no name."""
        if name and name not in self._codes:
            check_width(len(self.known) + 1, self._what)
            self._codes[name], self.known[self._given] = self._given, name
            self._given += 1
        return self._codes.get(name, -1)

    def keep_only(self, codes: Iterable[int]) -> None:
        self.known = {code: self.known[code] for code in sorted(codes)}
        self._codes = {name: code for code, name in self.known.items()}


class _Cells(NamedTuple):
    """A column, perhaps as its different cells and each line's place among them."""

    different: Column
    places: Column | None

    @classmethod
    def of(cls, table: Table, position: int) -> "_Cells":
        if isinstance(table, CodedTable) and position in table.dictionaries:
            return cls(table.dictionaries[position], table.columns[position])
        return cls(table.columns[position], None)

    def spread(self, values: Column) -> Column:
        return values if self.places is None else values[self.places]

    def whole(self) -> Column:
        return self.spread(self.different)


class _Places(NamedTuple):
    """Where a table has each part of an entry."""

    time: list[int]
    """Perhaps a date and a time of day."""
    node: list[int]
    value: list[int]
    unit: list[int]

    @property
    def used(self) -> list[int]:
        return [*self.time, *self.node, *self.value, *self.unit]


class Entries:
    """Gathers the nodes, the units and the words of a file as it reads its lines."""

    def __init__(self, visit: Visit, tables: Callable[[], Iterable[Table]]) -> None:
        self._visit = visit
        self._tables = tables
        self._wanted = visit.layout.long or visit.layout.events
        self._orders = visit.orders
        self.scale: Scale | None = None
        """That of the first time. Numbers are left as they are, and moments counted in microseconds."""
        self.nodes, self.units = Names("nodes"), Names("units")
        self.words: dict[str, int] = {"": 0}
        self.time_name = self._wanted[0]
        self.opening: list[tuple[Table, Column]] | None = [] if visit.is_pipe else None
        """What a pipe has sent, for as long as `column_between` may be asked."""

    @property
    def dated(self) -> bool:
        return self.scale is not None and self.scale.kind != "number"

    def labels(self, times: Floats, offsets: Column | int = 0) -> Column:
        if self.scale and self.scale.kind == "span":
            return times.round().astype("m8[us]")
        stamps = np.array([times, times + offsets * float(SECOND)]).T
        return self.scale.labels(stamps) if self.scale and self.dated else times

    def __iter__(self) -> Iterator[Column]:
        for table, lines in self._numbered():
            if self.opening is not None and len(table):
                self.opening.append((table, lines))
            yield self._entries(table, lines) if len(table) else np.zeros(0, ENTRY)

    def column_between(self, first_lines: Column, second_lines: Column) -> Node | None:
        """A column of a few names that nobody asked for, and that tells these pairs of lines apart."""
        wanted = np.concatenate([first_lines, second_lines])
        found: dict[Node, dict[int, str]] = {}
        for table, lines in self._numbered() if self.opening is None else self.opening:
            rows = np.flatnonzero(np.isin(lines, wanted))
            used = self._places(table).used if len(rows) else range(len(table.columns))
            is_ignored = chosen(self._visit.settings.ignore, table.labels)
            for position, name in enumerate(table.labels):
                if position not in used and not is_ignored[position]:
                    cells = map(str, _Cells.of(table, position).whole()[rows])
                    found.setdefault(name, {}).update(zip(lines[rows].tolist(), cells, strict=True))
            if len(lines) and lines[-1] >= wanted.max():
                break
        for name, by_line in found.items():
            apart = [by_line.get(a) != by_line.get(b) for a, b in zip(first_lines, second_lines, strict=True)]
            if all(apart) and len(set(by_line.values())) <= max(2, len(apart) // 2):
                return name
        return None

    def _numbered(self) -> Iterator[tuple[Table, Column]]:
        """Each table with its lines' numbers, which go on from one file to the next."""
        last = passed = 0
        for table in map(Table.with_index_as_column, self._tables()):
            lines = np.arange(len(table)) + last + 1 if table.lines is None else table.lines + passed
            if len(lines):
                if lines[0] <= last:
                    lines, passed = lines + last - passed, last
                last = int(lines[-1])
            yield table, lines

    def _places(self, table: Table) -> _Places:
        option, by = "long" if self._visit.layout.long else "events", self._visit.settings.by

        def find(name: Node, option: str = option) -> int:
            return locate(
                int(name) if table.names is None and str(name).isdigit() else name, table.labels, option
            )

        def find_parts(name: Node) -> list[int]:
            return (
                [find(name)]
                if is_among(name, table)
                else [find(part.strip()) for part in str(name).split("+")]
            )

        when, node, *value = self._wanted
        places = _Places(
            find_parts(when), find_parts(node), [*map(find, value)], [] if by is None else [find(by, "by")]
        )
        if len(places.time) > 2:
            raise InputError(f"the time of {option} is one column, or a date and a time of day")
        if len(set(places.used)) < len(places.used):
            raise InputError(f"{option if by is None else f'{option}, with by,'} names the same column twice")
        self.time_name = table.labels[places.time[0]]
        return places

    def _entries(self, table: Table, lines: Column) -> Column:
        if table.sparse and table.names and self.scale:
            # A record may lack a key that the first ones had.
            asked = [self.time_name, *self._wanted[2:], *self._visit.naming_columns]
            absent = [
                name for name in dict.fromkeys(asked) if not is_among(name, table) and "+" not in str(name)
            ]
            columns = [*table.columns, *(table.blank() for _ in absent)]
            table = replace(table, columns=columns, names=(*table.names, *absent))
        places = self._places(table)
        times = _time_cells(table, places.time)
        entries = np.zeros(len(table), ENTRY)
        entries["line"] = lines
        entries["time"], entries["offset"] = map(times.spread, self._times(times.different))
        entries["node"] = _coded_names([_Cells.of(table, position) for position in places.node], self.nodes)
        if places.unit:
            entries["unit"] = _coded_names([_Cells.of(table, places.unit[0])], self.units)
        for values in (_Cells.of(table, position) for position in places.value):
            if values.different.dtype.kind in NUMERIC:
                entries["value"] = values.whole()
            else:
                entries["word"] = _each(values, self._word)
                entries["value"] = _each(values, lambda cell: math.nan if self._word(cell) else meaning(cell))
        timed, named = np.isfinite(entries["time"]), entries["node"] >= 0
        whole = timed & named & (entries["unit"] >= 0)
        if whole.all():
            return entries
        cells, shown = times.whole(), lines if table.lines is None else table.lines
        for position in np.flatnonzero(~whole):
            # A line with neither is empty, or was reported already.
            if timed[position] or named[position] or isinstance(meaning(cells[position]), str):
                lack = "unit" if named[position] else "node"
                lack = lack if timed[position] else f"time, but {quoted(cells[position])}"
                self._visit.malformed(f"line {shown[position]} has no {lack}", "it is left out")
        return entries.compress(whole)

    def _word(self, cell: Any) -> int:
        value = meaning(cell)
        if not isinstance(value, str) and (value == value or not isinstance(cell, str)):
            return 0
        if len(self.words) > MOST_WORDS:
            raise InputError(
                f"the values hold more than {MOST_WORDS:,} different words, such as {quoted(cell)}"
            )
        return self.words.setdefault(str(cell).strip(), len(self.words))

    def _times(self, column: Column) -> tuple[Column, Column]:
        """Each cell's place in time, and its offset."""
        if column.dtype.kind in NUMERIC and not self.dated:
            self.scale = self.scale or (Scale("number") if np.isfinite(column).any() else None)
            return column, np.zeros(len(column), np.int32)
        # The first gives the scale, and may settle which number is the day.
        self._time(next((cell for cell in column if not is_missing(label(cell))), None))
        if column.dtype.kind in "OU" and self.dated and len(column) > 8:
            column = column if (moments := read_moments(column, self._orders)) is None else moments
        if column.dtype.kind not in "mMV":
            both = _each(_Cells(column, None), self._time)
            return both[:, 0], both[:, 1]
        instants, walls = stamps_of(column)[0].T
        return np.where(self.dated, instants, np.nan), np.nan_to_num(walls - instants) / SECOND

    def _time(self, cell: Any) -> tuple[float, float]:
        if len(set(interpret(cell, self._orders)[1])) > 1:
            pieces = chain([np.array([cell], object)], [] if self._visit.is_pipe else self._all_times())
            self._orders, agree = find_orders(map(keys_of, pieces), self._orders)
            if not agree:
                raise InputError(f"{quoted(cell)} {TWO_WAYS}")
        [value], [key] = interpret(cell, self._orders[:1])
        if value is not None and not self.scale:
            self.scale = Scale("number") if isinstance(value, float) else Scale.of_moment(value)
        return math.nan if key is None or isinstance(value, float) == self.dated else key, offset_of(value)

    def _all_times(self) -> Iterator[Column]:
        for table in filter(len, map(Table.with_index_as_column, self._tables())):
            yield _time_cells(table, self._places(table).time).different


def joined(*parts: Column) -> Column:
    """As bytes, since NumPy copies records field by field, which is several times slower."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(ENTRY)


def _each(cells: _Cells, convert: Callable[[Any], Any]) -> Column:
    """Convert each different cell only once."""
    listed = cells.different.tolist()
    known = {cell: convert(cell) for cell in dict.fromkeys(listed)}
    return cells.spread(np.array([known[cell] for cell in listed]))


def _time_cells(table: Table, positions: list[int]) -> _Cells:
    days, *hours = (_Cells.of(table, position) for position in positions)
    if not hours:
        return days
    name = table.labels[positions[1]]
    return _Cells(joined_times(days.whole(), {TIME_OF_DAY: hours[0].whole()}, name), None)


def _name(cell: Any) -> str:
    return "" if cell is None or cell != cell else identifier(cell)


def _coded_names(parts: list[_Cells], names: Names) -> Column:
    if len(parts) == 1:
        return _each(parts[0], lambda cell: names.code(_name(cell)))
    words, keys = [], np.zeros(len(parts[0].whole()), np.int64)
    for part in parts:
        own = Names("names")
        codes = _each(part, lambda cell, own=own: own.code(_name(cell)))  # type: ignore[misc]
        _, firsts, keys = np.unique(keys * (len(own.known) + 1) + codes + 1, True, True)
        words.append((codes, own.known))
    found = np.empty(len(firsts), np.int32)
    for key in np.argsort(firsts):
        found[key] = names.code(
            " ".join(known[codes[firsts[key]]] for codes, known in words if codes[firsts[key]] >= 0)
        )
    return found[keys]
