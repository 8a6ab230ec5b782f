"""What is kept of each incident, for as long as it may yet be resolved."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from isingwatch.core.arrays import Floats
from isingwatch.detect.crossing import Allowance
from isingwatch.detect.history import Stretch
from isingwatch.diagnose.findings import Tracer
from isingwatch.diagnose.moves import Move
from isingwatch.incidents.returning import Scale, Search
from isingwatch.predict.columns.kernel import EncoderState


@dataclass
class Symptom:
    """A feature that shows the fault. The incident ends when all of its symptoms have."""

    source: Literal["values", "signs", "shifted", "frozen", "silent", "shape"]
    """The detector whose feature it is, or what the guard saw."""
    signature: list[Any]
    scale: Scale
    start: int
    idle: tuple[int, float, float] | None = None
    """A column, and the range in which it reads while its machine is stopped. Such rows show no repair."""
    model: int | None = None
    """In a saved state: which of its models the feature belongs to."""
    tracer: Tracer = field(init=False, repr=False)

    def search(self, series: Floats, first_row: int, earliest: int) -> Search:
        return Search(series, first_row, self.scale, earliest, is_bounded=self.source == "signs")


@dataclass
class Expected:
    """How far some features are expected to be from normal, for the `span` rows before `until`.

    They are then looked at again, and are expected for twice as long if they still belong to the incident.
    With no span, it is not renewed.
    """

    kind: str
    columns: tuple[int, ...]
    effect: float
    until: int
    span: int


@dataclass
class Normal:
    """The baseline from before a change, kept in case the change is undone."""

    rows: Stretch
    splits: EncoderState


@dataclass
class TrackedIncident:
    row: int
    """That of its first alarm."""
    starts: tuple[int, int, int]
    """The first plausible, likeliest and last plausible start."""
    since: int
    """The last plausible start of what its latest alarm told. Its own rows count from here."""
    due: int
    """The row at which its rows become the baseline, unless the user has chosen another."""
    columns: list[int]
    is_wide: bool
    doubt: float
    """The evidence that would show it to be no false alarm, or zero once that has come."""
    told_at: int = 0
    """The row of its latest alarm."""
    origin: int = 0
    """The first of the rows that would become the baseline."""
    score: float = 0.0
    is_critical: bool = True
    symptoms: list[Symptom] = field(default_factory=list)
    expected: list[Expected] = field(default_factory=list)
    active_until: int = 0
    """Its end can be no earlier."""
    pause: int = 0
    """If it is a relapse, how long it had seemed over. It must now seem so for twice as long."""
    is_told: bool = True
    """Otherwise it has been resolved, and only its rows are still to be learned."""
    adopted: bool = False
    normal: Normal | None = None
    is_accepted: bool = False
    """To the user it is adopted, though its rows may be too few to learn from yet."""
    is_minor: bool = False
    """It does not matter to the user, who is told nothing of it."""
    moves: list[Move] = field(default_factory=list)
    """The levels by which it may come to matter, or cease to."""

    @property
    def is_shown(self) -> bool:
        return self.is_told and not self.is_minor

    @property
    def disturbs(self) -> bool:
        """A silence moves no other column, and leaves the rows fit to learn from."""
        return not self.symptoms or any(each.source != "silent" for each in self.symptoms)

    def expected_of(self, kind: str, columns: tuple[int, ...]) -> Expected | None:
        return next(
            (each for each in self.expected if each.span and (each.kind, each.columns) == (kind, columns)),
            None,
        )

    def expect(self, kind: str, columns: tuple[int, ...], effect: float, row: int, span: int) -> None:
        old = self.expected_of(kind, columns)
        if old is None:
            self.expected.append(Expected(kind, columns, effect, _lapse(row, span), span))
            return
        if old.until > row:
            old.effect = max(old.effect, effect)
        else:
            old.span = max(span, 2 * old.span)
            old.effect, old.until = effect, _lapse(row, old.span)

    def hold(self, kind: str, columns: tuple[int, ...], effect: float, until: int) -> None:
        """Expect so much, this once."""
        self.expected = [
            each for each in self.expected if each.span or (each.kind, each.columns) != (kind, columns)
        ]
        self.expected.append(Expected(kind, columns, effect, until, 0))

    def has(self, columns: Sequence[int]) -> bool:
        """All of these. None stands for the whole network."""
        return set(columns) <= set(self.columns) if columns else self.is_wide


def _lapse(row: int, span: int) -> int:
    """About `span` rows later, on a round number: each such row stops a batch, so many should share it."""
    step = 1 << (span.bit_length() - 1)
    return (row + 1 + span + step // 2) // step * step


def allowance_of(incidents: Iterable[TrackedIncident], row: int) -> Allowance:
    """What these incidents expect of this row."""
    allowance: dict[tuple[str, tuple[int, ...]], float] = {}
    for incident in incidents:
        if incident.is_wide and incident.disturbs and not incident.adopted:
            allowance["network", ()] = 0.0
        for each in incident.expected:
            if each.until > row:
                allowance[each.kind, each.columns] = max(
                    each.effect, allowance.get((each.kind, each.columns), 0)
                )
    return allowance
