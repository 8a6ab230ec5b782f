"""`isingwatch fit`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from isingwatch.cli.options import (
    Down,
    Encode,
    Every,
    Ignore,
    Missing,
    Time,
    Up,
    encodings,
    option,
    split,
    with_layout,
)
from isingwatch.cli.terminal import say
from isingwatch.core.files import check_outputs

_LINKS_SHOWN = 5


@with_layout
def fit(
    file: Annotated[str, typer.Argument(metavar="FILE", help="The table, or - for standard input.")],
    *,
    output: Annotated[
        Path | None,
        option("Where to write the model. Default standard output.", "FILE.json", "--output", "-o"),
    ] = None,
    structure: Annotated[str, option("forest, or loopy to allow cycles. Default forest.", "KIND")] = "forest",
    train: Annotated[str | None, option("Fit only the first rows, or a span. Default all.", "LENGTH")] = None,
    period: Annotated[str | None, option("Cycles to take out, in rows or as spans.", "LENGTHS")] = None,
    every: Every = None,
    time: Time = None,
    ignore: Ignore = None,
    missing: Missing = None,
    up: Up = None,
    down: Down = None,
    encode: Encode = None,
    layout: Any,
) -> None:
    """Fit a model to a table, to watch with later or to look at."""
    import json

    from isingwatch.api import fitting
    from isingwatch.model.parameters import weakest_magnitude
    from isingwatch.reading.files import Source

    check_outputs({"--output": output}, [file])
    model = fitting.fit(
        Source(file, layout),
        structure=structure,
        train=train,
        period=period,
        every=every,
        time=time,
        ignore=ignore or (),
        missing=split(missing),
        up=split(up),
        down=split(down),
        encode=encodings(encode),
    )
    if output is None:
        print(json.dumps(model.to_dict()))
    else:
        model.save(output)
    assert model.baseline is not None
    say(
        f"Fitted {model.baseline.rows:,} rows. Nodes: {len(model.nodes):,}; edges: {len(model.edges):,}; "
        f"components: {len(model.components()):,}; fields: {len(model.fields):,}."
    )
    strongest = sorted(model.couplings.items(), key=lambda item: -weakest_magnitude(item[1]))[:_LINKS_SHOWN]
    if strongest:
        say("Strongest: " + "; ".join(f"{a} - {b} {coupling:+.2f}" for (a, b), coupling in strongest) + ".")
