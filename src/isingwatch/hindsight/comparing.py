"""What differs between two sets of rows of one table."""

from typing import Any, NamedTuple

import numpy as np

from isingwatch.core.settings import Settings
from isingwatch.hindsight.contrast import Contrast
from isingwatch.hindsight.features import Features
from isingwatch.hindsight.findings import Difference
from isingwatch.hindsight.regimes import Regime, Signals
from isingwatch.hindsight.sides import Sides
from isingwatch.hindsight.telling import Account
from isingwatch.hindsight.viewing import Viewed

MOST_WEIGHED = 500
"""Of each group of features."""


class Compared(NamedTuple):
    changes: list[Difference]
    regimes: list[Regime]
    """One for each side. Their rows count through the first side and on through the second."""
    notes: list[str]


def compare(sides: Sides, settings: Settings, alpha: float, unit: Any = None, units: int = 1) -> Compared:
    """The sides are those of one of so many `units`, which share `alpha`."""
    viewed, alpha = Viewed(sides.record, settings), alpha / units

    def contrasted() -> Contrast:
        return Contrast(viewed, sides.before, sides.after, apart=True, trials=sides.trials)

    contrast = contrasted()
    if levels := contrast.levels(alpha):
        offsets = np.zeros(viewed.quantities.shape)
        for found in levels:
            offsets[sides.after, found.story.column] = found.size
        viewed.set_aside(offsets)
        contrast = contrasted()
    features = Features(viewed)
    distinct = contrast.distinct(levels + contrast.others(features, alpha, MOST_WEIGHED), alpha)
    changes = [
        Difference(
            **vars(change),
            p_value=min(found.p_value * units, 1.0),
            statistic=round(found.evidence, 2),
            unit=unit,
        )
        for found, change in Account(contrast, features).told(distinct)
    ]
    whole = Signals.of(viewed)
    signals = whole._replace(values=whole.values[contrast.rows], innovations=whole.innovations[contrast.rows])
    regimes = [
        Regime(
            start=start,
            stop=start + len(rows),
            start_time=sides.record.time_at(rows[0]),
            stop_time=sides.record.time_at(rows[-1]),
            unit=unit,
            signals=signals,
        )
        for start, rows in ((0, sides.before), (len(sides.before), sides.after))
    ]
    return Compared(changes, regimes, viewed.notes)
