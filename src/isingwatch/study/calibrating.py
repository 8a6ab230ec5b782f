"""What a procedure will do on a model, before any data: its threshold, ARL and delay."""

import math
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any

from isingwatch.core.errors import InputError
from isingwatch.core.settings import Settings
from isingwatch.known.question import TYPICAL_CHANGE
from isingwatch.known.scan.procedure import RULE_TITLES
from isingwatch.known.setup import first_level, set_up
from isingwatch.known.thresholds.bounds import guaranteed_arl
from isingwatch.known.thresholds.levels import level_for_threshold
from isingwatch.model.ising import ModelSource, as_model
from isingwatch.monitor.choice import columns_needed
from isingwatch.study.expected_delay import expected_delay


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """Where a monitor runs several rules, the ARLs are of them all, and the rest is of the first."""

    rule: str
    coins: int
    threshold: float
    unit: str
    arl: float
    """The mean number of rows to a false alarm at this threshold."""
    lower_bound: bool
    """Whether the true ARL may be far above `arl`, as it is where weights are unknown or bounded."""
    standard_error: float
    """Of `arl`, where it was simulated; otherwise 0."""
    guaranteed_arl: float
    """What can be proved of the coins whose bias is known."""
    change: str
    delay: float
    """The mean number of rows to notice `change`; infinite if the rule cannot see it."""

    def to_dict(self) -> dict[str, Any]:
        """JSON values, with None for infinity."""
        return {name: None if value == math.inf else value for name, value in asdict(self).items()}

    def __str__(self) -> str:
        error = f", standard error {_rows(self.standard_error)}" if self.standard_error else ""
        lines = {
            "Rule": f"{RULE_TITLES[self.rule]}, on {self.coins:,} coin{'s' * (self.coins != 1)}",
            "Threshold": f"{self.threshold:.6g} {self.unit}",
            "ARL achieved": f"at least {_rows(self.arl)} (a lower bound)"
            if self.lower_bound
            else _rows(self.arl) + error,
            "ARL guaranteed": _rows(self.guaranteed_arl),
            "Expected delay": f"{_rows(self.delay)}, when {self.change}",
        }
        return "\n".join(f"{name:<16}{text}" for name, text in lines.items())


def calibrate(
    model: ModelSource,
    *,
    after: ModelSource | None = None,
    change: float = TYPICAL_CHANGE,
    **settings: Any,
) -> Calibration:
    """The threshold that `Monitor(model, **settings)` uses, or the ARL of a `threshold` that is given.

    The delay is for a watched pair whose coupling moves by `change`. When looking for removals it is for
    the slowest edge or path, and with `after` for that change.

    >>> from isingwatch import Ising
    >>> result = calibrate(Ising(2), look_for="added", rule="run", arl=1000)
    >>> result.threshold, round(result.arl)
    (10.0, 1023)
    """
    if not (isinstance(change, Real) and math.isfinite(change) and change != 0):
        raise InputError(f"change must be a finite number other than 0, not {change!r}")
    chosen = Settings(**settings)
    if chosen.budget is not None:
        raise InputError("a monitor with a budget is costed by plan, or by simulate_run_lengths")
    known, changed = as_model(model), None if after is None else as_model(after)
    # This refuses whatever a monitor would.
    columns_needed(known, chosen, changed)
    setup = set_up(known, chosen, changed)
    question, procedure = setup.question, setup.procedure
    if not procedure.banks:
        raise InputError(
            "the model gives the bias of none of the watched pairs, so their thresholds are set while "
            "training: give weights or bounds, or measure the monitor with simulate_run_lengths"
        )
    levels = [
        level_for_threshold(bank, question.columns, setup.first_threshold(index))
        if setup.given_threshold(bank.scale)
        else first_level(question, index)
        for index, bank in enumerate(procedure.banks)
    ]
    if len(procedure.learned) and setup.given_threshold("window"):
        raise InputError("a threshold has no known ARL for the pairs that must be learned: give arl instead")
    learned_rate = bool(len(procedure.learned)) / procedure.arl_of(None, chosen.target_arl)
    arl = _together([level.arl for level in levels], learned_rate)
    bank, level = procedure.banks[0], levels[0]
    # A bank with a small share is set by formula, and however cautious that is, it hardly moves the whole.
    is_bound = any(
        at.is_lower_bound for each, at in zip(procedure.banks, levels, strict=True) if each.share == 1
    )
    if after is not None:
        what = "the known change comes"
    elif bank.vanished is not None:
        what = f"the slowest {bank.subject[:-1]} is cut"
    else:
        what = f"a watched pair's coupling moves by {change:g}"
    return Calibration(
        rule=bank.name,
        coins=len(bank.rule.coins),
        threshold=setup.first_threshold(0),
        unit=bank.unit,
        arl=arl,
        lower_bound=len(procedure.learned) > 0 or is_bound,
        standard_error=arl * level.error if level.error else 0.0,
        guaranteed_arl=_together(
            [
                guaranteed_arl(each.rule, at.threshold)
                for each, at in zip(procedure.banks, levels, strict=True)
            ]
        ),
        change=what,
        delay=expected_delay(bank, question.columns, level.threshold, float(change)),
    )


def _together(arls: list[float], other_rate: float = 0.0) -> float:
    if len(arls) == 1 and not other_rate:
        return arls[0]
    rate = other_rate + sum(1 / arl for arl in arls)
    return 1 / rate if rate else math.inf


def _rows(count: float) -> str:
    if count == math.inf:
        return "infinite"
    return f"{count:.3g} rows" if count >= 1e12 else f"{count:,.{int(count < 100)}f} rows"
