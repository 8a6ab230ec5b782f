"""Some rows of one unit, as numbers, with their times."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import EXCLUDED, Flags, Floats, Integers, Json, Values
from isingwatch.core.errors import InputError
from isingwatch.reading.cells import identifier, is_missing
from isingwatch.reading.dates import ZONED, label
from isingwatch.reading.intake import Batch
from isingwatch.reading.stamps import Scale
from isingwatch.reading.table import Column, Faults
from isingwatch.timing.covers import Cover, Covers, covered_cells, restored_covers, runs_of, saved_covers

MOST_UNITS = 20_000


class Rows:
    __slots__ = ("arrived", "covers", "labels", "naming", "stamps", "values")

    def __init__(
        self,
        values: Values,
        naming: "Naming",
        arrived: Integers,
        labels: Column | None,
        stamps: Floats | None,
        covers: Covers | None = None,
    ) -> None:
        """`arrived` is each row's number in the input, among those of all units.

        `covers` says which of the blank cells were excluded, if any were.
        """
        self.values, self.naming, self.arrived = values, naming, arrived
        self.labels, self.stamps, self.covers = labels, stamps, covers

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "Rows":
        labels = None if self.labels is None else self.labels[rows]
        stamps = None if self.stamps is None else self.stamps[rows]
        covers = None if self.covers is None else self.covers[rows]
        return Rows(self.values[rows], self.naming, self.arrived[rows], labels, stamps, covers)

    def copy(self) -> "Rows":
        """To keep: the values may be the caller's own array."""
        labels, stamps = (None if each is None else each.copy() for each in (self.labels, self.stamps))
        return Rows(self.values.copy(), self.naming, self.arrived.copy(), labels, stamps, self.covers)

    def covered(self, within: Flags, cover: Cover) -> "Rows":
        """With these of its rows excluded, in the cover's columns."""
        covers = np.full(len(self), None) if self.covers is None else self.covers.copy()
        merged = {old: cover.over(old) for old in set(covers[within].tolist())}
        covers[within] = [merged[old] for old in covers[within].tolist()]
        values = np.where(within[:, None] & cover.columns(self.naming.names), np.nan, self.values)
        return Rows(values, self.naming, self.arrived, self.labels, self.stamps, covers)

    @property
    def left_out(self) -> Flags:
        """The rows that are excluded whole. To a learned watcher they are a gap in time."""
        flags = np.zeros(len(self), np.bool_)
        for rows, cover in runs_of(self.covers):
            flags[rows] = not cover.entries
        return flags

    def marked_values(self, names: Sequence[Node]) -> Values:
        """As `values_of`, but with `EXCLUDED` where that is why a cell is blank."""
        values = self.values_of(names)
        return (
            values if self.covers is None else np.where(covered_cells(self.covers, names), EXCLUDED, values)
        )

    def values_of(self, names: Sequence[Node]) -> Values:
        """Missing where it has no such column."""
        own = self.naming.names
        if names is own or names == own:
            return self.values
        columns = {name: column for column, name in enumerate(own)}
        sources = np.array([columns.get(name, -1) for name in names], np.int64)
        return np.where(sources < 0, np.nan, self.values[:, sources])

    def state(self) -> Json:
        labels: Any = self.labels
        if labels is not None and labels.dtype == object:
            labels = [label(each) for each in labels]
        names, categories, scale = self.naming
        naming = [list(names), [[name, list(words)] for name, words in categories.items()], scale]
        return {
            "values": self.values,
            "naming": naming,
            "arrived": self.arrived,
            "labels": labels,
            "stamps": self.stamps,
            "covers": saved_covers(self.covers),
        }

    @classmethod
    def restored(cls, state: Json) -> "Rows":
        (names, categories, scale), labels = state["naming"], state["labels"]
        naming = Naming(tuple(names), dict(categories), scale and Scale(*scale))
        labels = np.array(labels, object) if isinstance(labels, list) else labels
        covers = restored_covers(state.get("covers", []), len(state["values"]))
        return cls(state["values"], naming, state["arrived"], labels, state["stamps"], covers)


class Naming(NamedTuple):
    """What the numbers stand for."""

    names: tuple[Node, ...]
    categories: Mapping[Node, Sequence[str]]
    scale: Scale | None


class Pile(NamedTuple):
    """Rows that wait. Adding to it leaves the old pile as it was, and copies none of its rows."""

    top: Rows
    under: "Pile | None"
    rows: int

    @classmethod
    def on(cls, under: "Pile | None", rows: Rows) -> "Pile":
        return cls(rows.copy(), under, len(rows) + (under.rows if under else 0))

    def joined(self) -> Rows:
        pile: Pile | None = self
        parts = []
        while pile is not None:
            parts.append(pile.top)
            pile = pile.under
        return joined(parts[::-1])

    def state(self) -> Json:
        return self.joined().state()

    @classmethod
    def restored(cls, state: Json | None) -> "Pile | None":
        return (state and cls.on(None, Rows.restored(state))) or None


def joined(parts: Sequence[Rows]) -> Rows:
    """With every column that any of them has."""
    if len(parts) == 1:
        return parts[0]
    names = tuple(
        dict.fromkeys(name for own in dict.fromkeys(part.naming.names for part in parts) for name in own)
    )
    values = np.concatenate([part.values_of(names) for part in parts])
    arrived, naming = np.concatenate([part.arrived for part in parts]), parts[-1].naming._replace(names=names)
    covers = None
    if any(part.covers is not None for part in parts):
        covers = np.concatenate([np.full(len(p), None) if p.covers is None else p.covers for p in parts])
    if all(part.stamps is None for part in parts):
        return Rows(values, naming, arrived, None, None, covers)
    labels = [np.full(len(part), None) if part.labels is None else part.labels for part in parts]
    if len({each.dtype for each in labels}) > 1:
        labels = [
            np.array([label(cell) for cell in each], object) if each.dtype == ZONED else each.astype(object)
            for each in labels
        ]
    stamps = [np.full((len(part), 2), np.nan) if part.stamps is None else part.stamps for part in parts]
    return Rows(values, naming, arrived, np.concatenate(labels), np.concatenate(stamps), covers)


def rows_of_units(batch: Batch, faults: Faults) -> list[tuple[Node | None, Rows]]:
    """In the order of the units' first rows. The unit is None without `by`."""
    intake, count, clock = batch.intake, len(batch.values), batch.intake.clock
    naming = Naming(intake.names or (), intake.words, clock.scale if clock else None)
    rows = Rows(batch.values, naming, np.arange(intake.rows - count, intake.rows), batch.times, batch.stamps)
    if batch.units is None:
        return [(None, rows)]
    cells = batch.units.tolist()
    spellings = {cell: unit_of(cell) for cell in dict.fromkeys(cells)}
    numbers = {unit: number for number, unit in enumerate(dict.fromkeys(spellings.values()))}
    check_unit_count(len(numbers))
    if len(numbers) == 1:
        units = dict.fromkeys(numbers, rows)
    else:
        owners = np.fromiter(
            map({cell: numbers[unit] for cell, unit in spellings.items()}.get, cells), np.int64
        )
        rows, bounds = rows[np.argsort(owners, kind="stable")], np.cumsum(np.bincount(owners)).tolist()
        units = {
            unit: rows[start:stop]
            for unit, (start, stop) in zip(numbers, pairwise([0, *bounds]), strict=True)
        }
    for row in units.pop(None).arrived.tolist() if None in units else ():
        if not faults.add(
            row - faults.first_row, "the column that by names is empty", outcome="the row is left out"
        ):
            break
    return list(units.items())


def check_unit_count(count: int) -> None:
    if count > MOST_UNITS:
        raise InputError(f"by names a column with more than {MOST_UNITS:,} values, too many units to watch")


def unit_of(cell: Any) -> Node | None:
    """A file's "2" and a frame's 2.0 are one unit. Words such as NA may well name one."""
    name = identifier(cell)
    if not name or (not isinstance(cell, str) and is_missing(cell)):
        return None
    return int(name) if name.isascii() and name.isdigit() and str(int(name)) == name else name
