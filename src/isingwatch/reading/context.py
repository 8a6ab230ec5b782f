"""One pass over a file: what the readers share with whoever runs them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from isingwatch.core.alarm import Node
from isingwatch.core.errors import InputError
from isingwatch.core.files import STANDARD_INPUT
from isingwatch.core.settings import DEFAULT_TRAIN, Settings
from isingwatch.reading.bookmark import Bookmark
from isingwatch.reading.dates import DAY_FIRST, MONTH_FIRST, ORDERS, Orders
from isingwatch.reading.layout import Layout


@dataclass
class ReadContext:
    path: str
    layout: Layout
    report: Callable[[str], None] | None = None
    """Set for a live stream, in which a malformed line is reported and not refused."""
    bookmark: Bookmark | None = None
    """Set for a file that may grow, to pass over the rows that an earlier run read."""
    stopping: Callable[[], bool] = lambda: False
    """Asked while there is no row to hand over. True ends the input."""
    patience: int = DEFAULT_TRAIN
    """How many rows of a pipe may be held back to learn its form, because none of them can alarm."""

    more_paths: tuple[str, ...] = ()
    """Further files of the same table."""
    is_part: bool = False
    """Whether this is the pass over one of a table's several files."""
    settings: Settings = field(default_factory=Settings)

    orders: Orders = ()
    """How 01/02/03 may be read: as the layout says, or as all of a table's files showed."""

    findings: list[str] = field(default_factory=list)
    """Sentences about how the file turned out to be laid out."""
    fraction: float | None = None
    """How much has been read, where the end is known."""

    def __post_init__(self) -> None:
        given = {None: ORDERS, True: (DAY_FIRST,), False: (MONTH_FIRST,)}
        self.orders = self.orders or given[self.layout.day_first]

    @property
    def name(self) -> str:
        if self.more_paths:
            return f"{self.path} and {len(self.more_paths):,} more"
        return "standard input" if self.path == STANDARD_INPUT else self.path

    @cached_property
    def is_pipe(self) -> bool:
        path = Path(self.path)
        return self.path == STANDARD_INPUT or path.is_fifo() or path.is_char_device() or path.is_socket()

    @property
    def naming_columns(self) -> list[Node]:
        """The columns whose cells are names."""
        layout = self.layout
        given = [*layout.long[1:2], *layout.events[1:], layout.names, self.settings.by]
        return [part for name in given if name is not None for part in (name, *str(name).split("+"))]

    @property
    def growing(self) -> bool:
        """Whether the last line or time may be unfinished, and is left for the next run."""
        return self.bookmark is not None

    def malformed(self, text: str, outcome: str = "counted as missing") -> None:
        if self.report is None:
            raise InputError(text)
        self.report(f"{text}; {outcome}")

    def found(self, sentence: str) -> None:
        if sentence not in self.findings:
            self.findings.append(sentence)
