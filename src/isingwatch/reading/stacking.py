"""Notices an index, or folders, that stack the rows of several units."""

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.reading.cells import quoted
from isingwatch.reading.roles import AN_INDEX, Roles
from isingwatch.reading.table import Column, Faults, Table


def check_not_stacked(
    table: Table, roles: Roles, instants: Floats, last: list[Column], faults: Faults
) -> list[Column]:
    """A label that changes while time does not go on says whose each row is.

    Returns the last row's instant and labels, which are `last` for the next rows.
    """
    positions = [position for position, why in roles.left_out if why == AN_INDEX]
    cells = [instants, *(table.columns[position] for position in positions)]
    if last:
        cells = [np.concatenate(both, dtype=object) for both in zip(last, cells, strict=True)]
    stalled = np.diff(cells[0].astype(float)) <= 0
    for position, column in zip(positions, cells[1:], strict=True):
        if len(turns := np.flatnonzero(stalled & (column[1:] != column[:-1]))):
            name = roles.columns[position]
            text = (
                f"{quoted(name)} changes while time does not go on, so it seems to say whose each row is: "
                f"give --by {name} to watch each unit, --long if there is a line for each value, or --ignore"
            )
            faults.add(int(turns[0]) + (not last), text, outcome=None)
    return [column[-1:].copy() for column in cells]
