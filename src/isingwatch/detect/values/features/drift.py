"""Whether later rows are just like a baseline's, in the level and the size of their innovations."""

from collections.abc import Iterable

import numpy as np

from isingwatch.core.arrays import Floats, Values
from isingwatch.detect.values.features.family import CLIP
from isingwatch.predict.views import View
from isingwatch.stats.series import filled

_SPARE_ERRORS, _ROUNDING = 1.5, 1e-3


class Moments:
    """Of stretches of row x view x column, clipped as in a window. Only the views with no memory count."""

    def __init__(self, stretches: Iterable[Values]) -> None:
        counts, *sums = sum(map(_sums, stretches), np.zeros((4, 1, 1)))
        self._weights = 1 / np.maximum(counts, 1)
        self._means = np.array(sums) * self._weights
        """Of the cells, their squares and their fourth powers."""

    def differ_from(self, usual: "Moments") -> bool:
        """By more than the most that so many figures would by chance, however little that is."""
        bar = np.sqrt(2 * np.log(2 * self._weights.size)) + _SPARE_ERRORS
        variances = np.maximum(usual._means[1:] - usual._means[:2] ** 2, 0) * (self._weights + usual._weights)
        return bool(np.any(np.abs(self._means[:2] - usual._means[:2]) > bar * np.sqrt(variances) + _ROUNDING))


def _sums(views: Values) -> Floats:
    cells = np.asarray(views[:, View.INNOVATION :].clip(-CLIP, CLIP), np.float32)
    counts, cells = (cells == cells).sum(axis=0, dtype=np.int32), filled(cells)
    squares = cells * cells
    return np.array(
        [counts, cells.sum(axis=0), squares.sum(axis=0), np.einsum("rvc,rvc->vc", squares, squares)]
    )
