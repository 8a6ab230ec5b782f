"""All the units of one monitor. Without `by` there is just one."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from isingwatch.core.alarm import Alarm, Node
from isingwatch.core.arrays import Json
from isingwatch.core.words import list_names
from isingwatch.monitor.kit import Crowd, Kit
from isingwatch.monitor.track import Delivery, Track
from isingwatch.reading.intake import Batch
from isingwatch.reading.table import Faults, Table
from isingwatch.timing.recording import Recording
from isingwatch.timing.rows import check_unit_count, rows_of_units

_UNITS_NAMED = 8
_NO_TABLE = Table([])


class Deliveries(NamedTuple):
    crowd: Crowd
    each: list[tuple[Track, Delivery]]


class Fleet:
    def __init__(
        self, kit: Kit, names: Sequence[Node] | None, references: dict[Node | None, Recording]
    ) -> None:
        """`references` are by unit. The one for None serves every unit."""
        self._kit, self._names, self._references = kit, names, references
        self.tracks: dict[Node | None, Track] = {}
        self.rows, self.stopped = 0, False
        self.latest_time: Any = None
        self.statistics: list[float] | None = [] if kit.trace else None
        """In the order of the input's rows."""
        self._crowd = Crowd()
        if kit.settings.by is None:
            self.tracks[None], self._references = self._new_track(None), {}

    @property
    def leader(self) -> Track:
        """The unit with the most rows."""
        return max(self.tracks.values(), key=lambda track: track.rows, default=None) or Track(
            self._kit, "", self._names
        )

    @property
    def names(self) -> tuple[Node, ...]:
        own = (name for track in self.tracks.values() for name in track.names or ())
        return tuple(self._names or dict.fromkeys(own))

    def admit(self, batch: Batch, *, may_resume: bool) -> Deliveries:
        """Check the next rows, and change nothing."""
        if not len(batch.values):
            return Deliveries(self._crowd, [])
        faults = Faults(batch.table or _NO_TABLE, batch.intake.rows - len(batch.values))
        units, crowd = list(rows_of_units(batch, faults)), self._crowd
        if arrivals := [int(rows.arrived[0]) for unit, rows in units if unit not in self.tracks]:
            crowd = Crowd((*crowd.arrivals, *arrivals))
            check_unit_count(len(crowd.arrivals))
        tracks = [(self.tracks.get(unit) or self._new_track(unit), rows) for unit, rows in units]
        admitted = [
            (track, track.admit(rows, batch, faults, may_resume=may_resume)) for track, rows in tracks
        ]
        faults.settle()
        return Deliveries(crowd, [(track, track.checked(delivery, crowd)) for track, delivery in admitted])

    def take(self, deliveries: Deliveries) -> list[Alarm]:
        self._crowd, alarms, latest = deliveries.crowd, [], -1
        for track, delivery in deliveries.each:
            if track.unit not in self.tracks:
                self.tracks[track.unit] = track
                self._references.pop(track.unit, None)
            before, label = track.rows, track.latest_time
            alarms += track.take(delivery, self._crowd)
            self.rows += track.rows - before
            if track.latest_time != label and (arrived := delivery.company.latest or 0) > latest:
                latest, self.latest_time = arrived, track.latest_time
        if self.statistics is not None and deliveries.each:
            arrived_rows = [
                delivery.rows.arrived[: len(track.statistics)] for track, delivery in deliveries.each
            ]
            figures = np.concatenate([track.statistics for track, _ in deliveries.each])
            self.statistics += figures[np.argsort(np.concatenate(arrived_rows), kind="stable")].tolist()
            for track, _ in deliveries.each:
                track.statistics.clear()
        if not alarms:
            return []
        self.stopped = self._kit.settings.first
        alarms.sort(key=lambda found: found[0])
        raised = [alarm for _, alarm in alarms[: 1 if self.stopped else None]]
        if self._kit.log:
            self._kit.log.add(raised)
        return raised

    def finish(self) -> list[Alarm]:
        last = [(track, track.admit_last()) for track in self.tracks.values()]
        return self.take(
            Deliveries(
                self._crowd, [(track, track.checked(each, self._crowd)) for track, each in last if each]
            )
        )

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
        shared = f"Each unit has its own baseline, and they share one arl: {list_names(units)}."
        return [shared, *(f"Unit {self.leader.unit}: {line}" for line in self.leader.describe())]

    def state(self) -> Json:
        return {
            "tracks": [track.state() for track in self.tracks.values()],
            "arrivals": list(self._crowd.arrivals),
            "references": [[unit, recording.state()] for unit, recording in self._references.items()],
            "stopped": self.stopped,
            "latest_time": self.latest_time,
        }

    def restore(self, state: Json, words: Mapping[Node, Sequence[str]], ignored: Sequence[Node]) -> None:
        """`words` are the categories of each column, and `ignored` the columns that are newly so."""
        self._references = {
            unit: Recording.restored(saved, self._kit.settings) for unit, saved in state["references"]
        }
        self._crowd, self.stopped, self.latest_time = (
            Crowd(tuple(state["arrivals"])),
            state["stopped"],
            state["latest_time"],
        )
        for saved in state["tracks"]:
            track = self.tracks[saved["unit"]] = self.tracks.get(saved["unit"]) or Track(
                self._kit, saved["unit"]
            )
            track.restore(saved, words, ignored)
            self.rows += track.rows

    def _new_track(self, unit: Node | None) -> Track:
        track = Track(self._kit, unit, self._names)
        if reference := self._references.get(unit, self._references.get(None)):
            track.take_reference(reference, len(self.tracks.keys() | self._references.keys() - {None}) or 1)
        return track
