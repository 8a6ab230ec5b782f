"""Putting the two sides of a comparison into one record."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Floats, Integers
from isingwatch.core.errors import InputError
from isingwatch.core.settings import Settings
from isingwatch.core.words import list_names
from isingwatch.hindsight.record import Record
from isingwatch.learned.reference import best_phase
from isingwatch.learned.values.features import robust
from isingwatch.learned.values.features.past import REACH

_BETWEEN_TRIALS = 4


class Sides(NamedTuple):
    record: Record
    before: Integers
    after: Integers
    """Rows of the record."""
    trials: Integers | None = None
    """For each row of the record, the number of its trial."""


class Joined(NamedTuple):
    record: Record
    parts: Integers
    """For each row, the part that it came from, or -1 for a blank row between two."""
    notes: list[str]


def join(parts: Sequence[Record], settings: Settings, *, as_trials: bool) -> Joined:
    """With blank rows between them, so that nothing is predicted from one into the next.

    Columns are matched by name. Trials all start at one phase of a period, and a second table where it fits.
    """
    names = tuple(name for name in parts[0].names if all(name in part.names for part in parts))
    lacking = list(dict.fromkeys(name for part in parts for name in part.names if name not in names))
    if not names or not all(isinstance(name, str) for name in lacking):
        raise InputError(f"the two sides must have the same columns, and only one has {list_names(lacking)}")
    categories = {column: words for column, name in enumerate(names) if (words := _words(parts, name))}
    tables = [_recoded(part, names, categories) for part in parts]

    period, starts = settings.period_rows or 1, [0]
    for previous, table in pairwise(tables):
        start = (
            starts[-1] + len(previous) + (max(_BETWEEN_TRIALS, settings.lags or 0) if as_trials else REACH)
        )
        phase = 0 if as_trials or period == 1 else _phase(previous, table, period)
        starts.append(start + (phase - start) % period)
    values = np.full((starts[-1] + len(tables[-1]), len(names)), np.nan)
    owners, times = np.full(len(values), -1), np.full(len(values), None, object)
    for index, (part, table, start) in enumerate(zip(parts, tables, starts, strict=True)):
        values[start : start + len(table)], owners[start : start + len(table)] = table, index
        if part.times is not None:
            times[start : start + len(table)] = list(part.times)
    has_times = any(part.times is not None for part in parts)
    notes = [f"Left out (on one side only): {list_names(lacking)}."] * bool(lacking)
    return Joined(Record(values, names, times if has_times else None, categories), owners, notes)


def without(record: Record, column: int) -> Record:
    return replace(
        record,
        values=np.delete(record.values, column, axis=1),
        names=record.names[:column] + record.names[column + 1 :],
        categories={own - (own > column): words for own, words in record.categories.items() if own != column},
    )


def _words(parts: Sequence[Record], name: Node) -> list[str]:
    """Of all parts. Each has numbered its own."""
    own = [part.categories.get(part.names.index(name)) for part in parts]
    for part, words in zip(parts, own, strict=True):
        if any(own) and not words and not np.isnan(part.values[:, part.names.index(name)]).all():
            raise InputError(f"the column {name!r} holds words on one side, and numbers on the other")
    return list(dict.fromkeys(word for words in own for word in words or ()))


def _recoded(part: Record, names: tuple[Node, ...], categories: dict[int, list[str]]) -> Floats:
    places = {name: place for place, name in enumerate(part.names)}
    values = part.values[:, [places[name] for name in names]]
    for column, words in categories.items():
        codes = np.array(
            [*(words.index(word) for word in part.categories.get(places[names[column]], ())), np.nan]
        )
        values[:, column] = codes[np.nan_to_num(values[:, column], nan=-1).astype(np.int64)]
    return values


def _phase(first: Floats, second: Floats, period: int) -> int:
    """Of the second's first row, if the first's is 0. A shift in level must not pass for one in phase."""
    centred = [table - robust.means(table) for table in (first, second)]
    return best_phase(centred[0], len(first), centred[1], period, len(first) % period)
