"""Choosing each column's regressors.

In each round, one matrix product nominates a few more terms for every column. A term is taken only if it
predicts blocks of rows that were left out of the fit, by more than the best of so many would by chance.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers, Values
from isingwatch.core.workers import Workers
from isingwatch.predict import least_squares, robust
from isingwatch.predict.candidates import Candidates, beside, terms_of
from isingwatch.predict.design import Design
from isingwatch.predict.factors import Factors
from isingwatch.predict.regression import Regression, Shape, Terms
from isingwatch.predict.spurious import SpuriousRegression

MOST_TERMS = 10
_ROWS_TO_CHOOSE, _WIDE, _VERY_WIDE = 2048, 256, 2048
"""The work of nominating grows with the square of the columns. Past the second figure half the rows do for
that, and past the third for all of the choice."""
_VALUES_PER_TERM = 20
_SPARE_NATS = 2.0
_LEAST_GAIN = 0.02
_LEAST_KEPT = 0.6
"""A term whose gaps would leave fewer of the column's rows than this costs more than it gives."""
_KNOTS = [0.15, 0.35, 0.5, 0.65, 0.85]
_TARGETS_AT_ONCE = 256
_POOLED_IF_SLOW = 4
_LARGEST_DOUBT = 0.5
"""In spreads of the residual: how far a prediction beyond the fitted range may be expected to err."""


@dataclass(frozen=True)
class Choice:
    targets: Flags
    sources: Flags
    """The columns that may be regressors, as any factor may. There is at least one."""
    lags: int
    forced: Integers | None = None
    """Sources that every target gets."""
    related: Integers | None = None
    """For slow columns, as `SpuriousRegression` takes it."""


def fit_regression(
    clean: Values, values: Values, factors: Factors, choice: Choice, workers: Workers
) -> tuple[Regression, Values]:
    """From `clean`, which is `values` less wild cells.

    Also the residuals of `values`, each under a fit to others. They are `values` if nothing is predicted.
    """
    terms, targets = _no_terms(values.shape[1], MOST_TERMS), np.flatnonzero(choice.targets)
    if len(targets):
        design = Design(clean, factors, choice.lags, workers)
        groups = np.array_split(targets, len(targets) // _TARGETS_AT_ONCE + 1)
        terms[targets] = np.concatenate(
            workers.map(_Chooser.choose, _Chooser(design, choice, workers), groups)
        )
    if (terms["source"] < 0).all():
        return Regression(factors, terms[:, :1].copy(), np.zeros((len(terms), 2))), values
    terms = terms[:, : (terms["source"] >= 0).sum(axis=1).max()].copy()
    designs = design, design if values is clean else Design(values, factors, choice.lags, workers)
    fit = partial(_fit_block, *designs, terms, 1 if choice.related is None else _POOLED_IF_SLOW)
    residuals, slopes, doubts, ranges = workers.across(fit, values, np.arange(len(terms)))
    terms["doubt"], (terms["low"], terms["high"]) = doubts.T, ranges.swapaxes(1, 2)
    return Regression(factors, terms, slopes.T.copy()), residuals


def _fit_block(
    clean: Design, design: Design, terms: Terms, pooled: int, values: Values, columns: Integers
) -> list[Values]:
    terms, residuals = terms[columns], np.array(values, order="F")
    own, slopes = (
        terms["source"][:, 0] >= 0,
        np.zeros((terms.shape[1] + 1, least_squares.FOLDS + 1, len(terms))),
    )
    grams = clean.grams(columns[own], beside(terms[own], _no_terms(own.sum(), 1)), pooled=pooled)
    slopes[:, :, own] = least_squares.slopes_by_fold(grams[..., 0])[:-1]
    residuals[:, own] = (left := design.residuals(columns[own], terms[own], slopes[:, :-1, own]).T)
    # A line errs by its slope's error, here the jackknife's. A curve may do anything where it was not seen.
    doubts = np.sqrt(least_squares.FOLDS - 1) * slopes[1:, :-1].std(axis=1)
    doubts += np.abs(slopes[1:, -1]) * (terms["shape"].T != Shape.LINE)
    doubts[:, own] /= _LARGEST_DOUBT * np.maximum(robust.spreads(left), 1e-9)
    is_used, ranges = terms["source"].T >= 0, np.zeros((2, *doubts.shape))
    sources, places = np.unique(terms["source"].T[is_used], return_inverse=True)
    series = clean.sources(sources)
    ranges[:, is_used] = np.array([each.reduce(series, axis=1)[places] for each in (np.fmin, np.fmax)])
    return [residuals, slopes[:, -1], doubts, robust.loosened(ranges)]


def _no_terms(*shape: int) -> Terms:
    return terms_of(np.full(shape, -1))


class _Chooser:
    def __init__(self, design: Design, choice: Choice, workers: Workers) -> None:
        columns, self._forced, self._all_rows = design.columns, choice.forced, design.rows
        self._spurious = (
            None if choice.related is None else SpuriousRegression(design, choice.related, workers)
        )
        self._tested = design.thinned(_ROWS_TO_CHOOSE // (1 + (columns > _VERY_WIDE)))
        screened = self._tested.thinned(_ROWS_TO_CHOOSE // (1 + (columns > _WIDE)))
        self._offers = Candidates(screened, choice.sources, choice.lags, workers)

    def choose(self, targets: Integers) -> Terms:
        forced = np.array([] if self._forced is None else self._forced[: MOST_TERMS - 2], np.int64)
        terms, active = _no_terms(len(targets), MOST_TERMS), np.arange(len(targets))
        terms[:, : len(forced)], slopes = terms_of(forced), np.zeros((1, 1, len(targets)))
        if len(forced):
            slopes = _slopes(self._tested.grams(targets, terms[:, : len(forced)])[..., 0])
        present, knots = robust.counts(self._tested.sources(targets).T), None
        for size in range(len(forced), MOST_TERMS):
            if present[active].max() < _VALUES_PER_TERM * (size + 1):
                break
            own, held = targets[active], terms[active, :size]
            rivals = self._offers.nominees(own, held, slopes)
            if size:
                knots = self._knots(terms["source"][:, 0]) if knots is None else knots
                bends = np.repeat(held[:, :1], len(_KNOTS), axis=1)
                bends["shape"], bends["knot"] = Shape.HINGE, knots[active]
                rivals = beside(rivals, bends)
            grams = self._tested.grams(own, beside(held, rivals), rivals.shape[1])
            gains = _gains(grams, present[active]) * (rivals["source"] != own[:, None])
            gains *= self._earned(own, held, slopes, rivals, gains, grams[0, 0].sum(axis=0))
            if not len(taken := np.flatnonzero(gains.any(axis=1))):
                break
            best, active = gains[taken].argmax(axis=1), active[taken]
            terms[active, size], slopes = rivals[taken, best], _slopes(grams[..., taken, best])
        return terms

    def _knots(self, sources: Integers) -> Floats:
        distinct, places = np.unique(sources, return_inverse=True)
        return robust.quantiles(self._tested.sources(distinct).T, _KNOTS).T[places]

    def _earned(
        self, targets: Integers, terms: Terms, slopes: Floats, rivals: Terms, gains: Floats, counts: Floats
    ) -> Flags:
        """Whether each gain is more than the best of so many offers would have by chance."""
        independent, is_sure = counts, np.zeros(gains.shape, np.bool_)
        if self._spurious is not None:
            ratios, is_sure = self._spurious.weigh(targets, terms, slopes, rivals, gains)
            independent = counts * np.minimum(self._all_rows / self._tested.rows / ratios, 1)
        tried = np.where(rivals["source"] >= self._tested.columns, 1, len(self._offers))
        return np.asarray(is_sure | (independent * gains / 2 > np.log(tried) + _SPARE_NATS))


def _slopes(grams: Floats) -> Floats:
    """Of one fit to all folds."""
    return least_squares.slopes_of(least_squares.eliminate(grams.sum(axis=2, keepdims=True)))


def _gains(grams: Floats, present: Integers) -> Floats:
    """Target x rival: the share of the held-out error that it removes, in nats a row. Zero if too little."""
    total = grams.sum(axis=2)
    counts, gains = total[0, 0].copy(), np.zeros(total.shape[2:])
    enough = counts >= np.maximum(_LEAST_KEPT * present[:, None], _VALUES_PER_TERM * (len(grams) - 2))
    # It must help the whole fit too. A fold that lacks a rare event may be helped by a mere copy of a term.
    (own, shared), (_, left) = least_squares.eliminate(total)[-2:, -2:]
    hopeful = enough & (shared**2 / own > _LEAST_GAIN / 2 * left)
    before, after = least_squares.held_out_errors(np.ascontiguousarray(grams[..., hopeful]))
    gains[hopeful] = np.log(np.maximum(before / np.abs(after), 1))
    return np.where(gains > _LEAST_GAIN, gains, 0)
