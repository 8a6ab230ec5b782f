"""JSON Lines: an object, or an array, to a line."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from isingwatch.core.errors import InputError
from isingwatch.reading.bookmark import Bookmark
from isingwatch.reading.frames import from_records
from isingwatch.reading.limits import check_width, piece_rows
from isingwatch.reading.lines import Lines
from isingwatch.reading.table import Table
from isingwatch.reading.visit import Visit

_RECORD = re.compile(r'\s*(?:\{\s*["}].*\}|\[[^\[\]{}]+,[^\[\]{}]+\])\s*$|\s*\{\s*".*:.*,')


def is_record(text: str) -> bool:
    return bool(_RECORD.match(text[:500] + text[500:][-500:]))


def record_keys(blocks: Iterable[Lines]) -> list[Any]:
    keys: dict[Any, None] = {}
    for block in blocks:
        for text in block.texts:
            record = _parse(text) or {}
            if not keys or 0 not in record:
                keys.update(dict.fromkeys(record))
        check_width(len(keys), "keys")
    return list(keys)


def record_tables(
    blocks: Iterable[Lines], keys: list[Any], visit: Visit, bookmark: Bookmark | None
) -> Iterator[Table]:
    if not keys and not visit.stopping():
        raise InputError(f"no line of {visit.name} is a JSON object with values in it")
    size = piece_rows(len(keys))
    for block in blocks if keys else ():
        block = block.where(str.strip)
        if bookmark:
            block = block[bookmark.skip_lines(block.texts) :]
        if not block:
            yield Table([])
        for start in range(0, len(block), size):
            yield from _tables(block[start : start + size], keys, visit)


def _tables(lines: Lines, keys: list[Any], visit: Visit) -> Iterator[Table]:
    records: list[dict[Any, Any]] = []

    def table() -> Table:
        present = dict.fromkeys(keys) | {key: None for record in records for key in record}
        return replace(from_records(records, list(present)), lines=np.array(lines.numbers[: len(records)]))

    for text, number in zip(lines.texts, lines.numbers, strict=True):
        record, problem = _parse(text), None
        if record is None:
            problem = f"line {number} is not a JSON object"
        elif (0 in record or keys[0] == 0) and list(record) != keys:
            problem = f"line {number} does not have the {len(keys)} values of the first lines"
        if problem:
            if visit.report is None:
                yield table()
            visit.malformed(problem)
        records.append({} if problem or record is None else record)
    yield table()


def _parse(text: str) -> dict[Any, Any] | None:
    try:
        value = json.loads(text, parse_int=_whole)
        if isinstance(value, list):
            return {position: _cell(item) for position, item in enumerate(value)}
        return dict(_flattened(value)) if isinstance(value, dict) else None
    except (ValueError, RecursionError):
        return None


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
