"""JSON Lines: an object, or an array, to a line."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from isingwatch.core.arrays import Integers
from isingwatch.reading.arrow import floats_of, objects_of
from isingwatch.reading.bookmark import Bookmark
from isingwatch.reading.context import ReadContext
from isingwatch.reading.frames import from_records
from isingwatch.reading.limits import BULK_LINES, check_width, piece_rows
from isingwatch.reading.lines import Lines
from isingwatch.reading.table import Table

_RECORD = re.compile(r'\s*(?:\{\s*["}].*\}|\[[^\[\]{}]+,[^\[\]{}]+\])\s*$|\s*\{\s*".*:.*,')
_BLANK_LINE = re.compile(r"\n[^\S\n]*\n")
_DEEPEST = 50


def is_record(text: str) -> bool:
    return bool(_RECORD.match(text[:500] + text[500:][-500:]))


def record_tables(
    blocks: Iterable[Lines], context: ReadContext, bookmark: Bookmark | None
) -> Iterator[Table]:
    """Each table has the keys of the recent lines."""
    records = _Records(context)
    for block in blocks:
        if _BLANK_LINE.search("\n" + block.text):
            block = block.where(str.strip)
        if bookmark:
            block = block[bookmark.skip_lines(block.texts) :]
        yield from records.tables(block) if block else [Table([])]


class _Records:
    def __init__(self, context: ReadContext) -> None:
        self._context = context
        self._shape: dict[str, Any] = {}
        """The recent keys, nested as they are in the lines, each with a value that it has had."""
        self._array_length: int | None = None
        """0 if the lines are objects."""

    def tables(self, lines: Lines) -> Iterator[Table]:
        if len(lines) >= BULK_LINES and not self._shape:
            self._shape = _merged({}, _loaded(lines[:1].text))
        if len(lines) >= BULK_LINES and (table := self._in_bulk(lines)) is not None:
            self._array_length = self._array_length or 0
            yield table
            return
        shape: dict[str, Any] = {}
        records: list[dict[Any, Any]] = []
        keys: dict[Any, Any] = {}
        start = 0
        for position, text in enumerate(lines.texts):
            value = _loaded(text)
            record, problem = self._record(value)
            if records and (
                (problem and self._context.report is None) or len(records) >= piece_rows(len(keys))
            ):
                yield self._table(records, keys, lines.numbers[start:position])
                records, keys, start = [], {}, position
            if problem:
                self._context.malformed(f"line {lines.numbers[position]} {problem}")
            if not record.keys() <= keys.keys():
                keys |= record
                check_width(len(keys), "keys")
                shape = _merged(shape, value)
            records.append(record)
        # Keys that come now and then are remembered, but not so many that a stream's old keys pile up.
        self._shape = _merged(shape, self._shape) if _width(self._shape) < 2 * _width(shape) else shape
        yield self._table(records, keys, lines.numbers[start:])

    def _record(self, value: Any) -> tuple[dict[Any, Any], str | None]:
        """A line's cells, or what is wrong with it."""
        if not isinstance(value, list | dict):
            return {}, "is not a JSON object"
        length = len(value) if isinstance(value, list) else 0
        self._array_length = length if self._array_length is None else self._array_length
        if length != self._array_length:
            wanted = f"the {self._array_length} values" if self._array_length else "the keys"
            return {}, f"does not have {wanted} of the first lines"
        return dict(enumerate(map(_cell, value)) if isinstance(value, list) else _flattened(value)), None

    def _table(self, records: list[dict[Any, Any]], keys: Iterable[Any], lines: Integers) -> Table:
        # Lines that are all broken are still rows, and a table needs a column to have any.
        keys = list(keys) or list(range(self._array_length or 0)) or list(dict(_flattened(self._shape)))
        # A null in the place of an object is no column of its own.
        outer = {
            key[:at] for key in map(str, keys) if "." in key for at, mark in enumerate(key) if mark == "."
        }
        keys = [key for key in keys if key not in outer or any(r.get(key) is not None for r in records)]
        return replace(from_records(records, keys), lines=lines)

    def _in_bulk(self, lines: Lines) -> Table | None:
        """The table that the lines give one by one, or None if any has a new key or needs a closer look."""
        import pyarrow
        from pyarrow import json as arrow_json

        def fields(shape: dict[str, Any]) -> Iterator[tuple[str, Any]]:
            kinds = {str: pyarrow.string(), bool: pyarrow.bool_()}
            for key, value in shape.items():
                plain = kinds.get(type(value), pyarrow.float64())
                yield key, pyarrow.struct(list(fields(value))) if isinstance(value, dict) else plain

        data = lines.text.encode()
        if not self._shape or _width(self._shape) * len(lines) > len(data):
            return None
        try:
            schema = pyarrow.schema(list(fields(self._shape)))
            parsed = arrow_json.read_json(
                pyarrow.BufferReader(data),
                arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
            )
            while any(map(pyarrow.types.is_struct, parsed.schema.types)):
                parsed = parsed.rename_columns(list(map(str.strip, parsed.column_names))).flatten()
            columns = {
                name.strip(): objects_of(column) if column.type == "string" else floats_of(column)
                for name, column in zip(parsed.column_names, parsed.columns, strict=True)
            }
        except (pyarrow.ArrowException, UnicodeError):
            return None
        whole = parsed.num_rows == len(lines) and columns
        return (
            Table(list(columns.values()), tuple(columns), lines=lines.numbers, sparse=True) if whole else None
        )


def _width(shape: dict[str, Any]) -> int:
    return sum(_width(item) if isinstance(item, dict) else 1 for item in shape.values())


def _merged(shape: dict[str, Any], value: Any) -> dict[str, Any]:
    """The shape, with the keys and the values that only this one has."""
    for key, item in value.items() if isinstance(value, dict) else ():
        if shape.get(key) is None:
            shape[key] = _merged({}, item) if isinstance(item, dict) else item
        elif isinstance(shape[key], dict):
            _merged(shape[key], item)
    return shape


def _loaded(text: str) -> Any:
    """None for a line that is not JSON, or is nested too deeply to follow."""
    try:
        value = json.loads(text, parse_int=_whole)
        return None if text.count("{") > _DEEPEST and _depth(value) > _DEEPEST else value
    except (ValueError, RecursionError):
        return None


def _depth(value: Any) -> int:
    return 1 + max(map(_depth, value.values()), default=0) if isinstance(value, dict) else 0


def _whole(text: str) -> int | float:
    """Ids keep their digits. A number too long for a float becomes infinity, which is named later."""
    return int(text) if len(text) < 100 else float(text)


def _cell(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, list | dict) else value


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key.strip()}.")
        else:
            yield prefix + key.strip(), _cell(value)
