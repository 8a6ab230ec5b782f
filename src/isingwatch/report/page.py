"""The report: one page that needs no network. The words are written here, and assets/ draws the pictures."""

import base64
import hashlib
import json
import math
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from os import PathLike
from string import Template
from typing import Any

from isingwatch.core.alarm import Alarm, Note
from isingwatch.core.files import replacing
from isingwatch.monitor.monitor import Monitor
from isingwatch.report import alarm_words, summary
from isingwatch.report.alarm_words import describe_change
from isingwatch.report.contents import Contents, Picture
from isingwatch.report.matrix import clustered_matrix
from isingwatch.report.network import MOST_NODES
from isingwatch.report.sensitivity import sensitivity

MOST_LISTED = 2000
# The latest alarms come first, until these are spent. With the timeline, they keep a page under 10 MB.
_BYTES_FOR_WORDS, _BYTES_FOR_PICTURES = 2_000_000, 6_500_000
_MATRIX_CELLS, _LARGEST_MATRIX = 2_000_000, 160
_ALARMS_AT_THE_TOP = 5
_MOST_NOTES = 200
_SCRIPTS = ("drawing.js", "charts.js", "networks.js", "page.js")


def write_report(
    monitor: Monitor,
    alarms: Sequence[Alarm],
    path: str | PathLike[str],
    title: str | None = None,
    notes: Sequence[Note] = (),
) -> None:
    """`monitor` was made with `record=True`, and raised `alarms`. It may go on afterwards."""
    page = render(Contents(monitor, alarms), "isingwatch report" + (f": {title}" if title else ""), notes)
    with replacing(path, "the report") as file:
        file.write(page.encode(errors="backslashreplace"))


def render(contents: Contents, title: str, notes: Sequence[Note]) -> str:
    monitor, alarms, record = contents.monitor, contents.alarms, contents.record
    data = _data(contents)
    script = "\n".join(map(_asset, _SCRIPTS))
    told = [f"Row {note.row:,}: {note.text}" for note in notes[-_MOST_NOTES:]]
    return Template(_asset("page.html")).substitute(
        title=escape(title),
        verdict=escape(summary.verdict(monitor, alarms)),
        watched=escape(summary.what_was_watched(monitor, record.first_row, record.first_label)),
        changes=_changes(contents),
        false_alarms=escape(summary.false_alarms(monitor, contents.watched_rows)),
        reading=_items([*(record.description or monitor.describe()), *told]),
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=_json(data),
    )


def _asset(name: str) -> str:
    return files("isingwatch.report").joinpath("assets", name).read_text(encoding="utf-8")


def _json(value: Any) -> str:
    # With no "<" in it, no name can close the element that holds it.
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _items(lines: Iterable[str]) -> str:
    return "".join(f"<li>{escape(line)}</li>" for line in lines)


def _changes(contents: Contents) -> str:
    monitor, alarms, record = contents.monitor, contents.alarms, contents.record
    if not alarms:
        lines = ["No change was found." if contents.watched_rows else "Nothing could be found yet."]
        if record.looks:
            lines.append(
                sensitivity(monitor, monitor.rows - contents.watched_rows, record.looks[-1].threshold)
            )
        return f"<p>{escape(' '.join(lines))}</p>"
    shown = alarms if len(alarms) <= _ALARMS_AT_THE_TOP else alarms[-3:]
    lead = "" if len(shown) == len(alarms) else f"<p>The latest {len(shown)} of {len(alarms):,}:</p>"
    items = [
        f"<li><b>At {escape(summary.moment(alarm.row, alarm.time))}</b>: "
        f"{escape(alarm_words.headline(alarm))}. "
        f"It began at about <span>{escape(summary.moment(alarm.change_row, alarm.change_time))}.</span></li>"
        for alarm in shown
    ]
    return f"{lead}<ul>{''.join(items)}</ul>"


def _data(contents: Contents) -> dict[str, Any]:
    alarms, record = contents.alarms, contents.record
    matrix_size = min(int(math.sqrt(_MATRIX_CELLS / max(len(record.excerpts), 1))), _LARGEST_MATRIX)
    used: dict[Any, int] = {}
    listed: list[dict[str, Any]] = []
    for_words, for_pictures = _BYTES_FOR_WORDS, _BYTES_FOR_PICTURES
    for index in reversed(range(len(alarms))):
        entry = _entry(alarms[index], index)
        for_words -= len(_json(entry))
        if for_words < 0 or len(listed) == MOST_LISTED:
            break
        scene = contents.scene(index) if for_pictures > 0 else None
        if scene is not None:
            known = len(used)
            pictures = _pictures(alarms[index], scene, matrix_size, used)
            for_pictures -= len(_json([pictures, list(used)[known:]]))
            if for_pictures > 0:
                entry["pictures"] = pictures
            else:
                used = dict(list(used.items())[:known])
        listed.append(entry)
    return {
        "start": record.first_row,
        "stop": contents.monitor.rows,
        "signals": len(
            (contents.monitor.model.nodes if contents.monitor.model else contents.monitor.names) or ()
        ),
        "labels": [[row, time] for row, time in record.labels.items() if time is not None],
        "pauses": record.pauses,
        "evidence": list(contents.evidence()),
        "total": len(alarms),
        "alarms": listed[::-1],
        "names": [str(name) for name in used],
    }


def _entry(alarm: Alarm, index: int) -> dict[str, Any]:
    low, high = alarm.change_interval
    start = summary.moment(alarm.change_row, alarm.change_time)
    row = f" (row {alarm.change_row:,})" * (alarm.change_time is not None)
    between = f", and probably between rows {low:,} and {high:,}" * (low != high)
    return {
        "number": index + 1,
        "row": alarm.row,
        "changeRow": alarm.change_row,
        "interval": [low, high],
        "statistic": round(min(alarm.statistic, 1e9), 2),
        "when": summary.moment(alarm.row, alarm.time),
        "what": alarm_words.headline(alarm),
        "detail": f"It began at about {start}{row}{between}. The alarm came at row {alarm.row:,}, when the "
        f"evidence was {alarm.statistic:.1f} against a threshold of {alarm.threshold:.1f}.",
    }


def _pictures(alarm: Alarm, scene: Picture, matrix_size: int, used: dict[Any, int]) -> dict[str, Any]:
    """`used` numbers the names in matrices, so that each is written once."""
    stretches = scene.stretches
    matrix = None
    if len(stretches.names) > MOST_NODES or alarm.scope == "network":
        matrix = clustered_matrix(alarm, stretches, matrix_size)
    if matrix is not None:
        matrix["order"] = [used.setdefault(name, len(used)) for name in matrix["order"]]
    changes = []
    for position, change in enumerate((*alarm.changes, *alarm.runners_up)):
        trace = stretches.trace(change)
        changes.append(
            {
                "text": describe_change(change),
                "nodes": [alarm_words.node_name(node) for node in change.nodes],
                "rival": position >= len(alarm.changes),
                "trace": trace and vars(trace),
            }
        )
    network = vars(scene.network) | {
        "names": [str(name) for name in scene.network.names],
        "links": [vars(link) for link in scene.network.links],
    }
    return {
        "start": stretches.start,
        "stop": stretches.stop,
        "labels": [[row, time] for row, time in scene.labels.items() if row < stretches.stop],
        "bins": stretches.bin_middles,
        "binRows": stretches.bin_rows,
        "modelled": scene.modelled,
        "indirect": any(change.components or len(change.path or ()) > 2 for change in alarm.changes),
        "network": network,
        "matrix": matrix,
        "changes": changes,
    }
