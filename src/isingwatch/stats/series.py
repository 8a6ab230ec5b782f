"""Quick steps on series x row, with NaN for missing. They are quickest if each series is contiguous."""

import math

import numpy as np

from isingwatch.core.arrays import Flags, Floats, Integers, Values
from isingwatch.core.compiling import inlined, summing_kernel


def count_along(flags: Flags) -> Integers:
    """`flags.sum(axis=-1)`, several times quicker."""
    if flags.strides[-1] != 1:
        return np.asarray(flags.view(np.int8).sum(axis=-1, dtype=np.int32), np.int64)
    return np.asarray(np.bitwise_count(np.packbits(flags, axis=-1)).sum(axis=-1, dtype=np.int64))


def closed(series: Values) -> Values:
    """With the gaps moved to the end."""
    present = series == series
    if present.all():
        return series
    packed = np.full(series.shape, np.nan, series.dtype)
    packed[np.arange(series.shape[1]) < count_along(present)[:, None]] = series[present]
    return packed


def order_statistics(series: Values, places: Integers) -> Values:
    """Any x series, as `places` is: the values that would be there if each series were sorted."""
    ordered = np.array(series, order="C")
    if places.size:
        low, high = int(places.min()), int(places.max())
        ordered.partition(low)
        # Only the stretch between the places needs to be in order.
        if low < high < ordered.shape[1] * 0.75:
            ordered[:, low:].partition(high - low)
            ordered[:, low:high].sort()
        elif low < high:
            ordered[:, low:].sort()
    return np.asarray(ordered[np.arange(len(ordered)), places])


def quantile(values: Values, share: float) -> Floats:
    """As `np.quantile` on the first axis, whose overhead is a twentieth of a small fit. It takes no NaN."""
    ordered, place = np.sort(values, axis=0), share * (len(values) - 1)
    low, high = ordered[math.floor(place)], ordered[math.ceil(place)]
    return np.asarray(low + place % 1 * (high - low))


def spacings(series: Values) -> Integers:
    """The commonest number of rows from one value to the next."""
    present, found = series == series, np.ones(len(series), np.int64)
    adjacent = count_along(present[:, 1:] & present[:, :-1])
    for place in np.flatnonzero(2 * adjacent < count_along(present) - 1).tolist():
        found[place] = np.bincount(np.diff(np.flatnonzero(present[place]))).argmax()
    return found


def filled(values: Values) -> Values:
    """With zero for missing. It has no branch, so scattered gaps do not slow it."""
    return np.asarray(values.view(f"i{values.itemsize}") * (values == values)).view(values.dtype)


def centred(series: Values) -> Values:
    """Each less its mean, with zero for missing, in single precision."""
    series = np.array(series, np.float32, order="C")
    _centre(series)
    return series


@inlined
def total_and_count(series: Values) -> tuple[float, float]:
    """Of the values that are present. For kernels that may sum in any order."""
    total = count = 0.0
    for row in range(len(series)):
        value = series[row]
        total += value if value == value else 0.0
        count += 1.0 if value == value else 0.0
    return total, count


@summing_kernel
def _centre(series: Values) -> None:
    for own in series:
        total, count = total_and_count(own)
        mean = np.float32(total / max(count, 1.0))
        for row in range(len(own)):
            own[row] = own[row] - mean if own[row] == own[row] else np.float32(0)
