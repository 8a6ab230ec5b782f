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
    is_silent: bool = False
    """Its rows have stopped, while those of other units go on."""
    labels: Sequence[Sequence[Any]] = ()
    """Rows and their times."""
    bands: dict[str, Sequence[Sequence[int]]] = field(default_factory=dict)
    """Stretches of each kind: training, blind, silent, excluded, and partial for some columns alone."""
    evidence: Sequence[Sequence[Sequence[float]]] = ()
    """Unbroken runs of a row, the statistic and its threshold."""
    scores: dict[str, Any] | None = None


class Cell(NamedTuple):
    text: str
    order: float | None = None
    """What it sorts by, if not its text."""


@dataclass(frozen=True, kw_only=True)
class Listing:
    """One row of the table: an incident, a change, a difference or a regime."""

    address: str
    """Of the entry that it tells of, and leads to."""
    addresses: list[str]
    """Of all its entries."""
    cells: dict[str, Cell]
    """By their headings."""
    state: str
    """An incident's, or else the kind of its entry."""
    severity: str = ""
    names: Sequence[str] = ()
    """Of the signals that the filter finds it by."""
    lane: int | None = 0
    rows: Sequence[int] = ()
    """Its start and its stop."""
    times: Sequence[str] = ()
    """The same in words."""


@dataclass(frozen=True, kw_only=True)
class Entry:
    """What is shown of one alarm, change, difference or regime, once it is chosen."""

    address: str
    kind: str
    """Alarm, resolution, withdrawal, change, difference or regime."""
    name: str
    when: str
    what: str
    detail: list[Line]
    lane: int | None = 0
    rows: Sequence[int]
    """For a regime, its start and stop. Otherwise the start of the change, and the row that told of it."""
    paint: Callable[[Painter], dict[str, Any] | None]
    """Called only if the page has room. None if the rows have been let go."""


@dataclass(frozen=True, kw_only=True)
class Story:
    verdict: str
    headlines: dict[str, list[Line]] = field(default_factory=dict)
    """A few words each, to go above the table."""
    summary: dict[str, list[Line]]
    reading: list[str]
    timeline: Line
    """Its hint and its heading."""
    noun: str
    """What the table lists."""
    lanes: list[Lane]
    table: list[Listing]
    entries: list[Entry]
    chosen: int = 0
    """The row of the table that is shown at first."""
    unlisted: int = 0


def address(kind: str, unit: Any, place: int | None = None) -> str:
    """`place` should be a row where there is one, so that it stays when a later run writes the page again."""
    parts = [str(part) for part in (kind, unit, place) if part is not None]
    return quote("-".join(parts), safe="", errors="backslashreplace")


def named(name: str, unit: Any) -> str:
    return name if unit is None else f"{name} in unit {unit}"
