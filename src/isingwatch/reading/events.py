"""Event lists, as counts in bins of time."""

from collections.abc import Generator

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.core.durations import SECOND
from isingwatch.core.errors import InputError
from isingwatch.reading.dates import label
from isingwatch.reading.limits import MOST_BINS, piece_rows
from isingwatch.reading.pivot import Pivot
from isingwatch.reading.spacing import Spacing
from isingwatch.reading.table import Column, Table


class EventBins(Pivot):
    """Every bin is a row, though it be empty."""

    def _opening_length(self, entries: Column) -> int | None:
        return 64 if len(entries) >= 64 else None if self._context.is_pipe else len(entries)

    def _judge(self, opening: Column) -> Spacing:
        if self._context.settings.by is not None:
            raise InputError(
                "by cannot part a list of events: name the nodes by two columns, as in TIME,UNIT+NODE"
            )
        return Spacing(self._width, edge=0)

    @property
    def _width(self) -> float:
        width = float(self._context.layout.bin or 1)
        return round(width * SECOND) if self._entries.dated else width

    def _bins(self, entries: Column) -> Floats:
        return np.round(self._spacing.keys(entries["time"]) / self._width)

    def _count_rows(self, entries: Column) -> float:
        return float(np.ptp(self._bins(entries))) + 1

    def _note_span(self, earliest: float, latest: float) -> None:
        super()._note_span(earliest, latest)
        if latest - earliest > MOST_BINS * self._width:
            first, last = map(label, self._entries.labels(np.array([earliest, latest])))
            raise InputError(
                f"the events from {first} to {last} make more than the limit of {MOST_BINS:,} bins: "
                "give a wider --bin"
            )

    def _rows(self, entries: Column, *, final: bool) -> Generator[Table, None, Column]:
        all_bins = self._bins(entries)
        if (np.diff(all_bins) > MOST_BINS).any():
            raise InputError(f"a gap between events makes more than the limit of {MOST_BINS:,} bins")
        width = len(self._entries.nodes.known)
        size = piece_rows(width)
        # A pipe's clock may have been put back, and then the bins begin again.
        restarts = np.flatnonzero(np.diff(all_bins) < 0) + 1
        runs = list(zip(np.split(all_bins, restarts), np.split(entries["node"], restarts), strict=True))
        for count, (bins, nodes) in enumerate(runs, 1):
            end = bins[-1] + (final or count < len(runs))
            for first in np.arange(bins[0], end, size):
                rows = np.arange(first, min(first + size, end))
                part = slice(np.searchsorted(bins, first), np.searchsorted(bins, rows[-1], "right"))
                cells = (bins[part] - first).astype(np.int64) * width + self._places(nodes[part])
                counts = np.bincount(cells, minlength=len(rows) * width).reshape(len(rows), width)
                yield self._table(counts.T, np.round(rows * self._width, 9))
        return entries[len(entries) - np.count_nonzero(runs[-1][0] == all_bins[-1]) :]
