"""What each column's level did: its steps, and its trend."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.hindsight.evidence import MOST_EPISODES, Step
from isingwatch.hindsight.groups import NodeGroup
from isingwatch.hindsight.trends import Trend, TrendSearch
from isingwatch.hindsight.weighing import Weigher

_SKEWED = 0.1
"""Over three rows running. Skewed noise with no memory evens out in a mean."""
_UNEVEN, _ROWS_TO_SHOW = 0.5, 100
"""The noise at a typical level is so much more than at the lowest. Fewer rows often seem so by chance."""
_SHIFTS = 4.0 ** np.arange(2, -3, -1)
"""Of a logarithm's origin from the column's edge, in spreads of its noise."""


class Course(NamedTuple):
    steps: list[Step]
    trend: Trend | None = None

    @property
    def has_changes(self) -> bool:
        return bool(self.steps or (self.trend and self.trend.bends))

    def line(self, rows: int) -> Floats:
        return staircase(self.steps, rows) + (self.trend.line if self.trend else 0.0)


def course(
    group: NodeGroup, feature: int, weigher: Weigher, step_chance: float, bend_chance: float | None
) -> Course:
    """Steps alone or, if there is a `bend_chance`, steps on a trend: whichever is the shorter account."""

    def of(values: Floats) -> Course:
        flat = Course(weigher.search(group, feature, values).steps(step_chance, values))
        trend = bend_chance and TrendSearch(values).trend(bend_chance, group.least * weigher.min_change)
        if not trend:
            return flat
        left = values - trend.line
        sloped = Course(weigher.search(group, feature, left).steps(step_chance, left), trend)
        # A slope that is taken back again and again leads nowhere. It is a sawtooth, which is a cycle.
        if len(sloped.steps) > MOST_EPISODES and np.ptp(values[values == values]) < np.ptp(trend.line) / 2:
            return flat
        return min(sloped, flat, key=lambda own: _length(values, own)) if flat.steps else sloped

    values = group.values[:, feature]
    found = of(values)
    # Noise that grows with the level hides a high regime among its own swings.
    if not found.trend and (even := _with_even_noise(values)) is not None:
        steps, trend = of(even)
        if not trend and len(steps) > len(found.steps):
            return Course(_measured_in(values, steps))
    # The steady laws are normal. A skewed column, such as a queue, goes further and stays longer on one side.
    even = _unskewed(values, found.line(len(values))) if found.has_changes else None
    if even is None or of(even).has_changes:
        return found
    return Course([], None if found.trend and found.trend.bends else found.trend)


def _with_even_noise(values: Floats) -> Floats | None:
    """If the moves from row to row grow with the level: on the logarithmic scale where they do not."""
    cells = values[values == values]
    heights = (cells[1:] + cells[:-1]) / 2 - cells.min()
    line = np.column_stack([np.ones(len(heights)), heights])
    least, growth = np.linalg.lstsq(line, np.abs(np.diff(cells)))[0]
    if len(cells) < _ROWS_TO_SHOW or least <= 0 or growth * np.median(heights) < _UNEVEN * least:
        return None
    even = np.log(values - cells.min() + least / growth)
    return np.asarray(even * cells.std() / np.nanstd(even))


def _measured_in(values: Floats, steps: list[Step]) -> list[Step]:
    means = [np.nanmean(regime) for regime in np.split(values, [step.row for step in steps])]
    return [replace(step, size=size) for step, size in zip(steps, np.diff(means).tolist(), strict=True)]


def _unskewed(values: Floats, line: Floats) -> Floats | None:
    """If they and their swings about the line are skewed: on the logarithmic scale where they are least."""
    seen = values == values
    left = (values - line)[seen]
    side = np.sign(_skewness(values[seen]))
    if side * _skewness(left, lag=1) < _SKEWED:
        return None
    pair = np.array([values, line + left.mean()]) * side / left.std()
    scales = (np.log((pair - pair[:, seen].min()).clip(0) + shift) for shift in _SHIFTS)
    even = min(scales, key=lambda own: abs(_skewness((own[0] - own[1])[seen])))[0]
    return np.asarray(even * values[seen].std() / even[seen].std())


def _skewness(values: Floats, lag: int = 0) -> float:
    centred = values - values.mean()
    products = np.roll(centred, -lag) * centred * np.roll(centred, lag)
    return float(products.mean() / (values.std() ** 3 + 1e-100))


def staircase(steps: list[Step], rows: int) -> Floats:
    return np.bincount([step.row for step in steps], [step.size for step in steps], rows).cumsum()


def _length(values: Floats, own: Course) -> float:
    """In nats, by Schwarz's criterion. A change has a size and a row."""
    left = values - own.line(len(values))
    left = left[left == left]
    figures = 2 * len(own.steps) + (1 + 2 * len(own.trend.bends) if own.trend else 0)
    return (len(left) * math.log(left.var() + 1e-300) + figures * math.log(len(left))) / 2
