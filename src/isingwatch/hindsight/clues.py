"""The steps and bends of all features, and which of them are changes of their own."""

import math
from bisect import insort
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from isingwatch.core.arrays import Floats, Integers
from isingwatch.diagnose.values.hypotheses import Hypothesis
from isingwatch.hindsight.evidence import Step
from isingwatch.hindsight.features import Features, for_partition, shares, value_group
from isingwatch.hindsight.groups import Group, NodeGroup, each_series
from isingwatch.hindsight.laws import Laws
from isingwatch.hindsight.levels import course, staircase
from isingwatch.hindsight.screen import screen
from isingwatch.hindsight.steps import StepSearch
from isingwatch.hindsight.viewing import Viewed
from isingwatch.hindsight.weighing import Weigher
from isingwatch.predict.views import View

_APART, _APART_SHARE = 9.0, 0.15
"""A step is a change of its own if it would lose so many nats, and this share of them, at another's row."""
_SPARE_CANDIDATES = 2


@dataclass(frozen=True, eq=False)
class Clue:
    story: Hypothesis
    step: Step
    tries: float
    values: Floats
    """The feature's series."""
    is_bend: bool = False

    @property
    def odds(self) -> float:
        return self.step.evidence - math.log(self.tries)


class ClueSearch:
    """Through all features of a table. Levels come first, and are set aside in `viewed`."""

    def __init__(self, viewed: Viewed, weigher: Weigher, alpha: float) -> None:
        self._viewed, self._weigher, self._alpha = viewed, weigher, alpha
        self._steps: dict[tuple[Group, int], list[Step]] = {}
        levels = value_group(viewed, viewed.views)
        self.clues = self._levels(levels) * viewed.settings.shifts
        self.features = Features(viewed)
        others = self.features.groups(viewed.views)
        self.groups: list[Group] = [levels] * (viewed.settings.shifts and len(levels) > 0) + others
        for group in others:
            tries = len(group) / group.share
            for feature, values in each_series(group, self._suspects(group)):
                story, search = group.story(feature), self.search(group, feature, values)
                steps = self._steps[group, feature] = search.steps(
                    alpha / tries, for_partition(story, values)
                )
                self.clues += [Clue(story, step, tries, values) for step in steps]

    def search(self, group: Group, feature: int, values: Floats) -> StepSearch:
        story, viewed = group.story(feature), self._viewed
        may_wander = story.aspect == "level" and (
            story.view == View.VALUE
            or (story.view == View.BALANCE and bool(viewed.predictor.past.remembers[story.column]))
        )
        return self._weigher.search(group, feature, viewed.less_curves(story, values), may_wander=may_wander)

    def candidates(self, count: int) -> list[Clue]:
        """Steps that did not pass, among which are the strongest so many."""
        clues = []
        for group in self.groups:
            tries, suspects = len(group) / group.share, screen(group, self._weigher.laws.rows, 0)
            changed = [feature for (own, feature), steps in self._steps.items() if own is group and steps]
            for feature, values in each_series(group, suspects[: count + len(changed) + _SPARE_CANDIDATES]):
                found = self._steps.get((group, feature), [])
                steps = self.search(group, feature, values).candidates(found, self._alpha / tries, count)
                clues += [Clue(group.story(feature), step, tries, values) for step in steps]
        return clues

    def _suspects(self, group: Group) -> Integers:
        return screen(group, self._weigher.laws.rows, math.log(len(group) / group.share / self._alpha))

    def _levels(self, group: NodeGroup) -> list[Clue]:
        if not len(group):
            return []
        viewed, alpha, clues = self._viewed, self._alpha, []
        # Only a column that is plainly more than noise could seem to bend.
        suspects = self._suspects(group).tolist()
        tries, bend_share = len(group) / group.share, shares(viewed)["trend"] / max(len(suspects), 1)
        offsets, trends = np.zeros(viewed.quantities.shape), {}
        for feature in suspects:
            story, values = group.story(feature), group.values[:, feature].copy()
            # The steps of a total or a price are its slope already.
            is_plain = not (viewed.two_valued | viewed.predictor.roles.stepped)[story.column]
            steps, trend = course(
                group, feature, self._weigher, alpha / tries, alpha * bend_share if is_plain else None
            )
            self._steps[group, feature], offsets[:, story.column] = steps, staircase(steps, len(values))
            if trend is not None:
                trends[story.column] = trend.line
                clues += [Clue(story, bend, 1 / bend_share, values, is_bend=True) for bend in trend.bends]
                group.values[:, feature] -= trend.line
            clues += [Clue(story, step, tries, group.values[:, feature]) for step in steps]
        if trends or offsets.any():
            viewed.set_aside(offsets, trends)
        return clues


def apart(clues: Sequence[Clue], laws: Laws, kept: Sequence[Clue] = ()) -> list[Clue]:
    """The strongest of each change beside those `kept`, in order of time.

    One change shows in many features, at about its row.
    """
    kept = list(kept)
    for clue in sorted(clues, key=lambda clue: -clue.odds):
        step = clue.step
        rows = np.array([other.step.row for other in kept], np.int64)
        places = rows[(rows >= step.start) & (rows < step.start + len(step.curve))] - step.start
        best = step.curve[step.row - step.start]
        loss = best - step.curve[places].max(initial=-np.inf)
        enough = best / 2 if step.reason else max(_APART, _APART_SHARE * best)
        if loss > enough and np.all(np.abs(rows - step.row) >= laws.shortest):
            insort(kept, clue, key=lambda clue: clue.step.row)
    return kept
