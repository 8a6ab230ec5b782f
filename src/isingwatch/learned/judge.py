"""Deciding what the last row brings: an alarm, the end of an incident, or more of one."""

from dataclasses import replace
from typing import NamedTuple

from isingwatch.core.alarm import Alarm
from isingwatch.core.watcher import Context
from isingwatch.detect.crossing import Crossing
from isingwatch.detect.guard.guard import Sighting
from isingwatch.detect.novelty.severity import Discord, Verdict
from isingwatch.diagnose.findings import Finding
from isingwatch.diagnose.plain import plain_finding
from isingwatch.diagnose.ranking import rank_of_evidence
from isingwatch.diagnose.readings import finding_of, is_recovery, tracers_of
from isingwatch.diagnose.shapes import finding_of_discord
from isingwatch.incidents.fate import joined_by, joined_by_discord, joined_by_sighting, retold_by
from isingwatch.incidents.records import TrackedIncident, allowance_of
from isingwatch.incidents.returning import Return
from isingwatch.incidents.tracker import ROWS_BETWEEN_GAUGINGS, IncidentTracker
from isingwatch.learned.adoption import go_back, next_due
from isingwatch.learned.baseline import Baseline
from isingwatch.learned.guarding import Guarding
from isingwatch.learned.minding import Minding


class Events(NamedTuple):
    """All that happens on one row."""

    sightings: list[Sighting]
    discord: Discord | None
    ending: tuple[TrackedIncident, Return] | None
    crossing: Crossing | None


class Judge:
    """A row has at most one alarm, since its number is the alarm's name."""

    def __init__(
        self, context: Context, baseline: Baseline, tracker: IncidentTracker, guarding: Guarding | None
    ) -> None:
        self._context, self._baseline, self._tracker, self._guarding = context, baseline, tracker, guarding
        self._minding = Minding(context, baseline)

    def judge(self, events: Events) -> Alarm | None:
        sightings, discord, ending, crossing = events
        alarm = self._tell_sightings(sightings) or (discord and self._tell_discord(discord))
        alarm = alarm or (ending and self._end(*ending)) or self._gauge_moves()
        # Otherwise any crossing was found under what was expected before. If it still stands, it comes again.
        if not alarm and any(events):
            if sightings or discord or ending:
                self.apply()
                crossing = None
            alarm = self._tell_crossings(crossing)
        self._tracker.accept_lasting()
        self.apply()
        return alarm

    def apply(self) -> None:
        """Tell the detectors and the baseline what the incidents now expect."""
        baseline, tracker = self._baseline, self._tracker
        if baseline.epoch is not None:
            baseline.epoch.allow(tracker.allowance, tracker.known_columns)
        if self._guarding and baseline.epoch is not None:
            self._guarding.follow_shapes(baseline.epoch.is_numeric)
        baseline.refit_by(next_due(baseline, tracker))

    def _gauge_moves(self) -> Alarm | None:
        """A move may grow until it matters, or shrink until it does not, with no test to see it."""
        tracker, stop = self._tracker, self._baseline.history.stop
        for incident in tracker.open if stop % ROWS_BETWEEN_GAUGINGS == 0 else ():
            if incident.is_minor and (alarm := self._minding.outgrown(incident, self._threshold)):
                return tracker.promote(incident, self._ranked(alarm, None))
            if incident.is_shown and (rows := self._minding.rows_back(incident)):
                return tracker.demote(incident, stop - rows)
        return None

    def _tell_sightings(self, sightings: list[Sighting]) -> Alarm | None:
        history, tracker, news = self._baseline.history, self._tracker, []
        joining: dict[tuple[int, str], tuple[TrackedIncident, list[Sighting]]] = {}
        for sighting in (each for each in sightings if not is_recovery(each, history)):
            if incident := joined_by_sighting(sighting, tracker.incidents):
                joining.setdefault((incident.row, sighting.kind), (incident, []))[1].append(sighting)
            else:
                news.append(sighting)
        for incident, own in joining.values():
            [tracer] = tracers_of(own, history, self._context)
            tracker.join_readings(incident, [each.column for each in own], tracer, own[0].start_row)
        return self._raise(self._sighted(news), None) if news else None

    def _sighted(self, sightings: list[Sighting]) -> Finding:
        return finding_of(sightings, self._baseline.history, self._context, self._threshold)

    @property
    def _threshold(self) -> float:
        """The one on whose scale all statistics are shown."""
        epoch = self._baseline.epoch
        return epoch.threshold if epoch and epoch.detectors else self._tracker.threshold

    def _tell_discord(self, discord: Discord) -> Alarm | None:
        assert self._guarding is not None
        if self._guarding.guard.alerts.any():
            # The guard is about to tell it better, and sees its end sooner.
            return None
        if incident := joined_by_discord(discord, self._baseline.history.stop, self._tracker.incidents):
            self._tracker.join_discord(incident, discord)
            return None
        verdict = Verdict(discord.score, critical=True)
        finding = finding_of_discord(discord, self._baseline.history, self._context, self._threshold)
        return self._raise(finding, None, verdict)

    def _end(self, incident: TrackedIncident, found: Return) -> Alarm | None:
        """None if some other feature of its columns is still off, or if it never mattered."""
        baseline, tracker, stop = self._baseline, self._tracker, found.row + 1
        values = baseline.epoch and baseline.epoch.values
        if values and found.is_seen and incident.disturbs and not incident.adopted:
            others = allowance_of((each for each in tracker.incidents if each is not incident), stop)
            unusual = values.unusual_row(
                found.starts[2], stop, others, None if incident.is_wide else incident.columns
            )
            if unusual is not None:
                incident.active_until = unusual + 1
                return None
        alarm = tracker.end(incident, found)
        baseline.call_off_refit()
        if not found.is_seen and incident.adopted:
            return alarm
        if found.is_seen and not incident.adopted and (alarm.withdrawn or not incident.is_critical):
            # Its rows were ordinary, and a baseline without them would be too calm.
            baseline.watch_from(max(found.starts[2], incident.row + 1))
            baseline.arm()
        else:
            go_back(baseline, tracker, incident, found)
        return alarm if incident.is_shown else None

    def _tell_crossings(self, crossing: Crossing | None) -> Alarm | None:
        """Those on the last row, the strongest first, until one is news."""
        baseline, tracker, stop = self._baseline, self._tracker, self._baseline.history.stop
        judged: set[tuple[int, ...]] = set()
        while (epoch := baseline.epoch) and (crossing := crossing or epoch.first_crossing(stop - 1, stop)):
            if crossing.feature in judged:
                return None
            judged.add(crossing.feature)
            if self._guarding and self._guarding.guard.alerts[list(crossing.columns) or slice(None)].any():
                # The guard tells a jump better, within two rows. Otherwise the crossing comes again.
                return None
            if baseline.realign():
                judged.clear()
            elif incident := joined_by(
                crossing, tracker.incidents, epoch.diagnosis_of(crossing), epoch.affinities
            ):
                tracker.join(incident, crossing, epoch.diagnosis_of(crossing))
            elif alarm := self._explain(crossing):
                return alarm
            self.apply()
            crossing = None
        return None

    def _explain(self, crossing: Crossing) -> Alarm | None:
        epoch, stop = self._baseline.epoch, self._baseline.history.stop
        assert epoch is not None
        try:
            found = epoch.diagnosis_of(crossing).explain(crossing)
        except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError) as error:
            self._context.note(stop - 1, f"This alarm could not be explained, which is a bug: {error!r}.")
            found = plain_finding(crossing, stop, self._context)
        if self._guarding and found.alarm.scope != "network":
            # A column that has stopped moving upsets every feature, and none of them says why.
            held = [each for each in map(self._guarding.guard.holding, found.leading) if each]
            if held:
                frozen = self._sighted(held)
                evidence = {"statistic": crossing.statistic, "threshold": crossing.threshold}
                found = replace(frozen, alarm=replace(frozen.alarm, **evidence))  # type: ignore[arg-type]
        if incident := retold_by(found, self._tracker.incidents):
            self._tracker.join(incident, crossing, epoch.diagnosis_of(crossing))
            return None
        return self._raise(found, crossing)

    def _raise(
        self, finding: Finding, crossing: Crossing | None, verdict: Verdict | None = None
    ) -> Alarm | None:
        """None if it does not matter."""
        finding, moves, matters = self._minding.sorted(finding, self._tracker.incidents)
        if not (matters or verdict):
            # The table's past is not asked about it, and so does not count it among its alarms.
            verdict = Verdict(0.0, critical=True)
        finding = replace(finding, alarm=self._ranked(finding.alarm, verdict))
        alarm = self._tracker.take(finding, crossing, moves, matters=matters)
        return alarm if matters else None

    def _ranked(self, alarm: Alarm, verdict: Verdict | None) -> Alarm:
        verdict = verdict or (
            self._guarding.severity.judge() if self._guarding else Verdict(0.0, critical=True)
        )
        return replace(
            alarm,
            score=round(verdict.score + rank_of_evidence(alarm.statistic, alarm.threshold), 4),
            severity="critical" if verdict.critical else "warning",
        )
