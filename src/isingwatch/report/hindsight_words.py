"""Histories and comparisons in plain words. It is plain text: escape it for a page."""

import math

from isingwatch.api.hindsight_results import Comparison, History
from isingwatch.core.alarm import Change
from isingwatch.hindsight.findings import ChangePoint
from isingwatch.hindsight.regimes import Regime
from isingwatch.report import alarm_words, summary

_SMALLEST_P = 1e-12
_OF_A_COLUMN = {
    "level": "the level of {name} {moved}",
    "increase": "the slope of {name} {moved} a row",
    "spread": "{name} became {kind} (its spread {moved})",
}
_REASONS = {
    "chance": "Noise often does as much, somewhere among all that was tested",
    "wanders": "It was set aside because it wanders about as much anyway",
    "bursts": "It was set aside because it may be one of the bursts that come anyway",
    "recurs": "It was set aside because such swings keep coming, and do not stand clear of the noise",
    "small": "It was set aside because it is under min_change",
}


def p_value(value: float) -> str:
    return f"p < {_SMALLEST_P:g}" if value < _SMALLEST_P else f"p = {value:.2g}"


def describe_change_point(change: ChangePoint) -> list[str]:
    """A headline, and then indented details."""
    alarm, unit = change.as_alarm(), f" in unit {change.unit}" * (change.unit is not None)
    what = f"{what_changed(change)}; {p_value(change.p_value)}"
    own = {
        f"  {alarm_words.describe_change(each)}": f"  {describe_difference(each)}"
        for each in change.changes + change.runners_up
    }
    return [
        f"Change{unit} at {summary.start(alarm)}: {what}.",
        *(f"  {own.get(line, line)}" for line in alarm_words.details(alarm)),
    ]


def what_changed(change: ChangePoint) -> str:
    """A clause."""
    if change.scope == "network":
        return alarm_words.what_changed(change.as_alarm())
    return describe_difference(change.changes[0])


def describe_difference(change: Change) -> str:
    """A clause. An alarm tells of a departure from what is usual, but here neither side is the usual one."""
    if change.nodes and change.measure in _OF_A_COLUMN:
        figures = "from {} to {}".format(*_figures(change.before, change.after))
        return _OF_A_COLUMN[change.measure].format(
            name=alarm_words.node_name(change.nodes[0]),
            kind=change.kind,
            moved=f"{'rose' if change.after > change.before else 'fell'} {figures}",
        )
    if change.nodes:
        return alarm_words.describe_change(change)
    if change.measure == "spread":
        return f"most signals became {change.kind} (a typical spread is {change.after:.2f} times what it was)"
    verb = "tightened" if change.kind == "strengthened" else "loosened"
    return f"the whole network {verb} (mean correlation from {change.before:z.2f} to {change.after:z.2f})"


def _figures(before: float, after: float) -> list[str]:
    """With three digits, or as many more as tell them apart."""
    size = max(abs(before), abs(after))
    if not 1e-5 < size < 1e15:
        return [f"{figure:z.5g}" for figure in (before, after)]
    gap = abs(after - before) or size
    decimals = max(2 - math.floor(math.log10(size)), 1 - math.floor(math.log10(gap)), 0)
    return [f"{figure:z,.{decimals}f}" for figure in (before, after)]


def span(regime: Regime) -> str:
    if regime.start_time is None or regime.stop_time is None:
        return f"rows {regime.start:,} to {regime.stop - 1:,}"
    first = summary.moment(regime.start, regime.start_time)
    return f"{first} to {summary.moment(regime.stop - 1, regime.stop_time)}"


def verdict(result: History | Comparison) -> str:
    noun = "change" if isinstance(result, History) else "difference"
    if not result.changes:
        return f"No {noun}"
    count, passed = (
        len(result.changes),
        sum(change.p_value <= result.alpha * (1 + 1e-9) for change in result.changes),
    )
    if passed < count:
        return f"{summary.count(count, 'candidate')}, of which {passed or 'none'} passed"
    states = len({regime.state for regime in result.regimes})
    recur = len({regime.unit for regime in result.regimes}) == 1 and states < len(result.regimes)
    return summary.count(count, noun) + f" between {states} states" * recur


def near_miss(result: History | Comparison) -> list[str]:
    """Sentences for a result that is empty: what would have been found, and what came closest."""
    if result.changes or result.sensitivity is None:
        return []
    level, spread, link = result.sensitivity
    wordings = (
        (level, "a step of {:.2g} standard deviations in a level"),
        (spread, "a factor of {:.3g} in a spread"),
        (link, "a new correlation of {:.2f}"),
    )
    sizes = [words.format(size) for size, words in wordings if size is not None and size < math.inf]
    where = " halfway through" * isinstance(result, History)
    lines = [
        f"In a typical signal, this much{where} would be found four times in five: {', or '.join(sizes)}."
        if sizes
        else "These rows are too few or too unsteady to say how large a change would have been found."
    ]
    if result.candidate is not None:
        change, reason = result.candidate
        if isinstance(change, ChangePoint):
            when = summary.moment(change.change_row, change.change_time)
            what = f"at {when}, {what_changed(change)}"
        else:
            what = describe_difference(change)
        what = summary.in_unit(change.unit, what)
        lines.append(f"The strongest candidate: {what}; {p_value(change.p_value)}. {_REASONS[reason]}.")
    return lines


def what_was_examined(result: History | Comparison) -> str:
    signals = summary.count(max(len(set(regime.signals.columns)) for regime in result.regimes), "signal")
    sizes = [regime.stop - regime.start for regime in result.regimes]
    units = {regime.unit for regime in result.regimes}
    within = f" in {summary.count(len(units), 'unit')}" * (None not in units)
    if isinstance(result, History):
        text, null = f"Examined {signals} over {summary.count(sum(sizes), 'row')}{within}.", "a steady table"
    else:
        sides = (
            f"{summary.count(sum(sizes[side::2]), 'row')} ({label})"
            for side, label in enumerate(result.labels)
        )
        text, null = f"Compared {signals}{within}, from {' to '.join(sides)}.", "two sides that are alike"
    return f"{text} The chance of finding anything in {null} is at most about {100 * result.alpha:.3g}%."
