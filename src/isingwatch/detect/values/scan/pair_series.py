"""What the baseline's scores say of single pairs. No pair's figures depend on which others are asked for."""

import numpy as np

from isingwatch.core.arrays import Floats, Integers, Values
from isingwatch.core.compiling import summing_kernel
from isingwatch.detect.values.features.links import MISSING
from isingwatch.detect.values.scan.pairs import bounded
from isingwatch.predict.past import REACH

_ROWS_FOR_MEMORY, _CLEAR = 2048, 2.5


def influences(series: Values, pairs: Integers) -> Values:
    """Row x pair: how far each row moves the pair's correlation, on Fisher's scale.

    `series` are scores, as series x row, and `pairs` are pair x end: places among those.
    """
    moves = np.empty((len(pairs), series.shape[1]), np.float32)
    _write_influences(np.ascontiguousarray(series), np.ascontiguousarray(pairs), moves)
    return moves.T


class PairSeries:
    """Each series of the `baseline` is laid out, and has its memory measured, when it is first needed."""

    def __init__(self, baseline: Values, means: Floats) -> None:
        self._baseline, self._means = baseline, means
        self._series, self._is_known = np.empty(baseline.shape[::-1], np.int8), np.zeros(len(means), np.bool_)
        self._likeness = np.zeros((len(means), REACH))
        """Series x lag: the autocorrelations that are clear."""

    def influences(self, pairs: Integers) -> Values:
        self._take_in(pairs)
        return influences(self._series, pairs)

    def shared_memory(self, pairs: Integers) -> Floats:
        """The root of Bartlett's ratio. A pair's two ends show it more surely than their product does."""
        self._take_in(pairs)
        ratios = 1 + 2 * np.einsum("pl,pl->p", *self._likeness[pairs.T])
        return np.asarray(np.sqrt(np.maximum(ratios, 1)))

    def _take_in(self, pairs: Integers) -> None:
        if len(new := pairs[~self._is_known[pairs]]):
            room = np.zeros(min(len(self._baseline), _ROWS_FOR_MEMORY) + REACH, np.float32)
            _take_in(self._baseline, self._means, np.unique(new), room, self._series, self._likeness)
            # Only now, since other threads may be asking too.
            self._is_known[new] = True


@summing_kernel
def _take_in(
    baseline: Values, means: Floats, wanted: Integers, room: Values, series: Values, likeness: Floats
) -> None:
    rows = len(room) - REACH
    for own in wanted:
        for row in range(len(baseline)):
            series[own, row] = baseline[row, own]
        latest, whole = series[own, len(baseline) - rows :], 1.0
        for row in range(rows):
            room[row] = 0.0 if latest[row] == MISSING else latest[row] - means[own]
        for lag in range(REACH + 1):
            later, total = room[lag:], np.float32(0)
            for row in range(rows):
                total += room[row] * later[row]
            if not lag:
                whole = max(float(total), 1e-9)
            elif abs(total) / whole > _CLEAR / np.sqrt(rows):
                likeness[own, lag - 1] = total / whole


@summing_kernel
def _write_influences(series: Values, pairs: Integers, moves: Values) -> None:
    zero, one, half, missing = np.float32(0), np.float32(1), np.float32(0.5), np.float32(MISSING)
    for pair in range(len(pairs)):
        left, right = series[pairs[pair, 0]], series[pairs[pair, 1]]
        count = x_sum = y_sum = xx = yy = xy = zero
        for row in range(len(left)):
            x, y = np.float32(left[row]), np.float32(right[row])
            shared = one if (x != missing) & (y != missing) else zero
            x, y = x * shared, y * shared
            count, x_sum, y_sum = count + shared, x_sum + x, y_sum + y
            xx, yy, xy = xx + x * x, yy + y * y, xy + x * y
        each = 1 / max(float(count), 1.0)
        x_variance, y_variance = (xx - x_sum * each * x_sum) * each, (yy - y_sum * each * y_sum) * each
        x_scale, y_scale = (
            1 / np.sqrt(max(float(x_variance), 1e-9)),
            1 / np.sqrt(max(float(y_variance), 1e-9)),
        )
        correlation = bounded((xy - x_sum * each * y_sum) * each * x_scale * y_scale)
        x_mean, y_mean, usual = np.float32(x_sum * each), np.float32(y_sum * each), np.float32(correlation)
        x_unit, y_unit, stretch = np.float32(x_scale), np.float32(y_scale), one / (one - usual * usual)
        for row in range(len(left)):
            x, y = np.float32(left[row]), np.float32(right[row])
            u, v = (x - x_mean) * x_unit, (y - y_mean) * y_unit
            move = (u * v - usual * (u * u + v * v) * half) * stretch
            moves[pair, row] = move if (x != missing) & (y != missing) else np.float32(np.nan)
