"""Finding the row at which a change was undone."""

from typing import NamedTuple

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers
from isingwatch.core.compiling import kernel, part
from isingwatch.diagnose.dating import dated

LOOK = 4
SPAN = 1024
"""The rows that each look goes back over."""
_SHORTEST_HOLD, LONGEST_HOLD = 16, 32
_CLIP = 3.0
_SHOWS = 2.0
"""In nats. With less, as where a fault's own rows are mostly missing, its size is the alarm's: no number of
rows could disprove one of nearly zero."""
_SHARE_LEFT, _SPREADS_LEFT = 1 / 3, 2.5
"""The most that may seem left of a change that is over, since a slow feature wanders about normal."""


class Scale(NamedTuple):
    """What the rows that raised the alarm say of the feature that tells its change."""

    effect: float
    variance: float
    """Of one row, if there were no memory: what would have given the alarm its evidence."""

    @classmethod
    def of(cls, series: Floats, statistic: float) -> "Scale":
        """`series` runs from the earliest plausible start to the alarm."""
        values = series[series == series][::-1]
        if not len(values):
            return cls(0.0, 1.0)
        means = np.cumsum(values) / np.arange(1, len(values) + 1)
        evidence = means**2 * np.arange(1, len(values) + 1)
        effect, variance = float(means[evidence.argmax()]), max(float(evidence.max()) / (2 * statistic), 1.0)
        return cls(effect, variance)


class Return(NamedTuple):
    row: int
    starts: tuple[int, int, int]
    """The first plausible, likeliest and last plausible row that was normal again."""
    statistic: float
    weight: float
    """The evidence that there had been a change at all, from all its rows."""
    is_seen: bool = True
    """Otherwise its columns have come to be ignored."""


class Search:
    """`series` has the rows from `first_row` on, which is the change's start or at least SPAN before any
    stop.

    The return can be no earlier than `earliest`. A feature of two-valued columns `is_bounded`: its far rows
    are no wild cells, and where events are rare they are the whole change.
    """

    def __init__(
        self, series: Floats, first_row: int, scale: Scale, earliest: int, *, is_bounded: bool
    ) -> None:
        self._series, self._first_row = series * (-1 if scale.effect < 0 else 1), first_row
        self._figures = max(abs(scale.effect), 1e-9), scale.variance, earliest - first_row
        self._clip = np.inf if is_bounded else _CLIP

    def is_over(self, stops: Integers, threshold: float, fewest_rows: int) -> Flags:
        """Whether the rows before each stop show that it is, and has been for so many."""
        found = self._look(stops)
        return np.asarray((found[:, 0] >= threshold) & (found[:, 4] > fewest_rows))

    def evidence(self, start: int, stop: int, slack: int) -> float:
        """That it ended, however briefly, at most `slack` readings before `start`."""
        statistic, *_, since = self._look(np.array([stop]))[0].tolist()
        between = self._series[int(since) : max(start - self._first_row, 0)]
        return float(statistic * (np.count_nonzero(between == between) <= slack))

    def at(self, stop: int) -> Return:
        statistic, effect, variance, weight, *_ = self._look(np.array([stop]))[0].tolist()
        first = max(stop - self._first_row - SPAN, self._figures[2], 1)
        first = min(first, stop - self._first_row - 1)
        cells = self._series[first : stop - self._first_row].clip(
            -effect - self._clip, 2 * effect + self._clip
        )
        gains = np.nan_to_num(effect * (effect / 2 - cells) / variance)
        return Return(
            stop - 1, dated(np.cumsum(gains[::-1])[::-1], self._first_row + first), statistic, weight
        )

    def _look(self, stops: Integers) -> Floats:
        found = np.zeros((len(stops), 6))
        _look(self._series, stops - self._first_row, *self._figures, self._clip, found)
        return found


def looks_normal(series: Floats, rows: int, scale: Scale) -> bool:
    """Whether the last `rows` are nearer to the baseline from before the change than those before them."""
    early, late = (part[part == part] for part in (series[:-rows], series[-rows:]))
    if not (len(early) and len(late)):
        return False
    # The step back may itself be one far row.
    late = late.clip(-abs(early.mean()) - 2, abs(early.mean()) + 2)
    return bool(abs(late.mean()) < abs(early.mean()) / 2 + 2 * np.sqrt(scale.variance / len(late)))


@kernel
def _look(
    series: Floats,
    stops: Integers,
    first_effect: float,
    first_variance: float,
    earliest: int,
    clip: float,
    found: Floats,
) -> None:
    """A CuSum of the evidence that the rows are normal, against their being as the change left them.

    For each stop: that evidence; the change's effect, variance and weight; the rows since, if they are
    quiet; and where it ended.
    """
    for look in range(len(stops)):
        stop = stops[look]
        first = max(stop - SPAN, 0)
        effect, variance = first_effect, first_variance
        since, count, total, squares = _likeliest_end(series, first, max(earliest, first + 1), stop)
        weight = max(total, 0.0) ** 2 / max(count, 1.0) / variance / 2
        if weight > _SHOWS:
            mean = total / count
            effect, variance = max(mean - np.sqrt(variance / count), mean / 2), squares / count - mean**2
            variance = max(first_variance, min(variance, effect * effect * 4 if clip < np.inf else clip))
        total = dip = rest = quiet = 0.0
        for row in range(first, stop):
            if row == since:
                total = 0.0
            if series[row] == series[row]:
                gain = effect * (effect / 2 - min(max(series[row], -effect - clip), 2 * effect + clip))
                total += gain / variance
                if row < since:
                    total = max(total, 0.0)
                    dip = max(dip, total)
                else:
                    rest, quiet = rest + series[row], quiet + 1
        hold = min(max((since - first) / 4, _SHORTEST_HOLD), LONGEST_HOLD)
        # A change that has looked normal for a while before must look far more so now.
        is_quiet = total >= 1.5 * dip and quiet >= hold
        left = min(effect * _SHARE_LEFT, _SPREADS_LEFT)
        is_quiet &= abs(rest) < quiet * left + np.sqrt(quiet * first_variance)
        found[look, 0], found[look, 1], found[look, 2] = total * (since < stop), effect, variance
        found[look, 3], found[look, 4], found[look, 5] = np.inf if first else weight, is_quiet * quiet, since


@part
def _likeliest_end(series: Floats, start: int, earliest: int, stop: int) -> tuple[int, float, float, float]:
    """Of a rise that began at `start`; with its count of values, their sum and the sum of their squares."""
    count = total = squares = 0.0
    best, highest = (stop, 0.0, 0.0, 0.0), -1.0
    for row in range(start, stop):
        if series[row] == series[row]:
            count, total, squares = count + 1, total + series[row], squares + series[row] ** 2
        evidence = max(total, 0.0) ** 2 / max(count, 1.0)
        if row + 1 >= earliest and evidence > highest:
            best, highest = (row + 1, count, total, squares), evidence
    return best
