"""A score for every cell: its column's novelty, and what the monitor's views leave unexplained."""

from typing import NamedTuple

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Json, Values
from isingwatch.core.compiling import lean_kernel
from isingwatch.detect.novelty.columns import FARTHEST, Design
from isingwatch.detect.novelty.profile import Profile
from isingwatch.detect.novelty.search import LONG
from isingwatch.predict.columns.nodes import Nodes
from isingwatch.predict.views import Predictor, View

THOROUGH = Design(
    every=1,
    library=2048,
    delay=256,
    hold=1024,
    probe=2048,
    sample_every=16,
    fewest_samples=4,
    most_samples=256,
    floor=1.0,
)
SAMPLED = THOROUGH._replace(every=8, probe=512, sample_every=128, floor=1.5)
"""For a report. It keeps as many readings and samples, so either can go on from the other's state."""
NOVELTY_ROWS, VIEW_ROWS = 4, 16
"""The time constants of the moving averages. Novelty is already a figure of many rows."""
_FADED = 1e-9
"""An average this small is zero. Left to decay, it would become denormal, which is slow."""


class Viewed(NamedTuple):
    """Some rows as the monitor's model sees them."""

    views: Floats
    """Row x view x node."""
    predictor: Predictor
    nodes: Nodes
    prices: Integers
    """The nodes that have no usual level, and so are always somewhere new."""


class RowScorer:
    """Its figures depend only on earlier rows, and not on how those were cut into calls."""

    def __init__(self, columns: int, design: Design = THOROUGH) -> None:
        self._profile, self._every = Profile(columns, design), design.every
        self._novelty = np.zeros(columns)
        """On the last row that was searched. It stands until the next."""
        self._averages = np.zeros((columns, 1 + 2 * len(View)))
        """For each column: its novelty, then each view's mean and mean square."""
        self._last = np.full(columns, np.nan)

    def score(
        self, values: Values, viewed: Viewed | None = None, signs: tuple[Floats, Integers] | None = None
    ) -> tuple[Floats, Floats]:
        """Row x column: the contributions, whose sum is a row's score, and the expected values.

        `signs` are further views, with their columns. Nothing is expected of a missing cell, or of a column
        that the model does not watch by its values.
        """
        values = np.asarray(values, float)
        before = np.vstack([self._last, values])
        self._last = before[-1].copy()
        contributions, expected = self._novelties(values), np.full(values.shape, np.nan)
        views, columns = np.empty((len(values), len(View), 0)), np.empty(0, np.int64)
        if viewed is not None:
            views = np.ascontiguousarray(viewed.views, float)
            columns = np.where(viewed.predictor.roles.watched, viewed.nodes.columns, -1).astype(np.int64)
            _expect(viewed, values, before[:-1], expected)
            if len(prices := viewed.prices):
                views = views.copy()
                views[:, : View.INNOVATION, prices] = contributions[:, viewed.nodes.columns[prices]] = 0
        if signs is not None:
            views, columns = np.concatenate([views, signs[0]], axis=2), np.append(columns, signs[1])
        _join(contributions, views, columns, self._averages, np.empty((len(self._last), len(View))))
        return contributions, expected

    def _novelties(self, values: Values) -> Floats:
        searches = (self._profile.rows % self._every + 1 + np.arange(len(values))) // self._every
        found = np.vstack([self._novelty, self._profile.scores(values)])
        self._novelty = found[-1].copy()
        return found[searches]

    def part(self) -> None:
        """The next rows do not follow on from the last, as after a reference."""
        self.score(np.full((LONG, len(self._last)), np.nan))
        self._averages[:] = 0

    def renew(self, columns: int, fresh: list[int]) -> None:
        """Go on with so many columns, and forget all about the `fresh` ones."""
        new, kept = RowScorer(columns), self._profile.renew(columns, fresh)
        new._averages[kept], new._last[kept] = self._averages[kept], self._last[kept]
        new._novelty[kept] = self._novelty[kept]
        self._averages, self._last, self._novelty = new._averages, new._last, new._novelty

    def state(self) -> Json:
        return {
            "profile": self._profile.state(),
            "averages": self._averages.copy(),
            "last": self._last.copy(),
            "novelty": self._novelty.copy(),
        }

    def restore(self, state: Json) -> None:
        self._profile.restore(state["profile"])
        self._averages[:], self._last[:] = state["averages"], state["last"]
        self._novelty[:] = state["novelty"]


def _expect(viewed: Viewed, values: Floats, before: Floats, out: Floats) -> None:
    """A value less its residual is what its cycle, its own past and the other columns predict."""
    views, predictor, nodes, _ = viewed
    is_plain = predictor.roles.watched & (nodes.codes == 0)
    columns = nodes.columns[is_plain]
    units = predictor.units * predictor.innovation_units * predictor.spreads[View.RESIDUAL]
    with np.errstate(invalid="ignore", over="ignore"):
        out[:, columns] = values[:, columns] - (views[:, View.RESIDUAL] * units)[:, is_plain]
    # A price's residual is in units of its recent steps. Its last value is as good a forecast as any.
    prices = nodes.columns[predictor.paced[is_plain[predictor.paced]]]
    out[:, prices] = np.where(np.isnan(values[:, prices]), np.nan, before[:, prices])


@lean_kernel
def _join(novelty: Floats, views: Floats, columns: Integers, averages: Floats, cells: Floats) -> None:
    """Turn `novelty` into contributions. Of a column's categories, the most surprising stands for it."""
    count = cells.shape[1]
    for row in range(len(novelty)):
        cells[:] = 0
        for view in range(count):
            for node, column in enumerate(columns):
                if column >= 0 and abs(views[row, view, node]) > abs(cells[column, view]):
                    cells[column, view] = min(max(views[row, view, node], -FARTHEST), FARTHEST)
        for column, own in enumerate(averages):
            own[0] += (novelty[row, column] - own[0]) / NOVELTY_ROWS
            product = 1.0
            for view in range(count):
                cell, mean, square = cells[column, view], 1 + view, 1 + count + view
                own[mean] += (cell - own[mean]) / VIEW_ROWS
                own[square] += (cell**2 - own[square]) / VIEW_ROWS
                product *= (1 + own[mean] ** 2) * max(own[square], 1.0)
            for place in range(len(own)):
                own[place] *= abs(own[place]) > _FADED
            # Half a log of squares is a log of distances, as novelty is.
            novelty[row, column] = own[0] + np.log(product) / (2 * count)
