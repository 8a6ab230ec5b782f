"""Excel workbooks."""

import re
import warnings
import zipfile
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

from isingwatch.core.errors import InputError
from isingwatch.reading.binary import unreadable
from isingwatch.reading.cells import listed, quoted
from isingwatch.reading.context import ReadContext
from isingwatch.reading.grid import CAPTIONED, SUMMARY, SUMMED_UP, find_grid
from isingwatch.reading.header import data_start
from isingwatch.reading.limits import OPENING_LINES, SAMPLE_LINES, piece_rows
from isingwatch.reading.table import Table

Numbered: TypeAlias = Iterator[tuple[int, tuple[Any, ...]]]

_FEWEST_SHEET_ROWS = 12
"""A sheet with fewer rows is a cover or a list of notes."""


def workbook_tables(context: ReadContext) -> Iterator[Table]:
    with closing(_tables(context)) as tables:
        while True:
            try:
                # They are about styles and extensions, and come at any point of a sheet.
                with warnings.catch_warnings(action="ignore"):
                    table = next(tables, None)
            except (InputError, MemoryError):
                raise
            except Exception as error:
                # Damage surfaces as almost any error of the zip, XML and cell parsers.
                raise unreadable(context, "an Excel workbook", error) from None
            if table is None:
                return
            yield table


def _tables(context: ReadContext) -> Generator[Table, None, None]:
    import openpyxl

    with Path(context.path).open("rb") as file:
        # One view has the values as they were last computed, and the other the formulas.
        values, formulas = (
            openpyxl.load_workbook(file, read_only=True, data_only=data_only) for data_only in (True, False)
        )
        title = _choose_sheet(formulas, context)
        yield from _sheet_tables(_computed_rows(values[title], formulas[title], context), context)


def _choose_sheet(book: Any, context: ReadContext) -> str:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    title = context.layout.sheet
    if title is None:
        shown = [name for name, sheet in sheets.items() if sheet.sheet_state == "visible"] or list(sheets)
        rows = {name: (row for row in _cells(sheets[name]) if _trimmed(row)) for name in shown}
        title = next((name for name in shown if any(islice(rows[name], _FEWEST_SHEET_ROWS, None))), shown[0])
    if title not in sheets:
        raise InputError(f"{context.name} has no sheet {quoted(title)}; its sheets are {listed(sheets)}")
    if len(sheets) > 1:
        context.found(f"The sheet is {quoted(title)}, of {listed(sheets)}.")
    return str(title)


def _cells(sheet: Any) -> Iterator[tuple[Any, ...]]:
    # Some programs write a wrong size into the sheet, which would cut rows off.
    sheet.reset_dimensions()
    yield from sheet.iter_rows()


def _trimmed(cells: tuple[Any, ...]) -> tuple[Any, ...]:
    values = [cell.value for cell in cells]
    while values and values[-1] in (None, ""):
        values.pop()
    return tuple(values)


def _computed_rows(sheet: Any, formulas: Any, context: ReadContext) -> Numbered:
    """The formulas are read only as far as some cell looks as if it had never been computed."""
    # XlsxWriter stores 0 for every formula, and asks the spreadsheet to compute them on opening.
    with zipfile.ZipFile(context.path) as archive:
        parts = [archive.read(name) for name in archive.namelist() if name.endswith("workbook.xml")]
    blanks = (None, 0) if re.search(rb'fullCalcOnLoad="(?:1|true)"', b"".join(parts)) else (None,)
    written = enumerate(_cells(formulas), 1)
    for line, cells in enumerate(_cells(sheet), 1):
        doubted = [
            cell for cell in cells if cell.value in blanks and cell.data_type == "n" and hasattr(cell, "row")
        ]
        sources = next(row for number, row in written if number == line) if doubted else ()
        for cell in doubted:
            if sources[cell.column - 1].data_type == "f":
                raise InputError(
                    f"cell {cell.coordinate} of {context.name} holds a formula that was never computed: "
                    "open the workbook in a spreadsheet program and save it, which stores the values"
                )
        if row := _trimmed(cells):
            yield line, row


def _sheet_tables(numbered: Numbered, context: ReadContext) -> Iterator[Table]:
    sample = list(islice(numbered, OPENING_LINES))
    if not sample:
        raise InputError(f"{context.name} is empty")
    cells = [row for _, row in sample]
    width = max(map(len, cells[: data_start(cells) + SAMPLE_LINES]))

    def padded(rows: list[tuple[int, tuple[Any, ...]]]) -> tuple[list[tuple[Any, ...]], list[int]]:
        return [row + (None,) * (width - len(row)) for _, row in rows], [line for line, _ in rows]

    grid = find_grid(*padded(sample), context)
    headings, under_header = set(cells[: grid.start] if grid.names else ()), False

    def is_row(line: int, row: tuple[Any, ...]) -> bool:
        nonlocal under_header
        if len(row) > width:
            raise InputError(f"line {line} has {len(row)} cells, where the first rows have {width}")
        first = next(cell for cell in row if cell not in (None, ""))
        if grid.may_sum_up and row.index(first) <= grid.kept[0] and re.fullmatch(SUMMARY, str(first)):
            context.found(SUMMED_UP)
            return False
        if under_header := row in headings or (under_header and grid.is_caption(row)):
            context.found(CAPTIONED)
        return not under_header

    numbered = (each for each in chain(sample[grid.start :], numbered) if is_row(*each))
    while piece := list(islice(numbered, piece_rows(width) // 8)):
        yield grid.table(*padded(piece))
