"""Reading rows that are known to be good."""

import zlib
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.errors import InputError
from isingwatch.core.settings import FEWEST_TRAINING_ROWS, Settings
from isingwatch.reading.condition import clauses_of
from isingwatch.reading.files import pieces
from isingwatch.reading.frames import as_table
from isingwatch.reading.intake import Reference
from isingwatch.reading.roles import is_among, those_among
from isingwatch.timing.recording import Recording, read_whole

_ROWS_KEPT = 131_072


def read_reference(table: Any, settings: Settings) -> tuple[Reference, dict[Node | None, Recording]]:
    """How it was read, and the latest rows of each unit. One that has no column of units serves them all."""
    where = "in the reference"
    try:
        parts = pieces(table, settings)
        first = as_table(next(parts, []))
        ignored = those_among(settings.ignore, first)
        by = settings.by if settings.by is not None and is_among(settings.by, first) else None
        is_stacked = bool(settings.pool) and by is None
        if by != settings.by and not is_stacked:
            where += f", which is one machine's unless it has the column {settings.by!r} or pool is given"
        own = replace(settings, ignore=ignored, by=by, pool=None)
        # One that lacks the condition's columns is taken to hold only rows to learn from.
        if not (first.sparse or all(is_among(clause.column, first) for clause in clauses_of(own.when))):
            own = replace(own, when=None, settle=None)
        recordings, intake = read_whole(
            chain([first], parts), own, most_rows=_ROWS_KEPT, is_reference=True, is_stacked=is_stacked
        )
    except InputError as error:
        raise InputError(f"{where}, {error}") from None
    checksum = 0
    for unit, recording in recordings.items():
        period = recording.settings.period_rows or 0
        rows = recording.rows
        count = len(rows) if rows.covers is None else int((rows.values == rows.values).any(axis=1).sum())
        if count < FEWEST_TRAINING_ROWS or len(recording.values) < 2 * period:
            whose = " that are not excluded" * (count < len(rows)) + (
                "" if unit is None else f" for unit {unit}"
            )
            raise InputError(
                f"the reference has {count:,} rows{whose}, and needs "
                f"{max(FEWEST_TRAINING_ROWS, 2 * period):,}" + ": two periods" * bool(period)
            )
        checksum = zlib.crc32(np.nan_to_num(recording.values).tobytes(), checksum)
    return intake.as_reference(ignored, checksum), recordings
