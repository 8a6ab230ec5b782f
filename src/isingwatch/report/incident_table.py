"""A run's incidents, what matters most first, as the rows of the page's table."""

from contextlib import suppress
from datetime import datetime
from typing import Any

from isingwatch.core.alarm import Alarm, Incident
from isingwatch.core.durations import in_words
from isingwatch.monitor.record_excerpt import badness, named_nodes
from isingwatch.report.alarm_words import node_name, what_changed
from isingwatch.report.contents import Contents
from isingwatch.report.story import Cell, Line, Listing, address
from isingwatch.report.summary import count, in_unit, moment

_STATES = "open", "adopted", "ended", "withdrawn", "forgotten"
_SUSPECTS = _WORST = 3
_ROWS_IN_SIGHT, _MOST_NAMES = 4, 100


def verdict(incidents: list[Incident], *, is_whole: bool) -> str:
    """Unless it `is_whole`, older incidents have been forgotten."""
    states = [incident.state for incident in incidents]
    parts = [f"{states.count(state) or 'none'} {state}" for state in _STATES if state in ("open", *states)]
    return f"{'The latest ' * (not is_whole)}{count(len(states), 'incident')}: {', '.join(parts)}"


def worst(incidents: list[Incident]) -> list[Line]:
    """If milder open ones have pushed them down the table."""
    found = sorted(incidents, key=lambda each: (each.state == "withdrawn", -badness(each)))[:_WORST]
    if all(incident in incidents[:_ROWS_IN_SIGHT] for incident in found):
        return []
    return [
        Line(
            f" ({incident.state}, {incident.score:.1f})",
            in_unit(incident.unit, f"{_suspects(incident)} from {_start(incident)}"),
            _address(incident),
        )
        for incident in found
    ]


def listing(contents: Contents, incident: Incident, lane: int | None) -> Listing:
    (stop, stop_time), (words, size) = _end(contents, incident), length(contents, incident)
    nodes = [*incident.columns, *(node for alarm in incident.alarms for node in named_nodes(alarm))]
    unit = {} if incident.unit is None else {"Unit": Cell(str(incident.unit))}
    return Listing(
        address=_address(incident),
        addresses=[address("alarm", alarm.unit, alarm.row) for alarm in incident.alarms],
        state=incident.state,
        severity=incident.severity,
        cells={
            "State": Cell(incident.state, _STATES.index(incident.state)),
            "Severity": Cell(incident.severity, -badness(incident)),
            "Score": Cell(f"{incident.score:.1f}", -incident.score),
            **unit,
            "Start": Cell(_start(incident), incident.start_row if incident.unit is None else None),
            "Length": Cell(words, -size),
            "Suspects": Cell(_suspects(incident)),
            "What changed": Cell(what_changed(_worst_alarm(incident))),
        },
        names=[node_name(node) for node in dict.fromkeys(nodes)][:_MOST_NAMES],
        lane=lane,
        rows=[incident.start_row, stop],
        times=[moment(incident.start_row, incident.start_time), moment(stop, stop_time)],
    )


def length(contents: Contents, incident: Incident) -> tuple[str, float]:
    """In words, and as a number to sort by. It is a time where the rows have dates."""
    if incident.state == "withdrawn":
        return "none", 0
    stop, stop_time = _end(contents, incident)
    rows, seconds = stop - incident.start_row, _seconds(incident.start_time, stop_time)
    words = count(rows, "row") if seconds is None else in_words(seconds)
    wording = {"open": "{} so far", "ended": "{}"}.get(incident.state, "at least {}")
    return wording.format(words), rows if seconds is None else seconds


def _end(contents: Contents, incident: Incident) -> tuple[int, Any]:
    """Of an open incident, the last row that its unit has."""
    if incident.end_row is not None:
        return incident.end_row, incident.end_time
    track = contents.monitor.tracks.get(incident.unit)
    if track is None:
        return incident.alarms[-1].row, incident.alarms[-1].time
    return track.rows, track.time_at(track.rows - 1)


def _start(incident: Incident) -> str:
    return moment(incident.start_row, incident.start_time)


def _worst_alarm(incident: Incident) -> Alarm:
    return max((alarm for alarm in incident.alarms if alarm.resolves is None), key=badness)


def _address(incident: Incident) -> str:
    return address("alarm", incident.unit, _worst_alarm(incident).row)


def _suspects(incident: Incident) -> str:
    return ", ".join(map(node_name, _worst_alarm(incident).suspects[:_SUSPECTS])) or "the whole network"


def _seconds(earlier: Any, later: Any) -> float | None:
    with suppress(TypeError, ValueError):
        return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()
    return None
