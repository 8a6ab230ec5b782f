"""What a run could not watch, in plain words."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from isingwatch.core.alarm import Node
from isingwatch.core.exclusion import ExcludedRows
from isingwatch.core.words import list_names
from isingwatch.report.contents import Contents
from isingwatch.report.story import Line
from isingwatch.report.summary import count, in_unit, moment

_MOST_OF_A_KIND = 4
_STUCK = "stuck at one value"
_OMISSION = re.compile(r"(^|: )(Excluded,|(Left out|Not examined|Not compared) \((?!it names each row))")


def blind_spots(contents: Contents) -> list[Line]:
    log, units = contents.log, contents.records
    kinds = [
        [in_unit(unit, text) for unit in units for text in _excluded(contents, unit)],
        [in_unit(unit, text) for unit in units for text in _blind(contents, unit)],
        [in_unit(unit, text) for unit in units for text in _outages(contents, unit)],
        [in_unit(unit, text) for unit in units for text in _silent(contents, unit)],
        [f"Row {note.row:,}: {note.text}" for note in log.notes if _STUCK in note.text],
        [
            in_unit(unit, f"At the end: {text}.")
            for unit in units
            for text in contents.monitor.tracks[unit].unwatched()
        ],
    ]
    lines = [line for kind in kinds for line in _first_few(kind)]
    if log.warning_count:
        latest = list(log.warnings)[-_MOST_OF_A_KIND:]
        which = f", of which these are the latest {len(latest)}" * (len(latest) < log.warning_count)
        lines += [
            f"Bad lines gave {count(log.warning_count, 'warning')}{which}:",
            *(f"{text}." for text in latest),
        ]
    return omissions(contents.monitor.describe()) + [Line(line) for line in lines]


def omissions(notes: Iterable[str]) -> list[Line]:
    """Those that tell of columns or units that were left out."""
    return [Line(line) for line in _first_few([note for note in notes if _OMISSION.search(note)])]


def _first_few(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_OF_A_KIND
    return lines if more <= 1 else [*lines[:_MOST_OF_A_KIND], f"And {more:,} more like these."]


def _excluded(contents: Contents, unit: Any) -> Iterator[str]:
    """A sentence for each cause and set of columns."""
    alike: dict[tuple[str, tuple[Node, ...] | None], list[ExcludedRows]] = defaultdict(list)
    for span in (log := contents.monitor.tracks[unit].excluded).spans:
        alike[span.cause, span.columns].append(span)
    for (cause, columns), spans in alike.items():
        span = max(spans, key=lambda each: each.stop_row - each.start_row)
        where = _rows(span.start_row, span.stop_row)
        if span.start_time is not None and span.last_time is not None:
            where = (
                f"{moment(span.start_row, span.start_time)} to {moment(span.stop_row - 1, span.last_time)}"
            )
        rows = count(sum(each.stop_row - each.start_row for each in spans), "row")
        rows = "at least " * (len(log.spans) == log.spans.maxlen) + rows
        which = ":" if len(spans) == 1 else f", in {len(spans):,} stretches. The longest was"
        why = "Excluded" if cause == "exclude" else "Excluded by the condition of when"
        yield f"{why}: {'all signals' if columns is None else list_names(columns)} in {rows}{which} {where}."


def _blind(contents: Contents, unit: Any) -> Iterator[str]:
    gaps = contents.records[unit].gaps
    if gaps.blind:
        start, stop = max(gaps.blind, key=lambda stretch: stretch[1] - stretch[0])
        which = ":" if len(gaps.blind) == 1 else ". The longest stretch was"
        yield f"Nothing could be watched in {count(gaps.blind_rows, 'row')}{which} {_rows(start, stop)}."


def _outages(contents: Contents, unit: Any) -> Iterator[str]:
    """The latest first."""
    for row, last, following in reversed(contents.records[unit].gaps.outages):
        yield f"No rows came between {moment(row - 1, last)} and {moment(row, following)}."


def _silent(contents: Contents, unit: Any) -> Iterator[str]:
    """The longest first."""
    track = contents.monitor.tracks[unit]
    together: dict[tuple[int, int], list[Node]] = defaultdict(list)
    for start, stop, name in contents.records[unit].gaps.silences(track.names or (), track.rows):
        together[start, stop].append(name)
    for start, stop in sorted(together, key=lambda stretch: stretch[0] - stretch[1]):
        span = f"from row {start:,} on" if stop == track.rows else f"in {_rows(start, stop)}"
        yield f"No values {span}: {list_names(together[start, stop])}."


def _rows(start: int, stop: int) -> str:
    return f"row {start:,}" if stop == start + 1 else f"rows {start:,} to {stop - 1:,}"
