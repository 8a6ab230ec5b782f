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
    table = table_html(("", "Alarm", "Began", "What changed"), rows)
    latest = f" The latest {len(rows)} are shown." * (len(rows) < len(alarms))
    watched = {unit: max(track.rows - track.training_rows, 0) for unit, track in monitor.tracks.items()}
    verdict = summary.verdict(monitor, len(alarms), sum(alarm.resolves is not None for alarm in alarms))
    return framed(
        f"<p><b>{verdict}.</b> {escape(summary.what_was_watched(monitor))} "
        f"{summary.false_alarms(monitor, watched)}{latest}</p>{table}"
    )


def table_html(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Nothing, if there are no rows."""
    lines = "".join(
        "<tr>" + "".join(f'<{tag} style="text-align:left">{escape(c)}</{tag}>' for c in cells) + "</tr>"
        for tag, cells in [("th", headings), *(("td", row) for row in rows)]
    )
    return f"<table>{lines}</table>" * bool(rows)


def framed(html: str) -> str:
    # The classes stop a notebook from reading a name with dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'
