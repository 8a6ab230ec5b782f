"""The figures of a change, plainly: anyone can work them out again from the rows that they are about."""

import numpy as np

from isingwatch.core.alarm import Change, Kind, Measure
from isingwatch.core.arrays import Floats, Integers
from isingwatch.diagnose.values.hypotheses import delayed
from isingwatch.hindsight.viewing import Viewed
from isingwatch.predict import robust
from isingwatch.stats.correlation import correlations
from isingwatch.stats.naming import link_change, rounded


def plain_correlations(left: Floats, right: Floats) -> tuple[Floats, Floats]:
    """Pearson's, for columns of any size, and the rows behind each. One with no rows or no spread is NaN."""
    sides, varies = [], []
    for side in (left, right):
        centred = side - robust.means(side)
        sides.append(centred / np.fmax.reduce(np.abs(centred), initial=1e-300))
        varies.append(np.fmax.reduce(side) > np.fmin.reduce(side))
    found, rows = correlations(*sides)
    return np.where((rows > 2) & varies[0][:, None] & varies[1], found, np.nan), rows


class Figures:
    """Of two sets of places. The changes have positions among the nodes for names."""

    def __init__(self, viewed: Viewed, before: Integers, after: Integers, *, is_calm: bool = False) -> None:
        """If it `is_calm`, its correlations and spreads leave out lone wild cells."""
        self._viewed, self._sides, self._is_calm = viewed, (before, after), is_calm
        self._stepped, self._walks = viewed.predictor.roles.stepped, viewed.walks

    def series(self, nodes: list[int], *, steps: bool = False) -> list[Floats]:
        """For each side, place x node. Walks are always given by their steps, and with `steps` all are."""
        found = []
        for places in self._sides:
            values = np.full((places[-1] + 1 - places[0], len(nodes)), np.nan)
            values[places - places[0]] = self._viewed.values[places[:, None], nodes]
            values = robust.without_spikes(values) if self._is_calm else values
            # A step needs both of its rows to be on this side.
            values[np.ix_(places[np.diff(places, prepend=-2) > 1] - places[0], self._stepped[nodes])] = np.nan
            differenced = (self._walks[nodes] | steps) & ~self._stepped[nodes]
            found.append(np.where(differenced, values - delayed(values, 1), values))
        return found

    def is_flat(self, node: int) -> bool:
        """Whether it holds one value on a side, and so has no correlation there."""
        cells = (self._viewed.quantities[places, node] for places in self._sides)
        return not all(np.fmax.reduce(own) > np.fmin.reduce(own) for own in cells)

    def link(self, node: int, other: int, lag: int = 0, *, curved: bool = False) -> Change:
        nodes = [node, other]
        is_slow = (
            self._viewed.predictor.past.is_slow[nodes].all() and not self._viewed.two_valued[nodes].any()
        )
        steps = not curved and bool(is_slow or (self._stepped | self._walks)[nodes].any())
        sides = []
        for side in self.series(nodes, steps=steps):
            source = delayed(side[:, 1:], lag)
            found, rows = plain_correlations(
                side[:, :1], (source - robust.means(source)) ** 2 if curved else source
            )
            sides.append((found.item(), rows.item()))
        change = link_change((other, node) if lag or curved else tuple(sorted(nodes)), *sides)
        measure: Measure | None = "square" if curved else "steps" if steps else None
        return Change(change.nodes, change.kind, change.before, change.after, lag=lag, measure=measure)

    def level(self, node: int) -> Change:
        """Its means. On a trend they would not show a step, and the two lines' ends do."""
        viewed = self._viewed
        if viewed.two_valued[node]:
            cells = (viewed.quantities[places, node] for places in self._sides)
            before, after = (
                round(float(robust.means(1.0 * (own[own == own] == viewed.ups[node]))), 4) for own in cells
            )
            return Change((node,), "shifted", before, after)
        if node in viewed.trends:
            before, after = (float(line(self._sides[1][0])) for line in self._lines(node))
        else:
            before, after = (float(robust.means(viewed.values[places, node])) for places in self._sides)
        measure: Measure = "increase" if self._stepped[node] else "level"
        return Change((node,), "shifted", *rounded(before, after), measure=measure)

    def slope(self, node: int) -> Change:
        before, after = (float(line.deriv()(0)) for line in self._lines(node))
        return Change((node,), "shifted", *rounded(before, after), measure="increase")

    def spreads(self, nodes: list[int]) -> Floats:
        """Side x node: standard deviations. Those of a slow or sloping column are of its steps."""
        slow = self._viewed.predictor.past.is_slow[nodes] | np.isin(nodes, list(self._viewed.trends))
        found = []
        for values, steps in zip(self.series(nodes), self.series(nodes, steps=True), strict=True):
            cells = np.where(slow, steps, values)
            count = robust.counts(cells)
            found.append(
                np.sqrt(robust.means((cells - robust.means(cells)) ** 2) * count / (count - 1).clip(1))
            )
        return np.array(found)

    def spread(self, node: int) -> Change:
        before, after = self.spreads([node])[:, 0].tolist()
        kind: Kind = "noisier" if after > before else "quieter"
        return Change((node,), kind, *rounded(before, after), measure="spread")

    def _lines(self, node: int) -> list[np.polynomial.Polynomial]:
        lines = []
        for places in self._sides:
            values = self._viewed.values[places, node]
            seen = values == values
            is_line = np.count_nonzero(seen) > 1
            line = np.polynomial.Polynomial
            lines.append(line.fit(places[seen], values[seen], 1) if is_line else line(robust.means(values)))
        return lines
