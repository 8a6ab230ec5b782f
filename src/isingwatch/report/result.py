"""Watching a whole table in one call, and what that returns."""

from collections.abc import Iterable
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

from isingwatch.alarm import Alarm
from isingwatch.arrays import Floats
from isingwatch.errors import InputError
from isingwatch.model.ising import Ising
from isingwatch.monitor.monitor import Monitor
from isingwatch.report import summary
from isingwatch.report.extras import require
from isingwatch.report.replay import ADVICE, Replay, can_be_read_again, path_of, read_through

_ROWS_DISPLAYED = 30
_COLUMNS = {
    "row": "int64",
    "time": None,
    "change_row": "int64",
    "change_time": None,
    "scope": None,
    "kind": None,
    "nodes": None,
    "before": "float64",
    "after": "float64",
    "statistic": "float64",
    "threshold": "float64",
}


class Alarms(list[Alarm]):
    """The alarms of one run, oldest first.

    `watch` returns one. To report on a `Monitor(record=True)`, make one of its alarms and itself.
    """

    def __init__(self, alarms: Iterable[Alarm], monitor: Monitor) -> None:
        super().__init__(alarms)
        self.monitor = monitor
        self.notes = monitor.take_notes()
        self._source: Path | None = None
        self._replay: Replay | None = None
        self._replayed: Monitor | None = None

    @property
    def statistics(self) -> Floats:
        return self.monitor.statistics

    def report(self, path: str | PathLike[str], title: str | None = None) -> None:
        """Write a self-contained page that shows the run and each alarm."""
        from isingwatch.report.page import write_report

        check_destination(path, self._source)
        title = title or (self._source.name if self._source else None)
        write_report(self._recorded(), self, path, title, self.notes)

    def plot(self, alarm: int | None = -1) -> Any:
        """A Matplotlib figure of the evidence over time and, unless it is None, the alarm with this index."""
        from isingwatch.report.run_figure import plot_run

        return plot_run(self._recorded(), self, alarm)

    def to_frame(self) -> Any:
        """A pandas frame with a row for each alarm, which gives its best explanation."""
        require("pandas", "to_frame")
        import pandas

        rows = [(vars(alarm.changes[0]) if alarm.changes else {}) | vars(alarm) for alarm in self]
        frame = pandas.DataFrame(rows, columns=list(_COLUMNS))
        return frame.astype({name: kind for name, kind in _COLUMNS.items() if kind})

    def _recorded(self) -> Monitor:
        """A plain run records nothing, so that it is as fast as it can be."""
        if self.monitor.record is not None:
            return self.monitor
        if self._replayed is None:
            if self._replay is None:
                raise InputError(
                    "this run was not recorded, and its table cannot be read again "
                    f"(it was a stream, or these alarms are a copy): {ADVICE}"
                )
            self._replayed, self._replay = self._replay.recorded(self.monitor), None
        return self._replayed

    def __getstate__(self) -> dict[str, Any]:
        """The table stays behind: it may be huge."""
        return vars(self) | {"_replay": None}

    def _repr_html_(self) -> str:
        monitor = self.monitor
        rows = [
            (
                str(index),
                summary.moment(alarm.row, alarm.time),
                summary.moment(alarm.change_row, alarm.change_time),
                summary.what_changed(alarm),
            )
            for index, alarm in list(enumerate(self))[-_ROWS_DISPLAYED:]
        ]
        table = "".join(
            "<tr>" + "".join(f'<{tag} style="text-align:left">{escape(c)}</{tag}>' for c in cells) + "</tr>"
            for tag, cells in [("th", ("", "Alarm", "Began", "What changed")), *(("td", row) for row in rows)]
        )
        latest = f" The latest {len(rows)} are shown." * (len(rows) < len(self))
        watched = max(monitor.rows - monitor.training_rows, 0)
        # The classes stop a notebook from reading a name with dollar signs as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{summary.verdict(monitor, self)}.</b> '
            f"{escape(summary.what_was_watched(monitor, 0, monitor.time_at(0)))} "
            f"{summary.false_alarms(monitor, watched)}{latest}</p>"
            f"{f'<table>{table}</table>' * bool(rows)}</div>"
        )


def watch(
    table: Any,
    model: Ising | str | PathLike[str] | None = None,
    *,
    report: str | PathLike[str] | None = None,
    **options: Any,
) -> Alarms:
    """Watch a whole table. `report` is where to write a page about it. `options` are those of `Monitor`."""
    if report is not None:
        check_destination(report, path_of(table), path_of(model), path_of(options.get("after")))
        options["record"] = True
    monitor = Monitor(model, **options)
    found, checksum = read_through(monitor, table)
    alarms = Alarms(found, monitor)
    alarms._source = path_of(table)
    if monitor.record is None and can_be_read_again(table):
        alarms._replay = Replay(table, monitor, found, checksum, options.get("threads", 1))
    if report is not None:
        alarms.report(report)
    return alarms


def check_destination(path: str | PathLike[str], *inputs: Path | None) -> None:
    """Before the work, not after it."""
    target = Path(path).resolve()
    if target.is_dir() or not target.parent.is_dir():
        raise InputError(f"the report {path} must be a file in a folder that exists")
    if any(source and source.resolve() == target for source in inputs):
        raise InputError(f"the report {path} would overwrite a file that this run reads")
