"""A run in plain words. It is plain text: escape it for a page."""

import re
from typing import Any

from isingwatch.core.alarm import Alarm
from isingwatch.monitor.monitor import Monitor
from isingwatch.monitor.track import Track


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def moment(row: int, time: Any) -> str:
    if time is None:
        return f"row {row:,}"
    if not isinstance(time, str):
        return f"time {time}"
    return re.sub(r"^(\d{4}-\d\d-\d\d)T(\d\d:\d\d)(?::00(?!\.))?", r"\1 \2", time)


def start(alarm: Alarm) -> str:
    """When the change began, and how surely."""
    low, high = alarm.change_interval
    row = f" (row {alarm.change_row:,})" * (alarm.change_time is not None)
    between = f"rows {low:,} and {high:,}"
    if alarm.time_interval is not None:
        between = " and ".join(map(moment, alarm.change_interval, alarm.time_interval))
    return (
        moment(alarm.change_row, alarm.change_time)
        + row
        + f", and probably between {between}" * (low != high)
    )


def in_unit(unit: Any, text: str) -> str:
    return text if unit is None else f"Unit {unit}: {text}"


def verdict(monitor: Monitor, alarms: int, resolved: int) -> str:
    """`alarms` includes those that resolve another."""
    if alarms:
        return count(alarms - resolved, "alarm") + f", {resolved:,} back to normal" * bool(resolved)
    if not any(track.rows > track.training_rows for track in monitor.tracks.values()):
        return "Still learning: nothing was watched yet"
    return "No alarm" if monitor.watching else "No alarm, but nothing is being watched now"


def what_was_watched(monitor: Monitor) -> str:
    settings, model, tracks = monitor.settings, monitor.model, list(monitor.tracks.values())
    read = max((len(track.names or ()) for track in tracks), default=0)
    signals = count(read, "signal")
    if settings.budget is not None:
        signals = f"{signals}, {min(settings.budget, read):,} of them in each row,"
    elif model is not None and read < len(model.nodes):
        signals = f"{read:,} of the network's {count(len(model.nodes), 'signal')}"
    if settings.by is not None:
        rows = count(sum(track.rows for track in tracks), "row")
        text = f"Read {signals} in each of {count(len(tracks), 'unit')}, over {rows} in all"
    else:
        text = f"Read {signals} over {_extent(tracks[0])}"
    if model is not None:
        text += f". They were compared with a {'given' if model.baseline is None else 'fitted'} model"
    elif monitor.reference is not None:
        text += f". They were compared with a reference of {count(monitor.reference['rows'], 'row')}"
    else:
        training = count(max((track.training_rows for track in tracks), default=0), "row")
        training += " of each unit" * (settings.by is not None)
        text += (
            f". What is normal is learned from the first {training}, and from those of any change that lasts"
        )
    if any(track.record and track.record.first_row for track in tracks):
        text += ". The earlier runs kept no record, so their incidents have no pictures"
    if settings.look_for != "any":
        text += f". Only {settings.look_for} links were looked for"
    return text + (". It stopped at the first alarm, as asked." if monitor.stopped else ".")


def _extent(track: Track) -> str:
    first_row, first_time = (
        (track.record.first_row, track.record.first_label) if track.record else (0, track.time_at(0))
    )
    text, last_time = count(track.rows - first_row, "row"), track.time_at(track.rows - 1)
    if first_time is not None and last_time is not None:
        return f"{text}, from {moment(first_row, first_time)} to {moment(track.rows - 1, last_time)}"
    return text + f", from row {first_row:,} on" * bool(first_row)


def false_alarms(monitor: Monitor, watched: dict[Any, int]) -> str:
    """`watched` counts the rows of each unit."""
    settings = monitor.settings
    if settings.threshold is not None or settings.delay_budget is not None:
        name = "threshold" if settings.threshold is not None else "delay_budget"
        return f"There is no promise on false alarms, because {name} was set. Give arl instead to have one."
    expected = sum(rows / monitor.tracks[unit].settings.target_arl for unit, rows in watched.items() if rows)
    limit = settings.arl if isinstance(settings.arl, str) else f"{settings.target_arl:,.0f} rows"
    limit += ", for all units together" * (settings.by is not None)
    number = f"{expected:,.0f}" if expected >= 10 else f"{expected:.2g}"
    return (
        f"If nothing had changed, {count(sum(watched.values()), 'watched row')} would give on average "
        f"{'under 0.01' if expected < 0.01 else f'at most {number}'} false alarm{'s' * (number != '1')}: "
        f"the limit is one in {limit}."
    )
