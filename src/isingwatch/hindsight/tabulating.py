"""Every feature that a comparison tests, with its effect and its own p-value."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import erfc

from isingwatch.core.arrays import Floats
from isingwatch.diagnose.values.hypotheses import Hypothesis
from isingwatch.hindsight.contrast import Contrast
from isingwatch.hindsight.features import Features, is_tightness
from isingwatch.hindsight.groups import Group, LinkGroup, each_series
from isingwatch.hindsight.screen import split_moves
from isingwatch.predict import robust
from isingwatch.predict.views import View

COLUMNS = "feature", "nodes", "lag", "view", "effect", "low", "high", "p_value"
_HALF_WIDTH = 1.96
"""Of a 95% interval, in standard errors."""


def tabulate(contrast: Contrast, features: Features, alpha: float, most: int) -> Iterator[tuple[Any, ...]]:
    """Rows of the `COLUMNS`. The strongest `most` of each group are weighed one by one."""
    viewed = contrast.viewed
    names = viewed.node_names
    for group in contrast.groups(features):
        moves, errors = split_moves(group, contrast.split)
        tested = np.flatnonzero(errors < np.inf)
        tested = tested[np.argsort(-np.abs(moves / errors)[tested], kind="stable")]
        moves, errors, scores = moves[tested], errors[tested], np.abs(moves / errors)[tested]
        weights = [
            contrast.weigh(group, feature, values, alpha)[0]
            for feature, values in each_series(group, tested[:most])
        ]
        careful = np.sqrt([2 * weight.evidence for weight in weights])
        # The rest are discounted as much as is usual among those.
        inflation = max(np.median(scores[:most] / np.maximum(careful, 1e-9)), 1) if len(tested) > most else 1
        scores = np.append(careful, scores[most:] / inflation)
        errors = np.maximum(
            errors, np.append([weight.error for weight in weights], errors[most:] * inflation)
        )
        # So that an interval leaves out zero only if its p-value says so.
        errors = np.maximum(errors, np.abs(moves) / np.maximum(scores, 1))
        chances = erfc(scores / 2**0.5).tolist()
        for feature, move, error, chance in zip(
            tested.tolist(), moves.tolist(), errors.tolist(), chances, strict=True
        ):
            story = group.story(feature)
            effect, error = _in_units(contrast, group, feature, move, error)
            ends = list(zip(story.columns, (story.view, story.other_view), strict=False))
            ends = ends[::-1] if story.lag or story.curved else sorted(ends)
            nodes, reach = tuple(names[node] for node, _ in ends), _HALF_WIDTH * error
            views = " & ".join(View(view).name.lower() for _, view in ends or [(-1, story.view)])
            views = "relative" if features.is_relative(story) else views
            yield (
                _name(story),
                nodes,
                story.lag,
                views,
                effect,
                effect - reach,
                effect + reach,
                chance,
            )


def q_values(p_values: Floats) -> Floats:
    """Benjamini and Hochberg's (1995)."""
    order, found = np.argsort(p_values), np.empty(len(p_values))
    ratios = p_values[order] * len(order) / np.arange(1, len(order) + 1)
    found[order] = np.minimum.accumulate(ratios[::-1])[::-1]
    return found


def _name(story: Hypothesis) -> str:
    if story.aspect == "network":
        return "network correlation" if is_tightness(story) else "network spread"
    if story.aspect == "ties" and story.family >= 0:
        return f"factor {story.family + 1}"
    return "curve" if story.curved else "spread" if story.aspect == "size" else story.aspect


def _in_units(
    contrast: Contrast, group: Group, feature: int, move: float, error: float
) -> tuple[float, float]:
    """A level's move in its column's units, and a spread's as the logarithm of a ratio."""
    if isinstance(group, LinkGroup):
        return move, error
    story, viewed = group.story(feature), contrast.viewed
    if story.aspect == "size":
        old, new = (
            max(float(robust.means(side)), 1e-9)
            for side in np.split(group.values[:, feature], [contrast.split])
        )
        return float(np.log(new / old)), error * float(abs(np.log(new / old) / move) if move else 1 / old)
    if story.aspect != "level":
        return move, error
    predictor, node = viewed.predictor, story.column
    unit = predictor.units[node] * predictor.spreads[story.view, node]
    unit *= predictor.innovation_units[node] if story.view >= View.INNOVATION else 1
    if story.view != View.VALUE:
        return move * unit, error * unit
    # The plain difference of the means has the wild cells in it, which the test draws in.
    old, new = (
        float(robust.means(viewed.values[rows, node])) for rows in np.split(contrast.rows, [contrast.split])
    )
    return new - old, error * unit + abs(new - old - move * unit) / _HALF_WIDTH
