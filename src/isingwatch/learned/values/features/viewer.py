"""The views of a stream's rows, under a predictor that has been fitted."""

from copy import deepcopy

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.core.compiling import lean_kernel
from isingwatch.learned.values.features.paces import Paces
from isingwatch.learned.values.features.past import REACH, Memory
from isingwatch.learned.values.features.views import Predictor, View


class _Lead:
    """Puts before some rows the `count` that came last, which at first are missing."""

    def __init__(self, count: int, columns: int) -> None:
        self._rows = np.full((count, columns), np.nan)

    def before(self, rows: Floats) -> Floats:
        if not len(self._rows):
            return rows
        joined = np.concatenate([self._rows, rows])
        self._rows[:] = joined[len(rows) :]
        return joined


class Viewer:
    """Turns a stream's rows into their views, in order. `phase` is the first one's place in the cycle."""

    def __init__(self, predictor: Predictor, phase: int = 0) -> None:
        self._predictor, self._phase, columns = predictor, phase, len(predictor.centres)
        self._raw = _Lead(REACH, columns) if predictor.roles.stepped.any() else None
        self._standard = _Lead(predictor.given.reach if predictor.given else 0, columns)
        self._values = _Lead(predictor.balance.reach, columns)
        self._innovations = _Lead(predictor.residual.reach, columns)
        self._memory, self._paces = Memory(predictor.past), Paces(predictor.paced)
        self._scales = 1 / predictor.spreads

    def copy(self) -> "Viewer":
        """It can go on from the same row."""
        return deepcopy(self, {id(shared): shared for shared in (self._predictor, self._scales)})

    def views(self, raw: Floats, out: Floats | None = None) -> Floats:
        """Row x view x column."""
        predictor, phase = self._predictor, self._phase
        self._phase += len(raw)
        if self._raw is not None:
            raw = predictor.quantities(self._raw.before(raw))
        values = np.subtract(raw, predictor.centres, order="C")
        values /= predictor.units
        if predictor.cycle is not None:
            phases = np.arange(phase % len(predictor.cycle), phase % len(predictor.cycle) + len(raw))
            values -= predictor.cycle.take(phases, axis=0, mode="wrap")
        if predictor.given is not None:
            values = predictor.given.residuals(self._standard.before(values))
            values[:, predictor.roles.given] = np.nan
        innovations = predictor.past.innovations(values, self._memory)
        innovations /= predictor.innovation_units
        self._paces.take_out(innovations)
        balances = predictor.balance.residuals(self._values.before(values))
        residuals = predictor.residual.residuals(self._innovations.before(innovations))
        views = np.empty((len(raw), len(View), raw.shape[1])) if out is None else out
        _lay_out((values, balances, innovations, residuals), predictor.offsets, self._scales, views)
        return views


@lean_kernel
def _lay_out(tables: tuple[Floats, ...], offsets: Floats, scales: Floats, views: Floats) -> None:
    for view in range(len(tables)):
        table = tables[view]
        for row in range(len(views)):
            for column in range(table.shape[1]):
                views[row, view, column] = (table[row, column] - offsets[view, column]) * scales[view, column]
