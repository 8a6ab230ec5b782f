"""What a monitor needs from each way of watching."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from isingwatch.core.alarm import Alarm, Node
from isingwatch.core.arrays import Floats, Saved, Spins, Values
from isingwatch.core.settings import Settings
from isingwatch.core.workers import Workers


@dataclass(frozen=True)
class Context:
    """What every watcher is built from."""

    settings: Settings
    names: Sequence[Node]
    """The columns of the values that it will be fed."""
    workers: Workers
    note: Callable[[int, str], None]
    """Tells the user something about a row."""
    categories: Callable[[], Mapping[int, Sequence[str]]] = dict
    """For each column that holds words or codes, those seen so far. Its values are positions among them."""
    shown: Callable[[int], int] = int
    """The number by which the user knows a row: blank ones stand in for gaps in time, and are not counted."""
    scores: bool = False
    """Whether every row is to be scored."""
    is_recorded: bool = False
    """A report wants the scores too, but makes do with cheaper ones."""


class Watcher(Protocol):
    """Results never depend on how the rows are cut into calls, nor on a `state` and `restore` between."""

    trace: Floats | None
    """Unless None: the statistic after each row of the last `advance`, but for its last row."""

    @property
    def rows_before_watching(self) -> int:
        """How many rows the first training took, or is now expected to take. Zero if there is none."""

    @property
    def is_watching(self) -> bool:
        """Whether a change in the next rows could raise an alarm."""

    def unwatched(self) -> list[str]:
        """What cannot be watched now, each with its reason."""

    def check(self, values: Values) -> None:
        """Raise `InputError` if any of these next rows would be refused, and change nothing."""

    def advance(self, values: Values) -> tuple[int, Alarm | None]:
        """Read at least one row, stopping after an alarm. Return how many were read, and that alarm."""

    def evidence(self) -> tuple[float, float] | None:
        """The statistic after the last row read, and its threshold. None while training."""

    def recent_spins(self, start: int, stop: int) -> Spins:
        """Rows `start:stop` as they were encoded, less any leading ones that are no longer held."""

    def describe(self) -> list[str]:
        """Sentences that tell the user how the columns are read and what is watched."""

    def state(self) -> Saved: ...

    def restore(self, state: Any) -> None:
        """From what its own `state` gave."""


class LearningWatcher(Watcher, Protocol):
    trace_threshold: float
    """The one that went with the `trace`. A refit may come before its rows, or after them."""
