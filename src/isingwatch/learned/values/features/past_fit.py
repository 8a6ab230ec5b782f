"""Fitting each column to its own past."""

from itertools import pairwise

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers
from isingwatch.core.compiling import inner_product, kernel
from isingwatch.learned.values.features import robust
from isingwatch.learned.values.features.past import REACH, UNKNOWN, WORTH_A_PULL, OwnPast
from isingwatch.learned.values.features.robust import fold_edges

# The regressors are the means of the readings in (edge, next edge] back, so that a few reach a long way.
_EDGES = np.array([0, 1, 2, 3, 4, 6, 8, 11, 16, 23, 32, 45, REACH])
_NATS_PER_REGRESSOR, _NATS_FOR_ANY = 1.2, 4.0
_VALUES_PER_REGRESSOR = 15
_SMALL_STEPS = 0.05
_ROWS_AT_ONCE = 200


def spacings(values: Floats) -> Integers:
    """The usual number of rows from one reading of each column to the next."""
    found = np.ones(values.shape[1], np.int64)
    for column in np.flatnonzero(np.isnan(values).mean(axis=0) > 0.3):
        gaps = np.diff(np.flatnonzero(values[:, column] == values[:, column]))
        found[column] = np.bincount(gaps).argmax() if len(gaps) else 1
    return found


def fit_past(clean: Floats, values: Floats, adrift: Flags | bool = False) -> tuple[OwnPast, Floats]:
    """From `clean`, which is `values` less wild cells.

    The columns that are `adrift` are taken to wander, however still they have been.
    Also their innovations, each under a fit to other rows.
    """
    gaps, edges = spacings(clean), fold_edges(len(clean))
    # In each: a constant, the last reading, each further mean less the last reading, and the next step.
    by_fold = _grams(np.ascontiguousarray(clean.T), gaps, edges)
    columns, grams = len(gaps), by_fold.sum(axis=0)
    counts, size = grams[:, 0, 0].copy(), len(_EDGES)
    grams += 1e-9 * np.eye(size + 1) * (1 + grams)
    roots = np.linalg.cholesky(grams)
    # The squared error after each number of regressors. With none, the target is the reading and not its
    # step.
    errors = np.cumsum(roots[:, -1, ::-1] ** 2, axis=1)[:, -2::-1]
    errors[:, 0] += (roots[:, 1, 1] + 2 * roots[:, -1, 1]) * roots[:, 1, 1]
    orders = np.arange(size)
    costs = counts[:, None] / 2 * np.log(errors) + _NATS_PER_REGRESSOR * orders + _NATS_FOR_ANY * (orders > 0)
    possible = (_EDGES * gaps[:, None] <= REACH) & (orders * _VALUES_PER_REGRESSOR <= counts[:, None])
    order = np.where(adrift, possible.sum(axis=1) - 1, np.where(possible, costs, np.inf).argmin(axis=1))

    used = np.arange(size) <= order[:, None]
    slopes, inverses = _solve(grams, used)
    variances = errors[np.arange(columns), order] / np.maximum(counts, 1)
    returning = np.where(order > 0, -slopes[:, 1] / np.sqrt(variances * inverses[:, 1, 1]), np.inf)
    returning = np.where(adrift, 0, returning / _whites_ratio(clean))
    # A weak pull towards the mean is overestimated, and would leave a lasting offset whenever the column
    # strays.
    wanders = returning < WORTH_A_PULL
    used[wanders, 1] = False
    means = grams[:, 0] / grams[:, 0, :1]
    whole = grams[:, 1, 1] / grams[:, 0, 0] - means[:, 1] ** 2
    most_doubt = np.where(wanders, UNKNOWN, np.clip(whole / variances, 1, UNKNOWN))

    def fitted(grams: Floats, wild: Floats) -> OwnPast:
        slopes = _solve(grams, used)[0]
        slopes[:, 0] = means[:, -1] - (slopes[:, 1:] * means[:, 1:-1]).sum(axis=1)
        slopes[order == 0] = 0
        return OwnPast(_weights(slopes, order, gaps), slopes[:, 0].copy(), wild, most_doubt, returning)

    wild = robust.wild_limits(fitted(grams, np.full(columns, np.inf)).innovations(clean))
    innovations = np.empty(values.shape)
    others = robust.without_each_fold(by_fold.swapaxes(0, 1)) + (grams - by_fold.sum(axis=0))[:, None]
    for fold, (start, stop) in enumerate(pairwise(edges)):
        lead = min(start, 2 * REACH)
        innovations[start:stop] = fitted(others[:, fold], wild).innovations(values[start - lead : stop])[
            lead:
        ]
    return fitted(grams, wild), innovations


def _whites_ratio(clean: Floats) -> Floats:
    """For very slow columns: how much a pull's error is widened by steps that grow far out, as a price's."""
    both = np.hstack([clean[:-1] - robust.means(clean), np.diff(clean, axis=0)])
    squares, steps = np.hsplit(robust.sample(both) ** 2, 2)
    whole, usual = robust.means(squares), robust.means(steps)
    ratios = robust.means(squares * steps) / np.maximum(whole * usual, 1e-300)
    return np.where(usual < _SMALL_STEPS * whole, np.sqrt(np.maximum(ratios, 1)), 1)


def _weights(slopes: Floats, order: Integers, gaps: Integers) -> Floats:
    """Lag x column, from the slopes of the regression on steps."""
    by_block = (
        np.column_stack([1 + slopes[:, 1] - slopes[:, 2:].sum(axis=1), slopes[:, 2:]]) * (order > 0)[:, None]
    )
    taps = np.repeat(by_block / np.diff(_EDGES), np.diff(_EDGES), axis=1).T
    weights = np.zeros((REACH + 1, len(gaps)))
    for gap in np.unique(gaps).tolist():
        weights[gap::gap, gaps == gap] = taps[: REACH // gap, gaps == gap]
    return weights[1 : 1 + int((_EDGES[order] * gaps).max())]


def _solve(grams: Floats, used: Flags) -> tuple[Floats, Floats]:
    """The slopes of the `used` regressors, and the inverse of their products."""
    inverses = np.linalg.inv(
        np.where(used[:, :, None] & used[:, None], grams[:, :-1, :-1], np.eye(used.shape[1]))
    )
    return np.einsum("cij,cj->ci", inverses, grams[:, :-1, -1] * used), inverses


@kernel
def _grams(series: Floats, gaps: Integers, edges: Integers) -> Floats:
    """Fold x column x term x term, over the readings whose last two predecessors are there.

    Earlier gaps are closed.
    """
    size = len(_EDGES) + 1
    grams, design = np.zeros((len(edges) - 1, len(series), size, size)), np.ones((size, _ROWS_AT_ONCE))
    sums = np.zeros(series.shape[1] + 1)
    for column in range(len(series)):
        values, gap, count, filled, fold = series[column], gaps[column], 0, 0, 0
        for time in range(len(values)):
            if values[time] == values[time]:
                if time >= 2 * gap and not np.isnan(values[time - gap] + values[time - 2 * gap]):
                    last = design[1, filled] = values[time - gap]
                    for term in range(2, size - 1):
                        near, far = min(_EDGES[term - 1], count - 1), min(_EDGES[term], count)
                        design[term, filled] = (sums[count - near] - sums[count - far]) / (far - near) - last
                    design[size - 1, filled] = values[time] - last
                    filled += 1
                sums[count + 1] = sums[count] + values[time]
                count += 1
            while time >= edges[fold + 1]:
                fold += 1
            if filled == _ROWS_AT_ONCE or time + 1 == edges[fold + 1]:
                for first in range(size):
                    for second in range(first + 1):
                        grams[fold, column, first, second] += inner_product(
                            design[first, :filled], design[second, :filled]
                        )
                        grams[fold, column, second, first] = grams[fold, column, first, second]
                filled = 0
    return grams
