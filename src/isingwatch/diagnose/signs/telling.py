"""What changed, and when: the coin that crossed is only a clue, so the possible stories are compared."""

import math
from dataclasses import dataclass

import numpy as np

from isingwatch.core.alarm import Change, Network, Scope
from isingwatch.core.arrays import Spins
from isingwatch.diagnose import ranking
from isingwatch.diagnose.dating import dated
from isingwatch.diagnose.ranking import MOST_CHANGES, RULED_OUT
from isingwatch.diagnose.signs.evidence import regression_evidence
from isingwatch.diagnose.signs.hypotheses import Hypothesis, weigh
from isingwatch.diagnose.signs.scene import Scene
from isingwatch.stats.correlation import if_visible, network_change
from isingwatch.stats.naming import link_kind
from isingwatch.stats.pair_tables import PairTables

# Evidence, beyond the logarithm of the number of pairs, that lists a second link.
_SECOND_LINK_MARGIN = 2.0
_LINKS_THAT_MAKE_A_NETWORK = 4


@dataclass(frozen=True)
class Explanation:
    """Starts are indices into the scene's rows. Nodes are named by their positions among all."""

    scope: Scope
    changes: tuple[Change, ...]
    runners_up: tuple[Change, ...]
    start: int
    interval: tuple[int, int]
    suspects: tuple[int, ...]
    network: Network | None
    told: list[Hypothesis]


def explain(scene: Scene, spins: Spins) -> Explanation:
    """`spins` are the scene's rows as users know them, from which rates and correlations are quoted."""
    stories = weigh(scene)
    best = stories[0]
    posterior = np.logaddexp.reduce([story.curve + story.log_prior for story in stories])
    first, start, last = dated(posterior, scene.starts)
    wording = _Wording(scene, spins, start, scene.nodes.tolist())

    scope, told = best.scope, [best]
    if scope == "network":
        # The categories of one column have no links to tell it by.
        changes = wording.shifts() if best.shifted or not scene.watched[0].any() else wording.links(None)
    elif scope == "node" and not best.shifted:
        changes = [wording.of(best), *wording.links(best.nodes[0])]
    else:
        told += [] if scene.narrow else _further_stories(scene, best, stories, start)
        changes = [wording.of(story) for story in told]
        if len(told) >= _LINKS_THAT_MAKE_A_NETWORK:
            scope = "network"
    others = ((place, story.log_posterior) for place, story in enumerate(stories) if story.nodes)
    rivals = ranking.runners_up((each for each in others if each[0]), best.log_posterior)
    runners_up = ranking.untold((wording.of(stories[place]) for place in rivals), changes)
    network, named = None, [node for change in (*changes, *runners_up) for node in change.nodes]
    if scope == "network":
        network, moved = network_change(
            *(np.where(side == 0, np.nan, side) for side in (spins[:start], spins[start:]))
        )
        if best.scope == "network" and not best.shifted:
            named = scene.nodes[np.argsort(-moved, kind="stable")].tolist()
    suspects = ranking.suspects(map(int, named))
    return Explanation(
        scope,
        tuple(changes[:MOST_CHANGES]),
        runners_up,
        start,
        (first, last),
        suspects,
        if_visible(network, len(spins) - start if best.shifted else np.inf),
        told,
    )


def _further_stories(
    scene: Scene, best: Hypothesis, stories: list[Hypothesis], start: int
) -> list[Hypothesis]:
    """Links and rates that changed too, and not merely as an echo of those already named."""
    needed = math.log(max(scene.node_count * (scene.node_count - 1) / 2, 10)) + _SECOND_LINK_MARGIN
    place = int(np.searchsorted(scene.starts, start))
    candidates = [
        story
        for story in stories
        if story is not best and (story.scope == "edge" or story.shifted)
        if story.nodes and story.curve[place] > needed
    ]
    found, features = [], [best.feature]
    explained = regression_evidence(features, start) if candidates else 0
    for story in candidates:
        together = regression_evidence([*features, story.feature], start)
        ratio = scene.node_ratios[story.nodes] if story.shifted else scene.pair_ratios[story.nodes]
        # Two real changes hide part of each other, since either already tells old rows from new.
        if (together - explained) / ratio > max(0.6 * needed, 0.25 * story.curve[place]):
            found.append(story)
            features.append(story.feature)
            explained = together
    return found


class _Wording:
    """Turns stories into changes, with the figures on either side of the estimated start."""

    def __init__(self, scene: Scene, spins: Spins, start: int, names: list[int]) -> None:
        self._scene, self._names, self._spins, self._start = scene, names, spins, start
        self._tables = PairTables.of(spins[:start]), PairTables.of(spins[start:])
        self._correlations = [tables.correlations() for tables in self._tables]

    def of(self, story: Hypothesis) -> Change:
        if story.shifted:
            return self._shift(story.nodes[0])
        return self._link(*story.nodes) if story.scope == "edge" else self._ties(story)

    def links(self, node: int | None) -> list[Change]:
        """The links that moved most: all, or those of one node."""
        evidence = self._scene.link_evidence
        weights = np.where(np.triu(self._scene.watched[0]), evidence, -1)
        if node is not None:
            weights[np.ix_(*[np.arange(len(weights)) != node] * 2)] = -1
        # Where no link has evidence of its own, the one whose correlation moved most stands for the rest.
        moved = np.abs(self._correlations[1] - self._correlations[0]) * (weights >= 0)
        order = np.lexsort([-moved.ravel(), -weights.ravel()])[:MOST_CHANGES]
        clear = [index for index in order if weights.flat[index] > RULED_OUT] or order[:1]
        return [self._link(*divmod(int(index), len(weights))) for index in clear]

    def shifts(self) -> list[Change]:
        evidence = self._scene.shift_evidence
        order = np.argsort(-evidence, kind="stable")[:MOST_CHANGES]
        return [
            self._shift(int(node))
            for node in [node for node in order if evidence[node] > RULED_OUT] or order[:1]
        ]

    def _shift(self, node: int) -> Change:
        rates = [
            (1 + tables.sums[node, node] / max(tables.rows[node, node], 1)) / 2 for tables in self._tables
        ]
        before, after = (round(float(rate), 4) for rate in rates)
        return Change((self._names[node],), "shifted", before, after)

    def _link(self, first: int, second: int) -> Change:
        ratio = self._scene.pair_ratios[first, second]
        errors = [math.sqrt(ratio / max(tables.rows[first, second], 1)) for tables in self._tables]
        return self._change((first, second), [matrix[first, second] for matrix in self._correlations], errors)

    def _ties(self, story: Hypothesis) -> Change:
        """A node's typical correlation with its partners, each taken with the sign that makes it positive."""
        assert story.partners is not None
        node, weights = story.nodes[0], story.partners / np.abs(story.partners).sum()
        levels = [matrix[node] @ weights for matrix in self._correlations]
        sign = 1 if levels[0] >= 0 or levels[0] + levels[1] >= 0 else -1
        noise = (self._spins[: self._start] @ weights).std() * math.sqrt(self._scene.typical_ratio)
        errors = [noise / math.sqrt(max(tables.rows[node, node], 1)) for tables in self._tables]
        return self._change((node,), [sign * level for level in levels], errors)

    def _change(self, nodes: tuple[int, ...], levels: list[float], errors: list[float]) -> Change:
        before, after = (round(float(level), 4) for level in levels)
        return Change(
            tuple(self._names[node] for node in nodes), link_kind(before, after, *errors), before, after
        )
