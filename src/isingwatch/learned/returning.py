"""Finding the row at which a change was undone."""

from typing import NamedTuple

import numpy as np

from isingwatch.core.arrays import Floats, Integers
from isingwatch.core.compiling import kernel
from isingwatch.stats.start import start_quantiles

LOOK = 4
SPAN = 1024
"""The rows that each look goes back over."""
_SHORTEST_HOLD, _LONGEST_HOLD = 16, 32
_CLIP = 3.0
_ROWS_OF_A_GUESS = 32
_PLAIN_EFFECT, _EDGE, _LEAST_DROP, _HOLD_AFTER_A_GLIDE = 2.5, 3, 0.7, 56
_LEAST_OF_FIRST_EFFECT = 0.6
"""The rows that raise an alarm overstate its change, but seldom by more than this."""


class Scale(NamedTuple):
    """What the rows that raised the alarm say of the feature that tells its change."""

    effect: float
    variance: float
    """Of one row, if there were no memory: what would have given the alarm its evidence."""
    louder: float = 0.0
    """The variance that the change's rows are taken to have, until they are enough to show their own."""

    @classmethod
    def of(cls, series: Floats, statistic: float, *, is_square: bool) -> "Scale":
        """`series` runs from the earliest plausible start to the alarm."""
        values = series[series == series][::-1]
        if not len(values):
            return cls(0.0, 1.0)
        means = np.cumsum(values) / np.arange(1, len(values) + 1)
        evidence = means**2 * np.arange(1, len(values) + 1)
        effect, variance = float(means[evidence.argmax()]), max(float(evidence.max()) / (2 * statistic), 1.0)
        # Squares and products vary the more, the larger they are.
        return cls(effect, variance, is_square * (1 + max(effect, 0) / 2) ** 2)


class Return(NamedTuple):
    row: int
    starts: tuple[int, int, int]
    """The first plausible, likeliest and last plausible row that was normal again."""
    statistic: float
    weight: float
    """The evidence that there had been a change at all, from all its rows."""


def first_return(
    series: Floats, first_row: int, since: int, scale: Scale, threshold: float, earliest: int, patience: float
) -> Return | None:
    """`series` has the rows from `first_row` on, which is the change's start or at least SPAN before `since`.

    A `patience` of 0 looks at the last row alone, and asks for no spell of quiet.
    """
    if not scale.effect:
        return None
    series = np.sign(scale.effect) * series
    stops = (
        np.arange(since + LOOK - since % LOOK, first_row + len(series) + 1, LOOK)
        if patience
        else np.array([first_row + len(series)])
    )
    stop, statistic, effect, variance, weight = _search(
        series,
        stops - first_row,
        abs(scale.effect),
        scale.variance,
        scale.louder,
        threshold,
        earliest - first_row,
        patience,
    )
    if not stop:
        return None
    first = max(stop - SPAN, earliest - first_row, 1)
    gains = np.nan_to_num(
        effect * (effect / 2 - np.clip(series[first:stop], -effect - _CLIP, 2 * effect + _CLIP)) / variance
    )
    low, likeliest, high = (
        first_row + first + start_quantiles(np.cumsum(gains[::-1])[::-1], [0.03, 0.5, 0.97])
    ).tolist()
    return Return(first_row + stop - 1, (low, likeliest, high), statistic, weight)


def looks_normal(series: Floats, rows: int, scale: Scale, *, may_wait: bool) -> bool | None:
    """Whether the last `rows`, which differ from those before, are as before the change. None if unsure."""
    early, late = (part[part == part] for part in (series[:-rows], series[-rows:]))
    if not (len(early) and len(late)):
        return False
    # The step back may itself be one far row.
    late = late.clip(-abs(early.mean()) - 2, abs(early.mean()) + 2)
    fault, mean, error = (
        abs(early.mean()),
        late.mean() * np.sign(early.mean()),
        np.sqrt(scale.variance / len(late)),
    )
    if abs(mean) > fault / 2 + 2 * error:
        return False
    if mean < fault - 2.5 * error and abs(mean) < fault / 2 + error:
        return True
    return None if may_wait else bool(mean < fault / 2)


@kernel
def _search(
    series: Floats,
    stops: Integers,
    first_effect: float,
    first_variance: float,
    louder: float,
    threshold: float,
    earliest: int,
    patience: float,
) -> tuple[int, float, float, float, float]:
    """A CuSum of the evidence that the rows are normal, against their being as the change left them."""
    for stop in stops:
        first = max(stop - SPAN, 0)
        effect, variance, since, total, weight, dip = first_effect, first_variance, first, 0.0, 0.0, 0.0
        # The change's own rows say how large it is, and those depend on where it ended: so go round twice.
        for _ in range(2):
            since, total, dip, highest = first, 0.0, 0.0, 0.0
            for row in range(first, stop):
                if series[row] == series[row]:
                    total += (
                        effect
                        * (effect / 2 - min(max(series[row], -effect - _CLIP), 2 * effect + _CLIP))
                        / variance
                    )
                    highest = max(highest, total)
                    if total <= 0 or row < earliest:
                        since, total, dip, highest = row + 1, 0.0, max(dip, highest), 0.0
            count = changed = squares = 0.0
            for row in range(first, since):
                if series[row] == series[row]:
                    count, changed, squares = count + 1, changed + series[row], squares + series[row] ** 2
            if total <= 0 or count == 0:
                break
            mean, weight = changed / count, changed**2 / count / first_variance / 2
            effect = max(mean - np.sqrt(first_variance / count), _LEAST_OF_FIRST_EFFECT * first_effect)
            variance = squares / count - mean * mean
            variance += max(louder - variance, 0) * _ROWS_OF_A_GUESS / (count + _ROWS_OF_A_GUESS)
            variance = max(first_variance, min(variance, effect * effect * 4))
        rest = quiet = 0.0
        for row in range(since, stop):
            if series[row] == series[row]:
                rest, quiet = rest + series[row], quiet + 1
        hold = patience * min(max((since - first) / 4, _SHORTEST_HOLD), _LONGEST_HOLD)
        if effect > _PLAIN_EFFECT and first + _EDGE <= since <= stop - _EDGE:
            # A large fault that glides back, and does not drop, may only be swinging through normal.
            drop = 0.0
            for row in range(since, since + _EDGE):
                drop += (series[row - _EDGE] - series[row]) / _EDGE
            hold = max(hold, _HOLD_AFTER_A_GLIDE * (patience > 0 and drop < _LEAST_DROP * effect))
        # A change that has looked normal for a while before must look far more so now.
        if (
            total >= max(threshold, 1.5 * dip * (patience > 0))
            and quiet >= hold
            and abs(rest) < quiet * effect / 3 + np.sqrt(quiet * first_variance)
        ):
            return stop, total, effect, variance, np.inf if first else weight
    return 0, 0.0, 0.0, 0.0, 0.0
