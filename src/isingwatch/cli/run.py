"""One run of `isingwatch watch`."""

import json
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, BinaryIO

from isingwatch.cli.feeding import Feeder
from isingwatch.cli.narration import Narrator
from isingwatch.cli.resuming import StateFile, lock_of, locked
from isingwatch.cli.terminal import Progress, printable
from isingwatch.core import compiling
from isingwatch.core.alarm import Alarm
from isingwatch.core.cluster import Cluster
from isingwatch.core.errors import InputError
from isingwatch.core.files import check_outputs
from isingwatch.core.settings import Settings
from isingwatch.monitor.monitor import Monitor
from isingwatch.reading.files import Source, check_exists, ordered_tables
from isingwatch.reading.layout import Layout
from isingwatch.reading.visit import Visit
from isingwatch.report.alarm_words import describe_alarm

ALARMED = 1
_SIGNALLED = 128


@dataclass(frozen=True)
class Request:
    file: str
    json: bool
    report: Path | None
    model: Path | None
    after: Path | None
    reference: Path | None
    settings: Settings
    layout: Layout
    state: Path | None
    save_every: float
    statistics: Path | None
    fail_on_alarm: bool
    quiet: bool
    threads: int
    scheduler: str | None


def run(request: Request) -> int:
    """The exit status."""
    _check_outputs(request)
    with ExitStack() as stack:
        if request.state:
            stack.enter_context(locked(request.state))
        return _Run(request, stack).to_end()


def _check_outputs(request: Request) -> None:
    outputs = {"--state": request.state, "--report": request.report, "--statistics": request.statistics}
    lock = request.state and lock_of(request.state)
    check_outputs(
        outputs | {"the lock of --state,": lock},
        [request.file, request.model, request.after, request.reference],
    )


class _Run:
    def __init__(self, request: Request, stack: ExitStack) -> None:
        self._request = request
        self._progress = stack.enter_context(Progress(not request.quiet))
        self._alarms: list[Alarm] = []
        """Kept only for a report."""
        self._alarm_count = self._resolved = self._signal = 0
        visit = self._visit = Visit(request.file, request.layout, stopping=lambda: bool(self._signal))
        check_exists(visit)
        self._narrator = Narrator(visit, self._progress, request.quiet)
        if visit.is_pipe or request.state:
            visit.report = self._narrator.fault
        compiling.on_first_compile(
            lambda: self._narrator.tell("Compiling. Only the first run has to wait for this.")
        )
        options: dict[str, Any] = {
            "threads": request.threads,
            "scheduler": request.scheduler and Cluster(request.scheduler, self._narrator.say, visit.stopping),
            "trace": request.statistics is not None,
            "record": request.report is not None,
        }
        settings = {field.name: getattr(request.settings, field.name) for field in fields(Settings)}
        reference = request.reference and Source(str(request.reference), request.layout)
        self._monitor = Monitor(
            request.model, after=request.after, reference=reference, **options, **settings
        )
        self._state = request.state and StateFile(request.state, visit, request.save_every)
        if self._state:
            self._monitor = self._state.resume(self._monitor, **options)
        self._first_row = self._monitor.rows
        training = 0 if request.model or reference else request.settings.training_rows
        visit.patience = 0 if self._first_row else training
        self._statistics = request.statistics and stack.enter_context(
            self._open_statistics(request.statistics)
        )
        stack.enter_context(self._catching_signals())

    def to_end(self) -> int:
        monitor = self._monitor
        if monitor.stopped:
            self._narrator.say(
                f"{self._request.state} stopped at its first alarm, in row {monitor.rows - 1}."
            )
            return 0
        if self._first_row and self._visit.is_pipe:
            self._narrator.say(
                f"Resuming from row {self._first_row}: the first row to arrive is taken to be that one."
            )
        elif self._first_row:
            self._visit.found(f"Resuming from row {self._first_row}.")
        try:
            self._read()
        except InputError:
            # Refused training rows call for other settings, which a state would stand in the way of.
            if monitor.trained:
                self._save()
            raise
        except InterruptedError as error:
            # The monitor is in mid-batch, so the last save stands.
            self._narrator.say(f"isingwatch: {error}.")
            return _SIGNALLED + self._signal
        if not (self._state or self._signal):
            monitor.finish()
        self._narrator.catch_up(monitor, now=True)
        self._save()
        self._write_report()
        self._narrator.tell(self._summary())
        if self._signal:
            return _SIGNALLED + self._signal
        return ALARMED if self._alarm_count and self._request.fail_on_alarm else 0

    def _read(self) -> None:
        monitor, visit = self._monitor, self._visit
        feeder = Feeder(monitor, visit.report, remote=self._request.scheduler is not None)
        done = 0.0
        for table in ordered_tables(visit, monitor.settings):
            first_row = monitor.rows
            for alarms in feeder.feed(table):
                self._narrator.catch_up(monitor, now=bool(alarms))
                self._print(alarms)
                if self._state and (alarms or self._state.is_due()):
                    self._save()
                share = (monitor.rows - first_row) / len(table)
                self._progress.show(monitor.rows, visit.fraction and done + share * (visit.fraction - done))
                # What a pipe has handed over cannot be read again, so it is finished first.
                if self._signal and not visit.is_pipe:
                    return
            done = visit.fraction or 0
            if monitor.stopped:
                return
            if self._state and self._state.is_due():
                self._save()

    def _print(self, alarms: list[Alarm]) -> None:
        for alarm in alarms:
            self._progress.clear()
            lines = [json.dumps(alarm.to_dict())] if self._request.json else describe_alarm(alarm)
            # One write, so that a kill cannot leave half an alarm.
            sys.stdout.write("".join(f"{printable(line)}\n" for line in lines))
            sys.stdout.flush()
        self._alarm_count += sum(alarm.resolves is None for alarm in alarms)
        self._resolved += sum(alarm.resolves is not None for alarm in alarms)
        if self._request.report:
            self._alarms += alarms
        if self._statistics:
            values = self._monitor.take_statistics().tolist()
            rows = enumerate(values, self._monitor.rows - len(values))
            text = "".join(f"{row},{value if value == value else ''}\n" for row, value in rows)
            self._statistics.write(text.encode())
            self._statistics.flush()

    def _open_statistics(self, path: Path) -> BinaryIO:
        kept = self._state.statistics_bytes if self._state and path.is_file() else 0
        file = path.open("r+b" if kept else "wb")
        if kept:
            # Rows that a killed run wrote after its last save are about to come again.
            file.seek(file.truncate(min(kept, path.stat().st_size)))
        else:
            file.write(b"row,statistic\n")
        return file

    def _save(self) -> None:
        if self._state:
            if self._statistics and self._statistics.seekable():
                self._state.statistics_bytes = self._statistics.tell()
            self._state.save(self._monitor)

    def _write_report(self) -> None:
        path = self._request.report
        if path and self._monitor.rows > self._first_row:
            from isingwatch.report.page import write_report

            write_report(
                self._monitor,
                self._alarms,
                path,
                title=Path(self._visit.name).name,
                notes=list(self._narrator.notes),
            )
            self._narrator.tell(f"The report is in {path}.")

    def _summary(self) -> str:
        monitor = self._monitor
        rows = _count(monitor.rows - self._first_row, "new row" if self._first_row else "row")
        parts = [
            f"{'Stopped after' if self._signal else 'Read'} {rows}: {_count(self._alarm_count, 'alarm')}"
        ]
        if self._resolved:
            parts.append(f"{self._resolved:,} back to normal")
        if self._narrator.faults:
            parts.append(_count(self._narrator.faults, "warning"))
        if not monitor.trained and not self._alarm_count:
            parts.append(f"still training (train is {monitor.training_rows:,})")
        elif unwatched := monitor.unwatched():
            parts.append(f"not watched: {'; '.join(unwatched)}")
        if self._state:
            parts.append(f"the next run resumes from row {monitor.rows}")
        return "; ".join(parts) + "."

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        """A signal only asks to stop, so the monitor is never saved in mid-row. A second one kills."""

        def ask_to_stop(number: int, frame: object) -> None:
            self._signal = number
            signal.signal(number, signal.SIG_DFL)

        numbers = (
            (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        )
        before = {number: signal.signal(number, ask_to_stop) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def _count(number: int, noun: str) -> str:
    return f"{f'{number:,}' if number else 'no'} {noun}{'s' * (number != 1)}"
