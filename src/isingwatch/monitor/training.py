"""Rows with times or exclusions wait until training would end, for they decide how the watcher is set up."""

from collections import deque
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from isingwatch.core.alarm import Node, Note
from isingwatch.core.arrays import Flags, Json
from isingwatch.core.durations import microseconds
from isingwatch.core.errors import InputError
from isingwatch.core.patterns import names_chosen
from isingwatch.core.settings import FEWEST_TRAINING_ROWS, ROWS_TO_JOIN_A_POOL, Settings
from isingwatch.monitor.context import MonitorContext
from isingwatch.monitor.pipeline import UnitPipeline, unlimited
from isingwatch.reading.stamps import INSTANT
from isingwatch.timing.pace import Pace, refuse_stacked_units
from isingwatch.timing.rows import Pile, Rows, joined
from isingwatch.timing.timeline import Timeline

if TYPE_CHECKING:
    from isingwatch.monitor.pooling import FleetPool

_MOST_ROWS, _MOST_CELLS = 131_072, 2**25
_ROWS_WITH_A_MODEL, _ROWS_TO_KNOW_RATE = 10, 64


class Enough(NamedTuple):
    rows: int
    """Of the unit, to go by."""
    shown_at: int
    """The row of the input that showed it."""


class Training(NamedTuple):
    """It never changes: `with_rows` returns its successor."""

    held: Pile | None = None
    elapsed: float = 0.0
    instant: float = np.nan
    left_out: int = 0
    """How many of those held are excluded whole. They do not count, and nor does their time."""
    is_apart: bool = False
    """It does not fit the pool."""

    @property
    def rows(self) -> int:
        return self.held.rows if self.held else 0

    def with_rows(
        self, rows: Rows, settings: Settings, *, has_model: bool
    ) -> tuple["Training", Enough | None]:
        """And, once that is known, how many are enough."""
        most = _most_held(rows)
        span = None if has_model else microseconds(settings.train)
        left_out = rows.left_out
        enough = min(self._rows_to_have(settings.training_rows, left_out), most)
        enough = _ROWS_WITH_A_MODEL if has_model else most if span else enough
        elapsed, instant, seen = self.elapsed, self.instant, enough
        if span and rows.stamps is not None and np.isfinite(rows.stamps[:, INSTANT]).any():
            timed = np.flatnonzero(np.isfinite(rows.stamps[:, INSTANT]))[:most]
            instants = rows.stamps[timed, INSTANT]
            # Neither one long gap nor one stray time may pass for the whole of training.
            steps = np.nan_to_num(np.diff(instants, prepend=instant)) * ~left_out[timed]
            passed = np.cumsum(np.append(elapsed, steps.clip(-span / 4, span / 4)))
            is_over = (passed[1:] >= span) & ((steps <= span / 4) | (passed[:-1] >= span))
            # One unit whose rows are few must not stop a fleet.
            is_over &= self.rows + timed >= FEWEST_TRAINING_ROWS * (settings.by is not None)
            if is_over.any():
                enough = min(enough, self.rows + int(timed[is_over.argmax()]))
                seen = min(seen, enough + 1)
            elapsed, instant = float(passed[-1]), float(instants[-1])
        if self.rows + len(rows) >= seen:
            return self, Enough(enough, int(rows.arrived[max(seen - self.rows, 1) - 1]))
        held, skipped = Pile.on(self.held, rows), self.left_out + int(left_out.sum())
        return self._replace(held=held, elapsed=elapsed, instant=instant, left_out=skipped), None

    def and_then(self, rows: Rows) -> Rows:
        return joined([self.held.joined(), rows]) if self.held else rows

    def rows_to_join(self, rows: Rows, enough: Enough | None, since: int) -> Rows | None:
        """Once these complete them: those that it shows to a pool which came with that row of the input.

        A unit that finishes its training first keeps its own baseline.
        """
        count = self._rows_to_have(ROWS_TO_JOIN_A_POOL, rows.left_out)
        is_too_late = enough is not None and (enough.shown_at < since or enough.rows < count)
        if self.is_apart or is_too_late or self.rows + len(rows) < count or rows.arrived[-1] < since:
            return None
        whole = self.and_then(rows)
        return whole[: max(count, int(whole.arrived.searchsorted(since, "right")))]

    def _rows_to_have(self, wanted: int, left_out: Flags) -> int:
        """How many rows in all hold so many that count, if only these of the next ones are `left_out`."""
        lacking = wanted - self.rows + self.left_out
        return wanted + self.left_out + int((left_out & (np.cumsum(~left_out) < lacking)).sum())

    def expected_rows(self, settings: Settings) -> int:
        span = microseconds(settings.train)
        if span is None or self.elapsed <= 0:
            return max(settings.training_rows + self.left_out, self.rows + 1)
        return max(
            round((self.rows - self.left_out - 1) * span / self.elapsed) + self.left_out, self.rows + 1
        )

    def state(self) -> Json:
        return self._asdict() | {"held": self.held and self.held.state()}

    @classmethod
    def restored(cls, state: Json) -> "Training":
        return cls(**state)._replace(held=Pile.restored(state["held"]))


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


def set_up_in_pool(
    shared: MonitorContext, unit: Node | None, rows: Rows, pool: "FleetPool", times_arl: float
) -> UnitPipeline:
    pipeline = UnitPipeline(shared, unit, pool.names, Timeline(pool.pace), pool.train, times_arl)
    pipeline.await_pool(pool.pool, places_taken(rows, pool.pace, shared.settings))
    return pipeline


def trained_anew(
    shared: MonitorContext, unit: Node | None, old: UnitPipeline, rows: Rows, pace: Pace, stop: int
) -> UnitPipeline:
    """In the place of the `old` one, from the unit's latest `rows`: those before `stop`."""
    train = max(places_taken(rows, pace, shared.settings), FEWEST_TRAINING_ROWS)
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


def places_taken(rows: Rows, pace: Pace | None, settings: Settings) -> int:
    return int(Timeline(pace).place_rows(rows, settings.period_rows)[-1]) + 1


def _places_to_train(rows: Rows, pace: Pace | None, settings: Settings) -> int | None:
    """`train` in places, from the `rows` that were held. None where it stands as it is."""
    if pace is None and rows.covers is None:
        return None
    places, counted = places_taken(rows, pace, settings), int((~rows.left_out).sum())
    span = microseconds(settings.train)
    if span is None or pace is None:
        return max(places + settings.training_rows - counted, FEWEST_TRAINING_ROWS)
    if len(rows) < FEWEST_TRAINING_ROWS:
        raise InputError(
            f"train is {settings.train}, which holds fewer than the {FEWEST_TRAINING_ROWS} rows that it needs"
        )
    if len(rows) < _most_held(rows):
        return max(places, FEWEST_TRAINING_ROWS)
    # Where the rows were too many to hold, the rest are taken to come at the same pace.
    assert rows.stamps is not None
    passed = np.ptp(rows.stamps[pace.in_season(rows.stamps[:, INSTANT]), INSTANT]) + pace.step
    whole = int(Timeline(pace).place(len(rows), rows.stamps)[-1]) + 1
    return places + max(round(whole * (span / passed - counted / len(rows))), 0)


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
