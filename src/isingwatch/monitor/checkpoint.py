"""Making a track again, after a call that failed half-way or the death of its worker.

Saving the state at every call would cost far more than a row.
"""

from collections.abc import Sequence
from typing import NamedTuple

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Json
from isingwatch.monitor.admission import Delivery
from isingwatch.monitor.allocation import ArlAllocation
from isingwatch.monitor.context import MonitorContext
from isingwatch.monitor.track import Track
from isingwatch.timing.recording import Recording
from isingwatch.timing.rows import Pile

_MOST_CALLS, _MOST_CELLS = 2048, 2**20
_MOST_ROWS_IN_A_FLEET = 8192


class Newcomer(NamedTuple):
    """A unit before its first row."""

    unit: Node | None
    names: Sequence[Node] | None
    reference: Recording | None = None
    units: int = 1
    is_final: bool = False

    def track(self, shared: MonitorContext) -> Track:
        track = Track(shared, self.unit, self.names)
        if self.reference is not None:
            track.take_reference(self.reference, self.units, is_final=self.is_final)
        return track


class Checkpoint(NamedTuple):
    """A track's state at some row, and the rows since. Results never depend on how rows are cut into calls,
    so reading them again gives the same track. It never changes: `after` returns its successor."""

    origin: Json | Newcomer
    since: Pile | None = None
    latest: tuple[Delivery, ArlAllocation] | None = None
    calls: int = 0
    cells: int = 0

    def after(self, delivery: Delivery, allocation: ArlAllocation) -> "Checkpoint | None":
        """None once a new one would cost less, or would be surer."""
        origin, since, rows = self.origin, self.since, delivery.rows
        unit = origin.unit if isinstance(origin, Newcomer) else origin["unit"]
        calls, cells, count = (
            self.calls + 1,
            self.cells + rows.values.size,
            len(rows) + (since.rows if since else 0),
        )
        if calls > _MOST_CALLS or cells > _MOST_CELLS or (unit is not None and count > _MOST_ROWS_IN_A_FLEET):
            return None
        # How a watcher is set up depends on the columns of the first call, and on the exclusions so far.
        may_train = isinstance(origin, Newcomer) or origin["pipeline"] is None
        if may_train and (delivery.pipeline or (since and since.top.naming.names != rows.naming.names)):
            return None
        since = Pile.on(since, rows) if len(rows) else since
        latest = Delivery(rows[:0].copy(), delivery.gate, delivery.share, [])
        return Checkpoint(origin, since, (latest, allocation), calls, cells)

    def packed(self) -> "Checkpoint":
        """To be sent. A pile is too deep to pickle."""
        return self._replace(since=self.since and Pile(self.since.joined(), None, self.since.rows))

    def track(self, shared: MonitorContext) -> Track:
        if isinstance(self.origin, Newcomer):
            track = self.origin.track(shared)
        else:
            track = Track(shared, self.origin["unit"])
            track.restore(self.origin)
        if self.latest:
            delivery, allocation = self.latest
            delivery = delivery._replace(rows=self.since.joined() if self.since else delivery.rows)
            track.take(track.checked(delivery, allocation, shared.pool), allocation)
            track.statistics.clear()
        return track
