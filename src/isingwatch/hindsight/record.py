"""A finished table, as it was read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Floats, Integers
from isingwatch.predict.columns.splits import refuse_huge_units
from isingwatch.reading.dates import label
from isingwatch.reading.table import Column
from isingwatch.timing.recording import Recording


@dataclass(frozen=True, eq=False)
class Record:
    values: Floats
    """Row x column, with NaN for missing. A category is its position among the column's `categories`."""
    names: tuple[Node, ...]
    times: Column | None
    categories: Mapping[int, Sequence[str]]
    places: Integers
    """Of each row on the clock, which also counts the gaps in time. Any cycle starts at place 0."""

    @classmethod
    def of(cls, recording: Recording) -> "Record":
        rows = recording.rows
        names, words = rows.naming.names, rows.naming.categories
        refuse_huge_units(rows.values, names)
        categories = {column: words[name] for column, name in enumerate(names) if words.get(name)}
        return cls(np.asarray(rows.values, float), names, rows.labels, categories, recording.places)

    def __len__(self) -> int:
        return len(self.values)

    def time_at(self, row: int) -> str | int | float | None:
        return None if self.times is None else label(self.times[row])

    def row_at(self, place: int) -> int:
        """The first at or after it."""
        return int(self.places.searchsorted(place))

    def without(self, column: int) -> "Record":
        return replace(
            self,
            values=np.delete(self.values, column, axis=1),
            names=self.names[:column] + self.names[column + 1 :],
            categories={
                own - (own > column): words for own, words in self.categories.items() if own != column
            },
        )
