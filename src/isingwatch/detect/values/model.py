"""Everything that is learned of the numeric columns from one baseline."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import TypedDict

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers
from isingwatch.core.settings import Settings
from isingwatch.core.workers import HERE, Workers
from isingwatch.detect.values.features.affinities import Affinities
from isingwatch.detect.values.features.column_families import (
    Agreement,
    Jumps,
    Levels,
    Peaks,
    RelativeSizes,
    Sizes,
)
from isingwatch.detect.values.features.drift import Moments
from isingwatch.detect.values.features.family import CLIP, Family
from isingwatch.detect.values.features.links import SHARES, Links
from isingwatch.detect.values.features.network_families import (
    FactorCorrelation,
    MeanCorrelation,
    MeanLogDistance,
    MeanLogVariance,
)
from isingwatch.detect.values.features.table import FeatureTable
from isingwatch.detect.values.features.windows import Budget
from isingwatch.detect.values.scan.link_scan import LinkLaw
from isingwatch.predict import robust
from isingwatch.predict.columns.nodes import Nodes
from isingwatch.predict.views import Predictor, Roles, View
from isingwatch.stats.series import quantile

_MOST_COLUMNS_WITH_LAGS = 100
_DEFAULT_LAGS = 3
_SETTLED, _DRIFT = 400, 2.0
"""Until every column has been seen to come back to its mean, the baseline has not met all conditions, and any
feature may drift with them: by this many spreads after so few rows, and less after more."""
_ROWS_TO_SETTLE, _ALIKE = 100, 0.15
_VOUCHES_FOR = 5
"""Times its own length."""
_OVERLAP = 1.3
"""Features and windows overlap, so their rates add up to about three times the rate of alarms on normal rows.
Part of that is taken back, and the rest is the margin for rows that are not normal."""


class ValueBaseline(TypedDict):
    """All that a model is made from, and so all that is saved of it."""

    raw: Floats
    stop: int
    """The row after its last."""
    columns: Integers
    codes: Integers
    watched: Flags
    given: Flags
    stepped: Flags
    share: float
    """Of the false alarms."""


def lags_for(settings: Settings, columns: int) -> int:
    if settings.lags is not None:
        return settings.lags
    return _DEFAULT_LAGS if columns <= _MOST_COLUMNS_WITH_LAGS else 0


def _drift(predictor: Predictor) -> Floats:
    """For each column, in spreads. One that came late has a baseline of its own."""
    spans, past, rows = predictor.spans, predictor.past, len(predictor.baseline)
    is_unsettled = (past.roams & predictor.roles.watched).any() | (past.remembers & (2 * spans < rows))
    if rows < _ROWS_TO_SETTLE:
        # Too few for one column to show its memory, but all of them together do.
        values = predictor.baseline[:, View.VALUE].clip(-CLIP, CLIP)
        is_unsettled |= robust.means((values[1:] * values[:-1]).ravel()) > _ALIKE
    shortage = np.maximum(_ROWS_TO_SETTLE / np.maximum(spans, 1), 1) ** 0.25
    return np.asarray(_DRIFT * np.minimum(_SETTLED / spans, 1) ** 1.5 * shortage * is_unsettled)


class ValueModel:
    link_law: LinkLaw

    def __init__(
        self,
        baseline: ValueBaseline,
        settings: Settings,
        workers: Workers = HERE,
        doubt: Callable[[Predictor], Floats] | None = None,
    ) -> None:
        """`doubt` gives, for each view and column, how many spreads off a unit's own centre may be."""
        self.saved, self.columns = baseline, baseline["columns"]
        self.nodes = Nodes(baseline["columns"], baseline["codes"])
        raw, roles = baseline["raw"], Roles(baseline["watched"], baseline["given"], baseline["stepped"])
        phases = np.arange(baseline["stop"] - len(raw), baseline["stop"])
        predictor = self.predictor = Predictor(
            raw, phases, roles, lags_for(settings, raw.shape[1]), settings.cycles, workers
        )
        kinds: list[Callable[[Predictor], Family]] = [
            Sizes,
            RelativeSizes,
            FactorCorrelation,
            MeanCorrelation,
            MeanLogVariance,
        ]
        if settings.shifts:
            kinds = [Levels, Peaks, Jumps, *kinds, MeanLogDistance]
        # A saved incident knows its family by its place, so new ones go last.
        kinds.append(Agreement)
        made = workers.local.map(lambda _, kind: kind(predictor), None, kinds * (settings.look_for == "any"))
        self.families: list[Family] = [family for family in made if len(family)]
        self.links = Links(predictor, self.columns, settings.look_for)
        total = sum(family.share for family in self.families) + SHARES.sum()
        beyond = max(math.log(settings.target_arl / _VOUCHES_FOR / len(raw)), 0.0) * (
            settings.threshold is None
        )
        budget = Budget(
            _OVERLAP * baseline["share"] / settings.target_arl / total, settings.threshold, beyond
        )
        drift = np.hypot(_drift(predictor), doubt(predictor) if doubt else np.zeros((len(View), 1)))

        usual_drift = quantile(drift.ravel(), 0.5)

        def calibrate(family: Family) -> None:
            own = np.where(family.columns < 0, usual_drift, drift[family.views, family.columns])
            family.calibrate(predictor, budget, settings.smallest_change, own)
            family.limits[(family.columns >= 0) & predictor.lacks_cycle[family.columns]] = np.inf

        def learn_links() -> None:
            scores = predictor.through(self.links.scores, self.links.reach)
            self.link_law = LinkLaw(self.links, scores, budget, SHARES.sum(), settings.smallest_change)

        # The longest first, so that the threads end together.
        tasks = [partial(calibrate, family) for family in sorted(self.families, key=len, reverse=True)]
        workers.local.map(lambda _, task: task(), None, [*tasks, learn_links])
        self.features = FeatureTable(self.families, self.columns)
        self.threshold = float(quantile(self.link_law.scores[0], 0.5) ** 2 / 2)
        """In nats: that of a link, on whose scale all statistics are shown."""

    @cached_property
    def moments(self) -> Moments:
        return Moments(self.predictor.baseline[rows] for rows in self.predictor.stretches())

    @cached_property
    def affinities(self) -> Affinities:
        return Affinities(self.predictor)
