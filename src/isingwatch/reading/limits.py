"""The largest inputs that are read. docs/input.md states them."""

from isingwatch.core.errors import InputError

MOST_COLUMNS = 100_000
LONGEST_LINE = 10_000_000
MOST_BINS = 100_000_000
MOST_TRANSPOSED_CELLS = 50_000_000
MOST_WORDS = 1_000
"""Different words among the values of a long table."""

PIECE_CELLS = 1 << 19
PIECE_ROWS = 1 << 16
PIECE_BYTES = 1 << 20
SAMPLE_LINES = 200
"""How much of a file decides its dialect and header."""


def check_width(columns: int, what: str = "columns") -> None:
    if columns > MOST_COLUMNS:
        raise InputError(f"there are more than {MOST_COLUMNS:,} {what}, which is the limit")


def piece_rows(columns: int) -> int:
    return min(max(PIECE_CELLS // max(columns, 1), 64), PIECE_ROWS)
