"""Chores that recur during a run, such as saving."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_MOST_TIME_TAKEN = 0.1


class Pace:
    """A turn every so many seconds, or less often if the turns would take over a tenth of the time."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._due = time.monotonic() + seconds

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    @contextmanager
    def turn(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        now = time.monotonic()
        self._due = now + max(self._seconds, (now - began) / _MOST_TIME_TAKEN)
