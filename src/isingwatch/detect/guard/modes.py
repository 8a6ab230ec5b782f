"""The values that one column has shown, as a few ranges. For kernels only."""

from typing import Any

import numpy as np

from isingwatch.core.arrays import Values
from isingwatch.core.compiling import inlined, part
from isingwatch.detect.guard.tables import RUN

WELL_KNOWN = 32
"""So many readings show a range, or so many moves the usual step."""


@inlined
def distance(value: float, low: float, high: float) -> float:
    return max(low - value, value - high, 0.0)


@part
def nearest(modes: Values, count: int, value: float) -> int:
    best, least = 0, np.inf
    for place in range(count):
        apart = distance(value, modes[place].low, modes[place].high)
        if apart < least:
            best, least = place, apart
    return best


@part
def novelty(modes: Values, own: Any, value: float, step: float, margin: float) -> tuple[float, float]:
    """The distance from the mode that best accounts for the value, and how far that mode reaches."""
    main, size, limit = modes[0], np.inf, 1.0
    for place in range(own.modes):
        main = modes[place] if modes[place].readings > main.readings else main
    for place in range(own.modes):
        mode = modes[place]
        # A wild cell or two show nothing, and a fault that has ended is normal only once it has come twice.
        if (mode.readings < RUN and mode.readings < main.readings) or (
            mode.alarms == 1 and place != own.home
        ):
            continue
        reach = margin * max(mode.high - mode.low, step)
        if mode.readings < WELL_KNOWN:
            # A spike or two show only roughly how high the next will be.
            reach = max(reach, distance(mode.low, main.low, main.high) / 2)
        apart = distance(value, mode.low, mode.high)
        if apart == 0 or size == np.inf or apart * limit < size * reach:
            size, limit = apart, reach
    if size == np.inf:
        # After a very short past, a fault may be all that the column has shown.
        return distance(value, main.low, main.high), margin * max(main.high - main.low, step)
    return size, limit


@part
def learn(modes: Values, own: Any, value: float, least_width: float, is_fault: bool) -> None:
    """As a mode of its own. The two closest then merge, if their gap is small beside them or room is
    short."""
    mode = modes[own.modes]
    mode.low, mode.high, mode.readings, mode.alarms = value, value, 1.0, int(is_fault)
    own.modes += 1
    while own.modes > 1:
        kept, lost, least = 0, 1, np.inf
        for second in range(own.modes):
            for first in range(second):
                one, other = modes[first], modes[second]
                gap = max(one.low, other.low) - min(one.high, other.high)
                gap /= max(one.high - one.low, other.high - other.low, least_width, 1e-300)
                if gap < least:
                    kept, lost, least = first, second, gap
        if least > 1 and own.modes < len(modes):
            return
        one, other = modes[kept], modes[lost]
        one.low, one.high = min(one.low, other.low), max(one.high, other.high)
        one.alarms = other.alarms if other.readings > one.readings else one.alarms
        one.readings += other.readings
        own.modes -= 1
        modes[lost] = modes[own.modes]
        own.home = kept if own.home == lost else lost if own.home == own.modes else own.home
