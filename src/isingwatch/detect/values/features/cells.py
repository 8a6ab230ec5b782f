"""The loops that work out the features of single columns.

Each takes row x view x column, and gives row x feature for the rows after the first `RUN`.
"""

import numpy as np

from isingwatch.core.arrays import Floats, Integers
from isingwatch.core.compiling import inlined, lean_kernel
from isingwatch.detect.values.features.family import CLIP, RUN
from isingwatch.predict.views import FARTHEST, View
from isingwatch.predict.volatility import MEAN_ROOT

LEVEL, SIZE, PEAK = range(3)
"""A cell, clipped; its square; and how far out it and the two before all are, or 0 if one is missing."""
_STILL = 0.05
"""In squared spreads: moves that are much smaller say nothing."""
_VALUE, _INNOVATION, _RESIDUAL = int(View.VALUE), int(View.INNOVATION), int(View.RESIDUAL)


def cellwise(kind: int, views: Floats, which: Integers, columns: Integers) -> Floats:
    features = np.empty((len(views) - RUN, len(columns)))
    _write_cellwise(kind, np.ascontiguousarray(views), which, columns, features)
    return features


def jumps(views: Floats, columns: Integers, steps: Floats) -> Floats:
    """The peak of the values less the one before them, times `steps`."""
    features = np.empty((len(views) - RUN, len(columns)))
    _write_jumps(np.ascontiguousarray(views), columns, steps, features)
    return features


def relative_sizes(views: Floats, columns: Integers) -> Floats:
    """The square of each residual over the usual size of the others in its row."""
    features = np.empty((len(views) - RUN, len(columns)))
    _write_relative_sizes(np.ascontiguousarray(views), columns, features)
    return features


def agreements(views: Floats, columns: Integers, shares: Floats) -> Floats:
    """From -1 to 1: twice the product of an innovation and its prediction, over the sum of their squares.

    `shares` are the residuals' spreads over the innovations'.
    """
    features = np.empty((len(views) - RUN, len(columns)))
    _write_agreements(np.ascontiguousarray(views), columns, shares, features)
    return features


@inlined
def _lower(bound: float, value: float) -> float:
    """Unlike `min`, this is one instruction, and NaN as the `value` stays NaN."""
    return bound if bound < value else value


@inlined
def _higher(bound: float, value: float) -> float:
    return bound if bound > value else value


@inlined
def clipped(value: float, bound: float) -> float:
    return _higher(-bound, _lower(bound, value))


@inlined
def _peak(first: float, second: float, third: float) -> float:
    lowest, highest = _lower(first, _lower(second, third)), _higher(first, _higher(second, third))
    peak = clipped(_higher(lowest, _lower(0.0, highest)), FARTHEST)
    return peak if (first == first) & (second == second) else np.nan


@inlined
def _nearest(first: float, second: float, third: float) -> float:
    return _lower(_lower(first, FARTHEST), _lower(second, third)) if first + second + third >= 0 else 0.0


@lean_kernel
def _write_cellwise(kind: int, views: Floats, which: Integers, columns: Integers, features: Floats) -> None:
    start = 0
    while start < len(columns):
        # Columns that follow each other in one view are taken as one run, and so in vectors.
        view, first, count = which[start], columns[start], 1
        while (
            start + count < len(columns)
            and which[start + count] == view
            and columns[start + count] == first + count
        ):
            count += 1
        for row in range(len(features)):
            own, now = features[row, start:], views[row + RUN, view, first:]
            if kind == LEVEL:
                for place in range(count):
                    own[place] = clipped(now[place], CLIP)
            elif kind == SIZE:
                for place in range(count):
                    own[place] = clipped(now[place] * now[place], CLIP * CLIP)
            else:
                last, before = views[row + RUN - 1, view, first:], views[row + RUN - 2, view, first:]
                for place in range(count):
                    own[place] = _nearest(abs(now[place]), abs(last[place]), abs(before[place]))
        start += count


@lean_kernel
def _write_jumps(views: Floats, columns: Integers, steps: Floats, features: Floats) -> None:
    for row in range(len(features)):
        for place in range(len(columns)):
            column, step = np.uint64(columns[place]), steps[place]
            start, surprise = views[row, _VALUE, column], abs(views[row + 1, _INNOVATION, column])
            peak = _peak(
                (views[row + 1, _VALUE, column] - start) * step,
                (views[row + 2, _VALUE, column] - start) * step,
                (views[row + 3, _VALUE, column] - start) * step,
            )
            # The first must be as far from its prediction, or one wild cell before them would be a jump.
            features[row, place] = clipped(peak, surprise) if surprise == surprise else np.nan


@lean_kernel
def _write_agreements(views: Floats, columns: Integers, shares: Floats, features: Floats) -> None:
    for row in range(len(features)):
        for place in range(len(columns)):
            own = views[row + RUN, _INNOVATION, np.uint64(columns[place])]
            expected = own - shares[place] * views[row + RUN, _RESIDUAL, np.uint64(columns[place])]
            features[row, place] = 2 * own * expected / (own * own + expected * expected + _STILL)


@lean_kernel
def _write_relative_sizes(views: Floats, columns: Integers, features: Floats) -> None:
    for row in range(len(features)):
        total, count = MEAN_ROOT, 0
        for place in range(len(columns)):
            root = features[row, place] = clipped(
                np.sqrt(abs(views[row + RUN, _RESIDUAL, columns[place]])), CLIP
            )
            total, count = (total + root, count + 1) if root == root else (total, count)
        for place in range(len(columns)):
            scale = MEAN_ROOT * count / (total - features[row, place])
            size = clipped(views[row + RUN, _RESIDUAL, columns[place]] * scale * scale, CLIP)
            features[row, place] = size * size
