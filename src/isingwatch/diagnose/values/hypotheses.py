"""One thing that may have changed: the feature that shows it, and the figures that tell it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from isingwatch.core.alarm import Change, Kind, Measure
from isingwatch.core.arrays import Floats
from isingwatch.detect.crossing import SURE, Aspect
from isingwatch.detect.values.features.family import CLIP, RUN
from isingwatch.detect.values.features.links import Links
from isingwatch.detect.values.model import ValueModel
from isingwatch.predict import robust
from isingwatch.predict.views import Predictor, View
from isingwatch.stats.correlation import correlation
from isingwatch.stats.naming import link_change, rounded

_FARTHEST = 8.0


class Hypothesis(NamedTuple):
    aspect: Aspect
    view: int
    column: int
    """Among the model's columns; -1 for the whole network."""
    other: int = -1
    """The other end of a link, or the one neighbour that a level is at odds with."""
    other_view: int = View.INNOVATION
    lag: int = 0
    curved: bool = False
    family: int = -1
    """For the whole network: which of the model's families shows it."""
    loose: bool = False
    """Whether it is told by the column's correlations, though its size may show it best."""
    far: bool = False
    """Whether a level is followed by its distance from normal, on either side."""

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(column for column in (self.column, self.other) if column >= 0)


def link_hypothesis(links: Links, target: int, source: int) -> Hypothesis:
    return Hypothesis(
        "link",
        View.RESIDUAL,
        int(links.targets[target]),
        int(links.columns[source]),
        int(links.views[source]),
        int(links.lags[source]),
        bool(links.curved[source]),
    )


def delayed(series: Floats, lag: int) -> Floats:
    return np.concatenate([np.full((lag, *series.shape[1:]), np.nan), series])[: len(series)]


def predictions(predictor: Predictor, views: Floats, columns: int | slice = slice(None)) -> Floats:
    """Row x column: what the other columns' innovations predict of each one's."""
    views, spreads = views[..., columns], predictor.spreads[:, columns]
    return np.asarray(
        views[:, View.INNOVATION] * spreads[View.INNOVATION]
        - views[:, View.RESIDUAL] * spreads[View.RESIDUAL]
    )


def factors_of(story: Hypothesis, model: ValueModel, views: Floats) -> tuple[Floats, Floats | None]:
    """The series whose mean the story says has moved, or the two whose product's has."""
    if story.aspect == "network":
        family = model.families[story.family]
        padded = np.concatenate([views[:1]] * RUN + [views])
        return family.of(padded)[:, list(family.views).index(story.view)], None
    own = views[:, story.view, story.column]
    if story.aspect == "ties":
        expected = predictions(model.predictor, views, story.column)
        return own, expected / max(1 - model.predictor.spreads[View.RESIDUAL, story.column] ** 2, 0.01) ** 0.5
    if story.aspect == "link":
        other = delayed(views[:, story.other_view, story.other], story.lag)
        return own, (other**2 - 1) / np.sqrt(2) if story.curved else other
    return own, own if story.aspect == "size" else None


def feature_of(story: Hypothesis, model: ValueModel, views: Floats) -> Floats:
    own, other = factors_of(story, model, views)
    if other is None:
        return np.abs(own) if story.far else own
    own, other = own.clip(-CLIP, CLIP), other.clip(-CLIP, CLIP)
    # A damped product says as much of a link, and less of how large its two ends happen to be.
    return np.asarray(own * other / (1 if story.aspect == "size" else 1 + (own**2 + other**2) / 2))


class Teller:
    """Compares the views of two stretches. `observed` is the second in the columns' own units.

    The changes that it tells have positions among the model's nodes for names.
    """

    def __init__(self, predictor: Predictor, before: Floats, after: Floats, observed: Floats) -> None:
        self._predictor = predictor
        self._sides, self._observed = (before, after), observed

    def link(self, column: int, other: int, lag: int = 0, curved: bool = False) -> Change:
        def measured(tables: list[Floats]) -> list[tuple[float, float]]:
            return [correlation(table[:, 0], delayed(table[:, 1], lag) ** (1 + curved)) for table in tables]

        measure: Measure | None = "square" if curved else "steps" if self.is_slow([column, other]) else None
        sides = measured([self.comparable(side, [column, other]) for side in self._sides])
        if _surety(sides) < 1:
            # The change is hidden under what the two have in common with other columns.
            left = measured(
                [side[:, View.RESIDUAL, [column, other]].clip(-_FARTHEST, _FARTHEST) for side in self._sides]
            )
            measure, sides = ("unexplained", left) if _surety(left) > SURE else (measure, sides)
        ends = (other, column) if lag or curved else sorted((column, other))
        return replace(link_change(tuple(ends), *sides), lag=lag, measure=measure)

    def ties(self, column: int) -> Change:
        """Its correlation with what the others predict of it."""
        sides = []
        for side in self._sides:
            own, expected = side[:, View.INNOVATION, column], predictions(self._predictor, side, column)
            sides.append(correlation(own.clip(-_FARTHEST, _FARTHEST), expected.clip(-_FARTHEST, _FARTHEST)))
        return link_change((column,), *sides)

    def level(self, story: Hypothesis, usual: float) -> Change:
        """`usual` is the view's level before the change."""
        predictor, view, column = self._predictor, story.view, story.column
        offsets = self._sides[1][:, view, column]
        offsets = _without_outliers(np.where(np.isnan(self._observed[:, column]), np.nan, offsets))
        observed = robust.means(np.where(np.isnan(offsets), np.nan, self._observed[:, column]))
        expected = observed - (robust.means(offsets) - usual) * self._unit(view, column)
        by_others = view in (View.BALANCE, View.RESIDUAL) or predictor.given is not None
        measure: Measure = (
            "increase" if predictor.roles.stepped[column] else "prediction" if by_others else "level"
        )
        return Change(story.columns, "shifted", *rounded(expected, observed), measure=measure)

    def spread(self, story: Hypothesis) -> Change:
        cells = [_without_outliers(side[:, story.view, story.column]) for side in self._sides]
        before, after = (
            _deviation(side[side == side]) * self._unit(story.view, story.column) for side in cells
        )
        kind: Kind = "noisier" if after > before else "quieter"
        return Change((story.column,), kind, *rounded(before, after), measure="spread")

    def tell(self, story: Hypothesis, usual: float = 0.0) -> Change:
        if story.other >= 0 and story.aspect != "level":
            link = self.link(story.column, story.other, story.lag, story.curved)
            # A column that holds one value has no correlation.
            return link if link.before != link.after else self.spread(story)
        if story.aspect == "level":
            return self.level(story, usual)
        return self.ties(story.column) if story.loose else self.spread(story)

    def is_slow(self, columns: Sequence[int]) -> bool:
        """If so, their values drift too slowly to show a correlation in the rows that an alarm has."""
        return bool(self._predictor.past.is_slow[list(columns)].mean() >= 0.5)

    def comparable(self, views: Floats, columns: Sequence[int]) -> Floats:
        """The values of these columns or, if they are slow, their steps; less wild cells."""
        values = views[:, View.VALUE, list(columns)]
        return _without_outliers(values - delayed(values, 1) if self.is_slow(columns) else values)

    def _unit(self, view: int, column: int) -> float:
        predictor = self._predictor
        inner = predictor.innovation_units[column] if view >= View.INNOVATION else 1.0
        return float(predictor.units[column] * inner * predictor.spreads[view, column])


def _surety(sides: list[tuple[float, float]]) -> float:
    """The standard errors between two correlations."""
    (old, _), (new, rows) = sides
    return float(abs(np.diff(np.arctanh(np.clip([old, new], -0.9999, 0.9999))).item()) * rows**0.5)


def _deviation(cells: Floats) -> Floats:
    """About their own mean, if they are enough to have one: a column may be stuck at any level."""
    return np.asarray(cells.std(ddof=1) if len(cells) > 2 * RUN else np.sqrt(robust.means(cells**2)))


def _without_outliers(values: Floats) -> Floats:
    if not len(values):
        return values
    table = values.reshape(len(values), -1)
    deviations = table - robust.quantiles(table, [0.5])
    usual = robust.quantiles(np.abs(deviations), [0.75])
    wild = (np.abs(deviations) > _FARTHEST * usual) & (usual > 0)
    return np.where(wild, np.nan, table).reshape(values.shape)
