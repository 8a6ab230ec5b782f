"""What the two detectors, of signs and of values, find, and what they can be told to expect."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias

import numpy as np

from isingwatch.core.arrays import Floats, Integers

Aspect: TypeAlias = Literal["level", "peak", "size", "link", "ties", "network"]
"""What a feature is about: a column's level, a far excursion of it, or its size; a pair; all of a column's
links; or all columns."""

LEVEL_PER_CORRELATION = 3.0
"""`min_change` is a correlation. A level must move by this many times as many spreads."""
SURE = 2.0
"""A change counts as larger than some figure if it is so by this many standard errors."""


@dataclass(frozen=True)
class Crossing:
    """The window `start_row : row + 1` of one feature reached its threshold."""

    row: int
    start_row: int
    statistic: float
    threshold: float
    aspect: Aspect
    columns: tuple[int, ...]
    effect: float
    """How far the window's mean moved, in spreads of the feature."""
    error: float
    feature: tuple[int, ...]
    """Its meaning is the detector's own."""
    of_values: bool
    remembers: bool = False
    """Whether it is about a numeric column that its own past predicts."""
    is_own: bool = False
    """Whether it is about one column's own readings, and not about what other columns predict of them."""
    name: str = ""
    """For allowances that are narrower than its aspect: to one of the network's features, or to one side."""

    @property
    def kind(self) -> str:
        return self.name or self.aspect

    def earliest_start(self, allowance: "Allowance") -> float:
        """Every link has moved since the whole network did, so that start cannot date a further change."""
        is_masked = self.aspect == "link" and ("network", ()) in allowance
        return self.start_row - 8 if is_masked else -math.inf


Allowance: TypeAlias = Mapping[tuple[str, tuple[int, ...]], float]
"""The effects that open incidents account for, by aspect and columns. No columns stands for any."""


def allowed_effects(allowance: Allowance, aspect: str, columns: Integers) -> Floats:
    """For each of these columns. -1 stands for none in particular."""
    own = {key: effect for (kind, key), effect in allowance.items() if kind == aspect and len(key) < 2}
    effects = np.full(len(columns), own.pop((), 0.0))
    for (column,), effect in own.items():
        effects[columns == column] = np.maximum(effects[columns == column], effect)
    return effects


class Detector(Protocol):
    """Watches some of the columns against one baseline.

    It reads the rows from the history that it was given.
    """

    threshold: float

    def first_crossing(self, since: int, until: int) -> Crossing | None:
        """Among the windows that end with one of the rows `since:until`."""

    def statistics(self, start: int, stop: int) -> Floats:
        """After each of these latest rows."""

    def allow(self, allowance: Allowance, known: list[int]) -> None:
        """`known` are the columns whose changes have been told."""
