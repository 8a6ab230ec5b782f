"""Alarms in plain words."""

from collections.abc import Sequence
from typing import Any

from isingwatch.core.alarm import Alarm, Change, Node

_MOST_LISTED = 4
_VERBS = {
    "added": "appeared",
    "removed": "vanished",
    "strengthened": "strengthened",
    "weakened": "weakened",
    "flipped": "changed sign",
}
_NODE_VERBS = {
    "added": "became tied to other signals",
    "removed": "came loose from the signals that it was tied to",
    "strengthened": "became more closely tied to other signals",
    "weakened": "became more loosely tied to other signals",
    "flipped": "now moves against the signals that it was tied to",
}


def describe_alarm(alarm: Alarm) -> list[str]:
    """A headline, and then indented details. It is plain text: escape it for a page."""
    first, *others = alarm.changes or (None,)
    if alarm.scope == "network" or first is None:
        headline, others, title = (
            "the network changed in many places at once",
            list(alarm.changes),
            "Most changed",
        )
    else:
        headline, title = describe_change(first), "Changed with it"
    low, high = alarm.change_interval
    start = f"It began at about {_moment(alarm.change_row, alarm.change_time)}"
    lines = [start + ("." if low == high else f", and probably between rows {low} and {high}.")]
    lines += _listing(title, others) + _listing("It may instead be that", alarm.runners_up)
    lines.append(f"The evidence is {alarm.statistic:.1f}, against a threshold of {alarm.threshold:.1f}.")
    return [f"Alarm at {_moment(alarm.row, alarm.time)}: {headline}.", *(f"  {line}" for line in lines)]


def describe_change(change: Change) -> str:
    """A clause, such as "a link between a and b appeared (correlation from 0.01 to 0.46)"."""
    names = [_name(node) for node in change.nodes]
    if change.kind == "shifted":
        return f"the rate of {_series(names)} shifted from {change.before:.1%} to {change.after:.1%}"
    moved = f"from {_correlation(change.before)} to {_correlation(change.after)}"
    if len(names) == 1:
        return f"{names[0]} {_NODE_VERBS[change.kind]} (typical correlation {moved})"
    verb, pair = _VERBS[change.kind], _series(names)
    if change.components:
        groups = _series([f"the group of {_series(list(map(_name, group)))}" for group in change.components])
        return f"a link {verb} somewhere between {groups} (correlation of {pair} {moved})"
    if change.path and len(change.path) > 2:
        path = " - ".join(map(_name, change.path))
        return f"a link {verb} somewhere on the path {path} (correlation of {pair} {moved})"
    return f"{'a' if change.kind == 'added' else 'the'} link between {pair} {verb} (correlation {moved})"


def _listing(title: str, changes: Sequence[Any]) -> list[str]:
    lines = [f"  {describe_change(change)}" for change in changes[:_MOST_LISTED]]
    if len(changes) > _MOST_LISTED:
        lines.append(f"  and {len(changes) - _MOST_LISTED} more")
    return [f"{title}:", *lines] if lines else []


def _name(node: Node) -> str:
    return node if isinstance(node, str) else f"node {node}"


def _series(names: Sequence[str]) -> str:
    if len(names) > _MOST_LISTED + 1:
        names = [*names[:_MOST_LISTED], f"{len(names) - _MOST_LISTED} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _correlation(value: float) -> str:
    return f"{value:z.2f}" if value == value else "unknown"


def _moment(row: int, time: Any) -> str:
    if time is None:
        return f"row {row}"
    return f"{time} (row {row})" if isinstance(time, str) else f"time {time} (row {row})"
