"""Tables with a row for each node and a column for each time."""

from collections.abc import Iterable, Iterator

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.errors import InputError
from isingwatch.reading.cells import TRUTH, distinct, identifier, is_word, listed, meaning, quoted
from isingwatch.reading.limits import MOST_TRANSPOSED_CELLS, check_width, piece_rows
from isingwatch.reading.roles import is_row_number, locate, locate_all
from isingwatch.reading.table import HEADER, NUMERIC, Column, Table
from isingwatch.reading.visit import Visit


def transposed_tables(tables: Iterable[Table], visit: Visit) -> Iterator[Table]:
    """The first row of the result needs the last line of the file, so this layout is held in memory."""
    parts: list[Table] = []
    nodes = 0
    for table in filter(len, tables):
        parts.append(table)
        nodes += len(table)
        check_width(nodes, "nodes")
        if nodes * len(table.columns) > MOST_TRANSPOSED_CELLS:
            raise InputError(
                f"a transposed table is limited to {MOST_TRANSPOSED_CELLS:,} cells: save it untransposed"
            )
    if not parts or visit.stopping():
        return
    headings, has_header = parts[0].labels, parts[0].names is not None
    columns = [np.concatenate(cells) for cells in zip(*(part.columns for part in parts), strict=True)]
    parts.clear()
    descriptive, naming = _descriptive_columns(headings, columns, visit)
    times = [position for position in range(len(columns)) if position not in descriptive]
    if not times:
        raise InputError(f"every column of {visit.name} is descriptive, so there is nothing to watch")
    names = None if naming is None else _node_names(columns[naming])
    sentence = f"The table is transposed, with {nodes:,} nodes"
    visit.found(sentence + ("." if naming is None else f" named by column {quoted(headings[naming])}."))
    if others := [headings[position] for position in sorted(descriptive - {naming})]:
        visit.found(f"Left out (descriptive): {listed(others, 12)}.")
    for start in range(0, len(times), piece_rows(nodes)):
        piece = times[start : start + piece_rows(nodes)]
        labels = np.array([headings[position] for position in piece], object) if has_header else None
        visit.fraction = (start + len(piece)) / len(times)
        cells = np.stack([columns[position] for position in piece], axis=1)
        yield Table(cells, names, index=labels, index_name=HEADER, index_is_time=True)


def _descriptive_columns(
    headings: tuple[Node, ...], columns: list[Column], visit: Visit
) -> tuple[set[int], int | None]:
    """The columns that describe the nodes, and the one of them that names them."""
    layout = visit.layout
    # Words that are values, such as yes and no, also stand in the middle of the table.
    middle = columns[len(columns) // 2 :][:3] if len(columns) > 6 else []
    values = {meaning(cell) for column in middle for cell in column.tolist()} | TRUTH.keys()

    def is_text(column: Column) -> bool:
        if column.dtype.kind in NUMERIC:
            return False
        return 2 * sum(is_word(cell) and meaning(cell) not in values for cell in column) >= len(column)

    text = [position for position, column in enumerate(columns) if is_text(column)]
    naming = None if layout.names is None else locate(layout.names, headings, "names")
    leading = [
        position for position in (*text, naming) if position is not None and 2 * position < len(columns)
    ]
    if not leading and is_row_number(headings[0], leading=True):
        leading = [0]
    descriptive = {*range(max(leading, default=-1) + 1), *text}
    descriptive |= set(locate_all(layout.descriptive, headings, "descriptive"))
    if naming is None and (text or leading):
        naming = max(text or leading, key=lambda position: len(set(columns[position].tolist())))
    return descriptive | ({naming} if naming is not None else set()), naming


def _node_names(column: Column) -> tuple[Node, ...]:
    cells = column.tolist()
    return distinct(
        (cell == cell and cell is not None and identifier(cell)) or position
        for position, cell in enumerate(cells)
    )
