"""The state file of `isingwatch watch`: locked, checked against this run, and saved at intervals."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, cast

from filelock import FileLock, Timeout

from isingwatch.cli.pacing import Pace
from isingwatch.cli.request import lock_of
from isingwatch.core.arrays import Json
from isingwatch.core.errors import InputError
from isingwatch.core.settings import DEFAULT_ARL, DEFAULT_TRAIN, LISTS, Settings
from isingwatch.model.representatives import reading_of
from isingwatch.monitor.monitor import CHANGEABLE, Monitor, MonitorState
from isingwatch.monitor.saving import read_state, write_state

_KEY = "command"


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


class StateFile:
    def __init__(self, path: Path, shape: Json, seconds: float) -> None:
        """`shape` is the options of the input that decide what a row is."""
        self._path, self._shape = path, shape
        self.pace = Pace(seconds)
        self.saved: Json = {}
        """What the command keeps beside the monitor, such as its place in the input."""
        self._saved_rows = 0

    def resume(self, fresh: Monitor, found: Callable[[str], None], **options: Any) -> Monitor:
        """The saved monitor if there is one, provided that it is what `fresh` would have become."""
        if not self._path.exists():
            return fresh
        state = read_state(self._path)
        self.saved |= state.get(_KEY, {})
        monitor = Monitor.from_state(cast(MonitorState, state), **options)
        saved = _choices(monitor) | self._shape | self.saved.get("layout", {})
        changes = {}
        for name, value in (_choices(fresh) | self._shape).items():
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
        return Monitor.from_state(monitor.state(), **options, **changes) if changes else monitor

    def save(self, monitor: Monitor, own: Json) -> None:
        """Every alarm up to the monitor's row must have been printed, or a crash would lose it."""
        # Lines that make no row yet are progress too.
        if monitor.rows_read == self._saved_rows and own.get("epilogue") is self.saved.get("epilogue"):
            return
        with self.pace.turn():
            self.saved |= own | {"layout": self._shape}
            write_state(self._path, {**monitor.state(), _KEY: self.saved})
            self._saved_rows = monitor.rows_read


def _choices(monitor: Monitor) -> Json:
    settings = monitor.settings
    choices = {field.name: getattr(settings, field.name) for field in fields(Settings)}
    # A default is the same choice whether or not it was spelled out.
    choices |= {
        "train": settings.train or DEFAULT_TRAIN,
        "arl": settings.arl or DEFAULT_ARL,
        "min_change": settings.smallest_change,
    }
    choices |= {name: sorted(map(str, choices[name])) for name in LISTS}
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
