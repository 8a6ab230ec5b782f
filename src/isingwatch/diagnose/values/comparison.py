"""How a crossing stands beside the other columns, and beside the earlier rows of a change."""

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.detect.crossing import SURE, Crossing
from isingwatch.detect.values.echoes import Echoes
from isingwatch.detect.values.features.family import CLIP, RUN
from isingwatch.detect.values.features.windows import LONGEST_WINDOW
from isingwatch.detect.values.recent import RecentViews
from isingwatch.diagnose.findings import PeerScore, third_largest
from isingwatch.diagnose.step_test import has_leapt, step_of
from isingwatch.diagnose.values.hypotheses import Hypothesis, factors_of
from isingwatch.diagnose.values.scene import Scene, fisher
from isingwatch.predict import robust
from isingwatch.predict.past import REACH
from isingwatch.stats.correlation import correlation

_ROWS_OF_CALM = 256
_TARGETS_TO_COMPARE = 64
_LUCK_OF_LINKS = 3.0


class Comparison:
    """`clue` is the story of the feature that crossed."""

    def __init__(self, echoes: Echoes, recent: RecentViews, crossing: Crossing, clue: Hypothesis) -> None:
        self._echoes, self._model, self._recent = echoes, echoes.model, recent
        self._crossing, self._clue = crossing, clue
        self._stop = crossing.row + 1
        self._length = max(self._stop - crossing.start_row, RUN)

    def among_others(self) -> PeerScore:
        crossing, clue, length = self._crossing, self._clue, self._length
        views = self._recent.rows(self._stop - length - REACH, self._stop)
        others = ~np.isin(np.arange(len(self._model.columns)), clue.columns)
        if crossing.aspect == "link":
            links = self._model.links
            targets = np.flatnonzero(others[links.targets])
            changes, rows = Scene(self._echoes, views, length, {}).links(
                targets[:: len(targets) // _TARGETS_TO_COMPARE + 1]
            )
            # In quadrature: where links have really moved, the one that crossed has had its luck too.
            luck = _LUCK_OF_LINKS**2 / np.maximum(rows, 1)
            sure = np.sqrt(np.maximum(changes**2 - luck, 0)) * others[links.columns]
            return PeerScore.of(crossing.effect, third_largest(sure.max(axis=1, initial=0)), crossing.error)
        family = self._model.families[clue.family]
        peers = others[family.columns] & (family.views == clue.view)
        features = self._echoes.features(clue.family, views[REACH - RUN :])[:, peers] / family.spread
        features = features[:, (features == features).any(axis=0)]
        if not features.size:
            return PeerScore.of(crossing.effect, 0.0, crossing.error)
        means = robust.means(features)
        noise = np.mean(robust.means((features - means) ** 2)) * length / (length - 1)
        error = crossing.error * np.sqrt(max(noise, 1))
        usual = max(third_largest(np.abs(means) - SURE * error), abs(np.median(means)))
        return PeerScore.of(crossing.effect, usual, error)

    def step(self, since: int, *, may_swing: bool) -> float:
        crossing, clue, length = self._crossing, self._clue, self._length
        if crossing.aspect in ("level", "peak"):
            may_swing |= crossing.aspect == "peak" or crossing.remembers
        start = min(max(since, self._stop - LONGEST_WINDOW), self._stop - length)
        views = self._recent.rows(start - REACH, self._stop)
        own, other = factors_of(clue, self._model, views)
        if crossing.aspect == "link":
            assert other is not None
            usual = self._model.predictor.baseline[-LONGEST_WINDOW:]
            moves = _influences(own[REACH:], other[REACH:], factors_of(clue, self._model, usual))
            return step_of(moves, length, crossing.error, may_swing=False)
        if may_swing and crossing.aspect in ("level", "peak", "size"):
            series = own[REACH:][-length - _ROWS_OF_CALM :]
            return (
                np.inf if has_leapt(np.abs(series) if crossing.aspect == "size" else series, length) else 0.0
            )
        family = self._model.families[clue.family]
        series = self._echoes.features(clue.family, views[REACH - RUN :])[:, crossing.feature[1]]
        return step_of(series / family.spread, length, crossing.error, may_swing=False)


def _influences(own: Floats, other: Floats, baseline: tuple[Floats, Floats | None]) -> Floats:
    """How far each row moves their correlation from the baseline's, on Fisher's scale."""
    pair = np.column_stack([own, other]).clip(-2 * CLIP, 2 * CLIP)
    pair[np.isnan(pair).any(axis=1)] = np.nan
    pair -= robust.means(pair)
    left, right = (pair / np.sqrt(robust.means(pair**2) + 1e-9)).T
    now = np.clip(robust.means(left * right), -0.995, 0.995)
    assert baseline[1] is not None
    usual, _ = correlation(baseline[0].clip(-CLIP, CLIP), baseline[1].clip(-CLIP, CLIP))
    moved = fisher(now) - fisher(np.array(usual))
    return np.asarray(moved + (left * right - now * (left**2 + right**2) / 2) / (1 - now**2))
