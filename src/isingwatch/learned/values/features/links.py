"""The family of links: each column's residual, times what the other columns do or lately did."""

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers, Values
from isingwatch.core.compiling import kernel
from isingwatch.learned.values.features.families import CLIP
from isingwatch.learned.values.features.views import Predictor, View

UNIT = 16
"""Scores are whole multiples of one over this, so that sums of their products are exact."""
MISSING = -128
SHARES = np.array([0.28, 0.2, 0.05])
"""Of the false alarms: for links in the same row, with a lag, and to the size of a column."""
_MOST_CURVED = 128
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
        sources = np.vstack([np.column_stack(np.broadcast_arrays(*group)) for group in groups])
        own = np.column_stack(np.broadcast_arrays(View.RESIDUAL, self.targets, 0, 0))
        self._series = np.vstack([own, sources]).astype(np.int64)
        self.views, self.columns, self.lags, self.curved = sources.T
        self.kinds = np.where(self.curved, 2, self.lags > 0).astype(np.int64)
        """For each source, its place in `SHARES`."""
        is_plain = ~predictor.residual.predicts & predictor.roles.watched & (look_for == "any")
        self._is_mirrored = ((self.views == View.RESIDUAL) | is_plain[self.columns]) & (self.kinds == 0)

    def watched(self, targets: Integers, sources: Integers) -> Flags:
        """No column is paired with itself, and no product is watched twice."""
        own, other = self.targets[targets], self.columns[sources]
        return np.asarray((other != own) & ~(self._is_mirrored[sources] & (other < own)))

    def counts(self) -> Floats:
        """How many features there are of each kind."""
        earlier = np.searchsorted(self.targets, self.columns)
        partners = np.where(
            self._is_mirrored, earlier, len(self.targets) - np.isin(self.columns, self.targets)
        )
        return np.bincount(self.kinds, partners, len(SHARES)).astype(float)

    def scores(self, views: Floats) -> Values:
        """Row x (the targets, then the sources), for the rows after the first `reach`."""
        return _scores(views, self._series, self.reach)


@kernel
def _scores(views: Floats, series: Integers, reach: int) -> Values:
    scores = np.empty((len(views) - reach, len(series)), np.int8)
    for row in range(len(scores)):
        for place in range(len(series)):
            value = views[row + reach - series[place, 2], series[place, 0], series[place, 1]]
            if series[place, 3]:
                value = (abs(value) - _MEAN_SIZE) / _SPREAD_OF_SIZE
            scores[row, place] = np.rint(min(max(value, -CLIP), CLIP) * UNIT) if value == value else MISSING
    return scores
