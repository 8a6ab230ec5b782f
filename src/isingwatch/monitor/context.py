"""What all the units of one monitor share."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

from isingwatch.core.alarm import Node, Note
from isingwatch.core.exclusion import Exclusion
from isingwatch.core.settings import Settings
from isingwatch.core.workers import Workers
from isingwatch.model.ising import Ising
from isingwatch.monitor.record_log import Log
from isingwatch.monitor.score_log import ScoredStep

if TYPE_CHECKING:
    from isingwatch.monitor.pooling import FleetPool

_MOST_NOTES = 1000

Told: TypeAlias = tuple[list[Note], Any, int, "FleetPool | None"]


@dataclass
class MonitorContext:
    settings: Settings
    model: Ising | None
    after: Ising | None
    workers: Workers
    trace: bool
    log: Log | None
    """Only with `record`."""
    scores: list[ScoredStep] | None = None
    """Only with `score`: those that have not been taken."""
    notes: deque[Note] = field(default_factory=lambda: deque(maxlen=_MOST_NOTES))
    exclusions: tuple[Exclusion, ...] = ()
    """Those that were added while it ran. They outlast a change of the settings' own."""
    pool: "FleetPool | None" = None
    words: Mapping[Node, Sequence[str]] = field(default_factory=dict)
    """The categories of each column."""

    def apart(self) -> "MonitorContext":
        """For tracks that run elsewhere, on one thread, and keep what they have to tell to themselves."""
        scores = None if self.scores is None else list[ScoredStep]()
        return replace(self, workers=Workers(), log=None, scores=scores, notes=deque(maxlen=_MOST_NOTES))

    def forget_told(self) -> None:
        self.take_back(([], None, 0, self.pool))

    def told(self) -> Told:
        recorded = self.log and (list(self.log.notes), dict(self.log.excerpts))
        return list(self.notes), recorded, len(self.scores or ()), self.pool

    def take_back(self, told: Told) -> None:
        """All that has been noted, recorded and pooled since."""
        self.notes, self.pool = deque(told[0], _MOST_NOTES), told[3]
        del (self.scores or [])[told[2] :]
        if self.log and told[1]:
            self.log.notes, self.log.excerpts = deque(told[1][0], self.log.notes.maxlen), told[1][1]

    @contextmanager
    def unheard(self) -> Iterator[None]:
        told = self.told()
        try:
            yield
        finally:
            self.take_back(told)

    def note(self, unit: Node | None, row: int, text: str) -> None:
        self.notes.append(Note(row, text if unit is None else f"Unit {unit}: {text}"))
        if self.log:
            self.log.notes.append(self.notes[-1])
