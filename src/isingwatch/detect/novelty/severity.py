"""Whether an alarm stands out from the table's own past, and the alarms that novelty raises itself."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Json, Values
from isingwatch.detect.novelty.columns import Design
from isingwatch.detect.novelty.peaks import BLOCK_ROWS, RANK, Peaks
from isingwatch.detect.novelty.profile import Profile
from isingwatch.detect.novelty.search import LONG

QUICK = Design(
    every=8,
    library=4096,
    delay=LONG,
    hold=LONG,
    probe=128,
    sample_every=128,
    fewest_samples=16,
    most_samples=32,
    floor=1.5,
)
"""At this floor a quiet row is nearly always cleared by a glance at the latest candidates."""
CONFIRMING = 16
"""With a test's crossing, novelty need only be as rare as so many blocks in `arl`: few blocks have both."""
ALIKE = 0.1
"""Scores within this share of each other, led by the same column, are of one thing."""
_MOST = 0.8
"""A discord names the columns that make up this share of its score."""
_EPISODES_KEPT = 64
_ROWS_TO_KNOW_NOVELTY = 500
"""Fewer say too little of how novel the usual rows can be."""
_ALARMS_OF_A_STEADY_TABLE = 1
"""Faint ones, in `arl` rows. One that is novel too is no sign that the tests cry wolf."""
_HALVES = 0x33333333, 0x66666666, 0xCCCCCCCC, 0x99999999
"""Each takes two rows and leaves two."""
_NEVER = -(2**40)


class Verdict(NamedTuple):
    score: float
    """The table's total novelty: 0 for a change too faint to show in 32 rows."""
    critical: bool


class Discord(NamedTuple):
    """The last rows that were read are novel enough for a critical alarm."""

    score: float
    threshold: float
    columns: tuple[int, ...]
    """The most novel first, and enough of them to make up most of the score."""
    confirms: bool
    """It only bears out an alarm of the last 32 rows, which was a warning and is now critical."""


class Episode(NamedTuple):
    """A run of novel rows."""

    row: int
    """Its last."""
    peak: float
    leaders: Flags
    """The columns that were at least half as novel as the most novel, at its peak."""


class Severity:
    """Its answers depend on the rows and the alarms, and not on how the rows were cut into calls."""

    def __init__(self, columns: int, arl: float) -> None:
        self.arl = arl
        """In rows. It may be changed."""
        self._columns, self._profile, self._peaks = columns, Profile(columns, QUICK), Peaks()
        self._blank_rows = 0
        self._recent: list[tuple[int, float]] = []
        """The last few scored rows with any novelty, and their totals."""
        self._alarms = [_NEVER] * (_ALARMS_OF_A_STEADY_TABLE + 2)
        """The last rows of the latest bunches of the tests' alarms."""
        self._episodes: list[Episode] = []
        self._warned_at = self._paged_at = _NEVER

    def advance(self, values: Values, *, watching: bool = True) -> tuple[int, Discord | None]:
        """Read rows up to the first discord, and return how many. Unless `watching`, there is none."""
        count, self._blank_rows = 0, 0 if len(values) else self._blank_rows
        while count < len(values):
            read, total = self._profile.until_novel(values[count:] if count else values)
            count += read
            if total and (discord := self._note(watching)):
                return count, discord
        return count, None

    def count(self, rows: int) -> None:
        """In place of `advance`, where no column has a shape."""
        self._profile.count(rows)

    def pass_over(self, rows: int = LONG) -> None:
        """So many rows' time has passed. By default the next rows do not follow on, as after a reference."""
        blank = min(self._blank_rows + rows, LONG)
        self.advance(np.full((blank - self._blank_rows, self._columns), np.nan), watching=False)
        self._blank_rows = blank

    def judge(self) -> Verdict:
        """Of an alarm that a test has raised on the last row. Ask once for each, in order."""
        row, novelty = self._profile.rows, self._profile.latest()
        lately = (total for at, total in self._recent if row - at < 2 * QUICK.every)
        score = max([_total(novelty), *lately])
        usual = self._peaks.highest(row, self.arl, RANK)
        stands_out = score > self._peaks.level(row, self.arl, CONFIRMING)
        alarms = [*(self._alarms[:-1] if row - self._alarms[-1] <= LONG else self._alarms[1:]), row]
        self._alarms = self._alarms if stands_out and not usual else alarms
        # A past with little novelty vouches for the tests, until they have crossed twice. Only one with none
        # may do so again: its law is known, and so it has the false alarms that were promised.
        is_vouched_for = usual < 1 and (alarms[0] == _NEVER or (not usual and row - alarms[0] > self.arl))
        # It cannot vouch for a crossing on rows of a kind that it has often shown.
        is_vouched_for &= not 0 < score <= usual
        critical = (is_vouched_for or stands_out) and not self._is_familiar(novelty, score)
        if critical:
            self._paged_at = row
        else:
            self._warned_at = row
        return Verdict(score, critical)

    def _note(self, watching: bool) -> Discord | None:
        row, peaks, novelty = self._profile.rows, self._peaks, self._profile.scored
        total = _total(novelty)
        self._recent = [*self._recent[-1:], (row, total)]
        peaks.add(row, total)
        if total <= peaks.level(row, self.arl, CONFIRMING):
            return None
        self._remember(novelty, total)
        threshold = max(peaks.level(row, self.arl, 1), peaks.highest(row, self.arl, 2))
        watching &= row >= _ROWS_TO_KNOW_NOVELTY
        is_news = watching and row - self._paged_at > BLOCK_ROWS
        confirms = total <= threshold or (is_news and self._least_of_halves() <= threshold / 2)
        if confirms:
            threshold = peaks.level(row, self.arl, CONFIRMING)
            if not is_news or row - self._warned_at > LONG:
                return None
        if self._is_familiar(novelty, total):
            return None
        if watching:
            # While the novelty lasts, it is the same news.
            self._paged_at = row
        if not is_news:
            return None
        order = np.argsort(-novelty, kind="stable")
        count = int(np.searchsorted(novelty[order].cumsum(), _MOST * novelty.sum())) + 1
        return Discord(total, threshold, tuple(order[:count].tolist()), confirms)

    def _least_of_halves(self) -> float:
        """One wild cell is no changed shape. In a price it spoils two returns, and some half has neither."""
        return min(_total(self._profile.latest(half)) for half in _HALVES)

    def _remember(self, novelty: Floats, score: float) -> None:
        episode = Episode(self._profile.rows, score, novelty >= novelty.max() / 2)
        if self._episodes and episode.row - self._episodes[-1].row <= BLOCK_ROWS:
            episode = max(self._episodes.pop(), episode, key=lambda each: each.peak)._replace(row=episode.row)
        self._episodes = [*self._episodes[1 - _EPISODES_KEPT :], episode]

    def _is_familiar(self, novelty: Floats, score: float) -> bool:
        """Whether the table has shown this twice, however long ago."""
        before, leader = self._profile.rows - BLOCK_ROWS, novelty.argmax()
        peaks = sorted(each.peak for each in self._episodes if each.leaders[leader] and each.row < before)
        return bool(novelty[leader]) and any(
            max(score, higher) <= (1 + ALIKE) * lower for lower, higher in pairwise(peaks)
        )

    def renew(self, columns: int, fresh: list[int]) -> None:
        """Go on with so many columns, and forget all about the `fresh` ones."""
        kept, leaders = self._profile.renew(columns, fresh), np.zeros((len(self._episodes), columns), bool)
        leaders[:, kept] = self._leaders()[:, kept]
        self._episodes = [
            each._replace(leaders=own) for each, own in zip(self._episodes, leaders, strict=True)
        ]
        self._columns = columns

    def _leaders(self) -> Flags:
        return np.array([each.leaders for each in self._episodes], bool).reshape(-1, self._columns)

    def state(self) -> Json:
        return {
            "profile": self._profile.state(),
            "peaks": self._peaks.state(),
            "recent": np.array(self._recent, float).reshape(-1, 2),
            "episodes": np.array([each[:2] for each in self._episodes], float).reshape(-1, 2),
            "leaders": self._leaders(),
            "alarms": list(self._alarms),
            "blank_rows": self._blank_rows,
            "warned_at": self._warned_at,
            "paged_at": self._paged_at,
        }

    def restore(self, state: Json) -> None:
        self._profile.restore(state["profile"])
        self._peaks.restore(state["peaks"])
        self._recent = [(int(row), total) for row, total in state["recent"].tolist()]
        episodes = zip(state["episodes"].tolist(), state["leaders"], strict=True)
        self._episodes = [Episode(int(row), peak, leaders) for (row, peak), leaders in episodes]
        self._alarms, self._blank_rows = list(state["alarms"]), state["blank_rows"]
        self._warned_at, self._paged_at = state["warned_at"], state["paged_at"]


def _total(novelty: Floats) -> float:
    """Columns move together, so a plain sum would count one excursion once for each of them."""
    return math.sqrt(np.square(novelty).sum())
