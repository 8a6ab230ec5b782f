"""Centring and scaling columns: in one pass, and with a small cost for a single row."""

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.core.compiling import lean_kernel


def scaled(rows: Floats, centres: Floats, scales: Floats) -> Floats:
    """`(rows - centres) * scales`."""
    found = np.empty(rows.shape)
    write_scaled(np.ascontiguousarray(rows), centres, scales, 0, found)
    return found


@lean_kernel
def write_scaled(rows: Floats, centres: Floats, scales: Floats, first: int, found: Floats) -> None:
    """The other arrays may be wider than `rows`, whose columns are theirs from `first` on."""
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            place = np.uint64(first + column)
            found[row, place] = (rows[row, column] - centres[place]) * scales[place]
