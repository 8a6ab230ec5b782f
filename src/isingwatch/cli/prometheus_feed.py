"""A Prometheus server as the source of `isingwatch watch`."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from isingwatch.cli.feeds import layout_shape
from isingwatch.cli.narration import Narrator
from isingwatch.cli.prometheus_options import dated, milliseconds_of, range_of, step_of
from isingwatch.cli.request import Request
from isingwatch.core import durations
from isingwatch.core.arrays import Json
from isingwatch.core.errors import InputError
from isingwatch.live.follower import Follower, Remark, Span, spelled
from isingwatch.live.pages import Pages
from isingwatch.live.queries import Query
from isingwatch.live.server import Server
from isingwatch.monitor.monitor import Monitor
from isingwatch.reading.dates import instant
from isingwatch.reading.series import by_label, require_label
from isingwatch.reading.table import Table
from isingwatch.reading.visit import Visit
from isingwatch.timing.rows import unit_of

_HEARTBEAT_SECONDS = 0.1
_SPARE_ROWS = 2
"""So that training is over with the history, and the first row to come is watched."""


class PrometheusFeed:
    def __init__(self, request: Request, stopping: Callable[[], bool]) -> None:
        assert request.prometheus is not None
        self._request = request
        self._queries = [Query.parse(text) for text in request.query or ()]
        self._step = step_of(request.settings.every)
        self._start, self._end = range_of(request.start, request.end)
        self._wait = None if request.wait is None else milliseconds_of("--wait", request.wait)
        self._server = Server(request.prometheus)
        self._counters: dict[str, bool] = {}
        self._follower: Follower | None = None
        self.visit = Visit(self._server.name, request.layout, stopping=stopping)
        self.visit.is_pipe = True
        given = [name for name, value in layout_shape(self.visit).items() if value and name != "merge"]
        if given and not request.reference:
            raise InputError(f"--{given[0]} is for files, and does not go with --prometheus")

    def shape(self) -> Json:
        """Without the address, since a server may move."""
        return layout_shape(self.visit) | {"query": sorted(map(str.strip, self._request.query or ()))}

    def place(self, monitor: Monitor) -> Json:
        return {"counters": self._counters.copy()}

    def gauges(self) -> dict[str, float]:
        if self._follower is None:
            return {}
        lag = (self._step + self._follower.wait) / 1000
        return {"source_up": self._follower.is_answering, "expected_lag_seconds": lag}

    def tables(self, monitor: Monitor, place: Json | None, narrator: Narrator) -> Iterator[Table]:
        self._counters |= (place or {}).get("counters", {})
        span = Span(self._first_time(monitor), self._end, self._step, self._wait)
        if monitor.rows_read:
            narrator.tell(f"Resuming from row {monitor.rows}, at {spelled(span.first)}.")
        pages = Pages(self._server, self._queries, self._step, self._counters)
        self._follower = Follower(pages, span, proven=monitor.rows_read > 0)
        merge = tuple(map(tuple, self._request.layout.merge))
        for item in _in_background(self._follower, self.visit.stopping, self._server.close):
            if isinstance(item, Table):
                yield replace(self._by_unit(item, monitor), merge=merge)
            elif item.is_warning and self.visit.report:
                self.visit.report(item.text)
            else:
                narrator.tell(item.text)
        if not (monitor.rows_read or self.visit.stopping()):
            raise InputError(f"the query gives no samples from {spelled(span.first)} to --end")

    def _by_unit(self, page: Table, monitor: Monitor) -> Table:
        if (by := self._request.settings.by) is None or not len(page):
            return page
        if not monitor.rows_read:
            require_label(page, str(by))
        table, tracks = by_label(page, str(by)), monitor.tracks
        # The last run may have stopped among the units of one time, so that time is asked for again.
        is_new = np.array(
            [
                unit not in tracks or instant(time) > tracks[unit].instant
                for time, unit in zip(np.asarray(table.index), map(unit_of, table.columns[-1]), strict=True)
            ],
            np.bool_,
        )
        return replace(
            table, columns=[own[is_new] for own in table.columns], index=np.asarray(table.index)[is_new]
        )

    def _first_time(self, monitor: Monitor) -> int:
        if monitor.rows_read:
            return dated(monitor.latest_time) + self._step * (monitor.settings.by is None)
        if self._start is not None:
            return self._start
        settings = self._request.settings
        span = durations.microseconds(settings.train)
        history = settings.training_rows * self._step if span is None else span // 1000
        spare = _SPARE_ROWS * self._step + (self._wait or 0)
        return round(time.time() * 1000) - spare - (history if self._request.trains else 0)


def _in_background(
    follower: Follower, stopping: Callable[[], bool], close: Callable[[], None]
) -> Iterator[Table | Remark]:
    """A thread does the asking and waiting, which leaves this one free to save or stop."""
    arrived: queue.Queue[Table | Remark | Exception | None] = queue.Queue(maxsize=1)
    over = threading.Event()

    def follow() -> None:
        try:
            for item in follower:
                if isinstance(item, Table | Remark):
                    arrived.put(item)
                else:
                    over.wait(item)
                if over.is_set():
                    return
            arrived.put(None)
        except Exception as error:
            arrived.put(error)
        finally:
            close()

    threading.Thread(target=follow, daemon=True).start()
    try:
        while not stopping():
            try:
                item = arrived.get(timeout=_HEARTBEAT_SECONDS)
            except queue.Empty:
                item = Table([])
            if isinstance(item, Exception):
                raise item
            if item is None:
                return
            yield item
    finally:
        over.set()
        with suppress(queue.Empty):
            arrived.get_nowait()
