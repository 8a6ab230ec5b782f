"""Models that a budget searches coin by coin: with fields or cycles, or fitted to tables of several kinds."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from procedure_cases import chains

import isingwatch as iw


def as_they_are(rng, spins):
    return spins


def sticky(rng, spins):
    """Four rows in five repeat the one before."""
    fresh = rng.random(len(spins)) < 0.2
    return spins[np.maximum.accumulate(np.arange(len(spins)) * fresh)]


def prices(rng, spins):
    """Random walks whose steps have these signs, with one cell in twenty missing."""
    walks = (spins * rng.exponential(size=spins.shape)).cumsum(axis=0)
    return np.where(rng.random(spins.shape) < 0.05, np.nan, walks)


@dataclass(frozen=True)
class Case:
    truth: iw.Ising
    new_edge: tuple
    fitted_rows: int = 0
    """With none, the monitor is given the truth."""
    dress: Callable = as_they_are

    def changes(self):
        yield self.new_edge, self.truth.with_coupling(*self.new_edge, 0.8)
        yield (0, 1), self.truth.without_edge(0, 1)

    def run(self, rng, rows, changed=None, **settings):
        """The first alarm, or None, in so many rows after those of the fit."""
        spins = np.vstack(
            [self.truth.sample(self.fitted_rows, rng), (changed or self.truth).sample(rows, rng)]
        )
        table = self.dress(rng, spins)
        model = iw.fit(table[: self.fitted_rows]) if self.fitted_rows else self.truth
        alarms = iw.Monitor(model, first=True, **settings).update(table[self.fitted_rows :])
        return alarms[0] if alarms else None


def grid(rows, columns, coupling):
    nodes = rows * columns
    links = [(n, n + 1) for n in range(nodes) if (n + 1) % columns] + [
        (n, n + columns) for n in range(nodes - columns)
    ]
    return iw.Ising(nodes, dict.fromkeys(links, coupling))


CHAINS, GRID = chains(4, 8, 0.8), grid(5, 5, 0.35)
CASES = {
    "The chains, with fields of ±0.2": Case(iw.Ising(32, CHAINS.couplings, [0.2, -0.2] * 16), (7, 8)),
    "A 5 x 5 grid of 0.35": Case(GRID, (0, 24)),
    "The chains, fitted to 500 rows": Case(CHAINS, (7, 8), 500),
    "The chains, fitted to 5,000 rows": Case(CHAINS, (7, 8), 5000),
    "The grid, wrongly fitted as a forest to 5,000 rows": Case(GRID, (0, 24), 5000),
    "The chains as steps of prices with gaps, 5,000 rows": Case(CHAINS, (7, 8), 5000, prices),
    "The chains with 4 rows in 5 repeated, 5,000 rows": Case(CHAINS, (7, 8), 5000, sticky),
}
