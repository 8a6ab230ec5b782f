"""Many small regressions at once, each also without every fold of its rows.

A gram holds the products of a constant, the terms and the target, in that order. Its two axes come first, so
that every step works on all the regressions together.
"""

import math

import numpy as np

from isingwatch.core.arrays import Floats, Integers
from isingwatch.core.compiling import lean_kernel, summing

FOLDS, _MOST_LEFT_OUT = 5, 0.55
ROWS_AT_ONCE, _IN_STEP = 416, 16
_RIDGE = 1e-9


def fold_edges(rows: int) -> Integers:
    """The baseline is cut into blocks, so that each can be predicted by a fit to the others."""
    return np.arange(FOLDS + 1) * rows // FOLDS


def without_each_fold(grams: Floats) -> Floats:
    """Term x term x fold x any: the products over the other folds.

    A column that came late or left early may have most of its rows in one fold. The few others would predict
    those far worse than its whole fit will predict later rows, so that fold stays in.
    """
    total = grams.sum(axis=2, keepdims=True)
    others = grams * (grams[0, 0] <= _MOST_LEFT_OUT * total[0, 0])
    return np.asarray(np.subtract(total, others, out=others))


def eliminate(grams: Floats) -> Floats:
    """Gauss's. It may alter the grams. Only the upper triangle counts, and further columns go along."""
    grams = np.ascontiguousarray(grams)
    _eliminate(grams.reshape(*grams.shape[:2], math.prod(grams.shape[2:])))
    return grams


@lean_kernel
def _eliminate(grams: Floats) -> None:
    for place in range(len(grams)):
        for job in range(grams.shape[2]):
            grams[place, place, job] += _RIDGE * (1 + grams[place, place, job])
    for place in range(len(grams)):
        for below in range(place + 1, len(grams)):
            for job in range(grams.shape[2]):
                grams[below, place, job] = grams[place, below, job] / grams[place, place, job]
            for column in range(below, grams.shape[1]):
                for job in range(grams.shape[2]):
                    grams[below, column, job] -= grams[below, place, job] * grams[place, column, job]


def slopes_of(eliminated: Floats, terms: int | None = None) -> Floats:
    """Of the constant and the terms, or only of the first so many."""
    slopes = eliminated[: len(eliminated) - 1 if terms is None else terms, -1].copy()
    jobs = math.prod(eliminated.shape[2:])
    _substitute(eliminated.reshape(*eliminated.shape[:2], jobs), slopes.reshape(len(slopes), jobs))
    return slopes


@lean_kernel
def _substitute(eliminated: Floats, slopes: Floats) -> None:
    for place in range(len(slopes) - 1, -1, -1):
        for job in range(slopes.shape[1]):
            slopes[place, job] /= eliminated[place, place, job]
        for above in range(place):
            for job in range(slopes.shape[1]):
                slopes[above, job] -= eliminated[above, place, job] * slopes[place, job]


def slopes_by_fold(grams: Floats) -> Floats:
    """Term x (each fold left out, then none) x any.

    Leaving a fold out of the mean as well would make folds seem to differ more than they do.
    """
    total = grams.sum(axis=2, keepdims=True)
    slopes = slopes_of(eliminate(np.concatenate([without_each_fold(grams), total], axis=2)))
    means = total[0] / np.maximum(total[0, 0], 1)
    slopes[0] = means[-1] - (slopes[1:] * means[1:-1]).sum(axis=0)
    return slopes


def held_out_errors(grams: Floats) -> tuple[Floats, Floats]:
    """Summed over the folds, each under a fit to the others: without the last term, and with it."""
    eliminated, whole = eliminate(without_each_fold(grams)), grams[-1, -1].sum(axis=0)

    def errors(terms: int) -> Floats:
        slopes = slopes_of(eliminated, terms)
        made = np.einsum("ij...,j...->i...", grams[:terms, :terms], slopes) - 2 * grams[:terms, -1]
        return np.asarray(np.einsum("if...,if...->...", slopes, made) + (1 + _RIDGE) * whole + 1e-300)

    return errors(len(grams) - 2), errors(len(grams) - 1)


@summing
def add_products(design: Floats, rows: int, shared: int, products: Floats) -> None:
    """To the lower triangle: of each series of `design` with itself, and with each of the first `shared`.

    `design` has an even number of series. Its cells after the first `rows` may be cleared.
    """
    padded = -(-rows // _IN_STEP) * _IN_STEP
    for series in range(len(design)):
        for row in range(rows, padded):
            design[series, row] = 0
    # Two series with two, so that each cell that is loaded serves twice.
    for first in range(0, len(design), 2):
        for second in range(0, first + 1, 2):
            if second < shared or second == first:
                ac = ad = bc = bd = 0.0
                for row in range(padded):
                    a, b = design[first, row], design[first + 1, row]
                    c, d = design[second, row], design[second + 1, row]
                    ac, ad, bc, bd = ac + a * c, ad + a * d, bc + b * c, bd + b * d
                products[first, second] += ac
                products[first, second + 1] += ad
                products[first + 1, second] += bc
                products[first + 1, second + 1] += bd
