"""Long tables and event lists, turned into a row for each time or bin."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.core.errors import InputError
from isingwatch.reading.cells import quoted
from isingwatch.reading.dates import label
from isingwatch.reading.entries import ENTRY, Entries, in_time_order
from isingwatch.reading.limits import MOST_BINS, piece_rows
from isingwatch.reading.table import Column, Table
from isingwatch.reading.visit import Visit


class Pivot:
    """A row is given once a later time has been seen, or the input has ended for good."""

    def __init__(self, tables: Callable[[], Iterable[Table]], visit: Visit) -> None:
        self._visit = visit
        self._entries = Entries(visit, tables)
        self._binned = bool(visit.layout.events)
        self._span: tuple[float, float] | None = None
        self._next_bin: float | None = None

    def __iter__(self) -> Iterator[Table]:
        visit = self._visit
        # A file is read through first, to learn its nodes. A pipe, or a file that is still young,
        # is given time to show them while no row can alarm yet.
        parts = self._as_they_come() if visit.is_pipe else in_time_order(self._entries, self._note_span)
        fresh = visit.bookmark is not None and not visit.bookmark.resumes
        patience = visit.patience if visit.is_pipe or fresh else 0
        held = np.zeros(0, ENTRY)
        for part in parts:
            if not visit.is_pipe and visit.stopping():
                return
            held = np.concatenate([held, part])
            keys = self._keys(held["time"])
            if not len(part) or (patience and self._rows_spanned(keys) < patience):
                yield Table([])
                continue
            complete = int(np.searchsorted(keys, keys[-1]))
            yield from self._rows(held[:complete], keys[:complete], keys[-1])
            held, patience = held[complete:], 0
        if len(held) and not visit.stopping():
            keys = self._keys(held["time"])
            if visit.growing:
                waiting = "The training rows are" if patience else "The last time may be"
                visit.found(f"{waiting} incomplete, and left for the next run.")
            else:
                yield from self._rows(held, keys, keys[-1] + 1)

    @property
    def _width(self) -> float:
        return float(self._visit.layout.bin or 1) * (1e6 if self._entries.dated else 1)

    def _keys(self, times: Floats) -> Floats:
        """What the entries of one row have in common."""
        if not self._binned:
            return times
        with np.errstate(over="ignore", invalid="ignore"):
            bins = times / self._width
            # 0.3 / 0.1 falls just short of 3.
            return np.asarray(np.floor(bins + 2 * np.abs(np.spacing(bins))))

    def _rows_spanned(self, keys: Floats) -> float:
        return float(keys[-1] - keys[0]) if self._binned else len(np.unique(keys)) - 1

    def _note_span(self, earliest: float, latest: float) -> None:
        self._span = (earliest, latest)
        if self._binned and latest - earliest > MOST_BINS * self._width:
            first, last = map(label, self._entries.labels(np.array(self._span)))
            raise InputError(
                f"the events from {first} to {last} make more than the limit of {MOST_BINS:,} bins: "
                "give a wider --bin"
            )

    def _as_they_come(self) -> Iterator[Column]:
        latest = np.zeros(0)
        for part in self._entries:
            keys = np.concatenate([latest, self._keys(part["time"])])
            reached = np.maximum.accumulate(keys)
            late = (keys < reached)[len(latest) :]
            if self._binned and (np.diff(reached) > MOST_BINS).any():
                raise InputError(f"a gap between events makes more than the limit of {MOST_BINS:,} bins")
            if late.any() and self._next_bin is None and keys[1:].max() <= keys[0]:
                raise InputError(
                    f"line {part['line'][late][0]} goes back in time, so the lines seem to come newest "
                    "first. A pipe cannot be turned round: sort it oldest first, or give the file itself"
                )
            for line in part["line"][late]:
                self._visit.malformed(f"line {line} goes back in time", "it is left out")
            latest = reached[-1:]
            yield part[~late]

    def _rows(self, entries: Column, keys: Floats, end: float) -> Iterator[Table]:
        """The rows of these entries, and any empty bins before the key `end`."""
        names = tuple(self._entries.nodes)
        size = piece_rows(len(names))
        if self._next_bin is None and len(keys):
            self._next_bin = keys[0]
            kind = (
                f"Events are counted in bins of {self._visit.layout.bin}"
                if self._binned
                else "The table is long"
            )
            self._visit.found(f"{kind}, with {len(names):,} nodes.")
        if self._next_bin is None:
            return
        if self._binned:
            pieces = (np.arange(k, min(k + size, end)) for k in np.arange(self._next_bin, end, size))
        else:
            times = np.unique(keys)
            pieces = (times[start : start + size] for start in range(0, len(times), size))
        self._next_bin = end
        for row_keys in pieces:
            part = slice(np.searchsorted(keys, row_keys[0]), np.searchsorted(keys, row_keys[-1], "right"))
            cells = np.searchsorted(row_keys, keys[part]) * len(names) + entries["node"][part]
            if self._binned:
                values = np.bincount(cells, minlength=len(row_keys) * len(names))
                row_keys = np.round(row_keys * self._width, 9)
            else:
                values = self._values(entries[part], cells, len(row_keys) * len(names))
            if self._span and self._span[1] > self._span[0]:
                self._visit.fraction = max(row_keys[-1] - self._span[0], 0) / (self._span[1] - self._span[0])
            yield Table(
                values.reshape(len(row_keys), len(names)).T,
                names,
                index=self._entries.labels(row_keys),
                index_name=self._entries.time_name,
                index_is_time=True,
                sparse=True,
                counts=self._binned,
            )

    def _values(self, entries: Column, cells: Column, size: int) -> Column:
        values, words = np.full(size, np.nan), np.zeros(size, np.int32)
        given = ~np.isnan(entries["value"]) | (entries["word"] > 0)
        entries, cells = entries[given], cells[given]
        # Written last to first, so that the earliest line stands and a later one is named.
        values[cells[::-1]], words[cells[::-1]] = entries["value"][::-1], entries["word"][::-1]
        differs = (words[cells] != entries["word"]) | (
            (values[cells] != entries["value"]) & (words[cells] == 0)
        )
        for entry in entries[differs]:
            node = quoted(list(self._entries.nodes)[entry["node"]])
            when = label(self._entries.labels(np.array([entry["time"]]))[0])
            self._visit.malformed(
                f"line {entry['line']} gives {node} a second value for {when}", "it is left out"
            )
        if not words.any():
            return values
        return np.where(words > 0, np.array(list(self._entries.words), object)[words], values)
