"""From the feature that crossed to an alarm."""

from typing import Any

import numpy as np

from isingwatch.core.alarm import Alarm, Change, Network
from isingwatch.core.arrays import Floats
from isingwatch.detect.crossing import Allowance, Crossing
from isingwatch.detect.values.echoes import Echoes
from isingwatch.detect.values.features.column_families import Jumps
from isingwatch.detect.values.features.family import CLIP
from isingwatch.detect.values.recent import LOOK_BACK, RecentViews
from isingwatch.diagnose import ranking
from isingwatch.diagnose.dating import Start, dated
from isingwatch.diagnose.ranking import MOST_CHANGES, RULED_OUT
from isingwatch.diagnose.values.hypotheses import Hypothesis, Teller, factors_of, feature_of
from isingwatch.diagnose.values.scene import QUIETEST, Scene, fisher, link_evidence, size_evidence
from isingwatch.diagnose.values.weighing import AKIN, Weighed, dominant, weigh
from isingwatch.predict import robust
from isingwatch.predict.past import REACH
from isingwatch.predict.views import View
from isingwatch.stats.correlation import correlation, correlations, if_visible, network_change
from isingwatch.stats.pair_tables import pearson

_LEAST_REACH = 256
_ALSO = 3.0
"""The log odds that list a further change."""
_FAR, _SHOWS_ALONE = 2.0, 0.4
_ROWS_JUST_BEFORE = 8
_BORNE_OUT = 0.25
"""Of the threshold. A best story with less evidence is chance, and the clue is all that is known."""


class Explainer:
    """`clue` is the story of the feature that crossed."""

    def __init__(self, echoes: Echoes, recent: RecentViews, crossing: Crossing, earliest: int) -> None:
        stop = crossing.row + 1
        self._model, self._recent, self._crossing, self._stop = echoes.model, recent, crossing, stop
        self._echoes = echoes
        reach = max(3 * (stop - crossing.start_row), _LEAST_REACH)
        self._first = max(earliest, crossing.start_row - reach, stop - LOOK_BACK + REACH)
        self._views = recent.rows(self._first - REACH, stop)

    def explain(self, clue: Hypothesis, allowance: Allowance) -> tuple[Alarm, tuple[int, ...], list[Any]]:
        """The alarm, the columns that it blames and its tracer's signature."""
        model, start = self._model, self._starts(clue)[1]
        scene = Scene(self._echoes, self._views[start - self._first :], self._stop - start, allowance)
        stories = weigh(scene, list(clue.columns))
        if stories and stories[0].evidence < _BORNE_OUT * self._crossing.threshold:
            stories = []
        if clue.aspect == "ties" and not (stories and clue.column in stories[0].story.columns):
            # The scene weighs sizes and correlations, which bursts may drown.
            loose = clue._replace(loose=True)
            story = dominant(model.predictor.residual, clue.column, loose) or loose
            stories.insert(0, Weighed(story, self._crossing.statistic, 0))
        stories = stories or [Weighed(clue, self._crossing.statistic, 0)]
        best = stories[0].story
        # The view that crossed dates a level best.
        is_level = best.aspect == "level" and clue.aspect != "link" and clue.column == best.column
        alarm, blamed = self._alarm(scene, stories, self._starts(clue if is_level else best))

        if (
            best.aspect == "level"
            and not model.predictor.past.remembers[best.column]
            and scene.levels[View.VALUE, best.column] > _SHOWS_ALONE * stories[0].evidence
        ):
            # It is followed by itself where it can be, since the columns that predict it may move too.
            best = Hypothesis("level", View.VALUE, best.column)
        centre, spread = self._usual(best, alarm.change_row), 1.0
        if best.aspect == "level" and not centre and abs(scene.means[best.view, best.column]) > _FAR:
            # A few far rows do not show what kind of fault it is: the column may swing through normal next.
            best = best._replace(far=True)
        if best.aspect not in ("level", "network") or best.far:
            baseline = feature_of(best, model, model.predictor.baseline)
            centre = float(robust.means(baseline))
            spread = float(np.sqrt(robust.means((baseline - centre) ** 2))) or 1.0
        members = model.columns[blamed if best.aspect != "network" else []].tolist()
        return alarm, tuple(members), [centre, spread, *best]

    def _alarm(self, scene: Scene, stories: list[Weighed], starts: Start) -> tuple[Alarm, list[int]]:
        """And the columns that it blames."""
        (first, start, last), best = starts, stories[0]
        teller, blame = self._teller(start), scene.blame + scene.ties
        network, rivals = None, []
        if self._is_wide(stories):
            nodes = [each for each in stories if each.story.aspect not in ("link", "network")]
            network, told, changes, blame = self._whole_network(teller, scene, nodes, best.story, start)
        else:
            told = self._with_others(stories)
            changes = [teller.tell(story, self._usual(story, start)) for story in told]
            others = ((each.story, each.odds) for each in stories[1:] if each.story.columns)
            rivals = ranking.runners_up(others, best.odds)
        named = [column for story in ([best.story] if network else told + rivals) for column in story.columns]
        ranked = np.argsort(-blame, kind="stable")[: np.count_nonzero(blame > (0 if network else RULED_OUT))]
        alarm = Alarm(
            row=self._stop - 1,
            change_row=start,
            statistic=self._crossing.statistic,
            threshold=self._crossing.threshold,
            scope="network" if network else "edge" if len(changes[0].nodes) == 2 else "node",
            changes=tuple(changes[:MOST_CHANGES]),
            runners_up=ranking.untold(
                (teller.tell(each, self._usual(each, start)) for each in rivals), changes
            ),
            change_interval=(first, last),
            suspects=ranking.suspects(named, ranked.tolist()),
            network=if_visible(network, scene.length if told else np.inf),
        )
        return alarm, [column for story in told for column in story.columns]

    def _is_wide(self, stories: list[Weighed]) -> bool:
        odds = [each.odds for each in stories if each.story.aspect not in ("link", "network")]
        if not stories or stories[0].story.aspect == "network":
            return bool(stories)
        moved = sum(each > max(_ALSO, stories[0].odds / 20) for each in odds)
        return bool(moved >= ranking.many(len(self._model.links.targets)))

    def _is_jump(self, story: Hypothesis) -> bool:
        return story.family >= 0 and isinstance(self._model.families[story.family], Jumps)

    def _teller(self, start: int) -> Teller:
        before = self._model.predictor.baseline
        return Teller(
            self._model.predictor,
            before,
            self._views[start - self._stop :],
            self._recent.quantities(start, self._stop),
        )

    def _usual(self, story: Hypothesis, start: int) -> float:
        """A column that wanders has no usual level but the one that it just had."""
        predictor = self._model.predictor
        if story.aspect != "level" or story.view != View.VALUE or not predictor.past.roams[story.column]:
            return 0.0
        before = self._views[: start - self._stop, story.view, story.column]
        last = before[before == before][-_ROWS_JUST_BEFORE:]
        return float(np.median(last)) if len(last) else 0.0

    def _starts(self, story: Hypothesis) -> Start:
        """The first plausible, the likeliest and the last plausible start of this story."""
        crossing, model = self._crossing, self._model
        if self._is_jump(story):
            return Start(crossing.start_row, crossing.start_row, crossing.start_row)
        own, other = factors_of(story, model, self._views)
        if story.aspect == "network":
            family = model.families[story.family]
            own = self._echoes.features(story.family, self._views)[:, list(family.views).index(story.view)]
        own, other = (
            own[self._first - self._stop :],
            None if other is None else other[self._first - self._stop :],
        )
        window = np.abs(own[crossing.start_row - self._stop :])
        reach = max(CLIP, 1.5 * float(np.nan_to_num(robust.quantiles(window[-12:, None], [0.5]).item())))
        own = own.clip(-reach, reach)
        other = own if other is None or story.aspect == "size" else other.clip(-CLIP, CLIP)
        shared = ~np.isnan(own + other)
        counts, sums, others, squares, other_squares, products = (
            np.cumsum(np.where(shared, series, 0)[::-1])[::-1]
            for series in (1.0, own, other, own**2, other**2, own * other)
        )
        if story.aspect in ("link", "ties"):
            left, right = factors_of(story, model, model.predictor.baseline)
            assert right is not None
            usual, _ = correlation(left.clip(-CLIP, CLIP), right.clip(-CLIP, CLIP))
            since = pearson(counts, products, (sums, others), (squares, other_squares))
            curve = link_evidence(fisher(since) - fisher(np.array(usual)), counts)
            # A column that is cut loose leaves a larger residual, which dates it more sharply.
            curve += np.maximum(counts * size_evidence(squares / np.maximum(counts, 1)) - 1, 0)
        elif story.aspect == "size":
            usual = robust.means(feature_of(story, model, model.predictor.baseline)).item()
            ratios = (squares / np.maximum(counts, 1) + QUIETEST) / (usual + QUIETEST)
            curve = counts * size_evidence(ratios)
            # A step in the level is a rise in size too, and dates far more sharply as what it is.
            curve = np.maximum(curve, sums**2 / (2 * np.maximum(counts, 1) * (usual + QUIETEST)))
        else:
            curve = sums**2 / (2 * np.maximum(counts, 1))
            if story.aspect == "level" and model.predictor.past.remembers[story.column]:
                # A slow column may have left by a ramp, which begins well before the step that fits it best.
                along, weights = (np.cumsum(series[::-1])[::-1] for series in (sums, counts))
                squares = 2 * np.cumsum(weights[::-1])[::-1] - weights
                curve = np.maximum(curve, along**2 / (2 * np.maximum(squares, 1)))
        # Rows with memory say less than their number. The alarm's own evidence shows how much less.
        inflation = max(curve.max() / max(crossing.statistic, 1e-9) / 1.5, 1) if reach == CLIP else 1
        return dated(curve, self._first, inflation)

    def _with_others(self, stories: list[Weighed]) -> list[Hypothesis]:
        """The best story, and those that changed too and are not merely its echoes."""
        told = [stories[0].story]
        for each in stories[1:]:
            if each.odds > _ALSO and each.story.columns:
                near = np.max(
                    [self._model.affinities.of(column) for story in told for column in story.columns], axis=0
                )
                if near[list(each.story.columns)].max() < AKIN:
                    told.append(each.story)
        return told

    def _whole_network(
        self, teller: Teller, scene: Scene, nodes: list[Weighed], best: Hypothesis, start: int
    ) -> tuple[Network, list[Hypothesis], list[Change], Floats]:
        """Told by its columns if they moved, or else by the links that moved most."""
        watched = self._model.links.targets
        before, after = (
            teller.comparable(side, watched.tolist())
            for side in (self._model.predictor.baseline, self._views[start - self._stop :])
        )
        network, moved = network_change(before, after)
        levels = scene.levels.max(axis=0)[watched]
        if nodes and (
            best.aspect != "network"
            or self._model.families[best.family].of_columns
            or levels.mean() > 2 * _ALSO / 3
        ):
            told = [each.story for each in nodes if each.evidence > RULED_OUT] or [nodes[0].story]
            return (
                network,
                told,
                [teller.tell(story, self._usual(story, start)) for story in told],
                scene.blame,
            )
        blame = np.zeros(len(self._model.columns))
        blame[watched] = moved
        top = np.argsort(-moved, kind="stable")[:MOST_CHANGES]
        (old, _), (new, rows) = (correlations(side[:, top], side[:, top]) for side in (before, after))
        order = np.argsort(-np.triu(np.abs(new - old) * (rows > 2), 1), axis=None, kind="stable")[
            : len(top) // 2
        ]
        return (
            network,
            [],
            [teller.link(*watched[top[list(divmod(index, len(top)))]].tolist()) for index in order.tolist()],
            blame,
        )
