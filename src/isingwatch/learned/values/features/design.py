"""A baseline's series as regressors: the products of a column's terms, and what they leave of it."""

from copy import copy

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Values
from isingwatch.core.compiling import kernel, part
from isingwatch.core.workers import Workers
from isingwatch.learned.values.features import robust
from isingwatch.learned.values.features.factors import Factors
from isingwatch.learned.values.features.least_squares import FOLDS, ROWS_AT_ONCE, add_products, fold_edges
from isingwatch.learned.values.features.regression import Terms, shaped
from isingwatch.learned.values.features.robust import LARGEST

_CELLS_AT_ONCE = 2**16

Series = tuple[Values, Values, Values, Integers]
"""The columns, the factors, and the columns as the factors took them, each as series x row. Then where in a
series the rows begin, at each lag."""


class Design:
    def __init__(self, table: Values, factors: Factors, lags: int, workers: Workers) -> None:
        self.rows, self.columns = table.shape
        self.edges, self.factors = fold_edges(self.rows), factors
        table = robust.by_column(table, np.float32)
        scores, taken = _factored(table, factors, workers)
        tables = [each.T for each in (table, scores, taken)]
        if lags:
            tables = [np.hstack([np.full((len(each), lags), np.nan, np.float32), each]) for each in tables]
        self._series: Series = (tables[0], tables[1], tables[2], lags - np.arange(lags + 1))

    def thinned(self, most: int) -> "Design":
        """On evenly spread rows, each with those before it."""
        if self.rows <= most:
            return self
        thin, rows = copy(self), np.linspace(0, self.rows - 1, most).astype(np.int64)
        table, scores, taken, starts = self._series
        places = (starts[:, None] + rows).ravel()
        thin.rows, thin.edges = most, np.searchsorted(rows, self.edges)
        some = table.take(places, axis=1)
        others = (
            scores.take(places, axis=1),
            some if np.shares_memory(taken, table) else taken.take(places, axis=1),
        )
        thin._series = (some, *others, most * np.arange(len(starts)))
        return thin

    def sources(self, sources: Integers, lag: int = 0) -> Values:
        """A copy of each, which is a column or a factor."""
        table, scores, _, starts = self._series
        rows, is_factor = slice(starts[lag], starts[lag] + self.rows), sources >= self.columns
        series = table[sources * ~is_factor, rows]
        series[is_factor] = scores[sources[is_factor] - self.columns, rows]
        return series

    def grams(self, targets: Integers, terms: Terms, rivals: int = 1, pooled: int = 1) -> Floats:
        """Term x term x fold x target x rival. Each has all terms before the last `rivals`, and one of those.

        Rows may be `pooled`, so many at a time, if there are no rivals with gaps of their own.
        """
        size = terms.shape[1] - rivals + 3
        grams = np.empty((size, size, FOLDS, len(targets), rivals))
        _grams(
            self._series, targets, np.ascontiguousarray(terms), self.edges // pooled * pooled, pooled, grams
        )
        return grams

    def residuals(self, targets: Integers, terms: Terms, slopes: Floats) -> Values:
        """Target x row. `slopes` is term x fold x target, or the same for all folds."""
        left, shape = np.empty((len(targets), self.rows), np.float32), (len(slopes), FOLDS, len(targets))
        by_fold = np.array(np.broadcast_to(slopes, shape), order="C")
        _residuals(self._series, targets, np.ascontiguousarray(terms), self.edges, by_fold, left)
        return left


def _factored(table: Values, factors: Factors, workers: Workers) -> tuple[Values, Values]:
    """Their scores, and the table as they took it. It is the same table unless they left out a cell."""
    columns, scores = table.shape[1], np.empty((len(table), len(factors)), np.float32, "F")
    step = _CELLS_AT_ONCE // columns + 16

    def score(factors: Factors, start: int) -> tuple[Integers, Values]:
        values = np.array(table[start : start + step], float, order="C")
        scores[start : start + step], taken = np.hsplit(factors.sources(values)[:, columns:], [-columns])
        places = np.flatnonzero((taken != values) & (values == values))
        return start * columns + places, taken[np.divmod(places, columns)]

    taken = table
    for places, guesses in workers.local.map(score, factors, range(0, len(table) * bool(len(factors)), step)):
        if len(places):
            taken = table.copy("F") if taken is table else taken
            taken[np.divmod(places, columns)] = guesses
    return scores, taken


@kernel
def _grams(
    series: Series, targets: Integers, terms: Terms, edges: Integers, pooled: int, grams: Floats
) -> None:
    rivals, shared = grams.shape[4], len(grams) - 1
    # Its series are a constant, the target, the other shared terms, and the rivals.
    design = np.zeros((shared + rivals + (shared + rivals) % 2, ROWS_AT_ONCE))
    products, lost = np.zeros((len(design), len(design))), np.zeros((rivals, shared + 1, shared + 1))
    for job in range(len(targets)):
        for fold in range(FOLDS):
            for start in range(edges[fold], edges[fold + 1], ROWS_AT_ONCE):
                rows = min(edges[fold + 1] - start, ROWS_AT_ONCE)
                if _lay_out(series, targets[job], terms[job], start, rows, design):
                    _clear_gaps(design, rows, lost)
                if pooled > 1:
                    _pool(design, rows // pooled, pooled)
                add_products(design, rows // pooled, shared, products)
            _hand_over(products, lost, fold, job, grams)


@kernel
def _residuals(
    series: Series, targets: Integers, terms: Terms, edges: Integers, slopes: Floats, residuals: Values
) -> None:
    design = np.zeros((len(slopes) + 1, ROWS_AT_ONCE))
    for job in range(len(targets)):
        for fold in range(FOLDS):
            for start in range(edges[fold], edges[fold + 1], ROWS_AT_ONCE):
                rows, left = min(edges[fold + 1] - start, ROWS_AT_ONCE), residuals[job, start:]
                _lay_out(series, targets[job], terms[job], start, rows, design)
                for term in range(len(slopes)):
                    slope, cells = slopes[term, fold, job], design[term + (term > 0)]
                    for row in range(rows):
                        design[1, row] -= slope * cells[row]
                for row in range(rows):
                    left[row] = min(max(design[1, row], -LARGEST), LARGEST)


@part
def _lay_out(series: Series, target: int, terms: Terms, start: int, rows: int, design: Floats) -> bool:
    """A constant, the target and the terms. Return whether any cell is missing."""
    table, scores, as_taken, starts = series
    cells, taken = table[target, starts[0] + start :], as_taken[target, starts[0] + start :]
    gaps = 0
    for row in range(rows):
        design[0, row], design[1, row] = 1.0, cells[row]
        gaps |= design[1, row] != design[1, row]
    for place in range(len(terms)):
        term, laid = terms[place], design[place + 2]
        source = table[term.source] if term.source < len(table) else scores[term.source - len(table)]
        source, own, shape, knot = source[starts[term.lag] + start :], term.own, term.shape, term.knot
        is_used = term.source >= 0
        for row in range(rows):
            value = source[row] - own * taken[row] if is_used else 0.0
            laid[row] = shaped(value, shape, knot)
            gaps |= value != value
    return gaps != 0


@part
def _clear_gaps(design: Floats, rows: int, lost: Floats) -> None:
    """A gap in a shared series takes out its row. What one in a rival takes out is added to its `lost`."""
    shared = lost.shape[1] - 1
    for series in range(1, shared):
        for row in range(rows):
            design[0, row] *= design[series, row] == design[series, row]
    for series in range(1, shared + len(lost)):
        gaps = 0
        for row in range(rows):
            value = design[series, row] = design[series, row] if design[0, row] else 0.0
            gaps |= value != value
        for row in range(rows if gaps else 0):
            if design[series, row] != design[series, row]:
                design[series, row] = 0
                for first in range(shared):
                    for second in range(first + 1):
                        lost[series - shared, first, second] += design[first, row] * design[second, row]


@part
def _pool(design: Floats, rows: int, pooled: int) -> None:
    for series in range(len(design)):
        for row in range(rows):
            total = 0.0
            for member in range(pooled):
                total += design[series, np.uint64(row * pooled + member)]
            design[series, row] = total


@part
def _hand_over(products: Floats, lost: Floats, fold: int, job: int, grams: Floats) -> None:
    """Put the sums in the order of a gram, and clear them."""
    shared = len(grams) - 1
    for first in range(shared + 1):
        one = shared if first == 1 else first - (first > 0)
        for second in range(first + 1):
            other = shared if second == 1 else second - (second > 0)
            for rival in range(len(lost)):
                total = products[first + rival * (first == shared), second + rival * (second == shared)]
                total -= lost[rival, first, second]
                grams[one, other, fold, job, rival] = grams[other, one, fold, job, rival] = total
                lost[rival, first, second] = 0
    for first in range(len(products)):
        for second in range(len(products)):
            products[first, second] = 0
