"""Watching with no model: train, watch, and go on watching through every alarm."""

import math
from collections.abc import Callable, Mapping
from typing import TypedDict, cast

import numpy as np

from isingwatch.core.alarm import Alarm
from isingwatch.core.arrays import EXCLUDED, Flags, Floats, Integers, Json, Spins, Values
from isingwatch.core.codec import decoded, encoded
from isingwatch.core.errors import InputError
from isingwatch.core.memory import require_memory
from isingwatch.core.one_thread import one_thread
from isingwatch.core.settings import LONGEST_PERIOD
from isingwatch.core.watcher import Context
from isingwatch.core.words import list_names
from isingwatch.detect.guard.guard import Sighting
from isingwatch.detect.signs.scan.rule import BYTES_PER_COIN
from isingwatch.detect.values.model import ValueBaseline, ValueModel
from isingwatch.detect.values.side import ValueSide
from isingwatch.incidents.records import TrackedIncident
from isingwatch.incidents.relapses import Relapses
from isingwatch.incidents.tracker import IncidentTracker, Update
from isingwatch.learned.adoption import refit
from isingwatch.learned.baseline import Baseline, BaselineState
from isingwatch.learned.guarding import Guarding, GuardingState
from isingwatch.learned.health import Health, HealthState
from isingwatch.learned.judge import Events, Judge
from isingwatch.learned.pool import Pool
from isingwatch.learned.pooled_side import side_of
from isingwatch.learned.renewal import renewed
from isingwatch.learned.scoring import Scoring
from isingwatch.predict.columns.layout import given_columns, ignored_columns

_ROWS_TO_CHECK = 4096
_BYTES_PER_NODE = 200_000
_FEWEST_ROWS_AT_ONCE = 64
_ROWS_TO_BE_GONE = 2048


class LearnedState(TypedDict):
    baseline: BaselineState
    incidents: list[Json]
    relapses: Json
    health: HealthState
    guarding: GuardingState | None
    scorer: Json | None
    models: list[ValueBaseline]
    """Those of open incidents, after the one in use if there is one."""
    has_model: bool
    armed_at: int | None


class LearnedWatcher:
    def __init__(
        self,
        context: Context,
        *,
        pairs: Integers | None = None,
        baseline: Spins | None = None,
        first_row: int = 0,
        encoding: Json | None = None,
    ) -> None:
        """`baseline` is training rows from just before `first_row`, and `encoding` how they were read."""
        _refuse_impossible(context, pairs)
        self._context, self._needs_checking = context, baseline is None
        self._baseline = Baseline(context, pairs, baseline, first_row, encoding)
        self._history, self._encoder = self._baseline.history, self._baseline.encoder
        self._tracker = IncidentTracker(context, self._history, self._baseline.training_rows)
        self._health = Health(context, self._baseline)
        # The procedures for models stay exact.
        is_default = baseline is None and pairs is None and context.settings.look_for == "any"
        self._guarding = Guarding(context) if is_default else None
        self._judge = Judge(context, self._baseline, self._tracker, self._guarding)
        self.scoring = Scoring(context, self._baseline) if context.scores or context.is_recorded else None
        self._armed_at: int | None = None
        self._stride = self._history.rows_at_once
        self.trace: Floats | None = None
        self.trace_threshold = math.nan
        if self._baseline.schedule.next_fit == first_row:
            self._refit()

    def take_reference(self, values: Values, shown: Callable[[int], int]) -> None:
        """`shown` gives the number by which the user knows each of its rows."""
        _refuse_long_lags(self._context.settings.lags, len(values), "the reference")
        raw = self._baseline.rows_to_keep(values)
        if self._guarding:
            first = len(values) - len(raw)
            self._guarding.learn(raw, 0, lambda place: shown(first + place), follows_on=False)
        raw[raw == EXCLUDED] = np.nan
        if self.scoring:
            self.scoring.learn(raw, follows_on=False)
        with one_thread():
            self._baseline.take_reference(raw, len(values))
        self._refit()

    def await_pool(self, pool: Pool, places: int) -> None:
        """It joins the pool after so many, and does not train."""
        self._needs_checking = False
        self._baseline.await_pool(pool, places)

    def check(self, values: Values) -> None:
        remaining = self._baseline.schedule.next_fit - self._history.stop
        if self._armed_at is None and self._needs_checking and len(values) >= remaining:
            new, stop = values[:remaining][-_ROWS_TO_CHECK:], self._history.stop
            held = self._history.raw.rows(stop + len(new) - _ROWS_TO_CHECK, stop)
            self._encoder.check_training(_unmarked(np.vstack([held, new]) if len(held) else new))

    def advance(
        self, values: Values, days: Floats | None = None, *, is_gap: bool = False
    ) -> tuple[int, Alarm | None]:
        """`days` are the rows' times by the wall.

        `is_gap` says that these blank rows stand for time that passed, so no column has gone silent.
        """
        history, baseline, tracker, judge = self._history, self._baseline, self._tracker, self._judge
        if history.stop == baseline.schedule.next_fit:
            self._refit()
        row, reads_raw = history.stop, bool(baseline.side or tracker.incidents)
        most = history.rows_at_once if reads_raw else history.most_at_once
        event = tracker.next_event(row) if tracker.incidents else math.inf
        stop = min(baseline.schedule.next_fit, row + min(self._stride, most), event)
        marked = values[: int(stop) - row]
        values = _unmarked(marked)
        encode = self._encoder.pass_over if is_gap else self._encoder.encode
        bookmark = self._encoder.bookmark() if len(values) > 1 else None
        spins, attention = encode(values, row + history.phase)
        # The guard learns from the first rows later, and must not take their excluded cells for silences.
        kept = marked if self._guarding and not self._guarding.is_armed else values
        history.append(kept[: len(spins) * reads_raw], spins)
        alarm = None
        last, events = self._search(marked, values[: len(spins)], days, row)
        # Work past a crossing is wasted, and one crossing often brings more.
        is_eventful = any(events)
        self._stride = _FEWEST_ROWS_AT_ONCE if is_eventful else min(2 * self._stride, most)
        if last + 1 < history.stop and bookmark is not None:
            history.truncate(last + 1)
            self._encoder.rewind(bookmark)
            _, attention = encode(values[: last + 1 - row], row + history.phase)
        if self.trace is not None:
            epoch = baseline.epoch
            self.trace = epoch.statistics(row, last) if epoch and last > row else np.full(last - row, np.nan)
            self.trace_threshold = epoch.threshold if epoch else math.nan
        history.settle(kept)
        self._health.excused = marked[last - row] == EXCLUDED
        if self.scoring:
            faults = (each for each in tracker.incidents if each.is_shown and not each.adopted)
            at_fault = [column for each in faults for column in each.columns]
            self.scoring.read(values[: last + 1 - row], row, at_fault)
        if attention:
            self._health.attend()
            baseline.attend_to_columns()
        if is_eventful or history.stop == event:
            with one_thread():
                alarm = judge.judge(events)
        self._refit_if_pressing()
        return history.stop - row, alarm

    def _search(self, marked: Values, values: Values, days: Floats | None, row: int) -> tuple[int, Events]:
        """The first of these rows on which something happens, or else the last; and what does."""
        epoch, last = self._baseline.epoch, row + len(values) - 1
        crossing = ending = None
        if epoch is not None:
            crossing = epoch.first_crossing(row, last + 1)
            last = crossing.row if crossing else last
            if self._tracker.incidents:
                ending = self._tracker.first_return(row, last + 1)
                last = ending[1].row if ending else last
        sightings: list[Sighting] = []
        discord = None
        if self._guarding:
            # It cannot take rows back, so it reads last.
            count = last + 1 - row
            count, sightings, discord = self._guarding.read(marked[:count], values[:count], days)
            last = row + count - 1
        ending = ending if ending and ending[1].row == last else None
        return last, Events(
            sightings, discord, ending, crossing if crossing and crossing.row == last else None
        )

    def accept(self, row: int) -> None:
        """The open incident whose first alarm was on this row is adopted."""
        for incident in self._tracker.open:
            if incident.row == row and incident.is_shown and not incident.is_accepted:
                self._tracker.accept(incident)
        self._judge.apply()
        self._refit_if_pressing()

    def take_updates(self) -> list[Update]:
        updates, self._tracker.updates = self._tracker.updates, []
        return updates

    def evidence(self) -> tuple[float, float] | None:
        epoch, stop = self._baseline.epoch, self._history.stop
        return (
            (float(epoch.statistics(stop - 1, stop)[0]), epoch.threshold)
            if epoch and epoch.detectors
            else None
        )

    def recent_spins(self, start: int, stop: int) -> Spins:
        rows = self._history.spins.rows(start, stop)
        return np.where(rows > 1, -1, rows).astype(np.int8)

    @property
    def value_model(self) -> tuple[ValueModel, int] | None:
        """With the point of the cycle that row 0 is at."""
        side = self._baseline.side
        return (side.model, self._history.phase) if side else None

    def describe(self) -> list[str]:
        epoch = self._baseline.epoch
        if epoch is None:
            return self._encoder.describe(self._encoder.numeric)
        given = [f"Only explaining the others: {list_names(self._context.settings.given)}."] * bool(
            self._context.settings.given
        )
        return (
            self._encoder.describe(
                epoch.layout["by_value"] | (self._encoder.numeric & ~epoch.layout["signs"])
            )
            + given
            + epoch.describe()
        )

    def unwatched(self) -> list[str]:
        return self._health.unwatched()

    @property
    def is_watching(self) -> bool:
        return bool(self.watched.any())

    @property
    def watched(self) -> Flags:
        epoch, encoder = self._baseline.epoch, self._encoder
        chosen = epoch is not None and epoch.layout["signs"] | epoch.layout["by_value"]
        return np.asarray(chosen & ~encoder.silent & (encoder.methods > 0))

    @property
    def _sides(self) -> list[ValueSide]:
        """The one in use, and those that incidents keep."""
        return [side for side in (self._baseline.side, *self._tracker.sides()) if side]

    @property
    def gone(self) -> Flags:
        """The columns that have long been silent, and of which nothing is asked any more."""
        gone = self._encoder.silent_for >= max(_ROWS_TO_BE_GONE, self._context.settings.period_rows or 0)
        gone &= ~self._health.excused
        for side in self._sides:
            gone[side.baseline["columns"]] = False
        held = (each for each in self._tracker.incidents if each.disturbs or not each.adopted)
        gone[[column for incident in held for column in incident.columns]] = False
        return gone

    @property
    def usual_columns(self) -> int:
        """How many have lately had values at one time. Those that took each other's places count as one."""
        stop, raw = self._history.stop, self._history.raw
        samples = (
            raw.rows(end - _FEWEST_ROWS_AT_ONCE, end) for end in range(stop, stop - _ROWS_TO_BE_GONE, -256)
        )
        wanted = ~ignored_columns(self._context)
        counts = [int((wanted & (rows == rows).any(axis=0)).sum()) for rows in samples if len(rows)]
        return int(np.quantile(counts or [0], 0.75, method="lower"))

    @property
    def open_rows(self) -> dict[int, bool]:
        """Of the alarms that may yet be resolved, with whether each change has become the baseline."""
        return {
            each.row: each.adopted or each.is_accepted for each in self._tracker.incidents if each.is_shown
        }

    def with_columns(self, context: Context, fresh: list[int]) -> "LearnedWatcher":
        """It goes on with the context's names. All that it knew of the `fresh` columns is forgotten."""
        watcher = LearnedWatcher(context)
        watcher._baseline.pool = self._baseline.pool
        models = {id(side.baseline): side.model for side in self._sides}
        watcher.restore(cast(LearnedState, renewed(self.state(), watcher.state(), fresh)), models)
        if watcher._baseline.epoch is not None:
            watcher._health.review(is_first=False)
        return watcher

    @property
    def places(self) -> int:
        """How many it has read."""
        return self._history.stop

    @property
    def rows_before_watching(self) -> int:
        return self._baseline.schedule.next_fit if self._armed_at is None else self._armed_at

    def state(self) -> LearnedState:
        in_use = [self._baseline.side] if self._baseline.side and self._baseline.epoch else []
        sides = list(dict.fromkeys(in_use + self._tracker.sides()))
        self._tracker.number_models(sides)
        return {
            "baseline": self._baseline.state(),
            "incidents": encoded(self._tracker.incidents),
            "relapses": encoded(self._tracker.relapses),
            "health": self._health.state(),
            "guarding": self._guarding.state() if self._guarding else None,
            "scorer": self.scoring.scorer.state() if self.scoring else None,
            "models": [side.baseline for side in sides],
            "has_model": bool(in_use),
            "armed_at": self._armed_at,
        }

    def restore(self, state: LearnedState, models: Mapping[int, ValueModel] | None = None) -> None:
        """`models` need not be fitted again. They are by the identity of their baselines."""
        sides = [
            side_of(saved, self._context, self._history, self._baseline.pool) for saved in state["models"]
        ]
        for side in sides:
            if models and id(side.baseline) in models:
                side.model = models[id(side.baseline)]
        with one_thread():
            self._baseline.restore(state["baseline"], sides[0] if state["has_model"] else None)
            self._tracker.restore([decoded(TrackedIncident, each) for each in state["incidents"]], sides)
            self._tracker.relapses = decoded(Relapses, state["relapses"])
            self._judge.apply()
        self._health.restore(state["health"])
        if self._guarding and state["guarding"]:
            self._guarding.restore(state["guarding"], self._history.stop)
        if self.scoring and state["scorer"]:
            self.scoring.scorer.restore(state["scorer"])
        elif self.scoring:
            self.scoring.learn(
                self._history.raw.rows(self._history.raw_start, self._history.stop), follows_on=True
            )
        self._armed_at = state["armed_at"]
        self._refit_if_pressing()

    def _join(self, pool: Pool) -> None:
        """Learn the pool's rows as if they had come before the unit's own, and about its centres."""
        now = self._history.stop
        own = _unmarked(self._history.raw.rows(self._history.raw_start, now))
        rows = pool.centred + pool.centres_of(own, now - len(own))
        with one_thread():
            self._baseline.join_pool(rows, own)
        if self.scoring:
            self.scoring.learn(rows, follows_on=False)
        if self._guarding:
            self._guarding.learn_of_others(rows, now - len(own))

    def _refit_if_pressing(self) -> None:
        """One that only learns from more rows waits for the next row, which may never come."""
        baseline, schedule = self._baseline, self._baseline.schedule
        is_routine = baseline.epoch and schedule.next_fit == schedule.horizon and not self._tracker.open
        if self._history.stop == schedule.next_fit and not is_routine:
            self._refit()

    def _refit(self) -> None:
        baseline, history, now = self._baseline, self._history, self._history.stop
        if baseline.pool is not None and self._armed_at is None and baseline.reference is None:
            self._join(baseline.pool)
        if self._guarding and not self._guarding.is_armed:
            raw = history.raw.rows(history.raw_start, now)
            first = now - len(raw)
            self._guarding.learn(raw, now, lambda place: self._context.shown(first + place), follows_on=True)
        with one_thread():
            refit(baseline, self._tracker)
            self._judge.apply()
        assert baseline.epoch is not None
        if needed := baseline.epoch.rows_needed:
            baseline.train_longer(needed)
            held, until = now - baseline.schedule.origin, self._context.shown(baseline.schedule.next_fit)
            self._context.note(
                now - 1,
                f"Rows resemble their predecessors so much that {held:,} are too few to learn from: "
                f"training goes on until row {until:,}.",
            )
            return
        self._health.review(is_first=self._armed_at is None)
        self._armed_at = now if self._armed_at is None else self._armed_at


def _unmarked(values: Values) -> Values:
    """With excluded cells as missing ones. The very same array, if it has none."""
    if values.dtype.kind != "f" or not np.count_nonzero(is_excluded := values == EXCLUDED):
        return values
    return np.where(is_excluded, np.nan, values)


def _refuse_impossible(context: Context, pairs: Integers | None) -> None:
    settings, nodes = context.settings, len(context.names)
    if settings.period_rows and settings.period_rows > LONGEST_PERIOD:
        raise InputError(f"period may be at most {LONGEST_PERIOD:,} rows: average the rows into coarser ones")
    _refuse_long_lags(settings.lags, settings.training_rows, "train")
    given_columns(context)
    coins = 0 if context.workers.remote else nodes * (nodes + 3) / 2 if pairs is None else len(pairs)
    require_memory(BYTES_PER_COIN * coins + _BYTES_PER_NODE * nodes, nodes)


def _refuse_long_lags(lags: int | None, rows: int, source: str) -> None:
    if lags and lags >= rows:
        raise InputError(f"lags is {lags}, which reaches further back than the {rows:,} rows of {source}")
