"""Watching with no model: train, watch, and learn again as the baseline grows and after each alarm."""

from dataclasses import asdict
from typing import TypedDict

import numpy as np

from isingwatch.core.alarm import Alarm
from isingwatch.core.arrays import Flags, Floats, Integers, Json, Spins, Values
from isingwatch.core.bits import WORD, PackedSpins, spins_from_state, spins_to_state
from isingwatch.core.errors import InputError
from isingwatch.core.memory import require_memory
from isingwatch.core.one_thread import one_thread
from isingwatch.core.watcher import Context
from isingwatch.core.words import list_names
from isingwatch.learned.columns.encoder import Encoder, EncoderState, fitted_encoder
from isingwatch.learned.columns.splits import WORDS, Method
from isingwatch.learned.row_buffer import RowBuffer
from isingwatch.learned.signs.baseline import Schedule, estimate_memory, watched_spins
from isingwatch.learned.signs.detector import SignDetector
from isingwatch.learned.signs.explain.crossing import alarm_for
from isingwatch.learned.signs.features.coins import LearnedCoins, Sought
from isingwatch.learned.signs.features.memory import ROWS_PER_UNIT_OF_MEMORY, Memory, MemoryState
from isingwatch.learned.signs.scan.rule import BYTES_PER_COIN
from isingwatch.learned.signs.scan.sweep import LONGEST_BASELINE

LONGEST_PERIOD = LONGEST_BASELINE // 2

_RAW_ROWS = 4096
_FEWEST_ROWS_AFTER_A_CHANGE = 96
_BYTES_PER_NODE = 200_000
_CELLS_PER_SEARCH = 2**25
_FEWEST_ROWS_PER_SEARCH = 4096


class LearnedState(TypedDict):
    encoder: EncoderState
    raw: Floats
    spins: PackedSpins
    rows: int
    schedule: dict[str, int]
    last_planned_row: int
    memory: MemoryState | None
    memory_is_inherited: bool
    usable: Flags
    unwell: Flags
    richest: Integers
    armed_at: int | None
    armed: bool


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
        self._context, self._pairs = context, pairs
        settings, names = context.settings, context.names
        _refuse_impossible(context, pairs)
        self._training_rows = max(settings.training_rows, 2 * (settings.period or 0))
        self._encoder = (
            Encoder(names, settings) if encoding is None else fitted_encoder(names, settings, encoding)
        )
        raw_rows = max(_RAW_ROWS, min(self._training_rows, LONGEST_BASELINE))
        self._raw_rows = raw_rows
        self._raw = RowBuffer(len(names), float, raw_rows, first_row)
        given = np.empty((0, len(names)), np.int8) if baseline is None else baseline[-LONGEST_BASELINE:]
        origin = first_row - len(given)
        self._spins = RowBuffer(len(names), np.int8, 2 * LONGEST_BASELINE + WORD, origin)
        self._spins.append(given)
        self._detector: SignDetector | None = None
        self._memory: Memory | None = None
        self._memory_is_inherited = False
        self._usable = np.ones(len(names), np.bool_)
        self._unwell = np.zeros(len(names), np.bool_)
        self._richest = self._encoder.methods
        self._last_planned_row = first_row
        self._armed_at: int | None = None

        self._has_baseline = baseline is not None
        ready = first_row + self._training_rows
        if baseline is not None:
            ready = max(first_row, origin + min(self._training_rows, _FEWEST_ROWS_AFTER_A_CHANGE))
            if encoding is None:
                self._encoder.expect_spins()
        self._schedule = Schedule(origin, ready, ready, first_row, ready)
        if ready == first_row:
            self._refit()

    def check(self, values: Values) -> None:
        remaining = self._schedule.next_fit - self._raw.stop
        if self._memory is None and len(values) >= remaining and not self._has_baseline:
            held = self._raw.rows(0, self._raw.stop)
            self._encoder.check_training(np.vstack([held, values[:remaining][-_RAW_ROWS:]]))

    def advance(self, values: Values) -> tuple[int, Alarm | None]:
        row, schedule = self._raw.stop, self._schedule
        at_once = max(_CELLS_PER_SEARCH // values.shape[1], _FEWEST_ROWS_PER_SEARCH)
        values = values[: min(schedule.next_fit - row, at_once)]
        bookmark = self._encoder.bookmark() if len(values) > 1 else None
        spins, attention = self._encoder.encode(values, row)
        crossing = None if self._detector is None else self._detector.first_crossing(spins)
        if crossing is not None and bookmark is not None:
            self._encoder.rewind(bookmark)
            spins, attention = self._encoder.encode(values[: crossing.row + 1 - row], row)
        self._spins.append(spins)
        self._raw.append(values[: len(spins)])

        alarm = None
        if attention:
            self._attend_to_columns()
        if crossing is not None and self._detector is not None:
            with one_thread():
                alarm = alarm_for(crossing, self._detector.rule, self._spins, schedule, self._context)
            self._restart(alarm)
        elif self._raw.stop == schedule.next_fit:
            self._refit()
        return len(spins), alarm

    def evidence(self) -> tuple[float, float] | None:
        if self._detector is None:
            return None
        self._detector.catch_up()
        return self._detector.rule.statistic(), self._detector.rule.threshold

    def recent_spins(self, start: int, stop: int) -> Spins:
        return np.array(self._spins.rows(start, stop))

    def describe(self) -> list[str]:
        lines = self._encoder.describe()
        if self._detector is not None:
            coins, rule = self._detector.rule.coins, self._detector.rule
            lines.append(
                f"Watching {len(coins.families[0]):,} pairs ({len(coins.runs):,} statistics in all), "
                f"with a threshold of {rule.threshold:.1f} nats."
            )
            if coins.signals.typical_ratio * rule.shared_ratio >= 1.1:
                ratio = coins.signals.typical_ratio * rule.shared_ratio
                lines.append(f"Rows resemble their predecessors: {ratio:.1f} of them count as one.")
        return lines

    @property
    def rows_before_watching(self) -> int:
        return self._schedule.next_fit if self._armed_at is None else self._armed_at

    @property
    def watching(self) -> bool:
        return self._armed_at is not None

    def state(self) -> LearnedState:
        return {
            "encoder": self._encoder.state(),
            "raw": np.array(self._raw.rows(self._raw.start, self._raw.stop)),
            "spins": spins_to_state(self._spins.rows(self._spins.start, self._spins.stop)),
            "rows": self._raw.stop,
            "schedule": asdict(self._schedule),
            "last_planned_row": self._last_planned_row,
            "memory": None if self._memory is None else self._memory.state(),
            "memory_is_inherited": self._memory_is_inherited,
            "usable": self._usable.copy(),
            "unwell": self._unwell.copy(),
            "richest": self._richest.copy(),
            "armed_at": self._armed_at,
            "armed": self._detector is not None,
        }

    def restore(self, state: LearnedState) -> None:
        self._encoder.restore(state["encoder"])
        raw, spins, columns = state["raw"], spins_from_state(state["spins"]), len(self._context.names)
        self._raw = RowBuffer(columns, float, self._raw_rows, state["rows"] - len(raw))
        self._raw.append(raw)
        self._spins = RowBuffer(columns, np.int8, 2 * LONGEST_BASELINE + WORD, state["rows"] - len(spins))
        self._spins.append(spins)
        self._schedule, self._last_planned_row = Schedule(**state["schedule"]), state["last_planned_row"]
        self._memory = None if state["memory"] is None else Memory(**state["memory"])
        self._memory_is_inherited, self._armed_at = state["memory_is_inherited"], state["armed_at"]
        self._usable, self._unwell = np.array(state["usable"], np.bool_), np.array(state["unwell"], np.bool_)
        self._richest = np.array(state["richest"], np.int64)
        self._detector = None
        if state["armed"]:
            with one_thread():
                self._arm()

    def _restart(self, alarm: Alarm) -> None:
        """Begin a new baseline. Rows that may predate the change would cause a second alarm for it."""
        now = alarm.row + 1
        origin = alarm.change_interval[1]
        # The rows that raised the alarm were picked for being extreme: dilute them with fresh ones.
        fresh = min(now - origin, self._training_rows // 4)
        fewest = min(self._training_rows, _FEWEST_ROWS_AFTER_A_CHANGE)
        ready = max(now + max(fresh, fewest // 3), origin + max(fewest, self._context.settings.period or 0))
        self._schedule = Schedule(origin, now + fresh, ready, now, ready)
        self._detector, self._memory_is_inherited = None, True

    def _attend_to_columns(self) -> None:
        now, schedule = self._raw.stop, self._schedule
        silent, stuck = self._encoder.silent, self._encoder.stuck
        for columns, words in (
            (silent & ~self._unwell, "went silent, and cannot be watched until values come"),
            (stuck & ~silent & ~self._unwell, "stuck at one value"),
            (self._unwell & ~silent & ~stuck, "working again"),
        ):
            if columns.any():
                self._note_columns(columns, words)
        self._unwell = silent | stuck
        if self._detector is not None and (self._encoder.stale.any() or np.any(silent == self._usable)):
            # Soon, but not at once, so that many columns share one refit.
            spacing = int(np.clip((schedule.fitted_at - schedule.origin) // 8, 16, 256))
            schedule.next_fit = min(schedule.next_fit, max(now + 8, schedule.fitted_at + spacing))

    def _refit(self) -> None:
        now, schedule = self._raw.stop, self._schedule
        self._detector, before = None, self._encoder.methods
        if now - schedule.origin > LONGEST_BASELINE:
            schedule.origin = now - LONGEST_BASELINE
            schedule.first_start = max(schedule.first_start, schedule.origin + self._training_rows // 2)
            schedule.first_start = min(schedule.first_start, now)
            schedule.earliest_change = max(schedule.earliest_change, schedule.origin + 1)
        self._spins.forget_before(schedule.origin)
        with one_thread():
            self._encode_anew()
            changed = self._encoder.methods != before
            self._note_new_readings()
            memory = estimate_memory(self._context.settings, self._spins, schedule.origin, now)
            if self._memory is not None and self._memory_is_inherited:
                # A short baseline says little of memory, which seldom changes with the links.
                memory = memory.at_least(self._memory, ~changed)
                self._memory_is_inherited = now - schedule.origin < self._training_rows
            self._memory = memory
            if schedule.first_start == now and self._trains_longer(memory):
                return
            schedule.fitted_at, self._usable = now, ~self._encoder.silent
            schedule.next_fit = self._last_planned_row = now + min(now - schedule.origin, LONGEST_BASELINE)
            self._arm()
        self._note_slow_columns(memory)
        if self._armed_at is None:
            self._armed_at = now

    def _encode_anew(self) -> None:
        """Learn again every split that can be learned from the whole baseline, and those that must be."""
        raw, schedule = self._raw, self._schedule
        skip = max(schedule.origin - raw.start, 0)
        new_regime = schedule.first_start == raw.stop and self._memory_is_inherited
        whole = raw.start <= schedule.origin or new_regime
        columns = self._encoder.stale | whole
        if columns.any() and raw.stop > raw.start + skip:
            older = self._spins.rows(schedule.origin, raw.start)
            spins = self._encoder.refit(raw.rows(raw.start, raw.stop), raw.start, skip, columns, older)
            self._spins.rows(raw.start + skip, raw.stop)[:, columns] = spins[skip:, columns]

    def _trains_longer(self, memory: Memory) -> bool:
        now, schedule = self._raw.stop, self._schedule
        held, ratio = now - schedule.origin, float(np.median(memory.squared_ratios))
        needed = min(int(ROWS_PER_UNIT_OF_MEMORY * (ratio - 1)), LONGEST_BASELINE // 2)
        if held >= needed:
            return False
        schedule.first_start = schedule.next_fit = schedule.origin + max(needed, held + held // 8)
        schedule.fitted_at = now
        if not self.watching:
            schedule.earliest_change = schedule.first_start
        self._context.note(
            now - 1,
            f"Rows resemble their predecessors so much ({ratio:.0f} count as one) that {held:,} are "
            f"too few to learn from: training goes on until row {schedule.first_start:,}.",
        )
        return True

    def _arm(self) -> None:
        assert self._memory is not None
        settings, schedule = self._context.settings, self._schedule
        baseline = watched_spins(settings, self._spins, schedule.origin, schedule.fitted_at)
        sought = Sought(settings.look_for, settings.shifts, self._pairs)
        coins = LearnedCoins(baseline, schedule.origin, sought, self._memory, self._usable)
        self._detector = SignDetector(self._context, coins, self._spins, schedule, self._last_planned_row)

    def _note_new_readings(self) -> None:
        """Tell of a column that proves richer than it looked, but not of each quiet spell that it has."""
        methods = self._encoder.methods
        richer = methods > self._richest
        for method in np.unique(methods[richer]) if self.watching else []:
            self._note_columns(richer & (methods == method), f"now {WORDS[Method(method)]}")
        self._richest = np.maximum(self._richest, methods)

    def _note_slow_columns(self, memory: Memory) -> None:
        held = self._raw.stop - self._schedule.origin
        slow = ROWS_PER_UNIT_OF_MEMORY * (memory.squared_ratios - 2) > held
        if slow.any() and not self.watching:
            self._note_columns(
                slow,
                "so slow to change that their rates and mutual links say little until more rows have come",
            )

    def _note_columns(self, columns: Flags, words: str) -> None:
        names = [self._context.names[column] for column in np.flatnonzero(columns).tolist()]
        self._context.note(self._raw.stop - 1, f"{list_names(names)}: {words}.")


def _refuse_impossible(context: Context, pairs: Integers | None) -> None:
    settings, nodes = context.settings, len(context.names)
    if settings.period and settings.period > LONGEST_PERIOD:
        raise InputError(f"period may be at most {LONGEST_PERIOD:,} rows: average the rows into coarser ones")
    coins = 0 if context.workers.remote else nodes * (nodes + 3) / 2 if pairs is None else len(pairs)
    require_memory(BYTES_PER_COIN * coins + _BYTES_PER_NODE * nodes, nodes)
