"""CSV and its relatives. Arrow and `csv` split the lines."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from isingwatch.reading.arrow import CodedTable, codes_of, floats_of, objects_of
from isingwatch.reading.bookmark import Bookmark
from isingwatch.reading.cells import MISSING
from isingwatch.reading.context import ReadContext
from isingwatch.reading.grid import CAPTIONED, SUMMARY, SUMMED_UP, Grid, find_grid
from isingwatch.reading.limits import BULK_LINES, OPENING_LINES
from isingwatch.reading.lines import Lines
from isingwatch.reading.numbers import typed
from isingwatch.reading.table import Column, Table

_LONGEST_QUOTATION = 20
"""In lines. A quote that stays open for longer was a mistake."""


def delimited_tables(
    opening: Lines, rest: Iterator[Lines], context: ReadContext, bookmark: Bookmark | None
) -> Iterator[Table]:
    delimiter = context.layout.delimiter or _sniff(opening.where(str.strip).texts[:OPENING_LINES])
    blocks: Iterator[Lines] = chain([opening], rest)
    if not context.is_pipe:
        blocks = _with_quoted_line_ends(blocks, delimiter)
    # A line of nothing but tabs is a row of empty cells.
    blank = " " if delimiter == "\t" else None
    first = next(blocks).where(lambda text: text.strip(blank))
    sample = first[:OPENING_LINES]
    rows = [_split(text, delimiter) for text in sample.texts]
    grid = find_grid(rows, sample.numbers.tolist(), context, ragged=delimiter != " ")
    headings = sample.texts[: grid.start] if grid.names else []
    # A spreadsheet's empty row has no date. Without dates it may well be a row of missing values.
    filler = re.escape(delimiter) + r'"\s' if grid.dated else blank or r"\s"
    comment = rf"# |#[^\n{re.escape(delimiter)}]*\n"
    summary = rf'"?{SUMMARY}"?{re.escape(delimiter)}' if grid.may_sum_up else "(?!)"
    whole_lines = "|".join([rf"(?:(?!\n)[{filler}])*", *map(re.escape, headings)])
    # The look ahead clears most lines by their first character, which is several times quicker.
    openers = re.escape("".join(text[0] for text in headings)) + 'AGMSTagmst"'
    no_row = re.compile(rf"\n(?=[#\n{filler}{openers}])(?:{comment}|{summary}|(?:{whole_lines})\n)")
    under_header = False

    def is_row(text: str) -> bool:
        nonlocal under_header
        if no_row.match(f"\n{text}\n"):
            under_header |= text in headings
            return False
        if under_header := under_header and grid.is_caption(_split(text, delimiter)):
            context.found(CAPTIONED)
        return not under_header

    for block in chain([first[grid.start :]], blocks):
        if under_header or no_row.search("\n" + block.text):
            if re.search(f"(?m)^{summary}", block.text):
                context.found(SUMMED_UP)
            block = block.where(is_row)
        if bookmark:
            block = block[bookmark.skip_lines(block.texts) :]
        in_bulk = len(block) >= BULK_LINES // (8 if grid.width > BULK_LINES else 1)
        table = split_in_bulk(block, grid, delimiter) if in_bulk else None
        yield from split_one_by_one(block, grid, delimiter, context) if table is None else [table]


def _sniff(texts: list[str]) -> str:
    # Lines of middling length are neither titles nor broken. Decimal commas would pass for delimiters.
    typical = sorted(texts[len(texts) // 2 :], key=len)[len(texts) // 4 :][:3]
    texts = [re.sub(r'"[^"]*"', "x", text)[:2000].strip(" ") for text in typical]
    counts = {mark: min(text.count(mark) for text in texts) for mark in "\t;|"}
    if any(counts.values()) or re.search(r",\d+ +-?\d+,\d", "\n".join(texts)):
        texts = [re.sub(r"(?<=\d),(?=\d)", ".", text) for text in texts]
    counts[","] = min(text.count(",") for text in texts)
    return max(counts, key=counts.__getitem__) if any(counts.values()) else " " if " " in texts[0] else ","


def _with_quoted_line_ends(blocks: Iterable[Lines], delimiter: str) -> Iterator[Lines]:
    """Join the lines of each record that has a line end inside a quoted cell."""
    opens = re.compile(rf'(?:^|{re.escape(delimiter)})"(?:[^"]|"")*$')
    held = Lines()
    for block in chain(blocks, [None]):
        lines, held = held + (block or Lines()), Lines()
        data = np.frombuffer(lines.text.encode() if '"' in lines.text else b"", np.uint8)
        if not (np.flatnonzero(data == ord('"')).searchsorted(np.flatnonzero(data == ord("\n"))) % 2).any():
            yield lines
            continue
        texts, starts, start = [], [], 0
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
            texts.append(text)
            starts.append(start)
            start = end
        yield Lines.of(texts, lines.numbers[starts])


def _split(text: str, delimiter: str) -> list[str]:
    if '"' not in text:
        return text.split(None if delimiter == " " else delimiter)
    try:
        return next(csv.reader([text.strip(" ")], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return [text]


def split_one_by_one(lines: Lines, grid: Grid, delimiter: str, context: ReadContext) -> Iterator[Table]:
    rows = [_split(text, delimiter) for text in lines.texts]
    for position, row in enumerate(rows):
        if not grid.fits(row):
            if context.report is None and position:
                yield grid.table(rows[:position], lines.numbers[:position])
            others = "the other rows have" if grid.names is None else "the header has"
            cells = f"{len(row)} cell{'s' * (len(row) != 1)}"
            context.malformed(f"line {lines.numbers[position]} has {cells}, where {others} {grid.width}")
            rows[position] = [""] * grid.width
    yield grid.table(rows, lines.numbers) if rows else Table([])


def split_in_bulk(lines: Lines, grid: Grid, delimiter: str) -> Table | None:
    """The same table as `split_one_by_one` gives, or None if any line needs a closer look."""
    import pyarrow
    from pyarrow import csv as arrow_csv

    if delimiter == " ":
        lines = Lines.of([" ".join(text.split()) for text in lines.texts], lines.numbers)
    mark = "," if "," in grid.marks else "."
    types = {}
    for position, wordy, own in zip(grid.kept, grid.wordy, grid.marks, strict=True):
        if position in grid.verbatim and not grid.coded:
            types[str(position)] = pyarrow.string()
        elif wordy or position in grid.verbatim or (own or mark) != mark:
            types[str(position)] = pyarrow.dictionary(pyarrow.int32(), pyarrow.string())
        else:
            types[str(position)] = pyarrow.float64()
    data = lines.text.encode()
    if not delimiter.isascii() or (delimiter != " " and b'"' in data and f'{delimiter} "'.encode() in data):
        return None
    try:
        parsed = arrow_csv.read_csv(
            pyarrow.BufferReader(data),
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
    columns: list[Column] = []
    dictionaries = {}
    for position, own, cells in zip(grid.kept, grid.marks, parsed.columns, strict=True):
        if not pyarrow.types.is_dictionary(cells.type):
            columns.append(objects_of(cells) if position in grid.verbatim else floats_of(cells))
            continue
        codes, words = codes_of(cells)
        words = words if position in grid.verbatim else typed(words.tolist(), own)
        if grid.coded:
            dictionaries[len(columns)] = words
        columns.append(codes if grid.coded else words[codes])
    if dictionaries:
        return CodedTable(columns, grid.names, lines=lines.numbers, dictionaries=dictionaries)
    return Table(columns, grid.names, lines=lines.numbers)


_NULLS = sorted({"NaN"} | {form for word in MISSING for form in (word, word.upper(), word.title())})
