"""CSV and its relatives. DuckDB finds the delimiter, and Arrow and `csv` split the lines."""

import csv
import io
import re
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from isingwatch.core.errors import InputError
from isingwatch.reading.bookmark import Bookmark
from isingwatch.reading.cells import MISSING
from isingwatch.reading.header import Grid, find_grid
from isingwatch.reading.limits import PIECE_BYTES, SAMPLE_LINES
from isingwatch.reading.lines import Lines
from isingwatch.reading.numbers import typed
from isingwatch.reading.table import Column, Table
from isingwatch.reading.visit import Visit

BULK_LINES = 256
"""Fewer lines than this are split sooner by `csv` than by Arrow, unless they are very wide."""
_LONGEST_QUOTATION = 20
"""In lines. A quote that stays open for longer was a mistake."""


def delimited_tables(
    opening: Lines, rest: Iterator[Lines], visit: Visit, bookmark: Bookmark | None
) -> Iterator[Table]:
    delimiter = visit.layout.delimiter or _sniff(opening.where(str.strip).texts[:SAMPLE_LINES])
    blocks: Iterator[Lines] = chain([opening], rest)
    if not visit.is_pipe:
        blocks = _with_quoted_line_ends(blocks, delimiter)
    # A line of nothing but tabs is a row of empty cells.
    blank = " " if delimiter == "\t" else None
    blocks = (block.where(lambda text: text.strip(blank)) for block in blocks)
    first = next(blocks)
    sample = first[: max(min(SAMPLE_LINES, PIECE_BYTES // len(first.texts[-1])), 10)]
    grid = find_grid([_split(text, delimiter) for text in sample.texts], sample.numbers, visit)
    header = None if grid.heading is None else sample.texts[grid.heading]

    def is_row(text: str) -> bool:
        if text[0] == "#" and (text[:2] == "# " or delimiter not in text):
            return False
        # A spreadsheet's empty row has no date. Without dates it may well be a row of missing values.
        return text != header and (not grid.dated or bool(text.strip(f'{delimiter} "')))

    for block in chain([first[grid.start :]], blocks):
        block = block.where(is_row)
        if bookmark:
            block = block[bookmark.skip_lines(block.texts) :]
        in_bulk = len(block) >= BULK_LINES // (8 if grid.width > BULK_LINES else 1)
        table = split_in_bulk(block, grid, delimiter) if in_bulk else None
        yield from split_one_by_one(block, grid, delimiter, visit) if table is None else [table]


def _sniff(texts: list[str]) -> str:
    import duckdb

    # Lines of middling length are neither titles nor broken. Decimal commas would pass for delimiters.
    typical = sorted(texts[len(texts) // 2 :], key=len)[len(texts) // 4 :][:3]
    sample = "\n".join(text[:2000] for text in typical) + "\n"
    if re.search(r"[;|\t]|,\d+ +-?\d+,\d", re.sub(r'"[^"]*"', "", sample)):
        sample = re.sub(r"(?<=\d),(?=\d)", ".", sample)
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config={"threads": 1}) as database:
        path = Path(folder, "sample.csv")
        path.write_text(sample, "utf-8")
        # Written into the query, as passing it as a parameter makes DuckDB import pandas.
        literal = str(path).replace("'", "''")
        options = "all_varchar = true, ignore_errors = true, comment = ''"
        try:
            query = database.execute(f"SELECT Delimiter, len(Columns) FROM sniff_csv('{literal}', {options})")
        except duckdb.Error:
            raise InputError("cannot tell what separates the columns; give --delimiter") from None
        delimiter, width = query.fetchall()[0]
    # Spaces are the one usual delimiter that DuckDB does not try.
    return str(delimiter) if width > 1 else " " if " " in typical[0].strip() else ","


def _with_quoted_line_ends(blocks: Iterable[Lines], delimiter: str) -> Iterator[Lines]:
    """Join the lines of each record that has a line end inside a quoted cell."""
    opens = re.compile(rf'(?:^|{re.escape(delimiter)})"(?:[^"]|"")*$')
    held = Lines([], [])
    for block in chain(blocks, [None]):
        lines, held = held + (block or Lines([], [])), Lines([], [])
        if '"' not in "".join(lines.texts):
            yield lines
            continue
        joined, start = Lines([], []), 0
        while start < len(lines):
            text, end = lines.texts[start], start + 1
            if text.count('"') % 2 and opens.search(text):
                ahead = range(end, min(start + _LONGEST_QUOTATION, len(lines)))
                closing = next((i for i in ahead if lines.texts[i].count('"') % 2), None)
                if closing is not None and not opens.search(lines.texts[closing].removeprefix('"')):
                    text, end = " ".join(lines.texts[start : closing + 1]), closing + 1
                elif closing is None and block is not None and start and ahead.stop == len(lines):
                    held = lines[start:]
                    break
            joined.texts.append(text)
            joined.numbers.append(lines.numbers[start])
            start = end
        yield joined


def _split(text: str, delimiter: str) -> list[str]:
    if '"' not in text:
        return text.split(None if delimiter == " " else delimiter)
    try:
        return next(csv.reader([text.strip(" ")], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return [text]


def split_one_by_one(lines: Lines, grid: Grid, delimiter: str, visit: Visit) -> Iterator[Table]:
    rows = [_split(text, delimiter) for text in lines.texts]
    for position, row in enumerate(rows):
        if not grid.fits(row):
            if visit.report is None and position:
                yield grid.table(rows[:position], lines.numbers[:position])
            others = "the other rows have" if grid.names is None else "the header has"
            cells = f"{len(row)} cell{'s' * (len(row) != 1)}"
            visit.malformed(f"line {lines.numbers[position]} has {cells}, where {others} {grid.width}")
            rows[position] = [""] * grid.width
    yield grid.table(rows, lines.numbers) if rows else Table([])


def split_in_bulk(lines: Lines, grid: Grid, delimiter: str) -> Table | None:
    """The same table as `split_one_by_one` gives, or None if any line needs a closer look."""
    import pyarrow
    from pyarrow import csv as arrow_csv

    texts = [" ".join(text.split()) for text in lines.texts] if delimiter == " " else lines.texts
    mark = "," if "," in grid.marks else "."
    is_text = [
        wordy or position in grid.verbatim or (own or mark) != mark
        for position, wordy, own in zip(grid.kept, grid.wordy, grid.marks, strict=True)
    ]
    types = {
        str(position): pyarrow.string() if text else pyarrow.float64()
        for position, text in zip(grid.kept, is_text, strict=True)
    }
    data = "\n".join(texts).encode()
    if not delimiter.isascii() or (delimiter != " " and f'{delimiter} "'.encode() in data):
        return None
    try:
        parsed = arrow_csv.read_csv(
            io.BytesIO(data),
            arrow_csv.ReadOptions(
                column_names=list(map(str, range(grid.width))), use_threads=False, block_size=len(data) + 1
            ),
            arrow_csv.ParseOptions(delimiter=delimiter),
            arrow_csv.ConvertOptions(
                column_types=types, include_columns=list(types), null_values=_NULLS, decimal_point=mark
            ),
        )
    except pyarrow.ArrowInvalid:
        return None
    if parsed.num_rows != len(lines):
        return None
    columns = []
    for position, text, own, cells in zip(grid.kept, is_text, grid.marks, parsed.columns, strict=True):
        if position in grid.verbatim:
            columns.append(np.array(cells.to_pylist(), object))
        else:
            columns.append(typed(cells.to_pylist(), own) if text else _floats(cells))
    return Table(columns, grid.names, lines=np.array(lines.numbers, np.int64))


_NULLS = sorted({"NaN"} | {form for word in MISSING for form in (word, word.upper(), word.title())})


def _floats(cells: Any) -> Column:
    """Straight from the buffers, because Arrow's `to_numpy` imports pandas, which is slow to load."""
    parts = []
    for chunk in cells.chunks:
        validity, data = chunk.buffers()
        values = np.frombuffer(data, np.float64, len(chunk))
        if chunk.null_count:
            valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=len(chunk), bitorder="little")
            values = np.where(valid, values, np.nan)
        parts.append(values)
    return np.concatenate(parts)
