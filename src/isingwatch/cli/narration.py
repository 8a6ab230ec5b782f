"""What `isingwatch watch` says besides its alarms."""

import re
import time
from collections import Counter

from isingwatch.cli.terminal import Progress, say
from isingwatch.core.alarm import Note
from isingwatch.monitor.monitor import Monitor
from isingwatch.reading.context import ReadContext

_SECONDS_HELD = 2
_UNITS_HEARD = 5
_UNIT, _FIGURES = re.compile(r"^Unit .*?: "), re.compile(r"\d")
_FAULTS_ALL_SHOWN = 1000
"""Past this many malformed lines, only one in this many is reported, so that a log cannot fill the disk."""


class Narrator:
    """The account of a file is held back for a moment, so that a bad file gets its one line and no more."""

    def __init__(self, context: ReadContext, progress: Progress, quiet: bool) -> None:
        self._context = context
        self._progress = progress
        self._quiet = quiet
        self._held_until = time.monotonic() + _SECONDS_HELD
        self._introduced = False
        self._description: list[str] | None = None
        self._findings_told = 0
        self.faults = 0

    def catch_up(self, monitor: Monitor, *, now: bool = False) -> None:
        """Say what has been learned of the input, and the monitor's notes."""
        context = self._context
        if self._description is None and monitor.trained:
            # What is not watched comes as notes.
            self._description = [line for line in monitor.describe() if not line.startswith("Not watched")]
        due = monitor.trained and (context.is_pipe or time.monotonic() > self._held_until)
        if not (now or due or self._introduced):
            return
        if not self._introduced and monitor.names is not None:
            self._introduced = True
            self.tell(f"Reading {len(monitor.names):,} signals from {context.name}.")
        for finding in context.findings[self._findings_told :]:
            self.tell(finding)
        self._findings_told = len(context.findings)
        while self._description:
            self.tell(self._description.pop(0))
        self._say_notes(monitor.take_notes())

    def _say_notes(self, notes: list[Note]) -> None:
        """The units of a fleet often have the same thing to say at once."""
        alike = Counter[str]()
        for note in notes:
            kind = _UNIT.match(note.text) and _FIGURES.sub("", _UNIT.sub("", note.text))
            alike[kind or ""] += bool(kind)
            if alike[kind or ""] <= _UNITS_HEARD:
                self.say(f"Note at row {note.row}: {note.text}")
        if more := sum(max(count - _UNITS_HEARD, 0) for count in alike.values()):
            self.say(f"Other units have {more:,} more like these.")

    def fault(self, text: str) -> None:
        self.faults += 1
        if self.faults < _FAULTS_ALL_SHOWN:
            self.say(f"Warning: {text}.")
        elif self.faults % _FAULTS_ALL_SHOWN == 0:
            self.say(f"Warning {self.faults:,} (one in {_FAULTS_ALL_SHOWN:,} is shown): {text}.")

    def say(self, text: str) -> None:
        self._progress.clear()
        say(text)

    def tell(self, text: str) -> None:
        """Say it unless asked to be quiet."""
        if not self._quiet:
            self.say(text)
