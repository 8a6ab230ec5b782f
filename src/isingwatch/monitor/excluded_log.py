"""The rows of one unit that were excluded, for its user and its report."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from typing import Any

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Json
from isingwatch.core.exclusion import ExcludedRows
from isingwatch.core.words import list_names
from isingwatch.timing.covers import Covers, runs_of

MOST_SPANS = 1000
"""Older ones are forgotten, so that memory stops growing."""


class ExcludedLog:
    def __init__(self, unit: Node | None, time_at: Callable[[int], Any]) -> None:
        self.spans: deque[ExcludedRows] = deque(maxlen=MOST_SPANS)
        self.whole_rows = 0
        """How many rows have had all their columns excluded, in forgotten spans too."""
        self._unit, self._time_at = unit, time_at

    def take(self, first_row: int, covers: Covers, names: tuple[Node, ...]) -> None:
        for rows, cover in runs_of(covers):
            start, stop = first_row + rows.start, first_row + rows.stop
            columns = tuple(compress(names, cover.columns(names))) if cover.entries else None
            if columns == ():
                continue
            self.whole_rows += (stop - start) * (columns is None)
            last, end = self.reaching(start), {"stop_row": stop, "last_time": self._time_at(stop - 1)}
            if last and (last.columns, last.cause) == (columns, cover.cause):
                self.spans[-1] = replace(last, **end)
                continue
            began = {"start_row": start, "start_time": self._time_at(start)}
            self.spans.append(
                ExcludedRows(**began, **end, columns=columns, cause=cover.cause, unit=self._unit)
            )

    def reaching(self, row: int) -> ExcludedRows | None:
        """The span that goes on up to this row."""
        return self.spans[-1] if self.spans and self.spans[-1].stop_row == row else None

    def unwatched(self, rows: int) -> list[str]:
        """After so many rows."""
        if not (span := self.reaching(rows)):
            return []
        why = "excluded" if span.cause == "exclude" else "the condition of when does not hold, or is settling"
        return [f"{'every column' if span.columns is None else list_names(span.columns)} ({why})"]

    def state(self) -> Json:
        return {"spans": [vars(span) for span in self.spans], "whole_rows": self.whole_rows}

    def restore(self, state: Json) -> None:
        self.whole_rows = state["whole_rows"]
        self.spans.clear()
        for span in state["spans"]:
            self.spans.append(ExcludedRows(**span | {"columns": span["columns"] and tuple(span["columns"])}))
