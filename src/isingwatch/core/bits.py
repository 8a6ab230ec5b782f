"""Spins packed 32 rows to a word, and sixteen columns to a group, so that a group's words are one vector."""

from typing import TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

from isingwatch.core.arrays import Integers, Spins, Values
from isingwatch.core.compiling import inlined, lean_kernel
from isingwatch.core.vectors import WIDTH, Vector, aligned, larger, load, store

Bits: TypeAlias = NDArray[np.int32]
"""Group x word x (UPS, VALID) x lane. Row r is bit r % 32 of word r // 32."""

WORD = 32
UPS, VALID = range(2)
"""The cells that are +1, and those that are not missing."""


class PackedSpins(TypedDict):
    rows: int
    ups: Values
    valid: Values


def blank_bits(rows: int, columns: int) -> Bits:
    return aligned(np.int32, -(-columns // WIDTH), -(-rows // WORD), 2, WIDTH)


def pack(spins: Spins) -> Bits:
    bits = blank_bits(*spins.shape)
    pack_into(bits, [spins], 0)
    return bits


def pack_into(bits: Bits, parts: list[Spins], first_row: int) -> None:
    """Write these columns, side by side, over bits that are still clear."""
    rows, columns = len(parts[0]), sum(part.shape[1] for part in parts)
    spare = np.zeros((rows, len(bits) * WIDTH - columns), np.int8)
    _pack_into(
        bits, np.concatenate([*parts, spare], 1, np.empty((rows, len(bits) * WIDTH), np.int8)), first_row
    )


@lean_kernel
def _pack_into(bits: Bits, spins: Spins, first_row: int) -> None:
    stop = first_row + len(spins)
    for word in range(first_row // WORD, (stop + WORD - 1) // WORD):
        for group in range(len(bits)):
            ups, valid = load(bits, (group, word, UPS, 0)), load(bits, (group, word, VALID, 0))
            for row in range(max(word * WORD, first_row), min(word * WORD + WORD, stop)):
                spin, bit = load(spins, (row - first_row, group * WIDTH)), 1 << row % WORD
                ups, valid = ups | (0 - larger(spin, 0)) & bit, valid | (0 - (spin & 1)) & bit
            store(bits, (group, word, UPS, 0), ups)
            store(bits, (group, word, VALID, 0), valid)


def unpack(bits: Bits, columns: Integers, start: int, stop: int) -> Values:
    """(UPS, VALID) x row x column, as flags."""
    words = bits[columns // WIDTH, start // WORD : -(-stop // WORD), :, columns % WIDTH].transpose(2, 0, 1)
    flags = np.unpackbits(np.ascontiguousarray(words).view(np.uint8), axis=2, bitorder="little")
    return flags[:, :, start % WORD : start % WORD + stop - start].mT.view(np.bool_)


@inlined
def sum_of_bytes(vector: Vector) -> Vector:
    """In each lane. It must be below 256."""
    return (vector * 0x01010101) >> 24


def tally(spins: Spins) -> tuple[Integers, Integers]:
    """Each column's sum, and its number of values. Several times quicker than NumPy's widening sums."""
    found = np.zeros((2, spins.shape[1]), np.int32)
    _tally(np.require(spins, np.int8, ["C", "W"]), found)
    return found[0].astype(np.int64), found[1].astype(np.int64)


@lean_kernel
def _tally(spins: Spins, found: Values) -> None:
    for row in range(spins.shape[0]):
        for column in range(spins.shape[1]):
            found[0, column] += spins[row, column]
            found[1, column] += spins[row, column] != 0


def spins_to_state(spins: Spins) -> PackedSpins:
    return {"rows": len(spins), "ups": np.packbits(spins > 0, 0), "valid": np.packbits(spins != 0, 0)}


def spins_from_state(state: PackedSpins) -> Spins:
    ups, valid = (
        np.unpackbits(bits, 0, state["rows"]).view(np.int8) for bits in (state["ups"], state["valid"])
    )
    spins: Spins = 2 * ups - valid
    return spins
