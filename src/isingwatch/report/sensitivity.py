"""How small a change would have been caught, for a run that raised no alarm."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from isingwatch.core.errors import InputError
from isingwatch.core.settings import Settings
from isingwatch.learned.signs.features.memory import Memory
from isingwatch.learned.signs.scan.rule import damping_for
from isingwatch.learned.signs.scan.sweep import LONGEST_BASELINE
from isingwatch.model.ising import Ising
from isingwatch.monitor.choice import learns_baseline
from isingwatch.monitor.monitor import Monitor
from isingwatch.stats.pair_tables import RARE
from isingwatch.stats.two_sample import coin_evidence

if TYPE_CHECKING:
    from isingwatch.study.calibrating import Calibration

_SAMPLE_ROWS, _SAMPLE_NODES = 2048, 64
_NINE_IN_TEN = 1.28
_LARGEST_CHANGE = 2.0
_CORRELATIONS = np.arange(1, 96) / 100


@dataclass(frozen=True)
class Reach:
    """A link of this correlation is caught within this many rows."""

    correlation: float
    rows: int


def sensitivity(monitor: Monitor, first_watched: int, threshold: float) -> str:
    event = "vanished" if monitor.settings.look_for == "removed" else "appeared"
    if monitor.settings.budget is not None:
        return _with_a_budget(event, threshold, monitor.rows - first_watched)
    if monitor.model is not None and not learns_baseline(monitor.model, monitor.settings, monitor.after):
        with suppress(InputError):
            return _with_a_model(monitor, monitor.model, monitor.rows - first_watched)
    found = reaches(monitor, first_watched, threshold)
    if not found:
        return f"Too few values were watched to be sure of catching even a strong link that {event}."
    sizes = ", or ".join(
        f"within {each.rows:,} rows at a correlation of {each.correlation:.2f}" for each in found
    )
    return (
        f"Had a link between two typical signals {event} half-way through, it would have been caught about "
        f"9 times in 10: {sizes}. Weaker or briefer changes may have been missed."
    )


def reaches(monitor: Monitor, first_watched: int, threshold: float) -> list[Reach]:
    """For a learned baseline, and two signals with the median rate, share of values and memory."""
    half = (monitor.rows - first_watched) // 2
    spins = monitor.recent_spins(max(monitor.rows - _SAMPLE_ROWS, 0), monitor.rows)
    spins = spins[:, (spins > 0).any(axis=0) & (spins < 0).any(axis=0)]
    spins = spins[:, :: spins.shape[1] // _SAMPLE_NODES + 1]
    if not spins.size or not half:
        return []
    counts = np.count_nonzero(spins, axis=0)
    rate = float(np.median(1 - np.abs(spins.sum(axis=0)) / counts)) / 2
    memory, nodes = Memory.estimate(spins, spins != 0), np.arange(spins.shape[1])
    ratio = np.median(memory.pair_ratios(nodes, np.roll(nodes, 1), spins.sum(axis=0) / counts))
    worth = float((np.median(counts) / len(spins)) ** 2 / ratio)

    fitted = monitor.model.baseline.rows if monitor.model and monitor.model.baseline else 0
    baseline = min(monitor.rows - half + fitted, LONGEST_BASELINE)
    longest = min(half, LONGEST_BASELINE // 2)
    # The root of twice the evidence is close to normal, with a standard deviation of one.
    needed = (math.sqrt(2 * threshold) + _NINE_IN_TEN) ** 2 / 2
    found = []
    for rows in [*(rows for rows in (100, 1000) if 1.5 * rows < longest), longest]:
        compared = baseline * min(rows / (monitor.settings.period_rows or 1), 1)
        for correlation in _CORRELATIONS.tolist():
            if _evidence(monitor.settings, rate, correlation, compared * worth, rows * worth) >= needed:
                found.append(Reach(correlation, rows))
                break
    return found


def _evidence(settings: Settings, rate: float, correlation: float, before: float, after: float) -> float:
    """The score of the best coin, if its counts were exactly as expected."""
    laws = [_coins(settings, rate, 0), _coins(settings, rate, correlation)]
    scores = []
    for old, new in zip(*(laws[::-1] if settings.look_for == "removed" else laws), strict=True):
        counts = old[0] * before, sum(old) * before, new[0] * after, sum(new) * after
        scores.append(float(coin_evidence(*counts, damping=damping_for(settings))))
    return max(scores)


def _coins(settings: Settings, rate: float, correlation: float) -> list[tuple[float, float]]:
    """The heads and tails that a row gives each of the coins that watch a pair."""
    apart = rate * (1 - rate) * (1 - correlation)
    both, neither = rate - apart, 1 - rate - apart
    if not settings.shifts:
        return [(both * neither, apart * apart)]
    return [(both + neither, 2 * apart)] + [(both, 2 * apart)] * (rate < RARE)


def _with_a_model(monitor: Monitor, model: Ising, watched: int) -> str:
    """From the rule's own calibration. Raises `InputError` where the model leaves the coins to be learned."""
    from isingwatch.known.question import TYPICAL_CHANGE
    from isingwatch.study.calibrating import calibrate

    def at(change: float) -> "Calibration":
        return calibrate(model, after=monitor.after, change=change, **vars(monitor.settings))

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
    return (
        f"On average an alarm takes {', and '.join(parts)}. Weaker or briefer changes may have been missed."
    )


def _with_a_budget(event: str, threshold: float, watched: int) -> str:
    """A row gives about half the square of the correlation in nats, and only if both ends are read."""
    least = min(math.sqrt(2 * threshold / watched), 1)
    return (
        f"A link that {event} with a correlation under about {least:.2f} would probably have been missed "
        "even if both its ends had been read in every row. Finding them takes longer: isingwatch plan, given "
        "the same budget, says how long."
    )
