"""The last lines of a long table or an event list, carried over to the file that takes its place."""

from collections.abc import Iterator

import numpy as np

from isingwatch.core.arrays import Json
from isingwatch.reading.entries import ENTRY, Entries, joined
from isingwatch.reading.spacing import series_of
from isingwatch.reading.table import Column

_NAMED = ("node", "unit", "word")


def packed(lines: Column, entries: Entries) -> Json:
    """As a state holds them. Codes mean nothing outside one reading of one file, so names go along."""
    spellings = entries.nodes.known, entries.units.known, dict(enumerate(entries.words))
    saved: Json = {field: lines[field].copy() for field in ENTRY.names or ()}
    for field, names in zip(_NAMED, spellings, strict=True):
        codes, saved[field] = np.unique(lines[field], return_inverse=True)
        saved[f"{field}s"] = [names.get(code, "") for code in codes.tolist()]
    return saved


def unpacked(saved: Json, entries: Entries) -> Column:
    def word(text: str) -> int:
        return entries.words.setdefault(text, len(entries.words))

    lines = np.zeros(len(saved["time"]), ENTRY)
    for field in ENTRY.names or ():
        lines[field] = saved[field]
    for field, code in zip(_NAMED, (entries.nodes.code, entries.units.code, word), strict=True):
        lines[field] = np.array([max(code(name), 0) for name in saved[f"{field}s"]])[saved[field]]
    return lines


def merged(carried: Column, parts: Iterator[Column]) -> Iterator[Column]:
    """The parts of a sorted file, with those of the carried lines that it does not have itself."""
    for part in parts:
        is_due = carried["time"] <= part["time"][-1]
        if is_due.any():
            due, carried = carried[is_due], carried[~is_due]
            own = set(_keys(part))
            both = joined(due[[key not in own for key in _keys(due)]], part)
            part = both[np.argsort(both["time"], kind="stable")]
        yield part


def _keys(lines: Column) -> Iterator[tuple[float, int]]:
    return zip(lines["time"].tolist(), series_of(lines).tolist(), strict=True)
