"""One stretch of watching against a learned baseline, during which coins and thresholds stay fixed."""

from dataclasses import dataclass

import numpy as np

from isingwatch.alarm import Alarm
from isingwatch.arrays import Flags, Floats, Integers, Spins
from isingwatch.calibration.learned import family_thresholds
from isingwatch.coins.learned import EITHER_WAY, LearnedCoins, Question, moves
from isingwatch.coins.learned_runs import Family
from isingwatch.coins.memory import Memory
from isingwatch.explanation.learned import Explanation, explain
from isingwatch.explanation.learned_cycle import rows_of_like_phase, start_in_cycle
from isingwatch.explanation.learned_scene import Scene, nodes_of_interest
from isingwatch.monitor.row_buffer import RowBuffer
from isingwatch.monitor.watcher import Context
from isingwatch.rules.learned import DAMPING, Crossing, LearnedRule
from isingwatch.rules.learned_profile import Profile

_BASELINE_ROWS_TO_EXPLAIN = 4096
# How far before its window a change may have begun. Rare events can leave one unseen for long.
_LEAST_REACH, _LEAST_REACH_IF_RARE = 256, 2048
_PHASE_GROUPS = 48


@dataclass
class Schedule:
    """Row numbers. The baseline of the epoch is `origin:fitted_at`."""

    origin: int
    earliest_change: int
    first_start: int
    fitted_at: int
    next_fit: int


def watched_spins(context: Context, spins: RowBuffer, start: int, stop: int) -> Spins:
    """The rows as the coins see them."""
    rows: Spins = spins.rows(start, stop)
    if context.settings.shifts:
        return rows
    return moves(rows, start, spins.rows(start - 1, start) if start > spins.start else None)


def estimate_memory(context: Context, spins: RowBuffer, start: int, stop: int) -> Memory:
    rows, period = watched_spins(context, spins, start, stop), context.settings.period
    return Memory.of_spins(rows, _phases(start, stop, period) if period else None)


def _phases(start: int, stop: int, period: int) -> Integers:
    """For each row, its group of neighbouring phases."""
    groups = max(1, min(period, _PHASE_GROUPS, (stop - start) // 20))
    return np.arange(start, stop) % period * groups // period


def _steadied_rates(sample: Profile) -> Floats:
    """A rare coin's few heads say less of its rate than those of all such coins do."""
    rates, rare = sample.rates.copy(), sample.families == Family.BOTH_RARE
    tosses = sample.tosses[rare]
    heads = rates[rare] * (tosses + 1) - 0.5
    usual = (heads.sum() + 0.5) / (tosses.sum() + 1)
    rates[rare] = (heads + 2) / (tosses + 2 / usual)
    return rates


class Epoch:
    """Everything here follows from the stored spins and its arguments, so none of it is saved."""

    def __init__(
        self,
        context: Context,
        pairs: Integers | None,
        spins: RowBuffer,
        schedule: Schedule,
        memory: Memory,
        usable: Flags,
        last_row: int,
    ) -> None:
        self._context, self._spins, self._schedule = context, spins, schedule
        settings = context.settings
        baseline = watched_spins(context, spins, schedule.origin, schedule.fitted_at)
        question = Question(settings.look_for, settings.shifts, pairs)
        self.coins = LearnedCoins(baseline, schedule.origin, question, memory, usable)
        damping = 0.0 if settings.rule == "glr" else DAMPING[settings.look_for]
        rows = schedule.origin, schedule.first_start, last_row
        self.rule = LearnedRule(self.coins, baseline, rows, settings.period or 0, damping, context.workers)
        if settings.threshold is not None:
            self.rule.set_thresholds(np.full(len(Family), settings.threshold))
            return
        sample = self.rule.sample
        sampled = np.maximum(np.bincount(sample.families, minlength=len(Family)), 1)
        sides = np.where(sample.sides == EITHER_WAY, 1, np.where(sample.sides > 0, 0.6, 0))
        middle = (schedule.fitted_at + last_row) // 2
        thresholds = family_thresholds(
            settings.target_arl,
            sample.families,
            sides * (self.rule.family_sizes / sampled)[sample.families],
            _steadied_rates(sample),
            np.clip((sample.tosses + 1) / self.rule.sample_rows, None, 1),
            self.coins.rare_share,
            (middle - schedule.origin, max(middle - schedule.first_start, 128)),
            damping,
        )
        self.rule.set_thresholds(thresholds)

    def first_crossing(self, new_spins: Spins) -> Crossing | None:
        """Look at rows that follow the stored ones."""
        since = self._spins.stop
        if not self.rule.look_is_due(since, since + len(new_spins)):
            return None
        self.catch_up()
        if not self._context.settings.shifts:
            new_spins = moves(new_spins, since, self._spins.rows(since - 1, since))
        self.rule.append(new_spins)
        return self.rule.first_crossing(since)

    def catch_up(self) -> None:
        if self.rule.rows < self._spins.stop:
            self.rule.append(watched_spins(self._context, self._spins, self.rule.rows, self._spins.stop))

    def alarm(self, crossing: Crossing) -> Alarm:
        """The stored spins must end with the crossing's row."""
        stop, length = crossing.row + 1, crossing.row + 1 - crossing.start_row
        left, right, family = self.coins.runs.look_up(np.array([crossing.coin]))
        reach = _LEAST_REACH_IF_RARE if family[0] >= Family.BOTH_RARE else _LEAST_REACH
        earliest = max(self._schedule.earliest_change, crossing.start_row - max(3 * length, reach))
        clues = [int(node) for node in self.coins.node_of_signal[[left[0], right[0]]] if node >= 0]
        origin, period = self._schedule.origin, self._context.settings.period
        if period:
            heads, tossed = self.rule.tosses(crossing.coin, origin, stop)
            phases, ratio = _phases(origin, stop, period), self.coins.typical_ratio * self.rule.shared_ratio
            timing = origin + start_in_cycle(heads, tossed, phases, max(earliest - origin, 1), ratio)
            rows = rows_of_like_phase(origin, int(timing[1]), stop, period)
            start = int(np.searchsorted(rows, timing[1]))
            found = self._explain(rows, start, np.array([start]), clues)
        else:
            rows = np.arange(max(origin, earliest - _BASELINE_ROWS_TO_EXPLAIN), stop)
            starts = np.arange(max(int(np.searchsorted(rows, earliest)), 1), len(rows))
            found = self._explain(rows, int(np.searchsorted(rows, crossing.start_row)), starts, clues)
            timing = rows[[found.interval[0], found.start, found.interval[1]]]
        return Alarm(
            row=crossing.row,
            change_row=int(timing[1]),
            statistic=crossing.statistic,
            threshold=self.rule.threshold,
            scope=found.scope,
            changes=found.changes,
            runners_up=found.runners_up,
            change_interval=(int(timing[0]), int(timing[2])),
        )

    def _explain(self, rows: Integers, start: int, starts: Integers, clues: list[int]) -> Explanation:
        """From these rows alone. `start` and `starts` are positions among them."""
        first, stop, kept = int(rows[0]), int(rows[-1]) + 1, rows - rows[0]
        watched = watched_spins(self._context, self._spins, first, stop)[kept]
        nodes = nodes_of_interest(watched, start, clues)
        scene = Scene(watched[:, nodes], start, starts, nodes, self.coins, self.rule.shared_ratio)
        return explain(scene, self._spins.rows(first, stop)[np.ix_(kept, nodes)], self._context.names)
