"""What a page tells, whether of a watch, a fleet, a segmented table or a comparison."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import quote

from isingwatch.report.pictures import Painter

MOST_LANES = 200


class Line(NamedTuple):
    """Plain text. `lead` comes first, as a link if there is an `address`."""

    text: str
    lead: str = ""
    address: str | None = None


@dataclass(frozen=True, kw_only=True)
class Lane:
    """The timeline of one unit, over rows `start:stop`."""

    unit: str | None = None
    spellings: Sequence[str] = ()
    """Of the unit, the longest first."""
    address: str | None = None
    start: int
    stop: int
    labels: Sequence[Sequence[Any]] = ()
    """Rows and their times."""
    bands: dict[str, Sequence[Sequence[int]]] = field(default_factory=dict)
    """Stretches of each kind: training, blind and silent."""
    evidence: Sequence[Sequence[Sequence[float]]] = ()
    """Unbroken runs of a row, the statistic and its threshold."""


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One item of the list."""

    address: str
    kind: str
    """Alarm, resolution, change, difference or regime."""
    name: str
    when: str
    what: str
    detail: list[Line]
    search: str
    """What else the filter finds it by."""
    lane: int | None = 0
    rows: Sequence[int]
    """For a regime, its start and stop. Otherwise the start of the change, and the row that told of it."""
    ended: int | None = None
    """The row at which a fault was seen to be over."""
    paint: Callable[[Painter], dict[str, Any] | None]
    """Called only if the page has room. None if the rows have been let go."""

    def line(self, more: str = "") -> Line:
        """For the summary."""
        return Line(f": {self.what}.{more}", ", ".join(filter(None, [self.name, self.when])), self.address)


@dataclass(frozen=True, kw_only=True)
class Story:
    verdict: str
    summary: dict[str, list[Line]]
    reading: list[str]
    timeline: Line
    """Its hint and its heading."""
    noun: str
    """What the entries are."""
    lanes: list[Lane]
    entries: list[Entry]
    chosen: int = -1
    """The entry that is shown at first."""
    unlisted: int = 0


def address(kind: str, unit: Any, place: int | None = None) -> str:
    """`place` should be a row where there is one, so that it stays when a later run writes the page again."""
    parts = [str(part) for part in (kind, unit, place) if part is not None]
    return quote("-".join(parts), safe="", errors="backslashreplace")


def named(name: str, unit: Any) -> str:
    return name if unit is None else f"{name} in unit {unit}"
