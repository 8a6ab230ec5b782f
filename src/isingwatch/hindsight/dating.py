"""When a change happened, from all that it did to the columns that it is about."""

import numpy as np

from isingwatch.core.arrays import Flags, Floats
from isingwatch.diagnose.dating import Start, dated
from isingwatch.diagnose.values.hypotheses import Hypothesis, delayed
from isingwatch.hindsight.evidence import Step
from isingwatch.hindsight.laws import shortest_regime
from isingwatch.hindsight.viewing import Viewed
from isingwatch.predict.views import View

_FREEDOM = 12
"""Rows are taken for Student's t, so that a wild one does not decide."""
_ROWS_PER_SERIES, _ROWS_IN_DOUBT = 12, 40
_RIDGE = 1e-3
_ROWS_IN_A_BLOCK = 8


def date(viewed: Viewed, story: Hypothesis, step: Step, start: int, stop: int) -> Start:
    """The first plausible, middle and last plausible row of a step between rows `start` and `stop`."""
    shortest = shortest_regime(len(viewed.views))
    rows = np.arange(
        max(start + shortest, step.start), min(stop - shortest + 1, step.start + len(step.curve))
    )
    curve, inflation = step.curve[rows - step.start], 1.0
    # A joint normal law suits no rare flag.
    is_numeric = not viewed.two_valued[list(story.columns)].any()
    if is_numeric and story.aspect in ("link", "ties", "size"):
        ratios = _log_ratios(_series(viewed.views[start:stop], story), step.row - start)
        if ratios is not None:
            curve = np.where(curve > -np.inf, -np.cumsum(ratios)[rows - start - 1], -np.inf)
            inflation = _inflation(ratios, step.row - start)
    return dated(curve, rows, inflation)


def _series(views: Floats, story: Hypothesis) -> Floats:
    """A link's product is only a part of its evidence: its ends' sizes and their other links move too."""
    series = [views[:, View.INNOVATION :, story.column]]
    if story.other >= 0:
        other = delayed(views[:, View.INNOVATION :, story.other], story.lag)
        series.append(np.abs(other) if story.curved else other)
    return np.hstack(series)


def _log_ratios(series: Floats, split: int) -> Floats | None:
    """For each row, how much likelier it is under the law after the split than under that before."""
    whole = ~np.isnan(series).any(axis=1)
    # The rows in doubt have no part in either law, or they would vote for the side that they are on.
    ratios, rows = np.zeros(len(series)), np.flatnonzero(whole)
    doubt = min(_ROWS_IN_DOUBT, split // 8, (len(series) - split) // 8)
    before, after = rows < split - doubt, rows >= split + doubt
    if min(before.sum(), after.sum()) < _ROWS_PER_SERIES * series.shape[1]:
        return None
    ratios[whole] = _log_densities(series[whole], after) - _log_densities(series[whole], before)
    return ratios


def _log_densities(series: Floats, fitted: Flags) -> Floats:
    """Of all rows, under the t law of the `fitted` ones."""
    width, weights = series.shape[1], fitted.astype(float)
    for _ in range(3):
        centred = series - weights @ series / weights.sum()
        scatter = (centred.T * weights) @ centred / weights.sum() + _RIDGE * np.eye(width)
        distances = np.einsum("ri,ri->r", centred @ np.linalg.inv(scatter), centred)
        weights = fitted * (_FREEDOM + width) / (_FREEDOM + distances)
    return np.asarray(
        -(np.linalg.slogdet(scatter)[1] + (_FREEDOM + width) * np.log1p(distances / _FREEDOM)) / 2
    )


def _inflation(ratios: Floats, split: int) -> float:
    """If the two laws were right, the ratios' variance would be about twice their drift."""
    sides = [
        side[: len(side) - len(side) % _ROWS_IN_A_BLOCK].reshape(-1, _ROWS_IN_A_BLOCK).sum(axis=1)
        for side in np.split(ratios, [split])
    ]
    return float(max((sides[0].var() + sides[1].var()) / 2 / max(sides[1].mean() - sides[0].mean(), 1e-9), 1))
