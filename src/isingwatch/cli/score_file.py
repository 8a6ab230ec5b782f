"""The file that `isingwatch score` writes."""

import pickle
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow
import pyarrow.csv
import pyarrow.parquet

from isingwatch.api.scoring import Scores, flat_columns, plain_times, widened
from isingwatch.core.alarm import Node
from isingwatch.core.errors import InputError
from isingwatch.core.files import replacing
from isingwatch.core.scores import ScoredRows
from isingwatch.monitor.score_log import gathered
from isingwatch.reading.dates import label

_WRITERS = {".parquet": pyarrow.parquet.ParquetWriter, ".csv": pyarrow.csv.CSVWriter}
_CELLS_AT_ONCE = 2**21


@contextmanager
def score_file(path: Path) -> Iterator[Callable[[ScoredRows], None]]:
    """Gives a function that takes the next rows.

    Columns may still come late in the input, so rows wait in a nameless file that only this process reads.
    """
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"--output must end in {' or '.join(_WRITERS)}, and {path} does not")
    names: dict[Node, None] = {}
    types: dict[str, set[Any]] = {}

    def write(part: ScoredRows) -> None:
        names.update(dict.fromkeys(part.names))
        if len(part.rows):
            for name, column in _labels(part).items():
                types.setdefault(name, set()).add(column.type)
            pickle.dump(part, spool)

    with tempfile.TemporaryFile(dir=path.resolve().parent) as spool:
        yield write
        with replacing(path, "the scores") as file:
            tables = (_table(part, types) for part in _gathered(spool, tuple(names)))
            # A run that goes on from a state may have had no new row.
            first = next(tables, None) or _table(gathered([], tuple(names)), types)
            with _WRITERS[path.suffix.lower()](file, first.schema) as writer:
                writer.write_table(first)
                for table in tables:
                    writer.write_table(table)


def _gathered(spool: IO[bytes], names: tuple[Node, ...]) -> Iterator[ScoredRows]:
    """In parts that are large enough to be stored well."""
    end, parts, cells = spool.tell(), [], 0
    spool.seek(0)
    while spool.tell() < end:
        parts.append(widened(pickle.load(spool), names))
        cells += parts[-1].contributions.size
        if cells >= _CELLS_AT_ONCE or spool.tell() == end:
            yield Scores(parts).scored_rows()
            parts, cells = [], 0


def _labels(part: ScoredRows) -> dict[str, Any]:
    """The units and the times, as text unless they are plain numbers or dates."""
    columns = {"unit": part.units, "time": plain_times(part.times)}
    return {
        name: pyarrow.array(
            column
            if column.dtype.kind in "iufM"
            else [None if (text := label(cell)) is None else str(text) for cell in column],
            None if column.dtype.kind in "iufM" else pyarrow.string(),
        )
        for name, column in columns.items()
        if column is not None
    }


def _table(part: ScoredRows, types: dict[str, set[Any]]) -> Any:
    labels, columns = _labels(part), {}
    for name, own in types.items():
        is_numeric = all(pyarrow.types.is_integer(each) or pyarrow.types.is_floating(each) for each in own)
        kind = next(iter(own)) if len(own) == 1 else pyarrow.float64() if is_numeric else pyarrow.string()
        columns[name] = labels.get(name, pyarrow.nulls(len(part.rows))).cast(kind, safe=False)
    figures = flat_columns(part._replace(units=None, times=None))
    columns |= {name: pyarrow.array(column, from_pandas=True) for name, column in figures.items()}
    order = [name for name in ("unit", "row", "time") if name in columns]
    return pyarrow.table({name: columns[name] for name in dict.fromkeys([*order, *columns])})
