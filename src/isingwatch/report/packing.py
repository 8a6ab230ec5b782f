"""Numbers for the page's script, in two bytes each."""

import base64
from typing import Any

import numpy as np

from isingwatch.core.arrays import Floats

_MISSING = 2**16 - 1


def packed(*series: Floats, origin: float = 0.0) -> dict[str, Any]:
    """All on one scale. `origin` is added to them."""
    present = np.concatenate(series)
    present = present[np.isfinite(present)]
    low, high = (float(present.min()), float(present.max())) if len(present) else (0.0, 0.0)
    unit = (high - low) / (_MISSING - 1)
    counts = [np.where(np.isfinite(each), np.rint((each - low) / (unit or 1)), _MISSING) for each in series]
    return {
        "low": origin + low,
        "unit": unit,
        "series": [base64.b64encode(each.astype("<u2").tobytes()).decode() for each in counts],
    }
