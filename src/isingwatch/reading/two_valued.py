"""Reading columns for a known model, which gives no training rows to learn a split from."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Flags, Spins, Values
from isingwatch.core.compiling import kernel
from isingwatch.core.errors import InputError

_NOT_SEEN = 1


class TwoValuedState(TypedDict):
    down: Spins
    rows: int


class TwoValued:
    """Takes -1/+1, 0/1 and booleans. A column that mixes -1 with 0 is refused: its 0 could mean missing."""

    def __init__(self, names: Sequence[Node]) -> None:
        self._names = names
        self._down = np.full(len(names), _NOT_SEEN, np.int8)
        self._rows = 0

    def check(self, values: Values) -> None:
        self._read(values)

    def encode(self, values: Values) -> Spins:
        """The spins of these rows. Encoding a row twice is harmless, but shifts the rows that errors name."""
        spins, self._down = self._read(values)
        self._rows += len(values)
        return spins

    def state(self) -> TwoValuedState:
        return {"down": self._down.copy(), "rows": self._rows}

    def restore(self, state: TwoValuedState) -> None:
        self._down, self._rows = np.array(state["down"], np.int8), state["rows"]

    def _read(self, values: Values) -> tuple[Spins, Spins]:
        narrow = values.dtype in (np.int8, np.bool_)
        cells = np.require(
            values.view(np.int8) if narrow else values, np.int8 if narrow else float, ["C", "W"]
        )
        spins, down = np.empty(values.shape, np.int8), self._down.copy()
        wrong = np.zeros(len(down), np.bool_)
        row = _read_two_valued(cells, down, spins, wrong)
        if row >= 0:
            column = int(wrong.argmax())
            raise InputError(
                f"column {self._names[column]!r} has {values[row, column]:g} in row {self._rows + row}, but "
                "a known model needs each column as -1/+1, 0/1 or true/false; say which codes mean up "
                "and down, or fit the model to the data"
            )
        return spins, down


@kernel
def _read_two_valued(cells: Values, down: Spins, spins: Spins, wrong: Flags) -> int:
    """Return the first row with a bad cell, or -1."""
    for row in range(cells.shape[0]):
        any_wrong = False
        for column in range(cells.shape[1]):
            cell = cells[row, column]
            is_up, is_down = cell == 1, (cell == 0) | (cell == -1)
            code = np.int8(-1) if cell == -1 else np.int8(0)
            known = code if is_down & (down[column] == _NOT_SEEN) else down[column]
            down[column] = known
            spins[row, column] = np.int8(is_up) - np.int8(is_down)
            bad = (cell == cell) & (not is_up) & ((not is_down) | (known != code))
            wrong[column] = bad
            any_wrong |= bad
        if any_wrong:
            return row
    return -1
