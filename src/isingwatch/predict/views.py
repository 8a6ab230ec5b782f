"""Four views of each column: what is left of it when more and more is allowed for."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers, Values
from isingwatch.core.compiling import lean_kernel
from isingwatch.core.workers import HERE, Workers
from isingwatch.predict import robust
from isingwatch.predict.factor_fit import fit_factors
from isingwatch.predict.factors import Factors
from isingwatch.predict.past import REACH
from isingwatch.predict.past_fit import fit_past, returning
from isingwatch.predict.regression import Regression, Shape
from isingwatch.predict.selection import Choice, fit_regression
from isingwatch.predict.standardising import (
    LEAST_SPREAD,
    quantities_of,
    scale_innovations,
    standardise,
)
from isingwatch.predict.volatility import VOLATILITY_ROWS

_COINTEGRATED, _PER_REGRESSOR = 3.4, 0.6
"""Near the 1% points of Engle and Granger's test."""
FARTHEST = 1e4
"""In spreads: the most that any cell counts for."""
_OUTER, _FAINT = 0.05, 1.05
_TIGHT = 0.15
"""Of its spread: the most that the others may leave of a walk, if it is to be held to them."""
_CELLS_AT_ONCE, _ROWS_TO_TURN = 2**18, 256
"""Turning columns into rows is slow unless it reads a good stretch of each."""
LEAD = 2 * VOLATILITY_ROWS
"""So many earlier rows settle a row's views."""


class View(IntEnum):
    VALUE = 0
    """Less its cycle, and what the given columns explain."""
    BALANCE = 1
    """The value, less what the other columns' values predict."""
    INNOVATION = 2
    """The value, less what its own past predicts."""
    RESIDUAL = 3
    """The innovation, less what the other columns' innovations predict."""


@dataclass(frozen=True)
class Roles:
    """For each column."""

    watched: Flags
    given: Flags
    stepped: Flags
    """It is read by its steps, as a running total is."""


class Predictor:
    """Fitted to `raw`, whose rows have these numbers. A row of NaN parts two recordings."""

    def __init__(
        self,
        raw: Floats,
        rows: Integers,
        roles: Roles,
        lags: int,
        periods: tuple[int, ...],
        workers: Workers = HERE,
    ) -> None:
        self.roles, self.lags = roles, lags
        standard = standardise(raw, rows, periods, roles.stepped, roles.given, workers)
        values, spikes, self._gaps, self.centres, self.units, cycle, self.spans, is_positive = standard
        self.cycle = np.ascontiguousarray(cycle) if periods else None
        self.lacks_cycle = roles.watched & (self.spans < min(max(periods, default=0), len(raw)))
        """The columns that have not yet been through a whole cycle, and so may drift anywhere."""
        self.given = None
        if roles.given.any():
            choice = Choice(~roles.given, roles.given, lags, forced=np.flatnonzero(roles.given))
            clean, none = robust.without(values, spikes), Factors.none(raw.shape[1])
            self.given, values = fit_regression(clean, values, none, choice, workers)
            values[:, roles.given] = np.nan
            [spikes] = workers.across(lambda block: [robust.spikes(block)], values)

        self.past, innovations = fit_past(values, spikes, self.lacks_cycle, workers)
        # A price's steps grow with it. Its pace, their recent size, is taken out.
        is_paced = self.past.roams & self.past.steps_alone & is_positive
        self.paced = np.flatnonzero(is_paced)
        self.innovation_units, wild = workers.across(scale_innovations, innovations, is_paced)

        self.residual, residuals = self._neighbours(innovations, wild, roles.watched, None, workers)
        walks = self.past.wanders & self.past.steps_alone
        related = np.where(walks[:, None], -1, self.residual.terms["source"])
        # With hardly any memory, a column's balance would only repeat its residual.
        is_lasting = self.past.remembers & (self.past.most_doubt >= _FAINT)
        self.balance, balances = self._neighbours(
            values, spikes, roles.watched & is_lasting, related, workers
        )
        self._lay_out([values, balances, innovations, residuals], workers)
        self.bends: list[int] = np.flatnonzero(
            np.count_nonzero(self.balance.terms["shape"] != Shape.LINE, axis=1) > 1
        ).tolist()
        self._inner = np.zeros((2, raw.shape[1]))
        if self.bends:
            inner = robust.quantiles(robust.sample(self.baseline[:, View.VALUE]), [_OUTER, 1 - _OUTER])
            self._inner = np.array(robust.loosened(inner), float, order="C")
        first, self._partners = self.balance.terms["source"][self.bends, 0], np.full(raw.shape[1], -1)
        """For each column that bends, the one that it bends with."""
        self._partners[self.bends] = np.where(first < raw.shape[1], first, self.bends)
        balanced = self._balanced(balances, workers)
        self.is_new = np.stack([~walks, balanced, self.past.remembers, self.residual.predicts])
        """View x column: whether a view is worth watching beside those before it."""

    def _lay_out(self, tables: list[Values], workers: Workers) -> None:
        """Centre and scale these views."""
        differs = np.stack([self.balance.predicts, self.past.remembers, self.residual.predicts])
        *figures, spells = workers.across(_measure, differs, self.innovation_units, *tables)
        self.offsets, self.spreads, self.log_sizes = (np.ascontiguousarray(each) for each in figures)
        """View x column. The last is the mean of `log(1 + x**2)`, in spreads."""
        self.unevenness = robust.unevenness(spells)
        """For each column: how much its innovations' size varies from spell to spell, over that of noise."""
        self.baseline: Values = np.empty((len(tables[0]), *self.offsets.shape), np.float32)
        """Row x view x column, in spreads. Each row is predicted by a fit to others."""
        self._present = np.empty((len(View), -(-len(self.units) // 8), len(self.baseline)), np.uint8)
        offsets, spreads = self.offsets.astype(np.float32), self.spreads.astype(np.float32)

        def fill(_: None, rows: slice) -> None:
            views = self.baseline[rows]
            for view in View:
                views[:, view] = tables[view][rows]
            views -= offsets
            views /= spreads
            views.clip(-robust.LARGEST, robust.LARGEST, out=views)
            self._present[..., rows] = np.packbits(views == views, axis=2).transpose(1, 2, 0)

        workers.local.map(fill, None, self.stretches(fewest=_ROWS_TO_TURN))

    def counts(self, members: Flags) -> Integers:
        """Row x view: how many cells of the baseline are there, among these view x column."""
        wanted = np.packbits(members, axis=1)[:, :, None]
        return np.asarray(np.bitwise_count(self._present & wanted).sum(axis=1, dtype=np.int32).T)

    def through(self, function: Callable[[Floats], Values], lead: int = 0) -> Values:
        """`function(baseline)`, which has no row for the first `lead`.

        It is given a few rows at a time in double precision, and its figures are kept in single.
        """
        found = None
        for rows in self.stretches(lead):
            some = function(self.baseline[rows].astype(float))
            if found is None:
                kind = np.float32 if some.dtype == float else some.dtype
                found = np.empty((len(self.baseline) - lead, *some.shape[1:]), kind)
            found[rows.start : rows.start + len(some)] = some
        assert found is not None
        return found

    def stretches(self, lead: int = 0, fewest: int = 32) -> list[slice]:
        """Of the baseline's rows, that fit in the cache. Each overlaps the last by `lead`."""
        step = max(_CELLS_AT_ONCE // self.baseline[0].size, fewest)
        return [
            slice(start, start + step + lead) for start in range(0, max(len(self.baseline) - lead, 1), step)
        ]

    @property
    def longest_step(self) -> int:
        """In rows, among the columns that are read by their steps."""
        return int(self._gaps.max())

    def quantities(self, raw: Floats, lead: int = REACH) -> Floats:
        """Of the rows after the first `lead`."""
        return quantities_of(raw, self._gaps, lead)

    def blank_off_the_curve(
        self, views: Floats, which: Integers, columns: Integers, features: Floats
    ) -> None:
        """A relation that bends may saturate where the baseline seldom went, unseen.

        `features` is row x feature, each about one of these views and columns.
        """
        _blank(np.ascontiguousarray(views), which, columns, self._partners, self._inner, features)

    def _balanced(self, balances: Values, workers: Workers) -> Flags:
        """The columns that keep to the others.

        Enough regressors make any wandering one seem to, for a while.
        """
        if not self.balance.predicts.any():
            return self.balance.predicts
        bar = _COINTEGRATED + _PER_REGRESSOR * (self.balance.terms["source"] >= 0).sum(axis=1)
        [pulls] = workers.across(_pulls, balances, self.balance.predicts)
        returns = pulls > np.where(self.past.returning > bar, 0, bar)
        loose = (
            self.past.roams
            & self.past.steps_alone
            & (self.spreads[View.BALANCE] > _TIGHT * self.spreads[View.VALUE])
        )
        return np.asarray(self.balance.predicts & returns & ~loose)

    def _neighbours(
        self, values: Values, wild: Flags, targets: Flags, related: Integers | None, workers: Workers
    ) -> tuple[Regression, Values]:
        clean = robust.without(values, wild) if targets.any() else values
        factors = fit_factors(clean, workers) if targets.any() else Factors.none(len(targets))
        choice = Choice(targets, ~self.roles.given, self.lags, related=related)
        return fit_regression(clean, values, factors, choice, workers)


@lean_kernel
def _blank(
    views: Floats, which: Integers, columns: Integers, partners: Integers, inner: Floats, features: Floats
) -> None:
    for feature in range(len(columns)):
        column = columns[feature]
        for row in range(
            len(features) if partners[column] >= 0 and which[feature] != View.VALUE.value else 0
        ):
            for own in column, partners[column]:
                if (
                    views[row, View.VALUE.value, own] < inner[0, own]
                    or views[row, View.VALUE.value, own] > inner[1, own]
                ):
                    features[row, feature] = np.nan


def _measure(differs: Flags, innovation_units: Floats, *tables: Values) -> list[Floats]:
    """The centres, spreads and log sizes, each view x column, and the innovations' spells.

    `differs` says where each later view is not just the one that it comes from.
    """
    found = np.zeros((3, len(View), len(innovation_units)))
    origins = View.VALUE, View.VALUE, View.VALUE, View.INNOVATION
    for view, own, origin in zip(View, [slice(None), *differs], origins, strict=True):
        found[:, view] = found[:, origin]
        if view == View.INNOVATION:
            found[:2, view] /= innovation_units
        if (cells := robust.sample(tables[view].T[own].T)).size:
            centres = found[0, view, own] = robust.centres(cells)
            cells = cells - centres.astype(np.float32)
            found[1, view, own] = robust.spreads(cells)
        least = LEAST_SPREAD / np.minimum(innovation_units, 1) if view >= View.INNOVATION else LEAST_SPREAD
        found[1, view] = np.maximum(found[1, view], least)
        if cells.size:
            found[2, view, own] = robust.means(log_sizes(cells / found[1, view, own].astype(np.float32)))
    centres, spreads = found[:2, View.INNOVATION].astype(np.float32)
    return [*found, robust.spells((tables[View.INNOVATION] - centres) / spreads)]


def log_sizes(cells: Values) -> Values:
    return np.asarray(np.log(1 + np.square(cells.clip(-FARTHEST, FARTHEST))))


def _pulls(balances: Values, own: Flags) -> list[Floats]:
    """How surely each of its `own` columns returns to its mean."""
    pulls = np.zeros(len(own))
    if own.any():
        pulls[own] = returning(robust.without_spikes(balances.T[own].T))
    return [pulls]
