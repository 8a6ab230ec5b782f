"""Everything a user can choose. Settings are frozen, and kept apart from a monitor's running state."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from numbers import Integral, Real
from typing import Any, TypeAlias

from isingwatch.core.alarm import Node
from isingwatch.core.durations import EXAMPLES, microseconds, spelled
from isingwatch.core.errors import InputError
from isingwatch.core.exclusion import Exclusion, exclusions_of

DEFAULT_ARL = 10_000
DEFAULT_TRAIN = 500
DEFAULT_MIN_CHANGE = 0.1
DEFAULT_ALPHA = 0.05
FEWEST_TRAINING_ROWS = 10
ROWS_TO_JOIN_A_POOL = 20
"""A unit gives so many for its offsets, and to show that it fits."""
MOST_LAGS = 32
LONGEST_PERIOD = 65_536

COLUMN_LISTS, CODE_LISTS = ("given", "ignore", "categorical"), ("up", "down", "missing")
LISTS = COLUMN_LISTS + CODE_LISTS
BY_COLUMN = ("direction", "tolerance")
NO_PERIOD = "none"
NEVER = "never"
LOOK_FOR = ("any", "added", "removed")
RULES = ("glr", "mixture", "beta", "cusum", "sprt", "run", "window", "mei", "least-favourable")
REPRESENTATIVES = ("centres", "centre-to-leaf", "fewest")
ENCODINGS = ("auto", "median", "step", "increment", "sign")

_NO_COLUMNS: Any = None
"""It becomes an empty mapping, which a dataclass cannot have for a default."""

Span: TypeAlias = str | timedelta
"""Of time, such as "30d". Settings hold it as text, until the rows' times turn it into a number of rows."""
Periods: TypeAlias = int | Span | Sequence[int | Span]
ScoreFunction: TypeAlias = Callable[[Any, Any, Any], Any]
"""A user's own rule: from arrays of heads, tosses and bias, to each window's score in nats."""
Representatives: TypeAlias = str | Sequence[Node] | Sequence[Sequence[Node]]
"""One of `REPRESENTATIVES`, or the user's own nodes, or pairs of them."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `watch` and `Monitor`; docs/reference.md explains each."""

    # What to look for, and how often to cry wolf.
    train: int | Span | None = None
    arl: float | Span | None = None
    threshold: float | None = None
    look_for: str = "any"
    rule: str | ScoreFunction | None = None
    first: bool = False
    shifts: bool = True
    period: Periods | None = None
    given: Sequence[Node] = ()
    lags: int | None = None
    min_change: float | None = None
    direction: Mapping[Node, str] = field(default=_NO_COLUMNS, hash=False)
    tolerance: Mapping[Node, float | str] = field(default=_NO_COLUMNS, hash=False)
    adopt: int | Span | None = None

    # What not to look at.
    exclude: Sequence[Exclusion] = ()
    when: str | None = None
    settle: int | Span | None = None

    # How to read the table.
    time: Node | None = None
    every: Span | None = None
    by: Node | None = None
    pool: bool | None = None
    group: str | None = None
    ignore: Sequence[Node] = ()
    missing: Sequence[float | str] = ()
    categorical: Sequence[Node] = ()
    up: Sequence[float | str] = ()
    down: Sequence[float | str] = ()
    encode: str | Mapping[Node, str] = "auto"

    # Procedures that use a model.
    clamp: float | None = None
    window: int | None = None
    delay_budget: float | None = None
    max_edges: int | None = None
    exact_edges: int | None = None
    representatives: Representatives | None = None
    budget: int | None = None
    walk: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        self._require_choice("look_for", self.look_for, LOOK_FOR)
        if self.rule is not None and not callable(self.rule):
            self._require_choice("rule", self.rule, RULES)
        if isinstance(self.representatives, str):
            self._require_choice("representatives", self.representatives, REPRESENTATIVES)
        elif self.representatives is not None:
            object.__setattr__(self, "representatives", _frozen_nodes(self.representatives))
        for encoding in [self.encode] if isinstance(self.encode, str) else self.encode.values():
            self._require_choice("encode", encoding, ENCODINGS)
        self._read_lengths()
        self._read_what_is_known()
        for name in ("seed", "lags"):
            self._require_whole(name, 0)
        if (self.lags or 0) > MOST_LAGS:
            raise InputError(f"lags may be at most {MOST_LAGS}: average the rows into coarser ones")
        if not (isinstance(self.smallest_change, Real) and 0 <= self.smallest_change < 1):
            raise InputError(f"min_change is a correlation, from 0 up to 1, not {self.min_change!r}")
        self._require_whole("budget", 2)
        for name in ("window", "max_edges", "exact_edges"):
            self._require_whole(name, 1)
        for name in ("threshold", "delay_budget"):
            self._require_above(name, 0)
        if self.clamp != 0:
            self._require_above("clamp", 0)
        self._require_one_at_most("arl", "threshold", "delay_budget")
        self._require_one_at_most("max_edges", "exact_edges")
        for name in LISTS:
            value = getattr(self, name)
            is_list = isinstance(value, Iterable) and not isinstance(value, str)
            object.__setattr__(self, name, tuple(value) if is_list else (value,))
        if bool(len(self.up)) != bool(len(self.down)):
            raise InputError("up and down go together: give the codes that mean each")
        self._check_pool()
        try:
            re.compile(self.group or "")
        except (re.error, TypeError) as error:
            raise InputError(f"group is not a regular expression: {error}") from None

    @property
    def target_arl(self) -> float:
        if isinstance(self.arl, Span):
            raise InputError(f"arl is {self.arl}, but there are no times here: give it as a number of rows")
        return DEFAULT_ARL if self.arl is None else self.arl

    @property
    def training_rows(self) -> int:
        """The default stands in for a span of time."""
        return self.train if isinstance(self.train, int) else DEFAULT_TRAIN

    @property
    def periods(self) -> tuple[Any, ...]:
        """Numbers of rows, or spans of time."""
        if self.period is None or self.period == NO_PERIOD:
            return ()
        return self.period if isinstance(self.period, tuple) else (self.period,)

    @property
    def cycles(self) -> tuple[int, ...]:
        """The periods that are in rows, the shortest first."""
        return tuple(sorted(period for period in self.periods if isinstance(period, int)))

    @property
    def period_rows(self) -> int | None:
        """After how many rows all the cycles repeat."""
        return math.lcm(*self.cycles) if self.cycles else None

    @property
    def spans(self) -> list[str]:
        """The names of the options that need the rows' times."""
        names = [name for name in ("train", "arl", "adopt", "settle") if microseconds(getattr(self, name))]
        if self.period is not None and len(self.cycles) < len(self.periods):
            names.append("period")
        return names + ["every"] * isinstance(self.every, Span)

    @property
    def smallest_change(self) -> float:
        return DEFAULT_MIN_CHANGE if self.min_change is None else self.min_change

    def _check_pool(self) -> None:
        if self.pool not in (None, True, False):
            raise InputError(f"pool must be True or False, not {self.pool!r}")
        if self.pool is not None:
            object.__setattr__(self, "pool", bool(self.pool))
        if self.pool and self.by is None:
            raise InputError("pool is for a fleet: give by, the column that names each row's unit")
        if self.pool and isinstance(self.train, int) and self.train < ROWS_TO_JOIN_A_POOL:
            raise InputError(f"with pool, train must be at least {ROWS_TO_JOIN_A_POOL}, not {self.train}")

    def _read_what_is_known(self) -> None:
        object.__setattr__(self, "exclude", exclusions_of(self.exclude))
        if not (self.when is None or (isinstance(self.when, str) and self.when.strip())):
            raise InputError(
                f"when must be the text of a condition, such as 'speed > 100', not {self.when!r}"
            )
        if self.settle is not None and self.when is None:
            raise InputError("settle is how long the condition of when must have held: give when too")
        for name, least in ("adopt", FEWEST_TRAINING_ROWS), ("settle", 0):
            if (name, getattr(self, name)) != ("adopt", NEVER):
                object.__setattr__(self, name, _length(name, getattr(self, name)))
                if not isinstance(getattr(self, name), str):
                    self._require_whole(name, least)
        for name in BY_COLUMN:
            object.__setattr__(self, name, _by_column(name, getattr(self, name)))

    def _read_lengths(self) -> None:
        for name in ("train", "arl", "every"):
            object.__setattr__(self, name, _length(name, getattr(self, name)))
        if not isinstance(self.train, str):
            self._require_whole("train", FEWEST_TRAINING_ROWS)
        if not isinstance(self.arl, str):
            self._require_above("arl", 1)
        if not isinstance(self.every, str | None):
            raise InputError(f"every must be a span of time such as {EXAMPLES}, not {self.every!r}")
        if self.period is None or (isinstance(self.period, str) and self.period == NO_PERIOD):
            return
        given: Any = self.period.split(",") if isinstance(self.period, str) else self.period
        periods = [_length("period", each) for each in (given if isinstance(given, Iterable) else [given])]
        if any(isinstance(period, str) for period in periods):
            if not all(isinstance(period, str) for period in periods):
                raise InputError("give every period in rows, or every one as a span of time")
            periods = sorted(set(periods), key=lambda period: microseconds(period) or 0)
        else:
            periods = sorted({_whole("period", period, 2) for period in periods})
        object.__setattr__(self, "period", periods[0] if len(periods) == 1 else tuple(periods) or None)

    @staticmethod
    def _require_choice(name: str, value: Any, choices: Sequence[str]) -> None:
        if value not in choices:
            raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")

    def _require_whole(self, name: str, least: int) -> None:
        if (value := getattr(self, name)) is not None:
            object.__setattr__(self, name, _whole(name, value, least))

    def _require_above(self, name: str, bound: float) -> None:
        value = getattr(self, name)
        if value is None:
            return
        if not (isinstance(value, Real) and bound < float(value) < math.inf):
            raise InputError(f"{name} must be a finite number above {bound}, not {value!r}")
        object.__setattr__(self, name, float(value))

    def _require_one_at_most(self, *names: str) -> None:
        given = [name for name in names if getattr(self, name) is not None]
        if len(given) > 1:
            raise InputError(f"give {' or '.join(given)}, not both")


def _whole(name: str, value: Any, least: int) -> int:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def _length(name: str, given: Any) -> Any:
    """A span of time in its one spelling. Text that is a number, as the command gives it, becomes one."""
    if span := microseconds(given):
        return spelled(span)
    if not isinstance(given, Span):
        return given
    try:
        number = float(str(given))
    except ValueError:
        rows = "a number of rows, or " * (name != "every")
        rows = f"{NEVER}, " * (name == "adopt") + rows
        raise InputError(f"{name} must be {rows}a span of time such as {EXAMPLES}, not {given!r}") from None
    return int(number) if number.is_integer() else number


def _by_column(name: str, given: Any) -> dict[Node, Any]:
    """Plain values that can be saved. One that is given alone is for every column."""
    if given is None or (isinstance(given, Mapping) and not given):
        return {}
    # It loads NumPy, for which `--help` must not wait.
    from isingwatch.core.mattering import sign_of, size_of

    choices = given if isinstance(given, Mapping) else {"*": given}
    for choice in choices.values():
        (sign_of if name == "direction" else size_of)(choice)
    return {
        int(column) if isinstance(column, Integral) else str(column): (
            choice if isinstance(choice, str) else float(choice)
        )
        for column, choice in choices.items()
    }


def _frozen_nodes(given: Any, depth: int = 0) -> Any:
    """Nodes or pairs as tuples of plain names, which can be hashed and saved."""
    if depth and isinstance(given, str | Integral) and not isinstance(given, bool):
        return str(given) if isinstance(given, str) else int(given)
    if depth == 2 or not isinstance(given, Iterable):
        raise InputError(f"representatives must be a list of nodes, or of pairs of nodes, not of {given!r}")
    return tuple(_frozen_nodes(item, depth + 1) for item in given)
