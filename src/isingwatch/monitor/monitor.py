"""The monitor: rows go in, alarms come out."""

import copy
import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, TypedDict, cast

import numpy as np

from isingwatch.core.alarm import Alarm, Node, Note
from isingwatch.core.arrays import Floats, Json, Saved, Spins
from isingwatch.core.errors import InputError
from isingwatch.core.settings import Periods, Representatives, ScoreFunction, Settings, Span
from isingwatch.core.watcher import Context, Watcher
from isingwatch.core.workers import Workers
from isingwatch.model.ising import Ising, ModelSource, as_model
from isingwatch.monitor.choice import columns_needed, make_watcher, with_settings_of_fit
from isingwatch.monitor.record import Record
from isingwatch.monitor.saved_settings import restored_settings, saved_settings
from isingwatch.monitor.saving import read_state, write_state
from isingwatch.reading.intake import Intake, IntakeState, Reference
from isingwatch.reading.reference import read_reference
from isingwatch.reading.signals import MOST_CATEGORIES
from isingwatch.reading.table import Table
from isingwatch.reading.times import TimeLabels, TimesState

if TYPE_CHECKING:
    from isingwatch.learned.watcher import LearnedWatcher

_MOST_NOTES = 1000
_LABELLED_ROWS_AT_ONCE = 4096


class MonitorState(TypedDict):
    settings: Json
    model: Json | None
    after: Json | None
    reference: Reference | None
    rows: int
    stopped: bool
    notes: list[list[Any]]
    intake: IntakeState
    times: TimesState
    watcher: Saved | None


class Monitor:
    """Watches a stream of rows, and raises an alarm when the dependencies between its columns change.

    With no `model`, it learns from the first `train` rows, or from a `reference`.
    docs/reference.md explains each option.
    `threads` and `scheduler` (a Dask address or client) spread the work, and never change an alarm.
    `trace` keeps the statistic at every row, and `record` what a report needs.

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
        train: int | Span | None = None,
        arl: float | Span | None = None,
        threshold: float | None = None,
        look_for: str = "any",
        rule: str | ScoreFunction | None = None,
        first: bool = False,
        shifts: bool = True,
        period: Periods | None = None,
        given: Sequence[Node] = (),
        lags: int | None = None,
        min_change: float | None = None,
        time: Node | None = None,
        every: Span | None = None,
        by: Node | None = None,
        group: str | None = None,
        ignore: Sequence[Node] = (),
        missing: Sequence[float | str] = (),
        categorical: Sequence[Node] = (),
        up: Sequence[float | str] = (),
        down: Sequence[float | str] = (),
        encode: str | Mapping[Node, str] = "auto",
        clamp: float | None = None,
        window: int | None = None,
        delay_budget: float | None = None,
        max_edges: int | None = None,
        exact_edges: int | None = None,
        representatives: Representatives | None = None,
        budget: int | None = None,
        walk: bool = False,
        seed: int = 0,
        threads: int = 1,
        scheduler: Any = None,
        trace: bool = False,
        record: bool = False,
    ) -> None:
        arguments = locals()
        settings = {field.name: arguments[field.name] for field in fields(Settings)}
        self.model, self.after = (None if source is None else as_model(source) for source in (model, after))
        self.settings = Settings(**with_settings_of_fit(settings, self.model))
        self.rows = 0
        """How many rows it has read."""
        self.stopped = False
        """Whether it was asked for the first alarm only, and has raised it."""
        self.record = Record(0) if record else None
        self._statistics: list[float] | None = [] if trace else None
        self._notes: deque[Note] = deque(maxlen=_MOST_NOTES)
        self._workers = Workers(threads, scheduler)
        self._times = TimeLabels()
        self._categories: dict[int, list[str]] = {}
        if reference is None:
            self._begin(None)
            return
        if model is not None or train is not None:
            raise InputError(f"give reference or {'train' if model is None else 'a model'}, not both")
        reading, rows = read_reference(reference, self.settings)
        self._begin(reading)
        cast("LearnedWatcher", self._watcher).take_reference(rows)

    def _begin(self, reference: Reference | None) -> None:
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
        self._keep_categories(self._intake)
        self._needed = None if needed is None else tuple(needed)
        self._watcher = None if needed is None else self._make_watcher(needed)

    def update(self, rows: Any) -> list[Alarm]:
        """Read one row or many, and return the new alarms. If it raises `InputError`, nothing was read."""
        if self.stopped:
            return []
        values, times, intake = self._intake.read(rows)
        if not len(values):
            return []
        self._keep_categories(intake)
        watcher = self._watcher or self._make_watcher(intake.names or ())
        watcher.check(values)
        self._intake, self._watcher = intake, watcher
        self._notes.extend(
            Note(self.rows, text) for text in getattr(rows, "notes", ()) if isinstance(rows, Table)
        )

        alarms, done = [], 0
        while done < len(values) and not self.stopped:
            count, alarm = watcher.advance(values[done : done + self._stride(len(values), times is not None)])
            if times is not None:
                self._times.extend(self.rows, times[done : done + count])
            done += count
            self.rows += count
            if alarm is not None:
                alarm = replace(
                    alarm, time=self.time_at(alarm.row), change_time=self.time_at(alarm.change_row)
                )
                alarms.append(alarm)
                self.stopped = self.settings.first
            if self._statistics is not None:
                evidence = watcher.evidence() if alarm is None else (alarm.statistic, alarm.threshold)
                self._statistics.append(math.nan if evidence is None else evidence[0])
            if self.record is not None and (alarm is not None or self.rows == self.record.next_look):
                self.record.look(self, alarm)
        return alarms

    def finish(self) -> None:
        """Say that the input has ended. Raises `InputError` if watching never began."""
        if self.rows == 0:
            raise InputError(f"the input has no rows (train is {self.settings.training_rows:,})")
        needed = self.training_rows
        if self.rows <= needed and not self.stopped:
            longer = needed > self.settings.training_rows
            cause = "the cycle or the rows' memory made train grow to" if longer else "train is"
            raise InputError(
                f"the input ended after {self.rows:,} rows, before watching began: {cause} {needed:,}"
            )

    @property
    def training_rows(self) -> int:
        """How many rows the first training took, or is now expected to take."""
        return self.settings.training_rows if self._watcher is None else self._watcher.rows_before_watching

    @property
    def trained(self) -> bool:
        """Whether the first training is over."""
        return self.rows >= self.training_rows

    @property
    def watching(self) -> bool:
        """Whether a change in the next rows could raise an alarm."""
        return self._watcher is not None and self._watcher.is_watching and not self.stopped

    def unwatched(self) -> list[str]:
        """What cannot be watched now, each with its reason."""
        return self._intake.unwatched() + ([] if self._watcher is None else self._watcher.unwatched())

    @property
    def names(self) -> tuple[Node, ...] | None:
        """The nodes that it reads; None until a model or a row has named them."""
        return self._needed or self._intake.names

    @property
    def statistics(self) -> Floats:
        """The statistic after each row, NaN while training. Needs `trace=True`."""
        if self._statistics is None:
            raise InputError("the statistic at every row is kept only on request: pass trace=True")
        return np.array(self._statistics)

    def take_statistics(self) -> Floats:
        """The statistics since the last call, which are then forgotten."""
        statistics, self._statistics = self.statistics, []
        return statistics

    def take_notes(self) -> list[Note]:
        """What has happened since the last call that is worth knowing, such as a column going silent."""
        notes = list(self._notes)
        self._notes.clear()
        return notes

    def evidence(self) -> tuple[float, float] | None:
        """The statistic now and its threshold, or None while training."""
        return None if self._watcher is None else self._watcher.evidence()

    def describe(self) -> list[str]:
        """Sentences on how the columns are read and what is watched."""
        watched = [] if self._watcher is None else self._watcher.describe()
        return [*self._intake.describe(), *watched, *(f"Not watched: {text}." for text in self.unwatched())]

    def time_at(self, row: int) -> Any:
        """The time label of a recent row, or None."""
        return self._times.at(row)

    def recent_spins(self, start: int, stop: int) -> Spins:
        """Rows `start:stop` as +1, -1 or 0 for missing, less any leading ones that are no longer held."""
        return self._require_watcher().recent_spins(start, stop)

    @property
    def wanted(self) -> tuple[Node, ...]:
        """With a `budget`: the nodes to read for the next row."""
        from isingwatch.budget.watcher import BudgetWatcher

        if not isinstance(self._watcher, BudgetWatcher):
            raise InputError("only a monitor with a budget chooses which nodes to read")
        return tuple(self._watcher.wanted())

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
            "rows": self.rows,
            "stopped": self.stopped,
            "notes": [[note.row, note.text] for note in self._notes],
            "intake": self._intake.state(),
            "times": self._times.state(),
            "watcher": None if self._watcher is None else self._watcher.state(),
        }

    @classmethod
    def from_state(cls, state: MonitorState, rule: ScoreFunction | None = None, **running: Any) -> "Monitor":
        """`running` is any of `threads`, `scheduler`, `trace` and `record`, which are not saved."""
        settings = restored_settings(state["settings"], rule)
        model, after = (
            None if saved is None else Ising.from_dict(saved) for saved in (state["model"], state["after"])
        )
        monitor = cls(model, after=after, **running, **settings)
        if state["reference"] is not None:
            monitor._begin(state["reference"])
        monitor.rows, monitor.stopped = state["rows"], state["stopped"]
        monitor._intake = monitor._intake.restored(state["intake"])
        monitor._keep_categories(monitor._intake)
        monitor._times.restore(state["times"])
        if state["watcher"] is not None:
            monitor._watcher = monitor._watcher or monitor._make_watcher(monitor.names or ())
            monitor._watcher.restore(state["watcher"])
        monitor._notes.clear()
        monitor._notes.extend(Note(*note) for note in state["notes"])
        monitor.record = monitor.record and Record(monitor.rows)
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
    ) -> "Monitor":
        """A state holds no code, so a monitor with a score of your own needs it again as `rule`."""
        return cls.from_state(
            cast(MonitorState, read_state(path)), rule, threads=threads, scheduler=scheduler
        )

    def __reduce__(self) -> tuple[Any, ...]:
        rule = self.settings.rule if callable(self.settings.rule) else None
        return _unpickle, (self.state(), rule, self._workers.threads, self._statistics, self.record)

    def __copy__(self) -> "Monitor":
        return copy.deepcopy(self)

    def _make_watcher(self, names: Sequence[Node]) -> Watcher:
        notes, categories = self._notes, self._categories
        context = Context(
            self.settings,
            names,
            self._workers,
            lambda row, text: notes.append(Note(row, text)),
            lambda: categories,
        )
        return make_watcher(context, self.model, self.after)

    def _keep_categories(self, intake: Intake) -> None:
        """In place, for the watcher's context holds them."""
        if self._categories != intake.categories:
            self._categories.clear()
            self._categories.update(intake.categories)

    def _require_watcher(self) -> Watcher:
        if self._watcher is None:
            raise InputError("the monitor has not read a row yet")
        return self._watcher

    def _stride(self, rows: int, labelled: bool) -> int:
        """The most rows that the watcher may read before the monitor has something to do."""
        if self._statistics is not None:
            return 1
        if self.record is not None:
            rows = self.record.next_look - self.rows
        return min(rows, _LABELLED_ROWS_AT_ONCE) if labelled else rows


def _unpickle(
    state: MonitorState,
    rule: ScoreFunction | None,
    threads: int,
    statistics: list[float] | None,
    record: Record | None,
) -> Monitor:
    monitor = Monitor.from_state(state, rule, threads=threads)
    monitor._statistics, monitor.record = statistics, record
    return monitor
