"""The lines of a long table or an event list in a stream, where one wrong stamp must do no lasting harm."""

from dataclasses import dataclass, field

import numpy as np

from isingwatch.core.errors import InputError
from isingwatch.reading.context import ReadContext
from isingwatch.reading.entries import ENTRY, joined
from isingwatch.reading.spacing import Spacing
from isingwatch.reading.table import Column

_LONGEST_STEP = 2.5
"""In usual steps. A longer one is believed only when the next time bears it out."""
_TIMES_AHEAD, _TIMES_BEHIND = 2, 4
"""How many different times, one after another, show that the clock has really moved."""


@dataclass
class _Unit:
    reached: float | None = None
    doubted: list[Column] = field(default_factory=list)
    times: list[float] = field(default_factory=list)
    """The different ones among the doubted lines."""


class Arrivals:
    """Leaves out lines that are out of step with those around them, be they late or years ahead."""

    def __init__(self, spacing: Spacing, opening: Column, context: ReadContext) -> None:
        steps = np.diff(np.unique(spacing.keys(opening["time"])))
        usual = np.quantile(steps, 0.9, method="lower") if len(steps) > 1 else 0
        self._longest = _LONGEST_STEP * max(spacing.period, float(usual))
        self._spacing, self._context = spacing, context
        self._units: dict[int, _Unit] = {}

    def in_step(self, part: Column) -> Column:
        keys, units = self._spacing.keys(part["time"]), part["unit"]
        starts = np.flatnonzero(np.append(len(part), (keys[1:] != keys[:-1]) | (units[1:] != units[:-1])))
        taken, run_start = [np.zeros(0, ENTRY)], 0
        slack, longest = self._spacing.reach, self._longest
        bounds = [*starts.tolist(), len(part)]
        for start, end, key, code in zip(
            bounds, bounds[1:], keys[starts].tolist(), units[starts].tolist(), strict=False
        ):
            unit = self._units.get(code) or self._units.setdefault(code, _Unit())
            if unit.reached is not None and -slack <= key - unit.reached <= longest:
                unit.reached = max(unit.reached, key)
                if unit.doubted:
                    self._leave_out(unit)
            else:
                taken += [part[run_start:start], *self._doubt(unit, part[start:end], key)]
                run_start = end
        return joined(*taken, part[run_start:])

    def doubted(self) -> Column:
        return joined(np.zeros(0, ENTRY), *(run for unit in self._units.values() for run in unit.doubted))

    def last_lines(self) -> Column:
        """At the end of the input: the doubted lines that nothing speaks against."""
        for unit in self._units.values():
            if unit.doubted and unit.reached is not None and unit.times[0] < unit.reached:
                self._leave_out(unit)
        return self.doubted()

    def _doubt(self, unit: _Unit, lines: Column, key: float) -> list[Column]:
        """The lines that can now be believed."""
        slack = self._spacing.reach
        behind = unit.reached is not None and key < unit.reached
        was_behind = unit.reached is not None and bool(unit.times) and unit.times[0] < unit.reached
        if unit.times and (key < unit.times[-1] - slack or behind != was_behind):
            self._leave_out(unit)
        unit.doubted.append(lines.copy())
        if not unit.times or key > unit.times[-1] + slack:
            unit.times.append(key)
        if len(unit.times) < (_TIMES_BEHIND if behind else _TIMES_AHEAD):
            return []
        believed, unit.reached, unit.doubted, unit.times = unit.doubted, key, [], []
        return believed

    def _leave_out(self, unit: _Unit) -> None:
        behind = unit.reached is not None and unit.times[0] < unit.reached
        fault = "goes back in time" if behind else "is stamped far ahead of the lines after it"
        for line in joined(*unit.doubted)["line"]:
            self._context.malformed(f"line {line} {fault}", "it is left out")
        unit.doubted, unit.times = [], []


def check_oldest_first(opening: Column) -> None:
    own = opening[opening["unit"] == opening["unit"][-1]]
    if np.median(own["time"][-16:]) < np.median(own["time"]):
        line = own["line"][1:][np.diff(own["time"]) < 0][0]
        raise InputError(
            f"line {line} goes back in time, so the lines seem to come newest first, or node by node. "
            "A pipe cannot be sorted: sort it oldest first, or give the file itself"
        )
