"""Parquet files and NumPy files."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from isingwatch.core.errors import InputError
from isingwatch.reading.context import ReadContext
from isingwatch.reading.frames import as_table, as_whole_table
from isingwatch.reading.limits import PIECE_BYTES, check_width, piece_rows
from isingwatch.reading.table import Table


def parquet_tables(context: ReadContext) -> Iterator[Table]:
    import pyarrow
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(context.path, buffer_size=PIECE_BYTES // 32, pre_buffer=False) as file:
            width, rows = len(file.schema_arrow), 0
            check_width(width)
            for batch in file.iter_batches(piece_rows(width), use_threads=False):
                rows += len(batch)
                context.fraction = rows / file.metadata.num_rows
                yield as_table(batch)
    except pyarrow.ArrowException as error:
        raise unreadable(context, "a Parquet file", error) from None


def numpy_tables(context: ReadContext) -> Iterator[Table]:
    def mapped() -> Any:
        try:
            return np.lib.format.open_memmap(context.path, mode="r")
        except (ValueError, EOFError) as error:
            raise unreadable(context, "a NumPy array of numbers", error) from None

    array = mapped()
    if array.ndim not in ((1,) if array.dtype.names else (1, 2)):
        raise InputError(f"{context.name} has {array.ndim} dimensions, where a table has rows and columns")
    rows, width = len(array), len(array.dtype.names or ()) or array[:1].size or 1
    check_width(width)
    for start in range(0, rows, piece_rows(width)):
        # Mapped anew for each piece, or the pages already read would stay in memory.
        piece = np.array(mapped()[start : start + piece_rows(width)])
        context.fraction = (start + len(piece)) / rows
        yield as_whole_table(piece)


def unreadable(context: ReadContext, kind: str, error: Exception) -> InputError:
    return InputError(f"{context.name} cannot be read as {kind}: {' '.join(str(error).split())}")
