"""`isingwatch segment` and `isingwatch compare`."""

import json as json_text
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from isingwatch.cli.options import (
    Categorical,
    Direction,
    Down,
    Every,
    Exclude,
    Given,
    Ignore,
    Lags,
    Missing,
    Prometheus,
    Query,
    Settle,
    Start,
    Time,
    Tolerance,
    Up,
    When,
    as_settings,
    grouped,
    option,
    split,
    with_layout,
)
from isingwatch.cli.terminal import printable, say
from isingwatch.core.errors import InputError
from isingwatch.core.files import check_outputs
from isingwatch.core.settings import DEFAULT_ALPHA, DEFAULT_MIN_CHANGE

if TYPE_CHECKING:
    from isingwatch.api.hindsight_results import Comparison, History

Json = Annotated[bool, option("Print each change as a line of JSON.", None, "--json")]
Report = Annotated[Path | None, option("Write a page that shows the changes.", "FILE.html")]
Quiet = Annotated[bool, option("Print only changes and errors.", None, "--quiet")]


class Server(NamedTuple):
    address: str
    queries: list[str]
    start: str
    end: str | None


def _server(
    prometheus: Prometheus = None,
    query: Query = None,
    start: Start = None,
    end: Annotated[str | None, option("The last time to read. Default now.", "TIME")] = None,
) -> Server | None:
    if prometheus is None:
        if query or start or end:
            raise InputError("--query, --start and --end go with --prometheus")
        return None
    if not query or start is None:
        raise InputError("--prometheus needs --query and --start")
    return Server(prometheus, query, start, end)


def _options(
    alpha: Annotated[
        float,
        option(f"The chance of finding anything where there is nothing. Default {DEFAULT_ALPHA}.", "CHANCE"),
    ] = DEFAULT_ALPHA,
    given: Given = None,
    lags: Lags = None,
    period: Annotated[
        str | None, option("Cycles to take out: rows, spans such as 1d,1w, or none.", "LENGTHS")
    ] = None,
    by: Annotated[str | None, option("Examine each value of this column on its own.", "COLUMN")] = None,
    min_change: Annotated[
        float | None, option(f"The smallest change to report. Default {DEFAULT_MIN_CHANGE}.", "CORRELATION")
    ] = None,
    shifts: Annotated[bool, option("Whether a move in a column's level or rate counts. Default yes.")] = True,
    direction: Direction = None,
    tolerance: Tolerance = None,
    exclude: Exclude = None,
    when: When = None,
    settle: Settle = None,
    time: Time = None,
    every: Every = None,
    ignore: Ignore = None,
    missing: Missing = None,
    categorical: Categorical = None,
    up: Up = None,
    down: Down = None,
) -> dict[str, Any]:
    return as_settings(dict(locals()))


@with_layout
@grouped("server", _server)
@grouped("options", _options)
def segment(
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FILE...", help="The table's files, or - for standard input.", show_default=False
        ),
    ] = None,
    *,
    changes: Annotated[
        int | None, option("Give the strongest so many, whether or not they pass.", "COUNT")
    ] = None,
    json: Json = False,
    report: Report = None,
    options: dict[str, Any],
    layout: Any,
    server: Server | None,
    quiet: Quiet = False,
) -> None:
    """Find every change in a finished table, and say when it came and what it was."""
    from isingwatch.api import looking_back
    from isingwatch.report.hindsight_words import describe_change_point

    tables = _tables([files] if files else [], layout, server, options)
    _prepare(tables, {"--report": report}, quiet)
    _show(
        looking_back.segment(*tables, changes=changes, **options), describe_change_point, json, report, quiet
    )


@with_layout
@grouped("server", _server)
@grouped("options", _options)
def compare(
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FILE...",
            help="The table before and the table after, or one to part.",
            show_default=False,
        ),
    ] = None,
    *,
    at: Annotated[str | None, option("Part one table at this time or row.", "TIME")] = None,
    before: Annotated[
        str | None, option("The first range of one table. Either end may be left out.", "START..STOP")
    ] = None,
    after: Annotated[str | None, option("The second range.", "START..STOP")] = None,
    condition: Annotated[
        str | None, option("Part one table by two values of a column.", "COLUMN[=A,B]")
    ] = None,
    trial: Annotated[str | None, option("The column that names independent trials.", "COLUMN")] = None,
    tested: Annotated[
        Path | None, option("Write every feature that was tested, with its effect.", "FILE.csv")
    ] = None,
    json: Json = False,
    report: Report = None,
    options: dict[str, Any],
    layout: Any,
    server: Server | None,
    quiet: Quiet = False,
) -> None:
    """List what differs between two tables, or two parts of one, the strongest first."""
    from isingwatch.api import looking_back
    from isingwatch.report import hindsight_words, summary

    tables = _tables([[file] for file in files or ()], layout, server, options)
    if len(tables) + sum(way is not None for way in (at, before or after, condition)) != 2:
        raise InputError("give two files or, with one, one of --at, --before with --after, and --condition")
    _prepare(tables, {"--report": report, "--tested": tested}, quiet)
    column, _, wanted = (condition or "").partition("=")
    found = looking_back.compare(
        *tables,
        at=at,
        ranges=None if before is None and after is None else [_range(before), _range(after)],
        condition=None if condition is None else [column, *split(wanted)],
        trial=trial,
        **options,
    )

    def describe(change: Any) -> list[str]:
        what = summary.in_unit(change.unit, hindsight_words.describe_difference(change))
        return [f"Difference: {what}; {hindsight_words.p_value(change.p_value)}."]

    if tested is not None:
        frame = found.tested()
        frame["nodes"] = [" & ".join(map(str, nodes)) for nodes in frame["nodes"]]
        frame.to_csv(tested, index=False)
    _show(found, describe, json, report, quiet)


def _range(text: str | None) -> tuple[str | None, str | None]:
    start, dots, stop = (text or "").partition("..")
    if not dots:
        raise InputError("--before and --after go together, and each takes START..STOP")
    return start.strip() or None, stop.strip() or None


def _tables(
    groups: list[list[str]], layout: Any, server: Server | None, options: dict[str, Any]
) -> list[Any]:
    """Each group of files is one table."""
    from isingwatch.reading.files import Source

    if bool(groups) == (server is not None):
        raise InputError("give a FILE, or - for standard input, or --prometheus: one of the three")
    if server is not None:
        from isingwatch.cli.prometheus_options import DEFAULT_STEP, past_tables

        options["every"] = options["every"] or DEFAULT_STEP
        return [past_tables(*server, options["every"], say, options["by"])]
    if any(file.lower().startswith(("http://", "https://")) for files in groups for file in files):
        # Not repeated, as it may hold a password.
        raise InputError("FILE is an address: download it, or give a Prometheus server as --prometheus")
    return [Source(files[0], layout, tuple(files[1:])) for files in groups]


def _prepare(tables: list[Any], outputs: dict[str, Path | None], quiet: bool) -> None:
    from isingwatch.core.compiling import on_first_compile
    from isingwatch.reading.files import paths_of

    check_outputs(outputs, [path for table in tables for path in paths_of(table)])
    if not quiet:
        on_first_compile(lambda: say("Compiling. Only the first run has to wait for this."))


def _show(
    result: "History | Comparison",
    describe: Callable[[Any], Iterable[str]],
    json: bool,
    report: Path | None,
    quiet: bool,
) -> None:
    from isingwatch.report.hindsight_words import verdict, what_was_examined

    for note in () if quiet else result.notes:
        say(note)
    for change in result.changes:
        for line in [json_text.dumps(change.to_dict())] if json else describe(change):
            print(printable(line), flush=True)
    if report is not None:
        result.report(report)
    if not quiet:
        say(f"{verdict(result)}. {what_was_examined(result)}" + f" The report is in {report}." * bool(report))
