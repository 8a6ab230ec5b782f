"""Carrying out what `accept` and `exclude` ask. Whoever holds the state's lock does it."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, cast

from isingwatch.cli.inbox import Inbox
from isingwatch.cli.resuming import locked, write_with_status
from isingwatch.cli.status import OWN
from isingwatch.core.arrays import Json
from isingwatch.core.errors import InputError
from isingwatch.core.exclusion import Exclusion
from isingwatch.monitor.monitor import Monitor, MonitorState
from isingwatch.monitor.saving import read_state

_ANSWERS_KEPT = 100
_SECONDS_BETWEEN_LOOKS = 0.1


def carry_out(inbox: Inbox, monitor: Monitor, saved: Json, save: Callable[[], None]) -> list[Json]:
    """The answers to new orders, each with `is_done` and `text`.

    They are saved with their effects before the orders go, so a crash neither loses nor repeats one.
    """
    orders, old = inbox.waiting(), saved.get("answers", {})
    new = {name: _answer(monitor, order) for name, order in orders.items() if name not in old}
    if new:
        latest = list(old)[-_ANSWERS_KEPT:]
        saved["answers"] = {name: old[name] for name in old if name in latest or name in orders} | new
        save()
    for name in orders:
        inbox.remove(name)
    return list(new.values())


def send(path: Path, order: Json, seconds: float) -> Json | None:
    """The answer, or None if the process that has the state gives none in time. The order then stands."""
    read_state(path)
    inbox, deadline = Inbox(path), time.monotonic() + seconds
    name = inbox.put(order)
    try:
        while inbox.holds(name) and not _carry_out_if_free(path, inbox) and time.monotonic() < deadline:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
    except Exception:
        # The user is told that it failed, so it must not take effect later.
        inbox.remove(name)
        raise
    return cast(Json | None, read_state(path).get(OWN, {}).get("answers", {}).get(name))


def _carry_out_if_free(path: Path, inbox: Inbox) -> bool:
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(path))
        except (InputError, PermissionError):
            return False
        state = read_state(path)
        saved = state.get(OWN, {})
        monitor = Monitor.from_state(cast(MonitorState, state), score=saved.get("scores", False))
        carry_out(inbox, monitor, saved, lambda: write_with_status(path, monitor, saved))
        return True


def _answer(monitor: Monitor, order: Any) -> Json:
    try:
        return {"is_done": True, "text": _obey(monitor, order)}
    except InputError as error:
        return {"is_done": False, "text": str(error)}


def _obey(monitor: Monitor, order: Any) -> str:
    match order:
        case {"accept": int(row), "unit": str() | None as unit}:
            incident = monitor.accept(row, unit)
            whose = "" if incident.unit is None else f" in unit {incident.unit}"
            return f"Accepted the incident of row {incident.row}{whose}: its rows are the baseline."
        case {"exclude": list(given)}:
            span = Exclusion.of(given)
            unmatched = monitor.exclude(*span)
            latest = "" if monitor.latest_time is None else f", up to {monitor.latest_time},"
            return " ".join(
                [f"Excluding {span}. The {monitor.rows:,} rows so far{latest} stand.", *unmatched]
            )
        case {"clear": True}:
            monitor.clear_exclusions()
            return "The spans that were added are excluded no longer."
    raise InputError("a file in the state's inbox was not written by accept or exclude")
