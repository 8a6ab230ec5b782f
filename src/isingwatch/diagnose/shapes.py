"""Telling a stretch that is unlike any before it, and following it until it is over."""

from typing import Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from isingwatch.core.alarm import Alarm, Change, Kind, Network
from isingwatch.core.arrays import Floats
from isingwatch.core.watcher import Context
from isingwatch.detect.history import History
from isingwatch.detect.novelty.search import LONG, SHORT
from isingwatch.detect.novelty.severity import Discord
from isingwatch.diagnose import ranking
from isingwatch.diagnose.findings import Finding, Tracer
from isingwatch.diagnose.readings import OFF, readings_of
from isingwatch.stats.naming import rounded

_LIBRARY, _ROWS_BEFORE = 1024, 256


def finding_of_discord(discord: Discord, history: History, context: Context, threshold: float) -> Finding:
    """It ends with the last row. `threshold` is the one on whose scale statistics are shown."""
    stop, columns = history.stop, discord.columns[: ranking.MOST_CHANGES]
    first = max(stop - LONG, 0)
    library, stretch = (
        readings_of(history, columns[0], *rows) for rows in ((first - _LIBRARY, first), (first, stop))
    )
    tracers: list[Tracer] = []
    start = first
    if len(library) >= 4 * LONG and len(stretch) > SHORT:
        # The first of its short stretches that is at least half as novel as the most novel.
        distances = _distances(stretch, library, SHORT)
        start = max(
            stop - len(distances) + int((distances >= distances.max() / 2).argmax()) - SHORT // 2, first
        )
        half = len(library) * 3 // 4
        usual = np.quantile(_distances(library[half:], library[:half], LONG), 0.9)
        novel = _distances(np.append(library, stretch)[-LONG:], library, LONG).item()
        tracers.append(
            ShapeTracer(history, context, [columns[0], library, max((usual + novel) / 2, 1.25 * usual)])
        )
    changes = (_change(history, context, column, start - _ROWS_BEFORE, start, stop) for column in columns)
    alarm = Alarm(
        row=stop - 1,
        change_row=start,
        statistic=threshold * max(discord.score / max(discord.threshold, 1e-9), 1),
        threshold=threshold,
        scope="network" if len(discord.columns) >= ranking.many(len(context.names)) else "node",
        changes=tuple(filter(None, changes)),
        change_interval=(first, max(stop - 2, start)),
        suspects=ranking.suspects(context.names[column] for column in discord.columns),
    )
    return Finding(alarm, discord.columns, tracers)


def _change(
    history: History, context: Context, column: int, first: int, start: int, stop: int
) -> Change | None:
    """By its level if that moved plainly, and otherwise by the size of its steps."""
    before, after = (readings_of(history, column, *rows) for rows in ((first, start), (start, stop)))
    if min(len(before), len(after)) < 2:
        return None
    name, levels = (context.names[column],), (np.median(before), after.mean())
    if abs(levels[1] - levels[0]) > max(before.std(), after.std()) / 2:
        return Change(name, "shifted", *rounded(*levels), measure="level")
    old, new = rounded(*(np.sqrt(np.mean(np.diff(side) ** 2)) for side in (before, after)))
    kind: Kind = "noisier" if new > old else "quieter"
    return Change(name, kind, old, new, measure="step size")


def _distances(series: Floats, library: Floats, length: int) -> Floats:
    """From each stretch of the series to the nearest in the library."""
    centre, unit = library.mean(), max(np.ptp(np.append(library, series)), 1e-300)
    own, known = (sliding_window_view((each - centre) / unit, length) for each in (series, library))
    squares = (known**2).sum(axis=1) - 2 * own @ known.T
    return np.asarray(unit * np.sqrt(np.maximum(squares.min(axis=1) + (own**2).sum(axis=1), 0) / length))


class ShapeTracer:
    """A row is off if the stretch that it ends is further than a limit from all of a library."""

    kind: Literal["shape"] = "shape"

    def __init__(self, history: History, context: Context, signature: list[Any]) -> None:
        self._history, self._context, self.signature = history, context, signature
        self._column, self._library, self._limit = signature

    def series(self, start: int, stop: int) -> Floats:
        cells = self._history.raw.rows(start - 2 * LONG, stop)[:, self._column]
        rows, series = np.flatnonzero(cells == cells), np.full(stop - start + len(cells), np.nan)
        if len(rows) >= LONG:
            is_off = _distances(cells[rows], self._library, LONG) > self._limit
            series[stop - start + rows[LONG - 1 :]] = OFF * is_off
        return series[len(cells) :]

    def retell(self, first: int, start: int, stop: int) -> tuple[tuple[Change, ...], Network | None]:
        change = _change(self._history, self._context, self._column, first, start, stop)
        return (change,) if change else (), None
