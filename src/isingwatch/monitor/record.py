"""What a report needs to know of one unit, gathered as it goes. Its size is bounded, however long the run."""

import math
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple, NotRequired, TypedDict

import numpy as np

from isingwatch.core.alarm import Alarm, Node
from isingwatch.core.arrays import EXCLUDED, Floats, Json, Values
from isingwatch.core.codec import decoded
from isingwatch.core.row_buffer import RowBuffer
from isingwatch.monitor.expected_values import ExpectedValues
from isingwatch.monitor.record_excerpt import Excerpt, Rows, rows_wanted, short_label
from isingwatch.monitor.record_gaps import Gaps, GapsState
from isingwatch.monitor.record_log import Log
from isingwatch.monitor.record_scores import ScorePeaks

if TYPE_CHECKING:
    from isingwatch.monitor.track import Track

MOST_LOOKS = 2000
MOST_LABELS = 2048

_SHORTEST_PAUSE = 4
_LONGEST_GAP = 65_536
"""Within the rows whose time labels the track holds."""
_NEAR_THRESHOLD = 0.85
_FEWEST_HELD, _MOST_HELD = 1536, 32_768
_CELLS_HELD, _CELLS_HELD_IN_A_FLEET = 2**21, 2**16
_FEWEST_BINS, _MOST_BINS = 128, 1024
_CELLS_SCORED, _CELLS_SCORED_IN_A_FLEET = 2**19, 2**12
_PLAIN = "first_row next_look pauses paused_rows first_label _looked_at _next_label _label_step"


class Look(NamedTuple):
    row: int
    statistic: float
    threshold: float


class RecordState(TypedDict):
    plain: Json
    looks: Floats
    labels: list[list[Any]]
    gaps: GapsState
    names: list[Node]
    values: Floats
    following: list[list[Any]]
    scores: NotRequired[Json]
    """Format 2 had none."""


class Record:
    def __init__(self, first_row: int, log: Log) -> None:
        self.first_row, self.log = first_row, log
        self.next_look = first_row + 1
        """The track calls `look` when it has read exactly this many rows."""
        self.looks: list[Look] = []
        self.pauses: list[list[int]] = []
        """The latest stretches `start:stop` in which the track was learning, to within a few rows."""
        self.paused_rows = 0
        """In those stretches, or excluded."""
        self.gaps = Gaps()
        self.scores = ScorePeaks(first_row)
        self.labels: dict[int, Any] = {}
        """The time labels of evenly spaced rows."""
        self.first_label: Any = None
        self._looked_at = self._next_label = first_row
        self._label_step = 1
        self._names: tuple[Node, ...] = ()
        # The watcher's own rows will not do: it wipes those of a fault, once that has ended.
        self._held = RowBuffer(0, float, 0, first_row)
        self._following: list[tuple[Alarm, ExpectedValues | None]] = []
        """Alarms whose later rows are still coming, each with the model that it was raised against."""

    def take(self, track: "Track", values: Values, was_watching: bool) -> None:
        """Called with all the rows that the track has just read. Cells may be `EXCLUDED`."""
        if track.names != self._names:
            self._rename(track)
        first_row, missing, excluded = self._held.stop, values != values, values == EXCLUDED
        self._held.append(np.where(excluded, np.nan, values) if excluded.any() else values)
        # A budget leaves most columns unread on purpose.
        if track.settings.budget is None:
            self.gaps.take_missing(first_row, missing, self._names)
        if self.looks and not (was_watching and self._is_paused):
            is_excluded = excluded.any(axis=1) & (missing | excluded).all(axis=1)
            self.paused_rows += int(is_excluded.sum())
            # Excluded columns count as silent until the row after, which is watched all the same.
            was_blind = not (was_watching or track.excluded.reaching(first_row))
            self.gaps.take_blind(first_row, (missing.all(axis=1) | was_blind) & ~is_excluded)
        if was_watching and len(values):
            self._keep_scores(track, first_row, self._held.stop)

    def look(self, track: "Track", alarm: Alarm | None) -> None:
        """Called at `next_look`, and straight after each alarm."""
        # The evidence that a fault has ended is on another scale, and is no evidence of a change.
        raised = alarm if alarm is not None and alarm.resolves is None else None
        evidence = (raised.statistic, raised.threshold) if raised else self.log.pace.evidence(track)
        self._keep_labels(track)
        if track.watching:
            first = max(self._looked_at - 1, 0)
            self.gaps.take_places(first, track.pipeline.places_of(first, track.rows), track.time_at)
        if alarm is not None:
            self._following.append((alarm, track.pipeline.expected))
        self._cut([each for each in self._following if self._wanted_until(each[0]) <= track.rows], track)
        self._following = [each for each in self._following if self._wanted_until(each[0]) > track.rows]
        watched = track.rows - self.first_row - self.paused_rows
        if evidence is None:
            is_blind = bool(self.looks) and not track.watching
            gap = self.log.pace.gap(watched, False) if is_blind else self._pause(track)
        else:
            self._keep_look(Look(track.rows - 1, *evidence))
            # Looking more often near the threshold shows the run-up to an alarm.
            gap = 1 if alarm else self.log.pace.gap(watched, evidence[0] > _NEAR_THRESHOLD * evidence[1])
        self._looked_at = track.rows
        self.next_look = min(
            [track.rows + min(gap, _LONGEST_GAP), *(self._wanted_until(each) for each, _ in self._following)]
        )

    def catch_up(self, track: "Track") -> None:
        """Take in the rows since the last look. The run may go on afterwards."""
        if track.rows > self._looked_at:
            self.look(track, None)
        self._cut(self._following, track)

    def end_excerpts(self, track: "Track") -> None:
        """Those that are not yet whole, for their models will not fit the rows to come."""
        self._cut(self._following, track)
        self._following = []

    def watched_rows(self, track: "Track") -> int:
        return max(track.rows - self.first_row - self.paused_rows - self.gaps.blind_rows, 0)

    def latest_values(self, rows: int) -> Floats:
        return self._held.rows(self._held.stop - rows, self._held.stop)

    def state(self, track: "Track") -> RecordState:
        """Take it before the log's, which gains the excerpts that are not yet whole."""
        self._cut(self._following, track)
        first = min([track.rows - _FEWEST_HELD, *(rows_wanted(alarm)[0] for alarm, _ in self._following)])
        return {
            "plain": {name: getattr(self, name) for name in _PLAIN.split()},
            "looks": np.array(self.looks).reshape(-1, 3),
            "labels": [list(label) for label in self.labels.items()],
            "gaps": self.gaps.state(),
            "names": list(self._names),
            "values": self._held.rows(first, track.rows).copy(),
            "following": [[alarm.to_dict(), _edition(expected)] for alarm, expected in self._following],
            "scores": vars(self.scores) | {"peaks": self.scores.peaks.copy()},
        }

    def restore(self, state: RecordState, track: "Track") -> None:
        vars(self).update(state["plain"])
        self.looks = [Look(int(row), *figures) for row, *figures in state["looks"].tolist()]
        self.labels = dict(state["labels"])
        self.gaps.restore(state["gaps"])
        if "scores" in state:
            self.scores = decoded(ScorePeaks, state["scores"])
        else:
            self.scores = ScorePeaks(self.first_row)
            self.scores.rearrange(np.full(len(state["names"]), -1))
        self._hold(tuple(state["names"]), state["values"], track.rows, track)
        # A model that has been learned since may take the change for normal, so such an excerpt ends here.
        expected = track.pipeline.expected if state["following"] else None
        self._following = [
            (Alarm.from_dict(alarm), expected)
            for alarm, edition in state["following"]
            if edition == _edition(expected)
        ]

    @property
    def _is_paused(self) -> bool:
        return bool(self.pauses) and self.pauses[-1][1] > self.looks[-1].row + 1

    def _wanted_until(self, alarm: Alarm) -> int:
        """Sooner, if waiting would lose the rows before the change."""
        return min(rows_wanted(alarm)[1], max(alarm.change_row + self._most_held * 3 // 4, alarm.row + 1))

    def _cut(self, following: list[tuple[Alarm, ExpectedValues | None]], track: "Track") -> None:
        for alarm, expected in following:
            values = self._held.rows(rows_wanted(alarm)[0], track.rows)
            start = track.rows - len(values)
            places = track.pipeline.places_of(start, track.rows)
            rows = Rows(values, start, self._names, track.pipeline.categories, track.time_at, places)
            self.log.keep(alarm, Excerpt.of(rows, alarm, expected))

    def _rename(self, track: "Track") -> None:
        """Columns have come or gone."""
        names, before = tuple(track.names or ()), {name: place for place, name in enumerate(self._names)}
        places = np.array([before.get(name, -1) for name in names], np.int64)
        if names[: len(self._names)] != self._names:
            # The models of these alarms know the columns by their old places.
            self.end_excerpts(track)
        held = self._held.rows(self._held.start, self._held.stop)
        self._hold(
            names, np.column_stack([held, np.full(len(held), np.nan)])[:, places], self._held.stop, track
        )
        self.gaps.rearrange(places)
        self.scores.rearrange(places)

    def _keep_scores(self, track: "Track", start: int, stop: int) -> None:
        pipeline = track.pipeline
        if pipeline.has_incidents and (scoring := pipeline.learned.scoring) and scoring.latest:
            cells = _CELLS_SCORED if track.unit is None else _CELLS_SCORED_IN_A_FLEET
            bins = min(max(cells // len(self._names), _FEWEST_BINS), _MOST_BINS)
            self.scores.take(start, pipeline.scores_of(start, stop)[0], bins)

    def _hold(self, names: tuple[Node, ...], values: Floats, stop: int, track: "Track") -> None:
        cells = _CELLS_HELD if track.unit is None else _CELLS_HELD_IN_A_FLEET
        self._names, self._most_held = names, min(max(cells // max(len(names), 1), _FEWEST_HELD), _MOST_HELD)
        self._held = RowBuffer(len(names), float, self._most_held, stop - len(values))
        self._held.append(values)

    def _pause(self, track: "Track") -> int:
        if not self.pauses or self.pauses[-1][1] < self._looked_at:
            self.pauses = [*self.pauses[1 - MOST_LOOKS :], [self._looked_at, self._looked_at]]
        self._lengthen_pause(track.rows)
        if track.rows < track.training_rows:
            return max(track.training_rows - 1 - track.rows, 1)
        return max((track.rows - self.pauses[-1][0]) // 8, _SHORTEST_PAUSE)

    def _lengthen_pause(self, stop: int) -> None:
        self.paused_rows += stop - self.pauses[-1][1]
        self.pauses = [*self.pauses[:-1], [self.pauses[-1][0], stop]]

    def _keep_look(self, look: Look) -> None:
        if self.pauses and self.pauses[-1][1] == self._looked_at == look.row:
            self._lengthen_pause(look.row + 1)
        if math.isfinite(look.statistic):
            self.looks.append(look)
        if len(self.looks) > MOST_LOOKS:
            self.looks = peaks(self.looks, MOST_LOOKS // 2)

    def _keep_labels(self, track: "Track") -> None:
        if self._next_label == self.first_row:
            self.first_label = track.time_at(self.first_row)
        if track.time_at(track.rows - 1) is None and not self.labels:
            self._next_label = track.rows
            return
        while track.rows - self.first_row > MOST_LABELS * self._label_step:
            self._label_step *= 2
            self.labels = {row: time for row, time in self.labels.items() if row % self._label_step == 0}
        first = self._next_label + -self._next_label % self._label_step
        for row in range(first, track.rows, self._label_step):
            self.labels[row] = short_label(track.time_at(row))
        self._next_label = track.rows


def peaks(looks: list[Look], most: int) -> list[Look]:
    """About so many, thinned in a way that never hides how near an alarm came."""
    if len(looks) <= most:
        return looks
    width = (looks[-1].row - looks[0].row) // most + 1
    return [
        max(near, key=lambda each: each.statistic - each.threshold)
        for _, near in groupby(looks, lambda each: each.row // width)
    ]


def _edition(expected: ExpectedValues | None) -> int | None:
    return None if expected is None else expected.edition
