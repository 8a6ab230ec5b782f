"""One unit's rows, from the first to the latest: their times, their watcher and their alarms."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from isingwatch.core.alarm import Alarm, Incident, Node, Note
from isingwatch.core.arrays import Json, Spins
from isingwatch.core.durations import microseconds
from isingwatch.core.errors import InputError
from isingwatch.core.exclusion import ExcludedRows
from isingwatch.core.settings import Settings
from isingwatch.core.words import list_names
from isingwatch.monitor.admission import Admission, Delivery
from isingwatch.monitor.allocation import ArlAllocation, Share
from isingwatch.monitor.context import MonitorContext
from isingwatch.monitor.excluded_log import ExcludedLog
from isingwatch.monitor.labelling import labelled
from isingwatch.monitor.ledger import Ledger
from isingwatch.monitor.pipeline import Step, UnitPipeline, unlimited
from isingwatch.monitor.record import Record
from isingwatch.monitor.score_log import ScoredStep, step_of
from isingwatch.monitor.second_look import SecondLook
from isingwatch.monitor.training import Training, refuse_early, set_up, set_up_in_pool, trained_anew
from isingwatch.reading.frames import shape_hint
from isingwatch.reading.stamps import Scale
from isingwatch.reading.times import TimeLabels
from isingwatch.timing.pace import Pace, refuse_stacked_units
from isingwatch.timing.recording import Recording
from isingwatch.timing.rows import Pile, Rows
from isingwatch.timing.timeline import Timeline

if TYPE_CHECKING:
    from isingwatch.monitor.pooling import FleetPool

_LABELLED_ROWS_AT_ONCE = 16_384
_ROWS_TO_LEARN_PACE = 64


class Track(Admission):
    def __init__(
        self, shared: MonitorContext, unit: Node | None, names: Sequence[Node] | None = None
    ) -> None:
        """`names` are the columns, where a model or a reference fixes them."""
        super().__init__(shared, unit)
        self.model, self.after = shared.model, shared.after
        self.stopped = False
        self.latest_score = math.nan
        """With `score`."""
        self.record = Record(0, shared.log) if shared.log else None
        self._names = None if names is None else tuple(names)
        self.times = TimeLabels()
        self.ledger, self.excluded = Ledger(self.times.at), ExcludedLog(unit, self.times.at)
        self.accepted: list[int] = []
        """The rows of the incidents that the user has accepted."""
        self._training: Training | None = Training()
        self._pipeline: UnitPipeline | None = None
        self._early: Pile | None = None
        """The first rows with times, where the watcher was set up without any."""
        self._second_look: SecondLook | None = None
        self._first_training: int | None = None
        """Its rows, once another watcher has taken over."""
        settings, width = shared.settings, microseconds(shared.settings.every)
        if (
            shared.model is not None
            and unit is None
            and settings.by is None
            and (width or not settings.spans)
        ):
            # A model needs to see no row, unless it is to learn how often they come.
            self._begin(
                UnitPipeline(
                    shared, unit, names or (), Timeline(Pace(width, math.inf, width) if width else None)
                )
            )

    def take_reference(self, reference: Recording, units: int, *, is_final: bool) -> None:
        """`is_final` says that `units` counts those still to come."""
        self.share = Share(units=units)
        timeline, times_arl = Timeline(reference.pace), units if is_final else self.share.times_arl(0)
        pipeline = UnitPipeline(
            self._shared, self.unit, reference.rows.naming.names, timeline, times_arl=times_arl
        )
        pipeline.check(reference.rows[:0])
        pipeline.learned.take_reference(reference.marked_values, reference.row_at)
        for note in reference.notes:
            self._shared.note(self.unit, 0, f"In the reference: {note.text}")
        self._begin(pipeline)

    @property
    def training(self) -> Training | None:
        """Until its watcher is set up."""
        return self._training

    @property
    def is_pooled(self) -> bool:
        return self._pipeline is not None and self._pipeline.is_pooled

    def checked(
        self,
        delivery: Delivery,
        allocation: ArlAllocation,
        pool: "FleetPool | None",
        is_pioneer: bool = False,
    ) -> Delivery:
        """With a watcher, if these rows are enough to set one up. Raises `InputError` if it refuses them.

        The first unit `is_pioneer`: the settings are tried out on it.
        """
        rows, shared = delivery.rows, self._shared
        # For how many units its share is set may not be known where the rows were admitted.
        share = Share(delivery.share.latest, delivery.share.joined_at, self.share.units)
        delivery = Delivery(rows, delivery.gate, share, delivery.notes, self._training, self._pipeline)
        if not len(rows):
            return delivery
        if delivery.pipeline is not None:
            delivery.pipeline.check(rows)
            return delivery
        assert delivery.training is not None
        may_skip = shared.model is None and (
            shared.settings.when or shared.settings.exclude or shared.exclusions
        )
        if rows.stamps is None and self.unit is None and not (may_skip or delivery.training.held):
            pipeline = UnitPipeline(shared, None, rows.naming.names, Timeline(None))
            pipeline.check(rows)
            return delivery._replace(pipeline=pipeline)
        training, enough = delivery.training.with_rows(
            rows, shared.settings, has_model=shared.model is not None
        )
        if pool and (first := delivery.training.rows_to_join(rows, enough, pool.since)):
            if not (misfit := pool.misfit(first)):
                share, times_arl = self._share_after(first, delivery, allocation)
                pipeline = set_up_in_pool(shared, self.unit, first, pool, times_arl)
                return delivery._replace(pipeline=pipeline, share=share)
            text = f"It does not fit the pool, for it has {misfit}. It learns a baseline of its own."
            delivery.notes.append(Note(len(first) - 1, text))
            training = training._replace(is_apart=True)
        if enough is None:
            if shared.model is None and training.held and is_pioneer:
                refuse_early(shared, training.held, self.rows)
            return delivery._replace(training=training)
        rows = training.and_then(rows)
        first = rows[: max(enough.rows, 2)]
        share, times_arl = self._share_after(first, delivery, allocation)
        pipeline = set_up(
            shared, self.unit, first, self._names or rows.naming.names, times_arl, delivery.notes
        )
        pipeline.check(rows)
        return delivery._replace(pipeline=pipeline, share=share)

    def take(self, delivery: Delivery, allocation: ArlAllocation) -> list[tuple[int, Alarm]]:
        """The alarms, each after the input's row that raised it."""
        rows, held, alarms = delivery.rows, self._training and self._training.held, []
        self.gate, self.share, self._training = delivery.gate, delivery.share, delivery.training
        for note in delivery.notes:
            self._shared.note(self.unit, note.row, note.text)
        if self._pipeline is None and len(rows):
            self._names = self._names or rows.naming.names
        if self._pipeline is None and delivery.pipeline is not None:
            self._begin(delivery.pipeline)
            looks_for_cycles = self._shared.settings.period is None and not delivery.pipeline.is_pooled
            if self.model is None and looks_for_cycles and rows.naming.scale:
                self._second_look = SecondLook() if rows.naming.scale.kind != "number" else None
            for _, alarm, _ in delivery.pipeline.steps(held.joined(), unlimited) if held else ():
                if alarm and not self.stopped:
                    alarms.append((int(rows.arrived[0]), self._raised(alarm, rows.naming.scale)))
                    if self.record:
                        self.record.look(self, alarms[-1][1])
        while (left := len(rows)) and not self.stopped:
            count, before = self._until_event(rows, allocation), self.rows
            alarms += self._read(rows if count == left else rows[:count])
            if self.rows - before == left:
                break
            rows = rows[self.rows - before :]
        return alarms

    def accept(self, row: int) -> Incident:
        incidents = self.ledger.incidents
        # A page may have come from an alarm that worsened the incident.
        incident = next((each for each in incidents.values() if any(a.row == row for a in each.alarms)), None)
        incident = incidents.get(row, incident)
        if incident is None:
            rows = [each.row for each in incidents.values() if each.state == "open"]
            others = f"the open ones are those of rows {list_names(rows)}" if rows else "none is open"
            raise InputError(f"no incident has an alarm in row {row}; {others}")
        if incident.state not in ("open", "adopted"):
            raise InputError(f"the incident of row {incident.row} is over, so there is nothing to accept")
        if incident.state == "open":
            self.pipeline.accept(incident.row)
            self._take_updates(self.pipeline)
        self.accepted = [each for each in self.accepted if each in incidents and each != incident.row]
        self.accepted.append(incident.row)
        return incidents[incident.row]

    def refuse_unwatched(self) -> None:
        """At the end of the input."""
        settings, needed = self._shared.settings, self.training_rows
        if self.rows > needed or self.stopped:
            return
        if self._training and self._training.held:
            refuse_stacked_units(self._training.held.joined())
        cause = f"train is {settings.train}" if isinstance(settings.train, str) else f"train is {needed:,}"
        if self._pipeline and self._pipeline.watcher.rows_before_watching > self.settings.training_rows:
            cause = f"the cycle or the rows' memory made train grow to {needed:,}"
        if count := self.excluded.whole_rows:
            cause = f"train is {settings.train or settings.training_rows}, and {count:,} rows were excluded"
        held = self._training and self._training.held
        hint = shape_hint(self.rows, len(held.top.naming.names if held else self.names or ()))
        whose = "" if self.unit is None else f" of its longest unit, {self.unit}"
        raise InputError(
            f"the input ended after {self.rows:,} rows{whose}, before watching began: {cause}{hint}"
        )

    @property
    def settings(self) -> Settings:
        """Once it watches: with every length in rows, and `arl` as this unit's own."""
        return self._shared.settings if self._pipeline is None else self._pipeline.settings

    @property
    def names(self) -> tuple[Node, ...] | None:
        return self._names if self._pipeline is None else self._pipeline.names

    @property
    def pipeline(self) -> UnitPipeline:
        if self._pipeline is None:
            raise InputError("the monitor has not begun to watch")
        return self._pipeline

    @property
    def training_rows(self) -> int:
        if self._pipeline is None:
            return (self._training or Training()).expected_rows(self._shared.settings)
        if self._first_training is not None:
            return self._first_training
        places = self._pipeline.watcher.rows_before_watching
        return places and self._pipeline.timeline.row_at(places - 1) + 1

    @property
    def trained(self) -> bool:
        return self.rows >= self.training_rows

    @property
    def watching(self) -> bool:
        return self._pipeline is not None and self._pipeline.watcher.is_watching and not self.stopped

    @property
    def watched_share(self) -> float:
        return self.pipeline.watched_share if self.watching else 0.0

    @property
    def excluded_share(self) -> float:
        """Of its columns, in the latest row. Zero in training, which they may keep from ending."""
        if not (self.trained and (span := self.excluded.reaching(self.rows))):
            return 0.0
        return 1.0 if span.columns is None else len(span.columns) / len(self.pipeline.names)

    @property
    def excluded_spans(self) -> list[ExcludedRows]:
        return list(self.excluded.spans)

    @property
    def incidents(self) -> dict[int, Incident]:
        """By the row of the first alarm, oldest first."""
        return self.ledger.incidents

    @property
    def open_alarms(self) -> list[Alarm]:
        rows, incidents = self._pipeline.open_rows if self._pipeline else {}, self.ledger.incidents
        return [incidents[row].alarms[0] for row in rows if row in incidents]

    @property
    def adopted_alarms(self) -> list[Alarm]:
        return [alarm for alarm in self.open_alarms if self.ledger.incidents[alarm.row].state == "adopted"]

    def unwatched(self) -> list[str]:
        return self.excluded.unwatched(self.rows) + (
            self._pipeline.watcher.unwatched() if self._pipeline else []
        )

    def evidence(self) -> tuple[float, float] | None:
        return None if self._pipeline is None else self._pipeline.watcher.evidence()

    def describe(self) -> list[str]:
        if self._pipeline is None:
            return [f"Training: {self.rows:,} of about {self.training_rows:,} rows have come."] * bool(
                self.rows
            )
        pace = self._pipeline.timeline.pace
        return [*(pace.describe(self._shared.settings) if pace else ()), *self._pipeline.watcher.describe()]

    def time_at(self, row: int) -> Any:
        return self.times.at(row)

    def recent_spins(self, start: int, stop: int) -> Spins:
        return self.pipeline.recent_spins(start, stop)

    def state(self) -> Json:
        return self._admission_state() | {
            "stopped": self.stopped,
            "names": self._names and list(self._names),
            "incidents": self.ledger.state(),
            "accepted": list(self.accepted),
            "excluded": self.excluded.state(),
            "times": self.times.state(),
            "share": list(self.share),
            "training": self._training and self._training.state(),
            "early": self._early and self._early.state(),
            "second_look": self._second_look and self._second_look.state(),
            "first_training": self._first_training,
            "pipeline": self._pipeline and self._pipeline.state(),
            "record": self.record and self.record.state(self),
        }

    def restore(self, state: Json) -> None:
        self._restore_admission(state)
        self.stopped = state["stopped"]
        self._names = tuple(state["names"]) if state["names"] else self._names
        self.times.restore(state["times"])
        self._training = state["training"] and Training.restored(state["training"])
        self._early = Pile.restored(state["early"])
        self._second_look = state["second_look"] and SecondLook.restored(state["second_look"])
        self._first_training = state["first_training"]
        if state["pipeline"] is not None:
            saved = state["pipeline"] | {"names": state["pipeline"]["names"] or self.names}
            self._pipeline = UnitPipeline.restored(self._shared, self.unit, saved)
        self.ledger.restore(state["incidents"])
        self.accepted = list(state.get("accepted", ()))
        self.excluded.restore(state.get("excluded") or self.excluded.state())
        self.record = Record(self.rows, self._shared.log) if self._shared.log else None
        if self.record and state["record"]:
            self.record.restore(state["record"], self)

    def _share_after(self, first: Rows, delivery: Delivery, allocation: ArlAllocation) -> tuple[Share, float]:
        """For a watcher that is set up after these rows. With how many times the `arl` that gives it."""
        last_row = int(first.arrived[-1])
        share = delivery.share.set_at(last_row, allocation)
        return share, 1 if self.unit is None else share.times_arl(last_row)

    def _begin(self, pipeline: UnitPipeline) -> None:
        self._pipeline, self._training = pipeline, None

    def _until_event(self, rows: Rows, allocation: ArlAllocation) -> int:
        """Do what is due before the first of these rows, and say how many can be read until more is."""
        pipeline, count = self._pipeline, len(rows)
        if pipeline is None:
            return count
        if self.unit is not None:
            if (row := int(rows.arrived[0])) >= self._share_lasts(allocation):
                self.share = self.share.set_at(row, allocation)
                pipeline.share_with(self.share.times_arl(row))
            count = int(rows.arrived.searchsorted(self._share_lasts(allocation)))
        if rows.stamps is not None and pipeline.timeline.pace is None and self._shared.model is None:
            if self._early and self._early.rows == _ROWS_TO_LEARN_PACE:
                early, self._early = self._early.joined(), None
                pipeline.timeline.take_up(Pace.of(early, pipeline.settings, None), early, self.rows)
            if pipeline.timeline.pace is None:
                count = min(count, _ROWS_TO_LEARN_PACE - (self._early.rows if self._early else 0))
                self._early = Pile.on(self._early, rows[:count])
        return count

    def _share_lasts(self, allocation: ArlAllocation) -> float:
        """Until the fleet outgrows it, or a unit that was alone proves to have company."""
        is_alone = self.pipeline.times_arl > self.share.units
        return min(allocation.outgrows(self.share.units), self.share.joined_at if is_alone else math.inf)

    def _stride(self) -> float:
        """The most rows that may be read before there is something to do."""
        most = math.inf if self.record is None else self.record.next_look - self.rows
        most = min(most, self._second_look.rows_left) if self._second_look else most
        may_have_labels = self.unit is not None or self.gate.succession.time is not None
        return min(most, _LABELLED_ROWS_AT_ONCE) if may_have_labels else most

    def _held_steps(self, count: int) -> Iterator[Step]:
        while count:
            step = int(min(self._stride(), count))
            yield step, None, np.full(step * self._shared.trace, np.nan)
            count -= step

    def _read(self, rows: Rows) -> list[tuple[int, Alarm]]:
        """All of them, unless it stops or another watcher takes over."""
        alarms, done, labels, pipeline = [], 0, rows.labels, self._pipeline
        was_watching = self.record is not None and self.watching
        for count, found, statistics in (
            pipeline.steps(rows, self._stride) if pipeline else self._held_steps(len(rows))
        ):
            if labels is not None:
                self.times.extend(self.rows, labels[done : done + count])
            if rows.covers is not None:
                self.excluded.take(self.rows, rows.covers[done : done + count], self.names or ())
            if self.record is not None:
                self.record.take(
                    self, rows[done : done + count].marked_values(self.names or ()), was_watching
                )
                was_watching = self.watching
            if self._shared.scores is not None and count:
                self._keep_scores(self._shared.scores, rows[done : done + count])
            is_held = count and self._second_look and self._second_look.lengths
            done += count
            self.rows += count
            alarm = found and self._raised(found, rows.naming.scale)
            if alarm:
                alarms.append((int(rows.arrived[max(done - 1, 0)]), alarm))
            if pipeline:
                self._take_updates(pipeline)
            if self._shared.trace:
                self.statistics += statistics.tolist()
            if self.record is not None and (alarm is not None or self.rows == self.record.next_look):
                self.record.look(self, alarm)
            if is_held:
                self._look_again(rows[done - count : done])
            if self.stopped or self._pipeline is not pipeline:
                break
        return alarms

    def _take_updates(self, pipeline: UnitPipeline) -> None:
        for row, columns, adopted_at in pipeline.take_updates():
            self.ledger.list_columns(row, columns)
            if adopted_at is not None:
                self.ledger.adopt(row, min(adopted_at, self.rows - 1))

    def _keep_scores(self, log: list[ScoredStep], rows: Rows) -> None:
        pipeline, names = self._pipeline, self.names or ()
        blank = np.full((2, len(rows), len(names)), np.nan)
        scores = pipeline.scores_of(self.rows, self.rows + len(rows)) if pipeline else blank
        log.append(step_of(self.unit, self.rows, rows, names, scores))
        self.latest_score = float(scores[0, -1].sum())

    def _look_again(self, rows: Rows) -> None:
        pipeline, note = self.pipeline, partial(self._shared.note, self.unit, self.rows - 1)
        assert self._second_look is not None and pipeline.timeline.pace is not None
        if found := self._second_look.take(rows, pipeline.timeline.pace, note):
            if self.record:
                self.record.end_excerpts(self)
            self._first_training = self.training_rows
            for row in pipeline.open_rows:
                self.ledger.adopt(row, self.rows - 1)
            self._pipeline = trained_anew(self._shared, self.unit, pipeline, *found, self.rows)

    def _raised(self, alarm: Alarm, scale: Scale | None) -> Alarm:
        alarm = labelled(alarm, self.times, scale, self.unit, self._shared.settings.group)
        self.stopped = self._shared.settings.first
        self.ledger.enter(alarm)
        if not (self.pipeline.has_incidents or self.stopped):
            self.ledger.adopt(alarm.row, alarm.row)
        if alarm.resolves is None and self._second_look and (pace := self.pipeline.timeline.pace):
            self._second_look.hear_alarm(pace, len(self.pipeline.names), self.training_rows)
        return alarm
