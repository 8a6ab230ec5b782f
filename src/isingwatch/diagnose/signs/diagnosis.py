"""Questions about a crossing among the two-valued columns."""

from dataclasses import replace

import numpy as np

from isingwatch.core.alarm import Alarm, Change
from isingwatch.core.arrays import Floats
from isingwatch.core.watcher import Context
from isingwatch.detect.crossing import Crossing
from isingwatch.detect.signs.detector import ROWS_TO_COMPARE, SignDetector
from isingwatch.diagnose.findings import Finding, PeerScore
from isingwatch.diagnose.signs.comparison import peer_score
from isingwatch.diagnose.signs.crossing import alarm_for
from isingwatch.diagnose.signs.tracer import Signature, SignTracer
from isingwatch.diagnose.step_test import step_of
from isingwatch.predict.columns.encoder import Encoder
from isingwatch.predict.columns.splits import Method
from isingwatch.stats.correlation import correlations

_CLEAR = 3.0


class SignDiagnosis:
    def __init__(self, detector: SignDetector, context: Context, encoder: Encoder) -> None:
        self._detector, self._context, self._encoder = detector, context, encoder
        self.rule, self._spins, self._schedule = detector.rule, detector.spins, detector.schedule

    def explain(self, crossing: Crossing) -> Finding:
        nodes = self._spins.nodes
        self._detector.catch_up(crossing.row + 1)
        told = np.isin(nodes.columns, self._detector.known)
        narrow = ("network", ()) in self._detector.allowance
        earliest = int(max(self._schedule.earliest_change, crossing.earliest_start(self._detector.allowance)))
        schedule = replace(self._schedule, earliest_change=earliest)
        alarm, scene, found = alarm_for(crossing, self.rule, self._spins, schedule, told, narrow=narrow)
        best = found.told[0]
        signature = Signature.of(best, scene, found.start, nodes, self._encoder.state())
        blamed = nodes.columns[scene.nodes[[node for story in found.told for node in story.nodes]]]
        alarm = replace(alarm, changes=tuple(self._in_own_units(change, alarm) for change in alarm.changes))
        tracer = SignTracer(self._spins.history, self._context, list(signature))
        return Finding.among(nodes, self._context, alarm, tuple(blamed.tolist()), tracer)

    def among_others(self, crossing: Crossing) -> PeerScore:
        schedule, start = self._schedule, crossing.start_row
        first = max(schedule.origin, schedule.fitted_at - ROWS_TO_COMPARE)
        stretches = (first, min(schedule.fitted_at, start)), (start, crossing.row + 1)
        own = np.isin(self._spins.nodes.columns, crossing.columns)
        sides = [self._spins.watched(*rows) for rows in stretches]
        return peer_score(crossing, sides, own, self.rule.coins.signals.typical_ratio)

    def step(self, crossing: Crossing, since: int, *, may_swing: bool) -> float:
        start = min(
            max(since, self._schedule.origin, crossing.start_row - ROWS_TO_COMPARE), crossing.start_row
        )
        heads, tossed = self.rule.tosses(crossing.feature[0], start, crossing.row + 1)
        series, length = np.where(tossed, heads, np.nan), crossing.row + 1 - crossing.start_row
        tosses, spread = max(int(tossed[-length:].sum()), 1), np.nanstd(series) + 1e-9
        stop = max(min(self._schedule.fitted_at, since), self._schedule.origin + 1)
        heads, tossed = self.rule.tosses(
            crossing.feature[0], max(self._schedule.origin, stop - ROWS_TO_COMPARE), stop
        )
        usual = heads[tossed].sum() / max(tossed.sum(), 1)
        return step_of(
            (series - usual) / spread,
            length,
            np.sqrt(self.rule.coins.signals.typical_ratio / tosses),
            may_swing=may_swing,
        )

    def affinities(self, column: int) -> Floats:
        nodes, stop = self._spins.nodes, self._schedule.fitted_at
        spins = self._spins.plain(max(self._schedule.origin, stop - ROWS_TO_COMPARE), stop)
        own = spins[:, nodes.columns == column]
        found, rows = correlations(own, spins, (own != 0, spins != 0))
        clear = np.abs(found) * (np.abs(found) * np.sqrt(rows) > _CLEAR)
        return nodes.by_column(clear.max(axis=0, initial=0), len(self._context.names))

    def _in_own_units(self, change: Change, alarm: Alarm) -> Change:
        """The spin of a column that was constant, or is nearly so, only says whether it has another value."""
        column = self._spins.nodes.columns[int(change.nodes[0])]
        if change.kind != "shifted" or not (
            self._encoder.methods[column] == Method.CONSTANT or self._spins.by_value[column]
        ):
            return change
        raw, start = self._spins.history.raw, alarm.change_row
        sides = [
            rows[rows == rows]
            for rows in (
                raw.rows(start - ROWS_TO_COMPARE, start)[:, column],
                raw.rows(start, alarm.row + 1)[:, column],
            )
        ]
        before = (
            float(sides[0].mean())
            if self._spins.by_value[column] and len(sides[0])
            else self._encoder.lows[column]
        )
        return (
            replace(change, before=float(before), after=float(sides[1].mean()), measure="level")
            if len(sides[1])
            else change
        )
