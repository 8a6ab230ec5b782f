"""Where the rows of `isingwatch watch` come from, and how a later run finds its place among them."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Protocol

from isingwatch.cli.narration import Narrator
from isingwatch.core.arrays import Json
from isingwatch.core.errors import InputError
from isingwatch.monitor.monitor import Monitor
from isingwatch.reading.bookmark import Bookmark
from isingwatch.reading.files import check_exists, ordered_tables
from isingwatch.reading.table import Table
from isingwatch.reading.visit import Visit

_SHAPING = ("transpose", "names", "descriptive", "long", "events", "bin", "merge", "sheet")
"""The layout options that decide what a row is. The others only say how it is spelled."""


class Feed(Protocol):
    visit: Visit

    def shape(self) -> Json:
        """The options that must be the same when a run resumes."""

    def tables(self, monitor: Monitor, place: Json | None, narrator: Narrator) -> Iterator[Table]:
        """The rows after `place`, which is None without a state. While none comes, empty tables."""

    def place(self, monitor: Monitor) -> Json:
        """What a state must keep of where the monitor has got to."""

    def gauges(self) -> dict[str, float]:
        """What it has to add to the metrics."""


def layout_shape(visit: Visit) -> Json:
    layout: Json = json.loads(json.dumps(asdict(visit.layout)))
    return {name: layout[name] for name in _SHAPING}


class FileFeed:
    """A file or a pipe."""

    def __init__(self, visit: Visit) -> None:
        check_exists(visit)
        self.visit = visit

    def shape(self) -> Json:
        return layout_shape(self.visit) | {"query": []}

    def tables(self, monitor: Monitor, place: Json | None, narrator: Narrator) -> Iterator[Table]:
        visit = self.visit
        if monitor.rows and visit.is_pipe:
            narrator.say(
                f"Resuming from row {monitor.rows}: the first row to arrive is taken to be that one."
            )
        elif place is not None and not visit.is_pipe:
            if monitor.rows:
                if place.get("checksum") is None:
                    raise InputError(
                        f"the state has not followed a file, so it holds no place in {visit.name}; if that "
                        f"goes on from row {monitor.rows}, send it through standard input"
                    )
                visit.found(f"Resuming from row {monitor.rows}.")
            visit.bookmark = Bookmark(visit.name, monitor.rows, place.get("checksum") or 0)
        return ordered_tables(visit, monitor.settings)

    def place(self, monitor: Monitor) -> Json:
        bookmark = self.visit.bookmark
        return {"checksum": bookmark and bookmark.checksum(monitor.rows)}

    def gauges(self) -> dict[str, float]:
        return {}
