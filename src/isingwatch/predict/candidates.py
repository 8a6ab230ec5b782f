"""All the terms that a column could have, and the few that are most like what is left of it."""

from itertools import count

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers, Values
from isingwatch.core.compiling import summing_kernel
from isingwatch.core.workers import Workers
from isingwatch.predict.design import Design
from isingwatch.predict.regression import TERM, Shape, Terms
from isingwatch.stats.products import Panels
from isingwatch.stats.series import centred

_NOMINEES = 4
_AT_ONCE = 256


def beside(*terms: Terms) -> Terms:
    """As `np.hstack`, which is slow to agree on a type that has fields."""
    return np.concatenate(terms, axis=-1, dtype=TERM)


def terms_of(sources: Integers, shape: Shape = Shape.LINE, lag: int = 0) -> Terms:
    terms = np.zeros(sources.shape, TERM)
    terms["source"], terms["shape"], terms["lag"] = sources, shape, lag
    return terms


class Candidates:
    """Each usable column at every lag and squared, and each factor plain and squared."""

    def __init__(self, design: Design, usable: Flags, lags: int, workers: Workers) -> None:
        self._design, self._usable, self._columns = design, usable, np.flatnonzero(usable)
        shapes = [(Shape.LINE, lag) for lag in range(lags + 1)] + [(Shape.SQUARE, 0)]
        self._terms = beside(*(terms_of(self._columns, *each) for each in shapes))
        factors = design.columns + np.arange(len(design.factors))
        self._factors = beside(terms_of(factors), terms_of(factors, Shape.SQUARE))
        groups = np.split(self._terms, range(_AT_ONCE, len(self._terms), _AT_ONCE))
        self._series = workers.local.map(_lay_out, design, groups)

    def __len__(self) -> int:
        return len(self._terms) + len(self._factors)

    def nominees(self, targets: Integers, terms: Terms, slopes: Floats) -> Terms:
        """Target x nominee, given the terms that each has so far. Every factor is one."""
        left = Panels(_rounded(self._design.residuals(targets, terms, slopes))[0].T)
        likeness = np.empty((len(targets), len(self._terms)), np.float32)
        for start, (series, scales) in zip(count(0, _AT_ONCE), self._series):
            sums = np.abs(left.times(series)).astype(np.float32)
            np.multiply(sums, scales, out=likeness[:, start : start + _AT_ONCE])
        # A column is no term of its own.
        by_shape = likeness.reshape(len(targets), -1, len(self._columns))
        jobs = self._usable[targets].nonzero()[0]
        by_shape[jobs, :, np.searchsorted(self._columns, targets[jobs])] = -1
        best = np.empty((len(targets), min(_NOMINEES, len(self._terms))), np.int64)
        for place in range(best.shape[1]):
            best[:, place] = likeness.argmax(axis=1)
            likeness[np.arange(len(targets)), best[:, place]] = -2
        factors, loadings = np.tile(self._factors, (len(targets), 1)), self._design.factors.loadings
        factors["own"] = loadings[factors["source"] - self._design.columns, targets[:, None]]
        return beside(self._terms[np.sort(best)], factors)


def _lay_out(design: Design, terms: Terms) -> tuple[Panels, Values]:
    """Their series, and what gives each a length of one."""
    series = np.empty((len(terms), design.rows), np.float32)
    for lag in set(terms["lag"].tolist()):
        series[terms["lag"] == lag] = design.sources(terms["source"][terms["lag"] == lag], lag)
    series[terms["shape"] == Shape.SQUARE] **= 2
    rounded, scales = _rounded(series)
    return Panels(rounded.T), scales


def _rounded(series: Values) -> tuple[Values, Values]:
    """Centred, and scaled to whole numbers that fill a byte. That is fine enough to nominate by.

    Also what gives each a length of one.
    """
    rounded, scales = np.empty(series.shape, np.int8), np.empty(len(series), np.float32)
    _round(centred(series), rounded, scales)
    return rounded, scales


@summing_kernel
def _round(series: Values, rounded: Values, scales: Values) -> None:
    for own in range(len(series)):
        # Sizes are in the order of their bits, and whole numbers are compared in vectors.
        bits, highest, squares = series[own].view(np.int32), np.int32(0), np.float32(0)
        for row in range(len(bits)):
            highest = max(highest, np.int32(bits[row] & 0x7FFFFFFF))
        scale = np.float32(127 / max(float(np.int32(highest).view(np.float32)), 1e-15))
        for row in range(len(bits)):
            whole = np.rint(series[own, row] * scale)
            rounded[own, row], squares = np.int32(whole), squares + whole * whole
        scales[own] = 1 / np.sqrt(max(float(squares), 1.0))
