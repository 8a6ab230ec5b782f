"""What a report needs of a whole run. All units of a fleet share it, and so share its limits."""

from collections import deque
from dataclasses import astuple
from itertools import accumulate
from time import perf_counter
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict

from isingwatch.core.alarm import Alarm, Note
from isingwatch.core.arrays import Json
from isingwatch.monitor.record_excerpt import Excerpt

if TYPE_CHECKING:
    from isingwatch.monitor.track import Track

MOST_ALARMS, MOST_NOTES, MOST_WARNINGS = 2000, 200, 20
MOST_EXCERPTS = 200
MOST_EXCERPT_BYTES, MOST_SAVED_BYTES = 2**26, 2**23

_LATEST_FOR_EACH_WORST = 3
_SHORTEST_GAP = 4
_FINEST, _COARSEST = 128, 2
"""A gap between looks is the rows watched so far, divided by something between these."""
_FREE_SECONDS, _SHARE_OF_RUN = 0.3, 0.6
_SAVING = 5

Key: TypeAlias = tuple[Any, int]
"""An alarm's unit and row."""


class Pace:
    """Spaces the looks at the evidence so that they take at most a share of the run's time.

    A look costs as much as scanning anything from ten rows to thirty thousand, depending on the rule,
    so the cost is measured. The length of the run is not known, so the gaps grow with it.
    """

    def __init__(self) -> None:
        self._credit = _FREE_SECONDS
        self._costs: list[float] = []
        self._idle_since = perf_counter()

    def evidence(self, track: "Track") -> tuple[float, float] | None:
        began = perf_counter()
        evidence = track.evidence()
        ended = perf_counter()
        self._credit += _SHARE_OF_RUN * (began - self._idle_since)
        self._idle_since = ended
        if evidence is not None:
            # The first looks load compiled code, and the least of a few costs is proof against a hiccup.
            self._costs = [*self._costs[-2:], ended - began]
            self._credit -= min(self._costs) if len(self._costs) > 1 else 0
        return evidence

    def gap(self, watched: int, urgent: bool) -> int:
        affordable = self._credit / max(min(self._costs, default=0), 1e-9)
        divisor = min(max(affordable / _SAVING, _COARSEST), _FINEST)
        return max(int(watched / divisor / (2 if urgent else 1)), _SHORTEST_GAP)


class LogState(TypedDict):
    alarms: list[Json]
    notes: list[list[Any]]
    warnings: list[str]
    counts: list[int]
    excerpts: list[list[Any]]


class Log:
    """It keeps the latest of each thing, and counts them all."""

    def __init__(self) -> None:
        self.alarms: deque[Alarm] = deque(maxlen=MOST_ALARMS)
        self.notes: deque[Note] = deque(maxlen=MOST_NOTES)
        self.warnings: deque[str] = deque(maxlen=MOST_WARNINGS)
        """Of lines that could not be read."""
        self.alarm_count = self.resolved_count = self.warning_count = 0
        self.excerpts: dict[Key, Excerpt] = {}
        self.pace = Pace()

    def add(self, alarms: list[Alarm]) -> None:
        self.alarms += alarms
        self.alarm_count += len(alarms)
        self.resolved_count += sum(alarm.resolves is not None for alarm in alarms)

    def warn(self, text: str) -> None:
        self.warnings.append(text)
        self.warning_count += 1

    def keep(self, alarm: Alarm, excerpt: Excerpt) -> None:
        self.excerpts[alarm.unit, alarm.row] = excerpt
        self.excerpts = self._excerpts_within(MOST_EXCERPT_BYTES) or {(alarm.unit, alarm.row): excerpt}

    def state(self) -> LogState:
        return {
            "alarms": [alarm.to_dict() for alarm in self.alarms],
            "notes": [list(astuple(note)) for note in self.notes],
            "warnings": list(self.warnings),
            "counts": [self.alarm_count, self.resolved_count, self.warning_count],
            "excerpts": [
                [*key, kept.state()] for key, kept in self._excerpts_within(MOST_SAVED_BYTES).items()
            ],
        }

    def restore(self, state: LogState) -> None:
        self.alarms = deque(map(Alarm.from_dict, state["alarms"]), MOST_ALARMS)
        self.notes = deque((Note(*note) for note in state["notes"]), MOST_NOTES)
        self.warnings = deque(state["warnings"], MOST_WARNINGS)
        self.alarm_count, self.resolved_count, self.warning_count = state["counts"]
        self.excerpts = {(unit, row): Excerpt.from_state(saved) for unit, row, saved in state["excerpts"]}

    def _excerpts_within(self, most_bytes: int) -> dict[Key, Excerpt]:
        """The latest, and for every few of them one of the worst, which a reader will open first."""
        latest = list(reversed(self.excerpts))
        worst = sorted(latest, key=lambda key: -self.excerpts[key].rank)
        turns = {key: float(place) for place, key in enumerate(latest)}
        for place, key in enumerate(worst, 1):
            turns[key] = min(turns[key], place * _LATEST_FOR_EACH_WORST - 0.5)
        kept = sorted(turns, key=turns.__getitem__)[:MOST_EXCERPTS]
        sizes = accumulate(self.excerpts[key].size for key in kept)
        fitting = {key for key, size in zip(kept, sizes, strict=True) if size <= most_bytes}
        return {key: excerpt for key, excerpt in self.excerpts.items() if key in fitting}
