"""What a notebook shows of a run."""

from collections.abc import Sequence
from html import escape

from isingwatch.core.alarm import Alarm
from isingwatch.monitor.monitor import Monitor
from isingwatch.report import alarm_words, summary

_ROWS_DISPLAYED = 30


def alarms_html(monitor: Monitor, alarms: Sequence[Alarm]) -> str:
    rows = [
        (
            str(index),
            summary.moment(alarm.row, alarm.time),
            summary.moment(alarm.change_row, alarm.change_time),
            summary.in_unit(alarm.unit, alarm_words.headline(alarm)),
        )
        for index, alarm in list(enumerate(alarms))[-_ROWS_DISPLAYED:]
    ]
    table = "".join(
        "<tr>" + "".join(f'<{tag} style="text-align:left">{escape(c)}</{tag}>' for c in cells) + "</tr>"
        for tag, cells in [("th", ("", "Alarm", "Began", "What changed")), *(("td", row) for row in rows)]
    )
    latest = f" The latest {len(rows)} are shown." * (len(rows) < len(alarms))
    watched = {unit: max(track.rows - track.training_rows, 0) for unit, track in monitor.tracks.items()}
    verdict = summary.verdict(monitor, len(alarms), sum(alarm.resolves is not None for alarm in alarms))
    # The classes stop a notebook from reading a name with dollar signs as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{verdict}.</b> '
        f"{escape(summary.what_was_watched(monitor))} "
        f"{summary.false_alarms(monitor, watched)}{latest}</p>"
        f"{f'<table>{table}</table>' * bool(rows)}</div>"
    )
