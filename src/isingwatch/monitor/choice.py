"""Which watcher serves a model and its settings."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Integers, Spins
from isingwatch.core.errors import InputError
from isingwatch.core.settings import Settings
from isingwatch.core.watcher import Context, LearningWatcher, Watcher

if TYPE_CHECKING:
    from isingwatch.model.ising import Ising

_MODEL_SETTINGS = ("clamp", "window", "delay_budget", "max_edges", "exact_edges", "representatives", "budget")
_OF_A_LEARNED_BASELINE = ("period", "shifts", "encode", "min_change", "direction", "tolerance", "adopt")
_LEARNED_RULES = (None, "beta", "glr")


def _settings_that_need_a_model(settings: Settings, after: "Ising | None") -> list[str]:
    given = [name for name in _MODEL_SETTINGS if getattr(settings, name) is not None]
    rule = "a rule of your own" if callable(settings.rule) else f"rule {settings.rule!r}"
    return given + ["after"] * (after is not None) + [rule] * (settings.rule not in _LEARNED_RULES)


def with_settings_of_fit(given: dict[str, Any], model: "Ising | None") -> dict[str, Any]:
    """A fitted model's rows are comparable only with rows that are read the same way."""
    if model is None or model.baseline is None:
        return given
    encoding, filled = model.baseline.encoding, dict(given)
    if not any(np.size(given.get(name, ())) for name in ("up", "down")):
        filled |= {name: encoding.get(name, ()) for name in ("up", "down")}
    if given.get("period") is None and len(encoding["cycle"]) > 1:
        filled["period"] = len(encoding["cycle"])
    return filled


def learns_baseline(model: "Ising | None", settings: Settings, after: "Ising | None") -> bool:
    """A fitted model is watched from the rows that it was fitted to, which carry its uncertainty."""
    return (model is None or model.baseline is not None) and not _settings_that_need_a_model(settings, after)


def columns_needed(model: "Ising | None", settings: Settings, after: "Ising | None") -> Sequence[Node] | None:
    """None where every column of the table is watched. Refuses a combination that has no procedure."""
    if settings.walk and settings.budget is None:
        raise InputError("walk needs a budget: it limits where the budget's readers may move")
    if model is None:
        if missing := _settings_that_need_a_model(settings, after):
            raise InputError(
                f"{missing[0]} needs a model; without one, the baseline is learned from the table"
            )
        return None
    for name in ("given", "lags", "categorical", "pool"):
        if getattr(settings, name) not in (None, ()):
            raise InputError(f"{name} is for a table that is watched without a model")
    if learns_baseline(model, settings, after):
        return model.nodes
    is_fitted, defaults = model.baseline is not None, Settings()
    for name in _OF_A_LEARNED_BASELINE:
        # A fitted model brings its own period.
        if getattr(settings, name) != getattr(defaults, name) and not (is_fitted and name == "period"):
            advice = "this procedure learns none" if is_fitted else "give no model, or a fitted one"
            raise InputError(f"{name} is for a learned baseline: {advice}")
    if settings.budget is not None:
        return model.nodes
    from isingwatch.known.watcher import needed_nodes

    return needed_nodes(model, settings, after)


def make_watcher(context: Context, model: "Ising | None", after: "Ising | None") -> Watcher:
    # Each kind has kernels of its own, which need not be loaded for the others.
    if model is None or learns_baseline(model, context.settings, after):
        from isingwatch.learned.watcher import LearnedWatcher

        if model is None or model.baseline is None:
            return LearnedWatcher(context)
        return LearnedWatcher(context, baseline=model.baseline.spins, encoding=model.baseline.encoding)
    if context.settings.budget is not None:
        from isingwatch.budget.watcher import BudgetWatcher

        if after is not None:
            raise InputError("give budget or after, not both")
        if model.baseline is None:
            return BudgetWatcher(context, model)
        from isingwatch.monitor.fitted_columns import FittedColumns

        return BudgetWatcher(
            context, model, FittedColumns(context.names, context.settings, model.baseline.encoding)
        )
    from isingwatch.known.watcher import KnownWatcher

    return KnownWatcher(context, model, after, learner)


def learner(context: Context, pairs: Integers, baseline: Spins | None, first_row: int) -> LearningWatcher:
    from isingwatch.learned.watcher import LearnedWatcher

    return LearnedWatcher(context, pairs=pairs, baseline=baseline, first_row=first_row)
