"""What the columns of a text file or a sheet are, judged from its first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Integers
from isingwatch.reading.cells import distinct, is_filled, listed
from isingwatch.reading.context import ReadContext
from isingwatch.reading.header import Row, data_start, find_header, header_cells, kind_of, some_cells
from isingwatch.reading.limits import SAMPLE_LINES, check_width
from isingwatch.reading.numbers import decimal_marks, typed
from isingwatch.reading.table import Table
from isingwatch.reading.time_parts import YEAR, find_parts, may_name_part

SUMMARY = r"(?i:(?:grand |sub ?)?totals?|sum(?:me)?|average|mean):?"
"""The first cell of a spreadsheet's row that sums the others up."""
_REMARKS = re.compile(r"(?:comment|remark|note)s?", re.IGNORECASE)
SUMMED_UP = "Passed over: a row of totals or means."
CAPTIONED = "Passed over: text under a repeat of the header."


@dataclass(frozen=True)
class Grid:
    start: int
    """How many of the sampled rows come before the data."""
    width: int
    spare: int
    """How many names at the end of the header have no cells under them. A row may have a remark there."""
    kept: tuple[int, ...]
    """The columns that are more than stray separators. The next three fields go with them."""
    names: tuple[Node, ...] | None
    marks: tuple[str | None, ...]
    wordy: tuple[bool, ...]
    verbatim: frozenset[int]
    """Columns of dates, and of names, in which 007 and 1E5 are not numbers."""
    dated: bool
    token: str | None
    """The kind of cell that every row of data has: a moment, or failing that a number."""
    may_sum_up: bool
    """Whether `SUMMARY` cannot be a value of the first column."""
    coded: bool
    """Whether the rows go to a pivot, which can take a `CodedTable`."""

    def fits(self, row: Row) -> bool:
        if len(row) == self.width:
            return True
        remarks, beyond = row[self.width :][: self.spare], row[self.width + self.spare :]
        is_stray = any(map(is_filled, beyond)) or "number" in map(kind_of, remarks)
        return len(row) > self.kept[-1] and not is_stray

    def is_caption(self, row: Row) -> bool:
        """Whether a row that comes under a repeat of the header describes the columns, as units do."""
        kinds = set(map(kind_of, row))
        return self.token is not None and self.token not in kinds and kinds != {"missing"}

    def table(self, rows: Sequence[Row], lines: Sequence[int] | Integers) -> Table:
        cells = list(zip(*rows, strict=False))
        columns = [
            np.array(cells[position], object) if position in self.verbatim else typed(cells[position], mark)
            for position, mark in zip(self.kept, self.marks, strict=True)
        ]
        return Table(columns, self.names, lines=np.asarray(lines, np.int64))


def find_grid(
    rows: Sequence[Row], lines: Sequence[int], context: ReadContext, *, ragged: bool = False
) -> Grid:
    """`rows` are the first few that are not blank. If `ragged`, they may stop short of the last names."""
    layout, steady = context.layout, data_start(rows)
    rows, lines = rows[: steady + SAMPLE_LINES], lines[: steady + SAMPLE_LINES]
    # Counted from the end, so that a tie goes to the data and not to the titles.
    width = Counter(len(row) for row in reversed(rows[steady:])).most_common(1)[0][0]
    check_width(width)
    headings, start = find_header(rows, lines, width, layout.header, steady)
    body = [(row, line) for row, line in zip(rows[start:], lines[start:], strict=True) if len(row) == width]
    columns: Sequence[Row] = list(zip(*(row for row, _ in body), strict=True)) or [()] * width
    kept: Sequence[int] = range(width)
    names, unused = None, []
    if headings:
        cells = header_cells([rows[heading] for heading in headings], columns)
        if ragged and width < len(cells) <= width + width // 2:
            cells, unused = cells[:width], cells[width:]
        if len(cells) != width:
            # The header is the authority, and the rows will be named as being of another width.
            width, columns, body = len(cells), [()] * len(cells), []
        kept = [i for i in range(width) if cells[i] or any(map(is_filled, columns[i]))] or [0]
        last = columns[kept[-1]]
        is_sparse = 10 * sum(map(is_filled, last)) < len(last)
        if len(kept) > 2 and _REMARKS.fullmatch(cells[kept[-1]]) and is_sparse:
            context.found(f"Left out (remarks): {listed([cells[kept[-1]]])}.")
            kept = kept[:-1]
        names = distinct(cells[i] or (i if i > kept[0] else "") for i in kept)
    if skipped := [line for i, line in enumerate(lines[:start]) if i not in headings]:
        which = listed(skipped) if len(skipped) < 6 else f"{skipped[0]} to {skipped[-1]}, but for the header"
        context.found(f"Passed over as titles or units: line{'s' * (len(skipped) > 1)} {which}.")
    if len(headings) != 1:
        joined = f"The names are joined from {len(headings)} header rows."
        context.found(joined if headings else "There is no header, so the columns go by their positions.")
    if unused:
        context.found(f"Left out (no cells under the name): {listed(unused)}.")
    columns = [columns[position] for position in kept]
    marks: Sequence[str | None] = [layout.decimal] * len(kept)
    if layout.decimal is None:
        marks = decimal_marks(columns, [line for _, line in body])
    if "," in marks:
        context.found("Commas are read as decimal marks.")
    kinds = [{kind_of(cell) for cell in some_cells(column)} for column in columns]
    naming = {str(name).casefold() for name in context.naming_columns}
    verbatim = {kept[i] for i, name in enumerate(names or ()) if str(name).casefold() in naming}
    verbatim |= {kept[i] for i, kind in enumerate(kinds) if kind == {"moment"}}
    firsts = {i: (name, columns[i][0]) for i, name in enumerate(names or ()) if body and may_name_part(name)}
    return Grid(
        start,
        width,
        len(unused),
        tuple(kept),
        names,
        tuple(marks),
        wordy=tuple(bool(kind & {"word", "moment"}) for kind in kinds),
        verbatim=frozenset(verbatim),
        dated=any("moment" in kind for kind in kinds) or YEAR in find_parts(firsts),
        token=next((token for token in ("moment", "number") if {token} in kinds), None),
        may_sum_up=bool(kinds[0]) and "word" not in kinds[0] and not layout.transpose,
        coded=bool(layout.long or layout.events),
    )
