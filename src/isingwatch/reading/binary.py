"""Parquet files, NumPy files and Excel workbooks."""

import warnings
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from isingwatch.core.errors import InputError
from isingwatch.reading.cells import listed, quoted
from isingwatch.reading.frames import as_table
from isingwatch.reading.header import find_grid
from isingwatch.reading.limits import PIECE_BYTES, SAMPLE_LINES, check_width, piece_rows
from isingwatch.reading.table import Table
from isingwatch.reading.visit import Visit

_FEWEST_SHEET_ROWS = 12
"""A sheet with fewer rows is a cover or a list of notes."""


def parquet_tables(visit: Visit) -> Iterator[Table]:
    import pyarrow
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(visit.path, buffer_size=PIECE_BYTES // 32, pre_buffer=False) as file:
            width, rows = len(file.schema_arrow), 0
            check_width(width)
            for batch in file.iter_batches(piece_rows(width), use_threads=False):
                rows += len(batch)
                visit.fraction = rows / file.metadata.num_rows
                yield as_table(batch)
    except pyarrow.ArrowException as error:
        raise _unreadable(visit, "a Parquet file", error) from None


def numpy_tables(visit: Visit) -> Iterator[Table]:
    def mapped() -> Any:
        try:
            return np.lib.format.open_memmap(visit.path, mode="r")
        except (ValueError, EOFError) as error:
            raise _unreadable(visit, "a NumPy array of numbers", error) from None

    array = mapped()
    if array.ndim != (1 if array.dtype.names else 2):
        shape = "only one column" if array.ndim == 1 else f"{array.ndim} dimensions"
        raise InputError(f"{visit.name} has {shape}, where a table has rows and at least two columns")
    rows, width = len(array), len(array.dtype.names or ()) or array.shape[1]
    check_width(width)
    for start in range(0, rows, piece_rows(width)):
        # Mapped anew for each piece, or the pages already read would stay in memory.
        piece = np.array(mapped()[start : start + piece_rows(width)])
        visit.fraction = (start + len(piece)) / rows
        yield as_table(piece)


def workbook_tables(visit: Visit) -> Iterator[Table]:
    import openpyxl

    try:
        with warnings.catch_warnings():
            # They are about styles and extensions, which do not touch the values.
            warnings.simplefilter("ignore", UserWarning)
            book = openpyxl.load_workbook(visit.path, read_only=True, data_only=True)
        try:
            yield from _sheet_tables(_choose_sheet(book, visit), visit)
        finally:
            book.close()
    except (InputError, MemoryError):
        raise
    except Exception as error:
        # Damage surfaces as almost any error of the zip, XML and cell parsers.
        raise _unreadable(visit, "an Excel workbook", error) from None


def _choose_sheet(book: Any, visit: Visit) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    title = visit.layout.sheet
    if title is None:
        full = (name for name, sheet in sheets.items() if any(islice(_rows(sheet), _FEWEST_SHEET_ROWS, None)))
        title = next(full, next(iter(sheets)))
    if title not in sheets:
        raise InputError(f"{visit.name} has no sheet {quoted(title)}; its sheets are {listed(sheets)}")
    if len(sheets) > 1:
        visit.found(f"The sheet is {quoted(title)}, of {listed(sheets)}.")
    return sheets[title]


def _rows(sheet: Any) -> Iterator[tuple[int, tuple[Any, ...]]]:
    # Some programs write a wrong size into the sheet, which would cut rows off.
    sheet.reset_dimensions()
    for line, row in enumerate(sheet.iter_rows(values_only=True), 1):
        filled = [position for position, cell in enumerate(row) if cell not in (None, "")]
        if filled:
            yield line, tuple(row[: filled[-1] + 1])


def _sheet_tables(sheet: Any, visit: Visit) -> Iterator[Table]:
    numbered = _rows(sheet)
    sample = list(islice(numbered, SAMPLE_LINES))
    if not sample:
        raise InputError(f"{visit.name} is empty")
    width = max(len(row) for _, row in sample)

    def padded(rows: list[tuple[int, tuple[Any, ...]]]) -> tuple[list[tuple[Any, ...]], list[int]]:
        return [row + (None,) * (width - len(row)) for _, row in rows], [line for line, _ in rows]

    grid = find_grid(*padded(sample), visit)
    numbered = chain(sample[grid.start :], numbered)
    while piece := list(islice(numbered, piece_rows(width) // 8)):
        for line, row in piece:
            if len(row) > width:
                raise InputError(f"line {line} has {len(row)} cells, where the first rows have {width}")
        yield grid.table(*padded(piece))


def _unreadable(visit: Visit, kind: str, error: Exception) -> InputError:
    return InputError(f"{visit.name} cannot be read as {kind}: {' '.join(str(error).split())}")
