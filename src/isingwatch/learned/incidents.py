"""The changes that have raised an alarm and have not been undone."""

from dataclasses import dataclass, field
from typing import Any, TypedDict

import numpy as np

from isingwatch.learned.columns.kernel import EncoderState
from isingwatch.learned.epoch import Epoch
from isingwatch.learned.findings import Allowance, Aspect, Crossing, Finding, Tracer
from isingwatch.learned.history import Stretch
from isingwatch.learned.returning import SPAN, Return, Scale, first_return
from isingwatch.learned.values.side import ValueSide

FARTHEST, _MOST_SOURCES = 4, 64
_AKIN = 0.1
_LEEWAY = 1.3
"""An echo may be this many times what the baseline's links would pass on."""
_STANDS_OUT, _LUCK = 1.4, 2.5
_NOISE_OF_A_SWING = 0.25
_FEWEST_IN_A_WIDE_ONE = 6
_ROWS_BEFORE_ANY_END = 12


class Normal(TypedDict):
    """The baseline from before a change, kept in case the change is undone."""

    rows: Stretch
    splits: EncoderState


@dataclass
class Incident:
    alarm_row: int
    starts: list[int]
    """The first plausible, likeliest and last plausible start."""
    aspect: Aspect
    members: list[int]
    """The columns that it has reached."""
    effect: float
    swing: float
    is_wide: bool
    due: int
    """The row at which its own rows become the baseline."""
    signature: list[Any]
    scale: list[float]
    borne_out: float
    """The evidence beyond which it was surely no false alarm."""
    patience: float = 1.0
    active_until: int = 0
    spreads: bool = False
    """Whether it has reached a column that follows others."""
    allowed: list[list[Any]] = field(default_factory=list)
    """Rows of an aspect, columns and an effect."""
    adopted: bool = False
    """Whether the baseline now begins after it."""
    normal: Normal | None = None
    side: ValueSide | None = None
    tracer: Tracer | None = None
    """None if it cannot be undone."""

    def first_return(
        self, since: int, until: int, threshold: float, *, at_once: bool = False
    ) -> Return | None:
        if self.tracer is None:
            return None
        since = max(since, self.alarm_row + _ROWS_BEFORE_ANY_END)
        if since >= until:
            return None
        first = max(self.starts[1], since + 1 - SPAN)
        earliest = max(self.active_until, self.starts[1] + 1)
        return first_return(
            self.tracer.series(first, until),
            first,
            since,
            Scale(*self.scale),
            threshold,
            earliest,
            self.patience * (not at_once),
        )

    def reach(self, epoch: Epoch, columns: tuple[int, ...], steps: int = 1) -> list[float]:
        """How much of this change may show in each of these columns, through so many links."""
        near = np.isin(np.arange(len(epoch.slow)), self.members).astype(float)
        for _ in range(steps):
            sources = np.argsort(-near, kind="stable")[: min(np.count_nonzero(near), _MOST_SOURCES)].tolist()
            near = np.max([near, *(near[source] * epoch.affinities(source) for source in sources)], axis=0)
        return [float(near[column]) for column in columns]

    def absorbs(self, crossing: Crossing, epoch: Epoch) -> bool:
        """If it accounts for the crossing, allow for that from now on."""
        detector, aspect, columns = epoch.detector_of(crossing), crossing.aspect, crossing.columns
        bound, is_own = self._echo(crossing, epoch), set(columns) <= set(self.members)
        if crossing.is_noise and min(self.reach(epoch, columns)) > _AKIN:
            self.allow(crossing, columns, 0)
            return True
        if self.is_wide and not (columns and is_own and aspect != "link"):
            among = _STANDS_OUT * detector.effect_among_others(crossing) if columns else np.inf
            if among >= crossing.sure_effect and aspect != "peak" and columns:
                bound, columns = among, ()
            bound = max(bound, among)
        if crossing.sure_effect > bound or detector.is_sudden(crossing, self.alarm_row):
            return False
        if aspect == "link" and self.aspect != "link" and columns:
            # Each of a changed column's links would otherwise be dealt with in turn.
            columns = next(
                ((column,) for column in columns if column in self.members and bound >= self.effect), columns
            )
        self.allow(
            crossing, columns, 2 * crossing.effect if np.isinf(bound) else min(bound, 2 * crossing.effect)
        )
        if self.aspect == "level" and (
            aspect in ("level", "peak") or (aspect == "size" and crossing.is_driven)
        ):
            self.effect = max(self.effect, crossing.effect * is_own * (aspect != "size"))
            if crossing.sure_effect > 1 and not is_own:
                self.members += crossing.columns
                self.is_wide |= len(self.members) >= _FEWEST_IN_A_WIDE_ONE
        return True

    def overlaps(self, finding: Finding) -> bool:
        is_wide = finding.alarm.scope == "network"
        return (is_wide and self.is_wide) or not set(finding.leading).isdisjoint(self.members)

    def could_end_with(self, crossing: Crossing, finding: Finding, epoch: Epoch) -> bool:
        """A new upheaval is not the end of an old change, even if it brings one feature back."""
        if finding.alarm.scope == "network" and self.is_wide:
            return abs(finding.swing - self.swing) < _NOISE_OF_A_SWING + self.swing / 2
        if finding.alarm.scope == "network":
            return self.overlaps(finding) and finding.swing < _NOISE_OF_A_SWING / 2
        return self.is_wide or max(self.reach(epoch, crossing.columns + finding.leading), default=0) > 0

    def retells(self, crossing: Crossing, finding: Finding, epoch: Epoch) -> bool:
        """Whether it could be this change, seen from another side."""
        columns, kind = finding.leading, finding.alarm.changes[0].kind
        if self.is_wide:
            is_correlation = kind not in ("shifted", "noisier", "quieter")
            is_usual = is_correlation and (
                len(columns) == 1 or finding.swing < _LEEWAY * self.swing + _NOISE_OF_A_SWING
            )
            if finding.alarm.scope == "network" or is_usual:
                return True
            if crossing.columns and crossing.aspect != "peak":
                # Of so many features that have moved, the first to cross has also had the most luck.
                among = epoch.detector_of(crossing).effect_among_others(crossing)
                if among and crossing.sure_effect - _LUCK * crossing.error < among:
                    return True
        if not columns or (self.aspect == "link" and finding.aspect == "level"):
            return False
        if set(columns) <= set(self.members) or (finding.aspect == "level" and self.overlaps(finding)):
            return True
        if finding.aspect in ("size", "ties") and columns[0] in self.members:
            # Which neighbour is named with it is largely chance.
            return True
        if finding.aspect == "link" and self.overlaps(finding):
            # A column that has changed takes its links with it.
            loosens = self.aspect != "link" or kind in ("removed", "weakened")
            return loosens or min(self.reach(epoch, columns)) > _AKIN
        if (
            finding.aspect == self.aspect == "link"
            and finding.swing < self.swing
            and finding.alarm.change_interval[0] <= self.alarm_row
            and min(self.reach(epoch, columns)) > 3 * _AKIN
        ):
            return True
        if finding.aspect == "link":
            columns = (
                crossing.columns if len(crossing.columns) == 1 and crossing.columns[0] in columns else ()
            )
        # A neighbour's level is judged by its size, in `absorbs`.
        is_near = bool(columns) and min(self.reach(epoch, columns)) > _AKIN
        return is_near and not (finding.aspect == self.aspect == "level")

    def allow(self, crossing: Crossing, columns: tuple[int, ...], effect: float) -> None:
        # At least a little more than this window showed, so that a real change comes up again and is judged
        # anew.
        effect = max(effect, 1.15 * crossing.sure_effect + 0.01)
        self.allowed = [
            entry
            for entry in self.allowed
            if entry[:2] != [crossing.aspect, list(columns)] or entry[2] > effect
        ]
        self.spreads |= crossing.is_driven
        self.allowed.append([crossing.aspect, list(columns), effect])

    def _echo(self, crossing: Crossing, epoch: Epoch) -> float:
        """The largest effect that this change could give the feature that crossed."""
        if crossing.of_values and not crossing.columns and not self.is_wide:
            # These leave the known columns out, but not those that a spreading fault has yet to be seen in.
            reach = self.reach(epoch, tuple(range(len(epoch.slow))), FARTHEST) if self.spreads else [0.0]
            return np.inf if np.median(reach) > _AKIN else 0.0
        if not crossing.columns:
            columns = len(epoch.layout["usable"])
            touched = sum(part**2 for part in self.reach(epoch, tuple(range(columns))))
            return float(
                np.log1p(self.effect**2)
                * touched
                / np.sqrt(columns)
                * (0.5 if self.aspect == "link" else 1.5)
            )
        parts = [part * (part > _AKIN) for part in self.reach(epoch, crossing.columns)]
        is_own = set(crossing.columns) <= set(self.members)
        if (
            crossing.is_driven
            and self.aspect != "link"
            and min(self.reach(epoch, crossing.columns, FARTHEST)) > 0
        ):
            # A column with memory adds up what reaches it, so there is no telling how far it will go.
            return np.inf
        if crossing.aspect == "link":
            loosens_all = self.aspect in ("size", "ties") or (
                self.aspect == "level" and not crossing.of_values
            )
            touches = loosens_all and not set(crossing.columns).isdisjoint(self.members)
            return (
                np.inf
                if is_own and not self.is_wide
                else _LEEWAY * (max(self.effect, 1) if touches else min(self.effect, 3) * parts[0] * parts[1])
            )
        # A new link moves no level, unless a column is slow.
        if is_own and not (
            self.aspect == "link"
            and crossing.aspect == "level"
            and crossing.of_values
            and not crossing.remembers
        ):
            return np.inf
        passed = _LEEWAY * parts[0] * (max(self.effect, 3) if crossing.remembers else self.effect)
        return max(passed, passed**2) if crossing.aspect == "size" else passed


def allowance_of(incidents: list[Incident]) -> Allowance:
    allowance: dict[tuple[Aspect, tuple[int, ...]], float] = {}
    for aspect, columns, effect in (
        entry for incident in incidents if not incident.adopted for entry in incident.allowed
    ):
        allowance[aspect, tuple(columns)] = max(effect, allowance.get((aspect, tuple(columns)), 0))
    return allowance
