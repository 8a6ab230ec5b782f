"""How often a unit's rows come, learned from its first ones, and so what each span of time is in rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from isingwatch.core.arrays import Flags, Floats
from isingwatch.core.durations import DAY, SECOND, WEEK, in_words, microseconds, spelled
from isingwatch.core.errors import InputError
from isingwatch.core.settings import FEWEST_TRAINING_ROWS, LONGEST_PERIOD, Settings
from isingwatch.core.words import list_names
from isingwatch.reading.cells import quoted
from isingwatch.reading.stamps import INSTANT, WALL
from isingwatch.timing.rows import Rows

_JITTER = 0.25
"""Of a step: rows that keep this close to whole steps are on a grid."""
_USUAL = 0.97
"""Longer steps that are common, such as a market's weekends, are part of the rows' law, and no gaps."""
_BUSY_ROWS, _BUSY, _MOST_SLOTS_A_ROW = 8, 0.05, 2.5
"""Uneven rows get places at the rate of their busier stretches, or they would get ahead of the clock."""
_MOST_MISSING = 0.05
_SHORTEST_CYCLE = 1.9
_SPARSEST = 20
"""A time that is further off than this many times the rows' own length is a stray."""
_NAMES = {DAY: "daily", WEEK: "weekly"}
_FEWEST_SHARED_TIMES = 12


@dataclass(frozen=True)
class Pace:
    """Times are in microseconds."""

    step: float
    longest_step: float
    """A longer one is a gap."""
    slot: float
    """The time that a place in a cycle stands for: the step, or less where rows come unevenly."""
    cycles: tuple[int, ...] = ()
    """The periods in rows."""
    turn: int = 0
    """The time after which they all repeat, if the clock gives their phase."""
    counts_gaps: bool = False
    """Otherwise: whether a cycle goes on through a gap, or waits for the next row."""
    origin: float = 0.0
    """The time of the cycles' start."""

    @classmethod
    def of_instants(cls, instants: Floats) -> "Pace | None":
        """None if time does not pass."""
        steps = np.diff(instants[instants == instants])
        steps = steps[steps >= 0]
        moves = steps[steps > 0]
        if not len(moves):
            return None
        typical, usual = np.quantile(moves, [0.5, _USUAL], method="lower")
        longest = 2 * usual if usual > 1.5 * typical else 1.5 * typical
        is_even = (
            np.mean((np.abs(steps / typical - np.round(steps / typical)) <= _JITTER) & (steps > 0)) >= 0.9
        )
        usual_steps = steps[steps <= (1.5 * typical if is_even else longest)]
        step = slot = float(usual_steps.mean())
        if not is_even:
            run = min(_BUSY_ROWS, len(usual_steps))
            busy = np.quantile(np.convolve(usual_steps, np.ones(run) / run, "valid"), _BUSY)
            slot = float(np.clip(busy, step / _MOST_SLOTS_A_ROW, 0.99 * step))
        return cls(step, float(longest), slot)

    @classmethod
    def of(cls, rows: Rows, settings: Settings, note: Callable[[str], None] | None) -> "Pace | None":
        """With `note`, it looks for cycles of which it was not told."""
        pace = None if rows.stamps is None else cls.of_instants(rows.stamps[:, INSTANT])
        if pace is None or rows.stamps is None:
            if spans := [name for name in settings.spans if name not in ("every", "settle")]:
                raise InputError(
                    f"{spans[0]} is a span of time, but no time passes in the first {len(rows):,} rows"
                )
            return None
        timed = rows[pace.in_season(rows.stamps[:, INSTANT])]
        assert timed.stamps is not None
        if settings.cycles:
            pace = pace._with_rows(settings.cycles, timed.stamps[:, INSTANT])
        elif settings.periods:
            periods = [microseconds(period) or 0 for period in settings.periods]
            # A unit whose rows are too few to show a cycle must not stop a fleet.
            periods = [span for span in periods if settings.by is None or span >= _SHORTEST_CYCLE * pace.step]
            pace = pace._with_spans(periods) if periods else pace
        elif note and settings.period is None and timed.naming.scale and timed.naming.scale.kind != "number":
            pace = pace._with_cycles_found(timed, note)
        return replace(pace, origin=float(timed.stamps[0, pace.hand]))

    def in_season(self, instants: Floats) -> Flags:
        """Which rows have a time, and not one that a clock gave while it was years out."""
        known = instants[instants == instants]
        middle = np.quantile(known, 0.5, method="lower")
        return np.asarray(np.abs(instants - middle) <= max(_SPARSEST * len(known) * self.step, 4 * WEEK))

    @property
    def is_even(self) -> bool:
        return self.slot == self.step

    @property
    def hand(self) -> int:
        """Days and weeks follow local time."""
        return INSTANT if self.turn % DAY else WALL

    @property
    def slots(self) -> int:
        return math.lcm(*self.cycles)

    def in_rows(self, settings: Settings) -> Settings:
        """But for `train`, which depends on the rows that came."""
        span = microseconds(settings.arl)
        if span is not None and span <= self.step:
            raise InputError(f"arl is {settings.arl}, but {self._rate}: it must be longer than that")
        if lasting := microseconds(settings.adopt):
            place = self.turn / self.slots if self.turn else self.step
            settings = replace(settings, adopt=max(round(lasting / place), FEWEST_TRAINING_ROWS))
        return replace(settings, arl=span / self.step if span else settings.arl, period=self.cycles or None)

    def describe(self, settings: Settings) -> list[str]:
        parts = [f"arl is {settings.arl}, or {self.in_rows(settings).target_arl:,.0f} rows"] * (
            "arl" in settings.spans
        )
        if self.turn:
            spans = " and ".join(spelled(self.turn * cycle // self.slots) for cycle in self.cycles)
            parts.append(f"the clock gives the phase of a cycle of {spans}")
        return [f"{'; '.join([self._rate.capitalize(), *parts])}."] * bool(parts or settings.spans)

    @property
    def _rate(self) -> str:
        return f"a row comes {'' if self.is_even else 'about '}every {in_words(self.step / SECOND)}"

    def _with_spans(self, spans: list[int]) -> "Pace":
        if spans[0] < _SHORTEST_CYCLE * self.step:
            raise InputError(f"period is {spelled(spans[0])}, but {self._rate}: a cycle needs at least two")
        shared = math.gcd(*spans)
        slots = math.ceil(shared / self.slot - 1e-6)
        return replace(self, cycles=tuple(span // shared * slots for span in spans), turn=math.lcm(*spans))

    def _with_rows(self, cycles: tuple[int, ...], instants: Floats) -> "Pace":
        """288 rows of 5 minutes mean a day. But 5 trading days are a week, whatever lies between them."""
        days = math.lcm(*cycles) * self.step / DAY
        if abs(days - round(days)) < 0.005 * days and (round(days) == 1 or round(days) % 7 == 0):
            return replace(self, cycles=cycles, turn=round(days) * DAY)
        missing = 1 - (len(instants) - 1) * self.step / np.ptp(instants)
        return replace(self, cycles=cycles, counts_gaps=bool(missing < _MOST_MISSING))

    def _with_cycles_found(self, rows: Rows, note: Callable[[str], None]) -> "Pace":
        from isingwatch.timing.cycles import find_cycles

        assert rows.stamps is not None
        found = find_cycles(rows.values, rows.stamps[:, WALL], self.step)
        found = {span: columns for span, columns in found.items() if span / self.slot < 0.99 * LONGEST_PERIOD}
        for span, columns in found.items():
            names = list_names(
                [name for name, shows in zip(rows.naming.names, columns, strict=True) if shows]
            )
            note(f"A {_NAMES[span]} cycle shows in {names}, and is allowed for (period {spelled(span)}).")
        return self._with_spans(list(found)) if found else self


def refuse_stacked_units(rows: Rows) -> None:
    """Rows of several machines that take turns would be read as one machine that leaps about."""
    if rows.stamps is None:
        return
    instants = rows.stamps[:, INSTANT]
    times = len(np.unique(instants))
    if (
        not _FEWEST_SHARED_TIMES <= times <= len(rows) / 1.5
        and not 2 <= times <= len(rows) / _FEWEST_SHARED_TIMES
    ):
        return
    for name, cells in zip(rows.naming.names, rows.values.T, strict=True):
        is_label = bool((cells % 1 == 0).all()) and len(np.unique(cells)) <= 2 * len(rows) / times
        if is_label and len(np.unique(instants + 1j * cells)) >= 0.99 * len(rows):
            raise InputError(
                f"rows share their times, and column {quoted(name)} tells them apart, so it seems to say "
                f"whose each row is: give --by {name} to watch each unit, --long if there is a line for each "
                "value, or --ignore to leave it out"
            )
