"""The state file of `isingwatch watch`: locked, checked against this run, and saved at intervals."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, cast

from filelock import FileLock, Timeout

from isingwatch.cli.pacing import Pace
from isingwatch.cli.request import lock_of
from isingwatch.cli.status import OWN, status_of
from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Json
from isingwatch.core.errors import InputError
from isingwatch.core.patterns import spelled_out
from isingwatch.core.settings import BY_COLUMN, COLUMN_LISTS, DEFAULT_ARL, DEFAULT_TRAIN, LISTS, Settings
from isingwatch.model.representatives import reading_of
from isingwatch.monitor.monitor import CHANGEABLE, Monitor, MonitorState
from isingwatch.monitor.saving import read_state, write_state

_OF_THE_REFERENCE = ("ignore", "exclude", "when", "settle")
"""The settings that may change, and with them what is read of a reference."""


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The system frees the lock when the process ends, however it ends."""
    lock = FileLock(lock_of(path))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"{path} is in use by another process") from None
    try:
        yield
    finally:
        lock.release()


def write_with_status(path: Path, monitor: Monitor, own: Json) -> None:
    write_state(path, {**monitor.state(), OWN: own | {"status": status_of(monitor)}})


class StateFile:
    def __init__(self, path: Path, shape: Json, seconds: float, command: str) -> None:
        """`shape` is the options of the input that decide what a row is."""
        self._path, self._shape, self._command = path, shape, command
        self.pace = Pace(seconds)
        self.saved: Json = {}
        """What the command keeps beside the monitor, such as its place in the input."""
        self._saved_rows = 0

    def resume(self, fresh: Monitor, found: Callable[[str], None], **options: Any) -> Monitor:
        """The saved monitor if there is one, provided that it is what `fresh` would have become."""
        this_run = {"layout": self._shape, "command": self._command, "scores": options["score"]}
        if not self._path.exists():
            self.saved |= this_run
            return fresh
        state = read_state(self._path)
        self.saved |= state.get(OWN, {})
        # Rows that `score` has passed would never raise their alarms, nor the other way round get scores.
        if "layout" in self.saved and (maker := self.saved.get("command", "watch")) != self._command:
            raise InputError(f"{self._path} is a state of isingwatch {maker}: give {self._command} its own")
        monitor = Monitor.from_state(cast(MonitorState, state), **options)
        names = monitor.names or ()
        saved, given = (_choices(each, names) | self._shape for each in (monitor, fresh))
        saved |= self.saved.get("layout", {}) | {"reference": self.saved.get("reference", monitor.reference)}
        if saved["reference"] and fresh.reference and any(saved[n] != given[n] for n in _OF_THE_REFERENCE):
            # Its checksum is of the cells that were read, so only its length can be compared.
            saved["reference"] = fresh.reference | {"rows": saved["reference"]["rows"]}
        changes = {}
        for name, value in given.items():
            if saved[name] == value:
                continue
            option = "--" + name.replace("_", "-")
            if name in CHANGEABLE:
                changes[name] = getattr(fresh.settings, name)
                found(
                    f"{option} was {_shown(saved[name])}, and is now {_shown(value)}. The baseline is kept."
                )
                continue
            change = (
                "differs"
                if name in ("model", "after", "reference", "representatives")
                else f"was {_shown(saved[name])}, not {_shown(value)}"
            )
            raise InputError(
                f"{self._path} was made with other settings: {option} {change}. "
                "Give the same ones, or use a new --state"
            )
        self._saved_rows = monitor.rows_read
        self.saved |= this_run | {"reference": fresh.reference}
        return Monitor.from_state(monitor.state(), **options, **changes) if changes else monitor

    def save(self, monitor: Monitor, own: Json, *, is_changed: bool = False) -> None:
        """Every alarm up to the monitor's row must have been printed, or a crash would lose it.

        `is_changed` says that there is something to save, even if no row has come.
        """
        # Lines that make no row yet are progress too.
        is_changed |= own.get("epilogue") is not self.saved.get("epilogue")
        if monitor.rows_read == self._saved_rows and not is_changed:
            return
        with self.pace.turn():
            self.saved |= own
            write_with_status(self._path, monitor, self.saved)
            self._saved_rows = monitor.rows_read


def _choices(monitor: Monitor, names: Sequence[Node]) -> Json:
    settings = monitor.settings
    choices = {field.name: getattr(settings, field.name) for field in fields(Settings)}
    # A default is the same choice whether or not it was spelled out.
    choices |= {
        "train": settings.train or DEFAULT_TRAIN,
        "arl": settings.arl or DEFAULT_ARL,
        "min_change": settings.smallest_change,
    }
    choices |= {name: spelled_out(choices[name], names) for name in COLUMN_LISTS}
    choices |= {name: sorted(map(str, choices[name])) for name in (*LISTS, "exclude")}
    choices |= {name: [f"{key}={_shown(each)}" for key, each in choices[name].items()] for name in BY_COLUMN}
    if monitor.model is not None and settings.representatives is not None:
        # A method, and nodes in any order or spelling, are the same choice if they read the same.
        choices["representatives"] = reading_of(monitor.model, settings.representatives)
    return choices | {"model": monitor.model, "after": monitor.after, "reference": monitor.reference}


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_shown, value)) or "not given"
    if isinstance(value, bool):
        return "on" if value else "off"
    return "not given" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)
