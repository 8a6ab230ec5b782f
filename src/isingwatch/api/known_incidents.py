"""Reading the list of incidents that a user knows of."""

import csv
import re
from collections.abc import Iterable, Mapping
from datetime import datetime, time
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from isingwatch.core.errors import InputError
from isingwatch.reading.dates import as_moment

Moment: TypeAlias = datetime | time | float
"""A time as the table has them: a date, a time of day or a number."""

_IN_ORDER = ("start", "stop", "culprits", "unit")
_SYNONYMS = {"end": "stop", "end_time": "stop_time", "culprit": "culprits"}


class KnownIncident(NamedTuple):
    start: int | Moment
    """An `int` is a row."""
    stop: int | Moment | None
    culprits: tuple[str, ...]
    unit: str | None


def read_known(known: Any) -> list[KnownIncident]:
    """From a CSV file, a frame, or a list of mappings or of (start, stop, culprits, unit)."""
    if isinstance(known, str | PathLike):
        entries: Any = _lines(Path(known))
    elif hasattr(known, "columns"):
        entries = known.to_dicts() if hasattr(known, "to_dicts") else known.to_dict("records")
    elif isinstance(known, Iterable) and not isinstance(known, Mapping):
        entries = known
    else:
        raise InputError("known must be a CSV file, a frame, or a list of (start, stop)")
    incidents = []
    for number, entry in enumerate(entries, 1):
        try:
            incidents.append(entry if isinstance(entry, KnownIncident) else _incident(entry))
        except InputError as error:
            raise InputError(f"known incident {number}: {error}") from None
    return incidents


def _lines(path: Path) -> list[dict[str, str]]:
    try:
        lines = path.read_text("utf-8-sig").splitlines()
        delimiter = max(",;\t", key=(lines or [""])[0].count)
        return list(csv.DictReader(lines, delimiter=delimiter, skipinitialspace=True))
    except OSError as error:
        raise InputError(f"cannot read the known incidents {path}: {error.strerror or error}") from None
    except (UnicodeDecodeError, csv.Error):
        raise InputError(f"{path} must be a CSV file in UTF-8, with the columns start and stop") from None


def _incident(entry: Any) -> KnownIncident:
    if not isinstance(entry, Mapping):
        parts = entry if isinstance(entry, tuple | list) else [entry]
        if len(parts) > len(_IN_ORDER):
            raise InputError(f"it has more than {', '.join(_IN_ORDER)}")
        entry = dict(zip(_IN_ORDER, parts, strict=False))
    if None in entry:
        raise InputError("it has more cells than the header: put several culprits in quotes")
    named = ((str(name).strip().casefold(), cell) for name, cell in entry.items())
    cells = {_SYNONYMS.get(name, name): cell for name, cell in named if not _is_blank(cell)}
    start, stop = (
        _when(cells[name], may_be_row=True)
        if name in cells
        else _when(cells[f"{name}_time"], may_be_row=False)
        if f"{name}_time" in cells
        else None
        for name in ("start", "stop")
    )
    if start is None:
        raise InputError("it has no start: name a column start, or start_time")
    culprits = cells.get("culprits", ())
    if isinstance(culprits, str) or not isinstance(culprits, Iterable):
        culprits = re.split(r"\s*[,;|]\s*", _text(culprits))
    unit = _text(cells["unit"]) if "unit" in cells else None
    return KnownIncident(start, stop, tuple(filter(None, map(_text, culprits))), unit)


def _is_blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or str(cell) in ("nan", "NaT", "<NA>")


def _text(cell: Any) -> str:
    """A frame turns whole numbers into floats if any cell beside them is empty."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def _when(cell: Any, *, may_be_row: bool) -> int | Moment:
    moment = as_moment(cell)
    if not (may_be_row and isinstance(moment, float)):
        return moment
    if moment < 0 or not moment.is_integer():
        raise InputError(f"{cell} is not a row: give times that are numbers as start_time and stop_time")
    return int(moment)
