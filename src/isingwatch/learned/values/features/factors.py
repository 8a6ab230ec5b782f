"""Common factors: sums over many columns that move together."""

from dataclasses import dataclass

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.core.compiling import inner_product, kernel

_MOST_LOST = 0.3
"""A factor is missing on a row that lacks more than this share of it."""
_FILLINGS, _MOST_WILD = 3, 3


@dataclass(frozen=True)
class Factors:
    loadings: Floats
    """Factor x column, each of length one."""
    wild: Floats
    """A cell this far from what the factors make of it is left out of them, so that it misleads no other."""

    def __len__(self) -> int:
        return len(self.loadings)

    @classmethod
    def none(cls, columns: int) -> "Factors":
        return cls(np.empty((0, columns)), np.empty(columns))

    def sources(self, values: Floats) -> Floats:
        """Row x (the columns, the factors, and the columns as the factors took them)."""
        values = np.ascontiguousarray(values)
        return _sources(self.loadings, self.wild, values) if len(self) else values


@kernel
def _sources(loadings: Floats, wild: Floats, values: Floats) -> Floats:
    count, columns = loadings.shape
    sources, left_out, made = (
        np.empty((len(values), 2 * columns + count)),
        np.empty(columns),
        np.empty(columns),
    )
    for row in range(len(values)):
        scores, taken, gaps = sources[row, columns : columns + count], sources[row, columns + count :], 0
        for column in range(columns):
            value = sources[row, column] = values[row, column]
            left_out[column], taken[column] = value != value, value if value == value else 0.0
            gaps += value != value
        for attempt in range(_MOST_WILD + 1):
            # The cells that are left out are guessed from the factors, and those from the guesses.
            for filling in range(_FILLINGS if gaps else 0, -1, -1):
                for column in range(columns):
                    made[column] = 0
                for factor in range(count):
                    scores[factor] = inner_product(loadings[factor], taken)
                    for column in range(columns):
                        made[column] += loadings[factor, column] * scores[factor]
                for column in range(columns if filling else 0):
                    taken[column] = made[column] if left_out[column] else taken[column]
            wildest, most = -1, 1.0
            for column in range(columns if attempt < _MOST_WILD else 0):
                if abs(taken[column] - made[column]) > most * wild[column] and not left_out[column]:
                    wildest, most = column, abs(taken[column] - made[column]) / wild[column]
            if wildest < 0:
                break
            left_out[wildest], taken[wildest], gaps = 1, made[wildest], gaps + 1
        for factor in range(count if gaps else 0):
            lost = 0.0
            for column in range(columns):
                lost += loadings[factor, column] ** 2 * (values[row, column] != values[row, column])
            if lost > _MOST_LOST:
                scores[factor] = np.nan
    return sources
