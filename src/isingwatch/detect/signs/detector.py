"""Watching the two-valued columns for one stretch of rows, during which coins and thresholds stay fixed."""

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.core.watcher import Context
from isingwatch.detect.crossing import Allowance, Crossing
from isingwatch.detect.schedule import Schedule
from isingwatch.detect.signs.features.coins import LearnedCoins
from isingwatch.detect.signs.rows import SignRows
from isingwatch.detect.signs.scan.rule import LearnedRule, damping_for
from isingwatch.detect.signs.scan.thresholds import family_thresholds

ROWS_TO_COMPARE = 2048
_SIDES = "fall", "rise"


class SignDetector:
    """Everything here follows from the history and its arguments, so none of it is saved."""

    def __init__(
        self,
        context: Context,
        coins: LearnedCoins,
        spins: SignRows,
        schedule: Schedule,
        share: float,
    ) -> None:
        """`share` is its part of the false alarms."""
        settings = context.settings
        self._context, self.spins, self.schedule = context, spins, schedule
        rows = schedule.origin, schedule.first_start, schedule.horizon
        baseline = spins.watched(schedule.origin, schedule.fitted_at)
        self.rule = LearnedRule(
            coins, baseline, rows, settings.period_rows or 0, damping_for(settings), context.workers
        )
        middle = (schedule.fitted_at + schedule.horizon) // 2
        spans = middle - schedule.origin, max(middle - schedule.first_start, 128)
        self.rule.set_thresholds(
            family_thresholds(self.rule, settings.target_arl / share, *spans)
            if settings.threshold is None
            else np.full(len(coins.families), settings.threshold)
        )
        spins.history.followers.add(self)
        self.threshold = self.rule.threshold
        self.allow({}, [])

    def allow(self, allowance: Allowance, known: list[int]) -> None:
        coins, columns = self.rule.coins, self.spins.nodes.columns
        self.allowance, self.known = allowance, known
        # The last place is for signals that belong to no node.
        by_node, pairs = (
            np.full((2, len(coins.families), len(columns) + 1), self._context.settings.smallest_change),
            [],
        )
        aspects, is_watched = np.array([family.aspect for family in coins.families]), set(columns.tolist())
        for (kind, own), effect in allowance.items():
            if not is_watched.issuperset(own):
                continue
            aspect, *side = kind.split()
            # Only what is allowed for all columns has a side: a coin's own must silence it in any case.
            side = side * (not own and aspect != "network")
            if len(own) == 2:
                first, second = (np.flatnonzero(columns == column) for column in own)
                pairs += [(left, right, effect) for left in first for right in second]
            else:
                cells = np.ix_(
                    np.array([not side or each in side for each in _SIDES]),
                    aspects == aspect,
                    np.append(columns == own[0], False) if own else np.ones(len(columns) + 1, np.bool_),
                )
                by_node[cells] = np.maximum(by_node[cells], effect)
        self.rule.set_least(
            np.take(by_node, coins.signals.nodes, axis=2), np.array(pairs, float).reshape(-1, 3)
        )

    def first_crossing(self, since: int, until: int) -> Crossing | None:
        if not self.rule.look_is_due(since, until):
            return None
        self.catch_up(until)
        found, coins = self.rule.first_crossing(since, until), self.rule.coins
        if found is None:
            return None
        left, right, _, family = coins.runs.look_up(np.array([found.coin]))
        nodes = coins.signals.nodes[[left[0], right[0]]]
        aspect, first = coins.families[family[0]].aspect, found.start_row - ROWS_TO_COMPARE
        before, inside = (
            heads[tossed].sum() / max(tossed.sum(), 1)
            for heads, tossed in (
                self.rule.tosses(found.coin, *rows)
                for rows in (
                    (max(first, self.schedule.origin), found.start_row),
                    (found.start_row, found.row + 1),
                )
            )
        )
        return Crossing(
            row=found.row,
            start_row=found.start_row,
            statistic=found.statistic,
            threshold=self.threshold,
            aspect=aspect,
            columns=tuple(sorted(self.spins.nodes.columns[nodes[nodes >= 0]].tolist())),
            effect=found.effect,
            error=found.error,
            feature=(found.coin,),
            of_values=False,
            is_own=aspect == "level" and nodes.max() >= 0,
            name=f"{aspect} {_SIDES[int(inside > before)]}",
        )

    def statistics(self, start: int, stop: int) -> Floats:
        self.catch_up(stop)
        return self.rule.statistics(start, stop)

    def forget_from(self, row: int) -> None:
        self.rule.truncate(row)

    def catch_up(self, stop: int) -> None:
        if self.rule.rows < stop:
            self.rule.append(self.spins.watched(self.rule.rows, stop))
