"""What the stopping rules for known coins have in common."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol, TypedDict

import numpy as np

from isingwatch.core.arrays import Floats, Saved, Spins
from isingwatch.known.scan.history import History


@dataclass(frozen=True)
class Evidence:
    """A rule's statistic after some row, with the window and the coins that attain it."""

    statistic: float
    start: int
    pairs: tuple[tuple[int, int], ...]


class Detector(Protocol):
    """A rule at work on a `History`, from the row at which it was made. After an alarm it is spent."""

    def scan(self, spins: Spins) -> int | None:
        """Read the rows just appended to the history. Return the first of them that alarms, if any."""

    def evidence(self) -> Evidence | None:
        """After the last row read, or after the row that alarmed. None if no window is possible yet."""

    def statistics(self, start: int, stop: int) -> Floats:
        """After each of these rows of the last `scan`, all before any alarm. NaN stands for no evidence."""

    def state(self) -> Saved: ...

    def restore(self, state: Any) -> None:
        """From what its own `state` gave."""


class OriginState(TypedDict):
    origin: int


class Remembering(ABC):
    """A detector whose whole state is the history: whatever else it holds only saves time."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._origin = self._end = history.rows

    @abstractmethod
    def evidence(self) -> Evidence | None: ...

    def statistics(self, start: int, stop: int) -> Floats:
        return self._one_by_one(range(start, stop))

    def _one_by_one(self, rows: Iterable[int]) -> Floats:
        earlier, found = copy.copy(self), []
        for row in rows:
            earlier._end = row + 1
            evidence = earlier.evidence()
            found.append(np.nan if evidence is None else evidence.statistic)
        return np.array(found)

    def state(self) -> OriginState:
        return {"origin": self._origin}

    def restore(self, state: OriginState) -> None:
        self._origin = state["origin"]
