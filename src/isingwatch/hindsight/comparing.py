"""What differs between two sets of rows of one table."""

from typing import Any, NamedTuple

import numpy as np

from isingwatch.core.errors import InputError
from isingwatch.core.settings import Settings
from isingwatch.hindsight.contrast import Contrast
from isingwatch.hindsight.features import Features
from isingwatch.hindsight.findings import Difference
from isingwatch.hindsight.regimes import Regime, Signals
from isingwatch.hindsight.sides import Sides
from isingwatch.hindsight.telling import Account
from isingwatch.hindsight.viewing import Viewed

FEWEST_ROWS, FEWEST_TRIALS = 10, 3
MOST_WEIGHED = 500
"""Of each group of features."""


class Compared(NamedTuple):
    changes: list[Difference]
    regimes: list[Regime]
    """One for each side. Their rows count through the first side and on through the second."""
    notes: list[str]


def compare(sides: Sides, settings: Settings, alpha: float, unit: Any = None, units: int = 1) -> Compared:
    """The sides are those of one of so many `units`, which share `alpha`."""
    for name, rows in (("first", sides.before), ("second", sides.after)):
        if len(rows) < FEWEST_ROWS:
            raise InputError(f"each side needs at least {FEWEST_ROWS} rows, and the {name} has {len(rows)}")
        if sides.trials is not None and (count := len(np.unique(sides.trials[rows]))) < FEWEST_TRIALS:
            raise InputError(f"each side needs at least {FEWEST_TRIALS} trials, and the {name} has {count}")
    viewed, alpha = Viewed(sides.record, settings), alpha / units

    before, after = sides.record.places[sides.before], sides.record.places[sides.after]
    trials = None if sides.trials is None else sides.trials[np.append(sides.before, sides.after)]

    def contrasted() -> Contrast:
        return Contrast(viewed, before, after, apart=True, trials=trials)

    contrast = contrasted()
    if levels := contrast.levels(alpha):
        offsets = np.zeros(viewed.quantities.shape)
        for found in levels:
            offsets[after, found.story.column] = found.size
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
    signals = Signals.of(viewed, contrast.rows)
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
