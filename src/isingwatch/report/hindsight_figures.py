"""Matplotlib figures of a history and of a comparison."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from isingwatch.api.hindsight_results import Comparison, History
from isingwatch.core.alarm import Change
from isingwatch.core.arrays import Floats
from isingwatch.hindsight.findings import ChangePoint
from isingwatch.hindsight.record import Record
from isingwatch.hindsight.regimes import Regime
from isingwatch.predict import robust
from isingwatch.report import hindsight_words, summary
from isingwatch.report.drawing import AS_TEXT, BLUE, GREY, PALE, RED, labels_of, new_figure

_MOST_SIGNALS, _MOST_POINTS = 6, 2000
_MOST_NODES, _MOST_NAMED = 200, 30
_MOST_REGIMES, _MOST_LISTED = 5, 8
_TIME_TICKS = 6
_LINE_WIDTH = 160


def plot_history(history: History) -> Any:
    """Of a fleet, the unit with the surest change."""
    surest = sorted(history.changes, key=lambda change: change.p_value)
    history = history.of(surest[0].unit if surest else next(iter(history.records)))
    ((unit, record),) = history.records.items()
    surest = [change for change in surest if change.unit == unit]
    listed = [
        (index, change) for index, change in enumerate(history.changes) if change in surest[:_MOST_LISTED]
    ]
    figure = new_figure(11, 6.5 + 0.2 * len(listed))
    upper, middle, lower = figure.subfigures(3, height_ratios=(3.5, 0.1 + 0.2 * len(listed), 3))
    axes = upper.add_subplot()
    _draw_signals(axes, record, _columns(record, surest))
    for index, change in enumerate(history.changes):
        axes.axvspan(*change.change_interval, color=PALE, zorder=0)
        axes.axvline(change.change_row, color=RED, linewidth=1)
        if change in surest[:_MOST_LISTED]:
            axes.annotate(
                f" {index}", (change.change_row, 1), xycoords=("data", "axes fraction"), va="top", color=RED
            )
    axes.set_title(
        summary.in_unit(unit, hindsight_words.verdict(history)), loc="left", weight="bold", **AS_TEXT
    )
    _list(middle, [f"{index}: {hindsight_words.what_changed(change)}" for index, change in listed])
    longest = sorted(history.regimes, key=lambda regime: regime.start - regime.stop)[:_MOST_REGIMES]
    regimes = sorted(longest, key=lambda regime: regime.start)
    nodes = _nodes(regimes[0], record, [told for change in surest for told in change.changes])
    titles = [hindsight_words.span(regime).replace(" to ", " to\n") for regime in regimes]
    _draw_matrices(lower, regimes[0], nodes, [regime.matrix for regime in regimes], titles)
    return figure


def plot_comparison(comparison: Comparison) -> Any:
    """Of a fleet, the unit with the surest difference."""
    unit = (
        min(comparison, key=lambda change: change.p_value).unit
        if comparison
        else next(iter(comparison.sides))
    )
    comparison = comparison.of(unit)
    lines = [
        f"{hindsight_words.describe_difference(change)}; {hindsight_words.p_value(change.p_value)}"
        for change in comparison[:_MOST_LISTED]
    ]
    figure = new_figure(11, 4.5 + 0.2 * len(lines))
    figure.suptitle(
        summary.in_unit(unit, hindsight_words.verdict(comparison)),
        x=0.01,
        ha="left",
        weight="bold",
        **AS_TEXT,
    )
    upper, lower = figure.subfigures(2, height_ratios=(0.1 + 0.2 * len(lines), 4))
    _list(upper, lines)
    before, after = comparison.regimes
    nodes = _nodes(before, comparison.sides[unit].record, comparison)
    matrices = [before.matrix, after.matrix, after.matrix - before.matrix]
    _draw_matrices(lower, before, nodes, matrices, [*comparison.labels, "difference"])
    return figure


def _columns(record: Record, surest: Sequence[ChangePoint]) -> list[int]:
    """Those that tell the changes best, or else the first."""
    named = [node for change in surest for node in change.changes[0].nodes] or record.names
    return sorted(record.names.index(name) for name in list(dict.fromkeys(named))[:_MOST_SIGNALS])


def _nodes(regime: Regime, record: Record, changes: Sequence[Change]) -> list[int]:
    """If there are too many to draw, those that changed come first."""
    named = {node for change in changes for node in change.nodes}
    unchanged = [record.names[column] not in named for column in regime.signals.columns]
    return sorted(np.argsort(unchanged, kind="stable")[:_MOST_NODES].tolist())


def _draw_signals(axes: Any, record: Record, columns: list[int]) -> None:
    values, step = record.values[:, columns], len(record) // _MOST_POINTS + 1
    low, high = robust.quantiles(values, [0.002, 0.998])
    heights = np.clip((values - (low + high) / 2) / np.where(high > low, high - low, 1), -0.55, 0.55)
    rows = np.arange(0, len(record), step)
    # The least and the most of each few rows, so that nothing short is lost.
    ends = np.stack([np.fmin.reduceat(heights, rows), np.fmax.reduceat(heights, rows)], axis=1)
    lanes = -np.arange(len(columns))
    axes.plot(np.repeat(rows, 2), 0.85 * ends.reshape(-1, len(columns)) + lanes, color=BLUE, linewidth=0.5)
    axes.set_yticks(lanes, labels_of([record.names[column] for column in columns]), size=9, **AS_TEXT)
    axes.set(xlim=(0, len(record)), ylim=(lanes[-1] - 0.6, 0.9))
    if record.times is None:
        axes.set_xlabel("row")
    else:
        ticks = np.linspace(0, len(record) - 1, _TIME_TICKS).astype(np.int64).tolist()
        texts = [summary.moment(row, record.time_at(row)).removeprefix("time ") for row in ticks]
        axes.set_xticks(ticks, texts, size=9, **AS_TEXT)
    axes.spines[["top", "right"]].set_visible(False)


def _list(figure: Any, lines: list[str]) -> None:
    text = "\n".join(textwrap.shorten(line, _LINE_WIDTH, placeholder="…") for line in lines)
    figure.text(0.01, 1, text, va="top", size=9, linespacing=1.4, **AS_TEXT)


def _draw_matrices(
    figure: Any, regime: Regime, nodes: list[int], matrices: list[Floats], titles: list[str]
) -> None:
    from matplotlib.colors import LinearSegmentedColormap

    colours = LinearSegmentedColormap.from_list("correlation", [RED, "white", BLUE]).with_extremes(bad=GREY)
    panels = figure.subplots(1, len(matrices), squeeze=False)[0]
    for axes, matrix, title in zip(panels, matrices, titles, strict=True):
        image = axes.imshow(matrix[np.ix_(nodes, nodes)], cmap=colours, vmin=-1, vmax=1)
        axes.set_title(title, size=9, **AS_TEXT)
        axes.set(xticks=[], yticks=[])
    if len(nodes) <= _MOST_NAMED:
        panels[0].set_yticks(
            range(len(nodes)), labels_of([regime.nodes[node] for node in nodes]), size=6, **AS_TEXT
        )
    figure.colorbar(image, ax=panels, shrink=0.7, label="correlation")
