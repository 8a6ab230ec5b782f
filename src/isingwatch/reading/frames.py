"""Arrays, lists, dictionaries and data frames as tables."""

import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.core.errors import InputError
from isingwatch.core.extras import require
from isingwatch.reading.cells import distinct, quoted
from isingwatch.reading.table import NUMERIC, Column, Table


def as_table(data: Any, first_row: int = 0) -> Table:
    """`first_row` only places the errors."""
    if isinstance(data, Table):
        return data
    if isinstance(data, np.ndarray):
        return _from_array(data)
    if isinstance(data, Mapping):
        return _from_mapping(data)
    if isinstance(data, tuple) and hasattr(data, "_asdict"):
        return _from_mapping(data._asdict())
    if isinstance(data, Sequence) and not isinstance(data, str | bytes):
        return _from_rows(data, first_row)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.Series):
        label = None if data.name is None else _objects([data.name])
        row = _pandas_values(data)[:, None]
        return Table(row, _names(data.index), index=label)
    if pandas and isinstance(data, pandas.DataFrame):
        return _from_pandas(data)
    arrow = sys.modules.get("pyarrow")
    if arrow and isinstance(data, arrow.RecordBatch | arrow.Table):
        return _from_arrow(arrow.table(data))
    return _from_frame(data)


def from_records(records: Sequence[Mapping[Any, Any]], keys: Sequence[Any] | None = None) -> Table:
    if keys is None:
        keys = list({key: None for record in records for key in record})
    columns = [_column([record.get(key) for record in records]) for key in keys]
    return Table(columns, _names(keys), sparse=True)


def _names(names: Any) -> tuple[Node, ...]:
    def name(label: Any) -> Node:
        if isinstance(label, tuple):
            return " ".join(map(str, label)).strip()
        return int(label) if isinstance(label, Integral) else str(label)

    return distinct(label if type(label) is str else name(label) for label in names)


def _objects(cells: Sequence[Any]) -> Column:
    return np.fromiter(cells, object, len(cells))


def _column(cells: Any) -> Column:
    if isinstance(cells, np.ndarray):
        return _unmasked(cells)
    if not isinstance(cells, Sequence):
        return np.asarray(cells)
    if all(type(cell) in (float, int, bool) or cell is None for cell in cells):
        try:
            return np.array(cells, np.float64)
        except OverflowError:
            pass
    return _objects(cells)


def _unmasked(array: Column) -> Column:
    if not isinstance(array, np.ma.MaskedArray):
        return np.asarray(array)
    plain = np.array(array.data, np.float64 if array.dtype.kind in NUMERIC else object)
    plain[np.ma.getmaskarray(array)] = np.nan
    return plain


def _from_array(array: Column) -> Table:
    if array.dtype.names:
        return Table([_unmasked(array[name]).reshape(-1) for name in array.dtype.names], array.dtype.names)
    if array.ndim not in (1, 2):
        raise InputError(f"a table has rows and columns, but this array has {array.ndim} dimensions")
    if array.dtype.kind == "c":
        raise InputError("complex numbers cannot be watched: pass their size or their real part")
    if array.shape == (0,):
        return Table([])
    return Table(np.atleast_2d(_unmasked(array)).T)


def _is_cell(value: Any) -> bool:
    return isinstance(value, str | bytes) or not hasattr(value, "__len__")


def _from_mapping(data: Mapping[Any, Any]) -> Table:
    if all(_is_cell(value) for value in data.values()):
        return from_records([data])
    lengths = {name: 1 if _is_cell(column) else len(column) for name, column in data.items()}
    longest = max(lengths.values())
    for name, length in lengths.items():
        if length != longest or _is_cell(data[name]):
            raise InputError(f"column {quoted(name)} has {length} values, where another has {longest}")
    columns = [_column(column) for column in data.values()]
    if any(column.ndim != 1 for column in columns):
        raise InputError("each value of the dictionary must be one cell or one column")
    return Table(columns, _names(data))


def _from_rows(rows: Sequence[Any], first_row: int) -> Table:
    if not rows:
        return Table([])
    if all(_is_cell(cell) for cell in rows):
        return Table(_column(rows)[:, None])
    if all(isinstance(row, Mapping) for row in rows):
        return from_records(rows)
    widths = [1 if _is_cell(row) else len(row) for row in rows]
    for position, width in enumerate(widths):
        if width != widths[0] or _is_cell(rows[position]):
            raise InputError(
                f"row {first_row + position} has {width} values, where row {first_row} has {widths[0]}"
            )
    return Table([_column(cells) for cells in zip(*rows, strict=True)])


def _pandas_values(values: Any) -> Column:
    """A Series or an Index. Narwhals refuses repeated names and hides the index, so pandas is read here."""
    if isinstance(values.dtype, np.dtype):
        return np.asarray(values)
    if values.dtype.kind in NUMERIC:
        return np.asarray(values.to_numpy(np.float64, na_value=np.nan))
    if str(values.dtype).startswith("period"):
        # pandas warns that periods of business days are to go.
        with warnings.catch_warnings(action="ignore"):
            return np.asarray(values.array.to_timestamp())
    if values.dtype.kind == "M" and getattr(values.dtype, "tz", values) is None:
        return np.asarray(values.to_numpy("M8[us]"))
    return np.asarray(values.astype(object))


def _from_pandas(frame: Any) -> Table:
    kinds = frame.dtypes.tolist()
    types = set(kinds)
    columns: list[Column] | Column
    if len(types) == 1 and all(isinstance(kind, np.dtype) and kind.kind in NUMERIC for kind in types):
        columns = frame.to_numpy().T
    else:
        columns = [_pandas_values(column) for _, column in frame.items()]
    categorical = {kind for kind in types if kind.name == "category"}
    coded = (
        tuple(position for position, kind in enumerate(kinds) if kind in categorical) if categorical else ()
    )
    index = frame.index
    levels = [(name, _pandas_values(index.get_level_values(level))) for level, name in enumerate(index.names)]
    return _indexed(Table(columns, _names(frame.columns.tolist()), categorical=coded), levels)


def _indexed(table: Table, levels: list[tuple[Any, Column]]) -> Table:
    """A lone level is the table's index. Several, such as a unit and a time, become columns."""
    if len(levels) == 1:
        [(name, index)] = levels
        return replace(table, index=index, index_name=None if name is None else str(name))
    own = [f"level_{level}" if name is None else name for level, (name, _) in enumerate(levels)]
    names = _names([*table.labels, *own])
    return replace(
        table,
        columns=[*table.columns, *(level for _, level in levels)],
        names=names,
        labelling=names[len(table.columns) :],
    )


def _from_arrow(data: Any) -> Table:
    """With the index and the periods that pandas may have saved in it."""
    saved = data.schema.pandas_metadata or {}
    described = {column.get("field_name"): column for column in saved.get("columns", ())}
    if any(str(column.get("numpy_type")).startswith("period") for column in described.values()):
        require("pandas", "a table that has periods of pandas")
        with warnings.catch_warnings(action="ignore"):
            return _from_pandas(data.to_pandas())
    data = data.rename_columns(list(distinct(data.column_names)))
    index = [name for name in saved.get("index_columns", ()) if name in data.column_names]
    table = _from_frame(data.drop_columns(index))
    if not index:
        return table
    levels = zip(index, _from_frame(data.select(index)).columns, strict=True)
    return _indexed(table, [(described[name]["name"], level) for name, level in levels])


def _from_frame(data: Any) -> Table:
    import narwhals

    frame = narwhals.from_native(data, pass_through=True, allow_series=True)
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, narwhals.Series):
        return _from_rows(frame.to_list(), 0)
    if not isinstance(frame, narwhals.DataFrame):
        if hasattr(data, "__array__"):
            return _from_array(np.asarray(data))
        raise InputError(f"expected an array, a data frame or a list of rows, not {type(data).__name__}")

    def values(series: Any) -> Column:
        kind = series.dtype
        if kind.is_numeric() or kind == narwhals.Boolean:
            whole = series.null_count() == 0 and kind != narwhals.Decimal
            if kind.is_integer() and not whole:
                # Arrow refuses to round a large one to a float.
                return np.where(series.is_null().to_numpy(), np.nan, series.fill_null(0).to_numpy())
            return np.asarray((series if whole else series.cast(narwhals.Float64)).to_numpy())
        if kind == narwhals.Date or (kind == narwhals.Datetime and kind.time_zone is None):
            return np.asarray(series.to_numpy())
        if kind == narwhals.Datetime:
            # Python's own times stop at microseconds, and Arrow needs pandas for finer ones.
            microseconds = series.dt.timestamp("us")
            return _objects(microseconds.cast(narwhals.Datetime("us", kind.time_zone)).to_list())
        if kind == narwhals.Duration:
            return np.asarray(series.to_numpy())
        return _objects(series.to_list())

    kinds = enumerate(frame.schema.dtypes())
    coded = tuple(position for position, kind in kinds if kind in (narwhals.Categorical, narwhals.Enum))
    return Table(
        [values(series) for series in frame.iter_columns()], _names(frame.columns), categorical=coded
    )
