"""Settings as a saved state holds them: plain values, and never code."""

from dataclasses import fields
from typing import Any

from isingwatch.core.arrays import Json
from isingwatch.core.errors import InputError
from isingwatch.core.settings import BY_COLUMN, ScoreFunction, Settings

_MAPPINGS = ("encode", *BY_COLUMN)


def saved_settings(settings: Settings) -> Json:
    saved = {field.name: getattr(settings, field.name) for field in fields(Settings)}
    # As pairs, since JSON would turn a column's number into text.
    saved |= {name: tuple(saved[name].items()) for name in _MAPPINGS if not isinstance(saved[name], str)}
    if callable(settings.rule):
        from isingwatch.known.scan.own_score import OwnScore

        saved["rule"] = OwnScore(settings.rule).mark()
    return {name: _as_lists(value) for name, value in saved.items()}


def restored_settings(saved: Json, rule: ScoreFunction | None) -> Json:
    """The arguments of `Monitor`. `rule` is the user's own score, where the state has only its mark."""
    settings = saved | {name: dict(saved[name]) for name in _MAPPINGS if isinstance(saved.get(name), list)}
    if isinstance(mark := settings["rule"], dict):
        from isingwatch.known.scan.own_score import OwnScore

        made = f"this state was saved with a rule of your own, {mark['name']}"
        if not callable(rule):
            raise InputError(
                f"{made}, and holds no code: pass it again, as in Monitor.load(path, rule=score)"
            )
        if not OwnScore(rule).matches(mark["values"]):
            raise InputError(f"{made}, and the rule that was given scores windows differently")
        settings["rule"] = rule
    elif rule is not None:
        raise InputError("this state was saved without a rule of your own, so it takes none")
    return settings


def _as_lists(value: Any) -> Any:
    return [_as_lists(item) for item in value] if isinstance(value, tuple) else value
