"""The names under which a rotated log lives on."""

import re
from collections.abc import Iterator
from pathlib import Path

from isingwatch.reading.lines import DECOMPRESSORS

_MOST_ROTATIONS = 64
_LONGEST_SERIAL = 3
"""In digits. A longer number is a date."""


def rotations(log: Path) -> Iterator[list[Path]]:
    """Each file beside `log` that it may have become, the newest first, with those rotated after it."""
    stem, suffix = re.escape(log.stem), re.escape(log.suffix)
    packed = f"(?:{'|'.join(map(re.escape, DECOMPRESSORS))})?"
    stamp = r"[._-](\d[\d._:T-]*?)"
    names = sorted(path.name for path in log.parent.iterdir() if path.is_file())
    for pattern in (stem + suffix + stamp + packed, stem + stamp + suffix + packed):
        # While a file is being compressed, the whole one stands beside it, and sorts first.
        found = {match[1]: name for name in reversed(names) if (match := re.fullmatch(pattern, name))}
        files = [log.with_name(found[mark]) for mark in sorted(found, key=_order)[-_MOST_ROTATIONS:]]
        yield from (files[start:] for start in reversed(range(len(files))))


def _order(stamp: str) -> list[int]:
    """Serial numbers grow with age, and dates fall."""
    if stamp.isdecimal() and len(stamp) <= _LONGEST_SERIAL:
        return [-int(stamp)]
    return [int(number) for number in re.findall(r"\d+", stamp)]
