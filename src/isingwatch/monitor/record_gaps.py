"""The stretches of a run in which nothing, or some column, could be watched."""

from collections.abc import Callable, Sequence
from typing import Any, TypedDict

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Flags, Integers

MOST_GAPS = 1000
SPACINGS_IN_A_SILENCE = 20
_ROWS_BEFORE_ANY_VALUE = 10
"""A column is taken to have a value in so many rows, until it shows how often it has one."""


class GapsState(TypedDict):
    blind: list[list[int]]
    blind_rows: int
    outages: list[list[Any]]
    silences: list[list[Any]]
    counts: Integers


class Gaps:
    """Past `MOST_GAPS` of a kind, the shortest or the oldest are forgotten."""

    def __init__(self) -> None:
        self.blind: list[list[int]] = []
        """Stretches `start:stop` after training in which no change could have been seen."""
        self.blind_rows = 0
        self.outages: list[list[Any]] = []
        """The latest rows that came long after the one before, each with the times of both."""
        self._silences: list[list[Any]] = []
        self._counts: Integers = np.zeros((3, 0), np.int64)
        """For each column: its rows, its values, and the rows since its last value."""

    def take_blind(self, first_row: int, blind: Flags) -> None:
        if not blind.any():
            return
        self.blind_rows += int(blind.sum())
        edges = first_row + np.flatnonzero(np.diff(blind, prepend=False, append=False))
        found = edges.reshape(-1, 2).tolist()
        if found and self.blind and self.blind[-1][1] == found[0][0]:
            found[0][0] = self.blind.pop()[0]
        self.blind = _longest(self.blind + found)

    def take_places(self, first_row: int, places: Integers, time_at: Callable[[int], Any]) -> None:
        late = first_row + 1 + np.flatnonzero(np.diff(places) > SPACINGS_IN_A_SILENCE)[-MOST_GAPS:]
        found = [[row, time_at(row - 1), time_at(row)] for row in late.tolist()]
        self.outages = (self.outages + found)[-MOST_GAPS:]

    def take_missing(self, first_row: int, missing: Flags, names: Sequence[Node]) -> None:
        rows, values, waiting = self._counts
        rows += len(missing)
        values += len(missing) - np.count_nonzero(missing, axis=0)
        gappy = np.flatnonzero(missing.any(axis=0) | (waiting > 0))
        if not len(gappy):
            return
        # A run that was open takes the row before these as its first, and is then lengthened.
        runs = np.column_stack([waiting[gappy] > 0, missing[:, gappy].T])
        places, edges = np.nonzero(np.diff(runs, prepend=False, append=False))
        columns, starts, stops = gappy[places[::2]], edges[::2] - 1, edges[1::2] - 1
        starts = np.where(starts < 0, -waiting[columns], starts)
        is_open = stops == len(missing)
        waiting[:] = 0
        waiting[columns[is_open]] = (stops - starts)[is_open]
        ended = np.column_stack([first_row + starts, first_row + stops, columns])
        ended = ended[~is_open & self._is_silence(columns, stops - starts)].tolist()
        self._silences = _longest(self._silences + [[start, stop, names[at]] for start, stop, at in ended])

    def silences(self, names: Sequence[Node], stop: int) -> list[list[Any]]:
        """`start`, `stop` and name, wherever a column had no value for far longer than usual."""
        waiting = self._counts[2]
        silent = np.flatnonzero(self._is_silence(np.arange(len(waiting)), waiting)).tolist()
        return self._silences + [[stop - int(waiting[column]), stop, names[column]] for column in silent]

    def rearrange(self, places: Integers) -> None:
        """`places` says where each column was, with -1 for a new one."""
        self._counts = np.column_stack([self._counts, np.zeros(3, np.int64)])[:, places]

    def state(self) -> GapsState:
        return {
            "blind": self.blind,
            "blind_rows": self.blind_rows,
            "outages": self.outages,
            "silences": self._silences,
            "counts": self._counts.copy(),
        }

    def restore(self, state: GapsState) -> None:
        self.blind, self.blind_rows = list(state["blind"]), state["blind_rows"]
        self.outages, self._silences, self._counts = (
            state["outages"],
            state["silences"],
            state["counts"].copy(),
        )

    def _is_silence(self, columns: Integers, lengths: Integers) -> Flags:
        rows, values, _ = self._counts[:, columns]
        spacings = (rows - lengths + _ROWS_BEFORE_ANY_VALUE) / (values + 1)
        return np.asarray(lengths >= SPACINGS_IN_A_SILENCE * np.maximum(spacings, 1))


def _longest(stretches: list[list[Any]]) -> list[list[Any]]:
    if len(stretches) <= MOST_GAPS:
        return stretches
    # The last may still be growing.
    kept = sorted(stretches[:-1], key=lambda each: each[1] - each[0])[-MOST_GAPS // 2 :]
    return [*sorted(kept, key=lambda each: each[0]), stretches[-1]]
