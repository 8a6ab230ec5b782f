"""A reply of Prometheus to a range query, as a table with a column for each series."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.arrays import Floats, Integers
from isingwatch.core.errors import InputError
from isingwatch.core.words import list_names
from isingwatch.reading.bookmark import Bookmark
from isingwatch.reading.cells import distinct
from isingwatch.reading.context import ReadContext
from isingwatch.reading.limits import LONGEST_REPLY, MOST_TRANSPOSED_CELLS, check_width
from isingwatch.reading.table import Table

Labels: TypeAlias = Mapping[str, str]

_OPENING = re.compile(
    rb'(?:\xef\xbb\xbf)?\s*\{\s*(?:"status":\s*"error",\s*"errorType":'
    rb'|[^{}]{0,2000}"data":\s*\{\s*"result(?:Type":|":\s*\[\s*\{\s*"metric"))'
)
METRIC = "__name__"
_COUNTER_ENDINGS = ("_total", "_count", "_sum", "_bucket")
_ANNOTATION = re.compile(r"PromQL (?:warning|info)|\d+ more (?:\w+ )?annotations omitted")
"""What the query engine says of a query. Every other warning comes from where the samples are kept."""


def series_name(labels: Labels) -> str:
    """As Prometheus prints it: `up{instance="a",job="b"}`."""
    pairs = [
        f"{name}={json.dumps(value, ensure_ascii=False)}"
        for name, value in sorted(labels.items())
        if name != METRIC
    ]
    return labels.get(METRIC, "") + ("{" + ",".join(pairs) + "}" if pairs or METRIC not in labels else "")


def named_as_counter(labels: Labels) -> bool:
    """Functions such as `rate` drop the metric's name, so their results never are."""
    return labels.get(METRIC, "").endswith(_COUNTER_ENDINGS)


def behaves_as_counter(labels: Labels, values: Floats) -> bool:
    """For a reply that is the whole history: a gauge such as `thread_count` falls too often to be one."""
    moves = np.diff(values[~np.isnan(values)])
    return named_as_counter(labels) and 4 * int((moves < 0).sum()) <= int((moves > 0).sum())


def why_partial(reply: Mapping[str, Any]) -> str | None:
    """The server's word that samples are left out. A sum would be too low, with nothing else to show it."""
    if faults := [str(text) for text in reply.get("warnings") or () if not _ANNOTATION.search(str(text))]:
        return " ".join(min(faults).split())
    return "some of its stores did not answer" if reply.get("isPartial") else None


def reply_table(
    reply: Any, *, is_counter: Callable[[Labels, Floats], bool] | None = None, brief: bool = False
) -> Table:
    """A row for each time at which any series has a sample. `reply` is the parsed JSON.

    A counter becomes its `rates`.
    `brief` names leave out the labels that every series shares, so they suit only a lone reply.
    """
    series, notes = _series(reply)
    check_width(len(series), "series")
    try:
        labels = [{str(name): str(value) for name, value in one["metric"].items()} for one in series]
        samples = [np.array(one.get("values", ()), np.float64).reshape(-1, 2) for one in series]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"a series in the reply of Prometheus is malformed: {error!r}") from None
    shared = set.intersection(*(set(own.items()) for own in labels)) if brief and labels else set()
    names = distinct(
        series_name(
            {name: value for name, value in own.items() if name == METRIC or (name, value) not in shared}
        )
        for own in labels
    )
    seconds = np.unique(np.concatenate([np.zeros(0), *(own[:, 0] for own in samples)]))
    if not np.isfinite(seconds).all() or len(seconds) * len(series) > MOST_TRANSPOSED_CELLS:
        raise InputError(
            f"a reply of Prometheus needs finite times, and at most {MOST_TRANSPOSED_CELLS:,} cells"
        )
    columns = np.full((len(series), len(seconds)), np.nan)
    for column, own in zip(columns, samples, strict=True):
        column[np.searchsorted(seconds, own[:, 0])] = own[:, 1]
    # A ratio with nothing under it, or a quantile in the last bucket, is infinite: there is no reading.
    columns[np.isinf(columns)] = np.nan
    milliseconds = np.round(seconds * 1000).astype(np.int64)
    counters = [place for place, own in enumerate(labels) if is_counter and is_counter(own, columns[place])]
    if counters and len(seconds):
        totals = columns[counters]
        columns[counters] = rates(totals, np.broadcast_to(milliseconds / 1000, totals.shape), milliseconds)
        notes += counters_note([names[place] for place in counters])
    if native := [name for name, one in zip(names, series, strict=True) if one.get("histograms")]:
        notes.append(f"Native histograms are missing; query their histogram_count: {list_names(native)}.")
    times = milliseconds.astype("M8[ms]").astype("M8[us]")
    return Table(columns, names, times, "time", index_is_time=True, sparse=True, notes=tuple(notes))


def rates(totals: Floats, seconds: Floats, row_times: Integers, longest: float = np.inf) -> Floats:
    """Each counter's increase per second since its own last sample, given when each cell was sampled.

    It is missing where the increase is not known: at the first sample, at a reset, and where the last
    sample's row is `longest` milliseconds back or more.
    """
    last = np.maximum.accumulate(np.where(np.isnan(totals), 0, np.arange(len(row_times))), axis=1)[:, :-1]
    increases, spans = (cells[:, 1:] - np.take_along_axis(cells, last, axis=1) for cells in (totals, seconds))
    # Times are whole milliseconds. Left in, their rounding would make a steady rate jitter.
    spans = spans.round(3)
    known = (increases >= 0) & (spans > 0) & (row_times[1:] - row_times[last] < longest)
    return np.pad(increases / np.where(known, spans, np.nan), ((0, 0), (1, 0)), constant_values=np.nan)


def counters_note(names: Sequence[Node]) -> tuple[str, ...]:
    return (f"Counters are read as increases per second: {list_names(names)}.",) if names else ()


def milliseconds_of(table: Table) -> Integers:
    return np.asarray(table.index, "M8[ms]").astype(np.int64)


def cells_of(table: Table, names: Sequence[Node], times: Integers) -> Floats:
    """The table's values for these series and times, missing where it has none."""
    cells = np.full((len(names), len(times)), np.nan)
    _, wanted, rows = np.intersect1d(times, milliseconds_of(table), return_indices=True)
    positions = {name: position for position, name in enumerate(table.labels)}
    for own, name in zip(cells, names, strict=True):
        if name in positions:
            own[wanted] = table.columns[positions[name]][rows]
    return cells


def is_reply(start: bytes) -> bool:
    return bool(_OPENING.match(start))


def saved_reply_tables(
    chunks: Iterable[bytes], context: ReadContext, bookmark: Bookmark | None
) -> Iterator[Table]:
    content = bytearray()
    for chunk in chunks:
        content += chunk
        if len(content) > LONGEST_REPLY:
            raise InputError(
                f"a reply of Prometheus is limited to {LONGEST_REPLY:,} bytes: ask for shorter ranges"
            )
    if context.stopping():
        return
    try:
        reply = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{context.name} is not whole JSON: {error}") from None
    context.found("It is a reply of Prometheus, with a column for each series.")
    # The next reply may have other series, and so share other labels.
    table = reply_table(reply, is_counter=behaves_as_counter, brief=not (context.is_part or context.growing))
    yield table[bookmark.skip_rows(table) :] if bookmark and len(table) else table


def _series(reply: Any) -> tuple[Sequence[Any], list[str]]:
    """The reply's series, and what the server had to say of them."""
    if isinstance(reply, Mapping) and reply.get("status") == "error":
        raise InputError(f"Prometheus refused the query: {' '.join(str(reply.get('error')).split())}")
    data = reply.get("data") if isinstance(reply, Mapping) else None
    if not isinstance(data, Mapping) or not isinstance(data.get("result"), list):
        raise InputError("this is not a reply of Prometheus to a query: it has no data.result")
    if data.get("resultType") != "matrix":
        raise InputError(
            f"the reply of Prometheus is a {data.get('resultType')}, which has only one time: use query_range"
        )
    if cause := why_partial(reply):
        raise InputError(f"the reply of Prometheus has only part of the answer, so ask again: {cause}")
    remarks = [*(reply.get("warnings") or ()), *(reply.get("infos") or ())]
    return data["result"], [f"Prometheus says: {' '.join(str(text).split())}" for text in remarks]
