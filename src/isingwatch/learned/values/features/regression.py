"""Predicting each column from a few others. What is left is its residual."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers
from isingwatch.core.compiling import inlined, lean_kernel
from isingwatch.learned.values.features.factors import Factors


class Shape(IntEnum):
    LINE = 0
    SQUARE = 1
    HINGE = 2


TERM = np.dtype(
    [
        ("source", np.int64),
        ("lag", np.int64),
        ("shape", np.int64),
        ("knot", np.float64),
        ("own", np.float64),
        ("low", np.float64),
        ("high", np.float64),
        ("doubt", np.float64),
    ]
)
"""A source is a column or a factor, or -1 for no term. `own` is the target's loading on a factor, which is
taken out of it. Beyond `low` and `high`, the range that was fitted, each unit adds `doubt` to the error."""

Terms = np.ndarray


@dataclass(frozen=True)
class Regression:
    factors: Factors
    terms: Terms
    """Column x term."""
    slopes: Floats
    """Column x (constant, then terms)."""

    @cached_property
    def predicts(self) -> Flags:
        return np.asarray(self.terms["source"][:, 0] >= 0)

    @cached_property
    def reach(self) -> int:
        return int(self.terms["lag"].max(initial=0))

    @cached_property
    def _columns(self) -> Integers:
        return places_of(np.arange(len(self.terms)), len(self.terms))

    def residuals(self, values: Floats, done: int) -> Floats:
        """Of the rows after the first `done`, which must cover the reach."""
        if not self.predicts.any():
            return values[done:]
        residuals = np.empty((len(values) - done, values.shape[1]))
        subtract(
            self.terms,
            self.slopes,
            self._columns,
            self.factors.sources(values[done - self.reach :]),
            residuals,
        )
        return residuals


def places_of(columns: Integers, count: int) -> Integers:
    """Among the sources: of each of these columns, and of it as the factors took it, from the end."""
    return np.column_stack([columns, columns - count])


@inlined
def shaped(value: float, shape: int, knot: float) -> float:
    line = 0.0 if (shape == Shape.HINGE) & (value < knot) else value - knot
    return value * value if shape == Shape.SQUARE else line


@lean_kernel
def subtract(terms: Terms, slopes: Floats, places: Integers, sources: Floats, residuals: Floats) -> None:
    """For the last rows of `sources`. A residual is missing if a term is, or if its doubt passes 1."""
    first = len(sources) - len(residuals)
    for row in range(first, len(sources)):
        for column in range(len(terms)):
            taken = sources[row, np.uint64(sources.shape[1] + places[column, 1])]
            residual, doubt = sources[row, np.uint64(places[column, 0])] - slopes[column, 0], 0.0
            for place in range(terms.shape[1]):
                term = terms[column, place]
                if term.source < 0:
                    break
                value = sources[row - term.lag, term.source] - term.own * taken
                residual -= slopes[column, place + 1] * shaped(value, term.shape, term.knot)
                doubt += term.doubt * max(term.low - value, value - term.high, 0.0)
            residuals[row - first, column] = np.nan if doubt > 1 else residual
