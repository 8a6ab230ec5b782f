"""The page's account of `segment` and of `compare`."""

from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from isingwatch.api.hindsight_results import Comparison, History
from isingwatch.core.alarm import Alarm
from isingwatch.hindsight.findings import ChangePoint, Difference
from isingwatch.hindsight.record import Record
from isingwatch.hindsight.regimes import Regime
from isingwatch.monitor.record_excerpt import named_nodes, short_label
from isingwatch.report import summary
from isingwatch.report.alarm_words import node_name
from isingwatch.report.blind_spots import omissions
from isingwatch.report.hindsight_words import (
    describe_difference,
    near_miss,
    p_value,
    span,
    verdict,
    what_changed,
    what_was_examined,
)
from isingwatch.report.past_pictures import Contrast, paint_regime
from isingwatch.report.story import MOST_LANES, Cell, Entry, Lane, Line, Listing, Story, address, named

_LABELS_IN_ALL_LANES, _MOST_LABELS = 12_000, 1000
_MOST_UNITS_DATED = 4
_TIMELINE = Line(
    "The stretches in which the signals behaved alike. Choose one to see its network.", "Regimes"
)
_SIDES = "Before", "After"

Item: TypeAlias = tuple[Listing, Entry]


def history_story(history: History) -> Story:
    changed = {change.unit for change in history.changes}
    drawn = sorted(history.records, key=lambda unit: unit not in changed)[:MOST_LANES]
    lanes = {unit: lane for lane, unit in enumerate(drawn)}
    items = [item for unit in history.records for item in _of_unit(history.of(unit), unit, lanes.get(unit))]
    labels = min(_LABELS_IN_ALL_LANES // len(drawn), _MOST_LABELS)
    return Story(
        verdict=verdict(history),
        summary={
            "What was examined": [Line(what_was_examined(history))],
            "What changed": [Line("No change was found."), *map(Line, near_miss(history))] * (not changed),
            "Not examined": omissions(history.notes),
        },
        reading=[note for note in history.notes if note not in near_miss(history)],
        timeline=_TIMELINE,
        noun="regimes and changes",
        lanes=[_lane(history.records[unit], unit, labels) for unit in drawn],
        table=[listing for listing, _ in items],
        entries=[entry for _, entry in items],
        chosen=next((place for place, (_, entry) in enumerate(items) if entry.kind == "change"), 0),
    )


def comparison_story(comparison: Comparison) -> Story:
    differences: list[Item] = []
    sides: list[Item] = []
    for unit, (record, before, after, _) in comparison.sides.items():
        own = comparison.of(unit)
        contrast = Contrast(record, before, after, len(before), is_joined=False)
        differences += [
            _difference(difference, number, contrast, len(before), comparison.labels)
            for number, difference in enumerate(own, 1)
        ]
        for number, (regime, label) in enumerate(zip(own.regimes, comparison.labels, strict=True), 1):
            sides.append(_regime(regime, label, address("side", unit, number), None))
    return Story(
        verdict=verdict(comparison),
        summary={
            "What was examined": [Line(what_was_examined(comparison))],
            "The two sides": [
                Line(f": {entry.when}.", entry.name, entry.address)
                for _, entry in sides[: 2 * _MOST_UNITS_DATED]
            ],
            "What differs": [Line("No difference was found."), *map(Line, near_miss(comparison))]
            * (not differences),
            "Not compared": omissions(comparison.notes),
        },
        reading=[note for note in comparison.notes if note not in near_miss(comparison)],
        timeline=Line(""),
        noun="differences",
        lanes=[],
        table=[listing for listing, _ in differences + sides],
        entries=[entry for _, entry in differences + sides],
    )


def _of_unit(history: History, unit: Any, lane: int | None) -> list[Item]:
    recur = len(set(history.states)) < len(history.regimes)
    regimes = [
        _regime(
            regime,
            f"Regime {number}" + f", in state {regime.state}" * recur,
            address("regime", unit, number),
            lane,
        )
        for number, regime in enumerate(history.regimes, 1)
    ]
    items = regimes[:1]
    for number, (change, sides) in enumerate(zip(history.changes, pairwise(history.regimes), strict=True), 1):
        before, after = (np.arange(side.start, side.stop) for side in sides)
        contrast = Contrast(history.records[unit], before, after, change.change_row, is_joined=True)
        items += [_change(change, number, contrast, lane), regimes[number]]
    return items


def _change(change: ChangePoint, number: int, contrast: Contrast, lane: int | None) -> Item:
    alarm = change.as_alarm()
    entry = Entry(
        address=address("change", change.unit, change.change_row),
        kind="change",
        name=named(f"Change {number}", change.unit),
        when=f"at {summary.moment(change.change_row, change.change_time)}",
        what=what_changed(change),
        detail=[Line(f"It came at about {summary.start(alarm)}; {p_value(change.p_value)}.")],
        lane=lane,
        rows=[change.change_row] * 2,
        paint=partial(contrast.paint, alarm, _SIDES),
    )
    times = [summary.moment(change.change_row, change.change_time)] * 2
    return _listed(
        entry, [*map(node_name, named_nodes(alarm))], [change.change_row, change.change_row + 1], times
    )


def _difference(
    difference: Difference, number: int, contrast: Contrast, seam: int, labels: tuple[str, str]
) -> Item:
    alarm = Alarm(
        row=seam,
        change_row=seam,
        change_interval=(seam, seam),
        statistic=difference.statistic,
        threshold=np.nan,
        scope=("network", "node", "edge")[len(difference.nodes)],
        changes=(difference,) if difference.nodes else (),
    )
    rows = "In the pictures, the second side's rows are counted on from the first's."
    entry = Entry(
        address=address("difference", difference.unit, number),
        kind="difference",
        name=named(f"Difference {number}", difference.unit),
        when="",
        what=describe_difference(difference),
        detail=[Line(f"It has {p_value(difference.p_value)}. {rows}")],
        lane=None,
        rows=[seam, seam],
        paint=partial(contrast.paint, alarm, labels),
    )
    return _listed(entry, [*map(node_name, difference.nodes)], [], [])


def _regime(regime: Regime, name: str, where: str, lane: int | None) -> Item:
    entry = Entry(
        address=where,
        kind="regime",
        name=named(name, regime.unit),
        when=span(regime),
        what=summary.count(regime.stop - regime.start, "row"),
        detail=[],
        lane=lane,
        rows=[regime.start, regime.stop],
        paint=partial(paint_regime, regime, name),
    )
    times = [
        summary.moment(regime.start, regime.start_time),
        summary.moment(regime.stop - 1, regime.stop_time),
    ]
    return _listed(entry, [], [regime.start, regime.stop], times)


def _listed(entry: Entry, names: list[str], rows: list[int], times: list[str]) -> Item:
    when = Cell(entry.when.removeprefix("at "))
    cells = {"Name": Cell(entry.name), "When": when, "What": Cell(entry.what)}
    return Listing(
        address=entry.address,
        addresses=[entry.address],
        cells=cells,
        state=entry.kind,
        names=names,
        lane=entry.lane,
        rows=rows,
        times=times,
    ), entry


def _lane(record: Record, unit: Any, labels: int) -> Lane:
    rows = range(0, len(record), len(record) // labels + 1)
    return Lane(
        unit=None if unit is None else str(unit),
        start=0,
        stop=len(record),
        labels=[(row, short_label(time)) for row in rows if (time := record.time_at(row)) is not None],
    )
