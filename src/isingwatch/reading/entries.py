"""The lines of a long table or an event list, as numbers, in order of time."""

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, date, datetime, time, timedelta
from itertools import chain
from typing import IO, Any

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.core.errors import InputError
from isingwatch.reading.cells import identifier, meaning, quoted
from isingwatch.reading.clock import DAY_FIRST, MONTH_FIRST, date_orders, interpret, proven_day_first
from isingwatch.reading.limits import MOST_WORDS, PIECE_ROWS, check_width
from isingwatch.reading.roles import locate
from isingwatch.reading.table import NUMERIC, Column, Table
from isingwatch.reading.visit import Visit

ENTRY = np.dtype([("time", "f8"), ("line", "i8"), ("node", "i4"), ("word", "i4"), ("value", "f8")])
"""`time` is in microseconds for dates. `word` is 0 where the value is a number."""


class Entries:
    """Gathers the nodes and the words of a file as it reads its lines."""

    def __init__(self, visit: Visit, tables: Callable[[], Iterable[Table]]) -> None:
        self._visit = visit
        self._tables = tables
        self._wanted = visit.layout.long or visit.layout.events
        self._orders = date_orders(visit.layout.day_first)
        self._first_moment: Any = None
        self.nodes: dict[str, int] = {}
        self.words: dict[str, int] = {"": 0}
        self.time_name = self._wanted[0]

    @property
    def dated(self) -> bool:
        return isinstance(self._first_moment, date | time | timedelta)

    def labels(self, times: Floats) -> Column:
        if not self.dated:
            return times
        moments = np.round(times).astype(np.int64).astype("M8[us]")
        first = self._first_moment
        if isinstance(first, time):
            return np.array([moment.time() for moment in moments.tolist()], object)
        if isinstance(first, datetime) and first.tzinfo:
            return np.array([moment.replace(tzinfo=UTC) for moment in moments.tolist()], object)
        return moments.view("m8[us]") if isinstance(first, timedelta) else moments

    def __iter__(self) -> Iterator[Column]:
        rows = 0
        for table in self._tables():
            entries = np.zeros(len(table), ENTRY)
            if len(table):
                entries["line"] = np.arange(len(table)) + rows + 1 if table.lines is None else table.lines
                rows += len(table)
                entries = self._filled(entries, self._columns(table))
            yield entries

    def _columns(self, table: Table) -> list[Column]:
        option = "long" if self._visit.layout.long else "events"
        unnamed = table.names is None
        wanted = [int(name) if unnamed and str(name).isdigit() else name for name in self._wanted]
        positions = [locate(name, table.labels, option) for name in wanted]
        if len(set(positions)) < len(positions):
            raise InputError(f"{option} names the same column twice")
        self.time_name = table.labels[positions[0]]
        return [table.columns[position] for position in positions]

    def _filled(self, entries: Column, columns: list[Column]) -> Column:
        entries["time"] = self._times(columns[0])
        entries["node"] = _each(columns[1], self._node)
        if len(columns) > 2 and columns[2].dtype.kind in NUMERIC:
            entries["value"] = columns[2]
        elif len(columns) > 2:
            entries["word"] = _each(columns[2], self._word)
            entries["value"] = _each(columns[2], lambda cell: math.nan if self._word(cell) else meaning(cell))
        timed, named = np.isfinite(entries["time"]), entries["node"] >= 0
        for position in np.flatnonzero(~timed | ~named):
            cell = columns[0][position]
            # A line with neither is empty, or was reported already.
            if timed[position] or named[position] or isinstance(meaning(cell), str):
                lack = "node" if timed[position] else f"time, but {quoted(cell)}"
                self._visit.malformed(f"line {entries['line'][position]} has no {lack}", "it is left out")
        return entries.compress(timed & named)

    def _node(self, cell: Any) -> int:
        name = "" if cell is None or cell != cell else identifier(cell)
        if name and name not in self.nodes:
            self.nodes[name] = len(self.nodes)
            check_width(len(self.nodes), "nodes")
        return self.nodes.get(name, -1)

    def _word(self, cell: Any) -> int:
        value = meaning(cell)
        if not isinstance(value, str) and (value == value or not isinstance(cell, str)):
            return 0
        if len(self.words) > MOST_WORDS:
            raise InputError(
                f"the values hold more than {MOST_WORDS:,} different words, such as {quoted(cell)}"
            )
        return self.words.setdefault(str(cell).strip(), len(self.words))

    def _times(self, column: Column) -> Column:
        if column.dtype.kind in NUMERIC and not self.dated:
            if self._first_moment is None and np.isfinite(column).any():
                self._first_moment = 0
            return column
        return _each(
            column.astype(f"{column.dtype.kind}8[us]") if column.dtype.kind in "mM" else column, self._time
        )

    def _time(self, cell: Any) -> float:
        values, keys = interpret(cell)
        if len(self._orders) > 1 and keys[DAY_FIRST] != keys[MONTH_FIRST]:
            self._orders = self._settle_order(cell)
        value, key = values[self._orders[0]], keys[self._orders[0]]
        if self._first_moment is None:
            self._first_moment = value
        return math.nan if key is None or isinstance(value, float) == self.dated else key

    def _settle_order(self, cell: Any) -> tuple[int, ...]:
        day_first = proven_day_first(chain([cell], [] if self._visit.is_pipe else self._time_cells()))
        if day_first is None:
            raise InputError(f"{quoted(cell)} can be read in two ways; give --day-first or --month-first")
        return date_orders(day_first)

    def _time_cells(self) -> Iterator[Any]:
        for table in filter(len, self._tables()):
            yield from dict.fromkeys(self._columns(table)[0].tolist())


def _each(column: Column, convert: Callable[[Any], Any]) -> Column:
    cells = column.tolist()
    known = {cell: convert(cell) for cell in dict.fromkeys(cells)}
    return np.array([known[cell] for cell in cells])


def in_time_order(entries: Iterable[Column], inspect: Callable[[float, float], None]) -> Iterator[Column]:
    """Read every entry before giving any, keeping them on disk. `inspect` sees the span of time so far."""
    with tempfile.TemporaryFile() as spool:
        earliest, latest, ordered = math.inf, -math.inf, True
        for part in filter(len, entries):
            times = part["time"]
            ordered = ordered and times[0] >= latest and bool((times[1:] >= times[:-1]).all())
            earliest, latest = min(earliest, times.min()), max(latest, times.max())
            inspect(earliest, latest)
            spool.write(part.tobytes())
        spool.seek(0)
        if ordered:
            yield from _replay(spool)
            return
        import duckdb
        import pyarrow

        try:
            yield from _sorted(_replay(spool))
        except (duckdb.Error, pyarrow.ArrowException, OSError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"cannot sort the lines by time in {tempfile.gettempdir()}: {cause}") from error


def _replay(spool: IO[bytes]) -> Iterator[Column]:
    while data := spool.read(PIECE_ROWS * ENTRY.itemsize):
        yield np.frombuffer(data, ENTRY)


def _sorted(parts: Iterator[Column]) -> Iterator[Column]:
    """DuckDB sorts on disk what does not fit in its share of memory."""
    import duckdb
    import pyarrow

    fields = ENTRY.names or ()
    schema = pyarrow.schema([(name, pyarrow.from_numpy_dtype(ENTRY[name])) for name in fields])
    batches = (pyarrow.record_batch([part[name] for name in fields], schema=schema) for part in parts)
    with (
        tempfile.TemporaryDirectory() as folder,
        duckdb.connect(config={"threads": 1, "memory_limit": "128MB", "temp_directory": folder}) as database,
    ):
        relation = database.from_arrow(pyarrow.RecordBatchReader.from_batches(schema, batches))
        for batch in pyarrow.RecordBatchReader.from_stream(relation.order('"time", line')):
            part = np.empty(len(batch), ENTRY)
            for name in fields:
                part[name] = batch[name].to_numpy()
            yield part
