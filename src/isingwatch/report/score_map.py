"""One unit's scores over time, and each column's share of them, for the page's script."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np

from isingwatch.core.alarm import Node
from isingwatch.monitor.record_scores import ScorePeaks
from isingwatch.report.alarm_words import node_name
from isingwatch.report.names import spellings
from isingwatch.report.packing import packed

_MOST_COLUMNS, _FEWEST_COLUMNS = 200, 8
_BYTES_FOR_A_NAME = 120


def score_map(scores: ScorePeaks, names: Sequence[Node], most_bytes: int) -> dict[str, Any] | None:
    """None if no row was scored."""
    if not np.isfinite(scores.peaks).any():
        return None
    joined = -(-len(scores.peaks) * _FEWEST_COLUMNS // most_bytes)
    peaks = np.fmax.reduceat(scores.peaks, np.arange(0, len(scores.peaks), joined)).astype(float)
    shares = np.nan_to_num(peaks[:, 1:])
    # A column that leads in some stretch is kept, however quiet that stretch is.
    leads = (shares / np.maximum(shares.max(axis=1, keepdims=True), 1e-9)).max(axis=0)
    most = min(max(most_bytes // (len(peaks) + _BYTES_FOR_A_NAME), _FEWEST_COLUMNS), _MOST_COLUMNS)
    kept = np.lexsort([-shares.max(axis=0), -leads])[:most]
    highest = shares.max() or 1.0
    # Roots leave a byte enough steps for the small shares.
    cells = np.rint(255 * np.sqrt(shares[:, kept].T / highest)).astype(np.uint8)
    return {
        "step": scores.rows_in_a_bin * joined,
        "total": packed(peaks[:, 0]),
        "names": spellings([node_name(names[column]) for column in kept.tolist()]),
        "columns": len(names),
        "highest": highest,
        "shares": base64.b64encode(cells.tobytes()).decode(),
    }
