"""Every change in one table."""

import math
from bisect import insort
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from isingwatch.core.alarm import Scope
from isingwatch.core.errors import InputError
from isingwatch.core.settings import Settings
from isingwatch.hindsight.contrast import Contrast
from isingwatch.hindsight.dating import date
from isingwatch.hindsight.features import Features, Group, each_series, value_group
from isingwatch.hindsight.findings import ChangePoint
from isingwatch.hindsight.record import Record
from isingwatch.hindsight.regimes import Regime, Signals
from isingwatch.hindsight.screen import screen
from isingwatch.hindsight.steadiness import Kin, Laws
from isingwatch.hindsight.steps import SHORTEST_REGIME, Step, StepSearch
from isingwatch.hindsight.telling import Account
from isingwatch.hindsight.viewing import Viewed
from isingwatch.learned.findings import MOST_CHANGES, MOST_SUSPECTS, RULED_OUT
from isingwatch.learned.values.explain.stories import Story
from isingwatch.learned.values.features.views import View

FEWEST_ROWS = 40
_APART, _APART_SHARE = 9.0, 0.15
"""A step is a change of its own if it would lose so many nats, and this share of them, at another's row."""
_WEIGHED_IN_A_GROUP = 12
_STRICTER = 5
"""Than `alpha`, for what else changed on the same row."""
_MANY = 5, 12
_MOST_RUNNERS_UP = 5


class Segmented(NamedTuple):
    changes: list[ChangePoint]
    regimes: list[Regime]
    notes: list[str]


@dataclass(frozen=True, eq=False)
class _Clue:
    story: Story
    step: Step
    tries: float

    @property
    def odds(self) -> float:
        return self.step.evidence - math.log(self.tries)


def segment(record: Record, settings: Settings, alpha: float, unit: Any = None, units: int = 1) -> Segmented:
    """The record is one of so many `units`, which share `alpha`."""
    if len(record) < FEWEST_ROWS:
        raise InputError(f"looking for changes takes at least {FEWEST_ROWS} rows, not {len(record)}")
    viewed, alpha = Viewed(record, settings), alpha / units
    laws = Laws(len(viewed.views))
    clues = _search(viewed, value_group(viewed, viewed.views), laws, alpha)
    if clues:
        offsets = np.zeros(viewed.quantities.shape)
        for clue in clues:
            offsets[clue.step.row :, clue.story.column] += clue.step.size
        viewed.set_aside(offsets)
    features = Features(viewed)
    for group in features.groups(viewed.views):
        clues += _search(viewed, group, laws, alpha)

    clues = _apart(clues, max(laws.block, 2 * SHORTEST_REGIME))
    bounds, intervals = [0, *(clue.step.row for clue in clues), laws.rows], []
    for index, clue in enumerate(clues, 1):
        first, bounds[index], last = date(
            viewed.views, clue.story, clue.step, bounds[index - 1], bounds[index + 1]
        )
        intervals.append((record.row_at(first), record.row_at(last)))
    changes = [
        ChangePoint(
            change_row=record.row_at(row),
            change_time=record.time_at(record.row_at(row)),
            change_interval=interval,
            time_interval=None
            if record.times is None
            else (record.time_at(interval[0]), record.time_at(interval[1])),
            p_value=min(clue.step.chance * clue.tries * units, 1.0),
            statistic=round(float(clue.step.evidence), 2),
            unit=unit,
            **_explain(features, clue.story, start, row, stop, alpha / _STRICTER),
        )
        for clue, interval, start, row, stop in zip(
            clues, intervals, bounds, bounds[1:], bounds[2:], strict=False
        )
    ]
    signals = Signals.of(viewed, record.places)
    regimes = [
        Regime(
            start=start,
            stop=stop,
            start_time=record.time_at(start),
            stop_time=record.time_at(stop - 1),
            unit=unit,
            signals=signals,
        )
        for start, stop in pairwise(map(record.row_at, bounds))
    ]
    return Segmented(changes, regimes, viewed.notes)


def _search(viewed: Viewed, group: Group, laws: Laws, alpha: float) -> list[_Clue]:
    tries, least = len(group) / group.share, group.least * viewed.settings.smallest_change
    if not len(group) or not len(suspects := screen(group, laws.rows, math.log(tries / alpha))):
        return []
    kin = Kin(laws, sample := group.sample(), group.series(sample), len(group))
    clues = []
    for feature, values in each_series(group, suspects):
        story = group.story(feature)
        is_slow = story.aspect == "level" and story.view < View.INNOVATION
        prior = kin.prior(feature, may_wander=is_slow and bool(viewed.predictor.past.remembers[story.column]))
        clues += [
            _Clue(story, step, tries) for step in StepSearch(values, laws, prior, least).steps(alpha / tries)
        ]
    return clues


def _apart(clues: list[_Clue], gap: int) -> list[_Clue]:
    """The strongest of each change, in order of time. One change shows in many features, at about its row."""
    kept: list[_Clue] = []
    for clue in sorted(clues, key=lambda clue: -clue.odds):
        step = clue.step
        rows = np.array([other.step.row for other in kept], np.int64)
        places = rows[(rows >= step.start) & (rows < step.start + len(step.curve))] - step.start
        best = step.curve[step.row - step.start]
        loss = best - step.curve[places].max(initial=-np.inf)
        if loss > max(_APART, _APART_SHARE * best) and np.all(np.abs(rows - step.row) >= gap):
            insort(kept, clue, key=lambda clue: clue.step.row)
    return kept


def _explain(
    features: Features, clue: Story, start: int, row: int, stop: int, alpha: float
) -> dict[str, Any]:
    """The fields that say what changed at `row`. The `clue` stands if its two regimes alone show nothing."""
    contrast = Contrast(features.viewed, np.arange(start, row), np.arange(row, stop), apart=False)
    found = contrast.levels(alpha) + contrast.others(features, alpha, _WEIGHED_IN_A_GROUP)
    distinct, account = contrast.distinct(found, alpha), Account(contrast, features)
    best = distinct[0].story if distinct else clue
    changes = [change for _, change in account.told(distinct[:MOST_CHANGES])] or [account.tell(clue)]
    changes = [change for change in changes if change.nodes]
    suspects = [node for change in changes for node in change.nodes]
    watched = np.count_nonzero(features.viewed.predictor.roles.watched)
    scope: Scope = "edge" if changes and len(changes[0].nodes) == 2 else "node"
    if not best.columns:
        scope, (changes, suspects) = "network", account.most_moved(best)
    elif len(changes) >= np.clip(watched // 4, *_MANY):
        scope = "network"
    close = [
        each for each in found if distinct and each.odds > distinct[0].odds - RULED_OUT and each.story.columns
    ]
    rivals = {
        frozenset(change.nodes): change
        for change in (account.tell(each.story) for each in close[:_MOST_RUNNERS_UP])
    }
    for change in changes:
        rivals.pop(frozenset(change.nodes), None)
    suspects += [node for nodes in rivals.values() for node in nodes.nodes]
    return {
        "scope": scope,
        "changes": tuple(changes),
        "runners_up": tuple(rivals.values()) if scope != "network" else (),
        "suspects": tuple(dict.fromkeys(suspects))[:MOST_SUSPECTS],
        "network": account.network if scope == "network" else None,
    }
