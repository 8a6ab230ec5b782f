"""Which moves of each column matter to the user: `direction` and `tolerance`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from isingwatch.core.alarm import Change, Node
from isingwatch.core.arrays import Floats
from isingwatch.core.errors import InputError
from isingwatch.core.patterns import matching

_SIGNS = {"up": 1, "down": -1, "both": 0}


def sign_of(direction: Any) -> int:
    if (word := str(direction).strip().casefold()) not in _SIGNS:
        raise InputError(f"direction must be up, down or both, not {direction!r}")
    return _SIGNS[word]


def size_of(tolerance: Any) -> tuple[float, float]:
    """In the column's units, and as a share of its level. One of them is zero."""
    text = str(tolerance).strip()
    try:
        size = float(text.removesuffix("%"))
    except ValueError:
        size = math.nan
    if not 0 <= size < math.inf:
        raise InputError(f"tolerance must be a size such as 2, or a share such as 10%, not {tolerance!r}")
    return (0.0, size / 100) if text.endswith("%") else (size, 0.0)


@dataclass(frozen=True)
class Mattering:
    """Each has an entry for every column."""

    signs: Floats
    """Of the only moves that matter, or zero if both ways do."""
    amounts: Floats
    shares: Floats

    @classmethod
    def of(
        cls, direction: Mapping[Node, Any], tolerance: Mapping[Node, Any], names: Sequence[Node]
    ) -> "Mattering":
        """Where several entries name a column, the last holds."""
        signs, sizes = np.zeros(len(names)), np.zeros((len(names), 2))
        for pattern, way in direction.items():
            signs[matching(pattern, names)] = sign_of(way)
        for pattern, size in tolerance.items():
            sizes[matching(pattern, names)] = size_of(size)
        return cls(signs, *sizes.T)

    def has_rule(self, column: int) -> bool:
        return bool(self.signs[column] or self.amounts[column] or self.shares[column])

    def least_move(self, column: int, level: float) -> float:
        return float(self.amounts[column] + self.shares[column] * abs(level))

    def minds_move(self, column: int, before: float, after: float) -> bool:
        """Of the column's level."""
        is_wrong_way = self.signs[column] * (after - before) < 0
        return not (is_wrong_way or abs(after - before) < self.least_move(column, before))

    def minds(self, change: Change, column: int) -> bool:
        """`column` is its first node. A link, a freeze and a silence have no direction."""
        if change.kind == "shifted":
            return self.minds_move(column, change.before, change.after)
        return bool(self.signs[column] * {"noisier": 1, "quieter": -1}.get(change.kind, 0) >= 0)
