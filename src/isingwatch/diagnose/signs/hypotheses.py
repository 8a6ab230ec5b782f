"""The stories that could explain a crossing, each with its evidence at every possible start."""

import math
from dataclasses import dataclass

import numpy as np

from isingwatch.core.alarm import Scope
from isingwatch.core.arrays import Flags, Floats
from isingwatch.detect.signs.features.memory import Memory
from isingwatch.diagnose.signs.evidence import (
    coin_curve,
    mean_curve,
    regression_evidence,
    standardised,
)
from isingwatch.diagnose.signs.scene import Scene

_LINKS_TO_WEIGH = 12
_NODES_TO_WEIGH = 2
_FEWEST_TIES = 2
_FEWEST_NODES_IN_A_NETWORK = 4
# Prior odds, in nats, on top of one over the number of stories of each kind.
_EDGE_ODDS, _SHIFT_ODDS, _NODE_ODDS, _NETWORK_ODDS = 1.0, 0.0, -0.5, 0.0
_COST_OF_A_PARAMETER = 2.0
# A wider story whose feature is nearly a narrower one's must lead it: prefer one edge where it will do.
_NEARLY_THE_SAME = 0.55
_LEAD_NEEDED = 1.0


@dataclass(frozen=True)
class Hypothesis:
    scope: Scope
    nodes: tuple[int, ...]
    shifted: bool
    curve: Floats
    log_prior: float
    feature: Floats
    """Standardised: what the story says has moved."""
    partners: Floats | None = None
    """For a node's ties: the weight of each other node."""
    weights: Floats | None = None
    """For the whole network: of each node if it shifted, and else of each pair."""

    @property
    def evidence(self) -> float:
        return float(self.curve.max())

    @property
    def log_posterior(self) -> float:
        return self.log_prior + self.evidence + math.log(np.exp(self.curve - self.evidence).sum())


def weigh(scene: Scene) -> list[Hypothesis]:
    """The likeliest first."""
    size = len(scene.nodes)
    wanted = np.isin(np.arange(size), scene.narrow or np.arange(size))
    pairs = np.outer(wanted, wanted) if len(scene.narrow) > 1 else wanted[:, None] | wanted
    upper = np.where(np.triu(scene.watched[0] & pairs), scene.link_evidence, -1).ravel()
    best_pairs = [index for index in _largest(upper, _LINKS_TO_WEIGH) if upper[index] >= 0]
    found = [link(scene, *divmod(index, size)) for index in best_pairs]
    shifting = np.where(scene.watched[1] & wanted, scene.shift_evidence, -1)
    suspects = {*_largest(shifting, _NODES_TO_WEIGH), *(found[0].nodes if found else ())}
    found += [_shift(scene, node) for node in sorted(suspects) if scene.watched[1][node] and wanted[node]]
    if not found:
        # The coin that crossed may be all that there is to tell of.
        clues = scene.clues or [0]
        found = [link(scene, *clues) if len(clues) == 2 else _shift(scene, clues[0])]
    if scene.sought.pairs is None and not scene.narrow:
        found += [story for story in _node_stories(scene) if _leads(story, found)]
        if size >= _FEWEST_NODES_IN_A_NETWORK:
            wide = [story for story in _network_stories(scene) if _leads(story, found)]
            found = [story for story in found if not _carried_along(scene, story, wide)] + wide
    return sorted(found, key=lambda story: -story.log_posterior)


def _largest(values: Floats, count: int) -> list[int]:
    return list(np.argsort(-values, kind="stable")[:count].tolist())


def _leads(story: Hypothesis, narrower: list[Hypothesis]) -> bool:
    alike = [other for other in narrower if abs(np.mean(story.feature * other.feature)) > _NEARLY_THE_SAME]
    inside = [other.evidence for other in alike if other.partners is None or story.shifted]
    return story.evidence > max(inside, default=0) + _LEAD_NEEDED


def _carried_along(scene: Scene, story: Hypothesis, wide: list[Hypothesis]) -> bool:
    """Whether the network moved far more than this node's ties could make it, and took them along."""
    if story.partners is None:
        return False
    strengths = (scene.ties**2).sum(axis=1)
    own_part = 2 * strengths[story.nodes] / max(strengths.sum(), 1e-9)
    return any(other.evidence > (0.45 + own_part) * story.evidence for other in wide if not other.shifted)


def link(scene: Scene, first: int, second: int) -> Hypothesis:
    left, right = scene.spins[:, first], scene.spins[:, second]
    present = left * right != 0
    curve = coin_curve(left == right, present, scene.starts)
    feature, odds = left * right * 1.0, _EDGE_ODDS
    if scene.rare[first] or scene.rare[second]:
        fire = [scene.spins[:, node] * scene.means[node] < 0 for node in (first, second)]
        tossed = present & ((fire[0] & scene.rare[first]) | (fire[1] & scene.rare[second]))
        together = coin_curve(fire[0] & fire[1], tossed, scene.starts)
        if together.max() > curve.max():
            curve, feature = together, 1.0 * (fire[0] & fire[1])
            # Fewer tosses pin the new bias down less, so fewer of its possible values are ruled out.
            odds -= math.log(tossed.mean()) / 2
    pairs = scene.sought.pairs
    count = scene.node_count * (scene.node_count - 1) / 2 if pairs is None else len(pairs)
    curve = curve / scene.pair_ratios[first, second] - scene.link_doubt[first, second]
    return Hypothesis(
        "edge", (first, second), False, curve, odds - math.log(count), standardised(feature, present)
    )


def _shift(scene: Scene, node: int) -> Hypothesis:
    spins = scene.spins[:, node]
    present = spins != 0
    feature = standardised(spins.astype(float), present)
    curve = coin_curve(spins > 0, present, scene.starts)
    prior = _SHIFT_ODDS - math.log(scene.node_count)
    return Hypothesis("node", (node,), True, curve / scene.node_ratios[node], prior, feature)


def _tilt(scene: Scene, feature: Floats, present: Flags) -> tuple[Floats, Floats]:
    """The evidence curve of a feature that is no coin, and the feature standardised."""
    curve = mean_curve(feature, present, scene.starts)
    feature = standardised(feature, present)
    if curve.max() < 2:
        return curve / scene.typical_ratio, feature
    start = int(scene.starts[curve.argmax()])
    old = slice(scene.starts[0] if scene.starts[0] > start // 2 else start)
    own_ratio = Memory.estimate(feature[old, None], present[old, None]).own_ratios[0]
    exact = regression_evidence([feature], start)
    return curve * exact / curve.max() / max(own_ratio, scene.typical_ratio), feature


def _node_stories(scene: Scene) -> list[Hypothesis]:
    """A node's old ties all grew or shrank; or it began or ceased to follow the main factor."""
    axis = scene.main_axis
    following = np.outer(np.ones(len(axis)), axis) * (np.abs(axis) > 0.3 * np.abs(axis).max())
    np.fill_diagonal(following, 0)
    moved = (scene.after.correlations() - scene.before.correlations()) * np.sqrt(scene.after.rows)
    stories: dict[int, Hypothesis] = {}
    for partners, cost in (scene.ties, 0), (following, 1):
        spread = np.sqrt(((partners @ (scene.ties + np.eye(len(axis)))) * partners).sum(axis=1).clip(1e-9))
        pull = np.abs((partners * moved).sum(axis=1)) / spread
        pull[np.count_nonzero(partners, axis=1) < _FEWEST_TIES] = 0
        for node in _largest(pull, _NODES_TO_WEIGH):
            if pull[node] > 0:
                feature = scene.centred[:, node] * (scene.centred @ partners[node])
                curve, feature = _tilt(scene, feature, scene.spins[:, node] != 0)
                prior = _NODE_ODDS - math.log(scene.node_count)
                if node not in stories or curve.max() - cost > stories[node].evidence:
                    stories[node] = Hypothesis(
                        "node", (node,), False, curve - cost, prior, feature, partners[node]
                    )
    return list(stories.values())


def _breadth(weights: Floats) -> float:
    """The number of nodes that, with equal weights, would be as widely spread."""
    return float(weights.sum() ** 2 / max((weights**2).sum(), 1e-12))


def _network_stories(scene: Scene) -> list[Hypothesis]:
    """All ties grew or shrank; or a common factor did; or all the rates moved together."""
    present = np.asarray(np.any(scene.spins != 0, axis=1))
    # The old ties are the likeliest way for a network to move; the rest are there to fall back on.
    even, total = np.ones(len(scene.nodes)), scene.centred.sum(axis=1)
    features: list[tuple[Floats, Floats, float]] = [(total**2, np.outer(even, even), _COST_OF_A_PARAMETER)]
    features += [(total, even, 2 * _COST_OF_A_PARAMETER)] * scene.sought.shifts
    if _breadth((scene.ties**2).sum(axis=1)) >= _FEWEST_NODES_IN_A_NETWORK - 0.5:
        features.append((np.einsum("ij,ij->i", scene.centred @ scene.ties, scene.centred), scene.ties, 0))
    stories = []
    for feature, weights, cost in features:
        curve, standard = _tilt(scene, feature, present)
        stories.append(
            Hypothesis(
                "network", (), weights.ndim == 1, curve, _NETWORK_ODDS - cost, standard, weights=weights
            )
        )
    return stories
