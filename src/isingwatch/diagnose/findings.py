"""What the diagnosis of each detector's crossings offers."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from isingwatch.core.alarm import Alarm, Change, Network
from isingwatch.core.arrays import Floats
from isingwatch.core.watcher import Context
from isingwatch.detect.crossing import SURE, Crossing
from isingwatch.predict.columns.nodes import Nodes

_STANDS_OUT = 1.4


class Tracer(Protocol):
    """Follows one change, against the baseline from which it was a change."""

    signature: list[Any]
    """From which it can be made again."""

    def series(self, start: int, stop: int) -> Floats:
        """For each row, a feature that has mean zero and variance one while all is as it was.

        NaN is missing.
        """

    def retell(self, first: int, start: int, stop: int) -> tuple[tuple[Change, ...], Network | None]:
        """The change from rows `first:start` to rows `start:stop`."""


@dataclass(frozen=True)
class Finding:
    alarm: Alarm
    columns: tuple[int, ...]
    """All that the alarm blames."""
    tracers: list[Tracer]

    @classmethod
    def among(
        cls, nodes: Nodes, context: Context, alarm: Alarm, columns: tuple[int, ...], tracer: Tracer
    ) -> "Finding":
        """From an alarm that has positions among these `nodes` for names."""
        named = nodes.named(alarm, context)
        if named.scope != "network" and not columns:
            # The network of some categories has turned out to be one column, or two.
            columns = tuple(nodes.columns[[int(node) for node in alarm.changes[0].nodes]].tolist())
        return cls(named, columns, [tracer])

    @property
    def leading(self) -> tuple[int, ...]:
        """The columns of its best explanation."""
        return self.columns[: len(self.alarm.changes[0].nodes)] if self.alarm.changes else self.columns


class PeerScore(NamedTuple):
    """Of a crossing, beside features like its own but of other columns."""

    usual: float
    """How far those surely moved in its window."""
    lead: float
    """The standard errors by which it stands clear of them."""

    @classmethod
    def of(cls, effect: float, usual: float, error: float) -> "PeerScore":
        """Changes differ from column to column, so it must also be well beyond the usual in proportion."""
        return cls(usual, (effect - usual) / error * (effect - SURE * error > _STANDS_OUT * usual))


def third_largest(effects: Floats) -> float:
    """One further change may show in two columns."""
    return float(max(np.sort(np.append(effects, [0, 0, 0]))[-3], 0))


class Diagnosis(Protocol):
    """Nothing here changes the detector."""

    def explain(self, crossing: Crossing) -> Finding: ...

    def among_others(self, crossing: Crossing) -> PeerScore: ...

    def step(self, crossing: Crossing, since: int, *, may_swing: bool) -> float:
        """The standard errors by which its window is further from normal than the rows from `since` to it.

        If a fault `may_swing` the feature about, those rows must be enough to show how far.
        """

    def affinities(self, column: int) -> Floats:
        """For each column of the table, how much of a change in this one may show in it."""
