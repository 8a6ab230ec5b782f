"""The monitor: rows go in, alarms come out."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import fields
from os import PathLike
from typing import Any, TypedDict, cast

import numpy as np

from isingwatch.core.alarm import Alarm, Incident, Node, Note
from isingwatch.core.arrays import Floats, Json, Spins
from isingwatch.core.errors import InputError
from isingwatch.core.exclusion import ExcludedRows, Exclusion, exclusions_of
from isingwatch.core.scores import ScoredRows
from isingwatch.core.settings import ScoreFunction, Settings
from isingwatch.core.workers import Workers
from isingwatch.model.ising import Ising, ModelSource, as_model
from isingwatch.monitor.choice import columns_needed, learns_baseline, with_settings_of_fit
from isingwatch.monitor.context import MonitorContext
from isingwatch.monitor.fleet import Fleet
from isingwatch.monitor.record import Record
from isingwatch.monitor.record_excerpt import Excerpt
from isingwatch.monitor.record_log import Key, Log, LogState
from isingwatch.monitor.saved_settings import restored_settings, saved_settings
from isingwatch.monitor.saving import read_state, write_state
from isingwatch.monitor.score_log import gathered
from isingwatch.monitor.track import Track
from isingwatch.reading.intake import Intake, IntakeState, Reference
from isingwatch.reading.signals import MOST_CATEGORIES
from isingwatch.reading.table import Table
from isingwatch.reading.unmatched import unmatched_in
from isingwatch.timing.excluding import check_exclusions, check_fit
from isingwatch.timing.recording import Recording
from isingwatch.timing.reference import read_reference
from isingwatch.timing.rows import unit_of

_SETTINGS = {field.name for field in fields(Settings)}
_MOST_ADDED = 1000
CHANGEABLE = ("arl", "min_change", "ignore", "exclude", "when", "settle", "direction", "tolerance", "adopt")
"""The settings that a saved monitor may go on with other values of."""


class MonitorState(TypedDict):
    settings: Json
    model: Json | None
    after: Json | None
    reference: Reference | None
    notes: list[list[Any]]
    exclusions: list[Any]
    intake: IntakeState
    fleet: Json
    log: LogState | None


class Monitor:
    """Watches a stream of rows, and raises an alarm when the dependencies between its columns change.

    With no `model`, it learns from the first `train` rows, or from a `reference`.
    docs/reference.md explains each option.
    `threads` and `scheduler` (a Dask address or client) spread the work, and never change an alarm.
    `trace` keeps the statistic at every row, `score` a score, and `record` what a report needs.

    >>> rows = np.random.default_rng(0).choice([-1, 1], (1000, 5))
    >>> rows[700:, 3] = rows[700:, 1]
    >>> [alarm] = Monitor(train=500).update(rows)
    >>> alarm.changes[0].nodes, alarm.changes[0].kind
    ((1, 3), 'added')
    """

    def __init__(
        self,
        model: ModelSource | None = None,
        *,
        after: ModelSource | None = None,
        reference: Any = None,
        threads: int = 1,
        scheduler: Any = None,
        trace: bool = False,
        record: bool = False,
        score: bool = False,
        **settings: Any,
    ) -> None:
        """`settings` are the fields of `Settings`."""
        if unknown := settings.keys() - _SETTINGS:
            raise TypeError(f"there is no option {min(unknown)!r}")
        self.model, self.after = (None if source is None else as_model(source) for source in (model, after))
        self.settings = Settings(**with_settings_of_fit(settings, self.model))
        check_exclusions(self.settings.exclude, has_units=self.settings.by is not None)
        self.log = Log() if record else None
        """What a report needs, beside each track's record."""
        self._shared = MonitorContext(
            self.settings,
            self.model,
            self.after,
            Workers(threads, scheduler),
            trace,
            self.log,
            [] if score else None,
        )
        if score and not learns_baseline(self.model, self.settings, self.after):
            raise InputError("rows are scored against a learned baseline: give no model, or a fitted one")
        if reference is None:
            self._begin(None, {})
            return
        if model is not None or self.settings.train is not None:
            raise InputError(f"give reference or {'train' if model is None else 'a model'}, not both")
        self._begin(*read_reference(reference, self.settings))

    def _begin(self, reference: Reference | None, recordings: dict[Node | None, Recording]) -> None:
        self.reference, model = reference, self.model
        needed = columns_needed(model, self.settings, self.after) or (reference and reference["names"])
        self._intake = Intake(
            self.settings,
            needed,
            None if model is None else model.nodes,
            keep_counts=model is None or model.baseline is not None,
            most_categories=MOST_CATEGORIES if model is None else 2,
            reference=reference,
        )
        self._fleet = Fleet(self._shared, needed, recordings)

    def update(self, rows: Any) -> list[Alarm]:
        """Read one row or many, and return the new alarms. If it raises, nothing was read.

        Rows with times that it has seen before are skipped.
        """
        return self.read(rows, may_undo=True)

    def read(self, rows: Any, *, may_undo: bool) -> list[Alarm]:
        """As `update`. Unless it `may_undo`, which costs a little, a failure may leave the monitor unfit."""
        if self.stopped:
            return []
        batch, unmatched = self._intake.read(rows), []
        if self._intake.names is None and batch.intake.names is not None:
            self._check_fit(self.exclusions, batch.intake)
            unmatched = unmatched_in(self.settings, batch.intake.columns)
        # The pieces of one file follow on from each other. A caller's rows may start anywhere in the past.
        deliveries = self._fleet.admit(batch, may_resume=not isinstance(rows, Table))
        notes = [Note(note.row - self.rows_read + self.rows, note.text) for note in batch.notes]
        notes[:0] = [Note(0, text) for text in unmatched]
        alarms = self._fleet.take(
            deliveries._replace(notes=[*notes, *deliveries.notes]) if notes else deliveries, may_undo=may_undo
        )
        self._intake, self._shared.words = batch.intake, batch.intake.words
        return alarms

    def accept(self, row: int, unit: Node | None = None) -> Incident:
        """Make the rows of the open incident with an alarm in this `row` the baseline now, and return it."""
        return self._fleet.accept(row, unit)

    def exclude(self, start: Any, stop: Any, columns: Any = (), unit: Node | None = None) -> list[str]:
        """Add a span to those of the option `exclude`, for the rows still to come. It is saved.

        Returns a sentence for each of its names that matches no column, or no unit, so far.
        """
        new, unmatched = Exclusion.of((start, stop, columns, unit)), []
        check_exclusions([new], has_units=self.settings.by is not None)
        if self._intake.names is not None:
            self._check_fit([new], self._intake)
            unmatched = unmatched_in(Settings(exclude=[new]), self._intake.columns)
            if new.unit is not None and unit_of(new.unit) not in self.tracks:
                unmatched.append(f"There is no unit {new.unit} so far.")
        if new not in self._shared.exclusions:
            self._shared.exclusions = (*self._shared.exclusions[1 - _MOST_ADDED :], new)
        return unmatched

    def clear_exclusions(self) -> None:
        """Take back those that `exclude` added, as when work ends early. The option's own stay."""
        self._shared.exclusions = ()

    def _check_fit(self, exclusions: Sequence[Exclusion], intake: Intake) -> None:
        # A clock whose first cells were empty has yet to show its kind.
        if intake.clock is None or intake.scale is not None:
            check_fit(exclusions, intake.scale, has_reference=self.reference is not None)

    def finish(self) -> list[Alarm]:
        """Say that the input has ended, and return the alarms of a last, unfinished step of `every`.

        Raises `InputError` if watching never began.
        """
        alarms = [] if self.stopped else self._fleet.finish()
        for text in self._intake.closing_notes():
            self._shared.note(None, self.rows, text)
        if self.rows == 0:
            train = self.settings.train or self.settings.training_rows
            raise InputError(
                f"the input has no rows (train is {train if isinstance(train, str) else f'{train:,}'})"
            )
        if not any(track.rows > track.training_rows for track in self.tracks.values()):
            self.leader.refuse_unwatched()
        return alarms

    @property
    def tracks(self) -> Mapping[Node | None, Track]:
        """Each unit's part of the monitor. Without `by` there is one, for the unit None."""
        return self._fleet.tracks

    @property
    def leader(self) -> Track:
        """The track with the most rows."""
        return self._fleet.leader

    @property
    def rows(self) -> int:
        """How many rows it has watched or trained on, of all units."""
        return self._fleet.rows

    @property
    def rows_read(self) -> int:
        """How many it was given: also those that were repeats, or that `every` joined."""
        return self._intake.rows

    @property
    def stopped(self) -> bool:
        """Whether it was asked for the first alarm only, and has raised it."""
        return self._fleet.stopped

    @property
    def training_rows(self) -> int:
        """How many rows the first training took, or is now expected to take, over all units."""
        return (
            sum(track.training_rows for track in self.tracks.values())
            if self.tracks
            else self.settings.training_rows
        )

    @property
    def trained(self) -> bool:
        """Whether the first training is over, for any unit."""
        return any(track.trained for track in self.tracks.values())

    @property
    def watching(self) -> bool:
        """Whether a change in the next rows could raise an alarm."""
        return not self.stopped and any(track.watching for track in self.tracks.values())

    @property
    def watched_share(self) -> float:
        """Of the columns of all units, from 0 to 1. Those that left long ago do not count."""
        return sum(track.watched_share for track in self.tracks.values()) / max(len(self.tracks), 1)

    @property
    def incidents(self) -> list[Incident]:
        """Each unit's, oldest first. Of those that are over, each unit keeps its latest thousand."""
        return [incident for track in self.tracks.values() for incident in track.incidents.values()]

    @property
    def open_alarms(self) -> list[Alarm]:
        """Those that may yet be resolved."""
        return [alarm for track in self.tracks.values() for alarm in track.open_alarms]

    @property
    def adopted_alarms(self) -> list[Alarm]:
        """The open alarms whose changes have lasted so long that they have become the baseline."""
        return [alarm for track in self.tracks.values() for alarm in track.adopted_alarms]

    @property
    def exclusions(self) -> list[Exclusion]:
        """The spans that it has been told to exclude: by the option, and then by `exclude`."""
        return [*self.settings.exclude, *self._shared.exclusions]

    @property
    def excluded(self) -> list[ExcludedRows]:
        """The rows that `exclude` and `when` have left out. Each unit keeps its latest thousand spans."""
        return [span for track in self.tracks.values() for span in track.excluded_spans]

    @property
    def latest_time(self) -> Any:
        """The time of the latest row that was taken, or None."""
        return self._fleet.latest_time

    def unwatched(self) -> list[str]:
        """What cannot be watched now, each with its reason."""
        return self._intake.unwatched() + self._fleet.unwatched()

    @property
    def names(self) -> tuple[Node, ...] | None:
        """The nodes that it reads; None until a model or a row has named them."""
        return self._fleet.names or self._intake.names

    @property
    def record(self) -> Record | None:
        return self.leader.record

    @property
    def statistics(self) -> Floats:
        """The statistic after each row, NaN while training. Needs `trace=True`."""
        if self._fleet.statistics is None:
            raise InputError("the statistic at every row is kept only on request: pass trace=True")
        return np.array(self._fleet.statistics)

    def take_statistics(self) -> Floats:
        """The statistics since the last call, which are then forgotten."""
        statistics, self._fleet.statistics = self.statistics, []
        return statistics

    def take_scores(self) -> ScoredRows:
        """The scores of the rows since the last call, which are then forgotten. Needs `score=True`."""
        if self._shared.scores is None:
            raise InputError("rows are scored only on request: pass score=True")
        steps, self._shared.scores = self._shared.scores, []
        return gathered(steps, self.names or ())

    def forget_scores(self) -> None:
        """For one who wants only the latest."""
        del (self._shared.scores or [])[:]

    @property
    def latest_score(self) -> float | None:
        """That of the last row, or of a fleet the highest. None while training, and without `score=True`."""
        scores = (track.latest_score for track in self.tracks.values())
        return max((each for each in scores if each == each), default=None)

    def take_notes(self) -> list[Note]:
        """What has happened since the last call that is worth knowing, such as a column going silent."""
        # Each unit of a fleet counts its own rows.
        notes = sorted(self._shared.notes, key=lambda note: note.row * (self.settings.by is None))
        self._shared.notes.clear()
        return notes

    def evidence(self) -> tuple[float, float] | None:
        """The statistic now and its threshold, or None while training. Of a fleet, the highest."""
        found = filter(None, (track.evidence() for track in self.tracks.values()))
        return max(found, key=lambda evidence: evidence[0] - evidence[1], default=None)

    def describe(self) -> list[str]:
        """Sentences on how the columns are read and what is watched."""
        unwatched = (f"Not watched: {text}." for text in self.unwatched())
        return [*self._intake.describe(), *self._fleet.describe(), *unwatched]

    def time_at(self, row: int) -> Any:
        """The time label of a recent row, or None."""
        return self.leader.time_at(row)

    def recent_spins(self, start: int, stop: int) -> Spins:
        """Rows `start:stop` as +1, -1 or 0 for missing, less any leading ones that are no longer held."""
        return self.leader.recent_spins(start, stop)

    @property
    def wanted(self) -> tuple[Node, ...]:
        """With a `budget`: the nodes to read for the next row."""
        from isingwatch.budget.watcher import BudgetWatcher

        if self.settings.budget is None or self.settings.by is not None or self.settings.spans:
            raise InputError(
                "only a monitor with a budget chooses which nodes to read, and not with by or a span of time"
            )
        return tuple(cast(BudgetWatcher, self.leader.pipeline.watcher).wanted())

    def observe(self, values: Mapping[Node, Any] | Sequence[Any], time: Any = None) -> list[Alarm]:
        """Read the `wanted` nodes' values, by name or in that order."""
        wanted = self.wanted
        if not isinstance(values, Mapping):
            if len(values) != len(wanted):
                raise InputError(f"{len(wanted)} values were asked for, and {len(values)} given")
            values = dict(zip(wanted, values, strict=True))
        if absent := [name for name in wanted if name not in values]:
            raise InputError(f"node {absent[0]!r} was asked for and not given; give NaN if it cannot be read")
        row = dict.fromkeys(self.names or (), math.nan) | {name: values[name] for name in wanted}
        return self.update(row if time is None else {self.settings.time or "time": time} | row)

    def state(self) -> MonitorState:
        return {
            "settings": saved_settings(self.settings),
            "model": None if self.model is None else self.model.to_dict(),
            "after": None if self.after is None else self.after.to_dict(),
            "reference": self.reference,
            "notes": [[note.row, note.text] for note in self._shared.notes],
            "exclusions": [[*each[:2], list(each.columns), each.unit] for each in self._shared.exclusions],
            "intake": self._intake.state(),
            "fleet": self._fleet.state(),
            "log": self.log.state() if self.log else None,
        }

    @classmethod
    def from_state(cls, state: MonitorState, rule: ScoreFunction | None = None, **options: Any) -> "Monitor":
        """`options` are any of `threads`, `scheduler`, `trace`, `score` and `record`, and new values for
        those that are `CHANGEABLE`. A monitor that was recording goes on with it."""
        settings = restored_settings(state["settings"], rule)
        if fixed := options.keys() & settings.keys() - set(CHANGEABLE):
            raise InputError(f"{min(fixed)} cannot change on resuming; {', '.join(CHANGEABLE)} can")
        model, after = (
            None if saved is None else Ising.from_dict(saved) for saved in (state["model"], state["after"])
        )
        options |= {"record": True} if state["log"] else {}
        monitor = cls(model, after=after, **settings | options)
        if state["reference"] is not None:
            monitor._begin(state["reference"], {})
        intake = monitor._intake = monitor._intake.restored(state["intake"])
        monitor._shared.words = intake.words
        monitor._fleet.restore(state["fleet"])
        monitor._shared.notes.clear()
        monitor._shared.notes.extend(Note(*note) for note in state["notes"])
        if monitor.log and state["log"]:
            monitor.log.restore(state["log"])
        monitor._shared.exclusions = exclusions_of(state.get("exclusions"))
        if intake.names is not None:
            monitor._check_fit(exclusions_of(options.get("exclude")), intake)
            for text in unmatched_in(monitor.settings, intake.columns, options):
                monitor._shared.note(None, monitor.rows, text)
        return monitor

    def save(self, path: str | PathLike[str]) -> None:
        """Write everything needed to go on later, atomically."""
        write_state(path, self.state())

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        *,
        rule: ScoreFunction | None = None,
        threads: int = 1,
        scheduler: Any = None,
        score: bool = False,
        **changes: Any,
    ) -> "Monitor":
        """`changes` are new values of the settings that are `CHANGEABLE`. The baseline is kept.

        A state holds no code, so a monitor with a score of your own needs it again as `rule`.
        """
        state = cast(MonitorState, read_state(path))
        return cls.from_state(state, rule, threads=threads, scheduler=scheduler, score=score, **changes)

    def __reduce__(self) -> tuple[Any, ...]:
        rule = self.settings.rule if callable(self.settings.rule) else None
        running = {"threads": self._shared.workers.threads, "trace": self._shared.trace}
        running["score"] = self._shared.scores is not None
        return _unpickle, (
            self.state(),
            rule,
            running,
            self._fleet.statistics,
            self.log and self.log.excerpts,
        )

    def __copy__(self) -> "Monitor":
        return copy.deepcopy(self)


def _unpickle(
    state: MonitorState,
    rule: ScoreFunction | None,
    running: Json,
    statistics: list[float] | None,
    excerpts: dict[Key, Excerpt] | None,
) -> Monitor:
    monitor = Monitor.from_state(state, rule, **running)
    monitor._fleet.statistics = statistics
    if monitor.log and excerpts:
        # A state holds only the latest.
        monitor.log.excerpts = excerpts
    return monitor
