"""Where the rows of `isingwatch watch` come from, and how a later run finds its place among them."""

import json
from collections.abc import Generator, Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Protocol

from isingwatch.cli.narration import Narrator
from isingwatch.core.arrays import Json
from isingwatch.core.errors import InputError
from isingwatch.monitor.monitor import Monitor
from isingwatch.reading.bookmark import Bookmark, Replaced
from isingwatch.reading.context import ReadContext
from isingwatch.reading.files import check_exists, ordered_tables
from isingwatch.reading.rotation import rotations
from isingwatch.reading.several import is_several
from isingwatch.reading.table import Table

_SHAPING = ("transpose", "names", "descriptive", "long", "events", "bin", "merge", "sheet")
"""The layout options that decide what a row is. The others only say how it is spelled."""


class Feed(Protocol):
    context: ReadContext

    def shape(self) -> Json:
        """The options that must be the same when a run resumes."""

    def tables(self, monitor: Monitor, place: Json | None, narrator: Narrator) -> Iterator[Table]:
        """The rows after `place`, which is None without a state. While none comes, empty tables."""

    def place(self, monitor: Monitor) -> Json:
        """What a state must keep of where the monitor has got to."""

    def gauges(self) -> dict[str, float]:
        """What it has to add to the metrics."""


def layout_shape(context: ReadContext) -> Json:
    layout: Json = json.loads(json.dumps(asdict(context.layout)))
    return {name: layout[name] for name in _SHAPING}


class FileFeed:
    """A file or a pipe."""

    def __init__(self, context: ReadContext) -> None:
        check_exists(context)
        self.context = context
        self._place: Json = {}
        self._reading: tuple[Bookmark, int] | None = None
        """While a table is being watched: its file's bookmark, and the rows read before that file."""

    def shape(self) -> Json:
        return layout_shape(self.context) | {"query": []}

    def tables(self, monitor: Monitor, place: Json | None, narrator: Narrator) -> Iterator[Table]:
        context, is_timed = self.context, monitor.latest_time is not None
        resuming = f"Resuming from row {monitor.rows}"
        skipping = f"rows up to {monitor.latest_time} were seen, and are skipped"
        if place is None or context.is_pipe:
            if monitor.rows_read:
                onward = skipping if is_timed else "the first row to arrive is taken to be that one"
                narrator.say(f"{resuming}: {onward}.")
            yield from ordered_tables(context, monitor.settings)
            return
        self._place = place.copy()
        if monitor.rows_read:
            context.found(f"{resuming}.")
            try:
                if (yield from self._go_on(monitor)):
                    return
            except Replaced as error:
                if not is_timed:
                    raise InputError(
                        f"{error}, and no times show which rows are new. Use a new --state to start again, "
                        f"or, if it goes on from row {monitor.rows}, send it through standard input"
                    ) from None
                context.found(f"{error}. It is read from its start; {skipping}.")
        yield from self._read(context, monitor)

    def _go_on(self, monitor: Monitor) -> Generator[Table, None, bool]:
        """Read on in the file that the last run was in. Returns whether that is still the log itself."""
        context, place = self.context, self._place
        if place.get("checksum") is None:
            raise Replaced(f"the state has not followed a file, so it holds no place in {context.name}")
        # A state of format 1 had read one file only.
        place.setdefault("rows", monitor.rows_read)
        try:
            yield from self._read(context, monitor, place)
            return True
        except Replaced:
            for old, *later in () if is_several(context) else rotations(Path(context.path)):
                rows = monitor.rows_read
                try:
                    yield from self._read(self._beside(old), monitor, place)
                except InputError:
                    if monitor.rows_read > rows:
                        raise
                    continue
                context.found(f"{context.name} was rotated, so the rest of {old} was read first.")
                for path in later:
                    yield from self._read(self._beside(path), monitor)
                return False
            raise

    def _beside(self, path: Path) -> ReadContext:
        return replace(self.context, path=str(path), findings=[])

    def _read(self, context: ReadContext, monitor: Monitor, place: Json | None = None) -> Iterator[Table]:
        """The rest of the file that `place` is in, or else the whole of a new one."""
        if context.stopping():
            return
        place = place or {"rows": 0, "checksum": 0, "prologue": self._place.get("epilogue")}
        bookmark = Bookmark(context.name, place["rows"], place["checksum"], place.get("prologue"))
        context.bookmark, rows_before = bookmark, monitor.rows_read - place["rows"]
        for table in ordered_tables(context, monitor.settings):
            # Until a file has given a row, any file would fit its bookmark, so the old place stands.
            if len(table):
                self._reading = bookmark, rows_before
            yield table
            self._place, self._reading = self.place(monitor), None
        kept, lines = self._place.get("epilogue"), bookmark.epilogue
        # An old export that is sent again must not displace them.
        if lines and not (kept and lines["time"].min() < kept["time"].min()):
            self._place["epilogue"] = lines

    def place(self, monitor: Monitor) -> Json:
        if self.context.is_pipe:
            return {"checksum": None, "prologue": None, "epilogue": None}
        if self._reading is None:
            return self._place.copy()
        bookmark, rows_before = self._reading
        rows = monitor.rows_read - rows_before
        return self._place | {
            "rows": rows,
            "checksum": bookmark.checksum(rows),
            "prologue": bookmark.prologue,
        }

    def gauges(self) -> dict[str, float]:
        return {}
