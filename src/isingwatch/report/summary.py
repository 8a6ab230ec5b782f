"""A run in plain words. It is plain text: escape it for a page."""

import re
from collections.abc import Sequence
from typing import Any

from isingwatch.core.alarm import Alarm
from isingwatch.monitor.monitor import Monitor


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def moment(row: int, time: Any) -> str:
    if time is None:
        return f"row {row:,}"
    if not isinstance(time, str):
        return f"time {time}"
    return re.sub(r"^(\d{4}-\d\d-\d\d)T(\d\d:\d\d)(?::00(?!\.))?", r"\1 \2", time)


def verdict(monitor: Monitor, alarms: Sequence[Alarm]) -> str:
    if alarms:
        resolved = sum(alarm.resolves is not None for alarm in alarms)
        return count(len(alarms) - resolved, "alarm") + f", {resolved:,} back to normal" * bool(resolved)
    return "No alarm" if monitor.rows > monitor.training_rows else "Still learning: nothing was watched yet"


def what_was_watched(monitor: Monitor, first_row: int, first_time: Any) -> str:
    read, model = len(monitor.names or ()), monitor.model
    signals = count(read, "signal")
    if monitor.settings.budget is not None:
        signals = f"{signals}, {min(monitor.settings.budget, read):,} of them in each row,"
    elif model is not None and read < len(model.nodes):
        signals = f"{read:,} of the network's {count(len(model.nodes), 'signal')}"
    text = f"Read {signals} over {count(monitor.rows - first_row, 'row')}"
    last_time = monitor.time_at(monitor.rows - 1)
    if first_time is not None and last_time is not None:
        text += f", from {moment(first_row, first_time)} to {moment(monitor.rows - 1, last_time)}"
    if first_row:
        text += f". This run resumed at row {first_row:,}, and earlier alarms are not shown"
    if model is not None:
        text += f". They were compared with a {'given' if model.baseline is None else 'fitted'} model"
    elif monitor.reference is not None:
        text += f". They were compared with a reference of {count(monitor.reference['rows'], 'row')}"
    elif first_row < monitor.training_rows:
        training = count(monitor.training_rows, "row")
        text += (
            f". What is normal is learned from the first {training}, and from those of any change that lasts"
        )
    if monitor.settings.look_for != "any":
        text += f". Only {monitor.settings.look_for} links were looked for"
    return text + (". It stopped at the first alarm, as asked." if monitor.stopped else ".")


def false_alarms(monitor: Monitor, watched: int) -> str:
    settings = monitor.settings
    if settings.threshold is not None or settings.delay_budget is not None:
        name = "threshold" if settings.threshold is not None else "delay_budget"
        return f"There is no promise on false alarms, because {name} was set. Give arl instead to have one."
    expected = watched / settings.target_arl
    number = f"{expected:,.0f}" if expected >= 10 else f"{expected:.2g}"
    return (
        f"If nothing had changed, {count(watched, 'watched row')} would give on average "
        f"{'under 0.01' if expected < 0.01 else f'at most {number}'} false alarm{'s' * (number != '1')}: "
        f"the limit is one in {settings.target_arl:,.0f} rows."
    )
