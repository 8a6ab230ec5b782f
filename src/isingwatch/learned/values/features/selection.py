"""Choosing each column's regressors.

In each round, one matrix product nominates a few more terms for every column. A term is taken only if it
predicts blocks of rows that were left out of the fit, by more than the best of so many would by chance.
"""

from dataclasses import dataclass

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers, Values
from isingwatch.core.compiling import inner_product, kernel
from isingwatch.core.workers import Workers
from isingwatch.learned.values.features import robust
from isingwatch.learned.values.features.factors import Factors
from isingwatch.learned.values.features.regression import (
    TERM,
    Regression,
    Shape,
    Terms,
    places_of,
    shaped,
    subtract,
)

MOST_TERMS = 10
_NOMINEES = 4
_ROWS_TO_CHOOSE, _VERY_WIDE = 2048, 2048
"""With more columns than the second, half the rows do: the work grows with the square of the columns."""
_VALUES_PER_TERM = 20
_SPARE_NATS = 2.0
_LEAST_GAIN, _LEAST_GAIN_IF_FAVOURED = 0.02, 0.2
_LEAST_GAIN_IF_CLOSE, _NATS_IF_CLOSE = 0.5, 40.0
"""Slow columns have few independent values, but no accident makes one follow another in every swing."""
_LEAST_KEPT = 0.6
"""A term whose gaps would leave fewer of the column's rows than this costs more than it gives."""
_KNOTS = [0.15, 0.35, 0.5, 0.65, 0.85]
_TARGETS_AT_ONCE = 256
_LARGEST_DOUBT = 0.5
"""In spreads of the residual: how far a prediction beyond the fitted range may be expected to err."""


@dataclass(frozen=True)
class Choice:
    targets: Flags
    sources: Flags
    """For each column and then each factor, whether it may be a regressor."""
    lags: int
    forced: Integers | None = None
    """Sources that every target gets."""
    favoured: list[set[int]] | None = None
    """For slow columns, which correlate by accident: the sources known by other means to be related to
    each."""


def fit_regression(
    clean: Floats, values: Floats, factors: Factors, choice: Choice, workers: Workers
) -> tuple[Regression, Floats]:
    """From `clean`, which is `values` less wild cells.

    Also the residuals of `values`, each under a fit to others.
    """
    if not choice.targets.any():
        terms = np.zeros((values.shape[1], 1), TERM)
        terms["source"] = -1
        return Regression(factors, terms, np.zeros((len(terms), 2))), values.copy()
    blank = np.full((choice.lags, values.shape[1]), np.nan)
    fit = _Fit(factors.sources(np.vstack([blank, clean])), factors, choice)
    targets = np.flatnonzero(choice.targets)
    groups = np.array_split(targets, len(targets) // _TARGETS_AT_ONCE + 1)
    fit.terms[targets] = np.concatenate(workers.map(_Fit.choose, fit, groups))
    terms = fit.terms[:, : max(int((fit.terms["source"] >= 0).sum(axis=1).max()), 1)].copy()
    chosen = np.flatnonzero(terms["source"][:, 0] >= 0)
    slopes = np.zeros((len(terms), robust.FOLDS + 1, terms.shape[1] + 1))
    grams = fit.grams(chosen, terms[chosen], is_final=True, pooled=1 if choice.favoured is None else 4)
    total = grams.sum(axis=1, keepdims=True)
    slopes[chosen] = _slopes(np.concatenate([robust.without_each_fold(grams), total], axis=1))
    # Leaving a block out of the mean as well would make blocks seem to differ more than they do.
    means = total[:, :, 0] / np.maximum(total[:, :, 0, :1], 1)
    slopes[chosen, :, 0] = means[..., -1] - (slopes[chosen, :, 1:] * means[..., 1:-1]).sum(axis=2)

    sources, residuals = factors.sources(np.vstack([blank, values])), np.empty(values.shape)
    places = places_of(np.arange(len(terms)), len(terms))
    for fold, (start, stop) in enumerate(zip(fit.edges[:-1], fit.edges[1:], strict=True)):
        subtract(
            terms, slopes[:, fold].copy(), places, sources[start : stop + choice.lags], residuals[start:stop]
        )
    terms["doubt"] = (
        _doubts(terms, slopes) / (_LARGEST_DOUBT * np.maximum(robust.spreads(residuals), 1e-9))[:, None]
    )
    return Regression(factors, terms, slopes[:, -1].copy()), residuals


def _doubts(terms: Terms, slopes: Floats) -> Floats:
    """A line errs by its slope's error, here the jackknife's.

    A curve may do anything where it was not seen.
    """
    errors = np.sqrt(robust.FOLDS - 1) * slopes[:, :-1, 1:].std(axis=1)
    return np.asarray(errors + np.abs(slopes[:, -1, 1:]) * (terms["shape"] != Shape.LINE))


def _slopes(grams: Floats) -> Floats:
    """The target is the last of each matrix of products."""
    inner = grams[..., :-1, :-1]
    return np.asarray(
        np.linalg.solve(inner + 1e-9 * np.eye(inner.shape[-1]) * (1 + inner), grams[..., :-1, -1:])[..., 0]
    )


def _held_out_errors(grams: Floats) -> Floats:
    weights = _slopes(robust.without_each_fold(grams))
    weights = np.concatenate([weights, -np.ones((*weights.shape[:2], 1))], axis=2)
    errors = np.einsum("jfa,jfab,jfb->j", weights, grams, weights)
    return np.asarray(errors + 1e-9 * grams[:, :, -1, -1].sum(axis=1) + 1e-300)


def _spectra(series: Floats) -> Floats:
    """Series x frequency: shares of the variance."""
    powers = np.abs(np.fft.rfft(np.nan_to_num(series - robust.means(series)).T)) ** 2
    return np.asarray(powers / np.maximum(powers.sum(axis=1, keepdims=True), 1e-300))


def _oscillates(spectra: Floats) -> Flags:
    lines = spectra[:, 3:-2] + spectra[:, 4:-1] + spectra[:, 5:]
    return np.asarray(lines.max(axis=1, initial=0) > np.maximum(0.25, spectra[:, :4].sum(axis=1)))


class _Fit:
    def __init__(self, sources: Floats, factors: Factors, choice: Choice) -> None:
        self._sources, self._series = sources, np.ascontiguousarray(sources.T)
        self._loadings, self._choice = factors.loadings, choice
        rows = len(sources) - choice.lags
        self.edges = robust.fold_edges(rows)
        self._rows = np.unique(
            np.linspace(
                0, rows - 1, min(rows, _ROWS_TO_CHOOSE // (1 + (len(choice.targets) > _VERY_WIDE)))
            ).astype(np.int64)
        )
        self._chosen = self._series.take((np.arange(choice.lags + 1)[:, None] + self._rows).ravel(), axis=1)
        """The rows that terms are chosen on: at the longest lag, then at each shorter one."""
        self.terms = np.zeros((len(choice.targets), MOST_TERMS), TERM)
        self.terms["source"] = -1
        self._quantiles = np.vstack(
            [
                np.fmin.reduce(sources),
                np.fmax.reduce(sources),
                robust.quantiles(robust.sample(sources), _KNOTS),
            ]
        )
        usable = np.flatnonzero(choice.sources)
        shapes = [(Shape.LINE, lag) for lag in range(choice.lags + 1)] + [(Shape.SQUARE, 0)]
        offers = np.concatenate([self._terms(usable, shape, lag) for shape, lag in shapes])
        self._offers = offers[(offers["lag"] == 0) | (offers["source"] < len(choice.targets))]
        self._offered = self._standard(self._offers)

    def grams(self, targets: Integers, terms: Terms, *, is_final: bool = False, pooled: int = 1) -> Floats:
        """Job x fold x the products of a constant, the terms and the target. Only the final fit has all
        rows."""
        series, per_lag = (self._series, 1) if is_final else (self._chosen, len(self._rows))
        folds = self.edges if is_final else np.searchsorted(self._rows, self.edges)
        starts = (self._choice.lags - np.arange(self._choice.lags + 1)) * per_lag
        first_taken = len(series) - len(self.terms)
        return _grams(series, starts, first_taken, targets, np.ascontiguousarray(terms), folds, pooled)

    def choose(self, targets: Integers) -> Terms:
        """Their terms. Those of other columns are neither read nor written."""
        choice, size, active = self._choice, 0, targets
        for source in () if choice.forced is None else choice.forced[: MOST_TERMS - 2]:
            self.terms[active, size] = self._terms(np.array([source]), Shape.LINE, 0)
            size += 1
        while len(self._offers) and len(active) and size < MOST_TERMS:
            residuals = self._residuals(active, size)
            nominees = self._nominees(active, size, residuals)
            worth = self._worth(active, size, nominees, residuals)
            taken = worth.max(axis=1) > 0
            active = active[taken]
            self.terms[active, size] = nominees[taken, worth[taken].argmax(axis=1)]
            size += 1
        return self.terms[targets]

    def _terms(self, sources: Integers, shape: Shape, lag: int) -> Terms:
        terms = np.zeros(sources.shape, TERM)
        terms["source"], terms["shape"], terms["lag"] = sources, shape, lag
        terms["low"], terms["high"] = self._quantiles[:2, sources]
        return terms

    def _standard(self, terms: Terms) -> Floats:
        """Term x chosen row, centred and of length one, with zero for missing."""
        by_lag = self._chosen.reshape(len(self._chosen), -1, len(self._rows))
        values = by_lag.astype(np.float32)[terms["source"], self._choice.lags - terms["lag"]]
        values[terms["shape"] == Shape.SQUARE] **= 2
        return _unit(values)

    def _residuals(self, active: Integers, size: int) -> Floats:
        """Row x active column."""
        if not size:
            return self._sources[self._choice.lags :, active]
        terms, residuals = self.terms[active, :size], np.empty((self.edges[-1], len(active)))
        slopes = np.ascontiguousarray(_slopes(self.grams(active, terms).sum(axis=1)))
        subtract(terms, slopes, places_of(active, len(self.terms)), self._sources, residuals)
        return residuals

    def _nominees(self, active: Integers, size: int, residuals: Floats) -> Terms:
        """Active column x nominee: the offers most like its residual, the factors, and bends in its first
        term."""
        offers, columns = self._offers, len(self.terms)
        left = _unit(residuals[self._rows].T.astype(np.float32, "C"))
        best = np.empty((len(active), min(_NOMINEES, len(offers))), np.int64)
        likeness = np.abs(left @ self._offered.T)
        likeness[(offers["source"] == active[:, None]) | (offers["source"] >= columns)] = -1
        for place in range(best.shape[1]):
            best[:, place] = likeness.argmax(axis=1)
            likeness[np.arange(len(active)), best[:, place]] = -2
        groups = [offers[np.sort(best)], np.tile(offers[offers["source"] >= columns], (len(active), 1))]
        if size:
            bends = np.repeat(self.terms[active, :1], len(_KNOTS), axis=1)
            bends["shape"], bends["knot"] = Shape.HINGE, self._quantiles[2:, bends["source"][:, 0]].T
            groups.append(bends)
        nominees = np.hstack(groups)
        jobs, places = np.nonzero(nominees["source"] >= columns)
        nominees["own"][jobs, places] = self._loadings[
            nominees["source"][jobs, places] - columns, active[jobs]
        ]
        return nominees

    def _values_left(self, residual: Floats, term: Terms) -> float:
        """Bartlett's count for what a straight line leaves. A true relation leaves nothing slow."""
        if term["shape"] != Shape.LINE or term["lag"] or term["source"] >= len(self.terms):
            return 0.0
        pair = np.column_stack([residual, self._sources[self._choice.lags :, term["source"]]])
        own, other = np.nan_to_num(pair - robust.means(pair)).T
        # The row before has none of the source's own noise, which would flatten the slope.
        slope = own[1:] @ other[:-1] / max(other[1:] @ other[:-1], 1e-9)
        left = _spectra((own - slope * other)[:, None])[0]
        return float(len(own) / max(left @ _spectra(pair[:, 1:])[0] * len(left), 1))

    def _worth(self, active: Integers, size: int, nominees: Terms, residuals: Floats) -> Floats:
        """The share of the held-out error that each nominee removes, in nats a row; zero unless it is
        taken."""
        each, choice = nominees.shape[1], self._choice
        targets, added = np.repeat(active, each), nominees.ravel()
        grams = self.grams(targets, np.column_stack([self.terms[targets, :size], added]))
        without = np.delete(np.delete(grams, size + 1, axis=2), size + 1, axis=3)
        gains = np.log(np.maximum(_held_out_errors(without) / np.abs(_held_out_errors(grams)), 1))
        counts = grams[:, :, 0, 0].sum(axis=1)
        independent = counts * self.edges[-1] / len(self._rows)
        favoured = np.zeros(len(added), np.bool_)
        if choice.favoured is not None:
            # Bartlett's count of independent values. Two oscillations of one period have hardly any.
            own = np.repeat(_spectra(residuals), each, axis=0)
            nominated, places = np.unique(added["source"], return_inverse=True)
            independent = independent / np.maximum(
                (own * _spectra(self._sources[choice.lags :, nominated])[places]).sum(axis=1) * own.shape[1],
                1,
            )
            sources = added["source"].tolist()
            favoured = np.array(
                [source in choice.favoured[target] for source, target in zip(sources, targets, strict=True)]
            )
            favoured &= gains > _LEAST_GAIN_IF_FAVOURED
            for job in np.flatnonzero(
                ~favoured & (gains > max(_LEAST_GAIN_IF_CLOSE, 2 * _NATS_IF_CLOSE / len(residuals)))
            ).tolist():
                values = self._values_left(residuals[:, job // each], added[job])
                favoured[job] = values * gains[job] / 2 > _NATS_IF_CLOSE
            favoured &= ~_oscillates(own)
        rivals = np.where(added["source"] >= len(self.terms), 1, len(self._offers))
        earned = favoured | (np.minimum(independent, counts) * gains / 2 > np.log(rivals) + _SPARE_NATS)
        present = np.count_nonzero(~np.isnan(self._chosen[active, -len(self._rows) :]), axis=1)
        enough = counts >= np.maximum(_LEAST_KEPT * np.repeat(present, each), _VALUES_PER_TERM * (size + 1))
        taken = earned & enough & (gains > _LEAST_GAIN) & (added["source"] != targets)
        return np.asarray(gains * taken).reshape(-1, each)


def _unit(series: Values) -> Values:
    """Alters `series`."""
    missing = np.isnan(series)
    series[missing] = 0
    series -= series.sum(axis=1, keepdims=True) / np.maximum(
        series.shape[1] - missing.sum(axis=1, keepdims=True), 1
    )
    series[missing] = 0
    series /= np.maximum(np.sqrt(np.einsum("ij,ij->i", series, series)), 1e-20)[:, None]
    return series


@kernel
def _grams(
    series: Floats,
    starts: Integers,
    first_taken: int,
    targets: Integers,
    terms: Terms,
    folds: Integers,
    pooled: int,
) -> Floats:
    """`starts` is where the rows begin in each series, at each lag."""
    size, rows = terms.shape[1] + 2, folds[-1]
    grams, design = np.zeros((len(targets), len(folds) - 1, size, size)), np.empty((size, rows))
    present, last = design[0], design[size - 1]
    for job in range(len(targets)):
        target, taken = series[targets[job], starts[0] :], series[first_taken + targets[job], starts[0] :]
        for place in range(rows):
            last[place], present[place] = target[place], target[place] == target[place]
        for index in range(1, size - 1):
            term, cells = terms[job, index - 1], design[index]
            source, own, shape, knot = (
                series[term.source, starts[term.lag] :],
                term.own,
                term.shape,
                term.knot,
            )
            is_used = term.source >= 0
            for place in range(rows):
                value = source[place] - own * taken[place]
                value = value if is_used else 0.0
                cells[place] = shaped(value, shape, knot)
                present[place] *= value == value
        for index in range(1, size):
            cells = design[index]
            for place in range(rows):
                cells[place] = cells[place] if present[place] else 0.0
        for index in range(size if pooled > 1 else 0):
            for place in range(rows // pooled):
                total = 0.0
                for member in range(place * pooled, (place + 1) * pooled):
                    total += design[index, member]
                design[index, place] = total
        for fold in range(len(folds) - 1):
            start, stop = folds[fold] // pooled, folds[fold + 1] // pooled
            for first in range(size):
                for second in range(first + 1):
                    product = inner_product(design[first, start:stop], design[second, start:stop])
                    grams[job, fold, first, second] = grams[job, fold, second, first] = product
    return grams
