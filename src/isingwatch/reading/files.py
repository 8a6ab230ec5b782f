"""Files as sources of rows: picks the reader and the layout, and puts the rows oldest first."""

import os
import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

from isingwatch.core.alarm import Node
from isingwatch.core.errors import InputError
from isingwatch.core.settings import Settings
from isingwatch.reading.binary import numpy_tables, parquet_tables
from isingwatch.reading.context import ReadContext
from isingwatch.reading.events import EventBins
from isingwatch.reading.frames import as_whole_table
from isingwatch.reading.layout import Layout
from isingwatch.reading.long import LongRows
from isingwatch.reading.schema import infer_schema
from isingwatch.reading.several import PARQUET, files_in, is_several, tables_of_files
from isingwatch.reading.table import Table
from isingwatch.reading.text import text_tables
from isingwatch.reading.transposed import transposed_tables
from isingwatch.reading.workbook import workbook_tables

PathName: TypeAlias = str | os.PathLike[str]

_BINARY_READERS: dict[str, Callable[[ReadContext], Iterator[Table]]] = {
    **dict.fromkeys(PARQUET, parquet_tables),
    ".npy": numpy_tables,
    ".xlsx": workbook_tables,
    ".xlsm": workbook_tables,
}
_NOT_READ = {".xls", ".ods", ".npz", ".zip", ".zst", ".feather", ".arrow", ".h5", ".mat", ".pkl", ".rds"}


@dataclass(frozen=True)
class Source:
    """A file, read anew and a piece at a time whenever it is iterated."""

    path: str
    layout: Layout
    more_paths: tuple[str, ...] = ()
    by: Node | None = None

    def __iter__(self) -> Iterator[Table]:
        return pieces(self, Settings(by=self.by))


def read(path: PathName | Sequence[PathName], *, by: Node | None = None, **layout: Any) -> Source:
    """The file as pieces for `Monitor.update`, or as a table for `watch`. "-" is standard input.
    A list of files, or a folder of Parquet files, is one table.

    The options are the fields of `Layout`: `transpose`, `names`, `descriptive`, `long`, `events`, `bin`,
    `merge`, `header`, `delimiter`, `decimal`, `encoding`, `day_first` and `sheet`.
    Give a long table's `by` here too if its pieces are for `Monitor.update`.
    """
    known = [field.name for field in fields(Layout)]
    if unknown := layout.keys() - set(known):
        raise InputError(f"read has no option {min(unknown)!r}; its options are {', '.join(known)}")
    paths = [os.fspath(one) for one in ([path] if isinstance(path, str | os.PathLike) else path)]
    if not paths:
        raise InputError("the list of files is empty")
    source = Source(paths[0], Layout(**layout), tuple(paths[1:]), by)
    check_exists(ReadContext(source.path, source.layout, more_paths=source.more_paths))
    return source


def paths_of(table: Any) -> list[str]:
    """The files that this table is read from, if it is."""
    given: Sequence[Any]
    if isinstance(table, Source):
        given = [table.path, *table.more_paths]
    else:
        given = table if isinstance(table, list | tuple) else [table]
        # A list of words is a row.
        if not all(isinstance(one, str | os.PathLike) for one in given) or (
            given is table and not any(map(os.path.exists, given))
        ):
            return []
    return [file for one in given for file in files_in(os.fspath(one))]


def pieces(table: Any, settings: Settings) -> Iterator[Any]:
    """Whatever `watch` is given, as pieces for `Monitor.update`, oldest first."""
    if not isinstance(table, Source) and paths_of(table):
        table = read(table)
    if isinstance(table, Source):
        context = ReadContext(
            table.path, table.layout, patience=settings.training_rows, more_paths=table.more_paths
        )
        yield from filter(len, ordered_tables(context, settings))
    elif isinstance(table, Iterator) and not hasattr(table, "columns"):
        yield from table
    else:
        whole = as_whole_table(table)
        newest_first, informed = infer_schema(whole, settings)
        yield informed(whole[::-1] if newest_first else whole)


def check_exists(context: ReadContext) -> None:
    for path in (context.path, *context.more_paths):
        if not ReadContext(path, context.layout).is_pipe:
            if not Path(files_in(path)[0]).is_file():
                raise InputError(f"no such file: {Path(path)}")
        elif context.more_paths:
            raise InputError("a pipe cannot be one of several files")


def ordered_tables(context: ReadContext, settings: Settings) -> Iterator[Table]:
    """The rows that the context's bookmark has not seen. An idle pipe gives empty tables."""
    check_exists(context)
    context.settings = settings
    tables = _tables(context)
    try:
        if context.is_pipe or context.growing:
            yield from tables
            return
        first = next(filter(len, tables), None)
        if first is None:
            if context.stopping() or context.is_part:
                return
            raise InputError(f"{context.name} has no rows of data")
        if is_several(context):
            yield from chain([first], tables)
            return
        # A bad line further on is refused when its turn comes, after the alarms before it.
        ahead = _tables(replace(context, report=lambda _: None, findings=[]))
        newest_first, informed = infer_schema(first, settings, islice(ahead, 1, None))
        tables = map(informed, chain([first], tables))
        if newest_first:
            which = context.name if context.is_part else "The file"
            context.found(f"{which} is sorted newest first, so its rows are counted from its end.")
        yield from _reversed(tables, context) if newest_first else tables
    except UnicodeError as error:
        raise InputError(f"{context.name} is not {context.layout.encoding} text: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {context.name}: {error.strerror or error}") from None


def _cells(context: ReadContext, *, lines_are_rows: bool = False) -> Iterator[Table]:
    """One file's lines, or whatever it has for lines."""
    suffix = Path(context.path).suffix.lower()
    if suffix in _NOT_READ:
        raise InputError(f"{suffix} files are not read: save {context.name} as CSV, Parquet, .xlsx or .npy")
    if suffix not in _BINARY_READERS:
        return text_tables(context, lines_are_rows=lines_are_rows)
    if not Path(context.path).stat().st_size:
        raise InputError(f"{context.name} is empty")
    return _BINARY_READERS[suffix](context)


def _tables(context: ReadContext) -> Iterator[Table]:
    layout, several, lines_are_rows = context.layout, is_several(context), False
    if layout.long or layout.events:
        pivot = LongRows if layout.long else EventBins
        tables = iter(
            pivot(
                lambda: tables_of_files(context, _cells, by_time=False) if several else _cells(context),
                context,
            )
        )
    elif several:
        tables = tables_of_files(context, lambda part: ordered_tables(part, part.settings), by_time=True)
    elif layout.transpose:
        tables = transposed_tables(_cells(context), context)
    else:
        lines_are_rows = Path(context.path).suffix.lower() not in _BINARY_READERS
        tables = _cells(context, lines_are_rows=lines_are_rows)
    merge = tuple(tuple(group) for group in layout.merge)
    for table in tables:
        if context.bookmark and not lines_are_rows and len(table):
            table = table[context.bookmark.skip_rows(table) :]
        yield replace(table, merge=merge, orders=table.orders if several else context.orders)
    if context.bookmark and not context.stopping():
        context.bookmark.check_reached()


def _reversed(tables: Iterator[Table], context: ReadContext) -> Iterator[Table]:
    """Through a nameless temporary file, which only this process can read, so that memory does not grow."""
    with tempfile.TemporaryFile() as spool:
        starts = []
        for table in filter(len, tables):
            starts.append(spool.tell())
            pickle.dump(table, spool)
        for done, start in enumerate(reversed(starts), 1):
            if context.stopping():
                return
            spool.seek(start)
            context.fraction = done / len(starts)
            yield pickle.load(spool)[::-1]
