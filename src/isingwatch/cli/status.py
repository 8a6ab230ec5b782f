"""Where a monitor stands, for `isingwatch status`. Saved with the state, it needs no monitor loaded."""

from typing import TYPE_CHECKING

from isingwatch.core.alarm import Incident
from isingwatch.core.arrays import Json
from isingwatch.core.durations import in_words
from isingwatch.report.alarm_words import describe_alarm

if TYPE_CHECKING:
    from isingwatch.monitor.monitor import Monitor

OWN = "command"
"""The key of what the command keeps in a state, beside the monitor."""


def status_of(monitor: "Monitor") -> Json:
    return {
        "rows": monitor.rows,
        "latest_row": monitor.rows - 1 if monitor.rows and monitor.settings.by is None else None,
        "latest_time": monitor.latest_time,
        "training": not monitor.trained,
        "training_rows": monitor.training_rows,
        "incidents": [incident.to_dict() for incident in monitor.incidents if incident.state == "open"],
        "unwatched": monitor.unwatched(),
        "exclusions": list(map(str, monitor.exclusions)),
    }


def describe_status(status: Json) -> list[str]:
    """With `saved_seconds_ago` and `waiting`, which are known only when it is asked for."""
    row, time, incidents = status["latest_row"], status["latest_time"], status["incidents"]
    latest = f"{status['rows']:,} rows were read" if row is None else f"The latest row is {row}"
    latest += "" if time is None else f", {'up to' if row is None else 'at'} {time}"
    lines = [f"{latest}. The state was saved {in_words(status['saved_seconds_ago'])} ago."]
    if status["training"]:
        lines.append(f"Still training, until about {status['training_rows']:,} rows have come.")
    lines.append(f"Open incidents: {len(incidents) or 'none'}.")
    for incident in map(Incident.from_dict, incidents):
        whose = "" if incident.unit is None else f" in unit {incident.unit}"
        began = f"row {incident.start_row}" if incident.start_time is None else incident.start_time
        lines.append(f"  Row {incident.row}{whose}, {incident.severity}, since {began}:")
        lines += [f"    {describe_alarm(alarm)[0]}" for alarm in incident.alarms]
    lines += [f"Not watched: {text}." for text in status["unwatched"]]
    lines += [f"To exclude: {text}" for text in status["exclusions"]]
    return lines + [f"Requests that the monitor has yet to take: {status['waiting']}."] * bool(
        status["waiting"]
    )
