"""`isingwatch calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from isingwatch.cli.options import Represented, option, representatives_of
from isingwatch.core.settings import DEFAULT_ARL, LOOK_FOR, RULES


def calibrate(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A model file, or a number of unlinked nodes.")
    ],
    arl: Annotated[
        float | None, option(f"Mean rows between false alarms, at least. Default {DEFAULT_ARL}.", "ROWS")
    ] = None,
    threshold: Annotated[float | None, option("Find the ARL of this threshold instead.", "NATS")] = None,
    delay_budget: Annotated[float | None, option("Find the ARL of Mei's rule at this delay.", "ROWS")] = None,
    look_for: Annotated[str, option(f"Which changes: {', '.join(LOOK_FOR)}. Default any.", "KIND")] = "any",
    rule: Annotated[str | None, option(f"The stopping rule: {', '.join(RULES)}.", "RULE")] = None,
    change: Annotated[
        float, option("The delay is for a coupling that moves this far. Default 0.5.", "SIZE")
    ] = 0.5,
    after: Annotated[Path | None, option("The model after a change that is known in full.", "FILE")] = None,
    clamp: Annotated[float | None, option("The smallest change of coupling that matters.", "SIZE")] = None,
    window: Annotated[int | None, option("The longest window, or the fixed one.", "ROWS")] = None,
    max_edges: Annotated[int | None, option("Up to this many edges appear at once.", "N")] = None,
    exact_edges: Annotated[int | None, option("Exactly this many edges appear at once.", "N")] = None,
    representatives: Represented = None,
    json: Annotated[bool, option("Print the result as JSON.", None, "--json")] = False,
) -> None:
    """Give the threshold for an ARL, the ARL achieved and guaranteed, and the expected delay."""
    from json import dumps

    from isingwatch.model.ising import Ising
    from isingwatch.study import calibrating

    result = calibrating.calibrate(
        Ising(int(model)) if model.isdecimal() and not Path(model).exists() else model,
        after=after,
        change=change,
        arl=arl,
        threshold=threshold,
        delay_budget=delay_budget,
        look_for=look_for,
        rule=rule,
        clamp=clamp,
        window=window,
        max_edges=max_edges,
        exact_edges=exact_edges,
        representatives=representatives_of(representatives),
    )
    print(dumps(result.to_dict()) if json else result)
