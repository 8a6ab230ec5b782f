"""What long tables and event lists share: their lines are held until they make whole rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import chain

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Floats, Integers
from isingwatch.reading.arrivals import Arrivals, check_oldest_first
from isingwatch.reading.carrying import merged, packed, unpacked
from isingwatch.reading.cells import distinct
from isingwatch.reading.context import ReadContext
from isingwatch.reading.entries import ENTRY, Entries, joined
from isingwatch.reading.sorting import in_time_order
from isingwatch.reading.spacing import Spacing, series_of, turns_of
from isingwatch.reading.table import Column, Table

_OPENING_READINGS = 16
"""Of each node, from which the spacing of a stream is judged. A finished file can show more."""
_LONGEST_OPENING = 1 << 16
_SPARE_NAMES = 1000


class Pivot(ABC):
    """A row is given once a later one has begun, or the input has ended for good."""

    def __init__(self, tables: Callable[[], Iterable[Table]], context: ReadContext) -> None:
        self._context = context
        self._entries = Entries(context, tables)
        self._spacing = Spacing(np.inf)
        self._span: tuple[float, float] | None = None
        self._notes: list[str] = []
        self._started = False

    def __iter__(self) -> Iterator[Table]:
        context = self._context
        # A file is read through first, to learn its nodes. A pipe, or a file that is still young,
        # is given time to show them while no row can alarm yet.
        parts = iter(self._entries) if context.is_pipe else in_time_order(self._entries, self._note_span)
        if context.bookmark and context.bookmark.prologue:
            parts = merged(unpacked(context.bookmark.prologue, self._entries), parts)
        fresh = context.bookmark is not None and not context.bookmark.resumes
        patience = context.patience if context.is_pipe or fresh else 0
        held, length = yield from self._opening(parts)
        if not len(held):
            return
        arrivals = (
            Arrivals(self._spacing, held[:length], context) if context.is_pipe or context.growing else None
        )
        parts, held, latest = chain([held], parts), held[:0], held[:0]
        # The next file of a long table may be too short to show its spacing by itself.
        spare = 2 * (length or 0) if context.layout.long else 0
        for part in parts:
            if not context.is_pipe and context.stopping():
                return
            part = arrivals.in_step(part) if arrivals else part
            held = recent = joined(held, part)
            if not len(part) or (patience and self._count_rows(held) <= patience):
                latest = held if patience else latest
                yield Table([])
                continue
            held, patience = (yield from self._rows(held, final=False)), 0
            if context.growing:
                latest = joined(latest, part)[-2 * (spare + len(held)) :]
            if arrivals and context.is_pipe and len(self._entries.nodes.known) > _SPARE_NAMES:
                self._forget(np.unique(joined(recent, arrivals.doubted())["node"]))
        if context.growing:
            waiting = "The training rows are" if patience else "The last time may be"
            context.found(f"{waiting} incomplete, and left for the next run.")
            latest = latest[self._spacing.row_ends(latest) > len(latest) - spare - len(held)]
            self._carry(joined(latest, arrivals.doubted()) if arrivals else latest)
        elif not context.stopping():
            yield from self._rows(joined(held, arrivals.last_lines()) if arrivals else held, final=True)

    def _opening(self, parts: Iterator[Column]) -> Generator[Table, None, tuple[Column, int | None]]:
        """Hold lines until they show their spacing. Gives none if they must wait for another run."""
        context, held, length = self._context, np.zeros(0, ENTRY), None
        for part in parts:
            held = joined(held, part)
            if len(part) and (length := self._opening_length(held)):
                break
            yield Table([])
        if context.growing and len(held) and not length:
            context.found("The training rows are incomplete, and left for the next run.")
            self._carry(held)
        if not len(held) or (not length and (context.growing or context.stopping())):
            return held[:0], None
        if context.is_pipe:
            check_oldest_first(held[:length])
        self._spacing = self._judge(held[:length])
        self._entries.opening = None
        return held, length

    def _carry(self, lines: Column) -> None:
        if self._context.bookmark and len(lines) and not self._context.stopping():
            self._context.bookmark.epilogue = packed(lines, self._entries)

    def _opening_length(self, entries: Column) -> int | None:
        """It must not depend on how much has come so far, or a stream's rows would."""
        if self._context.is_pipe or self._context.growing:
            series = np.cumsum(turns_of(series_of(entries[:_LONGEST_OPENING])) == 0)
            enough = np.cumsum(series > 1) >= _OPENING_READINGS * series
            if enough.any():
                return int(enough.argmax()) + 1
        length = max(_LONGEST_OPENING, _OPENING_READINGS * len(self._entries.nodes.known))
        return length if len(entries) >= length else None

    @abstractmethod
    def _judge(self, opening: Column) -> Spacing: ...

    @abstractmethod
    def _count_rows(self, entries: Column) -> float: ...

    @abstractmethod
    def _rows(self, entries: Column, *, final: bool) -> Generator[Table, None, Column]:
        """The rows that are complete. Returns the entries of the others."""

    def _note_span(self, earliest: float, latest: float) -> None:
        self._span = (earliest, latest)

    def _forget(self, recent: Integers) -> None:
        """So that a stream whose nodes come and go has flat memory. A node that comes back is named anew."""
        if len(self._entries.nodes.known) > 2 * len(recent) + _SPARE_NAMES:
            self._entries.nodes.keep_only(recent.tolist())

    def _places(self, nodes: Column) -> Column:
        """Each node's column."""
        known = self._entries.nodes.known
        if next(reversed(known)) == len(known) - 1:
            return nodes
        return np.searchsorted(np.fromiter(known, np.int64, len(known)), nodes)

    def _table(
        self,
        columns: list[Column] | Column,
        times: Floats,
        offsets: Column | int = 0,
        more_names: tuple[Node, ...] = (),
    ) -> Table:
        context, names = self._context, tuple(self._entries.nodes.known.values())
        if not self._started:
            layout = context.layout
            kind = f"Events are counted in bins of {layout.bin}" if layout.events else "The table is long"
            context.found(f"{kind}, with {len(names):,} nodes.")
        if self._span and self._span[1] > self._span[0]:
            context.fraction = max(times[-1] - self._span[0], 0) / (self._span[1] - self._span[0])
        notes, self._notes, self._started = tuple(self._notes), [], True
        return Table(
            columns,
            distinct((*more_names, *names)),
            index=self._entries.labels(times, offsets),
            index_name=self._entries.time_name,
            index_is_time=True,
            sparse=True,
            counts=bool(context.layout.events),
            notes=notes,
        )
