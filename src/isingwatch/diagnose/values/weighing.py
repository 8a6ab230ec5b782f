"""Which story explains the rows best: the feature that crossed is only a clue."""

from dataclasses import dataclass

import numpy as np

from isingwatch.core.arrays import Flags, Floats
from isingwatch.diagnose.values.hypotheses import Hypothesis, link_hypothesis
from isingwatch.diagnose.values.scene import QUIETEST, Scene, link_evidence
from isingwatch.predict.regression import Regression, Shape
from isingwatch.predict.views import View

AKIN = 0.15
"""The least affinity through which one column's change shows in another."""
_MOST_TARGETS = 32
_LINKS_TO_WEIGH, _NODES_TO_WEIGH = 12, 16
_COST_OF_A_PARAMETER = 1.0
_NETWORK_ODDS = -1.5
_DOMINANT = 0.7
"""A neighbour that makes this share of a prediction is named with its column."""
_TOLD_APART = 3.0
_LOUDER = 1.5
_AS_MUCH = 0.6


@dataclass(frozen=True)
class Weighed:
    story: Hypothesis
    evidence: float
    log_prior: float

    @property
    def odds(self) -> float:
        return self.evidence + self.log_prior


def weigh(scene: Scene, clues: list[int]) -> list[Weighed]:
    """The likeliest first. `clues` are columns of the model."""
    known = scene.echoes.known
    near_known = _nearness(scene, np.flatnonzero(known)[:_MOST_TARGETS].tolist())
    # These columns have a story already. Among them, only what crossed is known to be news.
    stirred = (near_known > AKIN) | scene.is_upset
    aside = known | (near_known > _nearness(scene, clues * bool(known.any())))
    aside[clues] &= len(clues) > 1
    if len(clues) > 1 and stirred[clues].any():
        anchors = [column for column in clues if not stirred[column]] or clues
        return _links(scene, anchors, stirred & ~np.isin(np.arange(len(known)), anchors), stirred)
    ranked = np.argsort(-(scene.blame + scene.ties), kind="stable")
    ranked = ranked[(scene.model.predictor.roles.watched & ~aside)[ranked]]
    found = _links(scene, [*clues, *ranked[:_MOST_TARGETS].tolist()], aside, stirred)
    if scene.model.families:
        found += [_node(scene, column) for column in ranked[:_NODES_TO_WEIGH].tolist()]
        found += [Weighed(story, evidence, _NETWORK_ODDS) for evidence, story in scene.network()]
    return sorted(found, key=lambda weighed: -weighed.odds)


def _nearness(scene: Scene, columns: list[int]) -> Floats:
    least = np.full(len(scene.model.columns), AKIN)
    return np.asarray(np.max([least, *map(scene.model.affinities.of, columns)], axis=0))


def _links(scene: Scene, columns: list[int], aside: Flags, stirred: Flags) -> list[Weighed]:
    """Of these columns, unless both ends are set `aside`."""
    model, links, law = scene.model, scene.model.links, scene.model.link_law
    targets = np.flatnonzero(np.isin(links.targets, columns))
    changes, rows = scene.links(targets)
    owners, whole = links.targets[targets], scene.allowed("link")
    # A column that has come to follow another varies more, or less, for that.
    sizes = scene.sizes
    louder = sizes[View.RESIDUAL] + sizes[View.INNOVATION] * ~model.predictor.residual.predicts
    louder = np.maximum(louder - _COST_OF_A_PARAMETER, 0)
    # Unless an open incident has stirred it.
    louder[stirred] = 0
    terms = model.predictor.residual.terms[owners]
    is_old = (
        (terms["source"][:, :, None] == links.columns)
        & (terms["lag"][:, :, None] == links.lags)
        & ((terms["shape"] == Shape.SQUARE)[:, :, None] == links.curved)
    ).any(axis=1)
    extra = louder[owners, None] + is_old * louder[links.columns] / 2
    of_new = np.log(np.maximum(links.counts(), len(links.targets)))[links.kinds] + (links.kinds > 0)
    priors = -np.where(is_old, np.log(len(links.targets)), of_new) - _COST_OF_A_PARAMETER
    evidence = link_evidence(changes, rows) * (
        np.abs(changes) > np.maximum.outer(whole[owners], whole[links.columns])
    )
    evidence *= ~np.outer(aside[owners], aside[links.columns])
    order = np.argsort(-np.where(evidence > 0, evidence + extra + priors, -np.inf), axis=None, kind="stable")[
        : 3 * _LINKS_TO_WEIGH
    ]
    places, sources = np.unravel_index(order, evidence.shape)
    pairs = np.column_stack([targets[places], sources])
    place = min(int(np.searchsorted(law.windows.lengths, scene.length)), len(law.windows.lengths) - 1)
    inflations, least = law.inflations(pairs)[:, place], law.least(pairs)
    found: dict[frozenset[int], Weighed] = {}
    for index, cell in enumerate(zip(places.tolist(), sources.tolist(), strict=True)):
        story, change = link_hypothesis(links, *pairs[index].tolist()), changes[cell]
        if (
            evidence[cell] == 0
            or np.isinf(least[index, int(change > 0)])
            or abs(change) <= scene.allowed_link(story)
        ):
            continue
        weighed = Weighed(
            story, float(evidence[cell] / inflations[index] ** 2 + extra[cell]), float(priors[cell])
        )
        key = frozenset(story.columns)
        found[key] = max(weighed, found.get(key, weighed), key=lambda each: each.odds)
    return sorted(found.values(), key=lambda each: -each.odds)[:_LINKS_TO_WEIGH]


def _node(scene: Scene, column: int) -> Weighed:
    predictor, excuse = scene.model.predictor, 0.0
    levels, sizes, ties = (
        scene.levels[:, column],
        scene.sizes[:, column],
        max(scene.ties[column] - _COST_OF_A_PARAMETER, 0),
    )
    # A step in a slow column is one large innovation, and a lasting offset of its value.
    lasting = max((View.VALUE, View.BALANCE), key=lambda view: (levels[view], view == View.VALUE))
    is_step = (
        (predictor.past.remembers[column] or scene.variances[lasting, column] < QUIETEST)
        and scene.means[lasting, column] ** 2 > _LOUDER * scene.variances[lasting, column]
        and levels[lasting] > _TOLD_APART
    )
    if levels.max() > sizes.max() + ties or is_step:
        view = int(lasting if predictor.past.remembers[column] else levels.argmax())
        story = Hypothesis("level", view, column)
        regression = {View.BALANCE: predictor.balance, View.RESIDUAL: predictor.residual}.get(View(view))
        partner = None if regression is None else dominant(regression, column, story)
        # Two columns that are at odds, and that nothing else tells apart, are named together.
        if partner and (
            not predictor.roles.watched[partner.other]
            or scene.blame[partner.other] > _AS_MUCH * scene.blame[column]
            or scene.levels[View.VALUE, column] < _TOLD_APART
        ):
            story = partner
            # Each is off by what the other predicts, so the blame goes to the one that is also off by itself.
            alone = scene.levels[[View.VALUE, View.INNOVATION]].max(axis=0)
            excuse = float(
                np.clip(alone[partner.other] - alone[column] - _TOLD_APART, 0, scene.blame[column] / 2)
            )
    else:
        view = int(sizes.argmax()) if sizes.max() else View.RESIDUAL
        story = Hypothesis("size", view, column)
        marginal = scene.variances[View.INNOVATION, column]
        if predictor.residual.predicts[column] and (
            1 / _LOUDER < marginal < _LOUDER or scene.sizes[View.INNOVATION, column] < sizes.max() / 4
        ):
            story = story._replace(
                aspect="size" if sizes.max() > ties else "ties", view=View.RESIDUAL, loose=True
            )
            story = dominant(predictor.residual, column, story) or story
    return Weighed(
        story,
        float(scene.blame[column] + ties - excuse),
        -np.log(predictor.roles.watched.sum()) - _COST_OF_A_PARAMETER,
    )


def dominant(regression: Regression, column: int, story: Hypothesis) -> Hypothesis | None:
    """The story with the one neighbour that makes most of the column's prediction, if there is one."""
    terms, slopes = regression.terms[column], regression.slopes[column, 1:]
    weights = (
        (terms["source"] >= 0)
        * slopes**2
        * np.where(
            terms["source"] >= len(regression.terms),
            len(regression.terms),
            1 + (terms["shape"] == Shape.SQUARE),
        )
    )
    main = terms[weights.argmax()]
    if (
        main["source"] >= len(regression.terms)
        or weights[terms["source"] == main["source"]].sum() <= _DOMINANT * weights.sum()
    ):
        return None
    return story._replace(
        other=int(main["source"]), lag=int(main["lag"]), curved=bool(main["shape"] == Shape.SQUARE)
    )
