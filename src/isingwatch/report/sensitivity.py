"""How small a change would have been caught, for a run that raised no alarm."""

import math
from contextlib import suppress
from typing import TYPE_CHECKING

from isingwatch.core.errors import InputError
from isingwatch.core.settings import Settings
from isingwatch.detect.signs.scan.windows import LONGEST_BASELINE
from isingwatch.model.ising import Ising
from isingwatch.monitor.choice import learns_baseline
from isingwatch.monitor.monitor import Monitor
from isingwatch.monitor.track import Track
from isingwatch.report.summary import in_unit
from isingwatch.report.trials import TRIES, Trials

if TYPE_CHECKING:
    from isingwatch.study.calibrating import Calibration

_LARGEST_CHANGE = 2.0
_CAUTION = "Weaker or briefer changes may have been missed."


def sensitivity(monitor: Monitor, track: Track) -> str:
    """`track` has been recorded while it watched."""
    assert track.record is not None
    event = "vanished" if monitor.settings.look_for == "removed" else "appeared"
    watched = max(track.record.watched_rows(track), 1)
    if monitor.settings.budget is not None:
        return _with_a_budget(event, track.record.looks[-1].threshold, watched)
    if monitor.model is not None and not learns_baseline(monitor.model, monitor.settings, monitor.after):
        with suppress(InputError):
            return _with_a_model(monitor, monitor.model, track.settings, watched)
    if monitor.model is not None and event == "vanished":
        # Only a link that the model has could be taken out, and its size is not ours to choose.
        return "Weak or brief changes may have been missed."
    try:
        return in_unit(track.unit, _by_trial(Trials(monitor, track), track, event))
    except InputError:
        return "No change could be planted in these rows, so it is not known what may have been missed."


def _by_trial(trials: Trials, track: Track, event: str) -> str:
    caught: list[str] = []
    missed: list[str] = []
    for plant in trials.plants:
        size = trials.least(plant)
        words = plant.words.format(size=size or plant.sizes[-1], event=event)
        (missed if size is None else caught).append(words)
    read, signals = len(trials.columns), len(track.names or ())
    among = f" They read {read} of the signals, under limits as strict as for all {signals:,}."
    return " ".join(
        [
            f"In trials, {TRIES} changes of each kind were planted in the latest rows."
            + among * (read < signals),
            *[f"All were caught within {trials.rows} rows at these sizes: {'; '.join(caught)}."]
            * bool(caught),
            *[f"Not all were caught within {trials.rows} rows even at: {'; '.join(missed)}."] * bool(missed),
            _CAUTION,
        ]
    )


def _with_a_model(monitor: Monitor, model: Ising, settings: Settings, watched: int) -> str:
    """From the rule's own calibration. Raises `InputError` where the model leaves the coins to be learned."""
    from isingwatch.known.question import TYPICAL_CHANGE
    from isingwatch.study.calibrating import calibrate

    def at(change: float) -> "Calibration":
        return calibrate(model, after=monitor.after, change=change, **vars(settings))

    found = [at(TYPICAL_CHANGE)]
    if monitor.after is None and monitor.settings.look_for != "removed" and math.isfinite(found[0].delay):
        # The delay goes as the inverse square of the change: aim for one that takes a third of the run.
        other = round(TYPICAL_CHANGE * math.sqrt(3 * found[0].delay / min(watched, LONGEST_BASELINE)), 2)
        if other != TYPICAL_CHANGE:
            found.append(at(min(max(other, 0.01), _LARGEST_CHANGE)))
    delays = {each.change: each.delay for each in found}
    parts = [
        f"about {delay:,.0f} rows when {change}" if math.isfinite(delay) else f"too long when {change}"
        for change, delay in delays.items()
    ]
    return f"On average an alarm takes {', and '.join(parts)}. {_CAUTION}"


def _with_a_budget(event: str, threshold: float, watched: int) -> str:
    """A row gives about half the square of the correlation in nats, and only if both ends are read."""
    least = min(math.sqrt(2 * threshold / watched), 1)
    return (
        f"A link that {event} with a correlation under about {least:.2f} would probably have been missed "
        "even if both its ends had been read in every row. Finding them takes longer: isingwatch plan, given "
        "the same budget, says how long."
    )
