"""The incidents of one stream: opening, worsening, joining and ending them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from isingwatch.core.alarm import Alarm, Change
from isingwatch.core.watcher import Context
from isingwatch.detect.crossing import Allowance, Crossing
from isingwatch.detect.history import History
from isingwatch.detect.novelty.severity import Discord
from isingwatch.detect.values.side import ValueSide
from isingwatch.diagnose import ranking
from isingwatch.diagnose.findings import Diagnosis, Finding, Tracer
from isingwatch.diagnose.moves import Move
from isingwatch.diagnose.readings import OFF, ReadingTracer
from isingwatch.diagnose.shapes import ShapeTracer
from isingwatch.diagnose.signs.tracer import SignTracer
from isingwatch.diagnose.values.diagnosis import ValueTracer
from isingwatch.incidents.ending import first_return, idle_range
from isingwatch.incidents.fate import worsened_by
from isingwatch.incidents.records import Symptom, TrackedIncident, allowance_of
from isingwatch.incidents.relapses import Relapses
from isingwatch.incidents.returning import LONGEST_HOLD, LOOK, SPAN, Return, Scale
from isingwatch.predict.columns.layout import ignored_columns
from isingwatch.stats.correlation import if_visible

_MOST_OPEN, _MOST_SYMPTOMS = 64, 8
_ROWS_BETWEEN_CHECKS = 256
"""The end of an adopted change is itself a change, and is found as one. These checks are for when it is
not."""
_BORNE_OUT = 1.3
"""Of the threshold. A false alarm's evidence seldom grows to this, and a real change's soon does."""
_WORSE = 1.25
"""Times what a feature has shown. A fault that grows would otherwise be news on every row."""
_LONGEST_FIRST_SPAN, _FOR_GOOD = 64, 2**62
_ROWS_OF_MODES = 4096
ROWS_BETWEEN_GAUGINGS = 8


class Update(NamedTuple):
    """What an incident has come to without an alarm."""

    row: int
    columns: list[int]
    adopted_at: int | None


class IncidentTracker:
    def __init__(self, context: Context, history: History, training_rows: int) -> None:
        self._context, self._history, self._training_rows = context, history, training_rows
        self.incidents: list[TrackedIncident] = []
        self.relapses = Relapses()
        self.updates: list[Update] = []
        """For whoever keeps the user's view of the incidents to take."""
        self._ignored, settings = ignored_columns(context), context.settings
        self.threshold = settings.threshold or math.log(settings.target_arl) + 3
        """In nats, for an end."""

    @property
    def open(self) -> list[TrackedIncident]:
        """Those that the baseline still predates."""
        return [incident for incident in self.incidents if not incident.adopted]

    @property
    def allowance(self) -> Allowance:
        return allowance_of(self.incidents, self._history.stop)

    @property
    def known_columns(self) -> list[int]:
        return [column for incident in self.open if incident.disturbs for column in incident.columns]

    def next_event(self, row: int) -> float:
        """The first later row at which something is no longer expected, or is due to be looked at."""
        rows = [each.until for incident in self.incidents for each in incident.expected if each.until > row]
        for incident in self.open:
            rows += [row + ROWS_BETWEEN_GAUGINGS - row % ROWS_BETWEEN_GAUGINGS] * bool(incident.moves)
        return min([*rows, *(max(due, row + 1) for _, due in self._terms())], default=math.inf)

    def accept(self, incident: TrackedIncident) -> None:
        incident.is_accepted, incident.moves = True, []
        self._report(incident, self._history.stop - 1)

    def accept_lasting(self) -> None:
        """Those that have lasted as long as the user's `adopt`."""
        for incident, due in self._terms():
            if due <= self._history.stop:
                self.accept(incident)

    def _terms(self) -> list[tuple[TrackedIncident, int]]:
        term = self._context.settings.adopt
        waiting = (each for each in self.open if each.is_told and not each.is_accepted)
        return (
            [(each, max(each.origin + term, each.told_at + 2)) for each in waiting]
            if isinstance(term, int)
            else []
        )

    def take(
        self, finding: Finding, crossing: Crossing | None, moves: Sequence[Move] = (), *, matters: bool = True
    ) -> Alarm:
        """It opens an incident, or worsens one. Without a `crossing`, it is the guard's or novelty's."""
        alarm, (first, last) = finding.alarm, finding.alarm.change_interval
        is_wide, blamed = alarm.scope == "network", list(dict.fromkeys(finding.columns))
        if crossing is None:
            found = (worsened_by([column], self.incidents) for column in blamed)
            incident = next(filter(None, found), None) or (
                worsened_by((), self.incidents) if is_wide else None
            )
        else:
            incident = worsened_by(() if is_wide else finding.leading, self.incidents)
        if incident and matters and incident.is_minor:
            self.remove(incident)
        if incident is None or (matters and (incident.is_minor or incident.is_accepted)):
            doubt = _BORNE_OUT * alarm.threshold
            doubt *= crossing is not None and alarm.statistic < doubt
            incident = TrackedIncident(alarm.row, (first, alarm.change_row, last), 0, 0, [], False, doubt)
            incident.is_critical, incident.is_minor, incident.moves = False, not matters, list(moves)
            incident.pause = self.relapses.pause(alarm.change_row, [] if is_wide else blamed)
            self.add(incident)
        else:
            alarm, incident.doubt = replace(alarm, worsens=incident.row), 0.0
            # Once anything but these levels matters, their return is no end.
            is_gauged = incident.is_minor or (incident.moves and (moves or not matters))
            incident.moves = (
                list({each.column: each for each in [*incident.moves, *moves]}.values()) if is_gauged else []
            )
        incident.since = max(incident.since, last)
        if not incident.due or any(isinstance(each, ReadingTracer) for each in finding.tracers):
            incident.origin, incident.due = last, self.due(last, alarm.row)
        incident.told_at, incident.is_wide = alarm.row, incident.is_wide or is_wide
        if matters or incident.is_minor:
            incident.score = max(incident.score, alarm.score)
            incident.is_critical |= alarm.severity == "critical"
        self._list(incident, blamed)
        # What a test finds later is measured from rows that were already faulty, and may never come back.
        is_followed = any(each.source != "silent" for each in incident.symptoms)
        for tracer in finding.tracers:
            if not is_followed or isinstance(tracer, ReadingTracer):
                self._follow(incident, tracer, first, alarm.change_row, finding)
        if crossing is not None:
            self._expect(incident, crossing)
        return alarm

    def promote(self, incident: TrackedIncident, alarm: Alarm) -> Alarm:
        """A minor incident has come to matter."""
        incident.is_minor, incident.doubt = False, 0.0
        incident.row = incident.told_at = alarm.row
        incident.score, incident.is_critical = alarm.score, alarm.severity == "critical"
        incident.origin = incident.since = alarm.change_row
        incident.due = self.due(alarm.change_row, alarm.row)
        self._report(incident, None)
        return alarm

    def demote(self, incident: TrackedIncident, start: int) -> Alarm:
        """From this row on, it has ceased to matter."""
        row = self._history.stop - 1
        found = Return(row, (max(start - LONGEST_HOLD, incident.row), start, start), self.threshold, math.inf)
        alarm = self.end(incident, found)
        incident.is_minor = incident.is_critical = True
        incident.origin, incident.since, incident.due = start, start, self.due(start, row)
        incident.moves = [replace(move, start=start) for move in incident.moves]
        self.add(incident)
        return alarm

    def join(self, incident: TrackedIncident, crossing: Crossing, diagnosis: Diagnosis) -> None:
        if incident.adopted:
            row, span = self._span(crossing)
            incident.expect(crossing.kind, crossing.columns, crossing.effect, row, max(span, LONGEST_HOLD))
            return
        if crossing.is_own:
            self._list(incident, crossing.columns)
        self._expect(incident, crossing)
        if incident.is_wide and crossing.columns:
            # The strongest came first. The many others wait for a few rows, or each would be judged in turn.
            incident.expect(crossing.kind, (), diagnosis.among_others(crossing).usual, *self._span(crossing))
            until = self._history.stop + self._span(crossing)[1] // 2
            incident.hold(crossing.kind, (), crossing.effect, until)
        if crossing.statistic >= _BORNE_OUT * crossing.threshold:
            incident.doubt = 0.0

    def join_readings(
        self, incident: TrackedIncident, columns: Sequence[int], tracer: Tracer, start: int
    ) -> None:
        incident.doubt = 0.0
        self._list(incident, columns)
        self._follow(incident, tracer, start, start, None)

    def join_discord(self, incident: TrackedIncident, discord: Discord) -> None:
        incident.doubt = 0.0
        if incident.adopted:
            # Its end is looked for while anything is expected of it.
            incident.hold("end", (), 0.0, self._history.stop + 2 * LONGEST_HOLD)
        else:
            self._list(incident, discord.columns)

    def first_return(self, since: int, until: int) -> tuple[TrackedIncident, Return] | None:
        """The latest incident first, of those that end on one row."""
        first = None
        for incident in reversed(self.incidents):
            if incident.is_told and incident.columns and self._ignored[incident.columns].all():
                return incident, Return(since, (since, since, since), self.threshold, 0.0, is_seen=False)
            is_costly = any(each.source in ("values", "shape") for each in incident.symptoms)
            is_settled = incident.adopted and all(each.until <= since for each in incident.expected)
            every = _ROWS_BETWEEN_CHECKS if is_costly and is_settled else LOOK
            found = first_return(incident, self._history, since, until, every, self.threshold)
            if found and (first is None or found.row < first[1].row):
                first = incident, found
        return first

    def end(self, incident: TrackedIncident, found: Return) -> Alarm:
        self.remove(incident)
        low, start, high = found.starts
        self.relapses.add(start, [] if incident.is_wide else incident.columns)
        changes: tuple[Change, ...] = ()
        network = None
        for symptom in incident.symptoms[:1] if found.is_seen else ():
            first = min(max(symptom.start, found.row + 1 - SPAN), start - 1)
            changes, network = symptom.tracer.retell(first, start, found.row + 1)
        is_edge = bool(changes) and len(changes[0].nodes) == 2
        return Alarm(
            row=found.row,
            change_row=start,
            statistic=max(found.statistic, self.threshold),
            threshold=self.threshold,
            scope="network" if incident.is_wide else "edge" if is_edge else "node",
            changes=changes,
            change_interval=(low, high),
            suspects=ranking.suspects(self._context.names[column] for column in incident.columns),
            resolves=incident.row,
            score=incident.score,
            severity="critical" if incident.is_critical else "warning",
            withdrawn=not found.is_seen or (not incident.adopted and found.weight < incident.doubt),
            network=if_visible(network),
        )

    def adopt(self, incident: TrackedIncident) -> None:
        incident.adopted, incident.expected = True, []
        self._report(incident, None if incident.is_accepted else self._history.stop - 1)

    def add(self, incident: TrackedIncident) -> None:
        self.incidents.append(incident)
        if len(self.open) > _MOST_OPEN:
            # The oldest can no longer be seen to end. What it accounts for passes to the next.
            oldest, following = self.open[:2]
            following.expected += oldest.expected
            self._list(following, oldest.columns)
            self.adopt(oldest)
            self.remove(oldest)

    def remove(self, incident: TrackedIncident) -> None:
        self.incidents = [each for each in self.incidents if each is not incident]

    def due(self, start: int, row: int) -> int:
        """When a change's rows become the baseline."""
        # The rows that raised the alarm were picked for being extreme: dilute them with fresh ones.
        return max(start + self._training_rows, row + 1 + self._training_rows // 4)

    def sides(self) -> list[ValueSide]:
        """The models that its symptoms are followed by."""
        tracers = (each.tracer for incident in self.incidents for each in incident.symptoms)
        return list(dict.fromkeys(each.side for each in tracers if isinstance(each, ValueTracer)))

    def number_models(self, sides: list[ValueSide]) -> None:
        """Before it is saved with these."""
        for symptom in (each for incident in self.incidents for each in incident.symptoms):
            symptom.model = (
                sides.index(symptom.tracer.side) if isinstance(symptom.tracer, ValueTracer) else None
            )

    def restore(self, incidents: list[TrackedIncident], sides: list[ValueSide]) -> None:
        self.incidents = incidents
        for symptom in (each for incident in incidents for each in incident.symptoms):
            if symptom.model is not None:
                symptom.tracer = ValueTracer(sides[symptom.model], self._context, symptom.signature)
            else:
                kind: Any = {"signs": SignTracer, "shape": ShapeTracer}.get(symptom.source, ReadingTracer)
                symptom.tracer = kind(self._history, self._context, symptom.signature)

    def _span(self, crossing: Crossing) -> tuple[int, int]:
        """The last row, and the rows until a window as long as this one has much more to say."""
        return self._history.stop - 1, min(
            (crossing.row + 1 - crossing.start_row) // 2, _LONGEST_FIRST_SPAN
        ) + 2

    def _expect(self, incident: TrackedIncident, crossing: Crossing) -> None:
        effect = _WORSE * crossing.effect
        if incident.has(crossing.columns) and crossing.start_row <= incident.told_at:
            # It is the fault that was told, which may come and go.
            incident.hold(crossing.kind, crossing.columns, effect, _FOR_GOOD)
        else:
            incident.expect(crossing.kind, crossing.columns, effect, *self._span(crossing))

    def _list(self, incident: TrackedIncident, columns: Sequence[int]) -> None:
        if not set(columns) <= set(incident.columns):
            incident.columns = list(dict.fromkeys([*incident.columns, *columns]))
            self._report(incident, None)

    def _report(self, incident: TrackedIncident, adopted_at: int | None) -> None:
        if incident.is_shown:
            self.updates.append(Update(incident.row, incident.columns, adopted_at))

    def _follow(
        self, incident: TrackedIncident, tracer: Tracer, first: int, start: int, finding: Finding | None
    ) -> None:
        # The rows that raised the alarm were picked for being extreme, and cannot show that it is over.
        stop = incident.active_until = self._history.stop
        if isinstance(tracer, ReadingTracer | ShapeTracer):
            symptom = Symptom(tracer.kind, tracer.signature, Scale(OFF, 1.0), start)
        else:
            assert finding is not None
            series = tracer.series(max(first, stop - SPAN), stop)
            scale = Scale.of(series, finding.alarm.statistic)
            symptom = Symptom(
                "values" if isinstance(tracer, ValueTracer) else "signs", tracer.signature, scale, start
            )
        symptom.tracer = tracer
        if finding and finding.columns and finding.alarm.changes and symptom.source != "signs":
            column, change = finding.columns[0], finding.alarm.changes[0]
            before, after = (
                self._history.raw.rows(*rows)[:, column]
                for rows in ((first - _ROWS_OF_MODES, first), (start, stop))
            )
            running = change.before if change.kind == "shifted" else float(np.median(np.nan_to_num(after)))
            if change.kind != "silent" and (idle := idle_range(before, running)):
                symptom.idle = column, *idle
        # The first tells its end, and the latest are the worst.
        incident.symptoms = [*incident.symptoms[:1], *[*incident.symptoms[1:], symptom][1 - _MOST_SYMPTOMS :]]
