"""The usual spellings of dates and times."""

import re
from contextlib import suppress
from datetime import MAXYEAR, date, datetime, time, timedelta, timezone
from functools import cache, lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from isingwatch.core.durations import DAY, SECOND
from isingwatch.core.errors import InputError

Moment: TypeAlias = datetime | time
Orders: TypeAlias = tuple[int, ...]
ORDERS = DAY_FIRST, MONTH_FIRST, YEAR_FIRST = 0, 1, 2
"""The ways to read 01/02/03."""
ZONED = np.dtype([("wall", "M8[us]"), ("offset", np.int32)])
"""A local time, and its seconds east of Greenwich."""

MONTH_NAME = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|(?:nov|dec)(?:ember)?)\.?"
)
_CLOCK = r"\d\d?:(?:\d\d|\d(?=:\d))"
# The date parser finds a date in almost any word, so it is shown only text of these shapes.
_DATE = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?:\d{{1,4}}([-/.]) ?\d{{1,2}}\1 ?\d{{1,4}}|\d{{4}}[-/]\d\d$|\d\d?[-/]\d{{4}}$"
    rf"|\d{{8}}[t ]\d\d|(?:19|20)\d\d [01]?\d [0-3]?\d\b"
    rf"|(?:\d{{1,4}}(?:st|nd|rd|th|\.)?[-/ ]?)?{MONTH_NAME}[-/ ,]*\d)",
    re.IGNORECASE,
)
_PERIOD = re.compile(r"\d{4}[- ]?[QMW]\d\d?$|Q[1-4][- ]\d{4}$|\d+ days? \d\d:")
_MONTH_AND_YEAR = re.compile(rf"{MONTH_NAME}-\d\d", re.IGNORECASE)
_THREE_NUMBERS = re.compile(
    r"(?:[A-Za-z]{3,9},? )?(\d\d?)([-/. ]) ?(\d\d?)\2 ?(\d{4}|\d\d?)(?:[-_ T,:]+(.+))?"
)
_TIME_OF_DAY = re.compile(rf"{_CLOCK}(?::\d\d?(?:[.,]\d+)?)? ?(?:[ap]m)?", re.IGNORECASE)
_DOTTED_CLOCK = re.compile(r"(?<=\d)[-T ](\d\d?)[.h](\d\d)(?:\.(\d\d))?(?=$|[-+Z .,]|[ap]m)", re.IGNORECASE)
_NAMED_OFFSET = re.compile(r"(?:GMT|UTC) ?([-+]\d[\d:]*)(?: \(.*\))?$")
_ZONES = {"WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "EST": -5}
_ZONES |= {"EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
"""Hours east of Greenwich. Other abbreviations, some of which name several zones, leave a time local."""
_EPOCH = date(1970, 1, 1).toordinal()
_NO_YEAR = datetime(4, 1, 1)


def is_moment(cell: Any) -> bool:
    if isinstance(cell, date | time | timedelta | np.datetime64 | np.timedelta64):
        return True
    # Text that has the shape of a time labels its row even where it cannot be read, as "Mar 3" or "2020Q1".
    text = cell.strip() if isinstance(cell, str) else ""
    return bool(_DATE.match(text) or _PERIOD.match(text)) or readings(text) != (None, None, None)


def readings(text: str) -> tuple[Moment | None, ...]:
    """The moment in each of `ORDERS`. Most spellings leave no choice."""
    text = text.strip()
    if len(text) > 10 and ":" not in text[:16]:
        text = _DOTTED_CLOCK.sub(lambda clock: " " + ":".join(clock.groups("00")).zfill(8), text, count=1)
    if " 24:" in text:
        # Hours that are numbered by their ends run from 1 to 24.
        days = readings(text.replace(" 24:", " 00:"))
        return tuple(d + timedelta(1) if isinstance(d, datetime) and d.year < MAXYEAR else None for d in days)
    if text[4:5] == "-":
        with suppress(ValueError):
            return (datetime.fromisoformat(text),) * 3
    # Three short numbers with only spaces between them, and no time of day, are as likely a code.
    if (match := _THREE_NUMBERS.fullmatch(text)) and (match[2] != " " or len(text) > 8 or len(match[4]) == 4):
        first, mark, second, third, clock = match.groups()
        day_first = _assemble(third, second, first, clock)
        # Nobody writes the month first with dots.
        month_first = day_first if mark == "." else _assemble(third, first, second, clock)
        return day_first, month_first, _assemble(first, second, third, clock)
    if _TIME_OF_DAY.fullmatch(text):
        return (_time_of_day(text),) * 3
    # A spreadsheet writes a month as Mar-20, and a web server puts a colon after the year.
    text = f"1-{text}" if _MONTH_AND_YEAR.fullmatch(text) else re.sub(r"(?<=\d{4}):(?=\d\d:)", " ", text)
    moment = _parse(text) if _DATE.match(text) else None
    return (None if moment and moment.year == _NO_YEAR.year else moment,) * 3


def as_moment(cell: Any) -> Moment | float:
    """A time that a user gives: a date, a time of day or a number."""
    if isinstance(cell, np.datetime64):
        cell = cell.astype("M8[us]").item()
    if isinstance(cell, datetime | time):
        return cell
    if isinstance(cell, date):
        return datetime.combine(cell, time())
    with suppress(TypeError, ValueError):
        if np.isfinite(number := float(cell)):
            return number
    options = set(readings(str(cell))) - {None}
    if len(options) > 1:
        raise InputError(f"{cell} could be either of two days: write it as year-month-day")
    if not options:
        raise InputError(f"{cell!r} is neither a row nor a time")
    return as_moment(options.pop())


def full_year(short: Any) -> Any:
    """As POSIX has it, and so the same in every spelling and on any day: 1969 to 2068."""
    return short + 2000 - 100 * (short >= 69)


def _assemble(year: str, month: str, day: str, clock: str | None) -> datetime | None:
    with suppress(ValueError):
        if (of_day := _time_of_day(clock or "00:00")) and len(year) > 1:
            whole = int(year) if len(year) == 4 else full_year(int(year))
            return datetime.combine(date(whole, int(month), int(day)), of_day)
    return None


@lru_cache(maxsize=2048)
def _time_of_day(text: str) -> time | None:
    with suppress(ValueError):
        return time.fromisoformat(text)
    moment = _parse(text) if re.match(r"(?i)(?:at )?\d\d?(?::\d| ?[ap]m)", text) else None
    return None if moment is None else moment.timetz()


def _parse(text: str) -> datetime | None:
    # dateutil would take GMT+2 to be west of Greenwich, as POSIX does and no export does.
    text = _NAMED_OFFSET.sub(r"\1", text)
    with suppress(ValueError, OverflowError):
        moment: datetime = _parser().parse(text, default=_NO_YEAR, tzinfos=_offset)
        return moment
    return None


def _offset(name: str | None, offset: int | None) -> int | None:
    return 3600 * _ZONES[name] if offset is None and name in _ZONES else offset


@cache
def _parser() -> Any:
    from dateutil import parser

    class Conventions(parser.parserinfo):
        def convertyear(self, year: int, century_specified: bool = False) -> int:
            return year if year >= 100 or century_specified else int(full_year(year))

    return parser.parser(Conventions())


def instant(moment: date | time | timedelta) -> int:
    """Microseconds on one axis, for telling which of two moments is the later."""
    if isinstance(moment, timedelta):
        return moment // timedelta(microseconds=1)
    days = moment.toordinal() - _EPOCH if isinstance(moment, date) else 0
    clock = moment if isinstance(moment, datetime | time) else time()
    seconds = 3600 * clock.hour + 60 * clock.minute + clock.second - offset_of(moment)
    return days * DAY + seconds * SECOND + clock.microsecond


def offset_of(moment: Any) -> int:
    """In seconds east of Greenwich."""
    return round(own.total_seconds()) if isinstance(moment, datetime) and (own := moment.utcoffset()) else 0


def zoned(walls: Any, offsets: Any) -> NDArray[Any]:
    moments = np.empty(len(walls), ZONED)
    moments["wall"], moments["offset"] = walls, offsets
    return moments


def label(value: Any) -> str | int | float | None:
    """A row's time as a JSON value: ISO text for a date, and a number for a number."""
    if isinstance(value, np.void):
        wall, offset = value["wall"].item(), timedelta(seconds=int(value["offset"]))
        value = wall and wall.replace(tzinfo=timezone(offset))
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]")
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or value != value:
        return None
    if isinstance(value, datetime) and value.tzinfo is None and value.time() == time():
        value = value.date()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    return value if isinstance(value, int) else str(value)
