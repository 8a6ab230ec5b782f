"""Histories and comparisons in plain words. It is plain text: escape it for a page."""

from isingwatch.api.hindsight_results import Comparison, History
from isingwatch.hindsight.findings import ChangePoint, Difference
from isingwatch.hindsight.regimes import Regime
from isingwatch.report import alarm_words, summary

_SMALLEST_P = 1e-12


def p_value(value: float) -> str:
    return f"p < {_SMALLEST_P:g}" if value < _SMALLEST_P else f"p = {value:.2g}"


def describe_change_point(change: ChangePoint) -> list[str]:
    """A headline, and then indented details."""
    alarm, unit = change.as_alarm(), f" in unit {change.unit}" * (change.unit is not None)
    what = f"{alarm_words.what_changed(alarm)}; {p_value(change.p_value)}"
    return [
        f"Change{unit} at {summary.start(alarm)}: {what}.",
        *(f"  {line}" for line in alarm_words.details(alarm)),
    ]


def describe_difference(change: Difference) -> str:
    """A clause."""
    if change.nodes:
        return alarm_words.describe_change(change)
    if change.measure == "spread":
        return f"most signals became {change.kind} (a typical spread is {change.after:.2f} times what it was)"
    verb = "tightened" if change.kind == "strengthened" else "loosened"
    return f"the whole network {verb} (mean correlation from {change.before:z.2f} to {change.after:z.2f})"


def span(regime: Regime) -> str:
    if regime.start_time is None or regime.stop_time is None:
        return f"rows {regime.start:,} to {regime.stop - 1:,}"
    first = summary.moment(regime.start, regime.start_time)
    return f"{first} to {summary.moment(regime.stop - 1, regime.stop_time)}"


def verdict(result: History | Comparison) -> str:
    noun = "change" if isinstance(result, History) else "difference"
    return summary.count(len(result.changes), noun) if result.changes else f"No {noun}"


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
