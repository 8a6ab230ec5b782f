"""Matplotlib figures of a model and of a plan. They need the `plot` extra."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from isingwatch.model.ising import Ising
from isingwatch.report.drawing import BLUE, GREY, draw_model, new_figure
from isingwatch.report.summary import count

if TYPE_CHECKING:
    from isingwatch.study.plan_result import Option, Plan


def plot_model(model: Ising) -> Any:
    figure = new_figure(7, 5.5)
    axes = figure.add_subplot()
    draw_model(axes, model)
    axes.set_title(f"{count(len(model.nodes), 'node')}, {count(len(model.edges), 'edge')}")
    return figure


def plot_plan(plan: "Plan") -> Any:
    """For each kind of change: the nodes to instrument, and the delay of each way of observing."""
    titles = {"added": f"A new edge of {plan.change:g}", "removed": "An edge vanishes"}
    kinds = [kind for kind in titles if any(option.look_for == kind for option in plan.options)]
    if not kinds:
        return plot_model(plan.model)
    figure = new_figure(11, 4 * len(kinds))
    for kind, (left, right) in zip(kinds, figure.subplots(len(kinds), 2, squeeze=False), strict=True):
        options = [option for option in plan.options if option.look_for == kind]
        fixed = next((option for option in options if option.observation == "fixed"), None)
        draw_model(left, plan.model, () if fixed is None else fixed.nodes)
        left.set_title(titles[kind] + ("" if fixed is None else f": squares are read ({fixed.method})"))
        _draw_delays(right, options)
        right.set_title(f"At one false alarm in {plan.arl:,.0f} rows")
    return figure


def _draw_delays(axes: Any, options: Sequence["Option"]) -> None:
    lengths = [option.delay if option.delay and math.isfinite(option.delay) else 0 for option in options]
    bars = axes.barh(
        range(len(options)),
        lengths,
        color=[GREY if option.observation == "full" else BLUE for option in options],
        height=0.6,
    )
    axes.bar_label(bars, [_delay_words(option) for option in options], padding=4)
    axes.set_yticks(
        range(len(options)), [f"{o.method}\n{count(o.readings, 'node')} per row" for o in options]
    )
    axes.set_xlim(0, 1.25 * max(lengths) or 1)
    axes.set_xlabel("Worst-case mean delay, in rows")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)


def _delay_words(option: "Option") -> str:
    if option.delay is None:
        return "depends on the couplings"
    return (
        "too weak to see" if option.delay == math.inf else f"{'over ' * option.at_least}{option.delay:,.0f}"
    )
