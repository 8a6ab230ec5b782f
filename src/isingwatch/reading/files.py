"""Files as sources of rows: picks the reader and the layout, and puts the rows oldest first."""

import os
import pickle
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from itertools import chain
from pathlib import Path
from typing import Any

from isingwatch.core.errors import InputError
from isingwatch.core.settings import Settings
from isingwatch.reading.binary import numpy_tables, parquet_tables, workbook_tables
from isingwatch.reading.clock import proven_day_first, runs_backwards
from isingwatch.reading.frames import as_table
from isingwatch.reading.layout import Layout
from isingwatch.reading.pivot import Pivot
from isingwatch.reading.roles import find_time, is_among, time_column
from isingwatch.reading.table import Table
from isingwatch.reading.text import text_tables
from isingwatch.reading.transposed import transposed_tables
from isingwatch.reading.visit import Visit

_BINARY_READERS: dict[str, Callable[[Visit], Iterator[Table]]] = {
    ".parquet": parquet_tables,
    ".pq": parquet_tables,
    ".npy": numpy_tables,
    ".xlsx": workbook_tables,
    ".xlsm": workbook_tables,
}
_NOT_READ = {".xls", ".ods", ".npz", ".zip", ".zst", ".feather", ".arrow", ".h5", ".mat", ".pkl", ".rds"}
_ROWS_FORESEEN = 1000


@dataclass(frozen=True)
class Source:
    """A file, read anew and a piece at a time whenever it is iterated."""

    path: str
    layout: Layout

    def __iter__(self) -> Iterator[Table]:
        return pieces(self, Settings())


def read(path: str | os.PathLike[str], **layout: Any) -> Source:
    """The file as pieces for `Monitor.update`, or as a table for `watch`. "-" is standard input.

    The options are the fields of `Layout`: `transpose`, `names`, `descriptive`, `long`, `events`, `bin`,
    `merge`, `header`, `delimiter`, `decimal`, `encoding`, `day_first` and `sheet`.
    """
    known = [field.name for field in fields(Layout)]
    if unknown := layout.keys() - set(known):
        raise InputError(f"read has no option {min(unknown)!r}; its options are {', '.join(known)}")
    source = Source(os.fspath(path), Layout(**layout))
    check_exists(Visit(source.path, source.layout))
    return source


def pieces(table: Any, settings: Settings) -> Iterator[Any]:
    """Whatever `watch` is given, as pieces for `Monitor.update`, oldest first."""
    if isinstance(table, str | os.PathLike):
        table = read(table)
    if isinstance(table, Source):
        visit = Visit(table.path, table.layout, patience=settings.training_rows)
        yield from filter(len, ordered_tables(visit, settings))
    elif isinstance(table, Iterator) and not hasattr(table, "columns"):
        yield from table
    else:
        whole = as_table(table)
        backwards, day_first = _foresee(whole, settings)
        yield replace(whole[::-1] if backwards else whole, day_first=day_first)


def check_exists(visit: Visit) -> None:
    path = Path(visit.path)
    if not visit.is_pipe and not path.is_file():
        raise InputError(
            f"{visit.name} is a folder, not a file" if path.is_dir() else f"no such file: {path}"
        )


def ordered_tables(visit: Visit, settings: Settings) -> Iterator[Table]:
    """The rows that the visit's bookmark has not seen. An idle pipe gives empty tables."""
    check_exists(visit)
    tables = _tables(visit)
    try:
        if visit.is_pipe or visit.growing:
            yield from tables
            return
        first = next(filter(len, tables), None)
        if first is None:
            if visit.stopping():
                return
            raise InputError(f"{visit.name} has no rows of data")
        backwards, day_first = _foresee(first, settings)
        tables = (replace(table, day_first=day_first) for table in chain([first], tables))
        if backwards:
            visit.found("The file is sorted newest first, so its rows are counted from its end.")
        yield from _reversed(tables, visit) if backwards else tables
    except OSError as error:
        raise InputError(f"cannot read {visit.name}: {error.strerror or error}") from None


def _tables(visit: Visit) -> Iterator[Table]:
    layout, suffix = visit.layout, Path(visit.path).suffix.lower()
    if suffix in _NOT_READ:
        raise InputError(f"{suffix} files are not read: save {visit.name} as CSV, Parquet, .xlsx or .npy")
    binary = _BINARY_READERS.get(suffix)
    if binary and not Path(visit.path).stat().st_size:
        raise InputError(f"{visit.name} is empty")
    lines_are_rows = not (binary or layout.transpose or layout.long or layout.events)

    def cells() -> Iterator[Table]:
        return binary(visit) if binary else text_tables(visit, lines_are_rows=lines_are_rows)

    if layout.long or layout.events:
        tables = iter(Pivot(cells, visit))
    else:
        tables = transposed_tables(cells(), visit) if layout.transpose else cells()
    merge = tuple(tuple(group) for group in layout.merge)
    for table in tables:
        if visit.bookmark and not lines_are_rows and len(table):
            table = table[visit.bookmark.skip_rows(table) :]
        yield replace(table, merge=merge, day_first=layout.day_first)
    if visit.bookmark and not visit.stopping():
        visit.bookmark.check_reached()


def _foresee(table: Table, settings: Settings) -> tuple[bool, bool | None]:
    """What a look ahead shows: whether the rows come newest first, and whether dates give the day first."""
    # A name that is wrong is for the intake to refuse: it knows whether a reference has it.
    settings = replace(settings, ignore=[name for name in settings.ignore if is_among(name, table)])
    time, reasons = find_time(table, settings) if len(table) > 1 else (None, {})
    if time is None:
        return False, table.day_first
    column, day_first = time_column(table, time, reasons), table.day_first
    if day_first is None and column.dtype.kind in "OU":
        day_first = proven_day_first(column[:: len(column) // _ROWS_FORESEEN + 1].tolist())
    return runs_backwards(column[:_ROWS_FORESEEN]), day_first


def _reversed(tables: Iterator[Table], visit: Visit) -> Iterator[Table]:
    """Through a nameless temporary file, which only this process can read, so that memory does not grow."""
    with tempfile.TemporaryFile() as spool:
        starts = []
        for table in filter(len, tables):
            starts.append(spool.tell())
            pickle.dump(table, spool)
        for done, start in enumerate(reversed(starts), 1):
            if visit.stopping():
                return
            spool.seek(start)
            visit.fraction = done / len(starts)
            yield pickle.load(spool)[::-1]
