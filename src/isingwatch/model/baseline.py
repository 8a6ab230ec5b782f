"""What a fitted model remembers of the rows that it was fitted to."""

from dataclasses import dataclass, field

import numpy as np

from isingwatch.core.arrays import Json, Spins

MOST_ROWS_KEPT = 16_384


@dataclass(frozen=True, eq=False)
class Baseline:
    """A monitor starts from these rows, so it allows for their being few, and for a wrong structure."""

    rows: int
    """How many rows the fit saw."""
    spins: Spins = field(repr=False)
    """The last of them, at most `MOST_ROWS_KEPT`."""
    encoding: Json = field(repr=False)
    """How the columns became spins: JSON values that mean nothing to this layer."""

    def __post_init__(self) -> None:
        spins = np.array(self.spins[-MOST_ROWS_KEPT:], dtype=np.int8, order="C")
        spins.flags.writeable = False
        object.__setattr__(self, "spins", spins)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Baseline)
            and (self.rows, self.encoding) == (other.rows, other.encoding)
            and np.array_equal(self.spins, other.spins)
        )
