"""All the units of one monitor. Without `by` there is just one."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple, cast

import numpy as np

from isingwatch.core.alarm import Alarm, Incident, Node, Note
from isingwatch.core.arrays import Json
from isingwatch.core.codec import decoded, encoded
from isingwatch.core.errors import InputError
from isingwatch.core.words import list_names
from isingwatch.monitor.admission import Delivery
from isingwatch.monitor.allocation import ArlAllocation
from isingwatch.monitor.checkpoint import Checkpoint, Newcomer
from isingwatch.monitor.context import MonitorContext
from isingwatch.monitor.eviction import DAYS_TO_BE_GONE, Stay, stays
from isingwatch.monitor.pooling import FleetPool, Gathering, pool_of_reference
from isingwatch.monitor.spreading import Hosts, RemoteTrack
from isingwatch.monitor.track import Track
from isingwatch.reading.intake import Batch
from isingwatch.reading.table import Faults, Table
from isingwatch.timing.recording import Recording
from isingwatch.timing.rows import MOST_UNITS, check_unit_count, rows_of_units, unit_of

_UNITS_NAMED = 8
_FEWEST_UNITS_TO_SPREAD = 16
_NO_TABLE = Table([])
_ONE_MACHINE = (
    "The rows are taken for one machine's. If they are of several, say whose in a column {!r}, or changes "
    "will hide among the differences between machines."
)


class Deliveries(NamedTuple):
    allocation: ArlAllocation
    each: list[tuple[Track, Delivery]]
    ousted: Sequence[tuple[Node | None, float] | None] = ()
    """For each, the unit whose place it takes, with that one's last instant."""
    notes: Sequence[Note] = ()
    """Of the reading, for all units."""
    pooling: FleetPool | Gathering | None = None
    """What these rows make of the pool, if it was still being gathered."""
    pioneer: Node | None = None
    """The first unit. The settings are tried out on it."""


class Fleet:
    def __init__(
        self, shared: MonitorContext, names: Sequence[Node] | None, references: dict[Node | None, Recording]
    ) -> None:
        """`references` are by unit. The one for None serves every unit."""
        self._shared, self._names, self._references = shared, names, references
        self._tracks: dict[Node | None, Track] = {}
        self._checkpoints: dict[Node | None, Checkpoint] = {}
        self._spoiled: dict[Node | None, Checkpoint] = {}
        """Of the tracks that a failed call left half-way."""
        self.rows, self.stopped = 0, False
        self._latest: Node | None = None
        """The unit whose row was the last to be taken."""
        self._departed: dict[Node | None, float] = {}
        """The last instant of each unit that has been forgotten, so that its old rows stay old."""
        self.statistics: list[float] | None = [] if shared.trace else None
        """In the order of the input's rows."""
        self._allocation, self._units_in_reference = ArlAllocation(), len(references)
        self._gathering = Gathering()
        self._hosts = Hosts(shared)
        settings, notes = shared.settings, list[Note]()
        if references and (None not in references if settings.pool is None else settings.pool):
            shared.pool = pool_of_reference(references, settings, notes)
            self._references = {} if settings.pool else references
        if settings.by is not None and len(references) == 1 and (settings.pool or None in references):
            notes.append(Note(0, _ONE_MACHINE.format(settings.by)))
        for note in notes:
            shared.note(None, 0, f"In the reference: {note.text}")
        if settings.by is None:
            self.tracks[None], self._references = self._newcomer(None, 1).track(shared), {}

    @property
    def tracks(self) -> dict[Node | None, Track]:
        # Not at the failure itself, whose cause may not have passed by then.
        for unit in list(self._spoiled):
            with self._shared.unheard():
                self._tracks[unit] = self._spoiled[unit].track(self._shared)
            del self._spoiled[unit]
        return self._tracks

    @property
    def leader(self) -> Track:
        """The unit with the most rows."""
        return max(self.tracks.values(), key=lambda track: track.rows, default=None) or Track(
            self._shared, "", self._names
        )

    @property
    def names(self) -> tuple[Node, ...]:
        own = (name for track in self.tracks.values() for name in track.names or ())
        return tuple(self._names or dict.fromkeys(own))

    @property
    def latest_time(self) -> Any:
        track = self.tracks.get(self._latest)
        return track and track.latest_time

    def admit(self, batch: Batch, *, may_resume: bool) -> Deliveries:
        """Check the next rows, and change nothing."""
        allocation = self._allocation
        if not len(batch.values):
            return Deliveries(allocation, [])
        faults = Faults(batch.table or _NO_TABLE, batch.intake.rows - len(batch.values))
        units, ousted = rows_of_units(batch, faults), []
        tracks = [(self.tracks[unit], rows) for unit, rows in units if unit in self.tracks]
        if len(tracks) < len(units):
            found = stays(units, {unit: track.instant for unit, track in self.tracks.items()}, self._departed)
            arrivals = [int(stay.rows.arrived[0]) for stay in found if stay.is_new and not stay.ousts]
            allocation, ousted = (
                ArlAllocation((*allocation.arrivals, *arrivals)),
                [stay.ousts for stay in found],
            )
            check_unit_count(len(allocation.arrivals))
            spreads = self._spreads(allocation, self._shared.pool)
            tracks = [(self._track_for(stay, allocation, spreads), stay.rows) for stay in found]
        admitted = [
            (track, track.admit(rows, batch, faults, may_resume=may_resume)) for track, rows in tracks
        ]
        faults.settle()
        pioneer = next(iter(self.tracks), tracks[0][0].unit if tracks else None)
        notes: list[Note] = []
        pooling = self._gathered(admitted, notes)
        pool = pooling if isinstance(pooling, FleetPool) else self._shared.pool
        if any(isinstance(track, Track) for track, _ in admitted) and self._spreads(allocation, pool):
            admitted = [
                (self._remote(track.state()) if isinstance(track, Track) else track, each)
                for track, each in admitted
            ]
        checked = [
            (track, track.checked(each, allocation, pool, track.unit == pioneer)) for track, each in admitted
        ]
        return Deliveries(allocation, checked, ousted, notes, pooling, pioneer)

    def take(self, deliveries: Deliveries, *, may_undo: bool = True) -> list[Alarm]:
        """If it raises and `may_undo`, it has taken nothing."""
        if not may_undo:
            self._checkpoints.clear()
            return self._take(deliveries)
        known = [track for track, _ in deliveries.each if self.tracks.get(track.unit) is track]
        local = [track for track in known if isinstance(track, Track)]
        remote = [(track, vars(track).copy()) for track in known if isinstance(track, RemoteTrack)]
        for track in local:
            self._checkpoints[track.unit] = self._checkpoints.get(track.unit) or Checkpoint(track.state())
        before, told, traced = vars(self).copy(), self._shared.told(), len(self.statistics or ())
        if len(known) < len(deliveries.each):
            before |= {name: before[name].copy() for name in ("_tracks", "_departed", "_references")}
        try:
            alarms = self._take(deliveries)
        except BaseException:
            vars(self).update(before)
            self._shared.take_back(told)
            del (self.statistics or [])[traced:]
            self._spoiled = {track.unit: self._checkpoints[track.unit] for track in local}
            for track, fields in remote:
                vars(track).update(fields)
            raise
        for track, delivery in deliveries.each:
            old = self._checkpoints.pop(track.unit, None)
            if old and isinstance(track, Track) and (new := old.after(delivery, self._allocation)):
                self._checkpoints[track.unit] = new
        for ousted in filter(None, deliveries.ousted):
            self._checkpoints.pop(ousted[0], None)
        return alarms

    def _take(self, deliveries: Deliveries) -> list[Alarm]:
        self._allocation, latest = deliveries.allocation, -1
        alarms: list[tuple[int, Alarm]] = []
        if isinstance(deliveries.pooling, FleetPool):
            self._shared.pool, self._gathering = deliveries.pooling, Gathering()
        elif deliveries.pooling is not None:
            self._gathering = deliveries.pooling
        for note in deliveries.notes:
            self._shared.note(None, note.row, note.text)
        remote = [(track, each) for track, each in deliveries.each if isinstance(track, RemoteTrack)]
        taken = self._hosts.take(remote, self._allocation, deliveries.pioneer) if remote else {}
        for (track, delivery), ousted in zip_longest(deliveries.each, deliveries.ousted):
            if ousted:
                self._forget(track.unit, *ousted)
            if self.tracks.get(track.unit) is not track:
                self.tracks[track.unit] = track
                self._departed.pop(track.unit, None)
                self._references.pop(track.unit, None)
            before, instant = track.rows, track.instant
            if isinstance(track, RemoteTrack):
                alarms += track.settle(delivery, taken[track])
            else:
                alarms += track.take(delivery, self._allocation)
            self.rows += track.rows - before
            if track.instant != instant and (arrived := delivery.share.latest or 0) > latest:
                latest, self._latest = arrived, track.unit
        if self.statistics is not None and deliveries.each:
            self.statistics += _statistics(deliveries)
        if not alarms:
            return []
        self.stopped = self._shared.settings.first
        alarms.sort(key=lambda found: found[0])
        raised = [alarm for _, alarm in alarms[: 1 if self.stopped else None]]
        if self._shared.log:
            self._shared.log.add(raised)
        return raised

    def finish(self) -> list[Alarm]:
        last = [(track, track.admit_last()) for track in self.tracks.values()]
        return self.take(
            Deliveries(
                self._allocation,
                [
                    (track, track.checked(each, self._allocation, self._shared.pool))
                    for track, each in last
                    if each
                ],
            )
        )

    def accept(self, row: int, unit: Node | None) -> Incident:
        """The unit need be named only if several have an incident in that row."""
        if unit is not None or None in self.tracks:
            tracks = [self.track_of(unit)]
        else:
            tracks = [track for track in self.tracks.values() if row in track.incidents]
            tracks = [track for track in tracks if track.incidents[row].state == "open"] or tracks
        if not tracks:
            raise InputError(f"no unit has an incident whose first alarm was in row {row}")
        if len(tracks) > 1:
            units = list_names([track.unit or 0 for track in tracks])
            raise InputError(f"units {units} each have an incident in row {row}: say which unit is meant")
        # Reading the rows since a checkpoint again would not bring this back.
        [track] = tracks
        self._checkpoints.pop(track.unit, None)
        if isinstance(track, RemoteTrack):
            # It goes back to a worker with its next rows.
            with self._shared.unheard():
                track = self._tracks[track.unit] = Checkpoint(track.state()).track(self._shared)
        return track.accept(row)

    def track_of(self, unit: Node | None) -> Track:
        if (track := self.tracks.get(None if unit is None else unit_of(unit))) is None:
            units = [each for each in self.tracks if each is not None]
            raise InputError(f"there is no unit {unit}" + f"; there are {list_names(units)}" * bool(units))
        return track

    def unwatched(self) -> list[str]:
        if None in self.tracks:
            return self.tracks[None].unwatched()
        young = [track.unit or 0 for track in self.tracks.values() if not track.trained]
        lines = [f"unit{'s' * (len(young) > 1)} {list_names(young)} (still training)"] * bool(young)
        units: dict[str, list[Node]] = {}
        for unit, track in self.tracks.items():
            for text in track.unwatched():
                units.setdefault(text, []).append(unit or 0)
        lines += [f"in unit{'s' * (len(own) > 1)} {list_names(own)}, {text}" for text, own in units.items()]
        return lines[:_UNITS_NAMED] + [f"and more in {len(lines) - _UNITS_NAMED:,} other ways"] * (
            len(lines) > _UNITS_NAMED
        )

    def describe(self) -> list[str]:
        if None in self.tracks or not self.tracks:
            return self.leader.describe()
        units = [unit or 0 for unit in self.tracks]
        pool = self._shared.pool
        is_pooled = pool and (
            self._shared.settings.pool or any(track.is_pooled for track in self.tracks.values())
        )
        baselines = pool.describe() if pool and is_pooled else "Each unit has its own baseline"
        shared = f"{baselines}, and they share one arl: {list_names(units)}."
        return [shared, *(f"Unit {self.leader.unit}: {line}" for line in self.leader.describe())]

    def state(self) -> Json:
        remote = self._hosts.states()
        return {
            "tracks": [remote.get(track) or track.state() for track in self.tracks.values()],
            "arrivals": list(self._allocation.arrivals),
            "references": [[unit, recording.state()] for unit, recording in self._references.items()],
            "units_in_reference": self._units_in_reference,
            "pool": self._shared.pool and encoded(self._shared.pool),
            "gathering": self._gathering.state(),
            "stopped": self.stopped,
            "rows": self.rows,
            "latest": self._latest,
            "departed": list(map(list, self._departed.items())),
        }

    def restore(self, state: Json) -> None:
        self._references = {
            unit: Recording.restored(saved, self._shared.settings) for unit, saved in state["references"]
        }
        self._allocation, self._departed = ArlAllocation(tuple(state["arrivals"])), dict(state["departed"])
        self.rows, self.stopped, self._latest = state["rows"], state["stopped"], state["latest"]
        self._units_in_reference = state["units_in_reference"]
        self._shared.pool = decoded(FleetPool, state["pool"]) if state.get("pool") else None
        self._gathering = Gathering.restored(state.get("gathering", []))
        if self._spreads(self._allocation, self._shared.pool):
            self._tracks = {saved["unit"]: self._remote(saved) for saved in state["tracks"]}
            return
        for saved in state["tracks"]:
            track = self.tracks[saved["unit"]] = self.tracks.get(saved["unit"]) or Track(
                self._shared, saved["unit"]
            )
            track.restore(saved)

    def _gathered(
        self, admitted: list[tuple[Track, Delivery]], notes: list[Note]
    ) -> FleetPool | Gathering | None:
        if not self._shared.settings.pool or self._shared.pool:
            return None
        tracks = [*self.tracks.values(), *(track for track, _ in admitted)]
        trainings = {track.unit: track.training for track in tracks if track.training is not None}
        coming = {
            track.unit: each.rows for track, each in admitted if track.unit in trainings and len(each.rows)
        }
        return self._gathering.after(trainings, coming, self._shared.settings, notes)

    def _spreads(self, allocation: ArlAllocation, pool: FleetPool | None) -> bool:
        """Whether whole units go to the workers. Otherwise the workers share the tiles of each."""
        shared, units = self._shared, len(allocation.arrivals)
        if units < _FEWEST_UNITS_TO_SPREAD or not (shared.workers.remote or shared.workers.threads > 1):
            return False
        # A report's records and the rows for a pool are gathered here, and a user's own code may not travel.
        is_bound = shared.log or (shared.settings.pool and not pool) or callable(shared.settings.rule)
        return not is_bound and units >= shared.workers.all_threads

    def _remote(self, origin: Json | Newcomer) -> Track:
        return cast(Track, RemoteTrack(self._shared, self._hosts, origin))

    def _track_for(self, stay: Stay, allocation: ArlAllocation, spreads: bool) -> Track:
        if not stay.is_new:
            return self.tracks[stay.unit]
        newcomer = self._newcomer(stay.unit, allocation.count_at(int(stay.rows.arrived[0])))
        return self._remote(newcomer) if spreads else newcomer.track(self._shared)

    def _newcomer(self, unit: Node | None, units: int) -> Newcomer:
        """So many `units` have come, with this one."""
        if unit is not None and (own := self._references.get(unit)):
            return Newcomer(unit, self._names, own, max(units, self._units_in_reference), is_final=True)
        return Newcomer(unit, self._names, self._references.get(None), units, is_final=unit is None)

    def _forget(self, heir: Node | None, unit: Node | None, instant: float) -> None:
        text = (
            f"It has had no row for {DAYS_TO_BE_GONE} days, so it is forgotten to make room for unit {heir}."
        )
        self._shared.note(unit, self.tracks.pop(unit).rows, text)
        self._departed[unit] = instant
        if len(self._departed) > MOST_UNITS:
            del self._departed[next(iter(self._departed))]


def _statistics(deliveries: Deliveries) -> list[float]:
    """Takes them from the tracks, in the order of the input's rows."""
    arrived = [delivery.rows.arrived[: len(track.statistics)] for track, delivery in deliveries.each]
    figures = np.concatenate([track.statistics for track, _ in deliveries.each])
    for track, _ in deliveries.each:
        track.statistics.clear()
    return list(figures[np.argsort(np.concatenate(arrived), kind="stable")].tolist())
