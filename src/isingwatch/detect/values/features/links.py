"""The family of links: each column's residual, times what the other columns do or lately did."""

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers, Values
from isingwatch.core.compiling import inlined, lean_kernel
from isingwatch.detect.values.features.cells import clipped
from isingwatch.detect.values.features.family import CLIP
from isingwatch.predict.views import Predictor, View
from isingwatch.stats import products

UNIT = 16
"""Scores are whole multiples of one over this, so that sums of their products are exact."""
MISSING = products.MISSING
SHARES = np.array([0.28, 0.2, 0.05])
"""Of the false alarms: for links in the same row, with a lag, and to the size of a column."""
_MOST_CURVED, _ROWS_AT_ONCE = 128, 16
_MEAN_SIZE, _SPREAD_OF_SIZE = 0.8, 0.6


class Links:
    """Target `t` is the residual of `targets[t]`.

    Source `s` is `views[s]` of `columns[s]`, `lags[s]` rows back.
    """

    def __init__(self, predictor: Predictor, table_columns: Integers, look_for: str) -> None:
        self.table_columns, self.unevenness = table_columns, predictor.unevenness
        self.look_for, self.reach = look_for, predictor.lags
        self.targets = np.flatnonzero(predictor.roles.watched)
        # The sign of a product of two residuals does not say whether a link grew or shrank.
        left = np.flatnonzero(predictor.residual.predicts & (look_for == "any"))
        bases = (View.RESIDUAL, left), (View.INNOVATION, np.flatnonzero(~predictor.roles.given))
        groups = [(view, columns, lag, 0) for lag in range(self.reach + 1) for view, columns in bases]
        if look_for == "any" and len(self.targets) <= _MOST_CURVED:
            groups.append((View.INNOVATION, self.targets, 0, 1))
        groups = [(View.RESIDUAL, self.targets, 0, 0), *groups]
        kinds = np.array([(view, 0, lag, is_curved) for view, _, lag, is_curved in groups], np.int64)
        series = kinds.repeat([len(group[1]) for group in groups], axis=0)
        series[:, 1] = np.concatenate([group[1] for group in groups])
        # Columns that follow each other in one view are turned into scores as one run.
        starts = np.flatnonzero(np.append(True, (np.diff(series, axis=0) != [0, 1, 0, 0]).any(axis=1)))
        self._runs = np.column_stack([series[starts], starts, np.diff(starts, append=len(series))])
        self.views, self.columns, self.lags, self.curved = series[len(self.targets) :].T
        self.kinds = np.where(self.curved, 2, self.lags > 0).astype(np.int64)
        """For each source, its place in `SHARES`."""
        is_plain = ~predictor.residual.predicts & predictor.roles.watched & (look_for == "any")
        self._is_mirrored = ((self.views == View.RESIDUAL) | is_plain[self.columns]) & (self.kinds == 0)

    def watched(self, targets: Integers, sources: Integers) -> Flags:
        """No column is paired with itself, and no product is watched twice."""
        own, other = self.targets[targets], self.columns[sources]
        return np.asarray((other != own) & ~(self._is_mirrored[sources] & (other < own)))

    def partners(self) -> Integers:
        """For each target, about how many sources it is watched with."""
        return len(self.columns) - np.searchsorted(np.sort(self.columns[self._is_mirrored]), self.targets)

    def counts(self) -> Floats:
        """How many features there are of each kind."""
        earlier = np.searchsorted(self.targets, self.columns)
        partners = np.where(
            self._is_mirrored, earlier, len(self.targets) - np.isin(self.columns, self.targets)
        )
        return np.bincount(self.kinds, partners, len(SHARES)).astype(float)

    def scores(self, views: Floats) -> Values:
        """Row x (the targets, then the sources), for the rows after the first `reach`."""
        scores = np.empty((len(views) - self.reach, len(self.targets) + len(self.columns)), np.int8)
        self.write_scores(views, scores)
        return scores

    def write_scores(self, views: Floats, scores: Values) -> None:
        """Any further columns become 0."""
        _write_scores(views, self._runs, scores)


@lean_kernel
def _write_scores(views: Floats, runs: Integers, scores: Values) -> None:
    reach = len(views) - len(scores)
    for start in range(0, len(scores), _ROWS_AT_ONCE):
        for run in range(len(runs)):
            view, first, lag = runs[run, 0], runs[run, 1], runs[run, 2]
            is_curved, place, count = runs[run, 3], runs[run, 4], runs[run, 5]
            for row in range(start, min(start + _ROWS_AT_ONCE, len(scores))):
                for column in range(count):
                    value = views[np.uint64(row + reach - lag), np.uint64(view), np.uint64(first + column)]
                    value = (abs(value) - _MEAN_SIZE) * (1 / _SPREAD_OF_SIZE) if is_curved else value
                    scores[np.uint64(row), np.uint64(place + column)] = _score(value)
    for row in range(len(scores)):
        for column in range(runs[-1, 4] + runs[-1, 5], scores.shape[1]):
            scores[row, np.uint64(column)] = 0


@inlined
def _score(value: float) -> np.int32:
    value = np.rint(clipped(value, CLIP) * UNIT)
    return np.int32(value if value == value else MISSING)
