"""Four views of each column: what is left of it when more and more is allowed for."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers
from isingwatch.core.workers import HERE, Workers
from isingwatch.learned.values.features import robust
from isingwatch.learned.values.features.cycle import fit_cycle
from isingwatch.learned.values.features.factors import MOST_FACTORS, Factors
from isingwatch.learned.values.features.past import REACH
from isingwatch.learned.values.features.past_fit import fit_past, spacings
from isingwatch.learned.values.features.regression import Regression, Shape
from isingwatch.learned.values.features.selection import Choice, fit_regression

_LEAST_SPREAD = 1e-4
"""Of the column's own: a column that is a sum of others has only rounding left."""
PACE_ROWS = 256
MEAN_ROOT = 0.822
"""Of the size of a standard normal value."""
_COINTEGRATED, _PER_REGRESSOR = 3.4, 0.6
"""Near the 1% points of Engle and Granger's test."""
_OUTER = 0.05
_TIGHT = 0.15
"""Of its spread: the most that the others may leave of a walk, if it is to be held to them."""
LEAD = 2 * PACE_ROWS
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
        self._gaps = np.minimum(spacings(raw), REACH) * roles.stepped
        quantities = self.quantities(np.vstack([np.full((REACH, raw.shape[1]), np.nan), raw]))
        clean = robust.without_spikes(quantities)
        self.centres = robust.means(clean)
        # A power of two near the column's size keeps its squares within range, and loses no digit.
        sizes = np.ldexp(1.0, np.frexp(robust.means(np.abs(clean - self.centres)))[1])
        self.units = sizes * np.sqrt(robust.means(((clean - self.centres) / sizes) ** 2))
        self.units[self.units == 0] = 1
        values, clean = ((table - self.centres) / self.units for table in (quantities, clean))

        self.spans = len(raw) - np.isnan(raw).argmin(axis=0)
        """For each column, the rows since its first value."""
        self.lacks_cycle = roles.watched & (self.spans < min(max(periods, default=0), len(raw)))
        """The columns that have not yet been through a whole cycle, and so may drift anywhere."""
        self.cycle = None
        if periods:
            self.cycle, usual = fit_cycle(clean, rows, periods)
            self.cycle[:, roles.given] = usual[:, roles.given] = 0
            values, clean = values - usual, clean - usual
        self.given = None
        if roles.given.any():
            choice = Choice(~roles.given, roles.given, lags, forced=np.flatnonzero(roles.given))
            self.given, values = fit_regression(clean, values, Factors.none(raw.shape[1]), choice, workers)
            values[:, roles.given] = np.nan
            clean = robust.without_spikes(values)

        self.past, innovations = fit_past(clean, values, self.lacks_cycle)
        self.innovation_units = np.maximum(robust.spreads(innovations), _LEAST_SPREAD)
        innovations /= self.innovation_units
        # A price's steps grow with it. Its pace, their recent size, is taken out.
        self.paced = np.flatnonzero(
            self.past.roams & self.past.steps_alone & (np.fmin.reduce(quantities) > 0)
        )
        innovations[:, self.paced] /= paces(innovations[:, self.paced])

        self.residual, residuals = self._neighbours(
            robust.tamed(innovations), innovations, roles.watched, None, workers
        )
        walks = self.past.wanders & self.past.steps_alone
        favoured = [set() if walks[column] else own for column, own in enumerate(self._related(len(walks)))]
        self.balance, balances = self._neighbours(
            clean, values, roles.watched & self.past.remembers, favoured, workers
        )
        views = np.stack([values, balances, innovations, residuals], axis=1)
        self.offsets = np.stack([robust.centres(views[:, view]) for view in View])
        views -= self.offsets
        self.spreads = np.stack([np.maximum(robust.spreads(views[:, view]), _LEAST_SPREAD) for view in View])
        self.spreads[View.INNOVATION :] = self.spreads[View.INNOVATION :].clip(
            _LEAST_SPREAD / self.innovation_units
        )
        views /= self.spreads
        self.baseline = views
        """Row x view x column, in spreads. Each row is predicted by a fit to others."""
        self.bends: list[int] = np.flatnonzero(
            np.count_nonzero(self.balance.terms["shape"] != Shape.LINE, axis=1) > 1
        ).tolist()
        self._inner = robust.quantiles(robust.sample(self.baseline[:, View.VALUE]), [_OUTER, 1 - _OUTER])
        self.is_new = np.stack([~walks, self._balanced(), self.past.remembers, self.residual.predicts])
        """View x column: whether a view is worth watching beside those before it."""

    @cached_property
    def unevenness(self) -> Floats:
        """For each column: how much its innovations' size varies from spell to spell, over that of noise."""
        return robust.unevenness(self.baseline[:, View.INNOVATION])

    def quantities(self, raw: Floats) -> Floats:
        """Of the rows after the first `REACH`."""
        quantities = raw[REACH:].copy()
        for gap in np.unique(self._gaps[self._gaps > 0]):
            quantities[:, self._gaps == gap] -= raw[REACH - gap : len(raw) - gap, self._gaps == gap]
        return quantities

    def off_the_curve(self, views: Floats) -> Flags:
        """Row x column. A relation that bends may saturate where the baseline seldom went, unseen."""
        found = np.zeros(views[:, View.VALUE].shape, np.bool_)
        outer = (views[:, View.VALUE] < self._inner[0]) | (views[:, View.VALUE] > self._inner[1])
        first = self.balance.terms["source"][self.bends, 0]
        found[:, self.bends] = (
            outer[:, self.bends] | outer[:, np.where(first < len(self.centres), first, self.bends)]
        )
        return found

    def _balanced(self) -> Flags:
        """The columns that keep to the others.

        Enough regressors make any wandering one seem to, for a while.
        """
        if not self.balance.predicts.any():
            return self.balance.predicts
        bar = _COINTEGRATED + _PER_REGRESSOR * (self.balance.terms["source"] >= 0).sum(axis=1)
        left = robust.without_spikes(self.baseline[:, View.BALANCE, self.balance.predicts])
        returning = np.zeros(len(bar))
        returning[self.balance.predicts] = fit_past(left, left)[0].returning
        returns = returning > np.where(self.past.returning > bar, 0, bar)
        loose = (
            self.past.roams
            & self.past.steps_alone
            & (self.spreads[View.BALANCE] > _TIGHT * self.spreads[View.VALUE])
        )
        return np.asarray(self.balance.predicts & returns & ~loose)

    def _neighbours(
        self, clean: Floats, values: Floats, targets: Flags, favoured: list[set[int]] | None, workers: Workers
    ) -> tuple[Regression, Floats]:
        factors = Factors.of(clean) if targets.any() else Factors.none(len(targets))
        sources = np.append(~self.roles.given, np.ones(len(factors), np.bool_))
        return fit_regression(
            clean, values, factors, Choice(targets, sources, self.lags, favoured=favoured), workers
        )

    def _related(self, columns: int) -> list[set[int]]:
        """For each column, the sources whose innovations predict its own. Any factor stands for all."""
        related = [set(sources[sources >= 0].tolist()) for sources in self.residual.terms["source"]]
        return [
            own | set(range(columns, columns + MOST_FACTORS)) if max(own, default=0) >= columns else own
            for own in related
        ]


def paces(innovations: Floats) -> Floats:
    """For each row, the size of the innovations before it. Their roots are averaged, to be robust."""
    present = innovations == innovations
    # Whole numbers, so that the sums do not depend on where they start.
    roots = np.rint(np.sqrt(np.abs(np.where(present, innovations, 0)).clip(0, 1e12)) * 2**12 / MEAN_ROOT)
    totals = np.cumsum([roots, present], axis=1)
    totals[:, PACE_ROWS:] -= totals[:, :-PACE_ROWS].copy()
    return np.asarray((((totals[0] - roots) / 2**12 + 4) / (totals[1] - present + 4)) ** 2)
