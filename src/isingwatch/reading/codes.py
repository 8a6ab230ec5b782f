"""Tells a table of codes, such as 1 for yea and 6 for nay, from a table of quantities."""

import numpy as np

from isingwatch.arrays import Values
from isingwatch.reading.cells import listed

JUDGED_ROWS = 200
JUDGED_COLUMNS = 256
_MOST_CODES = 10
_MOST_CONSECUTIVE_CODES = 5
_SHARE_PAST_A_GAP = 0.05


def complaint_about_codes(sample: Values) -> str | None:
    """Why these first rows must not be split at their median, if they are a few shared codes."""
    sample = sample.astype(np.float64)
    codes, counts = np.unique(sample[np.isfinite(sample)], return_counts=True)
    if not 3 <= len(codes) <= _MOST_CODES or (codes != np.round(codes)).any():
        return None
    codes_per_column = sum((sample == code).any(axis=0).astype(int) for code in codes)
    if np.count_nonzero(codes_per_column >= 3) < 2:
        return None
    # Counts and coarse readings fill a range of whole numbers, but for a gap in a thin tail.
    below = np.cumsum(counts)[:-1] / counts.sum()
    gapped = ((np.diff(codes) > 1) & (np.minimum(below, 1 - below) > _SHARE_PAST_A_GAP)).any()
    numbered = codes[0] in (-1, 1) and len(codes) <= _MOST_CONSECUTIVE_CODES
    if not (gapped or numbered):
        return None
    return (
        f"the columns so far share the few values {listed(codes, _MOST_CODES)}, which look like codes. "
        "Say which mean up and which down with --up and --down (the rest are then missing), "
        "or give --encode median if they are quantities"
    )
