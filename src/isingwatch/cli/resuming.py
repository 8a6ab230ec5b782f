"""The state file of `isingwatch watch`: locked, checked against this run, and saved at intervals."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, cast

from filelock import FileLock, Timeout

from isingwatch.core.arrays import Json
from isingwatch.core.errors import InputError
from isingwatch.core.settings import LISTS, Settings
from isingwatch.model.representatives import reading_of
from isingwatch.monitor.monitor import Monitor, MonitorState
from isingwatch.monitor.saving import read_state, write_state
from isingwatch.reading.bookmark import Bookmark
from isingwatch.reading.visit import Visit

_KEY = "command"
_SHAPING = ("transpose", "names", "descriptive", "long", "events", "bin", "merge", "sheet")
"""The layout options that decide what a row is. The others only say how it is spelled."""
_MOST_TIME_SAVING = 0.1


def lock_of(path: Path) -> Path:
    return Path(f"{path.resolve()}.lock")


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
    def __init__(self, path: Path, visit: Visit, seconds: float) -> None:
        self._path = path
        self._visit = visit
        self._seconds = seconds
        self._due = time.monotonic() + seconds
        self._saved_rows = 0
        self.statistics_bytes = 0
        """How much of the file of statistics belongs to the saved rows."""

    def resume(self, fresh: Monitor, **options: Any) -> Monitor:
        """The saved monitor if there is one, provided that it is what `fresh` would have become."""
        visit = self._visit
        if not self._path.exists():
            visit.bookmark = None if visit.is_pipe else Bookmark(visit.name)
            return fresh
        state = read_state(self._path)
        monitor = Monitor.from_state(cast(MonitorState, state), **options)
        own = state.get(_KEY, {})
        self._refuse_differences(_choices(monitor) | own.get("layout", self._layout()), _choices(fresh))
        if not visit.is_pipe:
            if own.get("checksum") is None and monitor.rows:
                raise InputError(
                    f"{self._path} has not followed a file, so it holds no place in {visit.name}; if that "
                    f"goes on from row {monitor.rows}, send it through standard input"
                )
            visit.bookmark = Bookmark(visit.name, monitor.rows, own.get("checksum") or 0)
        self._saved_rows = monitor.rows
        self.statistics_bytes = own.get("statistics_bytes", 0)
        return monitor

    def _layout(self) -> Json:
        layout: Json = json.loads(json.dumps(asdict(self._visit.layout)))
        return {name: layout[name] for name in _SHAPING}

    def _refuse_differences(self, saved: Json, now: Json) -> None:
        for name, value in (now | self._layout()).items():
            if saved[name] != value:
                option = "--" + name.replace("_", "-")
                change = (
                    "differs"
                    if name in ("model", "after", "reference", "representatives")
                    else f"was {_shown(saved[name])}, not {_shown(value)}"
                )
                raise InputError(
                    f"{self._path} was made with other settings: {option} {change}. "
                    "Give the same ones, or use a new --state"
                )

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, monitor: Monitor) -> None:
        """Every alarm up to the monitor's row must have been printed, or a crash would lose it."""
        if monitor.rows == self._saved_rows:
            return
        started, bookmark = time.monotonic(), self._visit.bookmark
        own = {
            "layout": self._layout(),
            "checksum": bookmark and bookmark.checksum(monitor.rows),
            "statistics_bytes": self.statistics_bytes,
        }
        write_state(self._path, {**monitor.state(), _KEY: own})
        self._saved_rows = monitor.rows
        now = time.monotonic()
        self._due = now + max(self._seconds, (now - started) / _MOST_TIME_SAVING)


def _choices(monitor: Monitor) -> Json:
    settings = monitor.settings
    choices = {field.name: getattr(settings, field.name) for field in fields(Settings)}
    # A default is the same choice whether or not it was spelled out.
    choices |= {
        "train": settings.training_rows,
        "arl": settings.target_arl,
        "min_change": settings.smallest_change,
    }
    choices |= {name: sorted(map(str, choices[name])) for name in LISTS}
    if monitor.model is not None and settings.representatives is not None:
        # A method, and nodes in any order or spelling, are the same choice if they read the same.
        choices["representatives"] = reading_of(monitor.model, settings.representatives)
    return choices | {"model": monitor.model, "after": monitor.after, "reference": monitor.reference}


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_shown, value)) or "not given"
    if isinstance(value, bool):
        return "on" if value else "off"
    return "not given" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)
