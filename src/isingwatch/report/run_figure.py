"""A Matplotlib figure of a run: its evidence, and one alarm's network before and after."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from isingwatch.core.alarm import Alarm
from isingwatch.core.errors import InputError
from isingwatch.monitor.monitor import Monitor
from isingwatch.report import alarm_words, summary
from isingwatch.report.contents import Contents
from isingwatch.report.drawing import AS_TEXT, BLUE, GREY, INK, PALE, RED, labels_of, new_figure
from isingwatch.report.network import Network

_TIME_TICKS = 6
_TITLE_WIDTH = 110


def plot_run(monitor: Monitor, alarms: Sequence[Alarm], chosen: int | None) -> Any:
    """Of a fleet, the unit of the chosen alarm, or else of the latest."""
    contents = Contents(monitor)
    alarm = alarms[-1 if chosen is None else chosen] if alarms else None
    unit = next(iter(contents.records)) if alarm is None else alarm.unit
    if unit not in contents.records:
        raise InputError(
            f"unit {unit} left long ago and has been forgotten: the report still shows its alarms"
        )
    scene = None if alarm is None or chosen is None else contents.scene(alarm)
    figure = new_figure(10, 3.2 if scene is None else 7)
    if alarm is None or scene is None:
        _draw_timeline(figure.add_subplot(), contents, unit)
        return figure
    upper, lower = figure.subfigures(2, height_ratios=(3, 4))
    _draw_timeline(upper.add_subplot(), contents, unit)
    title = f"At {summary.moment(alarm.row, alarm.time)}: {alarm_words.headline(alarm)}"
    lower.suptitle(textwrap.fill(title, _TITLE_WIDTH, max_lines=3), size=11, **AS_TEXT)
    for side, axes in zip(("before", "after"), lower.subplots(1, 2), strict=True):
        _draw_ring(axes, scene[1], side)
    return figure


def _draw_timeline(axes: Any, contents: Contents, unit: Any) -> None:
    record, alarms = contents.records[unit], contents.alarms_of[unit]
    # A row of NaN after each run breaks the lines at the pauses.
    looks = np.array([look for run in contents.evidence(unit) for look in [*run, [np.nan] * 3]]).reshape(
        -1, 3
    )
    axes.plot(looks[:, 0], looks[:, 1], color=BLUE, linewidth=1.2, label="evidence (sampled)")
    axes.plot(looks[:, 0], looks[:, 2], "--", color=INK, linewidth=1, label="threshold")
    # These marks keep their height on the axes, whatever the scale of the evidence.
    across = axes.get_xaxis_transform()
    for stretches, colour, label in (
        (record.pauses, PALE, "training"),
        (record.gaps.blind, GREY, "not watched"),
    ):
        if spans := [(start, stop - start) for start, stop in stretches]:
            axes.broken_barh(spans, (0, 1), transform=across, color=colour, linewidth=0, label=label)
    if alarms:
        starts, rows = [alarm.change_row for alarm in alarms], [alarm.row for alarm in alarms]
        heights = [0.95] * len(alarms)
        axes.hlines(heights, starts, rows, color=RED, transform=across)
        axes.plot(starts, heights, "o", color=RED, mfc="white", transform=across, label="estimated start")
        axes.plot(rows, heights, "v", color=RED, transform=across, label="alarm")
    axes.set_xlim(record.first_row, contents.monitor.tracks[unit].rows)
    axes.set_ylim(0, 1.2 * np.nanmax(looks[:, 1:], initial=1))
    labelled = [(row, time) for row, time in record.labels.items() if time is not None]
    ticks = labelled[:: len(labelled) // _TIME_TICKS + 1]
    if ticks:
        texts = [summary.moment(row, time).removeprefix("time ") for row, time in ticks]
        axes.set_xticks([row for row, _ in ticks], texts, size=9, **AS_TEXT)
    else:
        axes.set_xlabel("row")
    verdict = summary.verdict(
        contents.monitor, len(alarms), sum(each.resolves is not None for each in alarms)
    )
    axes.set_title(summary.in_unit(unit, verdict), loc="left", weight="bold", **AS_TEXT)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=6, frameon=False, fontsize=9, borderaxespad=0)
    axes.spines[["top", "right"]].set_visible(False)


def _draw_ring(axes: Any, network: Network, side: str) -> None:
    places = np.array(network.places).reshape(-1, 2) * [1, -1]
    along = np.linspace(0, 1, 24)[:, None]
    for link in network.links:
        value = getattr(link, side)
        if link.role == "rival" or link.absent == side:
            continue
        first, second = places[list(link.ends)]
        bend = (first + second) / 2 * (1 if abs(link.ends[0] - link.ends[1]) == 1 else 0.45)
        curve = (1 - along) ** 2 * first + 2 * along * (1 - along) * bend + along**2 * second
        colour, width = (RED, 1 + 4 * abs(value)) if link.role == "changed" else (GREY, 2.5 * abs(value))
        axes.plot(*curve.T, "--" if value < 0 else "-", color=colour, linewidth=width)
    for index, (name, (x, y)) in enumerate(zip(labels_of(network.names), places, strict=True)):
        marked = index in network.marked
        axes.plot(x, y, "s" if marked else "o", color=RED if marked else GREY, markersize=8 if marked else 5)
        axes.text(
            x + np.sign(x) * 0.1,
            y,
            name,
            ha="right" if x < 0 else "left",
            va="center",
            size=9,
            weight="bold" if marked else "normal",
            **AS_TEXT,
        )
    axes.set(xlim=(-2, 2), ylim=(-1.1, 1.1), title=side.capitalize())
    axes.set_axis_off()
