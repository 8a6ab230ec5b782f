"""`isingwatch accept`, `exclude` and `status`: telling a saved or running monitor things, and asking it."""

import json as json_text
import time
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from isingwatch.cli.options import option
from isingwatch.cli.terminal import printable, say
from isingwatch.core.durations import microseconds
from isingwatch.core.errors import InputError
from isingwatch.core.exclusion import Exclusion

_PATIENCE = 30.0

State = Annotated[
    Path, typer.Argument(metavar="STATE", help="The file of watch --state.", show_default=False)
]
Unit = Annotated[str | None, option("With --by: the unit that is meant.", "UNIT")]
Wait = Annotated[float, option(f"How long to wait for a running monitor. Default {_PATIENCE:g}.", "SECONDS")]


def accept(
    state: State,
    row: Annotated[int, typer.Argument(metavar="ROW", help="The row of its alarm.", show_default=False)],
    unit: Unit = None,
    wait: Wait = _PATIENCE,
) -> None:
    """Make an open incident's rows the baseline now, which ends its page."""
    _send(state, {"accept": row, "unit": unit}, wait)


def exclude(
    state: State,
    span: Annotated[
        str | None,
        typer.Argument(
            metavar="START..STOP",
            help="Times or rows, as for watch --exclude. START may be now, and 2h alone is now..2h.",
            show_default=False,
        ),
    ] = None,
    columns: Annotated[
        list[str] | None, option("Only these columns or patterns. Default all.", "A,B")
    ] = None,
    unit: Unit = None,
    clear: Annotated[bool, option("Take back every span that this command added.", None, "--clear")] = False,
    wait: Wait = _PATIENCE,
) -> None:
    """Neither learn from nor watch a span that is still to come, such as a maintenance window."""
    if clear == (span is not None) or (clear and (columns or unit)):
        raise InputError("give a span such as now..2h, or else --clear alone")
    if span is None:
        _send(state, {"clear": True}, wait)
        return
    given = Exclusion.of(f"now..{span}" if microseconds(span) else span)
    # With its zone, which a table that has none drops, as its times are then local.
    now = datetime.now().astimezone().isoformat(timespec="milliseconds")
    start, stop = (now if bound == "now" else bound for bound in given[:2])
    _send(state, {"exclude": [start, stop, [*given.columns, *(columns or ())], unit or given.unit]}, wait)


def status(state: State, json: Annotated[bool, option("Print it as JSON.", None, "--json")] = False) -> None:
    """Show a monitor's open incidents, what it does not watch, and its latest row."""
    from isingwatch.cli.inbox import Inbox
    from isingwatch.cli.status import OWN, describe_status, status_of
    from isingwatch.monitor.saving import read_state

    saved = read_state(state)
    if (found := saved.get(OWN, {}).get("status")) is None:
        from isingwatch.monitor.monitor import Monitor, MonitorState

        found = status_of(Monitor.from_state(cast(MonitorState, saved)))
    age = round(max(time.time() - state.stat().st_mtime, 0))
    found |= {"saved_seconds_ago": age, "waiting": len(Inbox(state).waiting())}
    for line in [json_text.dumps(found)] if json else describe_status(found):
        print(printable(line))


def _send(state: Path, order: dict[str, Any], seconds: float) -> None:
    from isingwatch.cli.orders import send

    answer = send(state, order, seconds)
    if answer is None:
        say("The monitor has not answered yet. The request is kept: isingwatch status shows if it waits.")
    elif answer["is_done"]:
        print(printable(answer["text"]))
    else:
        raise InputError(answer["text"])
