"""Predicting each column from its own past. What is left is its innovation."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers, Values
from isingwatch.core.compiling import inlined, lean_kernel
from isingwatch.core.vectors import WIDTH, aligned, in_panels, load, store
from isingwatch.predict.scaling import scaled

REACH = 64
"""The furthest back that a prediction looks: a power of two."""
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
_MOST_WILD_IN_A_ROW = 2
_FARTHEST_GUESS = 8.0
"""In spreads, unless the last reading was further out."""
# Of each of the last rows: its reading or the guess that stands for it; that guess's error variance; and, of
# a reading that may be a wild cell, what it would have been if so.
_PAST, _DOUBT, _GUESS = range(3)
_MISSED = _GUESS
"""A missing reading has there how many in a row have been missing."""
_INTERCEPT, _WILD, _MOST_DOUBT_OF = range(3)


class Memory:
    """What the columns that remember have lately done. At first, nothing is known."""

    def __init__(self, past: "OwnPast") -> None:
        columns, _, _, figures = past.packed
        self.rows = 0
        self.cells = aligned(float, len(figures), 3, REACH, WIDTH)
        """By panels of columns. The rows wrap round."""
        self.cells[:, _DOUBT], self.cells[:, _MISSED] = figures[:, None, _MOST_DOUBT_OF], REACH
        self.has_doubt = np.ones((len(figures), REACH), np.bool_)
        self.suspects = np.zeros(len(columns), np.int64)
        """How many of the last readings may be wild cells."""
        self.scratch = aligned(float, 2, WIDTH)

    def copy(self) -> "Memory":
        twin = copy(self)
        twin.cells = aligned(float, *self.cells.shape, cleared=False)
        twin.cells[:], twin.has_doubt, twin.suspects = self.cells, self.has_doubt.copy(), self.suspects.copy()
        return twin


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
    def steps_alone(self) -> Flags:
        """Little but its last reading predicts it: it has no noise on top, as a price has none."""
        return np.asarray(self.weights[:1].sum(axis=0) > _MOSTLY_THE_LAST)

    @property
    def remembers(self) -> Flags:
        return np.asarray(self.weights.any(axis=0))

    def innovations(
        self, values: Values, memory: Memory | None = None, scales: Floats | None = None
    ) -> Floats:
        """Of the rows that follow those in `memory`, which takes them in. Without it they have no past."""
        values = np.ascontiguousarray(values, float)
        scales = np.ones(values.shape[1]) if scales is None else scales
        innovations = scaled(values, self._intercepts, scales)
        if len(self.packed[0]):
            kept = memory or Memory(self)
            _innovate(
                *self.packed,
                kept.cells,
                kept.has_doubt,
                kept.suspects,
                kept.scratch,
                kept.rows,
                values,
                scales,
                innovations,
            )
            kept.rows += len(values)
        return innovations

    @cached_property
    def _intercepts(self) -> Floats:
        return np.ascontiguousarray(self.intercepts, float)

    @cached_property
    def packed(self) -> tuple[Integers, Integers, Floats, Floats]:
        """The columns that remember, furthest first; how far each panel of them reaches; and their weights
        and figures, in whole panels."""
        reaches = ((self.weights != 0) * np.arange(1, len(self.weights) + 1)[:, None]).max(axis=0, initial=0)
        columns = np.argsort(-reaches, kind="stable")[: np.count_nonzero(reaches)]
        weights = np.zeros((REACH, len(columns)))
        weights[: len(self.weights)] = self.weights[:, columns]
        figures = np.array([self.intercepts, self.wild, self.most_doubt], float)[:, columns]
        return columns, reaches[columns[::WIDTH]], in_panels(weights, float), in_panels(figures, float)


@inlined
def _predict(
    reach: int, weights: Floats, figures: Floats, cells: Floats, has_doubt: Flags, now: int, found: Floats
) -> None:
    """A panel's next readings, and the doubt that guesses add to each."""
    expected = load(figures, (_INTERCEPT, 0))
    other = doubt = expected * 0
    # Two sums in turn, so that neither waits for the other. The latest row, still being written, comes last.
    for lag in range(reach - 1, -1, -1):
        then, weight = (now - 1 - lag) & (REACH - 1), load(weights, (lag, 0))
        expected, other = other + weight * load(cells, (_PAST, then, 0)), expected
        if has_doubt[then]:
            doubt = doubt + weight * weight * load(cells, (_DOUBT, then, 0))
    store(found, (0, 0), expected + other)
    store(found, (1, 0), doubt)


@lean_kernel
def _innovate(
    columns: Integers,
    reaches: Integers,
    all_weights: Floats,
    all_figures: Floats,
    all_cells: Floats,
    all_doubts: Flags,
    all_suspected: Integers,
    scratch: Floats,
    first_row: int,
    values: Floats,
    scales: Floats,
    innovations: Floats,
) -> None:
    for panel in range(len(reaches)):
        weights, figures, cells = all_weights[panel], all_figures[panel], all_cells[panel]
        own, suspected, has_doubt = (
            columns[panel * WIDTH :],
            all_suspected[panel * WIDTH :],
            all_doubts[panel],
        )
        for row in range(len(values)):
            now = (first_row + row) & (REACH - 1)
            _predict(reaches[panel], weights, figures, cells, has_doubt, now, scratch)
            has_doubt[now] = False
            for place in range(np.uint64(min(WIDTH, len(own)))):
                column, expected, doubt = np.uint64(own[place]), scratch[0, place], scratch[1, place]
                value, suspects, without = values[row, column], suspected[place], expected
                if suspects:
                    # The last readings were either wild cells or a real jump. This one shows which.
                    for lag in range(suspects):
                        then = (now - 1 - lag) % REACH
                        without -= weights[lag, place] * (
                            cells[_PAST, then, place] - cells[_GUESS, then, place]
                        )
                    # Guesses that do not predict it must not take the readings' place, or they would feed on
                    # each other.
                    if not min(abs(value - expected), figures[_WILD, place]) < abs(value - without):
                        for lag in range(suspects):
                            then = (now - 1 - lag) % REACH
                            cells[_PAST, then, place] = cells[_GUESS, then, place]
                        suspects, expected = 0, without
                    elif suspects == _MOST_WILD_IN_A_ROW:
                        suspects, without = 0, expected
                    suspected[place] = 0
                if suspects or abs(value - without) > figures[_WILD, place]:
                    suspected[place], cells[_GUESS, now, place] = suspects + 1, without
                cells[_PAST, now, place], cells[_DOUBT, now, place] = value, 0.0
                if value != value:
                    last, has_doubt[now] = (now - 1) % REACH, True
                    # A prediction that is good for one row may run away over many.
                    most = max(abs(cells[_PAST, last, place]), _FARTHEST_GUESS)
                    missed = cells[_MISSED, last, place] + 1 if cells[_DOUBT, last, place] else 1.0
                    # Far into a gap it is the mean, so that what follows does not depend on the gap's length.
                    cells[_PAST, now, place] = min(max(expected, -most), most) * (missed <= REACH)
                    cells[_MISSED, now, place] = missed
                    cells[_DOUBT, now, place] = min(
                        1 + doubt + UNKNOWN * (missed > REACH), figures[_MOST_DOUBT_OF, place]
                    )
                innovations[row, column] = (
                    (value - expected) * scales[column] if doubt < _MOST_DOUBT else np.nan
                )
