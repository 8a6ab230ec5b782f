"""The kernels that keep each column's readings, and learn its usual distance from its own past."""

from typing import Any, NamedTuple

import numpy as np

from isingwatch.core.arrays import Floats, Values
from isingwatch.core.compiling import inlined, kernel, lean_kernel, part, summing
from isingwatch.detect.novelty.search import ALL_PRESENT, BLOCK, LONG, SHORT, glance, nearest

USUAL_QUANTILE = 0.9
SHARE_OF_SPREAD = 0.1
"""It is added to the usual distance, as a column that repeats itself exactly has none."""
FARTHEST = 100.0
"""In usual distances. Past this, one column would drown the others."""
LASTING = 3.0
"""In usual distances: a column this novel is at fault, and its rows are held back from its library."""
SPARE_ROWS = 1040
"""They make moving the kept rows rare."""
_LARGEST, _SMALLEST = 1e37, 1e-30
"""Single precision holds the difference of two such values, and the inverse of such a scale."""
_WIDEST, _BULK_SAMPLES = 10, 16
"""A spread is at most so many times the range of so many readings, less their highest and lowest."""
_REVISIONS = 4
"""The usual distance is worked out anew whenever its samples have grown by one part in so many."""

COLUMN = np.dtype(
    [
        ("count", np.int64),  # Readings so far. Of a run of missing ones, only the first LONG count.
        ("stop", np.int64),  # Where in the column's series the next one goes.
        ("present", np.int64),  # A bit for each of the last LONG.
        ("library", np.int64),  # So many of its first readings may be compared with.
        ("samples", np.int64),
        ("sample_at", np.int64),  # A count.
        ("revise_at", np.int64),  # A number of samples.
        ("origin", np.float64),  # Readings are kept less this, so that single precision is enough.
        ("resolution", np.float64),  # Its smallest step, or infinity while it is constant.
        ("spread", np.float64),
        ("usual_short", np.float64),
        ("usual_long", np.float64),
    ]
)


class Design(NamedTuple):
    """How thoroughly a profile searches."""

    every: int
    """One row in so many is scored."""
    library: int
    """How many earlier subsequences are candidates."""
    delay: int
    """How many rows old a subsequence must be to become one. In a young column, half of its age."""
    hold: int
    """The same, while the column is at fault."""
    probe: int
    """How many candidates are searched for a sample of the usual distance."""
    sample_every: int
    fewest_samples: int
    most_samples: int
    floor: float
    """In usual distances: anything nearer is not worth measuring."""


@lean_kernel
def read(
    values: Floats,
    first_row: int,
    fields: Any,
    columns: Values,
    series: Values,
    samples: Values,
    novelty: Floats,
    stops: bool,
    work: Values,
) -> tuple[int, float]:
    """See `Profile`. `fields` are a `Design`'s: Numba is handed a plain tuple much sooner."""
    design = Design(*fields)
    start = scored = 0
    while start < len(values):
        due = start + design.every - (first_row + start) % design.every
        stop, total, out = min(due, len(values)), 0.0, novelty[0 if stops else scored]
        for index in range(len(columns)):
            column, own = columns[index], series[index]
            _append(column, own, values[start:stop, index])
            if stop == due:
                out[index], is_at_fault = _novelty(column, own, design, work)
                total += out[index]
                age = design.hold if is_at_fault else min(design.delay, (column.count + 1) // 2)
                column.library = max(column.library, column.count - age)
                if column.count >= column.sample_at and not (is_at_fault and design.hold > design.delay):
                    _sample(column, own, samples[index], design, work)
        start = stop
        if stop == due:
            scored += 1
            if stops and total > 0:
                return start, total
    return start, 0.0


@kernel
def measure(fields: Any, columns: Values, series: Values, novelty: Floats) -> None:
    """The latest row's novelty, whether or not that row is due to be scored."""
    work = np.empty(BLOCK, np.float32)
    for index in range(len(columns)):
        novelty[index] = _novelty(columns[index], series[index], Design(*fields), work)[0]


@inlined
def _append(column: Any, series: Values, readings: Floats) -> None:
    """A missing reading is filled with the last one, for when its subsequences become candidates."""
    if column.stop + len(readings) > len(series):
        _make_room(column, series)
    origin, resolution, present = column.origin, column.resolution, column.present
    stop = np.uint64(column.stop)
    last = series[stop - np.uint64(1)]
    for reading in readings:
        is_present = abs(reading) < np.inf
        if is_present:
            if stop < 2 * LONG and (stop == LONG or abs(reading) < abs(origin) / 2):
                # A wild first reading must not cost the later ones their precision.
                last = _shift(series[:stop], origin - reading if stop > LONG else 0.0)
                origin = column.origin = reading
            kept = _single(reading - origin)
            step, last = abs(kept - last), kept
            resolution = min(resolution, step if step else np.inf)
        elif not present:
            continue
        series[stop] = last
        present = (present << 1 | is_present) & ALL_PRESENT
        stop += np.uint64(1)
    column.count += np.int64(stop) - column.stop
    column.stop, column.resolution, column.present = stop, resolution, present


@part
def _make_room(column: Any, series: Values) -> None:
    kept = len(series) - SPARE_ROWS
    moved, column.stop = np.uint64(column.stop - kept), kept
    for place in range(np.uint64(kept)):
        series[place] = series[place + moved]


@part
def _shift(series: Values, by: float) -> np.float32:
    """Returns the last reading."""
    for place in range(len(series)):
        series[place] = _single(series[place] + by)
    return np.float32(series[-1])


@inlined
def _single(value: float) -> np.float32:
    return np.float32(min(max(value, -_LARGEST), _LARGEST))


@inlined
def _candidates(column: Any, most: int) -> tuple[int, int]:
    last = column.stop - column.count + column.library
    return last - min(most, column.library), last


@inlined
def _novelty(column: Any, series: Values, design: Design, work: Values) -> tuple[float, bool]:
    """With whether the column is at fault."""
    if column.samples < design.fewest_samples or column.resolution == np.inf or not column.present:
        return 0.0, False
    # Rounding alone moves a reading by half of its resolution.
    least = max(column.resolution / 2, _SMALLEST)
    limits = design.floor * max(column.usual_short, least), design.floor * max(column.usual_long, least)
    candidates = _candidates(column, design.library)
    if column.present == ALL_PRESENT and glance(series, column.stop, candidates[1], *limits):
        return 0.0, False
    short, long = nearest(series, column.stop, column.present, candidates, limits, limits[1], work)
    most = FARTHEST / design.floor
    short, long = min(max(short / limits[0], 1.0), most), min(max(long / limits[1], 1.0), most)
    return np.log(short * long), long * design.floor > LASTING


@part
def _sample(column: Any, series: Values, samples: Values, design: Design, work: Values) -> None:
    if column.library < SHORT or not column.present & 1:
        return
    # A young column is sampled more often.
    column.sample_at = column.count + min(column.count // LONG, design.sample_every)
    slot, candidates = column.samples % design.most_samples, _candidates(column, design.probe)
    scale = max(column.spread or min(column.resolution, _LARGEST), _SMALLEST)
    short, long = nearest(series, column.stop, column.present, candidates, (0.0, 0.0), scale, work)
    samples[0, slot], samples[1, slot] = min(short, _LARGEST), min(long, _LARGEST)
    column.samples += 1
    if column.samples >= column.revise_at:
        column.revise_at = column.samples + min(column.samples, design.most_samples) // _REVISIONS
        first, last = _candidates(column, design.library)
        column.spread = min(_spread(series[first:last]), _bulk(series[first:last])) or column.spread
        least = SHARE_OF_SPREAD * column.spread
        column.usual_short = _usual(samples[0], column.samples, design, work) + least
        column.usual_long = _usual(samples[1], column.samples, design, work) + least


@part
def _usual(samples: Values, taken: int, design: Design, work: Values) -> float:
    """The latest samples are left out, so that a fault does not set its own scale. So are the first, which
    had little to be compared with."""
    start = max(taken - len(samples), taken // 3)
    count = taken - min(taken // 3, design.delay // design.sample_every) - start
    for place in range(count):
        work[place] = samples[(start + place) % len(samples)]
    highest, found = 0, 0.0
    for _ in range(int((1 - USUAL_QUANTILE) * count) + 1):
        for place in range(count):
            if work[place] > work[highest]:
                highest = place
        found, work[highest] = work[highest], -1
    return found


@summing
def _spread(values: Values) -> float:
    total = squares = 0.0
    for place in range(np.uint64(len(values))):
        offset = np.float64(values[place]) - np.float64(values[0])
        total += offset
        squares += offset * offset
    return float(np.sqrt(max(squares / len(values) - (total / len(values)) ** 2, 0.0)))


@part
def _bulk(values: Values) -> float:
    """A bound on the spread, so that a few wild readings do not deafen their column."""
    highest = high = -np.inf
    lowest = low = np.inf
    for value in values[:: max(len(values) // _BULK_SAMPLES, 1)]:
        highest, high = max(highest, value), max(high, min(highest, value))
        lowest, low = min(lowest, value), min(low, max(lowest, value))
    return _WIDEST * (high - low) if high > low else np.inf
