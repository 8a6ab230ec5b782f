"""Centring and scaling columns: in one pass, and with a small cost for a single row."""

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.core.compiling import lean_kernel


def scaled(rows: Floats, centres: Floats, scales: Floats) -> Floats:
    """`(rows - centres) * scales`."""
    found = np.empty(rows.shape)
    write_scaled((np.ascontiguousarray(rows),), centres, scales, found)
    return found


@lean_kernel
def write_scaled(tables: tuple[Floats, ...], centres: Floats, scales: Floats, found: Floats) -> None:
    """The tables' columns, side by side, are those of the other arrays."""
    for index in range(len(tables)):
        rows = tables[index]
        for row in range(len(rows)):
            for column in range(rows.shape[1]):
                place = np.uint64(index * rows.shape[1] + column)
                found[row, place] = (rows[row, column] - centres[place]) * scales[place]
