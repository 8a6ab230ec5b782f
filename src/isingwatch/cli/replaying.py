"""`isingwatch evaluate` and `isingwatch score`. The work is loaded only when it is needed."""

import inspect
import json as json_text
from pathlib import Path
from typing import Annotated, Any

import typer

from isingwatch.cli.options import Prometheus, Query, Start, Wait, grouped, option, split, with_layout
from isingwatch.cli.terminal import printable
from isingwatch.cli.watch import settings_of
from isingwatch.core.errors import InputError
from isingwatch.core.settings import DEFAULT_ARL, Settings

Files = Annotated[
    list[str] | None,
    typer.Argument(metavar="FILE...", help="The table's files, or - for standard input.", show_default=False),
]
Model = Annotated[Path | None, option("The network as it is known to be.", "FILE")]
After = Annotated[Path | None, option("The network after the change, if that is known too.", "FILE")]
Reference = Annotated[Path | None, option("Rows that are known to be good, in place of --train.", "FILE")]
Quiet = Annotated[bool, option("Print only results, notes and errors.", None, "--quiet")]
Threads = Annotated[int, option("Cores to use. Default 1.", "N")]
Scheduler = Annotated[str | None, option("A Dask scheduler to spread the work over.", "ADDRESS")]
_Arls = Annotated[
    list[str] | None,
    option(f"The values to compare: rows, or spans such as 7d,30d,1y. Default {DEFAULT_ARL}.", "LENGTHS"),
]


def _settings_for_each_arl(arl: list[str] | None = None, **others: Any) -> list[Settings]:
    return [settings_of(arl=each, **others) for each in split(arl)] or [settings_of(**others)]


_settings_for_each_arl.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [
        parameter.replace(annotation=_Arls) if name == "arl" else parameter
        for name, parameter in inspect.signature(settings_of).parameters.items()
    ]
)


@with_layout
@grouped("settings", _settings_for_each_arl)
def evaluate(
    files: Files = None,
    *,
    known: Annotated[Path, option("The incidents: start, stop, and culprits and unit if known.", "FILE.csv")],
    json: Annotated[bool, option("Print each line of the table as JSON.", None, "--json")] = False,
    model: Model = None,
    after: After = None,
    reference: Reference = None,
    settings: list[Settings],
    layout: Any,
    quiet: Quiet = False,
    threads: Threads = 1,
    scheduler: Scheduler = None,
) -> None:
    """Replay a table against known incidents: what each --arl finds, how soon, and with what other alarms."""
    from isingwatch.api.evaluating import evaluate as count
    from isingwatch.api.known_incidents import read_known
    from isingwatch.api.watching import Alarms
    from isingwatch.cli.playback import Playback
    from isingwatch.core.alarm import Alarm

    if not files:
        raise InputError("give a FILE, or - for standard input")
    incidents = read_known(known)
    playback = Playback(files, layout, model, after, reference, quiet, threads, scheduler)
    found: dict[Any, list[Alarm]] = {playback.monitor(each): [] for each in settings}
    for monitor, alarms in playback.through(list(found)):
        found[monitor] += alarms
    evaluation = count([Alarms(alarms, monitor) for monitor, alarms in found.items()], incidents)
    for line in (
        [json_text.dumps(each.to_dict()) for each in evaluation] if json else str(evaluation).split("\n")
    ):
        print(printable(line))


@with_layout
@grouped("settings", settings_of)
def score(
    files: Files = None,
    *,
    output: Annotated[Path, option("Where to write the scores: a .parquet or .csv file.", "FILE")],
    model: Model = None,
    after: After = None,
    reference: Reference = None,
    settings: Settings,
    layout: Any,
    prometheus: Prometheus = None,
    query: Query = None,
    start: Start = None,
    end: Annotated[str | None, option("The last time to read. Default now.", "TIME")] = None,
    wait: Wait = None,
    state: Annotated[
        Path | None, option("Go on from here, and write only the new rows' scores.", "FILE")
    ] = None,
    quiet: Quiet = False,
    threads: Threads = 1,
    scheduler: Scheduler = None,
) -> None:
    """Write a score for each row, each column's share of it, and the value that was expected of each cell."""
    arguments = dict(locals())
    from isingwatch.cli.request import Request
    from isingwatch.cli.scoring_run import ScoringRun

    if prometheus is not None:
        if start is None:
            raise InputError("--prometheus needs --start. A state's own place comes before it")
        arguments["end"] = end or "now"
    raise typer.Exit(ScoringRun.through(Request(**arguments)))
