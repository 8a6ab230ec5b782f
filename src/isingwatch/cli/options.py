"""The options that say how to read a table, for every command that reads one."""

import functools
import inspect
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from isingwatch.core.errors import InputError
from isingwatch.core.settings import BY_COLUMN, CODE_LISTS, COLUMN_LISTS, ENCODINGS, REPRESENTATIVES

if TYPE_CHECKING:
    from isingwatch.reading.layout import Layout


def split(values: Sequence[str] | str | None) -> list[str]:
    """The items of an option that takes A,B and may be repeated. Quotes keep a comma in a name."""
    from isingwatch.core.patterns import items_of

    return [
        item for text in ([values] if isinstance(values, str) else values or []) for item in items_of(text)
    ]


def by_column(option: str, given: list[str] | None) -> dict[str, str]:
    """From COLUMN=CHOICE,COLUMN=CHOICE, which may be repeated. A choice alone is for every column."""
    from isingwatch.core.patterns import LABELS, unquoted

    # Only the comma after a choice parts two entries, so a name may hold any others.
    entry = re.compile(rf"(?:((?:{LABELS}|.)+?)=)?([^=,{{}}]+)(?:,|\Z)", re.DOTALL)
    choices: dict[str, str] = {}
    for text in given or ():
        done = 0
        while done < len(text):
            if not (found := entry.match(text, done)):
                raise InputError(
                    f"--{option} takes COLUMN=CHOICE, or one choice for all columns, not {text!r}"
                )
            column, done = "*" if found[1] is None else unquoted(found[1]), found.end()
            choices.pop(column, None)
            choices[column] = found[2].strip()
    return choices


def as_settings(arguments: dict[str, Any]) -> dict[str, Any]:
    """Lists of columns stay as they were typed: only the table can say which commas are parts of names."""
    return (
        arguments
        | {name: arguments[name] or () for name in (*COLUMN_LISTS, "exclude")}
        | {name: split(arguments[name]) for name in CODE_LISTS}
        | {name: by_column(name, arguments[name]) for name in BY_COLUMN}
    )


def encodings(given: list[str] | None) -> str | dict[str, str]:
    items = split(given)
    if all("=" in text.rpartition(",")[2] for text in given or ()):
        return by_column("encode", given) or "auto"
    if len(items) > 1:
        raise InputError("--encode takes one encoding for every column, or COLUMN=HOW for each of some")
    return items[0]


def representatives_of(given: list[str] | None) -> str | list[str] | None:
    """A lone word is a method, as one node could stand for nothing."""
    items = split(given)
    return None if given is None else items[0] if len(items) == 1 and ":" not in items[0] else items


def option(help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


Time = Annotated[str | None, option("The column that labels the rows, or none. Usually found.", "COLUMN")]
Ignore = Annotated[
    list[str] | None, option("Columns to leave out, by names or patterns such as debug_*.", "A,B")
]
Given = Annotated[list[str] | None, option("Columns that only explain the others.", "A,B")]
Lags = Annotated[
    int | None, option("How far back a link may reach. Default 3, or 0 past 100 columns.", "ROWS")
]
Every = Annotated[str | None, option("Average the rows on a clock, such as 1min.", "SPAN")]
Missing = Annotated[list[str] | None, option("Further codes or words for a missing value.", "CODES")]
Categorical = Annotated[list[str] | None, option("Columns whose numbers are codes.", "A,B")]
Up = Annotated[list[str] | None, option("The codes that mean up; others are missing.", "CODES")]
Encode = Annotated[
    list[str] | None, option(f"How numbers become +1/-1: {', '.join(ENCODINGS)}; or COLUMN=HOW.", "HOW")
]
Down = Annotated[list[str] | None, option("The codes that mean down.", "CODES")]
Direction = Annotated[
    list[str] | None, option("The only way in which a move matters: up or down.", "[COLUMN=]WAY")
]
Tolerance = Annotated[
    list[str] | None, option("The smallest move of a level that matters, such as 2 or 10%.", "[COLUMN=]SIZE")
]
Exclude = Annotated[
    list[str] | None,
    option("Times or rows not to look at. May be repeated.", "START..STOP[=A,B]"),
]
When = Annotated[
    str | None, option("Look only at rows where this holds, such as 'speed > 100'.", "CONDITION")
]
Settle = Annotated[str | None, option("How long --when must have held: rows, or a span.", "LENGTH")]
Prometheus = Annotated[str | None, option("A server to read, in place of FILE.", "URL")]
Query = Annotated[list[str] | None, option("Its series are the columns. May be repeated.", "[NAME=]PROMQL")]
Start = Annotated[str | None, option("The first time to read, or how long ago.", "TIME")]
Wait = Annotated[str | None, option("How long samples take to reach the server.", "SPAN")]
Represented = Annotated[
    list[str] | None,
    option(
        f"With a model: read only {', '.join(REPRESENTATIVES)}, the nodes A,B or the pairs A:B,C:D.", "WHICH"
    ),
]


def _layout(
    transpose: Annotated[bool, option("The file has a row for each node.", None, "--transpose")] = False,
    names: Annotated[
        str | None, option("With --transpose: the column that names the nodes.", "COLUMN")
    ] = None,
    descriptive: Annotated[list[str] | None, option("With --transpose: more columns to skip.", "A,B")] = None,
    long: Annotated[str | None, option("The file has a line for each value.", "TIME,NODE,VALUE")] = None,
    events: Annotated[str | None, option("The file has a line for each event.", "TIME,NODE")] = None,
    bin: Annotated[str | None, option("With --events: a row's span, such as 0.1 or 5min.", "WIDTH")] = None,
    merge: Annotated[list[str] | None, option("Names that are one node. May be repeated.", "A,B")] = None,
    header: Annotated[bool | None, option("Whether there is a header.", None, "--header/--no-header")] = None,
    delimiter: Annotated[str | None, option("A character, tab or space. Usually found.", "CHARACTER")] = None,
    decimal: Annotated[str | None, option("The decimal mark. Usually found.", ".|,")] = None,
    encoding: Annotated[str, option("The text's encoding, where it is misjudged.", "NAME")] = "utf-8-sig",
    day_first: Annotated[
        bool | None, option("How to read 01/02/2024.", None, "--day-first/--month-first")
    ] = None,
    sheet: Annotated[str | None, option("The sheet of a workbook.", "NAME")] = None,
) -> "Layout":
    from isingwatch.reading.layout import Layout

    return Layout(
        transpose=transpose,
        names=names,
        descriptive=split(descriptive),
        long=split(long),
        events=split(events),
        bin=bin,
        merge=[split(group) for group in merge or []],
        header=header,
        delimiter=delimiter,
        decimal=decimal,
        encoding=encoding,
        day_first=day_first,
        sheet=sheet,
    )


def grouped(name: str, build: Callable[..., Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the options of `build`, and hand it what `build` makes of them as `name`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        group = inspect.signature(build).parameters

        @functools.wraps(command)
        def with_group(**given: Any) -> None:
            built = build(**{key: given.pop(key) for key in group})
            command(**given, **{name: built})

        parameters = [
            parameter.replace(kind=parameter.KEYWORD_ONLY)
            for own in inspect.signature(command).parameters.values()
            for parameter in (group.values() if own.name == name else [own])
        ]
        with_group.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_group.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return with_group

    return decorate


with_layout = grouped("layout", _layout)
"""For a command with a parameter `layout`. `Source(path, layout)` is then the table to read."""
