"""Puts the lines of a long file in order of time."""

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import IO

import numpy as np

from isingwatch.core.errors import InputError
from isingwatch.reading.entries import ENTRY
from isingwatch.reading.limits import PIECE_ROWS
from isingwatch.reading.table import Column


def in_time_order(entries: Iterable[Column], inspect: Callable[[float, float], None]) -> Iterator[Column]:
    """Read every entry before giving any, keeping them on disk. `inspect` sees the span of time so far."""
    with tempfile.TemporaryFile() as spool:
        earliest, latest, ordered, nodes = math.inf, -math.inf, True, 0
        for part in filter(len, entries):
            times = part["time"]
            ordered = ordered and times[0] >= latest and bool((times[1:] >= times[:-1]).all())
            earliest, latest = min(earliest, times.min()), max(latest, times.max())
            nodes = max(nodes, int(part["node"].max()) + 1)
            inspect(earliest, latest)
            spool.write(part.data)
        spool.seek(0)
        if ordered:
            # Enough for many rows at once, though there be many nodes.
            yield from _replay(spool, PIECE_ROWS * min(1 + nodes // 128, 32))
            return
        import duckdb
        import pyarrow

        try:
            yield from _sorted(_replay(spool, PIECE_ROWS))
        except (duckdb.Error, pyarrow.ArrowException, OSError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"cannot sort the lines by time in {tempfile.gettempdir()}: {cause}") from error


def _replay(spool: IO[bytes], size: int) -> Iterator[Column]:
    while data := spool.read(size * ENTRY.itemsize):
        yield np.frombuffer(data, ENTRY)


def _sorted(parts: Iterator[Column]) -> Iterator[Column]:
    """DuckDB sorts on disk what does not fit in its share of memory."""
    import duckdb
    import pyarrow

    fields = ENTRY.names or ()
    schema = pyarrow.schema([(name, pyarrow.from_numpy_dtype(ENTRY[name])) for name in fields])
    batches = (pyarrow.record_batch([part[name] for name in fields], schema=schema) for part in parts)
    with (
        tempfile.TemporaryDirectory() as folder,
        duckdb.connect(config={"threads": 1, "memory_limit": "128MB", "temp_directory": folder}) as database,
    ):
        relation = database.from_arrow(pyarrow.RecordBatchReader.from_batches(schema, batches))
        for batch in pyarrow.RecordBatchReader.from_stream(relation.order('"time", line')):
            part = np.empty(len(batch), ENTRY)
            for name in fields:
                part[name] = batch[name].to_numpy()
            yield part
