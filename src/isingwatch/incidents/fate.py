"""The one rule from a crossing to an alarm: it joins an incident that reaches it, unless it stands out from
that incident's own rows. Nothing here changes anything."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.detect.crossing import Crossing
from isingwatch.detect.guard.guard import Sighting
from isingwatch.detect.guard.tables import DELAY
from isingwatch.detect.novelty.severity import Discord
from isingwatch.diagnose.findings import Diagnosis, Finding
from isingwatch.incidents.records import TrackedIncident
from isingwatch.incidents.returning import SPAN, looks_normal

Affinities = Callable[[int], Floats]

_AKIN = 0.1
"""The least affinity through which one column's change shows in another."""
_MOST_SOURCES = 64
_FAR_WORSE = 2.0
_ROWS_TO_END = 128
_LIKELY_OVER = 4.0
"""In nats. Something did change, so less will do than for an end."""
_CLEAR, _CLEAR_FOR_GOOD, _ROWS_OF_YOUTH = 0.9, 1.15, 512
"""Of the standard errors that an alarm needs: what a feature needs to stand out from an incident. In one that
goes on, every feature has chance after chance."""


def joined_by(
    crossing: Crossing, incidents: Sequence[TrackedIncident], diagnosis: Diagnosis, affinities: Affinities
) -> TrackedIncident | None:
    """The latest incident that accounts for it. If there is none, it is an alarm."""
    window = crossing.start_row, crossing.row + 1
    # Numbers are tested against rows from before the fault. Its end jolts them, but loosens no tie.
    may_be_end = not (crossing.of_values and crossing.aspect == "ties")
    unsettled = [
        each
        for each in reversed(incidents)
        if each.disturbs and not each.adopted
        # What another column does by itself may matter, even if it came with a move that does not.
        if not (each.is_minor and crossing.is_own and crossing.columns[0] not in each.columns)
    ]
    # Where faults pile up, or are ordinary, the table is in a spell that no link of its baseline foretells.
    faults = [each for each in unsettled if not each.is_minor]
    is_restless = len(faults) > 1 or any(not each.is_critical for each in faults)
    for incident in unsettled:
        is_near = _reaches(incident, crossing, affinities)
        is_reached = is_near or (is_restless and not incident.is_minor)
        if is_reached and not _stands_out(crossing, incident, diagnosis):
            return incident
        if is_near and may_be_end and _is_ending(incident, *window):
            return incident
    for incident in reversed(incidents):
        is_reached = incident.adopted and incident.disturbs and _reaches(incident, crossing, affinities)
        if is_reached and _is_end_of_adopted(incident, crossing):
            return incident
    return None


def retold_by(finding: Finding, incidents: Sequence[TrackedIncident]) -> TrackedIncident | None:
    """An explanation that blames an incident's columns, from no later than it began, is that incident."""
    for each in reversed(incidents):
        has_them = each.is_wide or each.has(finding.leading)
        is_open = each.is_shown and each.disturbs and not each.adopted
        if has_them and is_open and finding.alarm.change_row <= each.starts[2]:
            return each
    return None


def joined_by_sighting(sighting: Sighting, incidents: Sequence[TrackedIncident]) -> TrackedIncident | None:
    """What the guard sees is an alarm, unless it is the very fault that an alarm has just told."""
    for incident in reversed(incidents):
        is_member = sighting.column in incident.columns
        began_with_it = sighting.start_row <= max(incident.since + DELAY, incident.told_at * is_member) and (
            is_member or incident.is_wide
        )
        is_alike = incident.disturbs == (sighting.kind != "silent")
        is_known = began_with_it or (is_member and sighting.is_repeat)
        if incident.is_shown and not incident.adopted and is_alike and is_known:
            return incident
    return None


def joined_by_discord(
    discord: Discord, stop: int, incidents: Sequence[TrackedIncident]
) -> TrackedIncident | None:
    """A novel stretch is a critical alarm, unless one has been raised for it, and it is not far worse now."""
    for each in reversed(incidents):
        if (each.is_wide or discord.columns[0] in each.columns) and _is_ending(each, stop, stop):
            return each
    incident = worsened_by(discord.columns[:1], incidents) or worsened_by((), incidents)
    if incident and incident.is_minor:
        return incident if discord.columns[0] in incident.columns else None
    is_told = incident is not None and incident.is_critical
    return (
        incident
        if incident and is_told and discord.score < _FAR_WORSE * max(incident.score, discord.threshold)
        else None
    )


def worsened_by(columns: Sequence[int], incidents: Sequence[TrackedIncident]) -> TrackedIncident | None:
    """The latest open incident that has all these columns. None stands for the whole network."""
    for incident in reversed(incidents):
        if incident.has(columns) and incident.is_told and not incident.adopted:
            return incident
    return None


def _reaches(incident: TrackedIncident, crossing: Crossing, affinities: Affinities) -> bool:
    # The network's features of values leave out an open incident's columns, but not those that it has yet
    # to reach. Those of signs leave out none, and neither do their common factors.
    if (
        incident.is_wide
        or (not crossing.columns and (incident.adopted or not crossing.of_values))
        or (crossing.aspect == "ties" and not (crossing.of_values or incident.adopted))
        or not set(incident.columns).isdisjoint(crossing.columns)
    ):
        return True
    near = (
        np.max([affinities(column) for column in incident.columns[:_MOST_SOURCES]], axis=0, initial=0) > _AKIN
    )
    return bool(near[list(crossing.columns)].all() if crossing.columns else near.mean() > 0.5)


def _stands_out(crossing: Crossing, incident: TrackedIncident, diagnosis: Diagnosis) -> bool:
    """From the incident's own rows; or, where all columns have changed, from the others."""
    is_young = crossing.row < incident.told_at + _ROWS_OF_YOUTH
    bar = (_CLEAR if is_young else _CLEAR_FOR_GOOD) * math.sqrt(2 * crossing.threshold)
    is_own = len(crossing.columns) == 1 and crossing.columns[0] in incident.columns
    if diagnosis.step(crossing, incident.since, may_swing=is_own) > bar:
        return True
    if not (incident.is_wide and is_young and incident.is_critical) or is_own or not crossing.columns:
        return False
    # Once all columns are loud, one of them is always at a peak.
    return crossing.aspect != "peak" and diagnosis.among_others(crossing).lead > bar


def _is_ending(incident: TrackedIncident, start: int, stop: int) -> bool:
    """The end of a change is itself a change, here of the rows `start:stop`."""
    for symptom in incident.symptoms[:1]:
        first = max(symptom.start, stop - SPAN)
        search = symptom.search(symptom.tracer.series(first, stop), first, first + 1)
        return search.evidence(start, stop, _ROWS_TO_END) > _LIKELY_OVER
    return False


def _is_end_of_adopted(incident: TrackedIncident, crossing: Crossing) -> bool:
    is_ending = _is_ending(incident, crossing.start_row, crossing.row + 1)
    if not crossing.columns:
        # When the whole network turns loud, a column that had turned quiet passes through normal.
        return is_ending and (incident.is_wide or _looks_normal(incident, crossing))
    # A few rows may be unable to show an end. It then has the benefit of the doubt: once, in other columns.
    is_first = not incident.expected_of(crossing.kind, crossing.columns)
    is_own = not (incident.is_wide or set(crossing.columns).isdisjoint(incident.columns))
    return is_ending or ((is_first or is_own) and _looks_normal(incident, crossing))


def _looks_normal(incident: TrackedIncident, crossing: Crossing) -> bool:
    stop = crossing.row + 1
    return any(
        looks_normal(
            each.tracer.series(max(each.start, stop - SPAN), stop), stop - crossing.start_row, each.scale
        )
        for each in incident.symptoms[:1]
    )
