"""The labels in the name of a Prometheus series, and a fleet whose units one of those labels names."""

import json
import re
from contextlib import suppress
from dataclasses import replace

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.errors import InputError
from isingwatch.reading.cells import listed
from isingwatch.reading.prometheus_reply import METRIC, series_name
from isingwatch.reading.table import Table

_PAIR = r'([^{}=,"]+)=("(?:\\.|[^"\\])*")'
_SERIES = re.compile(rf"([^{{}}]*)\{{((?:{_PAIR}(?:,|(?=\}})))*)\}}")


def labels_of(name: Node) -> dict[str, str]:
    """The inverse of `series_name`. Any other name has none."""
    with suppress(ValueError):
        if found := _SERIES.fullmatch(str(name)):
            pairs = {label: json.loads(value) for label, value in re.findall(_PAIR, found[2])}
            return ({METRIC: found[1]} if found[1] else {}) | pairs
    return {}


def require_label(table: Table, label: str) -> None:
    known = dict.fromkeys(own for name in table.labels for own in labels_of(name) if own != METRIC)
    if label not in known:
        others = f"theirs are {listed(known)}" if known else "they have none"
        raise InputError(f"by names the label {label!r}, which no series has; {others}")


def by_label(table: Table, label: str) -> Table:
    """A row for each time and each value of the label that has a sample then, with a column that holds it.

    The series lose that label, so that all units have like columns. Those that lack it go to every unit.
    """
    units: dict[str | None, dict[Node, int]] = {None: {}}
    for position, name in enumerate(table.labels):
        labels = labels_of(name)
        unit = labels.pop(label, None)
        units.setdefault(unit, {})[name if unit is None else series_name(labels)] = position
    shared, series = units.pop(None), np.asarray(table.columns)
    names = sorted({name for own in (shared, *units.values()) for name in own}, key=str)
    places = {name: place for place, name in enumerate(names)}
    sampled = np.array([(series[list(own.values())] > -np.inf).any(axis=0) for own in units.values()])
    times, owners = np.nonzero(sampled.reshape(len(units), len(table)).T)
    cells = np.full((len(names), len(times)), np.nan)
    for owner, own in enumerate(units.values()):
        rows, own = np.flatnonzero(owners == owner), shared | own
        for name, position in own.items():
            cells[places[name], rows] = series[position, times[rows]]
    return replace(
        table,
        columns=[*cells, np.array(list(units), object)[owners]],
        names=(*names, label),
        index=np.asarray(table.index)[times],
    )
