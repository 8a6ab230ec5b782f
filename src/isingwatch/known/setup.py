"""A known model's procedure with its thresholds: what a monitor and `calibrate` both start from."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

from isingwatch.core.errors import InputError
from isingwatch.core.memory import require_memory
from isingwatch.core.settings import Settings
from isingwatch.known.choosing import first_procedure, listed_coins
from isingwatch.known.question import Question
from isingwatch.known.scan.history import History
from isingwatch.known.scan.joint import JointRule
from isingwatch.known.scan.kernels.packed import LONGEST_WINDOW
from isingwatch.known.scan.own_score import OwnScore
from isingwatch.known.scan.procedure import Bank, Procedure
from isingwatch.known.scan.recursions import MeiRule
from isingwatch.known.thresholds.levels import Level, check_threshold, level_for_arl, raised_to
from isingwatch.model.ising import Ising

_BYTES_PER_LISTED_COIN = 200


@dataclass(frozen=True)
class Setup:
    question: Question
    procedure: Procedure

    @property
    def given_scale(self) -> str:
        """The scale of the banks that a threshold from the user is meant for."""
        banks = self.procedure.banks
        return banks[0].scale if banks else "window"

    def given_threshold(self, scale: str) -> float | None:
        settings = self.question.settings
        return (settings.threshold or settings.delay_budget) if scale == self.given_scale else None

    def first_threshold(self, index: int) -> float:
        bank = self.procedure.banks[index]
        threshold = self.given_threshold(bank.scale) or first_level(self.question, index).threshold
        check_threshold(bank, threshold)
        if isinstance(bank.rule, MeiRule):
            require_memory(
                16 * len(bank.rule.coins) * min(threshold, LONGEST_WINDOW), len(self.question.columns)
            )
        return threshold

    def counts_on_links(self, bank: Bank) -> bool:
        """Whether its first threshold is lower because its coins, when all are observed, alarm together."""
        by_formula = bank.is_independent or bank.law is None
        return not (by_formula or isinstance(bank.rule, JointRule) or self.given_threshold(bank.scale))

    def safe_threshold(self, bank: Bank, procedure: Procedure) -> float:
        """By formula alone: it needs no time to simulate after an alarm, and holds with missing cells."""
        if given := self.given_threshold(bank.scale):
            return given
        banks = self.procedure.banks
        earlier = next(
            (self.first_threshold(i) for i, old in enumerate(banks) if old.scale == bank.scale), None
        )
        # These two only ever lose coins, and their formulas are far too cautious.
        loses_coins = bank.scale in ("forest", "mei") and procedure.shares <= self.procedure.shares
        if earlier and loses_coins and not self.counts_on_links(bank):
            return earlier
        try:
            arl = procedure.arl_of(bank, self.question.settings.target_arl)
            threshold = level_for_arl(bank, self.question.columns, arl, quickly=True).threshold
            check_threshold(bank, threshold)
        except InputError:
            # A short window has no stricter threshold left, and a running monitor must not stop.
            if earlier is None:
                raise
            return earlier
        return threshold


def set_up(model: Ising, settings: Settings, after: Ising | None) -> Setup:
    # Settings that only say how to read the table are left out, so that equal questions share their work.
    plain = replace(
        settings, first=False, time=None, ignore=(), up=(), down=(), encode="auto", seed=0, train=None
    )
    if callable(settings.rule):
        plain = replace(plain, rule=OwnScore(settings.rule))
    return _set_up(Question(model, plain, after))


@lru_cache(maxsize=4)
def _set_up(question: Question) -> Setup:
    nodes = len(question.columns)
    require_memory(History.bytes_needed(nodes) + _BYTES_PER_LISTED_COIN * listed_coins(question), nodes)
    return Setup(question, first_procedure(question))


@lru_cache(maxsize=64)
def first_level(question: Question, index: int) -> Level:
    procedure = _set_up(question).procedure
    bank = procedure.banks[index]
    arl = procedure.arl_of(bank, question.settings.target_arl)
    # A small share is made room for afterwards. Simulating for it would add far more noise than it asks for.
    whole = question.settings.target_arl * math.floor(procedure.shares) / bank.share
    return raised_to(bank, level_for_arl(bank, question.columns, whole), arl)
