"""Reading rows that are known to be good."""

import zlib
from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.core.errors import InputError
from isingwatch.core.settings import FEWEST_TRAINING_ROWS, Settings
from isingwatch.reading.files import pieces
from isingwatch.reading.frames import as_table
from isingwatch.reading.intake import Intake, Reference
from isingwatch.reading.roles import is_among
from isingwatch.reading.signals import MOST_CATEGORIES

_ROWS_KEPT = 65_536


def read_reference(table: Any, settings: Settings) -> tuple[Reference, Floats]:
    """How it was read, and its latest rows."""
    blocks: deque[Floats] = deque()
    intake, ignored, held = None, [], 0
    try:
        for piece in pieces(table, settings):
            if intake is None:
                ignored = [name for name in settings.ignore if is_among(name, as_table(piece))]
                intake = Intake(replace(settings, ignore=ignored), most_categories=MOST_CATEGORIES)
            values, _, intake = intake.read(piece)
            blocks.append(np.array(values[-_ROWS_KEPT:], float))
            held += len(blocks[-1])
            while held - len(blocks[0]) >= _ROWS_KEPT:
                held -= len(blocks.popleft())
    except InputError as error:
        raise InputError(f"in the reference, {error}") from None
    fewest = max(FEWEST_TRAINING_ROWS, 2 * (settings.period_rows or 0))
    if intake is None or held < fewest:
        raise InputError(
            f"the reference has {held:,} rows, and needs {fewest:,}"
            + ": two periods" * bool(settings.period_rows)
        )
    rows = np.vstack([block for block in blocks if len(block)])[-_ROWS_KEPT:]
    return intake.as_reference(ignored, zlib.crc32(np.nan_to_num(rows).tobytes())), rows
