"""Reading the tables of `segment` and `compare`."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.errors import InputError
from isingwatch.core.settings import Settings
from isingwatch.hindsight.record import Record
from isingwatch.reading.cells import identifier
from isingwatch.reading.files import paths_of, pieces
from isingwatch.reading.frames import as_table
from isingwatch.reading.roles import locate
from isingwatch.reading.table import Table
from isingwatch.reading.unmatched import unmatched_in
from isingwatch.timing.recording import read_whole
from isingwatch.timing.rows import unit_of

_BOTH, _AND = "unit and trial", "\x1f"


class Unit(NamedTuple):
    trials: list[Record]
    """Without trials, its one record."""
    settings: Settings
    """With cycles in rows."""


class Read(NamedTuple):
    units: dict[Any, Unit]
    """The one key is None without `by`."""
    in_trials: bool
    notes: list[str]


def read_units(table: Any, settings: Settings, trial: Node | None = None) -> Read:
    if (stack := _stack(table)) is not None:
        return _read_stack(stack, settings, trial)
    reading = settings
    if trial is not None and settings.by is not None:
        table = _with_both(pieces(table, settings), settings.by, trial)
        reading = replace(settings, by=_BOTH, ignore=[*settings.ignore, settings.by, trial])
    elif trial is not None:
        reading = replace(settings, by=trial)
    recordings, intake = read_whole(table, reading)
    units, excluded = dict[Any, Unit](), 0
    notes = unmatched_in(settings, intake.columns) + intake.describe()
    for key, recording in recordings.items():
        name = key if trial is None else None if settings.by is None else unit_of(str(key).split(_AND)[0])
        units.setdefault(name, Unit([], recording.settings)).trials.append(Record.of(recording))
        notes += [note.text for note in recording.notes]
        excluded += 0 if recording.rows.covers is None else int(recording.rows.covers.astype(bool).sum())
    if excluded:
        notes.append(f"Excluded, in all columns or in some: {excluded:,} rows.")
    return Read(units, trial is not None, list(dict.fromkeys(notes)))


def _stack(table: Any) -> Any:
    """The table, if it is an array of trial x row x column or the file of one."""
    paths = paths_of(table)
    if len(paths) == 1 and paths[0].lower().endswith(".npy"):
        # Whatever is wrong with the file is for the ordinary reader to say.
        with suppress(OSError, ValueError, EOFError):
            table = np.load(paths[0], mmap_mode="r")
    return table if isinstance(table, np.ndarray) and table.ndim == 3 else None


def _read_stack(stack: Any, settings: Settings, trial: Node | None) -> Read:
    if trial is not None or settings.by is not None:
        raise InputError("a 3-D array is trial x row x column already, so it takes neither trial nor by")
    if settings.exclude or settings.settle:
        raise InputError("a 3-D array takes neither exclude nor settle: slice it, or give a table with trial")
    trials, rows, columns = stack.shape
    read = read_units(stack.reshape(trials * rows, columns), replace(settings, time=settings.time or "none"))
    (whole,), own = read.units[None]
    records = [
        replace(whole, values=values, times=None, places=np.arange(rows))
        for values in np.split(whole.values, trials)
    ]
    return Read({None: Unit(records, own)}, True, read.notes)


def _with_both(tables: Iterator[Any], unit: Node, trial: Node) -> Iterator[Table]:
    """With a column that names each trial of each unit."""
    for table in map(as_table, tables):
        cells = (
            table.columns[locate(name, table.labels, what)].tolist()
            for name, what in ((unit, "by"), (trial, "trial"))
        )
        both = np.array([_AND.join(map(identifier, pair)) for pair in zip(*cells, strict=True)], object)
        yield replace(table, columns=[*table.columns, both], names=(*table.labels, _BOTH))
