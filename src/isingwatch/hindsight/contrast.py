"""Which features differ between two sets of rows."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from isingwatch.core.arrays import Floats, Integers
from isingwatch.diagnose.values.hypotheses import Hypothesis
from isingwatch.hindsight.evidence import Reason, Weight, needed_for, tail
from isingwatch.hindsight.features import Features, for_partition, is_tightness, value_group
from isingwatch.hindsight.groups import Group, each_series
from isingwatch.hindsight.levels import staircase
from isingwatch.hindsight.screen import screen_split
from isingwatch.hindsight.steps import StepSearch
from isingwatch.hindsight.trials import between_trials
from isingwatch.hindsight.viewing import Viewed
from isingwatch.hindsight.weighing import Weigher
from isingwatch.predict import robust

_SLACK = 4.0
"""The nats that the screen may miss."""
_ROWS_IN_EXCERPT = 4096
_CANDIDATES = 3
"""Of each group."""
_MANY_TIES, _AS_PLAINLY = 3, 0.9
_SLOW_LAG, _SLOW = 16, 1.15


@dataclass(frozen=True, eq=False)
class Found:
    story: Hypothesis
    evidence: float
    tries: float
    """By which its chance is multiplied, to allow for all other features."""
    size: float
    excerpt: Floats
    """Of its series."""
    offsets: Floats | float = 0.0
    """The steps that the sides hold of their own, about each side's mean."""

    @property
    def p_value(self) -> float:
        return min(self.tries * tail(self.evidence), 1.0)

    @property
    def effect(self) -> float:
        """Its step in spreads of one row."""
        return float(abs(self.size) / (robust.means(np.diff(self.excerpt) ** 2) / 2 + 1e-12) ** 0.5)

    @property
    def odds(self) -> float:
        return self.evidence - math.log(self.tries)


class Contrast:
    """Between two sets of rows, which the `weigher` takes as one series, the first before the second.

    With `trials`, one for each of those rows, they are the independent units. Two regimes `are_even`: neither
    holds a change of its own.
    """

    def __init__(
        self,
        viewed: Viewed,
        before: Integers,
        after: Integers,
        weigher: Weigher,
        trials: Integers | None = None,
        *,
        are_even: bool = True,
    ) -> None:
        self.viewed, self.rows, self.split = viewed, np.append(before, after), len(before)
        self.views = viewed.views[self.rows]
        self.excerpt = np.arange(0, len(self.rows), len(self.rows) // _ROWS_IN_EXCERPT + 1)
        self._weigher, self._trials, self._are_even = weigher, trials, are_even

    def groups(self, features: Features) -> list[Group]:
        """All that are tested."""
        levels = value_group(self.viewed, self.views)
        return [levels] * (self.viewed.settings.shifts and len(levels) > 0) + features.groups(self.views)

    def weigh(
        self, group: Group, feature: int, series: Floats, alpha: float = 0.0
    ) -> tuple[Weight, Floats | float]:
        """The step from one side to the other, and the `offsets` that were found at this `alpha`."""
        story, split = group.story(feature), self.split
        values = self.viewed.less_curves(story, series, self.rows)
        if self._trials is not None:
            return between_trials(values, split, self._trials, group.least * self._weigher.min_change), 0.0

        def search(values: Floats) -> StepSearch:
            may_wander = story.aspect == "level" and _is_slow(np.split(values, [split]))
            return self._weigher.search(group, feature, values, may_wander=may_wander)

        whole, chance = search(values), alpha * group.share / len(group)
        # Tightness is a ratio of variances, and its low ranks say little. Savage's scores suit such a scale.
        # They are too skewed for the far tails of a search, which keeps to the normal scores.
        weight = (search(-log_ndtr(-values)) if is_tightness(story) else whole).at(split)
        if self._are_even or not chance or weight.against_noise < needed_for(chance):
            return weight, 0.0
        # A change within a side would pass for a slow part, under which the sides' means could be anything.
        steps = whole.steps(chance, for_partition(story, values))
        steps = [step for step in steps if abs(step.row - split) >= self._weigher.laws.shortest]
        sides = np.split(np.where(values == values, staircase(steps, len(values)), np.nan), [split])
        offsets = np.nan_to_num(np.concatenate([side - robust.means(side) for side in sides]))
        weights, earlier = [weight, whole.against_one_side(split)], sum(step.row < split for step in steps)
        # Where both sides come and go, the time spent in each regime is chance, which the laws allow for.
        if steps and min(earlier, len(steps) - earlier) <= 2:
            weights.append(search(values - offsets).at(split))
        return max(weights, key=lambda weight: weight.evidence), offsets

    def closest(self, groups: list[Group], alpha: float) -> tuple[Found, Reason] | None:
        """The feature that comes nearest to differing, and why it does not count."""
        tried = [
            self._found(group, feature, series, alpha)
            for group in groups
            for feature, series in each_series(group, screen_split(group, self.split, 0)[:_CANDIDATES])
        ]
        if not tried:
            return None
        found, weight = max(tried, key=lambda pair: pair[0].odds)
        # One that passes here has been dropped for its own figures.
        return found, weight._replace(is_large=False).reason(needed_for(alpha / found.tries))

    def levels(self, alpha: float) -> list[Found]:
        group = value_group(self.viewed, self.views)
        return self._test(group, alpha, len(group))

    def others(self, features: Features, alpha: float, most: int) -> list[Found]:
        """At `most` so many of each group."""
        groups = features.groups(self.views)
        found = [each for group in groups for each in self._test(group, alpha, most)]
        # A column's ties are no news if one of its links moved as plainly.
        clearest: dict[int, float] = {}
        for each in (each for each in found if each.story.aspect == "link"):
            clearest |= {node: max(clearest.get(node, 0), each.effect) for node in each.story.columns}
        found = [
            each
            for each in found
            if each.story.aspect != "ties" or _AS_PLAINLY * each.effect > clearest.get(each.story.column, 0)
        ]
        tightness = next((each for each in found if is_tightness(each.story)), None)
        if tightness is None:
            return found
        # A network that tightens has closer ties, which are then no news.
        ties = [each for each in found if each.story.aspect == "ties" and each.size * tightness.size > 0]
        return found if len(ties) < _MANY_TIES else [each for each in found if each not in ties]

    def _test(self, group: Group, alpha: float, most: int) -> list[Found]:
        if not len(group):
            return []
        suspects = screen_split(group, self.split, math.log(len(group) / group.share / alpha) - _SLACK)
        tried = (
            self._found(group, feature, series, alpha)
            for feature, series in each_series(group, suspects[:most])
        )
        return [found for found, weight in tried if weight.is_large and found.p_value <= alpha]

    def _found(self, group: Group, feature: int, series: Floats, alpha: float) -> tuple[Found, Weight]:
        story, (weight, offsets) = group.story(feature), self.weigh(group, feature, series, alpha)
        excerpt = (self.viewed.less_curves(story, series, self.rows) - offsets)[self.excerpt]
        return Found(story, weight.evidence, len(group) / group.share, weight.size, excerpt, offsets), weight


def _is_slow(sides: list[Floats]) -> bool:
    """Whether values that lie further apart differ more, within the sides."""
    near = far = 0.0
    for seen in (side[side == side] for side in sides):
        if lag := min(len(seen) // 4, _SLOW_LAG):
            near += np.abs(np.diff(seen)).mean() * len(seen)
            far += np.abs(seen[lag:] - seen[:-lag]).mean() * len(seen)
    return bool(far > _SLOW * near)
