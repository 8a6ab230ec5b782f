"""Choosing the rows that a crossing is explained from."""

import numpy as np

from isingwatch.core.alarm import Alarm
from isingwatch.core.arrays import Integers
from isingwatch.core.watcher import Context
from isingwatch.learned.row_buffer import RowBuffer
from isingwatch.learned.signs.baseline import Schedule, phase_groups, watched_spins
from isingwatch.learned.signs.explain.cycle import rows_of_like_phase, start_in_cycle
from isingwatch.learned.signs.explain.scene import Scene, nodes_of_interest
from isingwatch.learned.signs.explain.telling import Explanation, explain
from isingwatch.learned.signs.scan.rule import Crossing, LearnedRule

_BASELINE_ROWS = 4096


def alarm_for(
    crossing: Crossing, rule: LearnedRule, spins: RowBuffer, schedule: Schedule, context: Context
) -> Alarm:
    """`spins` must end with the crossing's row."""
    stop, length, coins = crossing.row + 1, crossing.row + 1 - crossing.start_row, rule.coins
    left, right, _, family = coins.runs.look_up(np.array([crossing.coin]))
    earliest = max(
        schedule.earliest_change, crossing.start_row - max(3 * length, coins.families[family[0]].reach)
    )
    clues = [int(node) for node in coins.signals.nodes[[left[0], right[0]]] if node >= 0]
    origin, period = schedule.origin, context.settings.period

    def explained(rows: Integers, start: int, starts: Integers) -> Explanation:
        """From these rows alone. `start` and `starts` are positions among them."""
        first, kept = int(rows[0]), rows - rows[0]
        watched = watched_spins(context.settings, spins, first, stop)[kept]
        nodes = nodes_of_interest(watched, start, clues)
        scene = Scene(watched[:, nodes], start, starts, nodes, coins, rule.shared_ratio)
        return explain(scene, spins.rows(first, stop)[np.ix_(kept, nodes)], context.names)

    if period:
        heads, tossed = rule.tosses(crossing.coin, origin, stop)
        phases, ratio = phase_groups(origin, stop, period), coins.signals.typical_ratio * rule.shared_ratio
        timing = origin + start_in_cycle(heads, tossed, phases, max(earliest - origin, 1), ratio)
        rows = rows_of_like_phase(origin, int(timing[1]), stop, period)
        start = int(np.searchsorted(rows, timing[1]))
        found = explained(rows, start, np.array([start]))
    else:
        rows = np.arange(max(origin, earliest - _BASELINE_ROWS), stop)
        starts = np.arange(max(int(np.searchsorted(rows, earliest)), 1), len(rows))
        found = explained(rows, int(np.searchsorted(rows, crossing.start_row)), starts)
        timing = rows[[found.interval[0], found.start, found.interval[1]]]
    return Alarm(
        row=crossing.row,
        change_row=int(timing[1]),
        statistic=crossing.statistic,
        threshold=rule.threshold,
        scope=found.scope,
        changes=found.changes,
        runners_up=found.runners_up,
        change_interval=(int(timing[0]), int(timing[2])),
    )
