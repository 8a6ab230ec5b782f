"""The views of a stream's rows, under a predictor that has been fitted."""

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.learned.row_buffer import RowBuffer
from isingwatch.learned.values.features.past import REACH
from isingwatch.learned.values.features.views import PACE_ROWS, Predictor, View, paces


class Viewer:
    """Turns the rows of a stream into their views."""

    def __init__(self, predictor: Predictor, first_row: int, capacity: int) -> None:
        self._predictor, columns = predictor, len(predictor.centres)

        def buffer(reach: int) -> RowBuffer:
            rows = RowBuffer(columns, float, capacity + reach, first_row - reach)
            rows.extend(reach)[:] = np.nan
            return rows

        self._raw, self._standard, self._values, self._paced = (buffer(REACH) for _ in range(4))
        self._innovations = buffer(PACE_ROWS)
        blank = predictor.past.blank_memory(REACH)
        self._memory = RowBuffer(blank.shape[1:], float, capacity + REACH, first_row - REACH)
        self._memory.append(blank)

    def views(self, raw: Floats, first_row: int, phase: int) -> Floats:
        """Row x view x column. These rows replace any from `first_row` on."""
        predictor, stop = self._predictor, first_row + len(raw)

        def put(buffer: RowBuffer, rows: Floats) -> Floats:
            buffer.stop = first_row
            buffer.append(rows)
            return buffer.rows(first_row - REACH, stop)

        if predictor.roles.stepped.any():
            raw = predictor.quantities(put(self._raw, raw))
        values = (raw - predictor.centres) / predictor.units
        if predictor.cycle is not None:
            values -= predictor.cycle[(phase + np.arange(len(raw))) % len(predictor.cycle)]
        if predictor.given is not None:
            values = predictor.given.residuals(put(self._standard, values), REACH)
            values[:, predictor.roles.given] = np.nan
        self._memory.stop = first_row
        self._memory.extend(len(raw))
        innovations = predictor.past.innovations(values, self._memory.rows(first_row - REACH, stop))
        innovations /= predictor.innovation_units
        if len(paced := predictor.paced):
            put(self._innovations, innovations)
            innovations[:, paced] /= paces(self._innovations.rows(first_row - PACE_ROWS, stop)[:, paced])[
                PACE_ROWS:
            ]
        views = np.empty((len(raw), len(View), raw.shape[1]))
        views[:, View.VALUE], views[:, View.INNOVATION] = values, innovations
        for view, regression, buffer, rows in (
            (View.BALANCE, predictor.balance, self._values, values),
            (View.RESIDUAL, predictor.residual, self._paced, innovations),
        ):
            views[:, view] = (
                regression.residuals(put(buffer, rows), REACH)
                if regression.reach
                else regression.residuals(rows, 0)
            )
        views -= predictor.offsets
        views /= predictor.spreads
        return views
