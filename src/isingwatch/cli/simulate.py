"""`isingwatch simulate`."""

import csv
import gzip
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from isingwatch.cli.options import option, split
from isingwatch.cli.terminal import Progress
from isingwatch.core.errors import InputError
from isingwatch.core.files import check_outputs, replacing

if TYPE_CHECKING:
    from isingwatch.core.arrays import Spins
    from isingwatch.model.ising import Ising

_CELLS_AT_ONCE = 2**22
_FORMS = "ROW:A,B=COUPLING (0 removes the edge), ROW:A=FIELD or ROW:MODEL.json"


def simulate(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The model of the first rows.")],
    rows: Annotated[int, option("How many rows to write. Default 2000.", "N")] = 2000,
    change: Annotated[
        list[str] | None, option(f"From ROW on: {_FORMS}. May be repeated.", "ROW:WHAT")
    ] = None,
    seed: Annotated[int, option("The same seed gives the same table. Default 0.", "N")] = 0,
    output: Annotated[
        Path | None, option("A .csv or .csv.gz file. Default standard output.", "FILE", "--output", "-o")
    ] = None,
) -> None:
    """Write a table of +1/-1 rows drawn from a model, with chosen changes at chosen rows."""
    import numpy as np

    from isingwatch.model.ising import Ising

    if rows < 1 or seed < 0:
        raise InputError("--rows must be at least 1, and --seed at least 0")
    check_outputs({"--output": output}, [model, *(text.partition(":")[2] for text in change or [])])
    regimes = _regimes(Ising.load(model), change or [], rows)
    for regime in regimes.values():
        # A model that cannot be sampled is refused before the output is touched.
        regime.sample(0)
    rng = np.random.default_rng(seed)
    stride = max(1, _CELLS_AT_ONCE // len(regimes[0].nodes))
    with _opened(output) as stream, Progress(output is not None) as progress:
        stream.write(_header(regimes[0]))
        for (start, regime), stop in zip(regimes.items(), [*list(regimes)[1:], rows], strict=True):
            for row in range(start, stop, stride):
                stream.write(_lines(regime.sample(min(stride, stop - row), rng)))
                progress.show(row, row / rows)


def _regimes(model: "Ising", changes: list[str], rows: int) -> dict[int, "Ising"]:
    """The model that holds from each row on. Changes add up, in the order of their rows."""
    timed = []
    for text in changes:
        row, _, what = text.partition(":")
        if not (row.strip().isdecimal() and what):
            raise InputError(f"--change takes {_FORMS}, not {text!r}")
        if int(row) >= rows:
            raise InputError(f"the change {text!r} comes after the last of {rows:,} rows: give more --rows")
        timed.append((int(row), what))
    regimes = {0: model}
    for start, what in sorted(timed, key=lambda item: item[0]):
        model = regimes[start] = _changed(model, what)
    return regimes


def _changed(model: "Ising", what: str) -> "Ising":
    if "=" not in what or Path(what).suffix == ".json":
        other = model.load(what)
        if set(other.nodes) != set(model.nodes):
            raise InputError(f"the model {what} must have the same nodes as the first")
        return type(model)(model.nodes, other.couplings, other.fields)
    names, _, number = what.rpartition("=")
    by_text = {str(node): node for node in model.nodes}
    nodes = [by_text.get(name, name) for name in split(names)]
    try:
        value = float(number)
    except ValueError:
        raise InputError(f"the change {what!r} must end in a number") from None
    if len(nodes) == 1:
        return model.with_field(nodes[0], value)
    if len(nodes) != 2:
        raise InputError(f"the change {what!r} must name one node or two")
    return model.with_coupling(nodes[0], nodes[1], value) if value else model.without_edge(*nodes)


@contextmanager
def _opened(output: Path | None) -> Iterator[Any]:
    if output is None:
        yield sys.stdout.buffer
        return
    if not output.name.lower().endswith((".csv", ".csv.gz")):
        raise InputError(f"the table is written as CSV, so name it .csv or .csv.gz, not {output.name}")
    with replacing(output, "the table") as file:
        packed = output.suffix.lower() == ".gz"
        with gzip.GzipFile(output.name, "wb", 1, file) if packed else nullcontext(file) as stream:
            yield stream


def _header(model: "Ising") -> bytes:
    text = io.StringIO()
    # A leading space, which reading takes off again, stops a spreadsheet from running a name as a formula.
    names = (f" {name}" if name.startswith(tuple("=+-@")) else name for name in map(str, model.nodes))
    csv.writer(text, lineterminator="\n").writerow(names)
    return text.getvalue().encode()


def _lines(spins: "Spins") -> bytes:
    import numpy as np

    cells = np.where(spins > 0, b"1,", b"-1,").view(np.uint8).reshape(*spins.shape, 3)
    cells[:, -1][cells[:, -1] == ord(",")] = ord("\n")
    return cells.tobytes().replace(b"\0", b"")
