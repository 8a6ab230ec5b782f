"""Whole columns of dates in text, at the speed of arrays.

Cells within one hour differ only in the digits of their minutes and seconds. Those are read by arithmetic,
and what is left is read once for each hour by `dates.readings`, which alone knows the spellings.
"""

import re
from datetime import datetime

import numpy as np

from isingwatch.core.arrays import Integers
from isingwatch.core.durations import MINUTE, SECOND
from isingwatch.reading.cells import is_missing
from isingwatch.reading.dates import ZONED, readings
from isingwatch.reading.table import Column

_PLAIN_ISO = re.compile(rb"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?")
_LONGEST = 80
_FRACTION_DIGITS = 9


def read_moments(column: Column, orders: tuple[int, ...]) -> Column | None:
    """As datetime64, or as `ZONED`. None unless each cell is missing, or one same date in all of `orders`."""
    try:
        # With room to look past the end of the longest.
        cells = column.astype(f"S{_LONGEST}")
    except (UnicodeError, ValueError):
        return None
    lengths = np.strings.str_len(cells)
    if lengths.max() > _LONGEST - _FRACTION_DIGITS - 8:
        return None
    characters = cells.view(np.uint8).reshape(len(cells), _LONGEST)
    if _PLAIN_ISO.fullmatch(cells[0]) and _have_one_shape(characters[:, : lengths.max()]):
        try:
            return cells.astype("M8[us]")
        except ValueError:
            return None
    within_hour = _take_minutes(characters, np.strings.find(cells, b":"))
    hours = cells.tolist()
    places = {hour: place for place, hour in enumerate(dict.fromkeys(hours))}
    known = _read_each([hour.decode() for hour in places], orders)
    if known is None:
        return None
    moments = known[np.fromiter(map(places.__getitem__, hours), np.int64, len(hours))]
    (moments["wall"] if moments.dtype == ZONED else moments)[:] += within_hour.astype("m8[us]")
    return moments


def _have_one_shape(characters: Column) -> bool:
    shapes = np.where(characters - ord("0") < 10, 0, characters)
    return bool((shapes == shapes[0]).all() and (characters > 0).all())


def _take_minutes(characters: Column, colons: Integers) -> Integers:
    """The microseconds since the hour. Their digits are set to 0."""
    flat, total = characters.reshape(-1), np.zeros(len(colons), np.int64)
    at = np.arange(len(colons)) * _LONGEST + colons
    # The first colon may be an offset's, or stand after a year as it does in the logs of web servers.
    before = [flat[at - back] for back in (2, 3)]
    going = (colons > 2) & ((before[0] == ord(" ")) | (before[1] == ord(" ")) | (before[1] == ord("T")))
    going &= (before[0] != ord("+")) & (before[0] != ord("-"))
    for size in (MINUTE, SECOND):
        tens, ones = flat[at + 1] - ord("0"), flat[at + 2] - ord("0")
        going &= (flat[at] == ord(":")) & (tens < 6) & (ones < 10)
        total += np.where(going, (10 * tens.astype(np.int64) + ones) * size, 0)
        flat[at[going] + 1] = flat[at[going] + 2] = ord("0")
        at += 3
    going &= (flat[at] == ord(".")) | (flat[at] == ord(","))
    for place in range(1, _FRACTION_DIGITS + 1):
        digits = flat[at + place] - ord("0")
        going &= digits < 10
        if not going.any():
            break
        total += np.where(going, digits.astype(np.int64) * (SECOND // 10**place), 0)
        flat[at[going] + place] = ord("0")
    return total


def _read_each(texts: list[str], orders: tuple[int, ...]) -> Column | None:
    moments: list[datetime | None] = []
    for text in texts:
        both = readings(text)
        moment = both[orders[0]]
        if moment != both[orders[-1]] or not (isinstance(moment, datetime) or is_missing(text)):
            return None
        moments.append(moment if isinstance(moment, datetime) else None)
    offsets = [None if moment is None else moment.utcoffset() for moment in moments]
    zoned = {offset is not None for moment, offset in zip(moments, offsets, strict=True) if moment}
    if len(zoned) != 1:
        return None
    walls = np.array([moment and moment.replace(tzinfo=None) for moment in moments], "M8[us]")
    if zoned == {False}:
        return walls
    known = np.empty(len(walls), ZONED)
    known["wall"], known["offset"] = walls, [offset.total_seconds() if offset else 0 for offset in offsets]
    return known
