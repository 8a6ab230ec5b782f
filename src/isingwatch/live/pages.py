"""One range of times, asked of the server and made into a table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers
from isingwatch.core.errors import InputError
from isingwatch.live.queries import Query
from isingwatch.live.server import Refused, Server
from isingwatch.reading.prometheus_reply import Labels, behaves_as_counter, named_as_counter, reply_table
from isingwatch.reading.table import Table

OVERLAP = 6
"""The rows before its own that a page needs, for the increase of a counter that is not in every row."""
MOST_ROWS = 10_000
"""Prometheus gives 11,000 points for each series, and the witness needs some of them."""

_METRIC = "__name__"
_LONGEST_RANGE_IN_ROWS = 600


def milliseconds_of(table: Table) -> Integers:
    return np.asarray(table.index, "M8[ms]").astype(np.int64)


class Pages:
    """Past their first `OVERLAP` rows, the tables do not depend on how a range is cut."""

    def __init__(
        self, server: Server, queries: Sequence[Query], step: int, counters: dict[str, bool]
    ) -> None:
        """`counters` says of each metric so far whether it is one. It is kept, so that none changes sides."""
        self._server, self._queries, self._step, self._counters = server, queries, step, counters

    def fetch(self, first: int, last: int) -> Table:
        """Rows in which nothing was sampled are left out."""
        tables = [self._answer(query, first, last) for query in self._queries]
        names = [name for table in tables for name in table.labels]
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"two queries give the series {twice[0]}: name them, as in --query 'errors=...'")
        times = np.unique(np.concatenate([np.asarray(table.index) for table in tables]))
        columns, done = np.full((len(names), len(times)), np.nan), 0
        for table in tables:
            rows = np.searchsorted(times, np.asarray(table.index))
            columns[done : done + len(table.labels), rows] = table.columns
            done += len(table.labels)
        order = sorted(range(len(names)), key=lambda position: str(names[position]))
        sampled = ~np.isnan(columns).all(axis=0)
        return replace(
            tables[0],
            columns=columns[order][:, sampled],
            names=tuple(names[position] for position in order),
            index=times[sampled],
            on_clock=True,
            notes=tuple(note for table in tables for note in table.notes),
        )

    def _answer(self, query: Query, first: int, last: int) -> Table:
        # The witness goes first: what it saw as fresh is then certainly in the answer.
        unsound = self._unsound(query, first, last)
        try:
            reply = self._server.query_range(query.fresh(self._step), first, last, self._step)
        except Refused:
            if query.is_selector:
                # So that the server's complaint is about the user's own words.
                self._server.query_range(query.text, last, last, self._step)
            raise
        for kind in ("warnings", "infos"):
            reply[kind] = [self._server.without_secrets(str(text)) for text in reply.get(kind) or ()]
        for series in reply["data"]["result"] if unsound else ():
            series["values"] = [
                one for one in series.get("values", ()) if round(one[0] * 1000) not in unsound
            ]
        table = self._table(reply)
        return table if query.name is None else replace(table, names=_renamed(table, query.name))

    def _table(self, reply: Any) -> Table:
        votes: dict[str, list[bool]] = {}

        def is_counter(labels: Labels, values: Floats) -> bool:
            metric = labels.get(_METRIC, "")
            if metric not in self._counters and named_as_counter(labels, values):
                votes.setdefault(metric, []).append(behaves_as_counter(labels, values))
            return self._counters.get(metric, False)

        table = reply_table(reply, step=OVERLAP * self._step / 1500, is_counter=is_counter)
        for metric, rising in votes.items():
            types = self._server.types_of(metric)
            self._counters[metric] = "counter" in types or ("gauge" not in types and all(rising))
        return self._table(reply) if votes else table

    def _unsound(self, query: Query, first: int, last: int) -> set[int]:
        """The times at which an expression only repeats itself, or looks back into an outage."""
        step, witness = self._step, query.witness(self._step)
        if witness is None:
            return set()
        windows = [min(-(-span // step), _LONGEST_RANGE_IN_ROWS) for span in query.ranges if span > step]
        times = np.arange(first - 3 * max(windows, default=0) // 2 * step, last + 1, step)
        try:
            table = reply_table(self._server.query_range(witness, int(times[0]), last, step))
        except Refused:
            # Either the query is wrong, as its own answer will say, or it is in another server's dialect.
            return set()
        counts = np.asarray(table.columns).sum(axis=0)
        fresh = np.isin(times, milliseconds_of(table)[counts > 0])
        unsound = np.isin(times, milliseconds_of(table)[counts == 0])
        for window in windows:
            unsound |= fresh & _after_silence(fresh, window)
        return set(times[unsound].tolist())


def _after_silence(fresh: Flags, window: int) -> Flags:
    """Where the last `window` rows reach into a silence, which makes `rate` sag.

    A range needs two samples, so a silence of half its length is never the usual wait for a scrape.
    """
    rows, half = np.arange(len(fresh)), -(-window // 2)
    silent_for = rows - np.maximum.accumulate(np.where(fresh, rows, -1))
    last_silence = np.maximum.accumulate(np.where(silent_for >= half, rows, -window - 1))
    return np.asarray(rows - last_silence < window)


def _renamed(table: Table, name: str) -> tuple[str, ...]:
    """A metric's own name stays, since it may be all that tells two series apart."""
    return tuple(
        name if own == "{}" else f"{name}{'' if own.startswith('{') else ':'}{own}"
        for own in map(str, table.labels)
    )
