"""Why a row's cells are blank on purpose. Only a learned watcher needs to tell them from missing ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Flags
from isingwatch.core.exclusion import Cause
from isingwatch.core.patterns import chosen

Covers: TypeAlias = NDArray[Any]
"""A `Cover` or None for each row."""


@dataclass(frozen=True)
class Cover:
    cause: Cause
    entries: tuple[Node, ...] = ()
    """Names and patterns, so that it also holds for columns that come later. With none, it is of all."""

    def columns(self, names: Sequence[Node]) -> Flags:
        return chosen(self.entries, names) if self.entries else np.ones(len(names), np.bool_)

    def over(self, other: "Cover | None") -> "Cover":
        if other is None or (other.entries and not self.entries):
            return self
        if not other.entries:
            return other
        return Cover(self.cause, tuple(dict.fromkeys(other.entries + self.entries)))


IDLE = Cover("when")


def runs_of(covers: Covers | None) -> Iterator[tuple[slice, Cover]]:
    start = 0
    for cover, run in groupby([] if covers is None else covers.tolist()):
        stop = start + len(list(run))
        if cover is not None:
            yield slice(start, stop), cover
        start = stop


def covered_cells(covers: Covers, names: Sequence[Node]) -> Flags:
    """Row x column."""
    cells, columns = np.zeros((len(covers), len(names)), np.bool_), dict[Cover, Flags]()
    for rows, cover in runs_of(covers):
        if cover not in columns:
            columns[cover] = cover.columns(names)
        cells[rows] = columns[cover]
    return cells


def saved_covers(covers: Covers | None) -> list[list[Any]]:
    return [[rows.start, rows.stop, cover.cause, list(cover.entries)] for rows, cover in runs_of(covers)]


def restored_covers(saved: list[list[Any]], count: int) -> Covers | None:
    covers = np.full(count, None)
    for start, stop, cause, entries in saved:
        covers[start:stop] = Cover(cause, tuple(entries))
    return covers if saved else None
