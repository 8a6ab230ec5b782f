"""Every change in a finished table, and what differs between two."""

from typing import Any

import numpy as np

from isingwatch.api.hindsight_results import Comparison, History
from isingwatch.core.settings import Settings
from isingwatch.hindsight import comparing, segmenting
from isingwatch.hindsight.record import Record
from isingwatch.hindsight.sides import Sides, join
from isingwatch.reading.files import pieces
from isingwatch.reading.intake import Intake
from isingwatch.reading.signals import MOST_CATEGORIES


def segment(table: Any, alpha: float = 0.05, **options: Any) -> History:
    settings = Settings(**options)
    record = _read(table, settings)
    changes, regimes, notes = segmenting.segment(record, settings, alpha)
    return History(changes=changes, regimes=regimes, alpha=alpha, notes=notes, records={None: record})


def compare(before: Any, after: Any, alpha: float = 0.05, **options: Any) -> Comparison:
    settings = Settings(**options)
    record, parts, left_out = join(
        [_read(side, settings) for side in (before, after)], settings, as_trials=False
    )
    sides = Sides(record, np.flatnonzero(parts == 0), np.flatnonzero(parts == 1))
    changes, regimes, notes = comparing.compare(sides, settings, alpha)
    return Comparison(changes, regimes=regimes, alpha=alpha, notes=left_out + notes, sides={None: sides})


def _read(table: Any, settings: Settings) -> Record:
    intake, blocks, times = Intake(settings, most_categories=MOST_CATEGORIES), [], []
    for piece in pieces(table, settings):
        values, labels, intake = intake.read(piece)
        blocks.append(np.array(values, float))
        times += [] if labels is None else [labels]
    assert intake.names is not None
    return Record(
        np.vstack(blocks), intake.names, np.concatenate(times) if times else None, intake.categories
    )
