"""Which features differ between two sets of rows, less those that only echo others."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri_exp, stdtr

from isingwatch.core.arrays import Floats, Integers
from isingwatch.hindsight.features import Features, Group, each_series, value_group
from isingwatch.hindsight.screen import screen_split
from isingwatch.hindsight.steadiness import Kin, Laws
from isingwatch.hindsight.steps import StepSearch, tail
from isingwatch.hindsight.viewing import Viewed
from isingwatch.learned.values.explain.scene import fisher
from isingwatch.learned.values.explain.stories import Story, delayed
from isingwatch.learned.values.features import robust
from isingwatch.learned.values.features.families import CLIP
from isingwatch.learned.values.features.views import View
from isingwatch.stats.correlation import correlations

_SLACK = 4.0
"""The nats that the screen may miss."""
_ROWS_FOR_ECHOES = 4096
_OWN_PART = 0.35
"""A large change bends its echoes, so a feature must keep this much of its step to be more than one."""
_PLAINLY = 3.0
"""In standard errors."""
_MOST_ENDS = 6
_SLOW_LAG, _SLOW = 16, 1.15


@dataclass(frozen=True, eq=False)
class Found:
    story: Story
    evidence: float
    tries: float
    """By which its chance is multiplied, to allow for all other features."""
    size: float
    excerpt: Floats
    """Of its series."""

    @property
    def p_value(self) -> float:
        return min(self.tries * tail(self.evidence), 1.0)

    @property
    def odds(self) -> float:
        return self.evidence - math.log(self.tries)


class Contrast:
    """Between two sets of rows of the table.

    If `apart`, they are two recordings. With `trials`, one for each row, those are the independent units.
    """

    def __init__(
        self,
        viewed: Viewed,
        before: Integers,
        after: Integers,
        *,
        apart: bool,
        trials: Integers | None = None,
    ) -> None:
        self.viewed, self.rows, self.split = viewed, np.append(before, after), len(before)
        self.views = viewed.views[self.rows]
        self._laws = Laws(len(self.rows), self.split if apart else -1)
        self._trials = trials
        self._excerpt = np.arange(0, len(self.rows), len(self.rows) // _ROWS_FOR_ECHOES + 1)

    def levels(self, alpha: float) -> list[Found]:
        group = value_group(self.viewed, self.views)
        return self._test(group, alpha, len(group))

    def others(self, features: Features, alpha: float, most: int) -> list[Found]:
        """At `most` so many of each group."""
        groups = features.groups(self.views, self.split)
        found = [found for group in groups for found in self._test(group, alpha, most)]
        overall = {
            (each.story.view, features.families[each.story.family].of_columns)
            for each in found
            if not each.story.columns
        }
        if (View.INNOVATION, False) in overall:
            # A network that tightens leaves smaller residuals, which are then no news.
            return [each for each in found if each.story[:2] != ("network", View.RESIDUAL)]
        return found

    def distinct(self, candidates: list[Found], alpha: float) -> list[Found]:
        """The strongest first. Each is weighed again beside those before it."""
        if not candidates:
            return []
        candidates = sorted(candidates, key=lambda found: -found.odds)
        series, after = np.column_stack([found.excerpt for found in candidates]), self._excerpt >= self.split
        means = [robust.means(series[side]) for side in (~after, after)]
        series = np.nan_to_num(series - np.where(after[:, None], means[1], means[0]))
        scales = np.linalg.norm(series, axis=0) + 1e-12
        series, steps = series / scales, (means[1] - means[0]) / scales
        left, told = steps.copy(), list[Found]()
        for index, found in enumerate(candidates):
            story, rest = found.story, float(series[:, index] @ series[:, index])
            if story[:2] != ("level", View.VALUE):
                share = left[index] / (steps[index] or 1)
                found = replace(found, evidence=found.evidence * min(share**2 / max(rest, 1e-9), 1))
                if (
                    share < _OWN_PART
                    or found.p_value > alpha
                    or self._is_echo(story, [each.story for each in told])
                ):
                    continue
            told.append(found)
            overlaps = series[:, index] @ series[:, index + 1 :] / max(rest, 0.05)
            series[:, index + 1 :] -= np.outer(series[:, index], overlaps)
            left[index + 1 :] -= left[index] * overlaps
        return sorted(told, key=lambda found: -found.odds)

    def size_score(self, node: int) -> float:
        """The standard errors by which a node's own size moved, with no others taken out."""
        sides = [np.sqrt(np.abs(side[side == side])) for side in self._innovations([node])]
        if not all(map(len, sides)):
            return 0.0
        error = sum(side.var() / len(side) for side in sides) ** 0.5
        return float(abs(sides[1].mean() - sides[0].mean()) / max(error, 1e-12))

    def _link_score(self, story: Story, others: list[int]) -> float:
        """The same for the correlation of a link's two ends, with only these `others` taken out."""
        moves, variance = [], 0.0
        for side in self._innovations([*story.columns, *others]):
            side = side.clip(-2 * CLIP, 2 * CLIP)
            earlier = delayed(side[:, 1:], story.lag)
            earlier = np.abs(earlier) if story.curved else earlier
            series = np.hstack(
                [side[:, :1], earlier, side[:, 2:][:, : len(others) * bool(story.lag or story.curved)]]
            )
            matrix, rows = correlations(series, series)
            inverse = np.linalg.inv(matrix + 1e-4 * np.eye(len(matrix)))
            moves.append(fisher(-inverse[0, 1] / np.sqrt(abs(inverse[0, 0] * inverse[1, 1]))))
            variance += 1 / max(rows[0, 1], 1)
        return float(abs(moves[1] - moves[0]) / variance**0.5)

    def _innovations(self, nodes: list[int]) -> list[Floats]:
        return np.split(self.views[:, View.INNOVATION, nodes], [self.split])

    def _is_echo(self, story: Story, told: list[Story]) -> bool:
        """Whether it may be no more than what the `told` changes do to their neighbours."""
        if any(
            set(other.columns) == set(story.columns) != set() and other.aspect == story.aspect
            for other in told
        ):
            return True
        predictor, columns = self.viewed.predictor, set(story.columns)
        regression = predictor.balance if story.view == View.BALANCE else predictor.residual
        near = columns | set(regression.terms["source"][list(columns)].ravel().tolist())
        touching = [other for other in told if near & set(other.columns)]
        if not touching:
            return False
        if story.aspect == "link":
            # It must show in the pair alone, and beside the ends of any links that it could pass through.
            ends = dict.fromkeys(end for other in touching for end in other.columns if end not in columns)
            return min(self._link_score(story, others) for others in ([], list(ends)[:_MOST_ENDS])) < _PLAINLY
        return story.aspect != "size" or self.size_score(story.column) < _PLAINLY

    def _test(self, group: Group, alpha: float, most: int) -> list[Found]:
        tries, least = len(group) / group.share, group.least * self.viewed.settings.smallest_change
        if not len(group) or not len(
            features := screen_split(group, self.split, math.log(tries / alpha) - _SLACK)[:most]
        ):
            return []
        if self._trials is None:
            kin = Kin(self._laws, sample := group.sample(), group.series(sample), len(group), [self.split])
        found = []
        for feature, values in each_series(group, features):
            story = group.story(feature)
            if self._trials is None:
                prior = kin.prior(feature, may_wander=story.aspect == "level" and _is_slow(values))
                evidence, size = StepSearch(values, self._laws, prior, least).at(self.split)
            else:
                evidence, size = _between_trials(values, self.split, self._trials)
            found.append(Found(story, evidence * (abs(size) > least), tries, size, values[self._excerpt]))
        return [each for each in found if each.p_value <= alpha]


def _is_slow(values: Floats) -> bool:
    seen = values[values == values]
    if len(seen) <= _SLOW_LAG:
        return False
    return bool(np.abs(seen[_SLOW_LAG:] - seen[:-_SLOW_LAG]).mean() > _SLOW * np.abs(np.diff(seen)).mean())


def _between_trials(values: Floats, split: int, trials: Integers) -> tuple[float, float]:
    """A step's evidence and size, by Welch's test on trials. One with rows on both sides is a pair."""
    seen, count = values == values, trials.max() + 1
    means, pulls, rows, units = [], [], [], []
    for side in (seen & (np.arange(len(seen)) < split), seen & (np.arange(len(seen)) >= split)):
        own = len(np.unique(trials[side]))
        if own < 2:
            return 0.0, 0.0
        means.append(values[side].mean())
        pulls.append(
            np.bincount(trials[side], values[side] - means[-1], count) / side.sum() * (own / (own - 1)) ** 0.5
        )
        rows.append(side.sum())
        units.append(own)
    parts = np.array([pull @ pull for pull in pulls]) + 1e-300
    freedom = 1 / ((parts / parts.sum()) ** 2 / (np.array(units) - 1)).sum()
    if len(np.unique(trials[seen])) < sum(units):
        freedom = min(units) - 1
    # Trials are never taken to be steadier than independent rows would make them.
    least = (np.diff(values[seen]) ** 2).mean() / 2 * (1 / rows[0] + 1 / rows[1])
    size = means[1] - means[0]
    score = abs(size) / max(((pulls[1] - pulls[0]) ** 2).sum(), least, 1e-300) ** 0.5
    return float(ndtri_exp(math.log(max(stdtr(freedom, -score), 1e-300))) ** 2 / 2), float(size)
