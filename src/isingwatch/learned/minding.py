"""Sorting the changes that matter to the user from those that do not, and seeing one become the other."""

from dataclasses import replace

from isingwatch.core.alarm import Alarm, Change
from isingwatch.core.mattering import Mattering
from isingwatch.core.watcher import Context
from isingwatch.diagnose import ranking
from isingwatch.diagnose.findings import Finding
from isingwatch.diagnose.moves import Gauge, Move
from isingwatch.incidents.records import TrackedIncident
from isingwatch.learned.baseline import Baseline


class Minding:
    def __init__(self, context: Context, baseline: Baseline) -> None:
        settings, self._names, self._baseline = context.settings, context.names, baseline
        self._mattering = Mattering.of(settings.direction, settings.tolerance, context.names)
        self._columns = {
            name: column for column, name in enumerate(context.names) if self._mattering.has_rule(column)
        }

    @property
    def _gauge(self) -> Gauge:
        return Gauge(self._baseline.history, self._baseline.side, self._mattering)

    def sorted(self, finding: Finding, incidents: list[TrackedIncident]) -> tuple[Finding, list[Move], bool]:
        """With what matters first; its moves, if levels with rules are all that it tells; and if any of it
        matters."""
        alarm = finding.alarm
        if not (self._columns and alarm.changes):
            return finding, [], True
        earlier = {move.column: move for each in incidents if not each.adopted for move in each.moves}
        moves, minded = [], []
        for change in alarm.changes:
            column = self._columns.get(change.nodes[0])
            if column is None or change.kind != "shifted":
                minded += [change] * (column is None or self._mattering.minds(change, column))
                continue
            moves.append(earlier.get(column) or self._gauge.move(column, alarm.change_row))
            # Which way it went is plain from the alarm, but how far takes a test of its own.
            is_plain = column not in earlier and not self._mattering.least_move(column, change.before)
            if self._mattering.minds(change, column) if is_plain else self._gauge.excess(moves[-1]):
                minded.append(change)
        told = {node for change in alarm.changes for node in change.nodes}
        # An alarm has room for only so many changes.
        untold = [column for column in finding.columns if self._names[column] not in told]
        if not minded and all(map(self._mattering.has_rule, untold)):
            return finding, moves + [self._gauge.move(column, alarm.change_row) for column in untold], False
        if minded and len(minded) < len(alarm.changes):
            first = [node for change in minded for node in change.nodes]
            alarm = replace(alarm, changes=tuple(minded), suspects=ranking.suspects(first, alarm.suspects))
        return replace(finding, alarm=alarm), moves * (len(moves) == len(finding.columns)), True

    def outgrown(self, incident: TrackedIncident, threshold: float) -> Alarm | None:
        """The alarm for a minor incident that has come to matter."""
        gauge, stop = self._gauge, self._baseline.history.stop
        found = [(excess, move) for move in incident.moves if (excess := gauge.excess(move))]
        if not found:
            return None
        found.sort(key=lambda each: each[0], reverse=True)
        best, move = found[0]
        changes = (
            Change((self._names[move.column],), "shifted", excess.before, excess.after, measure="level")
            for excess, move in found[: ranking.MOST_CHANGES]
        )
        return Alarm(
            row=stop - 1,
            change_row=max(stop - best.rows, move.start),
            statistic=threshold * best.ratio**2,
            threshold=threshold,
            scope="network" if len(found) >= ranking.many(len(self._names)) else "node",
            changes=tuple(changes),
            change_interval=(move.start, stop - 1),
        )

    def rows_back(self, incident: TrackedIncident) -> int:
        """For how many of the latest rows none of its moves has mattered."""
        return min(map(self._gauge.rows_back, incident.moves), default=0)
