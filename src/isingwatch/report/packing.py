"""Numbers and times for the page's script, in few bytes."""

import base64
from collections.abc import Sequence
from itertools import pairwise
from os.path import commonprefix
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


def abridged(texts: Sequence[str]) -> list[str]:
    """Each as two digits, which count the letters that it shares with the one before, and then the rest."""
    shared = [min(len(commonprefix(pair)), 99) for pair in pairwise(["", *texts])]  # noqa: RUF071 (letters are meant)
    return [f"{count:02}{text[count:]}" for count, text in zip(shared, texts, strict=True)]
