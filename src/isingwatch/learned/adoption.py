"""What incidents do to the baseline: a change that lasts becomes it, and one that ends is taken out of it."""

import math
from dataclasses import replace

from isingwatch.incidents.records import TrackedIncident
from isingwatch.incidents.returning import Return
from isingwatch.incidents.tracker import IncidentTracker
from isingwatch.learned.baseline import FEWEST_ROWS, Baseline

_MOST_ADOPTED = 4
_LONGEST_FAULT = 65_536


def next_due(baseline: Baseline, tracker: IncidentTracker) -> float:
    """The row at which some incident's rows become the baseline, or the baseline must be held for it."""
    dues = [_due(baseline, each) for each in tracker.open]
    if baseline.reference is None:
        dues += [each.due for each in tracker.open if each.due > baseline.history.stop]
    return min(dues, default=math.inf)


def refit(baseline: Baseline, tracker: IncidentTracker) -> None:
    """Let the rows of each change that has lasted become the baseline, and learn that again."""
    now, schedule = baseline.history.stop, baseline.schedule
    lasting = [each for each in tracker.open if _due(baseline, each) <= now]
    origin = max([schedule.origin, *(each.origin for each in lasting if each.disturbs)])
    held = baseline.held
    for incident in tracker.open if lasting else ():
        # One that began earlier is in those rows too.
        if _due(baseline, incident) <= now or (incident.starts[1] < origin and incident.disturbs):
            tracker.adopt(incident)
            if incident.disturbs:
                incident.normal = (held or baseline.normal(incident.starts[0])) if incident.symptoms else None
                baseline.begin_at(max(min(incident.origin, origin), schedule.origin))
    _forget_old_changes(tracker, now)
    disturbing = [incident for incident in tracker.open if incident.disturbs]
    since = min((incident.starts[0] for incident in disturbing), default=None)
    if since is None:
        baseline.release()
    elif any(incident.due <= now for incident in disturbing):
        baseline.hold(since)
    baseline.refit(since, tracker.known_columns)


def _due(baseline: Baseline, incident: TrackedIncident) -> float:
    if incident.is_accepted:
        return incident.origin + baseline.fewest_rows
    is_waiting = baseline.has_reference or (incident.is_told and not baseline.adopts_by_default)
    return math.inf if is_waiting else incident.due


def go_back(baseline: Baseline, tracker: IncidentTracker, incident: TrackedIncident, found: Return) -> None:
    """Take the rows of a fault that has ended out of what is normal."""
    if not incident.disturbs:
        return
    low, start, high = found.starts
    later = [other for other in tracker.incidents if other.row > incident.row and other.disturbs]
    for other in later:
        other.normal = None
    enough = baseline.schedule.origin + min(FEWEST_ROWS, baseline.training_rows) // 2
    if not incident.adopted and (baseline.reference is not None or incident.starts[2] >= enough):
        first = max(incident.starts[0], enough)
        if incident.is_wide:
            baseline.history.blank(first, high, slice(None))
        else:
            # It may have shaken columns that it never listed, and a wild stretch would deafen them for long.
            strays = baseline.side.strays(first, high) if baseline.side else []
            baseline.history.blank(first, high, [*incident.columns, *strays])
        baseline.watch_from(high)
        refit(baseline, tracker) if baseline.has_learned_from(incident.starts[0]) else baseline.arm()
    elif incident.normal is not None and not later:
        baseline.reinstate(incident.normal, high)
        baseline.watch_from(high)
        refit(baseline, tracker)
    else:
        # No earlier rows are like these, so they must be learned like those of any change.
        times = {
            "row": found.row,
            "starts": (low, start, high),
            "since": high,
            "origin": high,
            "due": tracker.due(high, found.row),
        }
        untold = {"is_told": False, "adopted": False, "is_accepted": False, "is_minor": False}
        tracker.add(replace(incident, **times, **untold, symptoms=[], moves=[], normal=None))  # type: ignore[arg-type]


def _forget_old_changes(tracker: IncidentTracker, now: int) -> None:
    adopted = [each for each in tracker.incidents if each.adopted]
    # Undoing a change that did not matter may itself be one that does.
    awaited = (each for each in adopted if each.symptoms and not each.is_minor)
    kept = [each for each in awaited if now - each.row < _LONGEST_FAULT][-_MOST_ADOPTED:]
    for incident in adopted:
        if not any(incident is each for each in kept):
            tracker.remove(incident)
            for earlier in tracker.incidents if incident.disturbs else ():
                earlier.normal = earlier.normal if earlier.row > incident.row else None
