"""What commands write. Results go to standard output, and everything else to standard error."""

import re
import sys
import time
from types import TracebackType
from typing import Any

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_SECONDS_BEFORE_A_BAR = 1
_SECONDS_BETWEEN_LINES = 5


def printable(text: str) -> str:
    """A column's name must not be able to steer the terminal, or to break a line in two."""
    return _CONTROLS.sub(lambda control: repr(control[0])[1:-1], text)


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


class Progress:
    """Silent on short work. Then a bar on a terminal, or an occasional line in a log."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._on_terminal = sys.stderr.isatty()
        self._due = time.monotonic() + (
            _SECONDS_BEFORE_A_BAR if self._on_terminal else _SECONDS_BETWEEN_LINES
        )
        self._bar: Any = None

    def show(self, rows: int, fraction: float | None) -> None:
        if not self._enabled or time.monotonic() < self._due:
            return
        if self._on_terminal:
            self._draw(rows, fraction)
        elif fraction is not None:
            say(f"... {rows:,} rows, about {fraction:.0%}")
            self._due = time.monotonic() + _SECONDS_BETWEEN_LINES

    def _draw(self, rows: int, fraction: float | None) -> None:
        if self._bar is None:
            from rich.console import Console
            from rich.progress import Progress as Bar

            self._bar = Bar(
                console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False
            )
            self._bar.add_task("", total=None)
        self._bar.start()
        total = None if fraction is None else 1
        self._bar.update(0, description=f"{rows:,} rows", completed=fraction, total=total)

    def clear(self) -> None:
        """Make room for a line of text. The next `show` brings the bar back."""
        if self._bar is not None:
            self._bar.stop()

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.clear()
