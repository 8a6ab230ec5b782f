"""Whether the condition of `when` holds in each of a unit's rows, and has held for as long as `settle`."""

from typing import NamedTuple

import numpy as np

from isingwatch.core.arrays import Flags, Floats
from isingwatch.core.durations import microseconds
from isingwatch.core.settings import Settings
from isingwatch.reading.stamps import INSTANT


class Holding(NamedTuple):
    """After the latest row. It never changes: `after` returns its successor."""

    when: str | None = None
    truths: tuple[float, ...] = ()
    """Of each clause. They stand through empty cells, as a logger may write a state only when it changes."""
    rows: int = 0
    since: float = np.nan
    """For how many rows it has held, and from which instant."""

    def after(self, truths: Floats, stamps: Floats | None, settings: Settings) -> tuple[Flags, "Holding"]:
        """Which of these rows are to be watched. `truths` is row x clause."""
        past = self if self.when == settings.when else Holding(settings.when, (0.0,) * truths.shape[1])
        known = _carried(np.vstack([past.truths, truths]))[1:]
        holds, count = known.all(axis=1), np.arange(1, len(truths) + 1)
        rows = count - np.maximum.accumulate(np.where(holds, -past.rows, count))
        instants = np.full(len(truths), np.nan) if stamps is None else stamps[:, INSTANT]
        # Each run of rows that hold is timed from the first of them that has a time.
        timed = np.cumsum(np.append(past.since == past.since, holds & (instants == instants)))[1:]
        timed -= np.maximum.accumulate(np.where(holds, 0, timed))
        starts = np.where(holds, np.where(timed == 1, instants, np.nan), np.inf)
        since = _carried(np.append(past.since, starts)[:, None])[1:, 0]
        if span := microseconds(settings.settle):
            is_settled = instants - since >= span
        else:
            is_settled = rows > int(str(settings.settle or 0))
        latest = float(since[-1]) if timed[-1] else np.nan
        return holds & is_settled, Holding(settings.when, tuple(known[-1].tolist()), int(rows[-1]), latest)


def _carried(cells: Floats) -> Floats:
    """With each empty cell filled from above."""
    sources = np.maximum.accumulate(np.where(cells == cells, np.arange(len(cells))[:, None], 0))
    return np.take_along_axis(cells, sources, axis=0)
