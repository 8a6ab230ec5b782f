"""When an incident is over: all its symptoms are back to normal, on rows that could have shown them."""

import numpy as np

from isingwatch.core.arrays import Floats
from isingwatch.core.one_thread import one_thread
from isingwatch.detect.history import History
from isingwatch.incidents.records import Symptom, TrackedIncident
from isingwatch.incidents.returning import SPAN, Return

_TWO_MODES = 0.9
"""Of its variance: what the gap between two modes must explain. It is 0.81 for a sine wave."""
_IDLE = 0.2
"""Of its running level: the most that a stopped machine reads."""
_STANDBY = 0.01
"""Of its rows. A machine that runs on fewer is a spare, whose stopping is a return to normal."""


def first_return(
    incident: TrackedIncident, history: History, since: int, until: int, every: int, threshold: float
) -> Return | None:
    """Among looks at one in `every` of the rows `since:until`. It is dated by the symptom that ended last."""
    since = max(since, incident.row + 1)
    stops = np.arange(since + every - since % every, until + 1, every)
    searches = []
    for symptom in incident.symptoms:
        if not len(stops):
            return None
        # One row more than a look takes tells it that the fault began earlier still.
        first = max(symptom.start, int(stops[0]) - SPAN - 1)
        earliest = max(incident.active_until, symptom.start + 1)
        series = _series(symptom, history, first, int(stops[-1]))
        searches.append(symptom.search(series, first, earliest))
        stops = stops[searches[-1].is_over(stops, threshold, 2 * incident.pause)]
    if not (len(stops) and searches):
        return None
    found = [search.at(int(stops[0])) for search in searches]
    return max(found, key=lambda each: each.starts[1])._replace(weight=max(each.weight for each in found))


@one_thread()
def _series(symptom: Symptom, history: History, start: int, stop: int) -> Floats:
    series = symptom.tracer.series(start, stop)
    if symptom.idle is None:
        return series
    column, low, high = symptom.idle
    cells = history.raw.rows(start, stop)[:, column]
    is_idle = np.append(np.zeros(len(series) - len(cells), np.bool_), (low <= cells) & (cells <= high))
    return np.where(is_idle & (series / symptom.scale.effect < 0.5), np.nan, series)


def idle_range(readings: Floats, running: float) -> tuple[float, float] | None:
    """If these normal readings are of a machine that stops, and `running` is a level at which it runs."""
    ordered = np.sort(readings[readings == readings])
    if len(np.unique(ordered)) <= 2:
        return None
    # Otsu's cut.
    below = np.arange(1, len(ordered))
    between = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / below / below[::-1]
    cut = int(between.argmax()) + 1
    idle, busy = sorted((ordered[:cut].mean(), ordered[cut:].mean()), key=abs)
    reach = abs(busy - idle) / 2
    is_machine = between.max() > _TWO_MODES * ordered.var() and abs(idle) < _IDLE * abs(busy)
    is_machine &= np.mean(np.abs(ordered - idle) > reach) > _STANDBY
    return (float(idle - reach), float(idle + reach)) if is_machine and abs(running - idle) > reach else None
