"""What `plan` returns: ways of observing a network, and what each costs."""

import csv
import io
import math
import shlex
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from isingwatch.core.alarm import Node
from isingwatch.model.ising import Ising

_FEWEST_RUNS = 10


@dataclass(frozen=True, kw_only=True)
class Option:
    """One way to watch for one kind of change, judged on the change that it is slowest to see."""

    look_for: str
    """"added" or "removed"."""
    observation: Literal["fixed", "active", "full"]
    method: str
    nodes: tuple[Node, ...]
    """The nodes to instrument."""
    readings: int
    """How many of them are read in each row."""
    paths: tuple[tuple[Node, ...], ...] = ()
    """For representative pairs: the path between the two nodes of each."""
    hardest: tuple[Node, Node] | None = None
    """The edge whose coming or going `delay` is for."""
    delay: float | None = None
    """Mean rows to the alarm: infinite if it would not come, None if the correlations cannot be had."""
    at_least: bool = False
    """Whether the simulation stopped before any alarm, so that `delay` is only a floor."""
    runs: int | None = None
    """Where the delay is simulated: how many runs it rests on."""
    standard_error: float | None = None
    named: float | None = None
    """Where the delay is simulated: the share of alarms that named the very edge."""
    settings: dict[str, Any] | None = field(default=None, hash=False)
    """What to give `watch` beside the model. None for an option that is there only for comparison."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    model: Ising
    arl: float
    change: float
    """The coupling of the new edge that the delays are for."""
    budget: int | None
    options: tuple[Option, ...]

    def option(self, method: str, look_for: str | None = None) -> Option:
        """The first option with this method, such as "centres" or "active", for this kind of change."""
        for option in self.options:
            if option.method == method and look_for in (None, option.look_for):
                return option
        raise KeyError(f"the plan has no option {method!r}")

    def to_dict(self) -> dict[str, Any]:
        """JSON values. JSON has no infinity, so an alarm that would not come has `blind` set instead."""
        options = [
            asdict(option)
            | {"blind": option.delay == math.inf}
            | ({"delay": None} if option.delay == math.inf else {})
            for option in self.options
        ]
        return {"arl": self.arl, "change": self.change, "budget": self.budget, "options": options}

    def lines(self) -> list[str]:
        lines = [f"Worst-case mean delay, at one false alarm in {self.arl:,.0f} rows or more."]
        joins = len(self.model.component_positions) > 1 and not self.model.has_fields
        titles = {
            "added": f"A new edge of {self.change:g} joins two {'components' if joins else 'distant nodes'}",
            "removed": "An edge vanishes",
        }
        for look_for, title in titles.items():
            options = [option for option in self.options if option.look_for == look_for]
            if options:
                table = [
                    ("observation", "nodes per row", "delay in rows", "slowest edge"),
                    *map(_cells, options),
                ]
                widths = [max(map(len, column)) for column in zip(*table, strict=True)]
                lines += ["", f"{title}:"]
                lines += ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
                lines += [f"  {line}" for option in options for line in _advice(option)]
        return lines + self._caveats()

    def plot(self) -> Any:
        """Draw the plan, and return the Matplotlib figure."""
        from isingwatch.report.figures import plot_plan

        return plot_plan(self)

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def _caveats(self) -> list[str]:
        caveats = []
        if any((option.delay or 0) > self.arl for option in self.options):
            caveats.append(f"Where a delay is over {self.arl:,.0f} rows, a false alarm may well come first.")
        if any(option.paths for option in self.options) and not self.model.is_forest:
            caveats.append(
                "Fixed nodes see an edge vanish only if it lies on no cycle: "
                f"{len(self.model.bridges()):,} of the {len(self.model.edges):,} edges."
            )
        if any(option.runs is not None and option.runs < _FEWEST_RUNS for option in self.options):
            caveats.append(f"Some delays rest on fewer than {_FEWEST_RUNS} simulated runs: raise --effort.")
        if self.model.baseline is not None and any(option.observation == "fixed" for option in self.options):
            caveats.append(
                'To read fixed nodes, vouch for the fitted model: delete "baseline" from its file.'
            )
        return ["", *caveats] if caveats else []


def _cells(option: Option) -> tuple[str, str, str, str]:
    if option.delay is None:
        delay = "unknown"
    elif option.delay == math.inf:
        delay = "too weak to see"
    else:
        delay = f"{'over ' * option.at_least}{option.delay:,.0f}"
        delay += "" if option.standard_error is None else f" +/- {option.standard_error:,.0f}"
    name = option.method if option.method == option.observation else f"{option.observation}: {option.method}"
    return name, f"{option.readings:,}", delay, " - ".join(map(str, option.hardest or ()))


def _spelled(value: Any) -> str:
    """As the command line takes it."""
    if not isinstance(value, tuple):
        return str(value)
    line = io.StringIO()
    items = [":".join(map(str, item)) if isinstance(item, tuple) else item for item in value]
    csv.writer(line, lineterminator="").writerow(items)
    return shlex.quote(line.getvalue())


def _advice(option: Option) -> list[str]:
    if option.observation == "full":
        return []
    flags = " ".join(
        f"--{name.replace('_', '-')}" + ("" if value is True else f" {_spelled(value)}")
        for name, value in (option.settings or {}).items()
    )
    lines = [f"{option.method}: {f'watch with {flags}' if flags else 'for comparison only'}"]
    if option.observation == "fixed":
        lines.append(f"  nodes: {', '.join(map(str, option.nodes))}")
    elif option.named is not None:
        lines.append(f"  {option.named:.0%} of alarms name the very edge")
    return lines
