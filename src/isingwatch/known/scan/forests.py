"""The GLR for several edges that appear together, with the graph staying a forest."""

import math
from dataclasses import dataclass

import numpy as np

from isingwatch.core.arrays import Spins
from isingwatch.core.workers import Workers
from isingwatch.known.features.coins import Coins
from isingwatch.known.scan.history import History
from isingwatch.known.scan.kernels.forests import walk_starts
from isingwatch.known.scan.kernels.packed import SHORT_WORD
from isingwatch.known.scan.rule import Evidence, Remembering
from isingwatch.known.scan.windows import Score

_BAND_TOPS = (0, 64, 256, 1024, 4096, 16_384, 65_536)
_USUAL_FALL = 2.0


@dataclass(frozen=True)
class ForestRule:
    """Up to `edges` of the fair pairs between groups, or `exactly` that many. Its window counts rows."""

    score: Score
    coins: Coins
    edges: int
    exactly: bool

    def start(self, history: History, threshold: float, workers: Workers) -> "ForestDetector":
        return ForestDetector(self, history, float(threshold))


class ForestDetector(Remembering):
    """Looks at a band of window lengths again only when the rows that it was cleared for have passed."""

    def __init__(self, rule: ForestRule, history: History, threshold: float) -> None:
        super().__init__(history)
        self._rule, self._threshold = rule, threshold
        self._chosen = np.empty((rule.edges, 2), np.int64)
        self._last = -math.inf
        self._due = [0 for bottom in _BAND_TOPS[:-1] if bottom < rule.score.window]

    def scan(self, spins: Spins) -> int | None:
        stop = self._history.rows
        while (end := max(min(self._due), self._end + 1)) <= stop:
            self._end = end
            for band, due in enumerate(self._due):
                if due <= end and self._alarms(band):
                    return end - 1
        self._end = stop
        return None

    def evidence(self) -> Evidence | None:
        if self._end == self._origin:
            return None
        # A level to beat spares most of the search, and the statistic moves little from row to row.
        for level in (self._last - _USUAL_FALL, -math.inf):
            _, statistic, start = self._walk(0, self._rule.score.window, level, maximise=True)
            if statistic > level:
                break
        self._last = statistic
        pairs = tuple((first, second) for first, second in self._chosen.tolist() if first >= 0)
        return Evidence(statistic, start, pairs)

    def _alarms(self, band: int) -> bool:
        bottom, top = _BAND_TOPS[band], min(_BAND_TOPS[band + 1], self._rule.score.window)
        if self._end - self._origin <= bottom:
            self._due[band] = self._origin + bottom + 1
            return False
        # Starts a little later than the band's own will have moved into it before the next look.
        overlap = 2 * math.isqrt(bottom)
        room, _, _ = self._walk(bottom - overlap, top, self._threshold, maximise=False)
        self._due[band] = self._end + 1 + (min(room, overlap) if bottom else room)
        return room < 0

    def _walk(self, shortest: int, longest: int, level: float, maximise: bool) -> tuple[int, float, int]:
        history, rule = self._history, self._rule
        base = history.first_word * SHORT_WORD
        end = self._end - base
        rows = (max(self._origin - base, end - longest), end - shortest, end)
        room, value, start = walk_starts(
            history.ups,
            history.valid,
            rows,
            rule.coins.groups,
            rule.score.shape,
            rule.exactly,
            level,
            maximise,
            self._chosen,
        )
        return room, value, base + start
