"""Predicting each column from its own past. What is left is its innovation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers
from isingwatch.core.compiling import kernel

REACH = 64
"""The furthest back that a prediction looks."""
_SURELY_RETURNS = 3.4
"""Dickey and Fuller's 1% point: a column with a lower t may be a random walk."""
WORTH_A_PULL = 4.5
_SLOW = 5.0
"""A slow column has this many times the variance of its innovations."""
_MOSTLY_THE_LAST = 0.87
_MOST_DOUBT = 0.1
"""The share of an innovation's variance that may come from readings that were missing and had to be
guessed."""
UNKNOWN = 1e6
"""The doubt of a reading of which nothing is known."""
_FAINT = 1.05
_MOST_WILD_IN_A_ROW = 2
_ROWS_AT_ONCE = 200
# What is remembered of each cell: its reading or the guess that stands for it; that guess's error variance;
# the reading itself; how many readings, up to it, may be wild cells; and what it would have been if so.
_PAST, _DOUBT, _READING, _SUSPECTS, _GUESS = range(REMEMBERED := 5)


@dataclass(frozen=True)
class OwnPast:
    weights: Floats
    """Lag x column."""
    intercepts: Floats
    wild: Floats
    """The innovation beyond which a reading may be a wild cell, that must not spoil later predictions."""
    most_doubt: Floats
    """The variance of each column over that of its innovations."""
    returning: Floats
    """How surely it returns to its mean: Dickey and Fuller's t, negated."""

    @property
    def wanders(self) -> Flags:
        return self.returning < _SURELY_RETURNS

    @property
    def roams(self) -> Flags:
        """Its pull towards its mean, if it has any, is too weak to be used."""
        return self.returning < WORTH_A_PULL

    @property
    def is_slow(self) -> Flags:
        return self.most_doubt > _SLOW

    @property
    def is_faint(self) -> bool:
        """No column's past says much of it."""
        return bool(np.all(~self.remembers | (self.most_doubt < _FAINT)))

    @property
    def steps_alone(self) -> Flags:
        """Little but its last reading predicts it: it has no noise on top, as a price has none."""
        return np.asarray(self.weights[:1].sum(axis=0) > _MOSTLY_THE_LAST)

    @property
    def remembers(self) -> Flags:
        return np.asarray(self.weights.any(axis=0))

    def innovations(self, values: Floats, memory: Floats | None = None) -> Floats:
        """`memory` has a row for each of `values`, after `REACH` rows that are done.

        Without it they have no past.
        """
        columns, figures = self._remembering
        innovations, own = values - self.intercepts, np.take(values, columns, axis=1)
        if memory is not None:
            innovations[:, columns] = _innovate(*figures, own, memory)
            return innovations
        memory = self.blank_memory(REACH + _ROWS_AT_ONCE)
        for start in range(0, len(values) if len(columns) else 0, _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            innovations[part, columns] = _innovate(*figures, own[part], memory)
            memory[:REACH] = memory[-REACH:]
        return innovations

    @cached_property
    def _remembering(self) -> tuple[Integers, tuple[Floats, Floats, Floats, Floats]]:
        columns = np.flatnonzero(self.remembers)
        weights = self.weights.take(columns, axis=1)
        return columns, (weights, self.intercepts[columns], self.wild[columns], self.most_doubt[columns])

    def blank_memory(self, rows: int) -> Floats:
        memory = np.zeros((rows, REMEMBERED, np.count_nonzero(self.remembers)))
        memory[:, _DOUBT] = UNKNOWN
        return memory


@kernel
def _innovate(
    weights: Floats, intercepts: Floats, wild: Floats, most_doubt: Floats, values: Floats, memory: Floats
) -> Floats:
    columns, innovations = values.shape[1], np.empty(values.shape)
    expected, doubt = np.empty(columns), np.empty(columns)
    for row in range(len(values)):
        now, last = memory[REACH + row], memory[REACH + row - 1]
        for column in range(columns):
            expected[column], doubt[column] = intercepts[column], 0.0
            for then in range(REACH + row - int(last[_SUSPECTS, column]), REACH + row):
                memory[then, _PAST, column] = memory[then, _READING, column]
        for lag in range(len(weights)):
            earlier = memory[REACH + row - 1 - lag]
            for column in range(columns):
                weight = weights[lag, column]
                expected[column] += weight * earlier[_PAST, column]
                doubt[column] += weight * weight * min(earlier[_DOUBT, column], most_doubt[column])
        for column in range(columns):
            value, suspects, without = values[row, column], int(last[_SUSPECTS, column]), expected[column]
            if suspects:
                # The last readings were either wild cells or a real jump. This one shows which.
                for lag in range(min(suspects, len(weights))):
                    earlier = memory[REACH + row - 1 - lag]
                    without -= weights[lag, column] * (earlier[_READING, column] - earlier[_GUESS, column])
                if not abs(value - expected[column]) < abs(value - without):
                    for then in range(REACH + row - suspects, REACH + row):
                        memory[then, _PAST, column] = memory[then, _GUESS, column]
                    suspects, expected[column] = 0, without
                elif suspects == _MOST_WILD_IN_A_ROW:
                    suspects, without = 0, expected[column]
            now[_SUSPECTS, column] = suspects + (suspects > 0 or abs(value - without) > wild[column])
            missing = value != value
            now[_PAST, column] = expected[column] if missing else value
            now[_DOUBT, column] = min(1 + doubt[column], UNKNOWN) if missing else 0.0
            now[_READING, column], now[_GUESS, column] = value, without
            innovations[row, column] = value - expected[column] if doubt[column] < _MOST_DOUBT else np.nan
    return innovations
