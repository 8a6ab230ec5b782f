"""The time labels of recent rows, from which alarms take theirs."""

from collections import deque
from typing import Any, TypedDict

from isingwatch.reading.dates import label

KEPT_ROWS = 70_000


class TimesState(TypedDict):
    first_row: int
    labels: list[str | int | float | None]


class TimeLabels:
    def __init__(self) -> None:
        # Labels are spelled out only when asked for, since almost none ever is.
        self._runs: deque[tuple[int, Any]] = deque()
        self._end = 0

    def extend(self, first_row: int, times: Any) -> None:
        """Take the labels of the rows from `first_row` on. `times` may be None."""
        if times is None or not len(times):
            return
        self._end = first_row + len(times)
        if len(times) < 64:
            # Single rows share a list, so that they do not cost an array each.
            start, run = self._runs[-1] if self._runs else (0, None)
            if isinstance(run, list) and start + len(run) == first_row and len(run) < 4096:
                run.extend(times)
            else:
                self._runs.append((first_row, list(times)))
        else:
            self._runs.append((first_row, times.copy()))
        while self._runs[0][0] + len(self._runs[0][1]) <= self._end - KEPT_ROWS:
            self._runs.popleft()

    def at(self, row: int) -> str | int | float | None:
        if row >= self._end - KEPT_ROWS:
            for start, run in reversed(self._runs):
                if start <= row < start + len(run):
                    return label(run[row - start])
        return None

    def state(self) -> TimesState:
        first = max(self._end - KEPT_ROWS, self._runs[0][0]) if self._runs else 0
        labels: list[Any] = [None] * (self._end - first)
        for start, run in self._runs:
            skipped = max(first - start, 0)
            labels[start + skipped - first : start + len(run) - first] = map(label, run[skipped:])
        return {"first_row": first, "labels": labels}

    def restore(self, state: TimesState) -> None:
        self._runs.clear()
        self._end = 0
        self.extend(state["first_row"], state["labels"])
