"""One change shows in many features. Which of those that differ tell something of their own?"""

from dataclasses import replace

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.detect.values.features.family import CLIP
from isingwatch.diagnose.values.hypotheses import Hypothesis, delayed
from isingwatch.diagnose.values.scene import fisher
from isingwatch.hindsight.contrast import Contrast, Found
from isingwatch.predict import robust
from isingwatch.predict.views import View
from isingwatch.stats.correlation import correlations

_PASSED_ON = 0.35
"""At most so much of a column's step reaches the others through a factor."""
_PLAINLY = 3.0
"""In standard errors."""
_MOST_ENDS = 6


def distinct(contrast: Contrast, candidates: list[Found], alpha: float) -> list[Found]:
    """The strongest first. Each is weighed again, less what those before it predict of it."""
    if not candidates:
        return []
    candidates = sorted(candidates, key=lambda found: -found.odds)
    series, after = (
        np.column_stack([found.excerpt for found in candidates]),
        contrast.excerpt >= contrast.split,
    )
    means = [robust.means(series[side]) for side in (~after, after)]
    series = np.nan_to_num(series - np.where(after[:, None], means[1], means[0]))
    scales = np.linalg.norm(series, axis=0) + 1e-12
    series, steps = np.ascontiguousarray((series / scales).T), (means[1] - means[0]) / scales
    left, told = steps.copy(), list[Found]()
    for index, found in enumerate(candidates):
        story, rest = found.story, float(series[index] @ series[index])
        # A level that differs is worth telling, whatever moved it. So is the whole network.
        if story.columns and story[:2] != ("level", View.VALUE):
            share = max(left[index] / (steps[index] or 1), 0)
            found = replace(found, evidence=found.evidence * min(share**2 / max(rest, 1e-9), 1))
            if found.p_value > alpha or _is_echo(contrast, found, told):
                continue
        told.append(found)
        overlaps = series[index + 1 :] @ series[index] / max(rest, 0.05)
        series[index + 1 :] -= np.outer(overlaps, series[index])
        left[index + 1 :] -= left[index] * overlaps
    return sorted(told, key=lambda found: -found.odds)


def is_resized(contrast: Contrast, node: int) -> bool:
    """Whether a node's own size plainly moved, with no others taken out."""
    sides = [np.sqrt(np.abs(side[side == side])) for side in _innovations(contrast, [node])]
    if not all(map(len, sides)):
        return False
    error = sum(side.var() / len(side) for side in sides) ** 0.5
    return bool(abs(sides[1].mean() - sides[0].mean()) > _PLAINLY * error)


def _link_score(contrast: Contrast, story: Hypothesis, others: list[int]) -> float:
    """The standard errors by which a link's correlation moved, with only these `others` taken out."""
    moves, variance = [], 0.0
    for side in _innovations(contrast, [*story.columns, *others]):
        side = side.clip(-2 * CLIP, 2 * CLIP)
        earlier = delayed(side[:, 1:], story.lag)
        parts = [side[:, :1], np.abs(earlier) if story.curved else earlier]
        series = np.hstack(parts + [side[:, 2:]] * bool(story.lag or story.curved))
        matrix, rows = correlations(series, series)
        inverse = np.linalg.inv(matrix + 1e-4 * np.eye(len(matrix)))
        moves.append(fisher(-inverse[0, 1] / np.sqrt(abs(inverse[0, 0] * inverse[1, 1]))))
        variance += 1 / max(rows[0, 1], 1)
    return float(abs(moves[1] - moves[0]) / variance**0.5)


def _innovations(contrast: Contrast, nodes: list[int]) -> list[Floats]:
    return np.split(contrast.views[:, View.INNOVATION, nodes], [contrast.split])


def _is_echo(contrast: Contrast, found: Found, told: list[Found]) -> bool:
    """Whether it may be no more than what the `told` changes do to their neighbours."""
    predictor, story, columns = contrast.viewed.predictor, found.story, set(found.story.columns)
    regression = predictor.balance if story.view == View.BALANCE else predictor.residual
    near = columns | set(regression.terms["source"][list(columns)].ravel().tolist())
    touching = [other.story for other in told if near & set(other.story.columns)]
    if story.aspect == "level" and max(near) >= len(regression.terms):
        levels = [other for other in told if other.story.aspect == "level"]
        touching += [other.story for other in levels if abs(found.size) < _PASSED_ON * abs(other.size)]
    if not touching:
        return False
    if story.aspect == "link":
        # It must show beside the ends of any links that it could pass through.
        ends = list(dict.fromkeys(end for other in touching for end in other.columns if end not in columns))
        return _link_score(contrast, story, ends[:_MOST_ENDS]) < _PLAINLY
    return story.aspect != "size" or not is_resized(contrast, story.column)
