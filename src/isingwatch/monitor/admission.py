"""The part of a unit's track that decides which rows it gets. It stays with the reader of the input."""

from typing import Any, NamedTuple

from isingwatch.core.alarm import Node, Note
from isingwatch.core.arrays import Json
from isingwatch.core.durations import microseconds
from isingwatch.monitor.allocation import Share
from isingwatch.monitor.context import MonitorContext
from isingwatch.monitor.pipeline import UnitPipeline
from isingwatch.monitor.training import Training
from isingwatch.reading.dates import label
from isingwatch.reading.intake import Batch
from isingwatch.reading.table import Faults
from isingwatch.timing.excluding import with_exclusions
from isingwatch.timing.gate import Gate
from isingwatch.timing.rows import Rows
from isingwatch.timing.succession import Succession


class Delivery(NamedTuple):
    """Rows that have passed the gate and, once they are `checked`, all that follows from taking them."""

    rows: Rows
    gate: Gate
    share: Share
    notes: list[Note]
    training: Training | None = None
    pipeline: UnitPipeline | None = None


class Admission:
    def __init__(self, shared: MonitorContext, unit: Node | None) -> None:
        self._shared, self.unit = shared, unit
        self.rows = 0
        self.gate, self.share = Gate(Succession()), Share()
        self.statistics: list[float] = []
        """With `trace`: of the rows that were last taken."""

    def admit(self, rows: Rows, batch: Batch, faults: Faults, *, may_resume: bool) -> Delivery:
        """Pass the unit's next rows through its gate. Nothing changes until they are `checked` and taken."""
        notes: list[Note] = []
        share = self.share if self.unit is None else self.share.after(rows.arrived)
        rows, gate = self.gate.admit(rows, batch, self._shared.settings, faults, notes, may_resume=may_resume)
        notes = notes and [Note(self.rows + note.row, note.text) for note in notes]
        return Delivery(self._excluding(rows), gate, share, notes)

    def admit_last(self) -> Delivery | None:
        """What was waiting for a later row, now that none will come."""
        rows, gate = self.gate.flush(self._shared.settings)
        return None if rows is None else Delivery(self._excluding(rows), gate, self.share, [])

    @property
    def latest_time(self) -> Any:
        return label(self.gate.succession.time)

    @property
    def instant(self) -> float:
        return self.gate.succession.instant

    def _admission_state(self) -> Json:
        return {"unit": self.unit, "rows": self.rows, "gate": self.gate.state()}

    def _restore_admission(self, state: Json) -> None:
        self.rows, self.gate, self.share = state["rows"], Gate.restored(state["gate"]), Share(*state["share"])

    def _excluding(self, rows: Rows) -> Rows:
        settings, added = self._shared.settings, self._shared.exclusions
        if not (settings.exclude or added):
            return rows
        width = microseconds(settings.every) or 0
        return with_exclusions(rows, [*settings.exclude, *added], self.unit, self.rows, width)
