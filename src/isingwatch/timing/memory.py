"""The latest rows of one unit, by their times and a fingerprint of their cells."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isingwatch.core.arrays import Floats, Values

ROWS_REMEMBERED = 8192


class Memory(NamedTuple):
    pairs: Floats = np.empty((0, 2))
    """The instant and the fingerprint of each row, in the order in which they came."""
    first: list[float] | None = None
    """The pair of the first row of all."""
    floor: float = -np.inf
    """Rows up to this instant have been forgotten."""
    rows: int = 0

    def plus(self, new: Floats) -> "Memory":
        if not len(new):
            return self
        pairs, floor = np.concatenate([self.pairs, new[-ROWS_REMEMBERED - 1 :]]), self.floor
        if len(pairs) > ROWS_REMEMBERED:
            # The lower of two, as one stray time far ahead must not make all before it look old.
            floor = float(pairs[-ROWS_REMEMBERED - 1 :][:2, 0].min())
        return Memory(pairs[-ROWS_REMEMBERED:], self.first or new[0].tolist(), floor, self.rows + len(new))

    @property
    def last_print(self) -> float:
        return float(self.pairs[-1, 1]) if len(self.pairs) else -1

    @property
    def reach(self) -> float:
        """The second highest instant: the highest may be a stray."""
        return float(np.partition(self.pairs[:, 0], -2)[-2]) if len(self.pairs) > 1 else self.floor

    def since(self, instant: float) -> list[tuple[float, float]]:
        return list(map(tuple, self.pairs[self.pairs[:, 0] >= instant].tolist()))


def fingerprints(values: Values) -> Floats:
    """Whole numbers, so that they are the same for any batch. Missing columns at the end change none."""
    with np.errstate(over="ignore"):
        cells = values.astype(np.float32)
    cells[cells != cells] = 0
    bits = cells.view(np.uint32)
    bits ^= bits >> 15
    return np.asarray(bits @ _weights(values.shape[1]), float)


@lru_cache(maxsize=4)
def _weights(count: int) -> NDArray[np.uint32]:
    return np.asarray((np.arange(1, count + 1, dtype=np.uint32) * np.uint32(2_654_435_761)) ** 2 | 1)
