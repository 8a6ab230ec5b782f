"""The options that go with `--prometheus`, and a finished range of its rows. Times are in milliseconds."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime

from isingwatch.core import durations
from isingwatch.core.errors import InputError
from isingwatch.core.extras import require
from isingwatch.reading.table import Table

DEFAULT_STEP = "1min"

_UNIX_SECONDS = (1e8, 1e11)
"""Smaller numbers are more likely a year or a date, and larger ones milliseconds."""


def require_extra(module: str, option: str) -> None:
    try:
        require(module, option, "prometheus")
    except ModuleNotFoundError as error:
        raise InputError(str(error)) from None


def past_tables(
    address: str,
    queries: Sequence[str],
    start: str,
    end: str | None,
    every: str | None,
    tell: Callable[[str], None],
    by: str | None = None,
) -> Iterator[Table]:
    """The rows that the server has now. It waits for nothing but a server that is down."""
    require_extra("httpx", "--prometheus")
    from isingwatch.live.follower import Follower, Remark, Span
    from isingwatch.live.pages import Pages
    from isingwatch.live.queries import Query
    from isingwatch.live.server import Server
    from isingwatch.reading.series import by_label, require_label

    if not queries:
        raise InputError("--prometheus needs --query")
    step, (first, last) = step_of(every), range_of(start, end or "now")
    assert first is not None
    is_empty = True
    with closing(Server(address)) as server:
        pages = Pages(server, [Query.parse(text) for text in queries], step, {})
        for item in Follower(pages, Span(first, last, step), proven=False).so_far():
            if isinstance(item, Table):
                if by is not None and is_empty:
                    require_label(item, by)
                is_empty = False
                yield item if by is None else by_label(item, by)
            elif isinstance(item, Remark):
                tell(f"Warning: {item.text}." if item.is_warning else item.text)
            else:
                time.sleep(item)
    if is_empty:
        raise InputError("the query gives no samples from --start to --end")


def step_of(every: object) -> int:
    span = durations.microseconds(every or DEFAULT_STEP)
    if span is None or span % 1000:
        raise InputError(f"--every must be a span of whole milliseconds, such as 1min, not {every!r}")
    return span // 1000


def range_of(start: str | None, end: str | None) -> tuple[int | None, int | None]:
    first, last = _moment("--start", start), _moment("--end", end)
    if last is not None and (first is None or first >= last):
        raise InputError("--end needs an earlier --start")
    return first, last


def milliseconds_of(option: str, text: str) -> int:
    span = durations.microseconds(text)
    if span is None:
        raise InputError(f"{option} must be a span of time such as {durations.EXAMPLES}, not {text!r}")
    return span // 1000


def _moment(option: str, text: str | None) -> int | None:
    if text is None:
        return None
    ago = 0 if text == "now" else durations.microseconds(text.removeprefix("now").removeprefix("-"))
    if ago is not None:
        return max(round(time.time() * 1000 - ago / 1000), 0)
    with suppress(ValueError):
        if _UNIX_SECONDS[0] <= float(text) < _UNIX_SECONDS[1]:
            return round(float(text) * 1000)
    with suppress(ValueError):
        return dated(text)
    raise InputError(
        f"{option} must be a time such as 2026-03-01T12:00Z, seconds since 1970, or how long ago, such as "
        f"30d; not {text!r}"
    )


def dated(text: str) -> int:
    moment = datetime.fromisoformat(text.strip())
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
