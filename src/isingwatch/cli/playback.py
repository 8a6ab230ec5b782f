"""Reading a table once, from its start to its end, into one monitor or several."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from isingwatch.cli.feeding import Feeder
from isingwatch.cli.narration import Narrator
from isingwatch.cli.terminal import Progress
from isingwatch.core import compiling
from isingwatch.core.alarm import Alarm
from isingwatch.core.settings import Settings
from isingwatch.monitor.monitor import Monitor
from isingwatch.reading.files import Source, check_exists, ordered_tables
from isingwatch.reading.layout import Layout
from isingwatch.reading.visit import Visit


class Playback:
    def __init__(
        self,
        files: list[str],
        layout: Layout,
        model: Path | None,
        after: Path | None,
        reference: Path | None,
        quiet: bool,
        threads: int,
        scheduler: str | None,
    ) -> None:
        self._visit = Visit(files[0], layout, more_paths=tuple(files[1:]))
        check_exists(self._visit)
        self._progress = Progress(not quiet)
        self._narrator = Narrator(self._visit, self._progress, quiet)
        self._options: dict[str, Any] = {
            "model": model,
            "after": after,
            "reference": reference and Source(str(reference), layout),
            "threads": threads,
            "scheduler": scheduler,
        }
        compiling.on_first_compile(
            lambda: self._narrator.tell("Compiling. Only the first run has to wait for this.")
        )

    def monitor(self, settings: Settings) -> Monitor:
        return Monitor(**self._options, **vars(settings))

    def through(self, monitors: list[Monitor]) -> Iterator[tuple[Monitor, list[Alarm]]]:
        """Each monitor with its new alarms, step by step. The first one speaks for all."""
        visit, first, options = self._visit, monitors[0], self._options
        visit.patience = 0 if options["model"] or options["reference"] else first.settings.training_rows
        feeders = [Feeder(monitor, None, remote=options["scheduler"] is not None) for monitor in monitors]
        done = 0.0
        with self._progress:
            for table in filter(len, ordered_tables(visit, first.settings)):
                read_before = sum(monitor.rows_read for monitor in monitors)
                for monitor, feeder in zip(monitors, feeders, strict=True):
                    for alarms in feeder.feed(table):
                        yield monitor, alarms
                        self._narrator.catch_up(first)
                        share = (sum(each.rows_read for each in monitors) - read_before) / len(monitors)
                        fraction = visit.fraction and done + (visit.fraction - done) * share / len(table)
                        self._progress.show(first.rows, fraction)
                done = visit.fraction or 0
                if all(monitor.stopped for monitor in monitors):
                    break
            for monitor in monitors:
                yield monitor, monitor.finish()
            self._narrator.catch_up(first, now=True)
