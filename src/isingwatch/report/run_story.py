"""The page's account of a watch, of one table or of a fleet."""

from collections import Counter
from functools import partial
from typing import Any

from isingwatch.core.alarm import Alarm, Incident
from isingwatch.core.durations import in_words
from isingwatch.monitor.monitor import Monitor
from isingwatch.monitor.record import MOST_LOOKS
from isingwatch.monitor.record_log import MOST_ALARMS
from isingwatch.report import incident_table, summary
from isingwatch.report.alarm_words import headline, what_changed
from isingwatch.report.blind_spots import blind_spots
from isingwatch.report.contents import Contents
from isingwatch.report.names import spellings
from isingwatch.report.pictures import Painter
from isingwatch.report.score_map import score_map
from isingwatch.report.sensitivity import sensitivity
from isingwatch.report.story import MOST_LANES, Entry, Lane, Line, Story, address, named
from isingwatch.report.units import Units

_POINTS_IN_ALL_LANES = 12_000
_BYTES_FOR_ALL_SCORES = 400_000
_TIMELINE = Line(
    "Each incident, over how strongly the latest rows disagree with what is normal. "
    "Reaching the threshold raises an alarm.",
    "Over time",
)


def run_story(monitor: Monitor) -> Story:
    contents = Contents(monitor)
    log, units, incidents = contents.log, Units(contents), contents.incidents
    drawn = units.ranked[:MOST_LANES]
    lanes = {unit: lane for lane, unit in enumerate(drawn)}
    listed, numbers = incidents[:MOST_ALARMS], _numbers(incidents)
    known = sum(len(incident.alarms) for incident in incidents)
    left_out = f" The {len(drawn)} units that matter most are drawn." * (len(drawn) < len(units.ranked))
    return Story(
        verdict=incident_table.verdict(incidents, is_whole=known >= log.alarm_count)
        if incidents
        else summary.verdict(monitor, log.alarm_count, log.resolved_count),
        headlines=units.lines(drawn) | {"The worst": incident_table.worst(incidents)},
        summary={
            "What was watched": [Line(summary.what_was_watched(monitor))],
            "What changed": [] if incidents or log.alarm_count else [_no_change(contents)],
            "Not watched": blind_spots(contents),
            "False alarms": [Line(summary.false_alarms(monitor, contents.watched))],
        },
        reading=[*monitor.describe(), *(f"Row {note.row:,}: {note.text}" for note in log.notes)],
        timeline=_TIMELINE._replace(text=_TIMELINE.text + left_out),
        noun="incidents",
        lanes=[
            _lane(contents, unit, names, len(drawn), unit in units.silent)
            for unit, names in zip(drawn, spellings([*map(str, drawn)]), strict=True)
        ],
        table=[incident_table.listing(contents, each, lanes.get(each.unit)) for each in listed],
        entries=sorted(
            (
                _entry(contents, incident, numbers[incident.unit, incident.row], alarm, lanes.get(alarm.unit))
                for incident in listed
                for alarm in incident.alarms
            ),
            key=lambda entry: entry.rows[1],
        ),
        unlisted=len(incidents) - len(listed),
    )


def _lane(contents: Contents, unit: Any, names: list[str], lanes: int, is_silent: bool) -> Lane:
    record, track = contents.records[unit], contents.monitor.tracks[unit]
    points = min(_POINTS_IN_ALL_LANES // lanes, MOST_LOOKS)
    labels = [(row, time) for row, time in record.labels.items() if time is not None]
    silences = [silence[:2] for silence in record.gaps.silences(track.names or (), track.rows)]
    outages = [[row, row] for row, *_ in record.gaps.outages]
    bands = {"silent": silences, "training": record.pauses, "blind": record.gaps.blind + outages}
    for kind, is_whole in ("excluded", True), ("partial", False):
        spans = (span for span in track.excluded.spans if (span.columns is None) == is_whole)
        bands[kind] = [[span.start_row, span.stop_row] for span in spans if span.stop_row > record.first_row]
    return Lane(
        unit=None if unit is None else str(unit),
        spellings=names,
        address=address("unit", unit),
        start=record.first_row,
        stop=track.rows,
        is_silent=is_silent,
        labels=labels[:: len(labels) // (2 * points) + 1],
        bands={
            kind: _joined(found, (track.rows - record.first_row) // points) for kind, found in bands.items()
        },
        evidence=list(contents.evidence(unit, points)),
        scores=score_map(record.scores, track.names or (), _BYTES_FOR_ALL_SCORES // lanes),
    )


def _joined(stretches: list[list[int]], nearness: int) -> list[list[int]]:
    """Those that are too near to be drawn apart become one."""
    found: list[list[int]] = []
    for start, stop in sorted(stretches):
        if found and start <= found[-1][1] + nearness:
            found[-1][1] = max(found[-1][1], stop)
        else:
            found.append([start, stop])
    return found


def _no_change(contents: Contents) -> Line:
    if not any(contents.watched.values()):
        return Line("Nothing could be found yet.")
    tracks = sorted(
        (contents.monitor.tracks[unit] for unit, record in contents.records.items() if record.looks),
        key=lambda track: track.rows,
    )
    reach = [sensitivity(contents.monitor, tracks[len(tracks) // 2])] if tracks else []
    return Line(" ".join(["No change was found.", *reach]))


def _numbers(incidents: list[Incident]) -> dict[tuple[Any, int], int]:
    """They count within each unit, oldest first."""
    numbers, counts = {}, Counter[Any]()
    for incident in sorted(incidents, key=lambda each: each.row):
        counts[incident.unit] += 1
        numbers[incident.unit, incident.row] = counts[incident.unit]
    return numbers


def _entry(contents: Contents, incident: Incident, number: int, alarm: Alarm, lane: int | None) -> Entry:
    name, when = f"Incident {number}", f"from {_about(alarm)}"
    what = what_changed(alarm)
    if alarm.withdrawn:
        name, when = f"Withdrawal of incident {number}", f"at {summary.moment(alarm.row, alarm.time)}"
        what = headline(alarm)
    elif alarm.resolves is not None:
        name, when = f"End of incident {number}", f"at {_about(alarm)}"
        what = f"back to normal; {what}"
    elif alarm.worsens is not None:
        name += " worsens"
    elif incident.state == "withdrawn":
        name += " (withdrawn)"
    return Entry(
        address=address("alarm", alarm.unit, alarm.row),
        kind="withdrawal" if alarm.withdrawn else "alarm" if alarm.resolves is None else "resolution",
        name=named(name, alarm.unit),
        when=when,
        what=what,
        detail=[_timing(alarm)] * (not alarm.withdrawn) + _course(contents, incident, alarm),
        lane=lane,
        rows=[alarm.change_row, alarm.row],
        paint=partial(_paint, contents, alarm, incident),
    )


def _about(alarm: Alarm) -> str:
    """The estimated time of what it tells, which can be long before the alarm itself."""
    return f"about {summary.moment(alarm.change_row, alarm.change_time)}"


def _timing(alarm: Alarm) -> Line:
    event = "It began" if alarm.resolves is None else "The change ended"
    later = f"{in_words(alarm.delay)} later, " if alarm.delay else ""
    rank = f" This alarm's severity is {alarm.severity}, and its score {alarm.score:.1f}." * (
        alarm.resolves is None
    )
    return Line(
        f"{event} at about {summary.start(alarm)}. That was found {later}at row {alarm.row:,}, "
        f"when the evidence was {alarm.statistic:,.1f} against a threshold of {alarm.threshold:.1f}.{rank}"
    )


def _course(contents: Contents, incident: Incident, shown: Alarm) -> list[Line]:
    """The incident's other alarms, and how it stands."""
    lines, (length, _) = [], incident_table.length(contents, incident)
    for alarm in incident.alarms:
        if alarm.withdrawn:
            lead, sequel = f"Withdrawn at {summary.moment(alarm.row, alarm.time)}", "."
        elif alarm.resolves is not None:
            lead, sequel = f"Back to normal at {_about(alarm)}", "."
        else:
            event = "The incident began at" if alarm.worsens is None else "Worse from"
            lead, sequel = f"{event} {_about(alarm)}", f": {what_changed(alarm)}."
        lines += [Line(sequel, lead, address("alarm", alarm.unit, alarm.row))] * (alarm is not shown)
    end = summary.moment(incident.end_row or 0, incident.end_time)
    standing = {
        "open": f"No return to normal has been seen: it has lasted {length}.",
        "adopted": f"No return to normal has been seen. At {end} it was adopted as the new normal.",
        "ended": f"The incident lasted about {length}.",
        "withdrawn": "There may have been no change.",
        "forgotten": "Its unit left long ago, and has been forgotten. No return to normal had been seen.",
    }
    return [*lines, Line(standing[incident.state])]


def _paint(contents: Contents, alarm: Alarm, incident: Incident, painter: Painter) -> dict[str, Any] | None:
    scene, monitor = contents.scene(alarm), contents.monitor
    if scene is None:
        return None
    settings = monitor.settings
    causes = ["the cycle"] * bool(settings.periods) + ["the given columns"] * bool(settings.given)
    # A unit that has been forgotten has no track.
    track = monitor.tracks.get(alarm.unit)
    names = monitor.model.nodes if monitor.model else (track or monitor).names
    end = incident.end_row if incident.state == "ended" else None
    return painter.change(
        *scene,
        len(names or ()),
        f", allowing for {' and '.join(causes)}" * bool(causes),
        end if alarm.resolves is None else incident.start_row,
        track.excluded.spans if track else (),
    )
