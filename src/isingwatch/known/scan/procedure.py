"""A procedure: which coins are watched by which rule, and which are left to be learned."""

from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from isingwatch.core.arrays import Floats, Integers
from isingwatch.known.scan.forests import ForestRule
from isingwatch.known.scan.joint import JointRule
from isingwatch.known.scan.recursions import CusumRule, MeiRule
from isingwatch.known.scan.windows import WindowRule
from isingwatch.model.ising import Ising

Rule: TypeAlias = WindowRule | ForestRule | CusumRule | MeiRule | JointRule

RULE_TITLES = {
    "beta": "the Beta mixture",
    "glr": "the GLR",
    "mixture": "the uniform mixture",
    "window": "a fixed window",
    "run": "the run rule",
    "own": "your own score",
    "cusum": "CuSum",
    "least-favourable": "the least-favourable CuSum",
    "sprt": "the open-ended SPRT",
    "mei": "Mei's rule",
}


@dataclass(frozen=True)
class Bank:
    """Coins under one rule and one threshold. Its coins are numbered by column, not by node."""

    name: str
    rule: Rule
    subject: str
    """What the coins are, in words."""
    law: Ising | None
    """The model to simulate for false alarms: the true one, or the worst that what is known allows."""
    is_exact: bool
    """Whether `law` is the true one."""
    is_independent: bool = False
    """Whether the coins so seldom alarm together that their false-alarm rates add."""
    vanished: Floats | None = None
    """For edges and paths watched for removal: each coin's bias once that has happened."""
    share: float = 1.0
    """Its part of the false alarms, out of the procedure's `shares`."""

    @property
    def unit(self) -> str:
        return "rows" if self.name in ("mei", "run") else "nats"

    @property
    def scale(self) -> str:
        """Banks of one scale can share a threshold."""
        if isinstance(self.rule, ForestRule):
            return "forest"
        return (
            self.name if self.unit == "rows" else "window" if isinstance(self.rule, WindowRule) else "cusum"
        )


@dataclass(frozen=True)
class Procedure:
    banks: list[Bank]
    learned: Integers = field(default_factory=lambda: np.empty((0, 2), np.int64))
    """The coins whose bias the model does not give."""
    remarks: tuple[str, ...] = ()
    """What the user might expect to be watched, and is not."""
    learned_share: float = 1.0

    @property
    def shares(self) -> float:
        """What the parts of the false alarms add up to. Zero if nothing is watched."""
        return sum(bank.share for bank in self.banks) + self.learned_share * bool(len(self.learned))

    def arl_of(self, bank: Bank | None, arl: float) -> float:
        """What a bank, or with None the learned coins, must keep for the whole to keep `arl`."""
        return arl * self.shares / (self.learned_share if bank is None else bank.share)
