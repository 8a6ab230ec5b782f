"""The options of `isingwatch watch`. The work is in `run`, which is loaded only when it is needed."""

from pathlib import Path
from typing import Annotated, Any

import typer

from isingwatch.cli.options import (
    Categorical,
    Direction,
    Down,
    Encode,
    Every,
    Exclude,
    Given,
    Ignore,
    Lags,
    Missing,
    Query,
    Represented,
    Settle,
    Start,
    Time,
    Tolerance,
    Up,
    Wait,
    When,
    as_settings,
    encodings,
    grouped,
    option,
    representatives_of,
    with_layout,
)
from isingwatch.core.settings import (
    DEFAULT_ARL,
    DEFAULT_MIN_CHANGE,
    DEFAULT_TRAIN,
    LOOK_FOR,
    RULES,
    Settings,
)

SAVE_EVERY, HOLD = 10.0, "5min"


def settings_of(
    train: Annotated[
        str | None, option(f"Rows, or a span such as 30d, to learn from. Default {DEFAULT_TRAIN}.", "LENGTH")
    ] = None,
    arl: Annotated[
        str | None,
        option(f"Mean rows, or a span such as 1y, between false alarms. Default {DEFAULT_ARL}.", "LENGTH"),
    ] = None,
    threshold: Annotated[float | None, option("A threshold of your own, in place of --arl.", "NATS")] = None,
    look_for: Annotated[str, option(f"Which changes: {', '.join(LOOK_FOR)}. Default any.", "KIND")] = "any",
    rule: Annotated[str | None, option(f"The stopping rule: {', '.join(RULES)}.", "NAME")] = None,
    first: Annotated[bool, option("Stop at the first alarm.", None, "--first")] = False,
    shifts: Annotated[bool, option("Whether a move in one node's own rate is a change. Default yes.")] = True,
    period: Annotated[
        str | None, option("Cycles that are not a change: rows, spans such as 1d,1w, or none.", "LENGTHS")
    ] = None,
    given: Given = None,
    lags: Lags = None,
    min_change: Annotated[
        float | None,
        option(f"The smallest change worth an alarm. Default {DEFAULT_MIN_CHANGE}.", "CORRELATION"),
    ] = None,
    direction: Direction = None,
    tolerance: Tolerance = None,
    exclude: Exclude = None,
    when: When = None,
    settle: Settle = None,
    adopt: Annotated[
        str | None, option("How long until a change is the baseline, or never. Default --train.", "LENGTH")
    ] = None,
    time: Time = None,
    every: Every = None,
    by: Annotated[
        str | None, option("Watch each value of this column, or label, as a unit of its own.", "COLUMN")
    ] = None,
    pool: Annotated[
        bool | None,
        option("Whether the units are like machines, and share a baseline.", None, "--pool/--no-pool"),
    ] = None,
    group: Annotated[
        str | None, option("Suspect groups of columns, by this part of their names.", "REGEX")
    ] = None,
    ignore: Ignore = None,
    missing: Missing = None,
    categorical: Categorical = None,
    up: Up = None,
    down: Down = None,
    encode: Encode = None,
    clamp: Annotated[
        float | None, option("With a model: the smallest change that the GLR fits.", "SIZE")
    ] = None,
    window: Annotated[int | None, option("With a model: the rule's window.", "ROWS")] = None,
    delay_budget: Annotated[float | None, option("Sets Mei's rule, in place of --arl.", "ROWS")] = None,
    max_edges: Annotated[
        int | None, option("With a model: up to this many edges appear at once.", "N")
    ] = None,
    exact_edges: Annotated[int | None, option("With a model: exactly this many appear at once.", "N")] = None,
    representatives: Represented = None,
    budget: Annotated[int | None, option("With a model: read only this many nodes in each row.", "N")] = None,
    walk: Annotated[
        bool, option("With --budget: a reader moves only to a neighbour.", None, "--walk")
    ] = False,
    seed: Annotated[int, option("The seed of any random choice. Default 0.", "N")] = 0,
) -> Settings:
    arguments = as_settings(dict(locals()))
    arguments |= {"encode": encodings(encode), "representatives": representatives_of(representatives)}
    return Settings(**arguments)


@with_layout
@grouped("settings", settings_of)
def watch(
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FILE...", help="The table's files, or - for standard input.", show_default=False
        ),
    ] = None,
    *,
    json: Annotated[bool, option("Print each alarm as a line of JSON.", None, "--json")] = False,
    report: Annotated[Path | None, option("Write a page that shows the changes.", "FILE.html")] = None,
    model: Annotated[Path | None, option("The network as it is known to be.", "FILE")] = None,
    after: Annotated[
        Path | None, option("The network after the change, if that is known too.", "FILE")
    ] = None,
    reference: Annotated[
        Path | None, option("Rows that are known to be good, in place of --train.", "FILE")
    ] = None,
    settings: Settings,
    layout: Any,
    prometheus: Annotated[str | None, option("A server to read and follow, in place of FILE.", "URL")] = None,
    query: Query = None,
    start: Start = None,
    end: Annotated[str | None, option("The last time to read. Default none.", "TIME")] = None,
    wait: Wait = None,
    metrics: Annotated[str | None, option("Serve metrics for Prometheus to scrape.", "[HOST:]PORT")] = None,
    hold: Annotated[
        str | None, option(f"The least time for which --metrics shows an alarm. Default {HOLD}.", "SPAN")
    ] = None,
    state: Annotated[Path | None, option("Save progress here, and go on from it.", "FILE")] = None,
    save_every: Annotated[
        float, option(f"Time between saves. Default {SAVE_EVERY:g}.", "SECONDS")
    ] = SAVE_EVERY,
    statistics: Annotated[Path | None, option("Write the statistic at every row.", "FILE.csv")] = None,
    fail_on_alarm: Annotated[bool, option("Exit with 1 after an alarm.", None, "--fail-on-alarm")] = False,
    fail_on_critical: Annotated[
        bool, option("Exit with 1 after a critical alarm.", None, "--fail-on-critical")
    ] = False,
    quiet: Annotated[bool, option("Print only alarms, notes and errors.", None, "--quiet")] = False,
    threads: Annotated[int, option("Cores to use. Default 1.", "N")] = 1,
    scheduler: Annotated[str | None, option("A Dask scheduler to spread the work over.", "ADDRESS")] = None,
) -> None:
    """Watch a table, a pipe or Prometheus, and print an alarm when the columns stop moving as they did."""
    arguments = dict(locals())
    from isingwatch.cli.request import Request
    from isingwatch.cli.run import Run

    raise typer.Exit(Run.through(Request(**arguments)))
