"""`isingwatch plan`."""

from pathlib import Path
from typing import Annotated

import typer

from isingwatch.cli.options import Represented, option, representatives_of
from isingwatch.cli.terminal import printable
from isingwatch.core.settings import DEFAULT_ARL, LOOK_FOR


def plan(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The network as it is known to be.")],
    look_for: Annotated[str, option(f"Which changes: {', '.join(LOOK_FOR)}. Default any.", "KIND")] = "any",
    arl: Annotated[
        float | None, option(f"Mean rows between false alarms, at least. Default {DEFAULT_ARL}.", "ROWS")
    ] = None,
    change: Annotated[float, option("The coupling of a new edge to plan for. Default 0.5.", "SIZE")] = 0.5,
    representatives: Represented = None,
    budget: Annotated[int | None, option("Also compare reading this many nodes in each row.", "N")] = None,
    walk: Annotated[
        bool, option("With --budget: a reader moves only to a neighbour.", None, "--walk")
    ] = False,
    seed: Annotated[int, option("The seed of the simulations. Default 0.", "N")] = 0,
    effort: Annotated[float, option("Scales the work allowed for simulating. Default 1.", "TIMES")] = 1.0,
    json: Annotated[bool, option("Print the plan as JSON.", None, "--json")] = False,
) -> None:
    """Say which nodes to instrument, and what reading only those costs in delay."""
    from json import dumps

    from isingwatch.study import planning

    result = planning.plan(
        model,
        look_for=look_for,
        arl=arl,
        change=change,
        representatives=representatives_of(representatives),
        budget=budget,
        walk=walk,
        seed=seed,
        effort=effort,
    )
    print(dumps(result.to_dict()) if json else "\n".join(map(printable, result.lines())))
