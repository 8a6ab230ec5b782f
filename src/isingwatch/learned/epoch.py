"""One stretch of watching against one baseline: who watches which columns, and the detectors that do it."""

from functools import reduce

import numpy as np

from isingwatch.core.arrays import Floats, Integers
from isingwatch.core.watcher import Context
from isingwatch.detect.crossing import Allowance, Crossing, Detector
from isingwatch.detect.history import History
from isingwatch.detect.schedule import Schedule
from isingwatch.detect.signs.detector import SignDetector
from isingwatch.detect.signs.features.coins import LearnedCoins, Sought
from isingwatch.detect.signs.features.memory import ROWS_PER_UNIT_OF_MEMORY
from isingwatch.detect.signs.rows import SignRows
from isingwatch.detect.signs.scan.windows import LONGEST_BASELINE
from isingwatch.detect.values.detector import ValueDetector
from isingwatch.diagnose.findings import Diagnosis
from isingwatch.diagnose.signs.diagnosis import SignDiagnosis
from isingwatch.diagnose.values.diagnosis import ValueDiagnosis
from isingwatch.predict.columns.encoder import Encoder
from isingwatch.predict.columns.layout import Layout
from isingwatch.predict.columns.nodes import Nodes
from isingwatch.predict.columns.splits import NUMERIC, Method, is_one_of


class Epoch:
    """It follows from the history and its arguments, so none of it is saved."""

    def __init__(
        self,
        context: Context,
        history: History,
        schedule: Schedule,
        encoder: Encoder,
        layout: Layout,
        values: ValueDetector | None,
        pairs: Integers | None,
    ) -> None:
        self._context, self.layout, self._schedule = context, layout, schedule
        self.values = values
        self.signs: SignDetector | None = None
        self.slow = np.zeros(len(context.names), np.bool_)
        """Two-valued columns that have not yet changed often enough for their rates and mutual links to be
        watched."""
        self.young = np.zeros(len(context.names), np.bool_)
        """Numeric columns that have not yet been through a whole cycle."""
        if values is not None:
            self.young[values.model.columns[values.model.predictor.lacks_cycle]] = True
        self.is_numeric = is_one_of(encoder.methods, (*NUMERIC, Method.COUNTER))
        self._affinities: dict[int, Floats] = {}
        self._allowed: tuple[Allowance, list[int]] = {}, []
        self.rows_needed = 0
        """If there is nothing else to watch: how long a baseline would give something."""
        nodes = Nodes.of(layout["signs"], layout["categories"])
        if len(nodes):
            spins = SignRows(history, nodes, layout["by_value"], context.settings)
            coins = self._coins(spins, pairs)
            if not self.rows_needed:
                share = 1 - (values.model.saved["share"] if values else 0)
                self.signs = SignDetector(context, coins, spins, schedule, share)
        self.detectors: list[Detector] = [detector for detector in (self.values, self.signs) if detector]
        self._diagnoses: dict[bool, Diagnosis] = {}
        """By whether they are of values."""
        if self.values:
            self._diagnoses[True] = ValueDiagnosis(self.values, context)
        if self.signs:
            self._diagnoses[False] = SignDiagnosis(self.signs, context, encoder)

    def _coins(self, spins: SignRows, pairs: Integers | None) -> LearnedCoins:
        settings, schedule, nodes = self._context.settings, self._schedule, spins.nodes
        memory = spins.memory(schedule.origin, schedule.fitted_at, self._context.workers)
        held = schedule.fitted_at - schedule.origin
        needed = np.minimum(
            ROWS_PER_UNIT_OF_MEMORY * (memory.squared_ratios - 1), LONGEST_BASELINE // 2
        ).astype(np.int64)
        may_wait = schedule.first_start == schedule.fitted_at
        # A few slow nodes among quick ones are made safe by their ratios. Where most are slow, trusted.
        slow = (needed > held / 4) & (np.median(needed) > held)
        self.slow[nodes.columns[slow]] = True
        if self.values is None and slow.any() and np.count_nonzero(~slow) < 2 and may_wait:
            self.rows_needed = int(np.median(needed))
        sought = Sought(settings.look_for, settings.shifts, pairs, nodes.columns, slow)
        usable = self.layout["usable"][nodes.columns] & ~slow & (nodes.codes == 0)
        return LearnedCoins(
            spins.watched(schedule.origin, schedule.fitted_at),
            schedule.origin,
            sought,
            memory,
            usable,
            self._context.workers,
        )

    def diagnosis_of(self, crossing: Crossing) -> Diagnosis:
        return self._diagnoses[crossing.of_values]

    def first_crossing(self, since: int, until: int) -> Crossing | None:
        first = None
        for detector in self.detectors:
            if crossing := detector.first_crossing(since, until):
                first = min(
                    first or crossing, crossing, key=lambda each: (each.row, -each.statistic / each.threshold)
                )
                until = crossing.row + 1
        return first

    @property
    def threshold(self) -> float:
        return self.detectors[0].threshold if self.detectors else np.nan

    def statistics(self, start: int, stop: int) -> Floats:
        """After each of these latest rows, on the scale of the first detector's threshold."""
        each = (own.statistics(start, stop) * (self.threshold / own.threshold) for own in self.detectors)
        return reduce(np.fmax, each, np.full(stop - start, np.nan))

    def allow(self, allowance: Allowance, known: list[int]) -> None:
        for detector in self.detectors if (allowance, known) != self._allowed else ():
            detector.allow(allowance, known)
        self._allowed = allowance, known

    def affinities(self, column: int) -> Floats:
        if column not in self._affinities:
            own = (diagnosis.affinities(column) for diagnosis in self._diagnoses.values())
            found = reduce(np.maximum, own, np.zeros(len(self._context.names)))
            found[column] = 1
            self._affinities[column] = found
        return self._affinities[column]

    def describe(self) -> list[str]:
        lines = []
        if self.values is not None:
            links = self.values.model.links
            lags = f", with lags of up to {links.reach} row{'s' * (links.reach > 1)}" * bool(links.reach)
            count = int(links.counts().sum()) + sum(map(len, self.values.model.families))
            lines.append(
                f"Watching the values of {len(links.targets):,} columns{lags} ({count:,} statistics in all), "
                f"with a threshold of {self.values.threshold:.1f} nats."
            )
        if self.signs is not None:
            rule = self.signs.rule
            pairs, count = len(rule.coins.families[0]), len(rule.coins.runs)
            lines.append(
                f"Watching {pairs:,} pairs ({count:,} statistics in all), "
                f"with a threshold of {rule.threshold:.1f} nats."
            )
            if (ratio := rule.coins.signals.typical_ratio * rule.shared_ratio) >= 1.1:
                lines.append(f"Rows resemble their predecessors: {ratio:.1f} of them count as one.")
        return lines
