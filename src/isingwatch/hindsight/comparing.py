"""What differs between two sets of rows of one table."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from isingwatch.core.alarm import Change
from isingwatch.core.errors import InputError
from isingwatch.core.settings import Settings
from isingwatch.core.words import list_names
from isingwatch.hindsight.contrast import Contrast, Found
from isingwatch.hindsight.echoes import distinct
from isingwatch.hindsight.features import Features
from isingwatch.hindsight.findings import Candidate, Difference, Miss
from isingwatch.hindsight.laws import Laws
from isingwatch.hindsight.regimes import Regime, Signals
from isingwatch.hindsight.sensitivity import sensitivity
from isingwatch.hindsight.sides import Sides
from isingwatch.hindsight.tabulating import tabulate
from isingwatch.hindsight.telling import Account
from isingwatch.hindsight.viewing import Viewed
from isingwatch.hindsight.weighing import Weigher
from isingwatch.predict.past import REACH

FEWEST_ROWS, FEWEST_TRIALS = 10, 3
_CLOSE = 3
MOST_WEIGHED = 500
"""Of each group of features."""


class Compared(NamedTuple):
    changes: list[Difference]
    regimes: list[Regime]
    """One for each side. Their rows count through the first side and on through the second."""
    notes: list[str]
    miss: Miss | None = None


def compare(sides: Sides, settings: Settings, alpha: float, unit: Any = None, units: int = 1) -> Compared:
    """The sides are those of one of so many `units`, which share `alpha`."""
    for name, rows in (("first", sides.before), ("second", sides.after)):
        if len(rows) < FEWEST_ROWS:
            raise InputError(f"each side needs at least {FEWEST_ROWS} rows, and the {name} has {len(rows)}")
        if sides.trials is not None and (count := len(np.unique(sides.trials[rows]))) < FEWEST_TRIALS:
            raise InputError(f"each side needs at least {FEWEST_TRIALS} trials, and the {name} has {count}")
    sides, alpha = _without_other_rows(sides, settings.period_rows or 1), alpha / units
    contrast, levels = _contrasted(sides, settings, alpha)
    viewed, features = contrast.viewed, Features(contrast.viewed)
    account = Account(contrast)

    def difference(change: Change, found: Found) -> Difference:
        p_value, statistic = min(found.p_value * units, 1.0), round(float(found.evidence), 2)
        return Difference(**vars(change), p_value=p_value, statistic=statistic, unit=unit)

    told = distinct(
        contrast, levels * settings.shifts + contrast.others(features, alpha, MOST_WEIGHED), alpha
    )
    changes = [
        difference(change, told[index])
        for index, change in account.told([found.story for found in told]).items()
    ]
    signals = Signals.of(viewed, contrast.rows)
    regimes = [
        Regime(
            start=start,
            state=int(start > 0 and bool(changes)),
            stop=start + len(rows),
            start_time=sides.record.time_at(rows[0]),
            stop_time=sides.record.time_at(rows[-1]),
            unit=unit,
            signals=signals,
        )
        for start, rows in ((0, sides.before), (len(sides.before), sides.after))
    ]
    blank = np.any(
        [np.isnan(sides.record.values[rows]).all(axis=0) for rows in (sides.before, sides.after)], axis=0
    )
    names = [sides.record.names[column] for column in np.unique(viewed.nodes.columns) if blank[column]]
    notes = [f"Not compared (no values on one side): {list_names(names)}."] * bool(names)
    compared = Compared(changes, regimes, viewed.notes + notes)
    if changes:
        return compared
    groups = contrast.groups(features)
    smallest = sensitivity(groups, lambda *feature: contrast.weigh(*feature)[0], contrast.split, alpha)
    closest = contrast.closest(groups, alpha)
    candidate = closest and Candidate(difference(account.tell(closest[0].story), closest[0]), closest[1])
    return compared._replace(miss=Miss(smallest, candidate))


def every_feature(sides: Sides, settings: Settings, alpha: float) -> list[tuple[Any, ...]]:
    """As `tabulate` gives them, for sides that `compare` has taken."""
    contrast, _ = _contrasted(_without_other_rows(sides, settings.period_rows or 1), settings, alpha)
    return list(tabulate(contrast, Features(contrast.viewed), alpha, MOST_WEIGHED))


def _contrasted(sides: Sides, settings: Settings, alpha: float) -> tuple[Contrast, list[Found]]:
    """And the levels that differ, which its views have set aside."""
    viewed = Viewed(sides.record, settings)
    before, after = sides.record.places[sides.before], sides.record.places[sides.after]
    trials = None if sides.trials is None else sides.trials[np.append(sides.before, sides.after)]
    # Where one side runs on into the other, so does whatever is slow in them.
    seam = -1 if 0 < after[0] - before[-1] <= _CLOSE else len(before)
    weigher = Weigher(Laws(len(before) + len(after), seam), settings.smallest_change, [len(before)])
    contrast = Contrast(viewed, before, after, weigher, trials, are_even=False)
    if not (levels := contrast.levels(alpha)):
        return contrast, levels
    offsets = np.zeros(viewed.quantities.shape)
    for found in levels:
        offsets[after, found.story.column] = found.size
        offsets[contrast.rows, found.story.column] += found.offsets
    viewed.set_aside(offsets, {})
    return Contrast(viewed, before, after, weigher, trials, are_even=False), levels


def _without_other_rows(sides: Sides, period: int) -> Sides:
    """Rows that are on neither side have no part in the fit."""
    record, rows = sides.record, np.union1d(sides.before, sides.after)
    places = record.places[rows]
    # Long gaps shrink by whole periods.
    spare = np.maximum(np.diff(places, prepend=-2 * REACH) - 2 * REACH, 0) // period * period
    times = None if record.times is None else record.times[rows]
    return Sides(
        replace(record, values=record.values[rows], times=times, places=places - spare.cumsum()),
        rows.searchsorted(sides.before),
        rows.searchsorted(sides.after),
        None if sides.trials is None else sides.trials[rows],
    )
