"""The default monitor's features, as series over a finished table."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import numpy as np
from scipy.ndimage import median_filter
from scipy.special import ndtri

from isingwatch.core.arrays import Floats, Integers
from isingwatch.detect.crossing import LEVEL_PER_CORRELATION
from isingwatch.detect.values.features.column_families import RelativeSizes, Sizes
from isingwatch.detect.values.features.family import CLIP, FEWEST_IN_A_NETWORK, RUN, Family
from isingwatch.detect.values.features.links import MISSING, UNIT, Links
from isingwatch.detect.values.features.network_families import FactorCorrelation, MeanLogVariance
from isingwatch.diagnose.values.hypotheses import Hypothesis, predictions
from isingwatch.hindsight.groups import Group, LinkGroup, NodeGroup, damped_influences
from isingwatch.hindsight.laws import shortest_regime
from isingwatch.hindsight.viewing import Viewed
from isingwatch.predict import robust
from isingwatch.predict.views import Predictor, View
from isingwatch.stats.correlation import correlations
from isingwatch.stats.series import filled

_LINK_KINDS = "link", "lagged", "curved"
_MOST_FACTORS = 2
SIZE_PER_CORRELATION = 1.8
"""A mean size of 0.8 moves by this many times `min_change`, when the spread does by the monitor's factor."""
_WILD_CELL, _USUAL_MOVES = 2.0, 0.9
"""A wild cell is so many times as far out as this share of the moves from row to row: 4.7 normal spreads."""
_ROWS_OF_A_LEVEL = 16
_FEWEST_MOVES, _WILD_MOVE, _TILTED = 30, 5.0, 0.15


def shares(viewed: Viewed) -> dict[str, float]:
    """Of `alpha`, for each kind of feature. One that the table cannot have leaves its share to the rest."""
    watched = viewed.predictor.roles.watched
    columns, levels = len(np.unique(viewed.nodes.columns[watched])), bool((watched & ~viewed.logged).any())
    parts = {
        "link": 28 * (columns > 1),
        "lagged": 10 * (columns > 1 and viewed.predictor.lags > 0),
        "curved": 3 * (columns > 1),
        "value": 5,
        "trend": 4 * levels,
        "level": 1 * levels,
        "size": 5,
        "ties": 7 * (columns > 1),
        "network": 36 * (int(watched.sum()) >= FEWEST_IN_A_NETWORK),
    }
    return {kind: part / sum(parts.values()) for kind, part in parts.items()}


def is_tightness(story: Hypothesis) -> bool:
    """Whether it is about the whole network's correlations. Other stories of the network are about sizes."""
    return story.aspect == "network" and story.loose


def value_group(viewed: Viewed, views: Floats) -> NodeGroup:
    """The columns' levels.

    A large step makes any column look like a walk, so none is left out for that, as it is by the monitor.
    """
    columns = np.flatnonzero(viewed.predictor.roles.watched)
    cells = np.asfortranarray(views[:, View.VALUE, columns])
    for series in cells.T:
        series[series == series] = _drawn_in(series[series == series], shortest_regime(len(views)))
    stories = [Hypothesis("level", View.VALUE, column) for column in columns.tolist()]
    return NodeGroup(stories, cells, shares(viewed)["value"], LEVEL_PER_CORRELATION)


def for_partition(story: Hypothesis, values: Floats) -> Floats | None:
    """The series in which a feature's steps may stand clear, if they may."""
    # The rows on which a wild cell upsets a balance are no regime.
    if story.view == View.BALANCE:
        return None
    # The noise of a size grows with it, and that of its root less so.
    return np.sqrt(np.abs(values)) if story.aspect == "size" else values


def _drawn_in(values: Floats, shortest: int) -> Floats:
    """Hampel's filter. A level that lasts is measured in full, however far out, and a wild cell is not."""
    moves = np.abs(np.diff(values))
    if not moves.any():
        return values
    reach = _WILD_CELL * np.quantile(moves[moves > 0], _USUAL_MOVES)
    middles = median_filter(values, 2 * shortest - 1, mode="mirror")
    return np.asarray(values.clip(middles - reach, middles + reach))


class Features:
    """All but the `value_group`."""

    def __init__(self, viewed: Viewed) -> None:
        predictor = self._predictor = viewed.predictor
        self.viewed, self._shares = viewed, shares(viewed)
        self._links = Links(predictor, viewed.nodes.columns, "any")
        # The size of a two-valued column only repeats its rate and its ties.
        numeric = copy(predictor)
        numeric.roles = replace(predictor.roles, watched=predictor.roles.watched & ~viewed.two_valued)
        families: list[Family] = [FactorCorrelation(predictor)]
        if numeric.roles.watched.any():
            families += [Sizes(numeric), RelativeSizes(numeric), MeanLogVariance(numeric)]
        self._families = [family for family in families if len(family)]

    def groups(self, views: Floats) -> list[Group]:
        links = self._links
        scores = links.scores(_padded(views, links.reach))
        # The size of a two-valued column only repeats the column.
        repeats = (links.curved > 0) & self.viewed.two_valued[links.columns]
        groups: list[Group] = [
            *(
                LinkGroup(links, scores, kind, self._shares[name], ~repeats)
                for kind, name in enumerate(_LINK_KINDS)
            ),
            *self._levels(views),
            *self._of_families(views),
            *self._ties(views),
        ]
        return [group for group in groups if len(group) and group.share]

    def is_relative(self, story: Hypothesis) -> bool:
        """Whether it is about a column's size beside the others'."""
        return story.aspect == "size" and isinstance(self._families[story.family], RelativeSizes)

    def _levels(self, views: Floats) -> Iterator[NodeGroup]:
        viewed, tested = self.viewed, self._predictor.is_new.copy()
        # As with values, a step makes a balance look as if it never came back.
        tested[View.BALANCE] = self._predictor.balance.predicts
        tested &= self._predictor.roles.watched & viewed.settings.shifts
        for view in list(View)[View.BALANCE :]:
            columns = np.flatnonzero(tested[view])
            cells = views[:, view, columns]
            if view == View.BALANCE:
                values, balances = self._predictor.spreads[: View.INNOVATION, columns]
                cells = _untilted(cells, views[:, View.VALUE, columns] * values / balances - cells)
            yield NodeGroup(
                [Hypothesis("level", view, column) for column in columns.tolist()],
                cells.clip(-CLIP, CLIP),
                self._shares["level"] * len(columns) / max(tested[View.BALANCE :].sum(), 1),
                LEVEL_PER_CORRELATION,
            )

    def _of_families(self, views: Floats) -> Iterator[NodeGroup]:
        padded = _padded(views, RUN)
        for index, family in enumerate(self._families):
            is_size, values = family.aspect == "size", family.of(padded)
            if loose := isinstance(family, FactorCorrelation):
                values = values - _tightness_of_those_present(family.weights, views)[:, None] / family.units
            # As in the monitor, a family gets no more of `alpha` for having more views.
            kin = len(family) * sum(other.aspect == family.aspect for other in self._families)
            for view in np.unique(family.views).tolist():
                own = family.views == view
                columns = family.columns[own].tolist()
                story = Hypothesis(family.aspect, view, -1, family=index, loose=loose)
                # Roots and ranks are less skewed, so their means are normal sooner.
                yield NodeGroup(
                    [story._replace(column=column) for column in columns],
                    np.sqrt(values[:, own]) if is_size else _normal_scores(values[:, own]),
                    self._shares[family.aspect] * len(columns) / kin,
                    SIZE_PER_CORRELATION if is_size else 1.0,
                )

    def _ties(self, views: Floats) -> Iterator[NodeGroup]:
        """Each column's correlation with what the others predict of it, and with each of their factors."""
        predictor = self._predictor
        plain = np.flatnonzero(predictor.roles.watched & (self.viewed.nodes.codes == 0))
        factors = range(min(len(predictor.residual.factors), _MOST_FACTORS))
        for factor in (-1, *factors):
            columns = plain if factor >= 0 else np.flatnonzero(predictor.residual.predicts)
            if not len(columns):
                continue
            sides = tied_to(predictor, views, columns, factor)
            sides -= robust.centres(sides)
            sides /= robust.spreads(sides) + 1e-12
            scores = np.where(sides == sides, np.rint(UNIT * sides.clip(-CLIP, CLIP)), MISSING).astype(
                np.int8
            )
            places = np.arange(len(columns))
            yield NodeGroup(
                [
                    Hypothesis("ties", View.RESIDUAL, column, family=factor, loose=True)
                    for column in columns.tolist()
                ],
                damped_influences(scores, places, len(columns) + places),
                self._shares["ties"] / (1 + len(factors)),
                1.0,
            )


def tied_to(predictor: Predictor, views: Floats, columns: Integers, factor: int) -> Floats:
    """The columns' innovations, then a factor of the others or, for -1, what the others predict of each."""
    innovations = views[:, View.INNOVATION]
    if factor < 0:
        return np.hstack([innovations[:, columns], predictions(predictor, views)[:, columns]])
    loadings = predictor.residual.factors.loadings[factor]
    shares = filled(innovations).clip(-2 * CLIP, 2 * CLIP) * loadings
    # It is turned so that each column mostly goes with it.
    others = (shares.sum(axis=1, keepdims=True) - shares[:, columns]) * np.where(loadings[columns] < 0, -1, 1)
    return np.hstack([innovations[:, columns], others])


def _tightness_of_those_present(weights: Floats, views: Floats) -> Floats:
    """The usual mean correlation of the columns that each row has. One that falls silent moves it."""
    cells = views[:, View.INNOVATION].clip(-2 * CLIP, 2 * CLIP)
    present = cells == cells
    if (present.all(axis=1) | ~present.any(axis=1)).all():
        return np.zeros(len(cells))
    usual, own = correlations(cells, cells)[0] - np.eye(len(weights)), present * weights
    pairs = np.abs(own).sum(axis=1) ** 2 - (own**2).sum(axis=1)
    return np.asarray(np.einsum("rc,rc->r", own @ usual, own) / np.maximum(pairs, 1e-9))


def _untilted(balances: Floats, predicted: Floats) -> Floats:
    """Less what still follows the prediction from block to block.

    A step in a balance tilts or bends the fit to the whole table, which lets slow swings into it. Among the
    moves it is only one.
    """
    blocks = len(balances) // _ROWS_OF_A_LEVEL
    if blocks < _FEWEST_MOVES or not balances.size:
        return balances
    series = np.stack([balances, predicted, predicted**2], axis=-1)
    moves = np.diff(
        series[: blocks * _ROWS_OF_A_LEVEL].reshape(blocks, _ROWS_OF_A_LEVEL, -1, 3).mean(axis=1), axis=0
    )
    usual = np.abs(moves[..., 0]) <= _WILD_MOVE * robust.quantiles(np.abs(moves[..., 0]), [0.5])
    moves[~usual | np.isnan(moves).any(axis=-1)] = 0
    grams = np.einsum("bci,bcj->cij", moves, moves)
    slopes = np.einsum("cij,cj->ci", np.linalg.pinv(grams[:, 1:, 1:]), grams[:, 0, 1:])
    is_tilted = (slopes * grams[:, 0, 1:]).sum(axis=1) > _TILTED * grams[:, 0, 0]
    untilted = balances - (series[..., 1:] * slopes).sum(axis=-1)
    return np.where(is_tilted, untilted - robust.means(untilted), balances)


def _normal_scores(values: Floats) -> Floats:
    """Of the one feature in `values`. Equal values share the mean of their ranks."""
    scores, present = np.full(values.shape, np.nan), values == values
    places, counts = np.unique(values[present], return_inverse=True, return_counts=True)[1:]
    scores[present] = ndtri((np.cumsum(counts) - counts / 2) / max(len(places), 1))[places]
    return scores


def _padded(views: Floats, rows: int) -> Floats:
    return np.concatenate([np.full((rows, *views.shape[1:]), np.nan), views])
