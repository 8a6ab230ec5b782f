"""Writing and counting the packed rows of a `History`.

Rows given to these kernels count from the first word held. Indices in the loops that must vectorise
are unsigned, which spares them Numba's test for negative ones.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from isingwatch.core.arrays import Spins
from isingwatch.core.compiling import kernel, popcount

ShortWords: TypeAlias = NDArray[np.uint32]

LONGEST_WINDOW = 65_536
CACHE_LINE = 64
SHORT_WORD = 32
LANES = 256
VECTOR = 64
"""Loops over lanes run a whole multiple of this many times, so that they leave no scalar remainder."""


@kernel
def append_rows(ups: ShortWords, valid: ShortWords, row: int, spins: Spins) -> bool:
    """Write `spins` from `row` on, and say whether any cell was missing."""
    columns = spins.shape[1]
    missing = np.uint8(0)
    for offset in range(len(spins)):
        word = (row + offset) // SHORT_WORD
        bit = np.uint32(1 << (row + offset) % SHORT_WORD)
        earlier = np.uint32(bit - 1)
        for chunk in range(len(ups)):
            left = np.uint64(chunk * LANES)
            for lane in range(np.uint64(min(LANES, columns - chunk * LANES))):
                spin = spins[offset, left + np.uint64(lane)]
                ups[chunk, word, lane] = ups[chunk, word, lane] & earlier | (
                    bit if spin > 0 else np.uint32(0)
                )
                valid[chunk, word, lane] = valid[chunk, word, lane] & earlier | (
                    bit if spin else np.uint32(0)
                )
                missing |= np.uint8(spin == 0)
        ups[columns // LANES, word, columns % LANES] = 0xFFFFFFFF
        valid[columns // LANES, word, columns % LANES] = 0xFFFFFFFF
    return bool(missing)


@kernel
def row_mask(word: int, start: int, stop: int) -> Any:
    """The bits of `word` that hold rows `start:stop`."""
    return np.uint32(
        (1 << min(stop - word * SHORT_WORD, SHORT_WORD)) - (1 << max(start - word * SHORT_WORD, 0))
    )


@kernel
def count_tosses(
    ups: ShortWords, valid: ShortWords, first: int, second: int, start: int, stop: int
) -> tuple[int, int]:
    """How often two columns agree in rows `start:stop`, and how often they differ."""
    chunk, lane, other_chunk, other_lane = first // LANES, first % LANES, second // LANES, second % LANES
    length = downs = 0
    for word in range(start // SHORT_WORD, (stop + SHORT_WORD - 1) // SHORT_WORD):
        seen = valid[chunk, word, lane] & valid[other_chunk, word, other_lane] & row_mask(word, start, stop)
        length += int(popcount(np.int64(seen)))
        downs += int(popcount(np.int64(seen & (ups[chunk, word, lane] ^ ups[other_chunk, word, other_lane]))))
    return length - downs, downs
