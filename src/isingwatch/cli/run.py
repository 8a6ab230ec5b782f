"""One run of `isingwatch watch`."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from isingwatch.cli.feeding import Feeder
from isingwatch.cli.feeds import Feed, FileFeed
from isingwatch.cli.inbox import Inbox
from isingwatch.cli.narration import Narrator
from isingwatch.cli.orders import carry_out
from isingwatch.cli.outputs import StatisticsFile, print_alarm
from isingwatch.cli.pacing import Pace
from isingwatch.cli.prometheus_options import milliseconds_of, require_extra
from isingwatch.cli.request import Request
from isingwatch.cli.resuming import StateFile, locked
from isingwatch.cli.terminal import Progress
from isingwatch.cli.watch import HOLD
from isingwatch.core import compiling
from isingwatch.core.alarm import Alarm
from isingwatch.core.arrays import Json
from isingwatch.core.cluster import Cluster
from isingwatch.core.errors import InputError
from isingwatch.core.settings import Settings
from isingwatch.monitor.monitor import Monitor
from isingwatch.reading.files import Source
from isingwatch.reading.visit import Visit

ALARMED = 1
_SIGNALLED = 128
_SECONDS_BETWEEN_REPORTS = 10
_SECONDS_BETWEEN_ORDERS = 0.2


class Run:
    @classmethod
    def through(cls, request: Request) -> int:
        """The exit status."""
        with ExitStack() as stack:
            if request.state:
                stack.enter_context(locked(request.state))
            return cls(request, stack)._to_end()

    def __init__(self, request: Request, stack: ExitStack) -> None:
        self._request = request
        self._progress = stack.enter_context(Progress(not request.quiet))
        self._alarm_count = self._critical = self._resolved = self._signal = 0
        self._feed = self._open_feed()
        visit = self._visit = self._feed.visit
        self._narrator = Narrator(visit, self._progress, request.quiet)
        if visit.is_pipe or request.state:
            visit.report = self._warn
        compiling.on_first_compile(
            lambda: self._narrator.tell("Compiling. Only the first run has to wait for this.")
        )
        command = "watch" if request.output is None else "score"
        self._state = request.state and StateFile(
            request.state, self._feed.shape(), request.save_every, command
        )
        self._inbox, self._ordering = request.state and Inbox(request.state), Pace(_SECONDS_BETWEEN_ORDERS)
        self._monitor = self._make_monitor()
        self._saved = self._state.saved if self._state else {}
        # Before the metrics are served, or an incident that was accepted meanwhile would page again.
        self._take_orders(dict)
        self._first_row, self._read_before = self._monitor.rows, self._monitor.rows_read
        visit.patience = request.settings.training_rows if request.trains and not self._read_before else 0
        self._statistics = request.statistics and stack.enter_context(
            closing(StatisticsFile(request.statistics, self._saved.get("statistics_bytes", 0)))
        )
        self._reporting = Pace(_SECONDS_BETWEEN_REPORTS)
        self._reported_rows: int | None = None
        """How many rows the page shows, once this run has written it."""
        self._is_all_told = True
        """Whether every alarm that the monitor has raised was printed."""
        self._alarms_before = self._saved.get("alarms", 0)
        self._serving = None
        if request.metrics is not None:
            require_extra("prometheus_client", "--metrics")
            from isingwatch.cli.serving import Serving

            hold = milliseconds_of("--hold", request.hold or HOLD) / 1000
            serving = Serving(request.metrics, hold, self._monitor, self._feed, self._narrator, self._saved)
            self._serving = stack.enter_context(closing(serving))
        stack.enter_context(self._catching_signals())

    def _open_feed(self) -> Feed:
        request = self._request
        if request.files:
            path, *more = request.files
            return FileFeed(Visit(path, request.layout, stopping=self._is_stopping, more_paths=tuple(more)))
        require_extra("httpx", "--prometheus")
        from isingwatch.cli.prometheus_feed import PrometheusFeed

        return PrometheusFeed(request, self._is_stopping)

    def _make_monitor(self) -> Monitor:
        request = self._request
        options: dict[str, Any] = {
            "threads": request.threads,
            "scheduler": request.scheduler
            and Cluster(request.scheduler, self._narrator.say, self._is_stopping),
            "trace": request.statistics is not None,
            "record": request.report is not None,
            "score": request.scores,
        }
        settings = {field.name: getattr(request.settings, field.name) for field in fields(Settings)}
        reference = request.reference and Source(str(request.reference), request.layout)
        fresh = Monitor(request.model, after=request.after, reference=reference, **options, **settings)
        return self._state.resume(fresh, self._visit.found, **options) if self._state else fresh

    def _warn(self, text: str) -> None:
        self._narrator.fault(text)
        if self._monitor.log:
            self._monitor.log.warn(text)

    def _is_stopping(self) -> bool:
        return bool(self._signal)

    def _to_end(self) -> int:
        monitor = self._monitor
        if monitor.stopped:
            self._narrator.say(
                f"{self._request.state} stopped at its first alarm, in row {monitor.rows - 1}."
            )
            return 0
        try:
            self._read()
        except InputError:
            # Refused training rows call for other settings, which a state would stand in the way of.
            if monitor.trained:
                self._keep_progress()
            raise
        except ConnectionError:
            # It may also be the output that has closed. And without its cluster, a monitor may not be saved.
            with suppress(ConnectionError):
                self._keep_progress()
            raise
        except InterruptedError as error:
            # The monitor is in mid-batch, so the last save stands.
            self._narrator.say(f"isingwatch: {error}.")
            return _SIGNALLED + self._signal
        if not (self._state or self._signal):
            self._hand_on(monitor.finish())
        self._narrator.catch_up(monitor, now=True)
        self._conclude()
        if self._signal:
            return _SIGNALLED + self._signal
        request = self._request
        fails = (self._alarm_count and request.fail_on_alarm) or (self._critical and request.fail_on_critical)
        return ALARMED if fails else 0

    def _keep_progress(self) -> None:
        """After a failure."""
        if self._is_all_told and self._monitor.rows_read > self._read_before:
            self._save()

    def _conclude(self) -> None:
        self._save()
        if self._request.report and self._has_recorded():
            self._write_report(self._request.report)
            self._narrator.tell(f"The report is in {self._request.report}.")
        self._narrator.tell(self._summary())

    def _read(self) -> None:
        monitor, visit = self._monitor, self._visit
        feeder = Feeder(monitor, visit.report, remote=self._request.scheduler is not None)
        done = 0.0
        for table in self._feed.tables(monitor, self._saved if self._state else None, self._narrator):
            read_before = monitor.rows_read
            for alarms in feeder.feed(table):
                self._is_all_told = not alarms
                self._narrator.catch_up(monitor, now=bool(alarms))
                self._hand_on(alarms)
                share = (monitor.rows_read - read_before) / len(table)
                self._progress.show(monitor.rows, visit.fraction and done + share * (visit.fraction - done))
                # What a pipe has handed over cannot be read again, so it is finished first.
                if self._signal and not visit.is_pipe:
                    return
            done = visit.fraction or 0
            if monitor.stopped:
                return
            self._hand_on([])

    def _hand_on(self, alarms: list[Alarm]) -> None:
        """To every output. The state is the last, so that it is never ahead of what was told."""
        for alarm in alarms:
            self._progress.clear()
            print_alarm(alarm, as_json=self._request.json)
        self._is_all_told = True
        self._alarm_count += sum(alarm.resolves is None for alarm in alarms)
        self._critical += sum(alarm.resolves is None and alarm.severity == "critical" for alarm in alarms)
        self._resolved += sum(alarm.resolves is not None and not alarm.withdrawn for alarm in alarms)
        if self._serving:
            self._serving.update(alarms, self._alarms_before + self._alarm_count)
        if self._statistics:
            self._statistics.catch_up(self._monitor)
        if self._ordering.is_due():
            with self._ordering.turn():
                if self._take_orders(self._place) and self._reported_rows is not None:
                    self._reported_rows = 0
        # A live stream has no end to wait for.
        if self._request.report and self._visit.is_pipe and self._is_report_due():
            with self._reporting.turn():
                self._write_report(self._request.report)
        if self._state and (alarms or self._state.pace.is_due()):
            self._save()

    def _take_orders(self, place: Callable[[], Json]) -> bool:
        """Say whether there were any."""
        state, monitor = self._state, self._monitor
        if not (state and self._inbox):
            return False
        answers = carry_out(
            self._inbox, monitor, state.saved, lambda: state.save(monitor, place(), is_changed=True)
        )
        for answer in answers:
            self._narrator.say(
                answer["text"] if answer["is_done"] else f"A request was refused: {answer['text']}."
            )
        return bool(answers)

    def _save(self) -> None:
        if self._state:
            self._state.save(self._monitor, self._place())

    def _place(self) -> Json:
        """Where the input and each output have got to."""
        own = self._feed.place(self._monitor) | {"alarms": self._alarms_before + self._alarm_count}
        if self._serving:
            own |= self._serving.state()
        if self._statistics:
            own["statistics_bytes"] = self._statistics.written_bytes
        return own

    def _has_recorded(self) -> bool:
        return any(
            each.record and each.rows > each.record.first_row for each in self._monitor.tracks.values()
        )

    def _is_report_due(self) -> bool:
        if self._reported_rows is None:
            return self._monitor.trained and self._has_recorded()
        return self._reported_rows != self._monitor.rows and self._reporting.is_due()

    def _write_report(self, path: Path) -> None:
        from isingwatch.report.page import write_report

        self._reported_rows = self._monitor.rows
        write_report(self._monitor, path, title=Path(self._visit.name).name)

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
