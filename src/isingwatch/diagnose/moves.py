"""Whether a column's level is now past the least move that matters to the user."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.core.mattering import Mattering
from isingwatch.detect.guard.tables import RUN
from isingwatch.detect.history import History
from isingwatch.detect.values.side import ValueSide
from isingwatch.predict.views import View
from isingwatch.stats.naming import rounded

_WINDOWS = RUN, 8, 16, 32, 64, 128, 256
_ROWS_JUST_BEFORE, _ROWS_BEFORE = 16, 1024
_SURE = 4.0
"""In standard errors: every few rows give each window another chance."""
_ROWS_TO_BE_BACK = 32


@dataclass
class Move:
    """Of a column that has a `direction` or a `tolerance`."""

    column: int
    start: int
    level: float
    """The one that it left."""
    swings: list[float]
    """For each window, the spread of its means before the move."""


class Excess(NamedTuple):
    """The latest `rows` are `ratio` times as far out as they must be to matter."""

    ratio: float
    rows: int
    before: float
    after: float


class Gauge:
    """Measures moves on the rows up to the latest. `side` was learned from rows before them."""

    def __init__(self, history: History, side: ValueSide | None, mattering: Mattering) -> None:
        self._history, self._side, self._mattering = history, side, mattering

    def move(self, column: int, start: int) -> Move:
        values, expected = self._readings(column, start - _ROWS_BEFORE, start)
        is_walk = expected is None and self._node(column) is not None
        level = float(np.mean(values[-_ROWS_JUST_BEFORE * is_walk :])) if len(values) else 0.0
        sums = np.cumsum(np.append(0, values - (level if expected is None else expected)))
        # A window that the past is too short to show is taken to swing as the longest that it does.
        spans = (max(min(rows, len(sums) // 8), 1) for rows in _WINDOWS)
        swings = [float(np.append(sums[rows:] - sums[:-rows], 0).std()) / rows for rows in spans]
        return Move(column, start, level, swings)

    def excess(self, move: Move) -> Excess | None:
        """Of the window that most surely matters, if any does."""
        found = []
        for rows, swing, level, mean, error in self._windows(move):
            least = self._mattering.least_move(move.column, level)
            # With no tolerance, any move matters that is no mere swing of the column.
            bar = least + _SURE * max(error, swing / 2 if least else swing)
            if self._along(move, mean) > bar:
                ratio = min(abs(mean) / max(bar, 1e-300), 1e3)
                found.append(Excess(ratio, rows, *rounded(level, level + mean)))
        return max(found, default=None)

    def rows_back(self, move: Move) -> int:
        """For how many of the latest rows it has surely not mattered. None, unless they are enough."""
        for rows, swing, level, mean, error in self._windows(move):
            least = self._mattering.least_move(move.column, level)
            if self._along(move, mean) > least:
                return 0
            if rows >= _ROWS_TO_BE_BACK and self._along(move, mean) < least - _SURE * max(error, swing / 2):
                return rows
        return 0

    def _along(self, move: Move, mean: float) -> float:
        return float(self._mattering.signs[move.column] * mean or abs(mean))

    def _windows(self, move: Move) -> list[tuple[int, float, float, float, float]]:
        """Of each since the move: its rows, its swing, the usual level, the move from that and its error."""
        stop = self._history.stop
        values, expected = self._readings(move.column, stop - _WINDOWS[-1], stop)
        levels = np.full(len(values), move.level) if expected is None else expected
        moves, since = (
            values - levels,
            len(self._readings(move.column, max(move.start, stop - _WINDOWS[-1]), stop)[0]),
        )
        steps = np.sort(np.diff(moves) ** 2)[: -2 * RUN]
        noise = np.sqrt(steps.mean() / 2) if len(steps) else np.inf
        found = []
        for rows, swing in zip(_WINDOWS, move.swings, strict=True):
            if rows <= since:
                # A wild cell or two are no move.
                window = np.sort(moves[-rows:])
                mean = window[RUN - 1 : 1 - RUN].mean() if rows > RUN else np.clip(0, window[0], window[-1])
                found.append((rows, swing, float(levels[-rows:].mean()), float(mean), noise / rows**0.5))
        return found

    def _node(self, column: int) -> int | None:
        columns = self._side.model.columns.tolist() if self._side else []
        return columns.index(column) if column in columns else None

    def _readings(self, column: int, start: int, stop: int) -> tuple[Floats, Floats | None]:
        """Those that are there; and what was expected of them, if the column has a level or a cycle."""
        node, side = self._node(column), self._side
        if side is None or node is None:
            values = self._history.raw.rows(start, stop)[:, column]
            return values[values == values], None
        predictor, values = side.model.predictor, side.recent.quantities(start, stop)[:, node]
        if predictor.past.roams[node] and predictor.past.steps_alone[node]:
            return values[values == values], None
        unit = predictor.units[node] * predictor.spreads[View.VALUE, node]
        expected = values - unit * side.recent.rows(start, stop)[:, View.VALUE, node]
        return values[expected == expected], expected[expected == expected]
