"""A finished table, as it was read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Floats
from isingwatch.reading.dates import label
from isingwatch.reading.table import Column


@dataclass(frozen=True, eq=False)
class Record:
    values: Floats
    """Row x column, with NaN for missing. A category is its position among the column's `categories`."""
    names: tuple[Node, ...]
    times: Column | None = None
    categories: Mapping[int, Sequence[str]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    def time_at(self, row: int) -> str | int | float | None:
        return None if self.times is None else label(self.times[row])
