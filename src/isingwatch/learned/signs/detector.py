"""Feeding the rule for one stretch of rows, during which coins and thresholds stay fixed."""

import numpy as np

from isingwatch.core.arrays import Spins
from isingwatch.core.watcher import Context
from isingwatch.learned.row_buffer import RowBuffer
from isingwatch.learned.signs.baseline import Schedule, watched_spins
from isingwatch.learned.signs.features.coins import LearnedCoins
from isingwatch.learned.signs.features.signals import moves
from isingwatch.learned.signs.scan.rule import Crossing, LearnedRule, damping_for
from isingwatch.learned.signs.scan.thresholds import family_thresholds


class SignDetector:
    """Everything here follows from the stored spins and its arguments, so none of it is saved."""

    def __init__(
        self, context: Context, coins: LearnedCoins, spins: RowBuffer, schedule: Schedule, last_row: int
    ) -> None:
        settings = self._settings = context.settings
        self._spins = spins
        baseline = watched_spins(settings, spins, schedule.origin, schedule.fitted_at)
        rows = schedule.origin, schedule.first_start, last_row
        self.rule = LearnedRule(
            coins, baseline, rows, settings.period or 0, damping_for(settings), context.workers
        )
        middle = (schedule.fitted_at + last_row) // 2
        spans = middle - schedule.origin, max(middle - schedule.first_start, 128)
        self.rule.set_thresholds(
            family_thresholds(self.rule, settings.target_arl, *spans)
            if settings.threshold is None
            else np.full(len(coins.families), settings.threshold)
        )

    def first_crossing(self, new_spins: Spins) -> Crossing | None:
        """Look at rows that follow the stored ones."""
        since = self._spins.stop
        if not self.rule.look_is_due(since, since + len(new_spins)):
            return None
        self.catch_up()
        if not self._settings.shifts:
            new_spins = moves(new_spins, since, self._spins.rows(since - 1, since))
        self.rule.append(new_spins)
        return self.rule.first_crossing(since)

    def catch_up(self) -> None:
        if self.rule.rows < self._spins.stop:
            self.rule.append(watched_spins(self._settings, self._spins, self.rule.rows, self._spins.stop))
