"""Rows with times wait until training would end, for they decide how the watcher is to be set up."""

from collections import deque
from typing import NamedTuple

import numpy as np

from isingwatch.core.alarm import Node, Note
from isingwatch.core.arrays import Json
from isingwatch.core.durations import microseconds
from isingwatch.core.errors import InputError
from isingwatch.core.patterns import names_chosen
from isingwatch.core.settings import FEWEST_TRAINING_ROWS, Settings
from isingwatch.monitor.context import MonitorContext
from isingwatch.monitor.pipeline import UnitPipeline, unlimited
from isingwatch.reading.stamps import INSTANT
from isingwatch.timing.pace import Pace, refuse_stacked_units
from isingwatch.timing.rows import Pile, Rows
from isingwatch.timing.timeline import Timeline

_MOST_ROWS, _MOST_CELLS = 131_072, 2**25
_ROWS_WITH_A_MODEL, _ROWS_TO_KNOW_RATE = 10, 64


class Training(NamedTuple):
    """It never changes: `with_rows` returns its successor."""

    held: Pile | None = None
    elapsed: float = 0.0
    instant: float = np.nan

    @property
    def rows(self) -> int:
        return self.held.rows if self.held else 0

    def with_rows(self, rows: Rows, settings: Settings, *, has_model: bool) -> tuple["Training", int | None]:
        """And, once that is known, how many rows in all are enough to go by."""
        most = _most_held(rows)
        span = None if has_model else microseconds(settings.train)
        enough = _ROWS_WITH_A_MODEL if has_model else most if span else min(settings.training_rows, most)
        elapsed, instant, seen = self.elapsed, self.instant, enough
        if span and rows.stamps is not None and np.isfinite(rows.stamps[:, INSTANT]).any():
            timed = np.flatnonzero(np.isfinite(rows.stamps[:, INSTANT]))[:most]
            instants = rows.stamps[timed, INSTANT]
            # Neither one long gap nor one stray time may pass for the whole of training.
            steps = np.nan_to_num(np.diff(instants, prepend=instant))
            passed = np.cumsum(np.append(elapsed, steps.clip(-span / 4, span / 4)))
            is_over = (passed[1:] >= span) & ((steps <= span / 4) | (passed[:-1] >= span))
            # One unit whose rows are few must not stop a fleet.
            is_over &= self.rows + timed >= FEWEST_TRAINING_ROWS * (settings.by is not None)
            if is_over.any():
                enough = min(enough, self.rows + int(timed[is_over.argmax()]))
                seen = min(seen, enough + 1)
            elapsed, instant = float(passed[-1]), float(instants[-1])
        if self.rows + len(rows) >= seen:
            return self, enough
        return Training(Pile.on(self.held, rows), elapsed, instant), None

    def expected_rows(self, settings: Settings) -> int:
        span = microseconds(settings.train)
        if span is None or self.elapsed <= 0:
            return max(settings.training_rows, self.rows + 1)
        return max(round((self.rows - 1) * span / self.elapsed), self.rows + 1)

    def state(self) -> Json:
        return {"held": self.held and self.held.state(), "elapsed": self.elapsed, "instant": self.instant}

    @classmethod
    def restored(cls, state: Json) -> "Training":
        return cls(Pile.restored(state["held"]), state["elapsed"], state["instant"])


def set_up(
    shared: MonitorContext,
    unit: Node | None,
    rows: Rows,
    names: tuple[Node, ...],
    times_arl: float,
    notes: list[Note],
) -> UnitPipeline:
    """For the `rows` that were held. `names` are the columns of the first."""
    settings = shared.settings
    if shared.model is not None:
        return UnitPipeline(shared, unit, names, Timeline(Pace.of(rows, settings, None)), None, times_arl)
    refuse_stacked_units(rows)
    pace = Pace.of(rows, settings, lambda text: notes.append(Note(len(rows) - 1, text)))
    if unit is not None:
        # The table may have columns that only other units fill.
        has_value = dict(zip(rows.naming.names, (rows.values == rows.values).any(axis=0), strict=True))
        given = names_chosen(settings.given, names)
        own = tuple(name for name in names if has_value.get(name) or name in given)
        names = own if len(own) > len(given) else names
    train = _places_to_train(rows, pace, settings)
    return UnitPipeline(shared, unit, _names_in_training(rows, names), Timeline(pace), train, times_arl)


def trained_anew(
    shared: MonitorContext, unit: Node | None, old: UnitPipeline, rows: Rows, pace: Pace, stop: int
) -> UnitPipeline:
    """In the place of the `old` one, from the unit's latest `rows`: those before `stop`."""
    train = int(Timeline(pace).place(len(rows), rows.stamps)[-1]) + 1
    pipeline = UnitPipeline(shared, unit, old.names, Timeline(pace, stop - len(rows)), train, old.times_arl)
    naming = rows.naming._replace(names=old.names)
    own = Rows(rows.values_of(old.names), naming, rows.arrived, None, rows.stamps, rows.covers)
    deque(pipeline.steps(own, unlimited), maxlen=0)
    return pipeline


def refuse_early(shared: MonitorContext, held: Pile, before: int) -> None:
    """A misspelled column, or a span that cannot hold, must not wait for a month of training.

    So many rows were held `before` the latest came.
    """
    settings = shared.settings
    if before == 0:
        UnitPipeline(shared, None, held.top.naming.names, Timeline(Pace(1, 1, 1, settings.cycles)))
    if before < _ROWS_TO_KNOW_RATE <= held.rows and settings.spans:
        rows = held.joined()[:_ROWS_TO_KNOW_RATE]
        pace = None if rows.stamps is None else Pace.of_instants(rows.stamps[:, INSTANT])
        if pace is not None and pace.is_even:
            UnitPipeline(shared, None, rows.naming.names, Timeline(Pace.of(rows, settings, None)))


def _places_to_train(rows: Rows, pace: Pace | None, settings: Settings) -> int | None:
    """`train` in places, from the `rows` that were held. None where it stands as it is."""
    if pace is None:
        return None
    places = int(Timeline(pace).place(len(rows), rows.stamps)[-1]) + 1
    span = microseconds(settings.train)
    if span is None:
        return max(places + settings.training_rows - len(rows), FEWEST_TRAINING_ROWS)
    if len(rows) < FEWEST_TRAINING_ROWS:
        raise InputError(
            f"train is {settings.train}, which holds fewer than the {FEWEST_TRAINING_ROWS} rows that it needs"
        )
    # Where the rows were too many to hold, the rest are taken to come at the same pace.
    is_cut_short = len(rows) >= _most_held(rows)
    assert rows.stamps is not None
    passed = np.ptp(rows.stamps[pace.in_season(rows.stamps[:, INSTANT]), INSTANT]) + pace.step
    return max(places, round(places * span / passed) * is_cut_short)


def _names_in_training(rows: Rows, certain: tuple[Node, ...]) -> tuple[Node, ...]:
    """The `certain` ones, and then the others that have a value, in the order of their first."""
    present = rows.values == rows.values
    order = np.argsort(present.argmax(axis=0), kind="stable").tolist()
    return tuple(
        dict.fromkeys(
            [*certain, *(rows.naming.names[column] for column in order if present[:, column].any())]
        )
    )


def _most_held(rows: Rows) -> int:
    return max(min(_MOST_ROWS, _MOST_CELLS // rows.values.shape[1]), 1000)
