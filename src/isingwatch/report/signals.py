"""One column around a change, beside what was expected of it."""

from typing import Any, NamedTuple

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Floats, Integers
from isingwatch.monitor.expected_values import Expectation
from isingwatch.predict import robust
from isingwatch.predict.views import View
from isingwatch.report.alarm_words import node_name
from isingwatch.report.packing import packed
from isingwatch.report.stretches import FEWEST_ROWS, Stretches

_MOST_POINTS, _LEAST_MARGIN = 720, 100
_THINNED_BINS = 240
_ROWS_JUST_BEFORE = 8
_FLICKERS, _BINS, _SHORTEST_BIN = 0.1, 60, 10
"""A two-valued column that flips in so many of its rows would be drawn as a solid block."""
_WORDS = {
    View.VALUE: "its usual level",
    View.BALANCE: "what the other signals predict",
    View.INNOVATION: "what its own past predicts",
    View.RESIDUAL: "what its own past and the other signals predict",
}
_PREFERRED = {View.BALANCE: 1.0, View.RESIDUAL: 0.5}
"""Where no view shows much, one that draws on the other columns says the most."""


class Expected(NamedTuple):
    departures: Floats
    spread: float
    basis: str


def window(stretches: Stretches, other_end: int | None) -> tuple[int, int]:
    """The rows to draw. `other_end` is where the fault ended or, for its end, began."""
    excerpt, change, stop = stretches.excerpt, stretches.change, stretches.alarm.row + 1
    margin = max(2 * (stop - change), _LEAST_MARGIN)
    rows = [change - margin, stop + margin]
    if other_end is not None:
        rows += [other_end - _LEAST_MARGIN // 2, other_end + _LEAST_MARGIN // 2]
    return max(min(rows), excerpt.start), min(max(rows), excerpt.stop)


def title(stretches: Stretches, node: Node) -> str:
    word = stretches.excerpt.words[stretches.names.index(node)]
    return node_name(node) + ("" if word is None else f" being {word!r}")


def signal(stretches: Stretches, node: Node, start: int, stop: int, allowances: str) -> dict[str, Any]:
    """`allowances` is what else a usual level allows for, in words."""
    column = stretches.names.index(node)
    values, origin, shown = stretches.values[:, column], float(stretches.excerpt.origins[column]), []
    if is_a_total(values):
        values, origin, shown = _increases(values), 0.0, ["its increase from one reading to the next"]
    expected = _expected(stretches, column, values, allowances)
    series = [stretches.part(each, start, stop) for each in (values, values - expected.departures)]
    first, step, spread, kept = float(start), 1, expected.spread, None
    if stretches.is_two_valued[column] and _flickers(series[0]):
        step = max((stop - start) // _BINS, _SHORTEST_BIN)
        series = [_bin_means(each, step) for each in series]
        first, spread = start + (step - 1) / 2, spread / step**0.5
        shown.append(f"the mean of each {step} rows")
    elif stop - start > _MOST_POINTS:
        rows = -(-(stop - start) // _THINNED_BINS)
        kept = _extremes([series[0], series[0] - series[1]], rows)
        series = [each[kept] for each in series]
        shown.append(f"the lowest and highest of each {rows} rows")
    sides = (max(stretches.since, start), stretches.change), (stretches.change, min(stretches.until, stop))
    parts = [(low, high, stretches.part(expected.departures, low, high)) for low, high in sides]
    return {
        "title": title(stretches, node),
        "shown": ", ".join(shown),
        "basis": expected.basis if np.isfinite(series[1]).any() else None,
        "first": first,
        "step": step,
        "kept": None if kept is None else packed(kept.astype(float)),
        "spread": spread,
        "levels": [[*rows, float(robust.means(part))] for *rows, part in parts if np.isfinite(part).any()],
        "values": packed(*series, origin=origin),
    }


def _expected(stretches: Stretches, column: int, values: Floats, allowances: str) -> Expected:
    expectation = stretches.excerpt.expectations.get(column)
    if expectation is None:
        before = stretches.part(values, stretches.since, stretches.change)
        if np.isfinite(before).sum() < FEWEST_ROWS:
            return Expected(values * np.nan, 0.0, "")
        is_drawn_as_it_is = stretches.is_two_valued[column] and not _flickers(values)
        spread = 0.0 if is_drawn_as_it_is else float(np.nanstd(before))
        return Expected(values - np.nanmean(before), spread, "its mean before the change")
    view = _telling_view(stretches, column, expectation)
    departures, spread = expectation.departures[:, view].astype(float), expectation.spreads[view]
    if view == View.VALUE and expectation.roams:
        before = stretches.part(departures, stretches.excerpt.start, stretches.change)
        usual = float(robust.means(before[before == before][-_ROWS_JUST_BEFORE:]))
        return Expected(departures - usual, 0.0, f"the level that it had just before{allowances}")
    if view == View.RESIDUAL and not expectation.useful[View.INNOVATION]:
        view = View.BALANCE
    basis = "its usual step" if view == View.VALUE and expectation.stepped else _WORDS[view]
    return Expected(departures, spread, basis + allowances)


def _telling_view(stretches: Stretches, column: int, expectation: Expectation) -> View:
    """The one that the alarm's figures are of, or else the one in which the column changed most."""
    alarm, name = stretches.alarm, stretches.names[column]
    measure = next((change.measure for change in alarm.changes if change.nodes[0] == name), None)
    # Nothing is expected far outside the range that was fitted, which may leave little of a view.
    present = np.isfinite(expectation.departures).sum(axis=0)
    views = [view for view in View if expectation.useful[view] and present[view] >= present.max() / 2]
    if measure == "prediction":
        views = [view for view in views if view in _PREFERRED]
    if measure == "spread":
        views = [view for view in views if view >= View.INNOVATION]
    if measure in ("level", "increase", "spell") or not views:
        return View.VALUE
    squares = np.square(expectation.departures / np.maximum(expectation.spreads, 1e-300))
    before, after = (
        robust.means(stretches.part(squares, *rows))
        for rows in ((stretches.since, stretches.change), (stretches.change, alarm.row + 1))
    )
    moved = after - before if alarm.resolves is None else before - after
    return max(views, key=lambda view: moved[view] + _PREFERRED.get(view, 0))


def is_a_total(values: Floats) -> bool:
    steps = np.diff(values[values == values])
    return len(steps) >= FEWEST_ROWS and bool((steps >= 0).all() and (steps > 0).mean() > 0.5)


def _increases(values: Floats) -> Floats:
    increases, present = np.full(len(values), np.nan), values == values
    increases[present] = np.diff(values[present], prepend=np.nan)
    return increases


def _flickers(values: Floats) -> bool:
    return bool(np.count_nonzero(np.diff(values[values == values])) > _FLICKERS * np.isfinite(values).sum())


def _extremes(series: list[Floats], rows: int) -> Integers:
    """Where each series is lowest and highest, in each bin of so many rows. An empty bin keeps a gap."""
    bins = np.pad(series, [(0, 0), (0, -len(series[0]) % rows)], constant_values=np.nan).reshape(
        len(series), -1, rows
    )
    places = [np.where(np.isnan(bins), np.inf, sign * bins).argmin(axis=2) for sign in (1, -1)]
    return np.unique(np.array(places) + rows * np.arange(bins.shape[1]))


def _bin_means(values: Floats, rows: int) -> Floats:
    bins = values[: len(values) // rows * rows].reshape(-1, rows).T
    return np.where(np.isfinite(bins).any(axis=0), robust.means(bins), np.nan)
