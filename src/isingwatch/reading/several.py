"""A table that is kept in several files."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from isingwatch.core.errors import InputError
from isingwatch.reading.bookmark import Bookmark
from isingwatch.reading.context import ReadContext
from isingwatch.reading.orders import find_orders, keys_of
from isingwatch.reading.schema import times_of
from isingwatch.reading.table import Table

Reader = Callable[[ReadContext], Iterator[Table]]

PARQUET = (".parquet", ".pq")
_LAKES = {"_delta_log": "a Delta Lake", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}
"""By the log that says which of their files are current."""


def files_in(path: str) -> list[str]:
    """A folder stands for its Parquet files, at any depth. Their writers hide other things behind . and _."""
    folder = Path(path)
    if not folder.is_dir():
        return [path]
    found = [
        str(file)
        for file in folder.rglob("*")
        if file.suffix.lower() in PARQUET
        and file.is_file()
        and not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
    ]
    if not found:
        raise InputError(
            f"{path} is a folder with no Parquet files; name the files, as in {folder / '*.csv'}"
        )
    for parent in sorted({parent for file in found for parent in Path(file).absolute().parents}):
        for log, kind in _LAKES.items():
            if any(parent.glob(log)):
                raise InputError(
                    f"{parent} is {kind} table, whose files also hold deleted and replaced rows: "
                    "export its current rows as Parquet, or pass them in Python as an Arrow table"
                )
    # So that part-2 comes before part-10.
    return sorted(found, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def is_several(context: ReadContext) -> bool:
    return bool(context.more_paths) or Path(context.path).is_dir()


def tables_of_files(context: ReadContext, read: Reader, *, by_time: bool) -> Iterator[Table]:
    """One file after another: as they were given, or in the order of their first times."""
    parts = [
        (replace(context, path=file, more_paths=(), is_part=True, bookmark=None), given)
        for given in (context.path, *context.more_paths)
        for file in files_in(given)
    ]
    context.found(f"The table is in {len(parts):,} file{'s' * (len(parts) > 1)}.")
    if by_time:
        parts = _in_time_order(parts, read)
    for done, (part, given) in enumerate(parts):
        if context.stopping():
            return
        # Only the last may be still growing. Which rows are old is for the whole table's bookmark to say.
        part.bookmark = Bookmark(part.name) if context.growing and done == len(parts) - 1 else None
        for table in _tables(part, given, read):
            context.fraction = (done + (part.fraction or 0)) / len(parts)
            yield table


def _tables(part: ReadContext, given: str, read: Reader) -> Iterator[Table]:
    """With a column for each folder such as unit=7. Later files may have other columns."""
    folders = Path(part.path).relative_to(given).parent.parts
    keys = {unquote(name): unquote(cell) for name, _, cell in (one.partition("=") for one in folders) if cell}
    try:
        for table in read(part):
            extra = {name: cell for name, cell in keys.items() if name not in table.labels}
            if extra and len(table):
                table = replace(
                    table,
                    columns=[*table.columns, *(np.full(len(table), cell, object) for cell in extra.values())],
                    names=(*table.labels, *extra),
                    labelling=(*table.labelling, *extra),
                )
            yield replace(table, sparse=table.names is not None, source=part.path)
    except InputError as error:
        raise error if part.path in str(error) else InputError(f"in {part.path}, {error}") from None


def _in_time_order(parts: list[tuple[ReadContext, str]], read: Reader) -> list[tuple[ReadContext, str]]:
    samples = []
    for part, given in parts:
        glance = replace(part, report=lambda _: None, bookmark=Bookmark(part.name), findings=[])
        first = next(filter(len, _tables(glance, given, read)), None)
        times = np.zeros(0) if first is None else times_of(first, part.settings)
        if times is None:
            return parts
        samples.append(keys_of(times[:: len(times) // 20 + 1]))
    orders = find_orders(samples, parts[0][0].orders)[0]
    for part, _ in parts:
        part.orders = orders
    # A file with no rows may go anywhere.
    starts = [np.nan_to_num(np.fmin.reduce(keys[list(orders)], axis=1, initial=np.nan)) for keys in samples]
    places = np.argsort(starts, axis=0, kind="stable")
    return parts if np.ptp(places, axis=1).any() else [parts[place] for place in places[:, 0]]
