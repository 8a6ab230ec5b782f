"""The window rule for a user's score: the GLR finds every window that could alarm, and the score decides."""

from functools import lru_cache

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.core.workers import Workers
from isingwatch.known.features.coins import Coins
from isingwatch.known.scan.contour import Contour, survey
from isingwatch.known.scan.history import History
from isingwatch.known.scan.kernels.packed import LONGEST_WINDOW
from isingwatch.known.scan.kernels.scores import NEVER
from isingwatch.known.scan.kernels.screen import BIAS
from isingwatch.known.scan.kernels.settle import windows_reaching
from isingwatch.known.scan.own_score import HUGE
from isingwatch.known.scan.windows import Bands, Score, WindowDetector, WindowRule

_SPARE_NATS, _SPARE_SHARE = 0.15, 0.02
"""How far under the contour the screen is set, for the lengths and biases between those that were tried."""


def window_rule(score: Score, coins: Coins) -> WindowRule:
    return WindowRule(score, coins) if score.function is None else OwnRule(score, coins)


class OwnRule(WindowRule):
    def __init__(self, score: Score, coins: Coins) -> None:
        assert score.function is not None
        super().__init__(score, coins)
        self.function, self.survey = score.function, survey(score.function, score.window)
        self._biases, ends = np.unique(self.extremes, return_inverse=True)
        self._ends = ends.reshape(-1, 2)
        self._contour = lru_cache(maxsize=2)(lambda threshold: self.survey.contour(self._biases, threshold))

    def start(self, history: History, threshold: float, workers: Workers) -> "OwnDetector":
        return OwnDetector(self, history, threshold, workers)

    def contour_near(self, bias: float, threshold: float) -> Contour:
        """That of one coin, or of one whose bias is nearly the same."""
        whole, nearest = self._contour(threshold), [int(np.abs(self._biases - bias).argmin())]
        return Contour(whole.lengths, whole.counts[nearest], whole.nats[nearest])

    def least_nats(self, threshold: float) -> float:
        """No alarm has a smaller GLR."""
        return float(self._levels(threshold, np.array([float(self.score.window)])).min())

    def nats(self, threshold: float) -> float:
        if threshold <= 0:
            return threshold
        least = self._contour(threshold).nats.min(axis=(1, 2))
        return float(np.median(np.minimum(least, LONGEST_WINDOW)))

    def _levels(self, threshold: float, tops: Floats) -> Floats:
        if threshold <= 0:
            return np.full((len(self._ends), len(tops)), -1.0)
        contour = self._contour(threshold)
        least = contour.nats.min(axis=1)[self._ends].min(axis=1)
        # A band also takes the lengths tried just outside it, which may stand for some of its own.
        firsts = np.maximum(np.searchsorted(contour.lengths, [0, *tops[:-1]], "right") - 1, 0)
        lasts = np.searchsorted(contour.lengths, tops)
        levels = np.column_stack(
            [least[:, a : b + 1].min(axis=1) for a, b in zip(firsts, lasts, strict=True)]
        )
        return np.where(levels < NEVER, levels * (1 - _SPARE_SHARE) - _SPARE_NATS, NEVER)


class OwnDetector(WindowDetector):
    """The score is called only here, so it never has to leave this thread."""

    _rule: OwnRule
    rows_in_doubt = 0
    """How often the GLR could not clear a row. Simulations count it as work."""

    def _confirms(self, suspects: Floats, end: int) -> bool:
        self.rows_in_doubt += 1
        return self._best_window(suspects, end, self._bands)[2] >= 0

    def _best_window(self, coins: Floats, end: int, bands: Bands) -> tuple[float, int, int]:
        history, rule = self._history, self._rule
        best, best_start, best_coin = bands.threshold or -HUGE / 2, -1, -1
        found, done = np.empty((2 * min(end, LONGEST_WINDOW), 4), np.int64), 0
        while done < len(coins):
            done, count = windows_reaching(
                history.ups,
                history.valid,
                (self._oldest, end),
                coins,
                done,
                rule.score.shape,
                bands.levels,
                bands.tops,
                found,
            )
            if not count:
                continue
            coin, start, heads, tosses = found[:count].T
            scores = rule.function(heads, tosses, coins[coin, BIAS])
            # The latest start among equals, and then the first coin.
            top = int(np.where(scores == scores.max(), start, -1).argmax())
            if (scores[top], start[top]) > (best, best_start):
                best, best_start, best_coin = float(scores[top]), int(start[top]), int(coin[top])
        return best, best_start, best_coin
