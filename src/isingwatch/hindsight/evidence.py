"""What is known for a step in a feature, and why that may not be enough."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from scipy.special import erfcinv

from isingwatch.core.arrays import Floats

Reason: TypeAlias = Literal["chance", "wanders", "bursts", "recurs", "small"]
_LONG, _PARTS_IF_SHORT, MOST_EPISODES = 100, 8, 3
"""A regime of fewer rows, and under this part of the table, is an episode. More than a few are a habit."""
BURST, _LEAST_BURST = 32, 3
"""So many rows may stand far out together, though no others do."""


def tail(evidence: float) -> float:
    """The chance of so many nats for a step at a given row."""
    return math.erfc(math.sqrt(max(evidence, 0)))


def needed_for(chance: float) -> float:
    """The inverse of `tail`."""
    return float(erfcinv(chance)) ** 2


def longest_episode(rows: int) -> float:
    """In a table of so many rows."""
    return min(_LONG, rows / _PARTS_IF_SHORT)


def brevity(shortest: float, rows: int, burst: int = BURST) -> float:
    """The kurtosis that a regime of so few rows is taken to have, though the feature may show no other."""
    return min((max(burst * longest_episode(rows) / _LONG, _LEAST_BURST) / max(shortest, 1)) ** 2, 1.0)


def with_tails(evidence: float, kurtosis: float) -> float:
    """The nats that are left if its estimate has this excess kurtosis, by Student's law."""
    if kurtosis <= 0 or evidence <= 0:
        return evidence
    freedom = 4 + 6 / kurtosis
    return min((freedom + 1) / 2 * math.log1p(2 * evidence / (freedom - 2)), evidence)


class Weight(NamedTuple):
    """Of one step. Each figure in nats allows for more than the one before."""

    size: float = 0.0
    error: float = math.inf
    is_large: bool = False
    """Whether it passes `min_change`."""
    against_noise: float = 0.0
    against_laws: float = 0.0
    evidence: float = 0.0
    """With the feature's loud spells and heavy tails allowed for."""

    def reason(self, needed: float) -> Reason:
        """Why a step that is not reported is not."""
        if self.evidence >= needed:
            return "recurs" if self.is_large else "small"
        if self.against_laws >= needed:
            return "bursts"
        return "wanders" if self.against_noise >= needed else "chance"


@dataclass(frozen=True, eq=False)
class Step:
    row: int
    size: float
    evidence: float
    """In nats."""
    chance: float
    """Of as much evidence anywhere in this one feature."""
    start: int
    curve: Floats
    """The evidence for it at each row from `start`, between its neighbours."""
    reason: Reason | None = None
    """Why it does not count, if it does not."""
