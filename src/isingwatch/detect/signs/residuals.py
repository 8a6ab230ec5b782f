"""What the other two-valued columns leave unexplained of each, for the rows' scores."""

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.detect.signs.detector import ROWS_TO_COMPARE, SignDetector
from isingwatch.predict.past import REACH
from isingwatch.predict.viewer import Viewer
from isingwatch.predict.views import Predictor, Roles, View
from isingwatch.stats.pair_tables import is_rare

_LEAD = 2 * REACH


class SignResiduals:
    """Spins are regressed on each other as numbers are. A rare state is left to novelty."""

    def __init__(self, detector: SignDetector) -> None:
        self._spins, stop = detector.spins, detector.schedule.fitted_at
        baseline = self._spins.plain(max(detector.schedule.origin, stop - ROWS_TO_COMPARE), stop)
        means = baseline.sum(axis=0) / np.maximum(np.count_nonzero(baseline, axis=0), 1)
        self._nodes = np.flatnonzero(~is_rare(means) & baseline.any(axis=0))
        self.columns = self._spins.nodes.columns[self._nodes]
        self._predictor = None
        if len(self._nodes) > 1:
            every = np.ones(len(self._nodes), np.bool_)
            rows = self._numbers(stop - len(baseline), stop)
            self._predictor = Predictor(rows, np.arange(len(rows)), Roles(every, ~every, ~every), 0, ())

    def views(self, start: int, stop: int) -> Floats:
        """Row x view x column, with the residual standing for every view. NaN where nothing predicts it."""
        residuals = np.full((stop - start, len(self._nodes)), np.nan)
        if self._predictor is not None:
            views = Viewer(self._predictor).views(self._numbers(start - _LEAD, stop))[start - stop :]
            residuals = np.where(self._predictor.residual.predicts, views[:, View.RESIDUAL], np.nan)
        return np.repeat(residuals[:, None], len(View), axis=1)

    def _numbers(self, start: int, stop: int) -> Floats:
        spins = self._spins.plain(start, stop)[:, self._nodes]
        return np.where(spins == 0, np.nan, spins)
