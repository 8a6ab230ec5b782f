"""What is left to watch once some columns are known to have changed."""

from collections.abc import Callable
from functools import partial

import numpy as np

from isingwatch.core.arrays import Flags, Floats
from isingwatch.detect.values.features.family import Family
from isingwatch.detect.values.features.network_families import OfAll
from isingwatch.detect.values.model import ValueModel
from isingwatch.predict.views import View


class Echoes:
    """What the `known` columns predict of the others would only echo them, and is not told.

    The whole network's features leave out the known columns too.
    """

    def __init__(self, model: ValueModel, known: Flags) -> None:
        self.model, self.known = model, known
        self.hidden = np.zeros((len(View), len(known)), np.bool_)
        """View x column."""
        predictor = model.predictor
        for view, regression in (View.BALANCE, predictor.balance), (View.RESIDUAL, predictor.residual):
            is_known = np.isin(regression.terms["source"], np.flatnonzero(known))
            self.hidden[view] = is_known.any(axis=1) & ~known
        self.measures = [self._measure(family) for family in model.families]
        """For each family, what stands for its `of`."""

    def features(self, family: int, views: Floats) -> Floats:
        """Less their usual values."""
        return np.asarray(self.measures[family](views) - self.model.families[family].means)

    def _measure(self, family: Family) -> Callable[[Floats], Floats]:
        predictor, known = self.model.predictor, self.known
        measure = partial(family.where_sure, predictor) if predictor.bends else family.of
        if not (known.any() and isinstance(family, OfAll)):
            return measure
        return family.without(self.hidden | known, predictor).of
