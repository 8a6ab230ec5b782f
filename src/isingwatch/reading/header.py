"""Finds where a table starts among the first rows of a text file or a sheet, and what its columns are."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile, pairwise
from typing import Any, TypeAlias

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.reading.cells import TRUTH, distinct, identifier, meaning
from isingwatch.reading.dates import is_moment
from isingwatch.reading.limits import check_width
from isingwatch.reading.numbers import decimal_marks, readings, typed
from isingwatch.reading.table import Table
from isingwatch.reading.visit import Visit

Row: TypeAlias = Sequence[Any]

_JUDGED_COLUMNS = 40
_LONGEST_PREAMBLE = 100


@dataclass(frozen=True)
class Grid:
    start: int
    """How many of the sampled rows come before the data."""
    heading: int | None
    """Which of them is the header."""
    width: int
    kept: tuple[int, ...]
    """The columns that are more than stray separators. The next three fields go with them."""
    names: tuple[Node, ...] | None
    marks: tuple[str | None, ...]
    wordy: tuple[bool, ...]
    verbatim: frozenset[int]
    """Columns of names, in which 007 and 1E5 are not numbers."""
    dated: bool

    def fits(self, row: Row) -> bool:
        if len(row) == self.width:
            return True
        return len(row) > self.kept[-1] and not any(map(_filled, row[self.width :]))

    def table(self, rows: Sequence[Row], lines: Sequence[int]) -> Table:
        cells = list(zip(*rows, strict=False))
        columns = [
            np.array(cells[position], object) if position in self.verbatim else typed(cells[position], mark)
            for position, mark in zip(self.kept, self.marks, strict=True)
        ]
        return Table(columns, self.names, lines=np.array(lines, np.int64))


def find_grid(rows: Sequence[Row], lines: Sequence[int], visit: Visit) -> Grid:
    """`rows` are the first few that are not blank."""
    layout = visit.layout
    # Counted from the end, so that a tie goes to the data and not to the titles.
    width = Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]
    check_width(width)
    heading, start = _find_header(rows, lines, width, layout.header)
    body = [(row, line) for row, line in zip(rows[start:], lines[start:], strict=True) if len(row) == width]
    columns = list(zip(*(row for row, _ in body), strict=True)) or [()] * width
    kept: Sequence[int] = range(width)
    names = None
    if heading is not None:
        cells = _header_cells(rows[heading], columns)
        if len(cells) != width:
            # The header is the authority, and the rows will be named as being of another width.
            width, columns, body = len(cells), [()] * len(cells), []
        kept = [i for i in range(width) if cells[i] or any(map(_filled, columns[i]))] or [0]
        names = distinct(cells[i] or (i if i > kept[0] else "") for i in kept)
    if start > (heading is not None):
        skipped = [str(line) for i, line in enumerate(lines[:start]) if i != heading]
        visit.found(f"Passed over as titles or units: line{'s' * (len(skipped) > 1)} {', '.join(skipped)}.")
    if heading is None:
        visit.found("There is no header, so the columns go by their positions.")
    columns = [columns[position] for position in kept]
    marks: Sequence[str | None] = [layout.decimal] * len(kept)
    if layout.decimal is None:
        marks = decimal_marks(columns, [line for _, line in body])
    if "," in marks:
        visit.found("Commas are read as decimal marks.")
    kinds = [{_kind(cell) for cell in _some(column)} for column in columns]
    naming = {str(name).casefold() for name in (*layout.long[1:2], *layout.events[1:], layout.names)}
    verbatim = {kept[i] for i, name in enumerate(names or ()) if str(name).casefold() in naming - {"none"}}
    wordy = tuple(bool(kind & {"word", "moment"}) for kind in kinds)
    dated = any("moment" in kind for kind in kinds)
    return Grid(start, heading, width, tuple(kept), names, tuple(marks), wordy, frozenset(verbatim), dated)


def _some(column: Row) -> list[Any]:
    return [cell for cell in column[:50] if _filled(cell)][:4]


def _filled(cell: Any) -> bool:
    return cell is not None and bool(str(cell).strip())


def _kind(cell: Any) -> str:
    value = meaning(cell)
    if not isinstance(value, str):
        return "number" if value == value else "missing"
    if isinstance(cell, str) and readings(cell):
        return "number"
    return "moment" if is_moment(cell) else "word"


def _header_cells(row: Row, columns: Sequence[Row]) -> list[str]:
    cells = [" ".join(identifier(cell).split()) if _filled(cell) else "" for cell in row]
    if cells[0].startswith("# "):
        cells[0] = cells[0][2:]
    elif cells[0] == "#" and len(cells) == len(columns) + 1:
        del cells[0]
    while len(cells) > len(columns) and not cells[-1]:
        cells.pop()
    if len(cells) == len(columns) - 1:
        if not any(map(_filled, columns[-1])):
            return [*cells, ""]
        # R gives its column of row names no header.
        if _are_row_names(columns[0]):
            return ["", *cells]
    return cells


def _are_row_names(column: Row) -> bool:
    values = [meaning(cell) for cell in column]
    if all(isinstance(value, str) for value in values):
        return _kind(column[0]) == "moment" or len(set(values)) == len(values)
    return all(isinstance(a, float) and a + 1 == b for a, b in pairwise(values))


def _find_header(
    rows: Sequence[Row], lines: Sequence[int], width: int, wanted: bool | None
) -> tuple[int | None, int]:
    """The position of the header, if there is one, and of the first row of data."""
    preamble = 0
    while preamble < min(len(rows), _LONGEST_PREAMBLE):
        below = [row for row in rows[preamble + 1 :] if len(row) == width]
        if not _is_heading(rows[preamble], below, width):
            break
        preamble += 1
    filled = [sum(map(_filled, row)) for row in rows[:preamble]]
    wide = [i for i in range(preamble) if 2 * filled[i] > width or (filled[i] > 1 and len(rows[i]) == width)]
    fitting = [i for i in wide if len(rows[i]) == width] or [i for i in wide if _is_wordy(rows[i])]
    if width == 1 and preamble:
        fitting = [0]
    if wanted is False:
        return None, min(fitting, default=preamble)
    if not fitting:
        if preamble < len(rows) and (wanted or _counts_columns(rows[preamble], rows[preamble + 1 :])):
            return preamble, preamble + 1
        # Broken rows at the top of a file without a header are still rows.
        return None, next((i for i in range(preamble) if not _is_wordy(rows[i])), preamble)
    # A header's cells differ from each other. Among equals, a title is the one with a blank line under it.
    ends = [*lines[1:], lines[-1]]
    heading = max(fitting, key=lambda i: (len(set(filter(_filled, rows[i]))), ends[i] == lines[i] + 1))
    start = heading + 1
    # Units stand under a header. A row with numbers in it is data, however broken.
    while start < preamble and _is_second_header(rows[start], width):
        start += 1
    # A row of data spells missing in one way. Units of "-" stand beside empty cells.
    if start < len(rows) and {str(cell).strip() if _filled(cell) else "" for cell in rows[start]} == {
        "",
        "-",
    }:
        start += 1
    return heading, start


def _is_wordy(row: Row) -> bool:
    return any(_kind(cell) in ("word", "moment") for cell in row[:_JUDGED_COLUMNS])


def _is_second_header(row: Row, width: int) -> bool:
    return len(row) == width and all(_kind(cell) in ("word", "missing") for cell in row[:_JUDGED_COLUMNS])


def _is_heading(row: Row, below: Sequence[Row], width: int) -> bool:
    """Whether the row is unlike the data below it."""
    if len(row) != width:
        return True
    if not any(map(_filled, row)):
        # An empty row belongs with whatever follows it.
        rest = list(dropwhile(lambda other: not any(map(_filled, other)), below))
        return bool(rest) and _is_heading(rest[0], rest[1:], width)
    verdicts = []
    for position, cell in enumerate(row[:_JUDGED_COLUMNS]):
        kind = _kind(cell)
        column = [other[position] for other in below]
        usual = Counter(map(_kind, _some(column[len(column) // 2 :]))).most_common(1)
        if kind == "missing":
            continue
        if usual and usual[0][0] == "word":
            words = {meaning(other) for other in column if _kind(other) == "word"}
            if len(words) <= max(2, len(column) // 10):
                verdicts.append(kind == "word" and meaning(cell) not in words and not _answers(cell, words))
            continue
        strange = kind == "word" or (kind == "moment" and bool(usual) and usual[0][0] == "number")
        if strange and position == 0:
            return True
        verdicts.append(strange)
    return bool(verdicts) and 2 * sum(verdicts) >= len(verdicts)


def _answers(cell: Any, words: set[Any]) -> bool:
    return len(words) == 1 and meaning(cell) in TRUTH and words <= TRUTH.keys()


def _counts_columns(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row of numbers is a header: 0, 1, 2 as pandas writes, or ids unlike the data."""

    def numbers(cells: Row) -> list[float]:
        return [value for value in map(meaning, cells) if not isinstance(value, str) and value == value]

    def rises(values: list[float]) -> bool:
        return all(a < b for a, b in pairwise(values))

    values = numbers(row)
    if len(values) < max(2, len(row) - 1):
        return False
    usual = {value for other in below[:50] for value in numbers(other[-len(values) :][:_JUDGED_COLUMNS])}
    are_ids = len(set(values)) == len(values) and all(str(cell).strip().isdigit() for cell in row[1:])
    mostly_fractions = 4 * sum(value.is_integer() for value in usual) < len(usual)
    if are_ids and len(below) >= 10 and (mostly_fractions or len(usual) == 2) and not usual & set(values):
        return True
    if not rises(values):
        return False
    if values[0] in (0, 1) and values == [values[0] + step for step in range(len(values))]:
        return len(values) > 5 or not set(values) <= usual
    return len(values) >= 8 and bool(below) and not any(rises(numbers(other)) for other in below[:20])
