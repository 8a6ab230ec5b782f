"""Spins packed 64 rows to a word. Row r is bit r % 64 of word r // 64; columns lie side by side."""

from typing import TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

from isingwatch.core.arrays import Integers, Spins, Values
from isingwatch.core.compiling import kernel

Words: TypeAlias = NDArray[np.uint64]

WORD = 64


class PackedSpins(TypedDict):
    rows: int
    ups: Values
    valid: Values


def pack(spins: Spins) -> tuple[Words, Words]:
    """The bits that are +1, and the bits that are not missing, each as words x columns."""
    ups = np.zeros((-(-len(spins) // WORD), spins.shape[1]), np.uint64)
    valid = np.zeros_like(ups)
    pack_into(ups, valid, np.require(spins, np.int8, ["C", "W"]), 0, 0)
    return ups, valid


@kernel
def pack_into(ups: Words, valid: Words, spins: Spins, first_row: int, first_column: int) -> None:
    """Write `spins` over bits that are still clear."""
    offset = np.uint64(first_column)
    for row in range(spins.shape[0]):
        word = np.uint64((first_row + row) // WORD)
        shift = np.uint64((first_row + row) % WORD)
        for column in range(spins.shape[1]):
            spin = spins[row, column]
            ups[word, offset + np.uint64(column)] |= np.uint64(spin > 0) << shift
            valid[word, offset + np.uint64(column)] |= np.uint64(spin != 0) << shift


def tally(spins: Spins) -> tuple[Integers, Integers]:
    """Each column's sum, and its number of values. Several times quicker than NumPy's widening sums."""
    return _tally(np.require(spins, np.int8, ["C", "W"]))


@kernel
def _tally(spins: Spins) -> tuple[Integers, Integers]:
    totals, counts = np.zeros(spins.shape[1], np.int64), np.zeros(spins.shape[1], np.int64)
    for row in range(spins.shape[0]):
        for column in range(spins.shape[1]):
            totals[column] += spins[row, column]
            counts[column] += spins[row, column] != 0
    return totals, counts


def spins_to_state(spins: Spins) -> PackedSpins:
    return {"rows": len(spins), "ups": np.packbits(spins > 0, 0), "valid": np.packbits(spins != 0, 0)}


def spins_from_state(state: PackedSpins) -> Spins:
    ups, valid = (
        np.unpackbits(bits, 0, state["rows"]).view(np.int8) for bits in (state["ups"], state["valid"])
    )
    spins: Spins = 2 * ups - valid
    return spins
